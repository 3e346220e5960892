"""Linear outputs from a CSR or CSC matrix as it stands, which is checked as it is read."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .blocks import BLOCK_CELLS, map_blocks, split_rows
from .jit import kernel
from .typing import Array

# Whether each type is stored by rows.
FORMATS = {
    sparse.csr_array: True,
    sparse.csr_matrix: True,
    sparse.csc_array: False,
    sparse.csc_matrix: False,
}
_DTYPES = {np.dtype(name) for name in ("float64", "float32", "int64", "int32")}
_RUN = 1 << 16  # the fewest cells of a column, on average, that are worth finding for a block


def sparse_outputs(
    X: Any, coef: Array, intercept: Array, link: Callable[[Array], Array]
) -> Array | None:
    """``link(coef @ X.T + intercept[:, None]).T``, or None if `X` needs a closer look."""
    indptr, indices, data, (n, width) = X.indptr, X.indices, X.data, X.shape
    by_rows = FORMATS[type(X)]
    if not n or len(indptr) != 1 + (n if by_rows else width) or data.dtype not in _DTYPES:
        return None
    product = _by_rows if by_rows else _by_columns

    def compute(begin: int, end: int) -> Array | None:
        eta = np.empty((len(coef), end - begin))
        sound = product(indptr, indices, data, coef, intercept, begin, n, eta)
        return link(eta).T if sound else None

    if len(data) + n * len(coef) <= BLOCK_CELLS:
        result = compute(0, n)
        return None if result is None else np.ascontiguousarray(result)
    like = link(np.zeros((len(coef), 1))).T
    out = np.empty((n, *like.shape[1:]), like.dtype)

    def fill(rows: slice) -> int:
        if (part := compute(rows.start, rows.stop)) is not None:
            out[rows] = part
        return int(part is None)

    fewest = 1 if by_rows else _RUN * width * n // (len(data) + 1)
    return None if map_blocks(fill, split_rows(n, len(data) / n + 2 * len(coef), fewest)) else out


@kernel
def _by_rows(
    indptr: Array,
    indices: Array,
    data: Array,
    coef: Array,
    intercept: Array,
    begin: int,
    n: int,
    out: Array,
) -> bool:
    """Fill `out` from row `begin` on. False for an index out of range or an output not finite."""
    size, width, check = min(len(indices), len(data)), np.uint64(coef.shape[1]), 0.0
    for k in range(out.shape[0]):
        for i in range(out.shape[1]):
            first, last = indptr[begin + i], indptr[begin + i + 1]
            if not 0 <= first <= last <= size:
                return False
            total = intercept[k]
            for at in range(np.uint64(first), np.uint64(last)):
                j = np.uint64(np.int64(indices[at]))
                if j >= width:
                    return False
                total += data[at] * coef[k, j]
            out[k, i] = total
            check += total * 0.0
    return check == 0.0


@kernel
def _by_columns(
    indptr: Array,
    indices: Array,
    data: Array,
    coef: Array,
    intercept: Array,
    begin: int,
    n: int,
    out: Array,
) -> bool:
    """As `_by_rows`. Unless `out` takes all `n` rows, unsorted indices may give False too."""
    size, height, check = min(len(indices), len(data)), out.shape[1], 0.0
    for k in range(len(out)):
        for i in range(height):
            out[k, i] = intercept[k]
    for j in range(coef.shape[1]):
        first, last = indptr[j], indptr[j + 1]
        if not 0 <= first <= last <= size:
            return False
        low = _first_from(indices, first, last, begin) if begin else first
        high = _first_from(indices, first, last, begin + height) if begin + height < n else last
        for k in range(len(out)):
            weight, own = coef[k, j], out[k]
            for at in range(np.uint64(low), np.uint64(high)):
                row = np.uint64(np.int64(indices[at]) - begin)
                if row >= np.uint64(height):
                    return False
                own[row] += weight * data[at]
    for k in range(len(out)):
        for i in range(height):
            check += out[k, i] * 0.0
    return check == 0.0


@kernel
def _first_from(indices: Array, low: int, high: int, row: int) -> int:
    """Bisection. It never falls as `row` rises, so even unsorted cells are each in one block."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indices[middle] < row else (low, middle)
    return low
