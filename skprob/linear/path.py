"""The solutions of one problem along a decreasing sequence of alphas.

Each is predicted from those before it and corrected by Newton steps whose Hessian outlives the
alpha it was made for. Under a sparse prior the steps see a working set of columns, and the other
columns are checked for several alphas at once, in one matrix product.
"""

from itertools import pairwise
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from .._core.checks import check_count, check_number
from .._core.table import COPY_BYTES
from .._core.typing import Array
from .algebra import MAX_DENSE
from .curvature import DenseModel, Model, ProductModel, RowModel
from .design import Block
from .newton import first_point, minimize, search
from .penalty import Penalty
from .problem import Point, Problem
from .separation import examine
from .solver import Solution, solve

_MAX_CELLS = 1_000_000_000
_SMOOTH_RANGE = 1e4, 1e-4
_BATCH = 8  # alphas verified together
_MARGIN = 0.02  # groups forecast to come this near their threshold join the working set
_MAX_CORRECTIONS = 12  # per alpha, before the general solver takes over
_MAX_PRODUCTS = 400
# The share of the gap that a step leaves is never taken to be below the first, and a model
# that leaves more than the second cannot be trusted to measure the gap.
_BEST_RATE, _WORST_RATE = 0.02, 0.3


def alpha_grid(problem: Problem, alphas: Any, min_ratio: Any) -> Array:
    """The given alphas in decreasing order, or so many over the prior's natural range."""
    if not 0 < check_number(min_ratio, "alpha_min_ratio", 0, 1) < 1:
        raise ValueError(f"alpha_min_ratio must lie strictly between 0 and 1, not {min_ratio!r}.")
    if isinstance(alphas, Integral):
        count = _check_length(check_count(alphas, "alphas"), problem)
        if not problem.penalty.is_sparse:
            return np.geomspace(*_SMOOTH_RANGE, count)
        top = _zeroing_alpha(problem.penalty, _null_point(problem).gradient) or 1.0
        return np.geomspace(top, top * min_ratio, count)
    try:
        grid = np.array(alphas, dtype=np.float64)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or not len(grid) or not (np.isfinite(grid) & (grid > 0)).all():
        raise ValueError(f"alphas must be a count or a list of positive numbers, not {alphas!r}.")
    _check_length(len(grid), problem)
    return np.sort(grid)[::-1].copy()


def _check_length(count: int, problem: Problem) -> int:
    if count * problem.n_parameters > _MAX_CELLS:
        raise ValueError(
            f"A path is limited to {_MAX_CELLS:,} weights in all, but has {count} alphas of "
            f"{problem.n_parameters} each. Use fewer alphas."
        )
    return count


def _null_point(problem: Problem) -> Point:
    """The optimum with every weight that can be 0 held there."""
    theta, penalty = problem.start(), problem.penalty
    kept = np.flatnonzero(penalty.never_zero[penalty.group])
    if len(kept) > 1 or problem.intercept_penalty is not None:
        theta[:, kept] = solve(problem.take_columns(kept), None, 1e-14, 200).theta
    return problem.evaluate(theta)


def _zeroing_alpha(penalty: Penalty, gradient: Array) -> float:
    """The smallest multiple of the penalty that holds this gradient at 0."""
    if not (penalty.has_norms and penalty.l1.any()):
        top = float(penalty.violations(gradient).max() + 1)
    else:
        low, top = (
            0.0,
            float((np.abs(gradient) / np.where(penalty.l1 > 0, penalty.l1, np.inf)).max()),
        )
        while top - low > 1e-12 * top:
            middle = (low + top) / 2
            held = penalty.violations(gradient / middle).max() <= 0
            low, top = (low, middle) if held else (middle, top)
    return top * (1 + 1e-9)  # or rounding could let one weight in


def trace(
    problem: Problem, alphas: Array, tol: float, max_iter: int, start: Array | None = None
) -> tuple[Array, Solution | None]:
    """Minimise under each multiple of the penalty, from `start` if that is near the first.

    Returns the parameters (alphas, outputs, size), and a solution that fell short if any did.
    """
    penalty = problem.penalty
    if penalty.free.all():
        solution = solve(problem, start, tol, max_iter)
        return np.tile(
            solution.theta, (len(alphas), 1, 1)
        ), None if solution.converged else solution
    thetas = np.zeros((len(alphas), *problem.shape))
    corrector = _Corrector(problem, tol, max_iter)
    if penalty.is_sparse:
        _trace_sparse(problem, alphas, thetas, corrector, start)
    else:
        for i, alpha in enumerate(alphas):
            guess = _extrapolate(alphas[: i + 1], thetas[:i], penalty) if i else start
            thetas[i] = corrector.solve(alpha, guess)
    failure = corrector.failure
    if penalty.free[1:].any() or problem.shape[0] > 1:
        for theta in thetas:
            theta[:], separating = examine(problem, theta, finished=True)
            if len(separating):
                failure = Solution(theta, np.nan, 0, False, separating)
    return thetas, failure


