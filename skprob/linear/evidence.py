"""Regression under a Gaussian prior, for every alpha at once, from one decomposition.

With ``w ~ N(mean, noise / (alpha * precision))``, the marginal likelihood is largest at
``noise = S / dof``, where S is twice the least objective. Minus twice its logarithm is then
``dof * log(S) + sum(log(1 + eigenvalues / alpha))`` and a constant. Unpenalised columns and the
intercept are integrated out, and each takes one from the total weight to leave `dof`.
"""

import operator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import brentq
from scipy.special import expit, log_expit

from .._core.interrupts import waited_for
from .._core.typing import Array
from .algebra import SINGULAR, root_rows, solve_definite, solve_minimum_norm
from .design import Design
from .singular import decompose

_REACH = np.log(1e6)  # alpha stays within a factor of 1e6 of the range of the eigenvalues
_FEW_PATTERNS = 8
_PROBES = 8
_MAX_LANCZOS = 500


class Ridge:
    """``norm(targets - columns @ w - free @ v)**2 + rest + alpha * norm(w)**2``, per target."""

    def __init__(
        self,
        columns: Array,
        free: Array,
        targets: Array,
        rest: Array,
        n: float,
        width: int | None = None,
    ) -> None:
        """`width` is the number of penalised columns, if `columns` only stand for them."""
        self._system = columns, free, targets
        basis = _orthonormal(free)
        self.dof = np.full(len(rest), max(n - basis.shape[1], 1.0))
        norms = before = np.linalg.norm(columns, axis=0)
        if basis.size:
            columns, targets = (a - basis @ (basis.T @ a) for a in (columns, targets))
            norms = np.linalg.norm(columns, axis=0)
            spanned = norms <= 1e-7 * before
            columns[:, spanned] = norms[spanned] = 0
        left, sizes, right = decompose(columns, norms)
        rank = min(len(sizes), len(columns) - basis.shape[1])
        left, self.sizes, self.right = left[:, :rank], sizes[:rank], right[:rank]
        self.projections = left.T @ targets
        self.rest = rest + ((targets - left @ self.projections) ** 2).sum(axis=0)
        # Wide data fits any distinct rows exactly, so their repeats do not show that there is no
        # noise. Counting them would send alpha to 0. A few patterns that recur do show it.
        width = int(np.count_nonzero(norms)) if width is None else width
        wide = width > self.dof[0] or width > max(2 * rank + 1, self.dof[0] / 4)
        if wide and rank >= _FEW_PATTERNS:
            exact = self.rest <= 1e-10 * (self.projections**2).sum(axis=0)
            self.dof[exact] = min(self.dof[0], max(rank, 1))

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
        products = waited_for(0.01 * scaled.size * design.n_rows, operator.matmul, scaled, scaled.T)
        products = products.toarray() if sparse.issparse(products) else products
        columns = root_rows(products, np.empty((len(products), 0)))[0].T
        rest, width = np.zeros(targets.shape[1]), np.count_nonzero(precision * design.factor[1:])
        columns = np.sqrt(weights)[:, None] * columns
        return cls(columns, free, targets, rest, weights.sum(), int(width))

    def squares(self, alphas: Array) -> Array:
        """S, given each target's alpha."""
        kept = (np.sqrt(alphas) / np.hypot(self.sizes[:, None], np.sqrt(alphas))) ** 2
        return self.rest + (kept * self.projections**2).sum(axis=0)

    def solve(self, alphas: Array, mean: Array, precision: Array) -> Array:
        """The weights (targets, columns), given each target's alpha."""
        columns, free, targets = self._system
        sizes, on = self.sizes[:, None], precision > 0
        roots = np.hypot(sizes, np.sqrt(alphas))  # whose squares may overflow
        w = self.right.T @ (self.projections * (sizes / roots) / roots)
        coef = np.tile(mean, (len(alphas), 1))
        coef[:, on] += w.T / np.sqrt(precision[on])
        if free.any():
            coef[:, ~on] = solve_minimum_norm(free.T @ free, free.T @ (targets - columns @ w)).T
        return coef

    def best_alphas(self) -> Array:
        """The alpha of greatest evidence for each target."""
        logs = 2 * np.log(self.sizes)
        if not len(logs):
            return np.ones(len(self.rest))  # no penalised column varies, so alpha changes nothing
        bounds, counts = (logs[-1] - _REACH, logs[0] + _REACH), np.ones(len(logs))
        targets = zip(self.projections.T**2, self.rest, self.dof)
        return np.array([_best(logs, counts, *target, bounds) for target in targets])


def solve_regular(joint: Array, mean: Array, curvature: Array, n: float) -> Any:
    """What `Ridge` gives for one alpha, at a fraction of its price: the weights, S and `dof`.

    None unless the rows outnumber the columns and the solution is well determined.
    """
    p = len(mean)
    gram, cross, totals = joint[:p, :p], joint[:p, p:], joint.diagonal()[p:]
    if n <= p or not (gram.diagonal() > 0).all():
        return None
    rhs = cross - (gram @ mean)[:, None]
    change = solve_definite(gram + np.diag(curvature), rhs, least=1e-7)
    if change is None:
        return None
    squares = totals - mean @ (cross + rhs) - (change * rhs).sum(axis=0)
    if not (squares > 1e-7 * totals).all():
        return None
    return mean + change.T, squares, max(n - np.count_nonzero(curvature == 0), 1.0)


def _orthonormal(columns: Array) -> Array:
    if not columns.size:
        return columns[:, :0]
    norms = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = decompose(columns / np.where(norms > 0, norms, 1), np.sign(norms))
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
    logs: Array,
    counts: Array,
    energy: Array,
    rest: float,
    dof: float,
    bounds: tuple[float, float],
) -> float:
    """The best alpha, given the log eigenvalues, their multiplicities and the target's squares."""
    low, high = max(bounds[0], -700.0), min(max(bounds[1], -690.0), 700.0)  # so that alpha exists
    if not energy.any():
        return float(np.exp(high))

    def slope(log_alpha: Array) -> Array:
        kept = expit(np.asarray(log_alpha)[..., None] - logs)
        return dof * ((kept * (1 - kept)) @ energy) / (rest + kept @ energy) - (1 - kept) @ counts

    # The evidence can have several peaks, each about a unit of log alpha wide or more.
    grid = np.linspace(low, high, int(4 * (high - low)))
    slopes = slope(grid)
    turns = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] > 0))

    def peak(left: Array, right: Array) -> Any:
        """Where the evidence is flat, rounding decides the slope's sign."""
        before, after = slope(left), slope(right)
        if before < 0 < after:
            return brentq(slope, left, right)
        return left if abs(before) < abs(after) else right

    peaks = np.array([high, low, *(peak(grid[i], grid[i + 1]) for i in turns)])
    odds = peaks[:, None] - logs
    cost = dof * np.log(rest + expit(odds) @ energy) - log_expit(odds) @ counts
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
        top, before = np.log(nodes.max() or 1.0), alphas.copy()
        counts = np.append(np.zeros(step), masses[n_targets:])
        for k in range(n_targets):
            logs = np.log(np.append(nodes[k], nodes[n_targets:]) + 1e-300)
            energy = np.append(masses[k], np.zeros(_PROBES * step))
            alphas[k] = _best(logs, counts, energy, 0.0, dof, (top - 2 * _REACH, top + _REACH))
        if np.allclose(alphas, before, rtol=5e-3, atol=0):
            break
    return alphas
