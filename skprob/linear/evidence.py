"""Regression under a Gaussian prior, for every alpha at once, from one decomposition.

With ``w ~ N(mean, noise / (alpha * precision))``, the marginal likelihood is largest at
``noise = S / dof``, where S is twice the least objective. Minus twice its logarithm is then
``dof * log(S) + sum(log(1 + eigenvalues / alpha))`` and a constant. Unpenalised columns and the
intercept are integrated out, and each takes one from the total weight to leave `dof`.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import brentq

from .._core.typing import Array
from .algebra import SINGULAR, root_rows, solve_minimum_norm
from .design import Design

_REACH = 1e6  # alpha stays within this factor of the range of the eigenvalues
_PROBES = 8
_MAX_LANCZOS = 500


class Ridge:
    """``norm(targets - columns @ w - free @ v)**2 + rest + alpha * norm(w)**2``, per target."""

    def __init__(self, columns: Array, free: Array, targets: Array, rest: Array, n: float) -> None:
        self._system = columns, free, targets
        basis = _orthonormal(free)
        self.dof = max(n - basis.shape[1], 1.0)
        before = np.linalg.norm(columns, axis=0)
        columns, targets = (a - basis @ (basis.T @ a) for a in (columns, targets))
        columns[:, np.linalg.norm(columns, axis=0) <= 1e-7 * before] = 0
        left, sizes, right = np.linalg.svd(columns, full_matrices=False)
        rank = min(np.count_nonzero(sizes > 1e-14 * sizes[:1]), len(columns) - basis.shape[1])
        left, self.sizes, self.right = left[:, :rank], sizes[:rank], right[:rank]
        self.projections = left.T @ targets
        self.rest = rest + ((targets - left @ self.projections) ** 2).sum(axis=0)

    @classmethod
    def from_products(cls, joint: Array, mean: Array, precision: Array, n: float) -> "Ridge":
        """From the products of the columns followed by the targets."""
        p, on = len(mean), precision > 0
        rows, targets = root_rows(joint[:p, :p], joint[:p, p:])
        rest = np.maximum(joint.diagonal()[p:] - (targets**2).sum(axis=0), 0)
        targets = targets - (rows @ mean)[:, None]
        return cls(rows[:, on] / np.sqrt(precision[on]), rows[:, ~on], targets, rest, n)

    @classmethod
    def from_rows(
        cls, design: Design, targets: Array, weights: Array, mean: Array, precision: Array
    ) -> "Ridge":
        """From the products of the rows, for wide data. Its `solve` is in other coordinates."""
        scaled, free, targets = _row_terms(design, targets, weights, mean, precision)
        products = scaled @ scaled.T
        products = products.toarray() if sparse.issparse(products) else products
        columns = root_rows(products, np.empty((len(products), 0)))[0].T
        rest = np.zeros(targets.shape[1])
        return cls(np.sqrt(weights)[:, None] * columns, free, targets, rest, weights.sum())

    def squares(self, alphas: Array) -> Array:
        """S, given each target's alpha."""
        kept = alphas / (self.sizes[:, None] ** 2 + alphas)
        return self.rest + (kept * self.projections**2).sum(axis=0)

    def solve(self, alphas: Array, mean: Array, precision: Array) -> Array:
        """The weights (targets, columns), given each target's alpha."""
        columns, free, targets = self._system
        sizes, on = self.sizes[:, None], precision > 0
        w = self.right.T @ (self.projections * sizes / (sizes**2 + alphas))
        coef = np.tile(mean, (len(alphas), 1))
        coef[:, on] += w.T / np.sqrt(precision[on])
        if free.any():
            coef[:, ~on] = solve_minimum_norm(free.T @ free, free.T @ (targets - columns @ w)).T
        return coef

    def best_alphas(self) -> Array:
        """The alpha of greatest evidence for each target."""
        values = self.sizes**2
        if not len(values):
            return np.ones(len(self.rest))  # no penalised column varies, so alpha changes nothing
        bounds, counts = (values[-1] / _REACH, values[0] * _REACH), np.ones(len(values))
        pairs = zip(self.projections.T**2, self.rest)
        return np.array([_best(values, counts, *pair, self.dof, bounds) for pair in pairs])


def _orthonormal(columns: Array) -> Array:
    norms = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = np.linalg.svd(columns / np.where(norms > 0, norms, 1), full_matrices=False)
    return basis[:, sizes**2 > 10 * SINGULAR]


