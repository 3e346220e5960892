"""One block of a design matrix, dense or sparse, as the products that solvers need."""

from typing import Any

import numpy as np

from .blas import add_gram, matmul, mirror
from .interrupts import pieces
from .jit import exact_kernel, kernel
from .moments import Moments, column_moments, new_tile
from .typing import Array


class DenseBlock:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def forward(self, coef: Array, intercept: Array) -> Array:
        """``coef @ X.T + intercept[:, None]``"""
        out = np.empty((len(coef), len(self.matrix)))
        _dense_forward(self.matrix, coef, intercept, out)
        return out

    def backward(self, values: Array) -> Array:
        """``values @ [1, X]``"""
        out = np.zeros((len(values), 1 + self.matrix.shape[1]))
        _dense_backward(self.matrix, values, out)
        return out

    def grams(self, weights: Array, offset: Array) -> Array:
        """``Z.T @ diag(w) @ Z`` for each row ``w >= 0`` of `weights`; ``Z = [1, X - offset]``."""
        size = 1 + len(offset)
        out = np.zeros((len(weights), size, size))
        tile = new_tile(self.matrix, size)
        for part in pieces(len(self.matrix), 0.02 * out.size):
            own = np.ascontiguousarray(weights[:, part])
            _dense_grams(self.matrix[part], offset, own, tile, out)
        mirror(out)
        return out

    def squares(self, weights: Array, offset: Array) -> Array:
        """The diagonals of `grams`."""
        deviations = self.matrix - offset
        return DenseBlock(np.square(deviations, out=deviations)).backward(weights)

    def moments(self, weights: Array, origin: Array) -> Moments:
        return column_moments(self.matrix, weights, origin)


class SparseBlock:
    """Rows of a CSR matrix, without a copy. Columns may be in any order within a row."""

    def __init__(self, matrix: Any, rows: slice | None = None) -> None:
        indptr = matrix.indptr if rows is None else matrix.indptr[rows.start : rows.stop + 1]
        stored = slice(indptr[0], indptr[-1])
        indices = matrix.indices[stored]
        unsigned = np.uint32 if indices.itemsize == 4 else np.uint64  # spares a sign test
        self.indptr = (indptr - indptr[0]).astype(np.uint64)
        self.indices = indices.view(unsigned)
        self.data = matrix.data[stored].astype(np.float64, copy=False)
        self.width = matrix.shape[1]

    def forward(self, coef: Array, intercept: Array) -> Array:
        out = np.empty((len(coef), len(self.indptr) - 1))
        _sparse_forward(self.indptr, self.indices, self.data, coef, intercept, out)
        return out

    def backward(self, values: Array, data: Array | None = None) -> Array:
        out = np.zeros((len(values), 1 + self.width))
        _sparse_backward(
            self.indptr, self.indices, self.data if data is None else data, values, out
        )
        return out

    def grams(self, weights: Array, offset: Array | None = None) -> Array:
        size = 1 + self.width
        half = np.zeros((len(weights), size, size))
        n_rows = len(self.indptr) - 1
        for part in pieces(n_rows, len(weights) * (len(self.data) / max(n_rows, 1)) ** 2):
            own = np.ascontiguousarray(weights[:, part])
            _sparse_grams(self.indptr[part.start :], self.indices, self.data, own, half)
        sums = self.backward(weights)
        half[:, 0, 1:] = sums[:, 1:]
        half[:, 0, 0] = sums[:, 0] / 2
        if offset is not None:  # a symmetric rank-two change, so it too can be made to one half
            shift = np.concatenate([[0.0], offset])
            for gram, row in zip(half, sums):
                gram -= np.outer(shift, row - shift * (row[0] / 2))
        return half + half.transpose(0, 2, 1)

    def squares(self, weights: Array, offset: Array) -> Array:
        out, sums = self.backward(weights, np.square(self.data)), self.backward(weights)
        out[:, 1:] += offset * (offset * sums[:, :1] - 2 * sums[:, 1:])
        return np.maximum(out, 0)

    def moments(self, weights: Array, origin: Array) -> Moments:
        sums = np.zeros((self.width, 4))
        _sparse_moments(self.indptr, self.indices, self.data, weights, origin, sums)
        count, stored, first, second = sums.T
        total = weights.sum()
        zeros = np.where(count < len(weights), total - stored, 0.0) * origin
        return Moments(
            origin[None],
            total.reshape(1, 1),
            (first - zeros)[None],
            (second + zeros * origin)[None],
        )


def as_block(matrix: Any) -> DenseBlock | SparseBlock:
    return DenseBlock(matrix) if isinstance(matrix, np.ndarray) else SparseBlock(matrix)


