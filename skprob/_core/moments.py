"""Mergeable first and second moments, taken about an origin near the data."""

from dataclasses import dataclass

import numpy as np

from .blas import add_gram, mirror
from .interrupts import pieces
from .jit import exact_kernel, kernel
from .simd import minus
from .targets import Labels
from .typing import Array

_TINY = np.finfo(float).tiny
TILE_CELLS = 1 << 14  # a centred copy of this many numbers stays in the inner caches


@dataclass
class Moments:
    """Weighted sums of deviations from `origin`, for C classes or components.

    Sums about one origin simply add, and others are first moved to the heavier side's. An origin
    among the rows themselves (a row, or the last mean) avoids the cancellation that ruins raw
    sums of squares far from zero.
    """

    origin: Array  # (C, d)
    weight: Array  # (C, 1), or (C, d) where columns are observed in different rows
    first: Array  # (C, d)
    second: Array  # (C, d) squares, (C, d, d) products, or (1, d, d) products pooled over C

    def __add__(self, other: "Moments") -> "Moments":
        if other.origin is not self.origin and not np.array_equal(other.origin, self.origin):
            origin = np.where(self.weight >= other.weight, self.origin, other.origin)
            self, other = self.about(origin), other.about(origin)
        return Moments(
            self.origin,
            self.weight + other.weight,
            self.first + other.first,
            self.second + other.second,
        )

    @np.errstate(over="ignore", invalid="ignore")  # callers look for sums that are not finite
    def about(self, origin: Array) -> "Moments":
        gap = np.where(self.weight > 0, self.origin - origin, 0.0)
        first = self.first + self.weight * gap
        second = self.second + (self._products(self.first, gap) + self._products(gap, first))
        return Moments(origin, self.weight, first, second)

    def centred(self) -> "Moments":
        """About the mean, so that no row is kept as the origin."""
        return self.about(self.mean)

    def _products(self, left: Array, right: Array) -> Array:
        if self.second.ndim == 2:
            return left * right
        if len(self.second) < len(self.first):
            return left.T @ right
        return left[:, :, None] * right[:, None, :]

    @property
    def shift(self) -> Array:
        """The mean's distance from the origin; 0 where there is no data."""
        return self.first / np.maximum(self.weight, _TINY)

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    @property
    def scatter(self) -> Array:
        """The second moments about the mean."""
        scatter = self.second - self._products(self.first, self.shift)
        return np.maximum(scatter, 0) if scatter.ndim == 2 else scatter


def column_moments(numbers: Array, weights: Array, origin: Array) -> Moments:
    """Moments of each column of a dense block about `origin` (d,). NaN propagates."""
    sums = np.zeros((2, len(origin)))
    if numbers.strides[0] < numbers.strides[1]:
        _add_down_columns(numbers, weights, origin, sums[0], sums[1])
    else:
        _add_columns(numbers, weights, origin, sums[0], sums[1])
    return Moments(origin[None], weights.sum().reshape(1, 1), sums[:1], sums[1:])


def new_tile(numbers: Array, width: int) -> Array:
    """Room for some rows, in the memory order of `numbers` so that copying them is quick."""
    height = max(min(max(TILE_CELLS // width, 256), len(numbers)), 2)
    return np.empty((height, width), order="F" if numbers.strides[0] < numbers.strides[1] else "C")


def pooled_moments(
    numbers: Array, labels: Labels, origin: Array, extra: Array | None = None
) -> Moments:
    """Per-class means and pooled products of a dense block, about `origin` (C, d).

    `extra` holds further columns, which come last.
    """
    extra = np.empty((len(numbers), 0)) if extra is None else extra
    n_classes, d = origin.shape
    weight, first, second = np.zeros(n_classes), np.zeros((n_classes, d)), np.zeros((1, d, d))
    tile = np.empty((max(TILE_CELLS // d, 256), d))
    for rows in pieces(len(numbers), 0.02 * d * d):
        own = numbers[rows], extra[rows], *labels.take(rows)
        _add_pooled(*own, origin, tile, weight, first, second[0])
    mirror(second)
    return Moments(origin, weight[:, None], first, second)


@exact_kernel
def _add_columns(X: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    for i in range(X.shape[0]):
        weight = weights[i]
        for j in range(X.shape[1]):
            deviation = X[i, j] - origin[j]
            first[j] += weight * deviation
            second[j] += weight * deviation * deviation


@kernel
def _add_down_columns(X: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    for j in range(X.shape[1]):
        total = squares = 0.0
        for i in range(X.shape[0]):
            deviation = minus(X[i, j], origin[j])
            total += weights[i] * deviation
            squares += weights[i] * deviation * deviation
        first[j], second[j] = total, squares


@exact_kernel
def _add_pooled(
    X: Array,
    extra: Array,
    labels: Array,
    weights: Array,
    origin: Array,
    tile: Array,
    weight: Array,
    first: Array,
    second: Array,
) -> None:
    """With ``D = [X, extra] - origin[labels]``: ``second += D.T @ (weights[:, None] * D)``."""
    for start in range(0, len(X), len(tile)):
        size = min(len(tile), len(X) - start)
        for t in range(size):
            i = np.uint64(start + t)
            k, root = labels[i], np.sqrt(weights[i])
            weight[k] += weights[i]
            for j in range(X.shape[1]):
                scaled = root * (X[i, j] - origin[k, j])
                tile[t, j] = scaled
                first[k, j] += root * scaled
            for j in range(X.shape[1], tile.shape[1]):
                tile[t, j] = root * (extra[i, j - X.shape[1]] - origin[k, j])
                first[k, j] += root * tile[t, j]
        add_gram(tile[:size], second)