def _extrapolate(alphas: Array, thetas: Array, penalty: Penalty) -> Array:
    """A guess for the last alpha: a polynomial in log alpha through the solutions before it."""
    last = thetas[-1]
    *knots, at = np.log(alphas[-3 if penalty.is_sparse else -4 :]).tolist()
    gaps = [a - b for a, b in pairwise(knots)]
    if not gaps or not 0 < knots[-1] - at <= min(2 * min(gaps), 1.0):
        return last.copy()
    guess = np.zeros_like(last)
    for knot, theta in zip(knots, thetas[-len(knots) :]):
        guess += prod((at - other) / (knot - other) for other in knots if other != knot) * theta
    if penalty.is_sparse:
        guess[((last == 0) & penalty.kinked) | ((guess * last < 0) & (penalty.l1 > 0))] = 0
    return guess


class _Corrector:
    """Solves one problem for alpha after alpha, from starts that are already close."""

    def __init__(self, problem: Problem, tol: float, max_iter: int) -> None:
        self.tol, self.max_iter = max(tol, 1e-14), max_iter
        self.failure: Solution | None = None
        self.rate = _WORST_RATE  # the share of the gap that a step is expected to leave
        self.crawls = False  # whether plain sweeps over the rows have proved slow
        self.bind(problem)

    def bind(self, problem: Problem) -> None:
        self.problem = problem
        self.model: DenseModel | None = None
        self.rows: RowModel | None = None
        self.last: Point | None = None  # where the model last saw the gradient
        self.wasted = 0.0  # the cost of the steps that a new Hessian might have spared
        n, sparse = problem.n_parameters, problem.penalty.is_sparse
        solve_cost = 4 * n**2 if sparse else problem.factor_cost
        self.step_cost = problem.pass_cost + solve_cost + 1e5
        # A step from products takes some twenty passes; a Hessian serves several steps.
        by_products = 20 * (problem.pass_cost + (1e5 if sparse else 2e4))
        self.by_rows = RowModel.suits(problem)
        self.dense = n <= MAX_DENSE and solve_cost + problem.hessian_cost / 10 < by_products

    def solve(self, alpha: float, guess: Array | None) -> Array:
        problem, n_steps = self.problem.times(alpha), 0
        if guess is not None:
            point, theta, n_steps = self._correct(problem, first_point(problem, guess))
            if theta is not None:
                return theta
            guess = point.theta
        self.model, self.rate = None, _WORST_RATE
        point = first_point(problem, guess)
        result = minimize(problem, point, self.tol, self.max_iter - n_steps)
        theta = result.point.theta
        if not result.converged:
            n_steps += result.n_iter
            self.failure = Solution(theta, result.point.value, n_steps, False, np.empty(0, np.intp))
        return theta

    def _model(self, problem: Problem, point: Point, slowed: bool) -> Model:
        if self.rows and not self.crawls and (self.rows.slow or slowed):
            self.crawls, self.rows = True, None
        if self.by_rows and (problem.penalty.has_norms or not (self.crawls and self.dense)):
            self.rows = self.rows or RowModel(problem, shuffled=self.crawls)
            self.rows.problem = problem
            return self.rows
        if not self.dense:
            model = ProductModel(problem, point, _MAX_PRODUCTS)
            model.accuracy = _BEST_RATE
            return model
        if self.model is None or self.last is None or self.wasted > problem.hessian_cost:
            self.model = DenseModel(problem, problem.hessian(point.theta), exact=True)
            self.model.accuracy, self.wasted = 3e-3, 0.0
        else:
            self.model.problem = problem
            self.model.update(self.last, point)
        self.last = point
        return self.model

    def _correct(self, problem: Problem, point: Point) -> tuple[Point, Array | None, int]:
        """The last point, the solution unless progress was too slow, and the number of steps.

        The last step is taken without a pass to confirm it, on the strength of the rate at
        which steps have been closing gaps. That rate ages until it is measured again.
        """
        previous, limit = 0.0, min(_MAX_CORRECTIONS, self.max_iter)
        self.rate *= 1.3
        # An outlier's curvature can hide a gap, unless the Hessian is new and the gap tiny.
        wary = problem.design.has_outliers
        for n_steps in range(1, limit + 1):
            model = self._model(problem, point, n_steps > 3)
            step, accurate = model.step(point, 0.0)
            descent = problem.descent(point, step)
            gap, target = descent / 2, self.tol * point.value
            if previous:
                self.rate = max(gap / previous, _BEST_RATE)
                self.wasted += self.step_cost * (self.rate > _BEST_RATE)
            tiny = gap <= max(1e-3 * target, 1e-15 * point.value)
            close = self.rate <= _WORST_RATE and gap * self.rate <= target and not wary
            if accurate and (tiny or close):
                if model.exact or not wary:
                    return point, point.theta + step, n_steps
                self.model, previous = None, 0.0
                continue
            new, length = search(problem, point, step, descent, 3)
            if not accurate or (new is None and model.exact):
                return new or point, None, n_steps
            if length < 1 or (previous and self.rate > _WORST_RATE):
                self.model = None
            point, previous = new or point, gap if new else 0.0
        return point, None, limit


