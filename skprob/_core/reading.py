"""From whatever the user passed as ``X`` to a `Table`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import (
    get_pandas,
    get_polars,
    is_into_dataframe,
    is_polars_lazyframe,
)
from scipy import sparse
from sklearn.utils import check_array

from .blocks import BLOCK_CELLS, map_blocks
from .columns import Column, NarwhalsColumn, PandasColumn
from .levels import as_bytes, encode_bytes, encode_factors
from .schema import Schema, describe_columns, forced_columns
from .shards import refuse_lazy
from .sparse_input import read_sparse
from .suspects import not_categories, too_many_levels
from .table import COPY_BYTES, Table
from .typing import Array


class Input:
    """``X`` with its shape checked, before anything is decided about its columns."""

    def __init__(self, X: Any, *, accept_sparse: bool) -> None:
        refuse_lazy(X, "X")
        self.names: list[Any] | None = None
        self._columns: dict[int, Column] = {}
        self.matrix: Any = None  # all the cells, where one numeric matrix holds them
        self._exact = True  # whether its columns have their own dtypes
        if type(X) is np.ndarray:
            X, self.container = _read_array(X), "numpy"
        elif sparse.issparse(X):
            X, self.container = read_sparse(X, accept_sparse), "sparse"
        elif (pandas := get_pandas()) and isinstance(X, pandas.DataFrame):
            self.names, self.container = X.columns.tolist(), "pandas"
            self.matrix, self._exact = _pandas_matrix(X)
        elif (polars := get_polars()) and isinstance(X, polars.DataFrame):
            self.names, self.container = X.columns, "polars"
            self.matrix, self._exact = _polars_matrix(X)
        elif is_into_dataframe(X):
            X = nw.from_native(X, eager_only=True)
            self.names, self.container = X.columns, X.implementation.value
        else:
            X, self.container = _read_array(X), "numpy"
        if self.names is None and X.dtype.kind in "biuf":
            self.matrix = X
        self._given = X
        self.n_rows, self.n_columns = X.shape
        if not self.n_rows or not self.n_columns:
            check_array(np.empty(X.shape), input_name="X")  # raises

    @cached_property
    def native(self) -> Any:
        """An array, a CSR array, a pandas frame or a narwhals frame."""
        return nw.from_native(self._given) if self.container == "polars" else self._given

    def column(self, position: int) -> Column:
        return self._columns.get(position) or self._column(position)

    def _all_columns(self) -> dict[int, Column]:
        if self.container == "pandas" and not self._columns:  # twice as fast as one by one
            return {j: PandasColumn(cells) for j, (_, cells) in enumerate(self.native.items())}
        return {j: self.column(j) for j in range(self.n_columns)}

    def _column(self, position: int) -> Column:
        if self.matrix is not None and self._exact:
            return Column(self.matrix[:, position])
        if self.container == "numpy":
            return Column(self.native[:, position])
        if self.container == "pandas":
            return PandasColumn(self.native.iloc[:, position])
        return NarwhalsColumn(self.native[:, position])

    def fit_table(
        self,
        categorical: Any,
        keep: Array | None,
        numeric: Any = False,
        *,
        piece: bool = False,
        blanks: bool = False,
    ) -> Table:
        """Learn the schema from the rows `keep` (None: all), and return those rows.

        `categorical` is True for every column, or selects some beside those of such a dtype.
        Booleans are numbers in the columns that the mask `numeric` marks. A `piece` of a longer
        table cannot show what an empty column holds, or that text is no categories. In a piece,
        and with `blanks`, an empty column is categorical without levels.
        """
        forced = forced_columns(categorical, self.names, self.n_columns)
        declared = []
        if self.matrix is None:
            self._columns = columns = self._all_columns()
            inferred = self._each(lambda j: _is_categorical(columns[j], forced[j], piece), columns)
            booleans = np.array([column.kind == "boolean" for column in columns.values()])
            forced = np.array(inferred) & ~(booleans & numeric)
            declared = [j for j, column in columns.items() if column.kind == "category"]
        if (piece or blanks) and self.container != "sparse":
            empty = self._empty_columns((~(forced | numeric)).nonzero()[0], keep)
            forced[empty] = piece or len(empty) < self.n_columns
        numeric, coded = (~forced).nonzero()[0], forced.nonzero()[0]
        schema = Schema(self.names, numeric, coded, [], self.container, declared)
        table = self._table(schema, None, keep)
        if categorical is True and not piece:
            check_levels(schema, len(table))
        return table

    def _empty_columns(self, positions: Array, keep: Array | None) -> Array:
        first, rows = (0, slice(None)) if keep is None else (keep[0], keep)
        if self.matrix is not None:
            positions = positions[np.isnan(self.matrix[first, positions])]
        if not len(positions):
            return positions

        def is_empty(position: int) -> bool:
            numbers = self.column(position).numbers()
            return bool(np.isnan(numbers[first]) and np.isnan(numbers[rows]).all())

        return positions[np.array(self._each(is_empty, positions), dtype=bool)]

    def table(self, schema: Schema, keep: Array | None = None) -> Table:
        """Read the columns as they were read in training."""
        if self.names is not None and schema.names is not None and self.names != schema.names:
            raise ValueError(
                "X must have the columns that it had in fit, in the same order. They are "
                f"{self.names[:10]}, but were {schema.names[:10]}."
            )
        if self.matrix is None:
            self._columns = self._all_columns()
        return self._table(schema, schema.levels, keep)

    def _each(self, function: Callable[[int], Any], positions: Any) -> list[Any]:
        """Map over columns, on threads when they are long, naming the column in any error."""

        def apply(position: int) -> list[Any]:
            try:
                return [function(int(position))]
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                where = describe_columns(self.names, [position])
                raise kind(f"Cannot use {where} of X: {error}.") from None

        if self.n_rows < BLOCK_CELLS // 16 or not len(positions):
            return [apply(position)[0] for position in positions]
        return map_blocks(apply, list(positions))

    def _table(self, schema: Schema, levels: list[Array] | None, keep: Array | None) -> Table:
        def describe(j: int) -> str:
            return schema.describe([schema.categorical[j]])

        codes = np.empty((self.n_rows if keep is None else len(keep), 0), np.uint8)
        if len(schema.categorical):
            if self.container == "sparse":
                raise TypeError("Sparse X cannot have categorical columns. Pass a dense table.")
            whole = self.matrix is not None and self._exact and not len(schema.numeric)
            if whole and (small := as_bytes(self.matrix)) is not None:
                small = small if keep is None else small[keep]
                codes, schema.levels = encode_bytes(
                    small, self.matrix.dtype, levels, describe, schema.derived
                )
            else:
                factors = self._each(lambda j: self.column(j).factor, schema.categorical)
                factors = factors if keep is None else [factor.take(keep) for factor in factors]
                codes, schema.levels = encode_factors(factors, levels, describe)

        source: Any
        if not len(schema.numeric):
            source = np.empty((self.n_rows, 0))
        elif self.matrix is not None and not len(schema.categorical):
            source = self.matrix
        else:
            source = self._each(lambda j: self.column(j).numbers(), schema.numeric)
            if 8 * self.n_rows * len(source) <= COPY_BYTES:
                source = np.array(source, dtype=np.float64).T
        if isinstance(source, np.ndarray):
            # Kernels then see one type whether or not the user's array was writable.
            source = source.view()
            source.flags.writeable = False
        elif keep is not None and sparse.issparse(source):
            source, keep = source[keep], None
        return Table(schema, source, codes, keep)


def check_levels(schema: Schema, n_rows: int) -> None:
    """For a model that reads every column as categories."""
    for j, levels in enumerate(schema.levels):
        if (reason := too_many_levels(levels, n_rows)) and j not in schema.declared:
            raise ValueError(f"Cannot use {schema.describe([j])} of X: {reason}.")


def _is_categorical(column: Column, forced: bool, piece: bool) -> bool:
    if column.kind == "complex":
        raise ValueError("Complex data not supported")
    if forced or column.kind == "number":
        return bool(forced)
    if column.kind == "time":
        raise TypeError("it holds dates or times. Derive numbers or categories from them")
    if column.kind == "text" and not piece:
        values, index = column.factor
        if reason := not_categories(values, int(np.count_nonzero(index >= 0))):
            raise ValueError(reason)
    return True


def _read_array(X: Any) -> Array:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        return X
    if is_polars_lazyframe(X):
        raise TypeError("X is a polars LazyFrame, which has no rows yet. Pass X.collect().")
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        X = np.ma.filled(X.astype(np.float64 if X.dtype.kind in "biuf" else object), np.nan)
    elif isinstance(X, list | tuple):
        cells = np.asarray(X)  # would spell numbers as text if any cell is text
        X = np.asarray(X, dtype=object) if cells.dtype.kind in "US" else cells
    return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")


def _pandas_matrix(frame: Any) -> tuple[Array | None, bool]:
    """A plain numeric frame as one matrix unless that is a large copy, and if it has one dtype."""
    dtypes = set(frame.dtypes.tolist())
    if not dtypes or not all(isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes):
        return None, False
    if 8 * frame.size > COPY_BYTES and len(frame) > frame.shape[1]:
        head = frame.iloc[:2]
        if not np.may_share_memory(head.to_numpy(), head.to_numpy()):
            return None, False
    return frame.to_numpy(), len(dtypes) == 1


def _polars_matrix(frame: Any) -> tuple[Array | None, bool]:
    """As `_pandas_matrix`."""
    dtypes: set[Any] = set(map(type, frame.dtypes))
    height, width = frame.shape
    small = 8 * height * width <= COPY_BYTES or height < width
    if not (dtypes and small and all(d.is_float() or d.is_integer() for d in dtypes)):
        return None, False
    matrix, dtype = frame.to_numpy(), dtypes.pop()
    if matrix.dtype.kind not in "iuf":
        return None, False
    return matrix, not dtypes and dtype.is_float() == (
        matrix.dtype.kind == "f"
    )  # nulls make floats
