"""A prior's terms, laid out over the parameters and multiplied by alpha."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.jit import kernel
from .._core.typing import Array
from ..priors import BetaPrior, DirichletPrior, GaussianPrior, Terms
from .losses import Loss

# The centred intercepts (outputs,) -> the penalty, its gradient and its Hessian.
InterceptPenalty = Callable[[Array], tuple[float, Array, Array]]


@dataclass
class Penalty:
    """Each array has one entry per column of theta. Column 0, the intercept, is unpenalised."""

    function: Callable[..., tuple[Array, Array, Array]] | None  # the smooth term
    parameters: tuple[Array, ...]
    strength: Array  # of the smooth term
    l1: Array
    group: Array
    norm_weight: Array  # per group
    orders: dict[int, tuple[Array, Array, Array, int]] = field(default_factory=dict)  # a cache

    @classmethod
    def build(cls, terms: Terms, column: Array, alpha: float) -> "Penalty":
        """`column` is the input column of each weight."""
        size = 1 + len(column)
        source = np.concatenate([column[:1], column])
        on = np.full(size, alpha)
        on[0] = 0
        zeros = np.zeros(size)
        penalty = cls(None, (), zeros, zeros, np.arange(size), zeros)
        if terms.smooth is not None and alpha and terms.smooth.penalised.any():
            penalty.function = terms.smooth.function
            penalty.parameters = tuple(values[source] for values in terms.smooth.parameters)
            penalty.strength = on * terms.smooth.penalised[source]
        if terms.sparse is not None:
            penalty.l1 = on * terms.sparse.l1[source]
            penalty.group = np.concatenate([[0], 1 + terms.sparse.group[column]])
            penalty.norm_weight = np.concatenate([[0.0], alpha * terms.sparse.norm_weight])
        return penalty

    def times(self, factor: float) -> "Penalty":
        return Penalty(
            self.function,
            self.parameters,
            factor * self.strength,
            factor * self.l1,
            self.group,
            factor * self.norm_weight,
            self.orders,
        )

    def take(self, kept: Array) -> "Penalty":
        """The penalty on some columns, which make up whole groups."""
        groups, group = np.unique(self.group[kept], return_inverse=True)
        return replace(
            self,
            parameters=tuple(values[kept] for values in self.parameters),
            strength=self.strength[kept],
            l1=self.l1[kept],
            group=group,
            norm_weight=self.norm_weight[groups],
            orders={},
        )

    @cached_property
    def has_norms(self) -> bool:
        return bool(self.norm_weight.any())

    @cached_property
    def is_sparse(self) -> bool:
        return self.has_norms or bool(self.l1.any())

    @cached_property
    def kinked(self) -> Array:
        """The columns that can be exactly 0."""
        return (self.l1 > 0) | (self.norm_weight[self.group] > 0)

    @cached_property
    def free(self) -> Array:
        return (self.strength == 0) & ~self.kinked

    @cached_property
    def never_zero(self) -> Array:
        """The groups with a column that the penalty does not hold at 0."""
        groups = np.zeros(len(self.norm_weight), dtype=bool)
        groups[self.group[~self.kinked]] = True
        return groups

    def smooth(self, theta: Array) -> tuple[float, Any, Any]:
        """The smooth term's value, gradient and (diagonal) Hessian."""
        if self.function is None:
            return 0.0, 0.0, 0.0
        value, slope, curvature = self.function(theta, *self.parameters)
        return (value @ self.strength).sum(), slope * self.strength, curvature * self.strength

    def group_norms(self, values: Array) -> Array:
        squares = np.einsum("kj,kj->j", values, values)
        return np.sqrt(np.bincount(self.group, squares, len(self.norm_weight)))

    def sparse_change(self, theta: Array, step: Array) -> float:
        """How much `step` raises the sparse term, computed without cancellation."""
        if not self.is_sparse:
            return 0.0
        moved = theta + step
        change = ((np.abs(moved) - np.abs(theta)) @ self.l1).sum()
        if self.has_norms:
            squares = np.bincount(self.group, np.einsum("kj,kj->j", step, theta + moved))
            total = self.group_norms(theta) + self.group_norms(moved)
            change += self.norm_weight @ (squares / np.where(total > 0, total, 1))
        return change

    def sparse_value(self, theta: Array) -> float:
        value = (np.abs(theta) @ self.l1).sum() if self.is_sparse else 0.0
        return value + self.norm_weight @ self.group_norms(theta) if self.has_norms else value

    def shrink(self, values: Array, step: Array) -> Array:
        """The proximal map, with one `step` length per value."""
        bound = step * self.l1
        values = values - np.clip(values, -bound, bound)
        if self.has_norms:
            _shrink_groups(values, step, *self.members, self.norm_weight)
        return values

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """The columns sorted by group, and where each group starts among them."""
        _, _, members, starts, _ = self.flattened(1)
        return members.view(np.intp), starts

    def flattened(self, n_outputs: int) -> tuple[Array, Array, Array, Array, int]:
        """Over ``theta.ravel()``: `l1`, `group`, the two `members`, and the largest size."""
        if n_outputs not in self.orders:
            group = np.concatenate([self.group] * n_outputs)
            sizes = np.bincount(group + 1)
            members = group.argsort(kind="stable").view(np.uintp)
            self.orders[n_outputs] = group, members, sizes.cumsum(), int(sizes.max())
        l1 = self.l1 if n_outputs == 1 else np.concatenate([self.l1] * n_outputs)
        return l1, *self.orders[n_outputs]

    @cached_property
    def _l1_or_infinity(self) -> Array:
        return np.where(self.l1 > 0, self.l1, np.inf)

    def violations(self, gradient: Array) -> Array:
        """For groups at 0, how far the gradient exceeds what the penalty can hold, relatively."""
        n_groups = len(self.norm_weight)
        worst = np.zeros(n_groups)
        if not self.has_norms or self.l1.any():
            ratios = np.abs(gradient).max(axis=0) / self._l1_or_infinity
            if n_groups == len(ratios):
                worst[self.group] = ratios
            else:
                np.maximum.at(worst, self.group, ratios)
        if self.has_norms:
            excess = self.group_norms(gradient - np.clip(gradient, -self.l1, self.l1))
            np.divide(excess, self.norm_weight, out=worst, where=self.norm_weight > 0)
        return worst - 1


