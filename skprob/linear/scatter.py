"""The normal equations of least squares: ``(scatter + diag(ridge)) w = rhs``.

The scatter is that of the expanded columns about their class means (*within*) or about the
overall mean (*total*). It is a matrix, from one pass over the rows, while such a matrix is
affordable, and is otherwise known only through its products with vectors.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._core.blocks import add, map_blocks, split_rows
from .._core.moments import Moments, pooled_moments
from .._core.products import SparseBlock
from .._core.schema import Schema
from .._core.shards import over_partitions
from .._core.table import Table
from .._core.targets import Labels, one_class
from .._core.typing import Array
from .algebra import MAX_DENSE, conjugate_gradients, solve_definite, solve_minimum_norm
from .design import Block, Design, Expanded, check_range
from .layout import Layout

_JITTER = 1e-6  # the share of each column's total scatter that mends a singular within scatter
_CANCELLED = 1e-13  # a difference this small beside its terms is rounding error
_RESIDUAL = 1e-10  # relative, at which conjugate gradients stop
_MAX_PRODUCTS = 50_000
_PROBE_ROWS, _PROBE_CELLS = 256, 1 << 15


class Solved(NamedTuple):
    weights: Array  # one row per row of the right-hand side
    converged: bool


@dataclass
class Scatter:
    """Class means, and solves with the scatter. A constant column's solution is 0."""

    totals: Array  # (K,) the weight of each class
    mean: Array  # (p,)
    deviations: Array  # (K, p) class means minus `mean`
    squares: Array  # (p,) the diagonal of the total scatter

    def solve_within(self, ridge: Array, rhs: Array) -> Solved:
        """Solve with the within scatter. If singular, it gets a little of the total's diagonal."""
        raise NotImplementedError

    def solve_total(self, ridge: Array, rhs: Array) -> Solved:
        """Solve with the total scatter. If singular: the smallest solution, in its own scales."""
        raise NotImplementedError

    @cached_property
    def varying(self) -> Array:
        return self.squares > 0


def measure_scatter(table: Table, layout: Layout, labels: Labels, n_classes: int) -> Scatter:
    """Summarise the rows, which also finds any number that is not finite."""
    if len(layout.column) > MAX_DENSE:
        return _ProductScatter.measure(table, layout, labels, n_classes)
    return MatrixScatter.of(class_moments(table, layout, labels, n_classes), table.schema, layout)


def measure_means(design: Design, labels: Labels, n_classes: int) -> Scatter:
    """As `measure_scatter` without the matrix, from a centred design."""
    return _ProductScatter.of(replace(design, factor=1.0 * (design.factor > 0)), labels, n_classes)


def joint_scatter(moments: Moments, schema: Schema, layout: Layout) -> tuple[Array, Array]:
    """The mean and scatter of the expanded columns followed by the targets."""
    with np.errstate(invalid="ignore", over="ignore"):
        scatter = moments.scatter[0]
    check_range(np.isfinite(scatter.diagonal()[: len(layout.column)]), schema, layout)
    return moments.mean[0], _settle(scatter, moments)


def _settle(scatter: Array, moments: Moments) -> Array:
    """Clear the columns whose scatter is only rounding error."""
    settled = scatter.diagonal() <= _CANCELLED * moments.second[0].diagonal()
    if settled.any():
        scatter[settled], scatter[:, settled] = 0, 0
    return scatter


@dataclass
class MatrixScatter(Scatter):
    within: Array

    @classmethod
    def of(cls, moments: Moments, schema: Schema, layout: Layout) -> Scatter:
        with np.errstate(invalid="ignore", over="ignore"):
            totals, within = moments.weight[:, 0], moments.scatter[0]
            # Means are compared before the origin is added back, which would round them.
            origin = moments.origin[totals.argmax()]
            means = (moments.origin - origin) + moments.shift
            centre = totals @ means / totals.sum()
            deviations = np.where(moments.weight > 0, means - centre, 0.0)
            between = totals @ deviations**2
            check_range(np.isfinite(within.diagonal() + between), schema, layout)
        within = _settle(within, moments)
        return cls(totals, origin + centre, deviations, within.diagonal() + between, within)

    def _system(self, scatter: Array, ridge: Array) -> Array:
        matrix = scatter[np.ix_(self.varying, self.varying)]
        matrix.flat[:: len(matrix) + 1] += ridge[self.varying]
        return matrix

    def solve_within(self, ridge: Array, rhs: Array) -> Solved:
        weights = np.zeros_like(rhs)
        if self.varying.any():
            columns = rhs[:, self.varying].T
            solution = solve_definite(self._system(self.within, ridge), columns)
            if solution is None:
                mended = self._system(self.within, ridge + _JITTER * self.squares)
                solution = solve_minimum_norm(mended, columns)
            weights[:, self.varying] = solution.T
        return Solved(weights, True)

    def solve_total(self, ridge: Array, rhs: Array) -> Solved:
        weights = np.zeros_like(rhs)
        if self.varying.any():
            total = self.within + (self.deviations.T * self.totals) @ self.deviations
            solution = solve_minimum_norm(self._system(total, ridge), rhs[:, self.varying].T)
            weights[:, self.varying] = solution.T
        return Solved(weights, True)


def class_moments(table: Table, layout: Layout, labels: Labels, n_classes: int) -> Moments:
    """Of the expanded columns. Without classes, the codes are targets, which follow the columns."""

    def measure() -> Moments:
        source = Expanded(table, layout)
        own, targets = (labels, None) if n_classes else (one_class(labels.weights), labels.codes)
        with np.errstate(invalid="ignore", over="ignore"):
            moments = _measure(source, own, max(n_classes, 1), targets)
            mean = moments.mean
        if not np.isfinite(moments.second[0].diagonal()).all():
            table.check_finite(allow_missing=False)
        # No row stays as an origin. Sparse sums stay about 0, where `_settle` sees their error.
        return moments.about(np.where(source.dense | (moments.origin != 0), mean, 0.0))

    return over_partitions(table, measure, add)


