"""The proximal Newton loop that every prior goes through.

Each step minimises a quadratic model of the loss plus the penalty. What the model expects to
gain estimates the distance to the optimum, and is the stopping test. Models differ only in
price: a cheap one is kept until the passes it has cost would have paid for a better one.
"""

from dataclasses import dataclass

import numpy as np

from .._core import progress
from .._core.typing import Array
from .algebra import MAX_DENSE
from .curvature import DenseModel, Model, ProductModel, RowModel
from .damping import Damping
from .problem import Point, Problem

_SMALL = 1e6  # nanoseconds per exact step, under which the answer is polished to rounding error
_MAX_PRODUCTS = 2000  # per step


@dataclass
class Result:
    point: Point
    n_iter: int
    converged: bool
    model: Model | None


class _Models:
    """Chooses the quadratic model for each step."""

    def __init__(self, problem: Problem, inherited: Array | None) -> None:
        self.problem = problem
        self.exact_cost = problem.hessian_cost + problem.factor_cost
        self.small = self.exact_cost + problem.pass_cost < _SMALL
        # How many products would pay for the few dense steps that a fit needs.
        self.budget = 3 * self.exact_cost / problem.pass_cost
        if problem.n_parameters > MAX_DENSE:
            self.budget = np.inf
        elif self.small or self.budget < 45:
            self.budget = 0
        self.current: Model | None = None
        self.previous: ProductModel | None = None
        by_rows = problem.penalty.has_norms and not self.small and RowModel.suits(problem)
        self.rows = RowModel(problem, shuffled=True) if by_rows else None
        if inherited is not None:
            self.current = DenseModel(problem, inherited, exact=False)

    def at(self, point: Point) -> Model:
        if self.current is None:
            if self.rows is not None and not self.rows.failed:
                self.current = self.rows
            elif self.budget > 0:
                limit = int(min(self.budget + 10, _MAX_PRODUCTS))
                self.current = ProductModel(self.problem, point, limit, self.previous)
            else:
                hessian = self.problem.hessian(point.theta)
                self.current = DenseModel(self.problem, hessian, exact=True)
        return self.current

    def advance(self, old: Point, new: Point, *, fast: bool, far: bool) -> None:
        """Keep the Hessian, updated, while that is cheaper than a new one."""
        model, problem = self.current, self.problem
        if isinstance(model, DenseModel) and not self.small:
            step_cost = problem.pass_cost + problem.factor_cost
            patience = problem.hessian_cost / step_cost / (4 if far else 1)
            if (fast and not far and patience > 0.5) or model.n_updates + 1 < patience:
                model.update(old, new)
                return
        self.discard()

    def discard(self) -> None:
        if isinstance(self.current, ProductModel):
            self.budget -= self.current.n_products
            self.previous = self.current
            self.previous.states.clear()
        elif isinstance(self.current, DenseModel):
            self.budget = 0
        self.current = None


