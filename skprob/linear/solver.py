"""The one solver: Newton steps, on a working set of columns when the prior is sparse."""

from typing import NamedTuple

import numpy as np

from .._core.typing import Array
from .newton import Result, first_point, minimize_tall
from .problem import Problem
from .separation import examine

_NARROW = 160  # parameters, up to which a working set saves nothing
_FIRST_GROUPS = 64


class Solution(NamedTuple):
    theta: Array
    objective: float
    n_iter: int
    converged: bool
    separating: Array  # the weights along which the objective has no minimum


def solve(problem: Problem, theta: Array | None, tol: float, max_iter: int) -> Solution:
    """Minimise the problem, starting from `theta` if it is given."""
    if problem.penalty.is_sparse and problem.n_parameters > _NARROW:
        result = _solve_by_working_sets(problem, theta, tol, max_iter)
    else:
        result = minimize_tall(problem, theta, tol, max_iter)
    theta, separating = result.point.theta, np.empty(0, np.intp)
    if problem.loss.n_classes:
        theta, separating = examine(problem, theta, finished=result.converged)
    converged = bool(result.converged) and not len(separating)
    return Solution(theta, float(result.point.value), result.n_iter, converged, separating)


def _solve_by_working_sets(
    problem: Problem, theta: Array | None, tol: float, max_iter: int
) -> Result:
    """Solve on the groups that are nonzero or nearest to it, until all others pass optimality."""
    penalty, design = problem.penalty, problem.design
    point = first_point(problem, theta)
    always = penalty.never_zero
    chosen = np.zeros_like(always)
    n_iter, solved = 0, False
    for n_rounds in range(max_iter + 1):
        active = always | (penalty.group_norms(point.theta) > 0)
        violation = penalty.violations(point.gradient)
        n_outside = int(np.count_nonzero((violation > 1e-9) & ~(chosen | active)))
        if (solved and not n_outside) or n_iter >= max_iter:
            break
        n_active = int(np.count_nonzero(active))
        rough = n_outside > 0.05 * n_active and n_rounds < 20

        # Groups near their threshold come too, as they tend to cross it. Once answers are
        # exact the set only grows, so it cannot cycle.
        chosen = active | (chosen & solved)
        violation[chosen] = -np.inf
        room = min(max(n_active, _FIRST_GROUPS), 2 * n_outside + 10 + n_active // 8, len(active))
        candidates = np.argpartition(violation, -room)[-room:]
        chosen[candidates[violation[candidates] > -0.5]] = True
        kept = np.flatnonzero(chosen[penalty.group])
        if not design.worth_taking(len(kept)):
            result = minimize_tall(problem, point.theta, tol, max_iter - n_iter)
            result.n_iter += n_iter
            return result

        part = problem.take_columns(kept)
        accuracy = max(tol, 1e-2 * min(n_outside / n_active, 1.0) ** 2) if rough else tol
        result = minimize_tall(part, point.theta[:, kept], accuracy, max_iter - n_iter, rough=rough)
        n_iter += result.n_iter
        theta = np.zeros(problem.shape)
        theta[:, kept] = result.point.theta
        point = problem.evaluate(theta)
        solved = result.converged and not rough
        if not result.converged and not rough:
            break
    return Result(point, n_iter, solved and not n_outside, None)