def _trace_sparse(
    problem: Problem, alphas: Array, thetas: Array, corrector: _Corrector, start: Array | None
) -> None:
    """Fill `thetas`, a batch at a time."""
    penalty, design = problem.penalty, problem.design
    point, done = _null_point(problem), 0
    if (penalty.kinked | penalty.free).all():
        done = int(np.count_nonzero(alphas >= _zeroing_alpha(penalty, point.gradient)))
        thetas[:done] = point.theta
    if done == len(alphas):
        return
    # The first alpha may lie anywhere, so the general solver finds its working set.
    first = solve(problem.times(alphas[done]), start, corrector.tol, corrector.max_iter)
    corrector.failure = None if first.converged else first
    thetas[done] = first.theta
    slope_at_zero = penalty.smooth(np.zeros(problem.shape))[1]
    gradient = problem.evaluate(first.theta).loss_gradient
    violation = penalty.violations(gradient / alphas[done] + slope_at_zero)
    trend = violation + 1  # per unit of log alpha; at first as if no gradient changed
    done += 1

    chosen = np.zeros_like(penalty.never_zero)
    kept = np.arange(design.size)
    size = int(np.clip(COPY_BYTES / (8 * design.n_rows * problem.shape[0]), 1, _BATCH))
    # Where a Hessian costs more than a batch of passes, the set looks further ahead and lasts.
    reach = 3.0 if design.n_rows > 10 * design.size else 1.2

    def use(groups: Array) -> None:
        nonlocal chosen, kept
        chosen, kept = groups, np.flatnonzero(groups[penalty.group])
        if design.worth_taking(len(kept)):
            corrector.bind(problem)  # lets go of the last copy before the next is made
            corrector.bind(problem.take_columns(kept))
        else:
            chosen, kept = np.ones_like(groups), np.arange(design.size)
            corrector.bind(problem)

    while done < len(alphas):
        drops = np.log(alphas[done - 1] / alphas[done : done + size])
        batch = list(range(done, done + max(int(np.count_nonzero(drops < 0.5)), 1)))
        drop = drops[len(batch) - 1]
        if not chosen.all():
            active = penalty.never_zero | (penalty.group_norms(thetas[done - 1]) > 0)
            rise = np.maximum(trend, 0) * min(drop, 0.5)
            if ((active | (violation + rise > 0)) & ~chosen).any():
                use(active | (violation + reach * rise > -_MARGIN))
        for i in batch:
            recent = thetas[max(i - 2, 0) : i].take(kept, axis=2)
            guess = _extrapolate(alphas[: i + 1], recent, corrector.problem.penalty)
            thetas[i][:, kept] = corrector.solve(alphas[i], guess)

        pending, before = batch, violation
        while pending and not chosen.all():
            parts = np.array([thetas[i].take(kept, axis=1) for i in pending])
            gradients = _gradients(problem, corrector.problem, parts)
            found = [
                penalty.violations(gradient / alphas[i] + slope_at_zero)
                for i, gradient in zip(pending, gradients)
            ]
            if pending[-1] == batch[-1]:
                violation = found[-1]
            pending = [i for i, v in zip(pending, found) if ((v > 1e-9) & ~chosen).any()]
            if pending:
                worst = np.where(chosen, -np.inf, np.max(found, axis=0))
                use(chosen | _largest(worst, -_MARGIN, max(int(chosen.sum()), 64)))
            for i in pending:
                thetas[i][:, kept] = corrector.solve(alphas[i], thetas[i].take(kept, axis=1))
        if drop > 0:
            trend = (violation - before) / drop
        done += len(batch)


def _largest(values: Array, floor: float, count: int) -> Array:
    """A mask of the values above `floor`, cut to about the `count` largest."""
    if np.count_nonzero(values > floor) > count:
        return values >= np.partition(values, -count)[-count]
    return values > floor


def _gradients(problem: Problem, part: Problem, thetas: Array) -> Array:
    """The rows' gradient in all the columns, at several solutions of a working set."""
    n_points, n_outputs, size = thetas.shape
    coefficients = part.design.to_block(thetas.reshape(-1, size))
    design = problem.design
    slopes = np.empty((n_points * n_outputs, design.n_rows))

    def fill(rows: slice, block: Block) -> None:
        eta = block.forward(*coefficients)
        for outputs in eta.reshape(n_points, n_outputs, -1):
            problem.loss.evaluate(outputs, problem.labels.take(rows))
        slopes[:, rows] = eta

    part.design.map(fill, 2 * len(slopes))
    sums = design.map(lambda rows, block: block.backward(np.ascontiguousarray(slopes[:, rows])))
    return design.from_block(sums).reshape(n_points, n_outputs, -1)