def minimize(
    problem: Problem,
    point: Point,
    tol: float,
    max_iter: int,
    *,
    hessian: Array | None = None,
    rough: bool = False,
) -> Result:
    """Descend from `point` until the objective is within `tol` (relative) of its optimum.

    `hessian` is an estimate to begin with. A `rough` answer is only a start for another call.
    """
    models = _Models(problem, hessian)
    polish = models.small and not rough
    # Along a direction of separation the loss falls for ever, so its own size is no yardstick.
    floor = 1e-12 * problem.null_loss if problem.penalty.free[1:].any() else 0.0
    previous, damping, wary = 0.0, Damping(problem), False
    for n_iter in range(1, max_iter + 1):
        damped = damping.apply(point)
        model = models.at(damped)
        target = max(tol, 1e-14) * point.value
        step, accurate = model.step(
            damped, np.inf if polish and previous < 1e-3 * point.value and n_iter > 1 else target
        )
        descent = problem.descent(point, step)
        gap = descent / 2

        # A small gap proves little unless it is falling fast: a far outlier, or a stale Hessian,
        # can hide the rest of the problem behind its own curvature for many steps. Once a model
        # has been caught out, by a gap that rose or a step of the wrong size, speed proves
        # nothing. Nor does it beside an outlier, or while so small a gain moves some row far.
        fast = gap <= 0.1 * previous
        if not rough and not wary:
            wary = bool(damping) or gap > 10 * previous > 0
            if gap <= target and not polish:
                wary = wary or problem.design.has_outliers or problem.may_move_a_row(step)
        strict = max(1e-3 * target, 1e-15 * point.value)
        needed = target if rough or (fast and not polish and not wary) else strict
        # Unfinished steps that keep halving have a sum that is known all the same.
        accurate = accurate or (gap <= strict and 0 < gap <= 0.5 * previous)
        done = accurate and not damping and gap <= max(needed, floor)
        # Newton's step can be trusted where the curvature held still over a far longer one.
        near = accurate and model.exact and not damping and gap <= min(100 * target, previous / 100)
        if (
            near
            and (drift := problem.drift(point)) < 0.2
            and drift**2 * gap**2 <= strict * previous
        ):
            return Result(_stepped(point, step, gap), n_iter, True, model)
        if done and wary and not rough and not model.exact:
            models.discard()
            continue
        if done and not polish and isinstance(model, DenseModel) and not rough:
            if model.exact and gap <= strict:  # so short a step needs no pass to confirm it
                point = _stepped(point, step, gap)
            return Result(point, n_iter, True, model)

        new, length = search(problem, point, step, descent, 40 if model.exact and not done else 1)
        if done and new is not None and gap > max(strict, floor) and not rough:
            done = point.value - new.value <= 1.1 * gap  # or curvature is fading along the step
        if done:
            return Result(new or point, n_iter, True, model)
        if gap <= max(target, floor) or new is None:
            damping.clear()  # only an undamped model can say that the optimum is near
        else:
            damping.adapt(point, step, descent, length)
        if new is not None:
            stiff = length == 1 and point.value - new.value > 1.8 * gap > strict
            wary |= stiff and not problem.penalty.is_sparse  # far less curvature than modelled
            far = gap > 1e-2 * point.value
            models.advance(point, new, fast=fast or not previous, far=far)
            point, previous = new, 0.0 if damping else gap
        elif model.exact and damped is point and (accurate or models.budget == np.inf):
            return Result(point, n_iter, accurate and gap <= target, model)
        else:
            models.discard()
        if progress.step():
            return Result(point, n_iter, False, None)
    return Result(point, max_iter, False, None)


def _stepped(point: Point, step: Array, gap: float) -> Point:
    return point._replace(theta=point.theta + step, value=point.value - gap)


def search(
    problem: Problem, point: Point, step: Array, descent: float, n_tries: int
) -> tuple[Point | None, float]:
    """Backtrack until the objective falls enough, allowing for its rounding error.

    Returns the new point, if there is one, and the share of the step that was taken.
    """
    if not descent > 0:
        return None, 0.0
    length = 1.0
    for _ in range(n_tries):
        with np.errstate(over="ignore", invalid="ignore"):
            new = problem.evaluate(point.theta + length * step)
        rise = new.value - point.value
        if rise <= -1e-4 * length * descent + (1e-14 * point.value if length == 1 else 0):
            return new, length
        if length * descent < 1e-15 * point.value:
            break
        # The minimum of the parabola through what is known, and at once for an absurd step.
        shrink = 0.5 * length * descent / (rise + length * descent) if np.isfinite(rise) else 0.0
        length = min(length * min(max(shrink, 0.05), 0.5), 100 * point.value / descent)
    return None, 0.0


def minimize_tall(
    problem: Problem, theta: Array | None, tol: float, max_iter: int, *, rough: bool = False
) -> Result:
    """As `minimize`, taking the start and the Hessian from a subsample where rows abound."""
    hessian, n_rows = None, problem.design.pilot_rows(problem.n_parameters)
    wants_hessian = problem.hessian_cost > 0

    def pilot(sample: Problem) -> tuple[Array | None, Array | None]:
        if not sample.class_totals.all():
            return theta, None
        # There is no point in solving the sample more closely than it resembles the data.
        result = minimize_tall(sample, theta, 0.1 * sample.n_parameters / n_rows, 15, rough=True)
        start = result.point.theta if theta is None else theta
        dense = wants_hessian and isinstance(result.model, DenseModel)
        return start, sample.hessian(start) if dense else None

    if n_rows >= 20 * problem.n_parameters and problem.pass_cost > 3e5:
        theta, hessian = problem.on_sample(n_rows, pilot)
    return minimize(
        problem, first_point(problem, theta), tol, max_iter, hessian=hessian, rough=rough
    )


def first_point(problem: Problem, theta: Array | None) -> Point:
    """The given start, unless it is worse than none."""
    if theta is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            point = problem.evaluate(theta)
        if point.value <= problem.null_loss:
            return point
    null = problem.evaluate(problem.start())
    return point if theta is not None and point.value <= null.value else null
