"""Least squares under any prior: from its products, or as a problem for the one solver."""

from functools import cached_property
from typing import Any

import numpy as np

from .._core.schema import Schema
from .._core.targets import Labels
from .._core.typing import Array
from ..priors import GaussianPrior
from .descent import sparse_step
from .design import Design
from .layout import Layout
from .losses import Squared
from .penalty import Penalty
from .problem import Problem

_MAX_COUPLED = 1000  # weights in one matrix


def is_quadratic(prior: Any, alpha: Any) -> bool:
    """Whether ``alpha * penalty`` is."""
    named = isinstance(prior, str) and prior in ("gaussian", "flat")
    return named or isinstance(prior, GaussianPrior) or (np.isscalar(alpha) and alpha == 0)


def gaussian_terms(prior: Any, alpha: Any, schema: Schema, layout: Layout) -> tuple[Array, Array]:
    """Each weight's prior mean and precision, if the penalty `is_quadratic`."""
    if not alpha or prior == "flat":
        prior = GaussianPrior(scale=np.inf)
    prior = GaussianPrior() if prior == "gaussian" else prior
    mean, precision = prior.mean_and_precision(schema)
    return np.where(precision > 0, mean, 0.0)[layout.column], precision[layout.column]


def solve_sparse(joint: Array, units: Array, penalty: Penalty) -> tuple[Array, ...] | None:
    """From the products of the columns and targets: the weights, and each target's sum of squared
    residuals and objective. None if the penalty's smooth term is not quadratic, or digits are lost.
    """
    p = len(units)
    n_targets, size = len(joint) - p, p + 1
    together = n_targets if penalty.has_norms else 1
    if not penalty.is_sparse or together * size > _MAX_COUPLED:
        return None
    gram, cross = np.zeros((size, size)), np.zeros((n_targets, size))  # the intercept stays at 0
    gram[1:, 1:], cross[:, 1:] = joint[:p, :p] / units / units[:, None], joint[p:, :p] / units
    totals, zeros = joint.diagonal()[p:], np.zeros((together, size))
    _, slope, curvature = penalty.smooth(zeros)
    hessian = gram if together == 1 else np.kron(np.eye(together), gram)
    if penalty.function is not None:
        hessian = hessian + np.diag((curvature + zeros).ravel())
    theta, costs = np.empty_like(cross), np.zeros(n_targets)
    for k in range(0, n_targets, together):
        own = slice(k, k + together)
        limits = np.inf, 1e-22 * totals[own].sum(), 1e-20  # no second step will correct this one
        theta[own], accurate = sparse_step(hessian, slope - cross[own], zeros, penalty, *limits)
        smooth, _, found = penalty.smooth(theta[own])
        if not accurate or (penalty.function is not None and np.any(found != curvature)):
            return None
        costs[k] = smooth + penalty.sparse_value(theta[own])
    squares = totals + np.vecdot(theta, theta @ gram - 2 * cross)
    largest = totals + (np.abs(theta) @ np.sqrt(gram.diagonal())) ** 2
    if not (squares > 1e-6 * largest).all():
        return None
    return theta[:, 1:] / units, squares, squares / 2 + costs


class SquaresProblem(Problem):
    """``sum_i weight_i * norm(target_i - output_i)**2 / 2 + penalty``."""

    @classmethod
    def build(
        cls, design: Design, targets: Array, weights: Array, penalty: Penalty
    ) -> "SquaresProblem":
        """`targets` has shape (rows, outputs)."""
        return cls(design, Labels(targets, weights), Squared(targets.shape[1]), penalty, None)

    @cached_property
    def class_totals(self) -> Array:
        return self.labels.weights.sum(keepdims=True)

    @cached_property
    def null_loss(self) -> float:
        targets, weights = self.labels
        return (weights @ (targets - self.start()[:, 0]) ** 2).sum() / 2

    @cached_property
    def null_curvature(self) -> float:
        return self.class_totals[0]

    @cached_property
    def shiftable(self) -> Array:
        return np.zeros(self.design.size, dtype=bool)

    def start(self) -> Array:
        targets, weights = self.labels
        theta = np.zeros(self.shape)
        theta[:, 0] = weights @ targets / weights.sum() * self.design.factor[0]
        return theta

    def may_move_a_row(self, step: Array) -> bool:
        return False  # no row's curvature ever changes

    def _chances(self, n_rows: int) -> Array:
        return self.labels.weights * (n_rows / self.class_totals[0])
