"""Curvature added to a Newton model whose steps overshoot (Levenberg-Marquardt).

Rows that are fitted well, and priors with linear tails, have next to no curvature. A few weights
then take huge steps, and a line search alone shortens the step of all the others with them.
"""

import numpy as np

from .._core.typing import Array
from .problem import Point, Problem


class Damping:
    """Two multipliers, since the loss and the prior flatten out along different directions."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.of_loss = self.of_prior = 0.0

    def __bool__(self) -> bool:
        return bool(self.of_loss or self.of_prior)

    def clear(self) -> None:
        self.of_loss = self.of_prior = 0.0

    def apply(self, point: Point) -> Point:
        """The point as a model should see it."""
        if not self:
            return point
        extra = self.of_loss * self._loss_metric() + self.of_prior * self._prior_metric(point)
        return point._replace(prior_curvature=point.prior_curvature + extra)

    @np.errstate(over="ignore")  # a step too long to measure adds nothing
    def adapt(self, point: Point, step: Array, descent: float, length: float) -> None:
        """Learn from a line search that kept the share `length` of a step from `point`."""
        if length == 1:
            self.of_loss /= 4
            self.of_prior /= 4
        elif self or length < 0.3:
            # The increase alone would about halve the same step.
            if self._prior_overshoots(point, step, descent):
                size = np.vdot(step, step * self._prior_metric(point))
                self.of_prior = min(3 * self.of_prior + descent / size, 1.0)
            elif (size := np.vdot(step, step * self._loss_metric())) > 0:
                self.of_loss = 3 * self.of_loss + descent / size

    def _prior_overshoots(self, point: Point, step: Array, descent: float) -> bool:
        """Whether the prior's departure from its quadratic model is enough to spoil the step."""
        penalty = self.problem.penalty
        if penalty.function is None or self.of_prior == 1:
            return False
        before, slope, curvature = penalty.smooth(point.theta)
        expected = before + np.vdot(step, slope + curvature * step / 2)
        after = penalty.smooth(point.theta + step)[0]
        return after - expected > descent / 2 + 1e-12 * after

    def _loss_metric(self) -> Array:
        """The diagonal of the loss's Hessian when all weights are 0."""
        return self.problem.null_curvature * self.problem.design.column_scales() ** 2

    def _prior_metric(self, point: Point) -> Array:
        """The prior's mean curvature between 0 and each weight."""
        theta, smooth = point.theta, self.problem.penalty.smooth
        _, slope_at_zero, curvature = smooth(np.zeros_like(theta))
        rise = smooth(theta)[1] - slope_at_zero
        return np.divide(rise, theta, out=curvature + 0 * theta, where=np.abs(theta) > 1e-3)
