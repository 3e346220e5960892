"""Copies of a working set's columns."""

from typing import Any

import numpy as np
from scipy import sparse

from .._core.blocks import map_blocks, split_rows
from .._core.jit import kernel
from .._core.typing import Array


def take_columns(matrix: Any, columns: Array) -> Any:
    """``matrix[:, columns]``, on threads, for an array or a CSR array and distinct columns."""
    if not isinstance(matrix, np.ndarray):
        return _take_sparse(matrix, columns)
    if not matrix.flags.c_contiguous:
        return matrix[:, columns]
    out = np.empty((len(matrix), len(columns)), matrix.dtype)
    blocks = split_rows(len(matrix), 8 * len(columns))
    map_blocks(lambda rows: _gather(matrix[rows], columns.view(np.uintp), out[rows]), blocks)
    return out


def _take_sparse(matrix: Any, columns: Array) -> Any:
    (n, width), old = matrix.shape, matrix.indptr
    places = np.full(width, -1, np.int32)
    places[columns] = np.arange(len(columns))
    blocks, indptr = split_rows(n, matrix.nnz / max(n, 1)), np.zeros(n + 1, old.dtype)
    map_blocks(
        lambda rows: _count(old[rows.start :], matrix.indices, places, indptr[1:][rows]), blocks
    )
    np.cumsum(indptr, out=indptr)
    indices, data = np.empty(indptr[-1], indptr.dtype), np.empty(indptr[-1], matrix.dtype)

    def fill(rows: slice) -> None:
        span = old[rows.start], indptr[rows.start], indptr[rows.stop]
        _fill(matrix.indices, matrix.data, places, *span, indices, data)

    map_blocks(fill, blocks)
    return sparse.csr_array((data, indices, indptr), (n, len(columns)))


@kernel
def _gather(matrix: Array, columns: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = matrix[i, columns[j]]


@kernel
def _count(indptr: Array, indices: Array, places: Array, counts: Array) -> None:
    for i in range(len(counts)):
        count = 0
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            count += places[np.uint64(np.int64(indices[at]))] >= 0
        counts[i] = count


@kernel
def _fill(
    indices: Array,
    data: Array,
    places: Array,
    source: int,
    begin: int,
    end: int,
    new_indices: Array,
    new_data: Array,
) -> None:
    """Unwanted cells are written and then overwritten, as a branch would be guessed badly."""
    at, target = np.uint64(source), np.uint64(begin)
    while target < np.uint64(end):
        place = places[np.uint64(np.int64(indices[at]))]
        new_indices[target], new_data[target] = place, data[at]
        target += np.uint64(place >= 0)
        at += np.uint64(1)
