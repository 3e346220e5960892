"""Solving positive semi-definite systems, directly or from products alone."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpocon, dposv, dpotrf, dpotrs, dpstrf, dtrtri

from .._core.interrupts import waited_for
from .._core.jit import kernel
from .._core.typing import Array

MAX_DENSE = 4096  # unknowns, for a matrix of 128 MB

# Below this, an eigenvalue of a matrix with unit diagonal cannot be told from rounding.
SINGULAR = 1e-13
_RIDGES = tuple(SINGULAR * 1e3**power for power in range(6))


class Cholesky:
    """A factor of a semi-definite matrix, with the least relative ridge that lets it exist."""

    def __init__(self, matrix: Array) -> None:
        diagonal = matrix.diagonal()
        diagonal = np.where(diagonal > 0, diagonal, 1.0)
        for ridge in _RIDGES:
            work = matrix.copy()
            work.ravel()[:: len(work) + 1] = diagonal * (1 + ridge)
            self.lower, failed = dpotrf(work.T, lower=True, clean=False, overwrite_a=True)
            if not failed:
                return
        self.lower = np.diag(np.sqrt(diagonal)).T

    def solve(self, rhs: Array) -> Array:
        return dpotrs(self.lower, rhs, lower=True)[0]

    def remove(self, position: int) -> None:
        """Make one row and column of the matrix those of the identity, in quadratic time."""
        _remove(self.lower.T, position)


@kernel
def _remove(upper: Array, position: int) -> None:
    """Rotate the row at `position` into the rows below it."""
    spare = upper[position]
    for i in range(position + 1, len(upper)):
        length = np.hypot(upper[i, i], spare[i])
        cosine, sine = upper[i, i] / length, spare[i] / length
        row, rest = upper[i, i:], spare[i:]
        for j in range(len(row)):
            row[j], rest[j] = cosine * row[j] + sine * rest[j], cosine * rest[j] - sine * row[j]
    for i in range(len(upper)):
        upper[i, position] = upper[position, i] = 0.0
    upper[position, position] = 1.0


def solve_semidefinite(matrix: Array, rhs: Array) -> Array:
    return Cholesky(matrix).solve(rhs)


def _unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """A symmetric matrix freed of its columns' units, and those units."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    scaled = matrix / scale
    scaled /= scale[:, None]
    return scaled, scale


def _eigenvectors(matrix: Array) -> tuple[Array, Array]:
    return waited_for(0.2 * len(matrix) ** 3, np.linalg.eigh, matrix)


def solve_definite(matrix: Array, rhs: Array, least: float = SINGULAR) -> Array | None:
    """Solve for the columns of `rhs`. None if the reciprocal condition is at most `least`."""
    scaled, scale = _unit_diagonal(matrix)
    norm = np.linalg.norm(scaled, 1)
    factor, solution, failed = dposv(scaled.T, rhs / scale[:, None], overwrite_a=True)
    if failed or dpocon(factor, norm)[0] <= least:
        return None
    return solution / scale[:, None]


def solve_minimum_norm(matrix: Array, rhs: Array) -> Array:
    """The solution for each column of `rhs` that is smallest once the columns have one scale."""
    scaled, scale = _unit_diagonal(matrix)
    factor, order, rank, _ = dpstrf(scaled.T, tol=10 * SINGULAR, overwrite_a=True)
    basic, spare = order[:rank] - 1, order[rank:] - 1
    upper = factor[:rank, :rank]
    half = solve_triangular(upper, rhs[basic] / scale[basic, None], trans="T", check_finite=False)
    solution = np.zeros_like(rhs)
    solution[basic] = solve_triangular(upper, half, check_finite=False)
    if len(spare):
        # Each spare column is a mix of basic ones, so weight moves to it at no cost in fit.
        mix = solve_triangular(upper, factor[:rank, rank:], check_finite=False)
        if len(spare) <= rank:
            moved = solve_semidefinite(mix.T @ mix + np.eye(len(spare)), mix.T @ solution[basic])
        else:
            moved = mix.T @ solve_semidefinite(mix @ mix.T + np.eye(rank), solution[basic])
        solution[basic] -= mix @ moved
        solution[spare] = moved
    return solution / scale[:, None]


def root_rows(matrix: Array, cross: Array) -> tuple[Array, Array]:
    """As few rows R and Y as give ``R.T @ R = matrix`` and ``R.T @ Y = cross``."""
    scaled, scale = _unit_diagonal(matrix)
    factor, order, rank, _ = dpstrf(scaled.T, tol=10 * SINGULAR, overwrite_a=True)
    rows, basic = np.empty((rank, len(matrix))), order[:rank] - 1
    rows[:, order - 1] = np.triu(factor[:rank])
    rhs = cross[basic] / scale[basic, None]
    return rows * scale, solve_triangular(factor[:rank, :rank], rhs, trans="T", check_finite=False)


def inverse_root(matrix: Array, units: Array) -> tuple[Array, Array, float]:
    """Rows R for which ``R.T @ R`` inverts a matrix, its null vectors, and its log determinant.

    If it is singular, the determinant leaves the zero eigenvalues out, and the inverse gives the
    solutions that are smallest once multiplied by `units`.
    """
    scaled, scale = _unit_diagonal(matrix)
    log_scale = 2 * np.log(scale).sum()
    lower, failed = dpotrf(scaled, lower=True)
    if not failed and dpocon(lower, np.linalg.norm(scaled, 1), uplo="L")[0] > 10 * SINGULAR:
        log_det = log_scale + 2 * np.log(lower.diagonal()).sum()
        return dtrtri(lower, lower=True)[0] / scale, np.empty((0, len(scale))), log_det
    values, vectors = _eigenvectors(scaled)
    flat = values <= SINGULAR * max(values[-1], 1)
    null, root = vectors.T[flat] / scale, (vectors[:, ~flat] / np.sqrt(values[~flat])).T / scale
    if flat.any():
        root -= np.linalg.lstsq((null * units).T, (root * units).T)[0].T @ null
        log_scale += 2 * np.log(np.abs(np.linalg.qr(null.T, mode="r").diagonal())).sum()
    return root, null, log_scale + np.log(values[~flat]).sum()


def null_space(matrix: Array) -> tuple[Array, Array]:
    """Null vectors, as columns that are orthonormal once multiplied by the returned scale."""
    scaled, scale = _unit_diagonal(matrix)
    values, vectors = _eigenvectors(scaled)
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
