"""Solving positive semi-definite systems, directly or from products alone."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dposv

from .._core.typing import Array

# Below this, an eigenvalue of a matrix with unit diagonal cannot be told from rounding.
SINGULAR = 1e-13


def solve_semidefinite(matrix: Array, rhs: Array) -> Array:
    """Solve by Cholesky, with the least relative ridge that lets it succeed."""
    diagonal = matrix.diagonal()
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    for ridge in SINGULAR * 1e3 ** np.arange(6):
        work = matrix.copy()
        work.flat[:: len(work) + 1] = diagonal * (1 + ridge)
        _, solution, failed = dposv(work.T, rhs, lower=True, overwrite_a=True)
        if not failed:
            return solution
    return (rhs.T / diagonal).T


def null_space(matrix: Array) -> tuple[Array, Array]:
    """Null vectors, as columns that are orthonormal once multiplied by the returned scale."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    return vectors[:, values <= SINGULAR * max(values[-1], 1)] / scale[:, None], scale


def conjugate_gradients(
    product: Callable[[Array], Array],
    rhs: Array,
    precondition: Callable[[Array], Array],
    accuracy: Callable[[float], float],
    max_steps: int,
) -> tuple[Array, bool]:
    """Minimise ``x A x / 2 - rhs x``. Returns x and whether it is accurate.

    That is when the squared residual has shrunk by ``accuracy(decrease so far)``.
    """
    x, residual = np.zeros_like(rhs), rhs.copy()
    direction = precondition(residual)
    size = initial = np.vdot(residual, direction)
    decrease = 0.0
    for _ in range(max_steps):
        if size <= 0:
            return x, True
        image = product(direction)
        curvature = np.vdot(direction, image)
        if curvature <= 0:
            return (x if decrease else direction), True
        length = size / curvature
        x += length * direction
        residual -= length * image
        decrease += length * size / 2
        scaled = precondition(residual)
        previous, size = size, np.vdot(residual, scaled)
        if size <= accuracy(decrease) * initial:
            return x, True
        direction *= size / previous
        direction += scaled
    return x, False
