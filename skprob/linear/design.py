"""The design matrix ``Z = [1, (X - mean) / scale]``, which is never formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._core.blocks import add, map_blocks, split_rows
from .._core.moments import Moments, column_moments
from .._core.products import DenseBlock, SparseBlock, as_block
from .._core.schema import Schema
from .._core.shards import Sharded
from .._core.table import COPY_BYTES, Table
from .._core.typing import Array
from .algebra import MAX_DENSE
from .gather import take_columns
from .layout import Layout

T = TypeVar("T")
Block = DenseBlock | SparseBlock

# A mean this many standard deviations from 0 is subtracted from the data, not from the products.
_FAR = 100.0


@dataclass
class Expanded:
    """A table as a matrix with one column per weight, built a block at a time."""

    table: Table
    layout: Layout
    origin: Array | None = None  # subtracted from every row
    columns: Array | None = None  # the columns kept, if not all

    @property
    def dense(self) -> bool:
        """Indicators are dense while they are few, because BLAS then beats skipping zeros."""
        width = len(self.layout.column)
        return not self.table.is_sparse and width <= 3 * self.table.schema.n_columns

    def __getitem__(self, rows: slice | Array) -> Any:
        table, layout, origin = self.table[rows], self.layout, self.origin
        matrix = table.numbers()
        if origin is not None and table.is_sparse:
            matrix = matrix - sparse.csr_array(np.ones((len(table), 1))) @ sparse.csr_array(
                [origin]
            )
        elif origin is not None:
            matrix = matrix - origin[layout.numeric]
        if table.codes.shape[1]:
            matrix = layout.expand(matrix, table.codes, table.schema, dense=self.dense)
        return matrix if self.columns is None else take_columns(matrix, self.columns)


@dataclass
class Design:
    """Products with Z. Parameters ``theta`` have shape (outputs, size), the intercept first.

    Centring makes the intercept the output at the mean row, so that shifting a column changes
    neither the solver's path nor the meaning of a prior on the intercept.
    """

    source: Any  # a float64 matrix, a CSR array, or an Expanded
    n_rows: int
    dense: bool
    cells_per_row: float  # stored in a block
    mean: Array  # of X; 0 without an intercept
    offset: Array  # the part of the mean that blocks still contain
    spread: Array  # root mean square of each column of X - mean
    factor: Array  # (size,) 1 / scale; 0 for a column of Z that is identically 0

    @classmethod
    def build(
        cls,
        table: Table,
        layout: Layout,
        weights: Array,
        *,
        intercept: bool,
        standardize: bool,
        moments: Moments | None = None,
    ) -> "Design":
        """Measure the columns, unless their `moments` are given, and check that they are finite."""
        design = cls.raw(table, layout)
        with np.errstate(invalid="ignore", over="ignore"):
            moments = moments or design.moments(weights)
            mean, variance = moments.mean[0], moments.scatter[0] / moments.weight[0]
            deviation = np.sqrt(variance)
            design.spread = deviation if intercept else np.hypot(deviation, mean)
            finite = np.isfinite(design.spread**2 * moments.weight[0])
        if not finite.all():
            table.check_finite(allow_missing=False)
        check_range(finite, table.schema, layout)

        design.factor[0], design.factor[1:] = intercept, design.spread > 0
        if standardize:
            design.factor[1:] /= layout.units(variance)
        if intercept:
            design.mean = design.offset = mean
            # A constant column drops out of every product, unless its square overflows first.
            reach = np.where(deviation > 0, _FAR * deviation, 1e100)
            far = layout.numeric[(np.abs(mean) > reach)[layout.numeric]]
            if len(far):
                origin = np.zeros_like(mean)
                origin[far] = mean[far]
                design = replace(
                    design, source=Expanded(table, layout, origin), offset=mean - origin
                )
                design = design.held()
        return design

    @classmethod
    def raw(cls, table: Table, layout: Layout) -> "Design":
        """``Z = [1, X]``, unmeasured and unchecked."""
        source, width = Expanded(table, layout), len(layout.column)
        zeros = np.zeros(width)
        design = cls(
            source, len(table), source.dense, width if source.dense else table.width,
            zeros, zeros, np.ones(width), np.ones(1 + width),
        )  # fmt: skip
        if table.is_sparse and not design.sharded and table.source.data.nbytes > COPY_BYTES / 2:
            return replace(design, source=table.source)
        return design.held()

    def moments(self, weights: Array) -> Moments:
        """Of each column as the blocks hold it, about the heaviest row."""
        heaviest = int(weights.argmax())
        origin = self.source[heaviest : heaviest + 1]
        origin = (origin if self.dense else origin.toarray())[0].astype(np.float64)

        def down(columns: slice) -> list[Moments]:
            return [column_moments(self.source[:, columns], weights, origin[columns])]

        short = isinstance(self.source, np.ndarray) and self.n_rows < self.size
        if short and np.isfortran(self.source):  # whole columns are quicker to read
            parts = map_blocks(down, split_rows(len(origin), self.n_rows))
            sums = (np.hstack(v) for v in zip(*((part.first, part.second) for part in parts)))
            return Moments(origin[None], parts[0].weight, *sums)

        def measure(rows: slice, block: Block) -> Moments:
            with np.errstate(invalid="ignore", over="ignore"):
                return block.moments(weights[rows], origin)

        return self.map(measure)

    @property
    def size(self) -> int:
        return len(self.factor)

    @property
    def sharded(self) -> bool:
        return isinstance(self.source, Expanded) and isinstance(self.source.table, Sharded)

    @cached_property
    def has_outliers(self) -> bool:
        """Whether some column's spread dwarfs its range in a few rows. False if wide and sparse."""
        if self.sharded:
            return True  # caution costs less than a pass to find out
        if self.n_rows < 4 or (not self.dense and self.size > MAX_DENSE):
            return False
        probe = self.source[np.arange(0, self.n_rows, max(self.n_rows // 24, 1))]
        probe = probe if self.dense else probe.toarray().astype(np.float64)
        usual = np.minimum(np.ptp(probe[::2], axis=0), np.ptp(probe[1::2], axis=0))
        return bool(((self.spread > 30 * usual) & (usual > 0)).any())

    @property
    def nbytes(self) -> float:
        return self.n_rows * self.cells_per_row * (8 if self.dense else 12)

    @property
    def spare_bytes(self) -> float:
        """The size of a copy of some rows or columns. The data may be a file larger than memory."""
        return COPY_BYTES + min(self.nbytes / 8, 4 * COPY_BYTES)

    def pilot_rows(self, n_parameters: int) -> int:
        """How many rows a first estimate should take."""
        row_bytes = max(self.nbytes / self.n_rows, 1)
        wanted = max(COPY_BYTES / 2 / row_bytes, 40 * n_parameters)
        return int(min(self.n_rows / 8, wanted, self.spare_bytes / row_bytes))

    def held(self, limit: float = COPY_BYTES) -> "Design":
        """The same design, built once instead of at every pass if that is within `limit` bytes."""
        if not isinstance(self.source, Expanded) or self.nbytes > limit or self.sharded:
            return self
        parts = map_blocks(lambda rows: [self.source[rows]], self._building_blocks())
        stack = np.concatenate if self.dense else lambda parts: sparse.vstack(parts, format="csr")
        matrix: Any = parts[0] if len(parts) == 1 else stack(parts)
        if self.dense:
            matrix.flags.writeable = False
        else:
            matrix = matrix.astype(np.float64, copy=False)
        cells = self.cells_per_row if self.dense else matrix.nnz / self.n_rows
        return replace(self, source=matrix, cells_per_row=cells)

    def _building_blocks(self) -> list[slice]:
        whole = self.source.columns is None
        return [slice(0, self.n_rows)] if whole else self.source.table.blocks()

    def take_rows(self, rows: Array) -> "Design":
        if isinstance(self.source, Expanded):
            table = self.source.table.view(rows)
            design = replace(self, source=replace(self.source, table=table), n_rows=len(rows))
            return design.held(COPY_BYTES + self.nbytes / 16)
        matrix = self.source.take(rows, axis=0) if self.dense else self.source[rows]
        if self.dense:
            matrix.flags.writeable = False
        return replace(self, source=matrix, n_rows=len(rows))

    def worth_taking(self, n_columns: int) -> bool:
        """Whether a copy of so many columns saves enough time, and fits in the memory allowed."""
        share = n_columns / self.size
        fits = not self.dense or self.sharded or share * self.nbytes <= self.spare_bytes
        return share <= 0.7 and fits

    def take_columns(self, kept: Array) -> "Design":
        """The intercept and some columns of X, given as increasing positions in theta."""
        columns = kept[1:] - 1
        design = replace(
            self,
            mean=self.mean[columns],
            offset=self.offset[columns],
            spread=self.spread[columns],
            factor=self.factor[kept],
            cells_per_row=len(columns) if self.dense else self.cells_per_row,
        )
        if isinstance(self.source, Expanded):
            previous = self.source.columns
            columns = columns if previous is None else previous[columns]
            design.source = replace(self.source, columns=columns)
            return design.held(self.spare_bytes)
        design.source = matrix = take_columns(self.source, columns)
        if self.dense:
            matrix.flags.writeable = False
        else:
            design.cells_per_row = matrix.nnz / self.n_rows
        return design

    def block(self, rows: slice) -> Block:
        if self.dense or isinstance(self.source, Expanded):
            matrix = self.source[rows]
            if self.dense:
                matrix.flags.writeable = False
            return as_block(matrix)
        return SparseBlock(self.source, rows)

    @cached_property
    def _kept_blocks(self) -> dict[tuple[int, int], Block]:
        return {}

    def map(
        self,
        function: Callable[[slice, Block], T],
        work: float = 0,
        result: float = 0,
        merge: Any = add,
    ) -> T:
        """Merge ``function(rows, block)`` over blocks.

        Blocks shrink with the extra `work` per row, but stay large beside their `result`; both
        are counted in numbers read or written.
        """
        per_row = self.cells_per_row + work + 1
        margin = 250 if self.dense and self.size > self.n_rows else 16
        sizes = per_row, int(margin * (result or self.size) / per_row)
        expanded = isinstance(self.source, Expanded)
        blocks = self.source.table.split(*sizes) if expanded else split_rows(self.n_rows, *sizes)
        views = not expanded and self.source.dtype == np.float64

        def apply(rows: slice) -> T:
            block = self._kept_blocks.get((rows.start, rows.stop))
            if block is None:
                block = self.block(rows)
                if views:
                    self._kept_blocks[rows.start, rows.stop] = block
            return function(rows, block)

        return map_blocks(apply, blocks, merge)

    def to_block(self, theta: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts that give ``theta @ Z.T`` from a block."""
        coef = theta[:, 1:] * self.factor[1:]
        return coef, theta[:, 0] * self.factor[0] - coef @ self.offset

    def from_block(self, sums: Array) -> Array:
        """``values @ Z``, from the merged `backward` products, which are overwritten."""
        sums[:, 1:] -= sums[:, :1] * self.offset
        sums *= self.factor
        return sums

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """The coefficients and intercepts in the user's units."""
        constant = self.factor[1:] == 0  # its weight is whatever the prior prefers
        coef = theta[:, 1:] * (self.factor[1:] + constant)
        return coef, theta[:, 0] * self.factor[0] - coef @ self.mean

    def parameters(self, coef: Array, intercept: Array) -> Array:
        """The inverse of `coefficients`."""
        scaled = coef / (self.factor[1:] + (self.factor[1:] == 0))
        return np.column_stack([(intercept + coef @ self.mean) * self.factor[0], scaled])

    def column_scales(self) -> Array:
        """The root mean square of each column of Z."""
        return np.concatenate([[1.0], self.spread]) * self.factor


def check_range(finite: Array, schema: Schema, layout: Layout) -> None:
    """Raise unless the sums of squares of finite numbers are `finite` for every weight."""
    if not finite.all():
        where = schema.describe(np.unique(layout.column[~finite]))
        raise ValueError(f"X has numbers too large to square in {where}. Rescale them.")