def _row_terms(
    design: Design, targets: Array, weights: Array, mean: Array, precision: Array
) -> tuple[Any, Array, Array]:
    """X in the prior's units; then, times the roots of the weights, the unpenalised columns
    with the intercept, and the targets less the prior mean's outputs."""
    matrix, factor = design.source[0 : design.n_rows], design.factor[1:]
    on, roots = precision > 0, np.sqrt(weights)[:, None]
    scaled = matrix * (factor / np.sqrt(np.where(on, precision, np.inf)))
    free = matrix[:, np.flatnonzero(~on & (factor > 0))]
    if sparse.issparse(matrix):
        scaled, free = scaled.tocsr(), free.toarray()
    free = np.column_stack([np.full(len(free), design.factor[0]), free])
    return scaled, roots * free, roots * (targets - (matrix @ (mean * factor))[:, None])


def _best(
    values: Array,
    counts: Array,
    energy: Array,
    rest: float,
    dof: float,
    bounds: tuple[float, float],
) -> float:
    """The best alpha, given the eigenvalues, their multiplicities and the target's squares."""
    if not energy.any():
        return bounds[1]
    low, high = np.log(bounds)

    def shares(log_alpha: Array) -> Array:
        return 1 / (1 + values * np.exp(-log_alpha)[..., None])

    def slope(log_alpha: Array) -> Array:
        kept = shares(np.asarray(log_alpha))
        return dof * ((kept * (1 - kept)) @ energy) / (rest + kept @ energy) - (1 - kept) @ counts

    # The evidence can have several peaks, each about a unit of log alpha wide or more.
    grid = np.linspace(low, high, int(4 * (high - low)))
    slopes = slope(grid)
    turns = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] > 0))
    peaks = np.array([high, low, *(brentq(slope, grid[i], grid[i + 1]) for i in turns)])
    kept = shares(peaks)
    cost = dof * np.log(rest + kept @ energy) - np.log(kept) @ counts
    return float(np.exp(peaks[np.argmax(cost <= cost.min() + 1e-9)]))


def estimate_alphas(
    design: Design, targets: Array, weights: Array, mean: Array, precision: Array
) -> Array:
    """As `Ridge.best_alphas` where no matrix of products fits, by Lanczos quadrature.

    Iterations from a target give its squares along the eigenvalues of the rows' products, and
    those from random signs give the multiplicities. They go on until the answer settles.
    """
    scaled, free, targets = _row_terms(design, targets, weights, mean, precision)
    basis, roots, n_targets = _orthonormal(free), np.sqrt(weights)[:, None], targets.shape[1]
    dof = max(weights.sum() - basis.shape[1], 1.0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(targets), _PROBES))
    vectors = np.hstack([targets, signs / np.sqrt(_PROBES)])
    vectors -= basis @ (basis.T @ vectors)
    length = np.linalg.norm(vectors, axis=0)
    totals, previous, alphas = length**2, np.zeros_like(vectors), np.zeros(n_targets)
    diagonals, lengths = [], []
    for step in range(1, _MAX_LANCZOS + 1):
        vectors /= np.where(length > 0, length, 1)
        image = roots * (scaled @ (scaled.T @ (roots * vectors)))
        image -= length * previous
        diagonals.append(np.einsum("ij,ij->j", vectors, image))
        image -= diagonals[-1] * vectors
        image -= basis @ (basis.T @ image)
        previous, vectors, length = vectors, image, np.linalg.norm(image, axis=0)
        lengths.append(length)
        if step % 25:
            continue
        pairs = zip(np.transpose(diagonals), np.transpose(lengths))
        spectra = [eigh_tridiagonal(diagonal, beside[:-1]) for diagonal, beside in pairs]
        nodes = np.maximum([values for values, _ in spectra], 0)
        masses = totals[:, None] * np.array([rotation[0] ** 2 for _, rotation in spectra])
        top, before = nodes.max() or 1.0, alphas.copy()
        counts = np.append(np.zeros(step), masses[n_targets:])
        for k in range(n_targets):
            values = np.append(nodes[k], nodes[n_targets:])
            energy = np.append(masses[k], np.zeros(_PROBES * step))
            alphas[k] = _best(values, counts, energy, 0.0, dof, (top / _REACH**2, top * _REACH))
        if np.allclose(alphas, before, rtol=5e-3, atol=0):
            break
    return alphas
