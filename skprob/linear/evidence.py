"""Regression under a Gaussian prior, for every alpha at once, from one decomposition.

With ``w ~ N(mean, noise / (alpha * precision))``, the marginal likelihood is largest at
``noise = S / dof``, where S is twice the least objective. Minus twice its logarithm is then
``dof * log(S) + sum(log(1 + eigenvalues / alpha))`` and a constant. Unpenalised columns and the
intercept are integrated out, and each takes one from the total weight to leave `dof`.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import brentq

from .._core.typing import Array
from .algebra import SINGULAR, root_rows, solve_minimum_norm
from .design import Design

_REACH = 1e6  # alpha stays within this factor of the range of the eigenvalues


class Ridge:
    """``norm(targets - columns @ w - free @ v)**2 + rest + alpha * norm(w)**2``, per target."""

    def __init__(self, columns: Array, free: Array, targets: Array, rest: Array, n: float) -> None:
        self._system = columns, free, targets
        norms = np.linalg.norm(free, axis=0)
        basis, sizes, _ = np.linalg.svd(free / np.where(norms > 0, norms, 1), full_matrices=False)
        basis = basis[:, sizes**2 > 10 * SINGULAR]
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
        matrix, factor = design.source[0 : design.n_rows], design.factor[1:]
        on, roots = precision > 0, np.sqrt(weights)[:, None]
        scale = factor / np.sqrt(np.where(on, precision, np.inf))
        scaled, free = matrix * scale, matrix[:, np.flatnonzero(~on & (factor > 0))]
        products = scaled @ scaled.T
        if sparse.issparse(matrix):
            products, free = products.toarray(), free.toarray()
        columns = root_rows(products, np.empty((len(products), 0)))[0].T
        free = np.column_stack([np.full(len(free), design.factor[0]), free])
        targets = targets - (matrix @ (mean * factor))[:, None]
        rest = np.zeros(targets.shape[1])
        return cls(roots * columns, roots * free, roots * targets, rest, weights.sum())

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
        return np.array([self._best(p**2, r) for p, r in zip(self.projections.T, self.rest)])

    def _best(self, energy: Array, rest: float) -> float:
        if not len(energy):
            return 1.0  # no penalised column varies, so alpha changes nothing
        values = self.sizes**2
        low, high = np.log(values[-1] / _REACH), np.log(values[0] * _REACH)
        if not energy.any():
            return float(np.exp(high))

        def shares(log_alpha: Array) -> Array:
            return 1 / (1 + values * np.exp(-log_alpha)[..., None])

        def slope(log_alpha: Array) -> Array:
            kept = shares(np.asarray(log_alpha))
            change = (kept * (1 - kept)) @ energy / (rest + kept @ energy)
            return self.dof * change - (1 - kept).sum(axis=-1)

        # The evidence can have several peaks, each about a unit of log alpha wide or more.
        grid = np.linspace(low, high, int(4 * (high - low)))
        slopes = slope(grid)
        turns = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] > 0))
        peaks = np.array([high, low, *(brentq(slope, grid[i], grid[i + 1]) for i in turns)])
        kept = shares(peaks)
        cost = self.dof * np.log(rest + kept @ energy) - np.log(kept).sum(axis=1)
        return float(np.exp(peaks[np.argmax(cost <= cost.min() + 1e-9)]))
