"""Telling sequences apart by a column of the table."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from .._core.columns import Column
from .._core.levels import sort_levels
from .._core.reading import Input
from .._core.schema import describe_columns
from .._core.table import Table
from .._core.typing import Array


class Sequences(NamedTuple):
    """Rows in the order of their sorted ids, and within an id as they came."""

    order: Array | None  # None if that is the order they came in
    first: Array  # whether each of those rows begins a sequence

    @classmethod
    def read(cls, X: Input, position: int | None) -> "Sequences":
        if position is None:
            return cls(None, np.arange(X.n_rows) == 0)
        values, index = _column(X, position).factor
        if index.min() < 0:
            column = describe_columns(X.names, [position])
            raise ValueError(f"The sequence id, {column}, is missing in row {index.argmin()}.")
        ordered = sort_levels(values)
        if not np.array_equal(ordered, values):
            place = dict(zip(ordered.tolist(), range(len(values))))
            index = np.array([place[value] for value in values.tolist()])[index]
        order = np.argsort(index, kind="stable") if (index[1:] < index[:-1]).any() else None
        index = index if order is None else index[order]
        return cls(order, np.append(True, index[1:] != index[:-1]))

    def arrange(self, table: Table) -> Table:
        return table if self.order is None else table.view(self.order)

    def restore(self, values: Array) -> Array:
        """Put one result per row back in the order that the rows came in."""
        if self.order is None:
            return values
        out = np.empty_like(values)
        out[self.order] = values
        return out


def _column(X: Input, position: int) -> Column:
    if X.container == "sparse":
        return Column(X.native[:, [position]].toarray()[:, 0])
    return X.column(position)


def without_column(X: Input, position: int | None) -> Input:
    if position is None:
        return X
    if X.n_columns == 1:
        raise ValueError("X has no column besides the sequence id (n_features=1).")
    kept = [j for j in range(X.n_columns) if j != position]
    if X.container == "pandas":
        return Input(X.native.iloc[:, kept], accept_sparse=False)
    rest = X.native[:, kept]
    return Input(rest if X.names is None else rest.to_native(), accept_sparse=True)


def with_column(table: Any, position: int, name: Any, source: Input | None) -> Any:
    """Insert the column that `without_column` took from `source`, or else zeros."""
    if sparse.issparse(table) or isinstance(table, np.ndarray):
        ids = np.zeros((table.shape[0], 1), int) if source is None else source.native[:, [position]]
        parts = [table[:, :position], ids, table[:, position:]]
        return np.hstack(parts) if isinstance(table, np.ndarray) else sparse.hstack(parts, "csr")
    frame: Any = nw.from_native(table, eager_only=True)
    if source is None:
        column = nw.new_series(name, np.zeros(len(frame), int), backend=frame.implementation)
    else:
        column = nw.from_native(source.native, eager_only=True)[:, position]
    places = list(range(len(frame.columns)))
    return frame.with_columns(column)[
        :, [*places[:position], len(places), *places[position:]]
    ].to_native()