@kernel
def all_finite(cells: Array) -> bool:
    total = 0.0
    for i in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            total += cells[i, j] * 0.0
    return total == 0.0


@kernel
def uses_every_column(coef: Array) -> bool:
    for j in range(coef.shape[1]):
        used = False
        for k in range(len(coef)):
            used |= coef[k, j] != 0.0
        if not used:
            return False
    return True


@kernel
def _dense_forward(X: Array, coef: Array, intercept: Array, out: Array) -> None:
    for k in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[k, i] = intercept[k]
    n_used = 0
    for k in range(coef.shape[0]):
        for j in range(coef.shape[1]):
            n_used += coef[k, j] != 0.0
    if 24 * n_used > coef.shape[1]:
        _tiled_product(coef, X.T, out)
        return
    for k in range(coef.shape[0]):  # so few weights that most of X need not be read
        for j in range(coef.shape[1]):
            if coef[k, j] != 0.0:
                for i in range(out.shape[1]):
                    out[k, i] += coef[k, j] * X[i, j]


@kernel
def _dense_backward(X: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        total = 0.0
        for i in range(values.shape[1]):
            total += values[k, i]
        out[k, 0] = total
    _tiled_product(values, X, out[:, 1:])


@kernel
def _tiled_product(a: Array, b: Array, out: Array) -> None:
    """``out += a @ b``. With few rows in `a`, small tiles spare BLAS its copy of `b`."""
    if not 1 < len(a) <= 16:
        matmul(a, b, out, 1.0)
        return
    height, width = (
        (1024, max(8192 // max(len(b), 1), 64)) if b.strides[0] < b.strides[1] else (128, 512)
    )
    for j in range(0, b.shape[1], width):
        for i in range(0, b.shape[0], height):
            matmul(
                a[:, i : i + height], b[i : i + height, j : j + width], out[:, j : j + width], 1.0
            )


@exact_kernel
def _dense_grams(X: Array, offset: Array, weights: Array, tile: Array, out: Array) -> None:
    roots = np.empty(len(tile))
    for start in range(0, len(X), len(tile)):
        size = min(len(tile), len(X) - start)
        for m in range(len(weights)):
            for t in range(size):
                roots[t] = np.sqrt(weights[m, start + t])
            if tile.flags.f_contiguous:
                for j in range(X.shape[1]):
                    for t in range(size):
                        tile[t, j + 1] = roots[t] * (X[np.uint64(start + t), j] - offset[j])
            else:
                for t in range(size):
                    for j in range(X.shape[1]):
                        tile[t, j + 1] = roots[t] * (X[np.uint64(start + t), j] - offset[j])
            for t in range(size):
                tile[t, 0] = roots[t]
            add_gram(tile[:size], out[m])


@kernel
def _sparse_forward(
    indptr: Array, indices: Array, data: Array, coef: Array, intercept: Array, out: Array
) -> None:
    for k in range(out.shape[0]):
        for i in range(out.shape[1]):
            total = intercept[k]
            for at in range(indptr[i], indptr[i + 1]):
                total += data[at] * coef[k, indices[at]]
            out[k, i] = total


@kernel
def _sparse_backward(indptr: Array, indices: Array, data: Array, values: Array, out: Array) -> None:
    for k in range(values.shape[0]):
        sums, total = out[k, 1:], 0.0
        for i in range(values.shape[1]):
            value = values[k, i]
            total += value
            for at in range(indptr[i], indptr[i + 1]):
                sums[indices[at]] += value * data[at]
        out[k, 0] = total


@kernel
def _sparse_grams(indptr: Array, indices: Array, data: Array, weights: Array, half: Array) -> None:
    """Each pair of stored cells once, so that the Gram matrix is ``half + half.T``."""
    for m in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            for at in range(indptr[i], indptr[i + 1]):
                row = half[m, 1 + np.int64(indices[at]), 1:]
                scaled = weights[m, i] * data[at]
                for other in range(indptr[i], at):
                    row[indices[other]] += scaled * data[other]
                row[indices[at]] += 0.5 * scaled * data[at]


@exact_kernel
def _sparse_moments(
    indptr: Array, indices: Array, data: Array, weights: Array, origin: Array, sums: Array
) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        for at in range(indptr[i], indptr[i + 1]):
            j = indices[at]
            deviation = data[at] - origin[j]
            sums[j, 0] += 1.0
            sums[j, 1] += weight
            sums[j, 2] += weight * deviation
            sums[j, 3] += weight * deviation * deviation
