"""The four covariance types. Each stores one matrix, or one diagonal, per component."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from .._core.interrupts import pieces, waited_for
from .._core.moments import Moments
from .._core.products import all_finite
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array, Parameters
from . import normal
from .completed import Completed, stack

TINY = 1e-307
_LAPACK_COLUMNS = 200  # from which its blocked factorisation beats the kernel
_LOG_TAU = np.log(2 * np.pi)


class Cells:
    """A block of numbers. They are checked, and stored by column, on first use."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def arrays(self) -> tuple[Array, Array]:
        """The columns (d, n), and the row and column of each missing cell, row by row."""
        columns = np.array(self.table.numbers().T, order="C")
        if all_finite(columns):
            return columns, np.empty((0, 2), np.intp)
        self.table.check_finite(allow_missing=True)
        return columns, np.ascontiguousarray(np.argwhere(np.isnan(columns.T)))

    @property
    def columns(self) -> Array:
        return self.arrays[0]

    @property
    def holes(self) -> Array:
        return self.arrays[1]


class Diagonal:
    """A variance per column: arrays of shape (components, d)."""

    layout = "one row of variances per component"

    def __init__(self, n_components: int, d: int) -> None:
        self.n_components, self.d = n_components, d
        self.cost = 0.3 * d
        self.rows_needed = 2  # for a covariance that is not singular
        self.tile = min(max(4096 // d, 256), 1024)

    # Algebra, for either storage.

    def outer(self, vectors: Array) -> Array:
        return vectors * vectors

    def per_entry(self, counts: Array) -> Array:
        """Counts (components, 1 or d), shaped to multiply covariances."""
        return counts

    def from_diagonal(self, values: Array) -> Array:
        return values

    def from_matrix(self, matrix: Array) -> Array:
        return np.diag(matrix)

    def diagonal(self, covariances: Array) -> Array:
        return covariances

    def symmetric(self, covariances: Array) -> Array:
        return covariances

    def whiten(self, covariances: Array, floors: Array) -> tuple[Array, Array]:
        """Factors that map deviations to unit variance, and the variances that they divide by."""
        pivots = np.maximum(covariances, floors)
        return 1 / np.sqrt(pivots), pivots

    def precisions(self, factors: Array) -> Array:
        return factors * factors

    def any_column(self, flags: Array) -> Array:
        """Spread a flag to the columns whose variances stand or fall with that one."""
        return flags

    def solve(self, matrices: Array, vectors: Array) -> Array:
        return vectors / matrices

    def apply(self, matrices: Array, vectors: Array) -> Array:
        return matrices * vectors

    def sandwich(self, outer: Array, inner: Array) -> Array:
        return outer * inner * outer

    def colour(self, factor: Array, noise: Array) -> Array:
        """Give one component's covariance to rows of standard normal noise."""
        return noise / factor

    # The constraint.

    def pool(self, values: Array) -> Array:
        """Average covariance-shaped sums over the entries that must be equal."""
        return values

    def shared(self, variances: Array) -> Array:
        """The columns' variances, averaged where they must be equal."""
        return variances

    def conjugate(self, dof: float, scale: Array) -> tuple[float, Array]:
        """The rows and the scatter that an inverse Wishart prior adds to each component."""
        return dof + 3, self.from_matrix(scale)

    def n_parameters(self) -> int:
        return self.n_components * self.d

    def compact(self, values: Array) -> Array:
        """In the shape that scikit-learn gives this type."""
        return values

    def expand(self, values: Array) -> Array:
        return values

    # Rows.

    def log_density(self, parameters: Parameters, data: Cells) -> Array:
        means, factors = parameters["means"], parameters["factors"]
        out = np.empty((len(means), data.columns.shape[1]))
        log_volumes = parameters["log_variances"] + _LOG_TAU
        normal.diagonal_log_density(data.columns, means, factors, log_volumes, self.tile, out)
        return out

    def moments(self, parameters: Parameters, data: Cells, shares: Array) -> Moments:
        sums = np.zeros((3, *parameters["means"].shape))
        normal.diagonal_moments(data.columns, parameters["means"], shares, self.tile, sums)
        return Moments(parameters["means"], *sums)

    def labelled_moments(self, parameters: Parameters, data: Cells, labels: Labels) -> Moments:
        sums = np.zeros((3, *parameters["means"].shape))
        normal.labelled_moments(data.table.numbers(), *labels, parameters["means"], sums)
        return Moments(parameters["means"], *sums)

    def fills(self, parameters: Parameters, data: Cells) -> Array:
        """Each missing cell's expected deviation from each mean, of shape (holes, components)."""
        return np.zeros((len(data.holes), len(parameters["means"])))


class Spherical(Diagonal):
    """One variance for all columns."""

    layout = "one variance per component"

    def pool(self, values: Array) -> Array:
        return values.mean(axis=-1, keepdims=True).repeat(values.shape[-1], axis=-1)

    def shared(self, variances: Array) -> Array:
        return self.pool(variances)

    def conjugate(self, dof: float, scale: Array) -> tuple[float, Array]:
        return (dof + self.d + 2) / self.d, self.pool(np.diag(scale)) / self.d

    def n_parameters(self) -> int:
        return self.n_components

    def compact(self, values: Array) -> Array:
        return values[:, 0]

    def expand(self, values: Array) -> Array:
        return values[:, None].repeat(self.d, axis=1)


class Full(Diagonal):
    """Any covariance: arrays of shape (components, d, d)."""

    layout = "one matrix per component"

    def __init__(self, n_components: int, d: int) -> None:
        super().__init__(n_components, d)
        self.cost = d * (0.5 + 0.04 * d)
        self.rows_needed = d + 1
        self.tile = min(max(256 // d, 16), 128) * 8

    def outer(self, vectors: Array) -> Array:
        return vectors[..., :, None] * vectors[..., None, :]

    def per_entry(self, counts: Array) -> Array:
        return counts[..., None]

    def from_diagonal(self, values: Array) -> Array:
        out = np.zeros((*values.shape[:-1], self.d**2))
        out[..., :: self.d + 1] = values
        return out.reshape(*values.shape, self.d)

    def from_matrix(self, matrix: Array) -> Array:
        return matrix

    def diagonal(self, covariances: Array) -> Array:
        return covariances.diagonal(axis1=-2, axis2=-1)

    def symmetric(self, covariances: Array) -> Array:
        return (covariances + covariances.mT) / 2

    def whiten(self, covariances: Array, floors: Array) -> tuple[Array, Array]:
        factors, pivots = np.zeros(covariances.shape), np.empty(floors.shape)
        covariances, floors = np.ascontiguousarray(covariances), np.ascontiguousarray(floors)
        if self.d >= _LAPACK_COLUMNS and _whiten_regular(covariances, floors, factors, pivots):
            return factors, pivots
        for part in pieces(floors.size, 0.5 * self.d**2):
            normal.whiten(covariances, floors, factors, pivots, part.start, part.stop)
        return factors, pivots

    def _cubic(self, function: Callable[..., Array], matrices: Array, other: Array) -> Array:
        return waited_for(0.05 * self.d * matrices.size, function, matrices, other)

    def precisions(self, factors: Array) -> Array:
        return self._cubic(np.matmul, factors.mT, factors)

    def any_column(self, flags: Array) -> Array:
        return flags.any(axis=-1, keepdims=True)

    def solve(self, matrices: Array, vectors: Array) -> Array:
        return self._cubic(np.linalg.solve, matrices, vectors[..., None])[..., 0]

    def apply(self, matrices: Array, vectors: Array) -> Array:
        return (matrices @ vectors[..., None])[..., 0]

    def sandwich(self, outer: Array, inner: Array) -> Array:
        return self._cubic(np.matmul, self._cubic(np.matmul, outer, inner), outer)

    def colour(self, factor: Array, noise: Array) -> Array:
        return noise @ dtrtri(factor.T)[0]

    def conjugate(self, dof: float, scale: Array) -> tuple[float, Array]:
        return dof + self.d + 2, scale

    def n_parameters(self) -> int:
        return self.n_components * self.d * (self.d + 1) // 2

    def _tiles(self, data: Cells) -> Array:
        return np.empty((2, self.d, min(self.tile, data.columns.shape[1] + 1)))

    def _condition(
        self, parameters: Parameters, data: Cells, shares: Any = None
    ) -> tuple[Array, Array]:
        """The `fills`, and what the holes add to the log density or, given shares, the scatter."""
        n_components, n = len(parameters["means"]), data.columns.shape[1]
        fills = np.empty((len(data.holes), n_components))
        if not len(fills):
            return fills, fills
        out = np.zeros((1, n, n_components) if shares is None else (self.d, self.d, n_components))
        shares = np.empty((n_components, 0)) if shares is None else shares
        (columns, holes), means, factors = data.arrays, parameters["means"], parameters["factors"]
        units = None
        if np.abs(factors).max() > 1e140:  # precisions would overflow in the columns' own units
            units = 1 / np.abs(factors).max(axis=(0, 1))
            columns, means, factors = columns / units[:, None], means / units, factors * units
        by_component = [
            np.ascontiguousarray(a.T) for a in (means, self.precisions(factors), shares)
        ]
        size = len(holes) / (holes[-1, 0] - holes[0, 0] + 1)
        for rows in pieces(n, n_components * size * (self.d + 5 * size**2)):
            own = slice(*holes[:, 0].searchsorted([rows.start, rows.stop]))
            normal.condition(columns, holes[own], *by_component, fills[own], out)
        if units is not None:
            fills *= units[holes[:, 1], None]
            if shares.size:
                out *= self.outer(units)[:, :, None]
            else:
                out += np.bincount(holes[:, 0], np.log(units)[holes[:, 1]], n)[:, None]
        return fills, out.T

    def log_density(self, parameters: Parameters, data: Cells) -> Array:
        means, factors = parameters["means"], parameters["factors"]
        out = np.empty((len(means), data.columns.shape[1]))
        constants = -0.5 * (parameters["log_variances"].sum(axis=1) + self.d * _LOG_TAU)
        fills, extra = self._condition(parameters, data)
        for k in pieces(len(means), 0.05 * self.d * data.columns.size):
            own = np.ascontiguousarray(fills[:, k]), means[k], factors[k], constants[k]
            normal.full_log_density(*data.arrays, *own, self._tiles(data), out[k])
        if len(fills):
            out += extra[:, :, 0]
        return out

    def moments(self, parameters: Parameters, data: Cells, shares: Array) -> Moments:
        means = parameters["means"]
        first, second = np.zeros(means.shape), np.zeros((*means.shape, self.d))
        fills, extra = self._condition(parameters, data, shares)
        for k in pieces(len(means), 0.05 * self.d * data.columns.size):
            own = np.ascontiguousarray(fills[:, k]), means[k], shares[k]
            normal.full_moments(*data.arrays, *own, self._tiles(data), first[k], second[k])
        weight = shares.sum(axis=1, keepdims=True)
        if not len(fills):
            return Moments(means, weight, first, second)
        seen = super().moments(parameters, data, shares)
        return Completed(means, weight, first, second + extra, seen, extra)

    def labelled_moments(self, parameters: Parameters, data: Cells, labels: Labels) -> Moments:
        if self.n_components == 1:
            return self.moments(parameters, data, labels.weights[None])
        parts = []
        for k in range(self.n_components):
            rows = (labels.codes == k).nonzero()[0]
            own = {name: values[k : k + 1] for name, values in parameters.items()}
            parts.append(self.moments(own, Cells(data.table[rows]), labels.weights[None, rows]))
        return stack(parts)

    def fills(self, parameters: Parameters, data: Cells) -> Array:
        return self._condition(parameters, data)[0]


def _whiten_regular(covariances: Array, floors: Array, factors: Array, pivots: Array) -> bool:
    """As `normal.whiten`, unless a pivot is at its floor."""
    for k, covariance in enumerate(covariances):
        upper, failed = dpotrf(covariance.T)
        pivots[k] = 0 if failed else np.square(upper.diagonal())
        if not (pivots[k] > floors[k]).all():
            factors[:k] = 0
            return False
        factors[k] = dtrtri(upper, overwrite_c=True)[0].T
    return True


class Tied(Full):
    """One matrix for all components."""

    layout = "one matrix"

    def pool(self, values: Array) -> Array:
        sets = values.reshape(-1, self.n_components, *values.shape[1:])
        return sets.mean(axis=1).repeat(self.n_components, axis=0)

    def conjugate(self, dof: float, scale: Array) -> tuple[float, Array]:
        return (dof + self.d + 1) / self.n_components + 1, scale / self.n_components

    def n_parameters(self) -> int:
        return self.d * (self.d + 1) // 2

    def compact(self, values: Array) -> Array:
        return values[0]

    def expand(self, values: Array) -> Array:
        return values[None].repeat(self.n_components, axis=0)


Covariance = Diagonal  # the other types extend it
COVARIANCES = {"full": Full, "tied": Tied, "diag": Diagonal, "spherical": Spherical}