@kernel
def _shrink_groups(
    values: Array, step: Array, members: Array, starts: Array, weight: Array
) -> None:
    """Replace each group v by the x that minimises ``sum((x - v)**2 / step) / 2 + weight * |x|``.

    That is ``v * t / (t + weight * step)``, where t = |x| gives ``v / (t + weight * step)`` unit
    norm. The inverse of that norm is concave in t, so Newton's method rises to t from 0.
    """
    for g in range(len(weight)):
        if weight[g] == 0.0:
            continue
        t = 0.0
        for _ in range(50):
            squares = slope = 0.0
            for at in range(starts[g], starts[g + 1]):
                for k in range(len(values)):
                    inverse = 1.0 / (t + weight[g] * step[k, members[at]])
                    term = (values[k, members[at]] * inverse) ** 2
                    squares += term
                    slope += term * inverse
            if squares <= 1.0 + 1e-14:
                break
            t += (np.sqrt(squares) - 1.0) * squares / slope
        for at in range(starts[g], starts[g + 1]):
            for k in range(len(values)):
                values[k, members[at]] *= t / (t + weight[g] * step[k, members[at]])


def intercept_penalty(prior: Any, loss: Loss) -> InterceptPenalty | None:
    """A prior on the outputs at the mean row. None if it says nothing."""
    if prior is None:
        return None
    if isinstance(prior, GaussianPrior):
        mean, precision = prior.on_log_odds(loss.n_outputs)

        def quadratic(eta: Array) -> tuple[float, Array, Array]:
            slope = precision * (eta - mean)
            return 0.5 * slope @ (eta - mean), slope, np.diag(precision)

        return quadratic if precision.any() else None
    if not isinstance(prior, BetaPrior | DirichletPrior):
        raise ValueError(
            "intercept_prior must be None, a BetaPrior, a DirichletPrior or a GaussianPrior, "
            f"not {prior!r}."
        )
    counts = prior.pseudo_counts(loss.n_classes)
    outputs = slice(loss.n_classes - loss.n_outputs, None)  # of two classes, only the second

    def pseudo_rows(eta: Array) -> tuple[float, Array, Array]:
        scores = loss.log_scores(eta)
        log_proba = scores - np.logaddexp.reduce(scores)
        proba = np.exp(log_proba[outputs])
        hessian = counts.sum() * (np.diag(proba) - np.outer(proba, proba))
        return -counts @ log_proba, counts.sum() * proba - counts[outputs], hessian

    return pseudo_rows if counts.any() else None
