"""Checking a sparse matrix, whose indices the kernels then trust."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .blocks import map_blocks, split_rows
from .jit import kernel
from .typing import Array


def read_sparse(X: Any, accepted: bool) -> Any:
    """CSR without repeated cells."""
    if not accepted:
        raise TypeError(
            "This model needs dense data, but X is sparse. For word counts, use "
            "GenerativeClassifier(Multinomial()) or Mixture(Multinomial()); otherwise X.toarray()."
        )
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        check_array(X, accept_sparse=True, input_name="X")  # raises
    if X.format == "coo":  # scipy checks indices when it builds an array, but not to convert one
        return sparse.coo_array((X.data, X.coords), X.shape).tocsr()
    if X.format == "bsr":
        X.copy().check_format()
    if X.format not in ("csr", "csc"):
        X = sparse.csr_array(X)
    n_major, n_minor = X.shape if X.format == "csr" else X.shape[::-1]
    size = min(len(X.indices), len(X.data))
    if len(X.indptr) != n_major + 1 or not _in_range(X.indptr, X.indices[:size], n_minor):
        raise ValueError("Sparse X is corrupt: it has an index out of range.")

    def count(rows: slice) -> list[int]:
        return [_count_repeats(X.indptr[rows.start : rows.stop + 1], X.indices[:size], n_minor)]

    counts = map_blocks(
        count, split_rows(n_major, size / max(n_major, 1) / 4, n_major * n_minor // (size + 1))
    )
    repeats = sum(counts)
    if repeats or type(X) is not sparse.csr_array:
        X = X.tocsr() if type(X) is sparse.csc_array else sparse.csr_array(X, copy=repeats > 0)
    if repeats:
        X.sum_duplicates()
    return X


@kernel
def _in_range(indptr: Array, indices: Array, width: int) -> bool:
    faults = 0
    for i in range(len(indptr) - 1):
        faults += indptr[i] > indptr[i + 1]
    if faults or indptr[0] < 0 or indptr[-1] > len(indices):
        return False
    for at in range(np.uint64(indptr[0]), np.uint64(indptr[-1])):
        faults += (indices[at] < 0) | (indices[at] >= width)
    return faults == 0


@kernel
def _count_repeats(indptr: Array, indices: Array, width: int) -> int:
    """How many entries repeat a cell. Order is free."""
    last_row = np.zeros(width, np.int64)
    repeats = 0
    for i in range(1, len(indptr)):
        for at in range(np.uint64(indptr[i - 1]), np.uint64(indptr[i])):
            j = np.uint64(np.int64(indices[at]))
            repeats += last_row[j] == i
            last_row[j] = i
    return repeats
