"""Kernels for normal densities and moments, on blocks stored column by column.

Rows are centred on each component's own mean before any product, so nothing cancels however far
the components lie from 0 or from each other.
"""

import numpy as np

from .._core.blas import matmul, mirror
from .._core.jit import exact_kernel, kernel
from .._core.simd import minus
from .._core.typing import Array

_FARTHEST = 1e300  # squared distances stop here, so that every row has a posterior


@exact_kernel
def whiten(
    covariances: Array, floors: Array, factors: Array, pivots: Array, begin: int, end: int
) -> None:
    """Set rows `begin` to `end` of the zeroed, stacked `factors` to ``inv(cholesky(covariance))``.

    `pivots` get each column's variance given the earlier ones. One at or below its floor is
    raised to it, and the later columns are not regressed on that column.
    """
    d = floors.shape[1]
    slopes = np.empty(d)
    for k in range(begin // d, (end + d - 1) // d):
        matrix, factor = covariances[k], factors[k]
        for j in range(max(begin - k * d, 0), min(end - k * d, d)):
            pivot = matrix[j, j]
            for a in range(j):
                slopes[a] = (
                    _dot(factor[a], matrix[j], a + 1) if pivots[k, a] > floors[k, a] else 0.0
                )
                pivot -= slopes[a] * slopes[a]
            pivots[k, j] = pivot if pivot > floors[k, j] else floors[k, j]
            scale = 1.0 / np.sqrt(pivots[k, j])
            for a in range(j):
                amount = scale * slopes[a]
                for b in range(a + 1 if amount else 0):
                    factor[j, b] -= amount * factor[a, b]
            factor[j, j] = scale


@kernel
def _dot(left: Array, right: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@kernel
def _centre(
    columns: Array,
    start: int,
    size: int,
    mean: Array,
    holes: Array,
    fills: Array,
    k: int,
    out: Array,
) -> None:
    """``out = columns[:, start : start + size] - mean[:, None]``, with `fills` in the holes."""
    for j in range(len(mean)):
        column, centre = columns[j, start:], mean[j]
        for t in range(size):
            out[j, t] = column[t] - centre
    for h in range(len(holes)):
        out[holes[h, 1], holes[h, 0] - start] = fills[h, k]


@kernel
def _holes_before(holes: Array, at: int, row: int) -> int:
    while at < len(holes) and holes[at, 0] < row:
        at += 1
    return at


@kernel
def _panel(d: int) -> int:
    """The rows of a lower triangle to multiply at once, so as to skip most of the upper one."""
    return d if d < 32 else 16 * max(d // 64, 1)


@kernel
def full_log_density(
    columns: Array,
    holes: Array,
    fills: Array,
    means: Array,
    factors: Array,
    constants: Array,
    tiles: Array,
    out: Array,
) -> None:
    """``out[k] = constants[k] - ((factors[k] @ (columns - means[k, :, None])) ** 2).sum(0) / 2``"""
    d, n = columns.shape
    centred, white, panel = tiles[0], tiles[1], _panel(d)
    last = np.int64(0)
    for start in range(0, n, tiles.shape[2]):
        size = min(tiles.shape[2], n - start)
        first, last = last, _holes_before(holes, last, start + size)
        own_holes, own_fills = holes[first:last], fills[first:last]
        for k in range(len(means)):
            _centre(columns, start, size, means[k], own_holes, own_fills, k, centred)
            for top in range(0, d, panel):
                end = min(top + panel, d)
                matmul(factors[k, top:end, :end], centred[:end, :size], white[top:end, :size], 0.0)
            target, constant = out[k, start:], constants[k]
            for t in range(size):
                target[t] = white[0, t] * white[0, t]
            for j in range(1, d):
                for t in range(size):
                    target[t] += white[j, t] * white[j, t]
            for t in range(size):
                target[t] = constant - 0.5 * (target[t] if target[t] < _FARTHEST else _FARTHEST)


@kernel
def full_moments(
    columns: Array,
    holes: Array,
    fills: Array,
    means: Array,
    shares: Array,
    tiles: Array,
    first_moments: Array,
    second_moments: Array,
) -> None:
    """With ``D = columns - means[k, :, None]``, add ``D @ shares[k]``, ``D * shares[k] @ D.T``."""
    d, n = columns.shape
    centred, weighted, panel = tiles[0], tiles[1], _panel(d)
    last = np.int64(0)
    for start in range(0, n, tiles.shape[2]):
        size = min(tiles.shape[2], n - start)
        first, last = last, _holes_before(holes, last, start + size)
        own_holes, own_fills = holes[first:last], fills[first:last]
        for k in range(len(means)):
            _centre(columns, start, size, means[k], own_holes, own_fills, k, centred)
            share = shares[k, start:]
            for j in range(d):
                total = 0.0
                for t in range(size):
                    value = share[t] * centred[j, t]
                    weighted[j, t] = value
                    total += value
                first_moments[k, j] += total
            for top in range(0, d, panel):
                end = min(top + panel, d)
                out = second_moments[k, top:end, :end]
                matmul(weighted[top:end, :size], centred[:end, :size].T, out, 1.0)
    mirror(second_moments)


@kernel
def condition(
    columns: Array,
    holes: Array,
    means: Array,
    precisions: Array,
    shares: Array,
    fills: Array,
    out: Array,
) -> None:
    """Condition each row's missing cells m on its observed cells o, in every component at once.

    Components run along the last axis of every array. With P the precision, the cells have
    covariance ``C = inv(P[m, m])``, and `fills` get their mean's deviation,
    ``-C @ P[m, o] @ (x[o] - mean[o])``. Given `shares` (n, K), ``share * C`` is added to `out`
    (d, d, K). If that is empty, ``log(det(2 pi C)) / 2`` is added to `out` (1, n, K).
    """
    d, n_components = means.shape
    inverse, pulls = np.empty((d, d, n_components)), np.empty((d, n_components))
    log_volume, ratio = np.empty(n_components), np.empty(n_components)
    last = size = np.int64(0)
    while last < len(holes):
        row = holes[last, 0]
        first, last = last, _holes_before(holes, last, row + 1)
        known = size == last - first  # whether the previous row had the same pattern
        size = last - first
        for a in range(size):
            known = known and holes[first + a, 1] == holes[first - size + a, 1]
        if not known:
            for a in range(size):
                for b in range(size):
                    for k in range(n_components):
                        inverse[a, b, k] = precisions[holes[first + a, 1], holes[first + b, 1], k]
            _invert(inverse, size, ratio, log_volume, len(shares) == 0)
        for a in range(size):
            line = precisions[holes[first + a, 1]]
            for k in range(n_components):
                pulls[a, k] = 0.0
            for j in range(d):
                x = columns[j, row]
                if x == x:
                    for k in range(n_components):
                        pulls[a, k] += line[j, k] * minus(x, means[j, k])
        for a in range(size):
            for k in range(n_components):
                fills[first + a, k] = 0.0
            for b in range(size):
                for k in range(n_components):
                    fills[first + a, k] -= inverse[a, b, k] * pulls[b, k]
                if len(shares):
                    target = out[holes[first + a, 1], holes[first + b, 1]]
                    for k in range(n_components):
                        target[k] += shares[row, k] * inverse[a, b, k]
        if not len(shares):
            for k in range(n_components):
                out[0, row, k] += log_volume[k]


@exact_kernel
def _invert(matrix: Array, size: int, ratio: Array, log_volume: Array, measure: bool) -> None:
    """Invert ``matrix[:size, :size, k]`` in place for each k, by Gauss-Jordan elimination."""
    n_components = len(ratio)
    for k in range(n_components):
        log_volume[k] = 0.5 * size * np.log(2 * np.pi)
    for p in range(size):
        if measure:
            for k in range(n_components):
                log_volume[k] -= 0.5 * np.log(abs(matrix[p, p, k]))
        for k in range(n_components):
            ratio[k] = 1.0 / matrix[p, p, k]
            matrix[p, p, k] = 1.0
        for b in range(size):
            for k in range(n_components):
                matrix[p, b, k] *= ratio[k]
        for a in range(size):
            if a != p:
                for k in range(n_components):
                    ratio[k] = matrix[a, p, k]
                    matrix[a, p, k] = 0.0
                for b in range(size):
                    for k in range(n_components):
                        matrix[a, b, k] -= ratio[k] * matrix[p, b, k]


@kernel
def diagonal_log_density(
    columns: Array, means: Array, factors: Array, log_volumes: Array, tile: int, out: Array
) -> None:
    """``out[k] = -nansum((factors[k] * (X - means[k])) ** 2 + log_volumes[k], axis=1) / 2``"""
    d, n = columns.shape
    for start in range(0, n, tile):
        size = min(tile, n - start)
        for k in range(len(means)):
            target = out[k, start:]
            for t in range(size):
                target[t] = 0.0
            for j in range(d):
                column, mean = columns[j, start:], means[k, j]
                factor, log_volume = factors[k, j], log_volumes[k, j]
                for t in range(size):
                    white = factor * minus(column[t], mean)
                    target[t] += white * white + log_volume if column[t] == column[t] else 0.0
            for t in range(size):
                target[t] = -0.5 * (target[t] if target[t] < _FARTHEST else _FARTHEST)


@kernel
def diagonal_moments(columns: Array, means: Array, shares: Array, tile: int, sums: Array) -> None:
    """Add ``shares[k] @ (X - means[k]) ** p`` over the observed cells to ``sums[p, k]``."""
    d, n = columns.shape
    for start in range(0, n, tile):
        size = min(tile, n - start)
        for k in range(len(means)):
            share = shares[k, start:]
            for j in range(d):
                column, mean = columns[j, start:], means[k, j]
                weight = first = second = 0.0
                for t in range(size):
                    x, w = column[t], share[t]
                    deviation = minus(x, mean) if x == x else 0.0
                    weight += w if x == x else 0.0
                    first += w * deviation
                    second += w * deviation * deviation
                sums[0, k, j] += weight
                sums[1, k, j] += first
                sums[2, k, j] += second


@exact_kernel
def labelled_moments(X: Array, labels: Array, weights: Array, means: Array, sums: Array) -> None:
    """As `diagonal_moments`, for rows as they are stored that each have one component."""
    for i in range(X.shape[0]):
        k, weight = labels[i], weights[i]
        mean, counts, first, second = means[k], sums[0, k], sums[1, k], sums[2, k]
        for j in range(X.shape[1]):
            x = X[i, j]
            deviation = x - mean[j] if x == x else 0.0
            counts[j] += weight if x == x else 0.0
            first[j] += weight * deviation
            second[j] += weight * deviation * deviation


@kernel
def heaviest_cells(X: Array, labels: Array, weights: Array, out: Array) -> None:
    """Set ``out[k, j]`` to the first observed cell of greatest weight in class k and column j."""
    best, lightest = np.zeros(out.shape), np.zeros(len(out))
    for i in range(X.shape[0]):
        k, weight = labels[i], weights[i]
        if weight > lightest[k]:
            lightest[k] = weight
            for j in range(X.shape[1]):
                if weight > best[k, j] and X[i, j] == X[i, j]:
                    best[k, j], out[k, j] = weight, X[i, j]
                lightest[k] = min(lightest[k], best[k, j])


@kernel
def column_ranges(X: Array, low: Array, high: Array, holes: Array) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            x = X[i, j]
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            holes[j] += 0.0 if x == x else 1.0