def _measure(source: Expanded, labels: Labels, n_classes: int, extra: Array | None) -> Moments:
    """One pass, about each class's heaviest row, which cannot be far from the class's mean."""
    table, width = source.table, len(source.layout.column)
    if n_classes == 1:
        heaviest = labels.weights.argmax(keepdims=True)
    else:
        masked = (np.where(labels.codes == k, labels.weights, 0.0) for k in range(n_classes))
        heaviest = np.array([weights.argmax() for weights in masked])
    more = np.empty((len(table), 0)) if extra is None else extra
    origin, cells = np.zeros((n_classes, width + more.shape[1])), width
    origin[:, width:] = more[heaviest]
    if source.dense:
        origin[:, :width] = source[heaviest]
    else:
        # Only columns that are mostly filled can lie far from 0, and shifting those adds little.
        n, short = len(table), len(table) * table.width < _PROBE_CELLS
        probe = source[slice(0, n) if short else np.arange(0, n, -(-n // _PROBE_ROWS))]
        filled = 2 * np.bincount(probe.indices[: probe.nnz], minlength=width) > probe.shape[0]
        cells = 1 + probe.nnz / probe.shape[0]
        if filled.any():
            origin[:, :width] = source[heaviest].toarray() * filled

    def measure(rows: slice) -> Moments:
        moments = pooled_moments if source.dense else _sparse_pooled_moments
        with np.errstate(invalid="ignore", over="ignore"):
            return moments(source[rows], labels.take(rows), origin, more[rows])

    return map_blocks(measure, split_rows(len(table), cells, int(4 * width**2 / cells)))


def _sparse_pooled_moments(matrix: Any, labels: Labels, origin: Array, extra: Array) -> Moments:
    """As `pooled_moments`, for CSR rows and an origin that is mostly 0.

    There are several classes or `extra` columns, but not both.
    """
    codes, weights = labels
    p, n_classes = matrix.shape[1], len(origin)
    if origin[:, :p].any():
        matrix = matrix - sparse.csr_array(origin[:, :p])[codes]
    block, second = SparseBlock(matrix), np.empty((1, origin.shape[1], origin.shape[1]))
    gram = block.grams(weights[None])[0]
    second[0, :p, :p] = gram[1:, 1:]
    if n_classes > 1:
        members = labels.indicators(n_classes).T.tocsr()
        return Moments(origin, members.sum(axis=1)[:, None], (members @ matrix).toarray(), second)
    deviations = extra - origin[:, p:]
    weighted = np.multiply(deviations.T, weights, order="C")
    sums = block.backward(weighted)
    second[0, p:, :p], second[0, :p, p:] = sums[:, 1:], sums[:, 1:].T
    second[0, p:, p:] = weighted @ deviations
    return Moments(
        origin, gram[:1, :1].copy(), np.concatenate([gram[0, 1:], sums[:, 0]])[None], second
    )


@dataclass
class _ProductScatter(Scatter):
    design: Design
    labels: Labels

    @classmethod
    def measure(cls, table: Table, layout: Layout, labels: Labels, n_classes: int) -> Scatter:
        design = Design.build(table, layout, labels.weights, intercept=True, standardize=False)
        return cls.of(design, labels, n_classes)

    @classmethod
    def of(cls, design: Design, labels: Labels, n_classes: int) -> Scatter:
        def class_sums(rows: slice, block: Block) -> Array:
            return block.backward(labels.take(rows).indicators(n_classes).T.toarray("C"))

        sums = design.from_block(design.map(class_sums, n_classes, n_classes * design.size))
        totals = sums[:, 0]
        deviations = sums[:, 1:] / totals[:, None]
        deviations -= totals @ deviations / totals.sum()
        squares = totals.sum() * design.spread**2
        return cls(totals, design.mean, deviations, squares, design, labels)

    def solve_within(self, ridge: Array, rhs: Array) -> Solved:
        # Products cannot show that a matrix is regular, and one this large hardly ever is.
        if (ridge <= _CANCELLED * self.squares)[self.varying].any():
            ridge = ridge + _JITTER * self.squares
        # The total's diagonal keeps the many directions without within scatter in one cluster.
        return self._solve(self.deviations, ridge, rhs, self.squares + ridge)

    def solve_total(self, ridge: Array, rhs: Array) -> Solved:
        return self._solve(np.zeros_like(self.deviations), ridge, rhs, self.squares + ridge)

    def _solve(self, centres: Array, ridge: Array, rhs: Array, diagonal: Array) -> Solved:
        """Solve with the scatter of the centred rows about their class's row of `centres`."""
        design, (codes, weights) = self.design, self.labels
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=self.varying)

        def product(vectors: Array) -> Array:
            coefficients = design.to_block(np.column_stack([np.zeros(len(vectors)), vectors]))
            class_outputs = vectors @ centres.T

            def block_product(rows: slice, block: Block) -> Array:
                outputs = block.forward(*coefficients)
                outputs -= class_outputs.take(codes[rows], axis=1)
                outputs *= weights[rows]
                return block.backward(outputs)

            sums = design.map(block_product, 2 * len(vectors), vectors.size)
            return design.from_block(sums)[:, 1:] + ridge * vectors

        return Solved(
            *conjugate_gradients(
                product, rhs, lambda r: r * inverse, lambda _: _RESIDUAL**2, _MAX_PRODUCTS
            )
        )
