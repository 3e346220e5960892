"""The EM driver: monotone, accelerated, and stopped by the estimated distance to the optimum.

Parameters are a dict of arrays whose first axis runs over components. Several starts are stacked
along that axis and advance together, so that Python's overhead is paid once for all of them.
"""

import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from . import progress
from .secants import Secants
from .typing import Array, Parameters

_POLISHED = 1e-9  # in the parameters' own units
_FAR = 0.02  # nats per row and step, above which EM needs no help
_SHORTEST = 0.02  # share of a corrected step, below which the plain one is taken
_CAUTION = 100
_POLISH_STEPS = 150
_STALLED = 30  # steps
_WORTH_ADAPTING = 0.01  # nats


class Model(Protocol):
    """A latent-variable model together with its data."""

    total_weight: float

    @property
    def small(self) -> bool:
        """Whether steps are so cheap that the answer is polished to rounding error."""

    def step(self, parameters: Parameters, *, adapt: bool = False) -> tuple[Array, Parameters]:
        """The objective of each start, and the parameters after one EM step.

        With `adapt`, priors that follow the data do so, and the objective may fall.
        """

    def units(self) -> dict[str, Any]:
        """The parameters that may be extrapolated, each with a fixed scale to measure it in."""

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        """The objective's slope in those units, as the EM step to `following` implies it.

        NaN says that the step changes the model's structure, so that there is no slope.
        """

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        """Recompute what derives from extrapolated values, and say which components are valid."""


class State(NamedTuple):
    parameters: Parameters
    objective: Array  # per start, as are the next two
    remaining: Array  # the estimated gain still to come
    distance: Array  # the estimated change in parameters still to come


class Run(NamedTuple):
    parameters: Parameters
    history: Array  # the objective after each step
    converged: bool
    adapted: Parameters  # one adaptive step further, which holds the diagnosis of `parameters`


def take_starts(parameters: Parameters, starts: Array, n_components: int) -> Parameters:
    rows = (np.asarray(starts)[:, None] * n_components + np.arange(n_components)).ravel()
    return {name: values[rows] for name, values in parameters.items()}


def _choose(first: Array, one: Parameters, other: Parameters) -> Parameters:
    """The starts marked `first` from `one`, and the rest from `other`."""
    if (count := np.count_nonzero(first)) in (0, len(first)):
        return one if count else other
    rest = (~first).repeat(len(next(iter(one.values()))) // len(first)).nonzero()[0]
    chosen = dict(one)
    for name, values in one.items():
        if values is not other[name]:
            chosen[name] = np.array(values)
            chosen[name][rest] = other[name].take(rest, axis=0)
    return chosen


class _Point(NamedTuple):
    """A place on the way up."""

    parameters: Parameters
    following: Parameters  # one EM step on
    objective: Array
    # The position, the gradient, and the EM step: the gradient times the complete data's inverse
    # Hessian. Their shape is (3, starts, parameters).
    vectors: Array
    smooth: Array  # whether there is a gradient


def _visit(model: Model, parameters: Parameters) -> _Point:
    objective, following = model.step(parameters)
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = model.gradient(parameters, following)
    parts = [np.empty((3, len(objective), 0))]
    for name, unit in model.units().items():
        values = parameters[name]
        part = np.array([values / unit, slopes[name], (following[name] - values) / unit])
        parts.append(part.reshape(3, len(objective), -1))
    vectors = np.concatenate(parts, axis=2)
    smooth = (np.abs(vectors[1]) < 1e100).all(axis=1)  # beyond that, a variance is collapsing
    vectors[1, ~smooth] = 0
    return _Point(parameters, following, objective, vectors, smooth)


def _jump(model: Model, point: _Point, direction: Array, length: Array) -> tuple[Parameters, Array]:
    """Go `length` along `direction`, or less if that is no valid model. 0 takes the EM step."""
    for _ in range(5):
        if not length.any():
            break
        jumped, at = dict(point.following), 0
        for name, unit in model.units().items():
            values = point.parameters[name]
            size = values.size // len(length)
            step = length[:, None] * direction[:, at : at + size]
            jumped[name], at = values + unit * step.reshape(values.shape), at + size
        jumped, valid = model.refresh(jumped)
        valid = valid.reshape(len(length), -1).all(axis=1) | (length == 0)
        if valid.all():
            return _choose(length > 0, jumped, point.following), length
        length = np.where(valid, length, length / 3 * (length > _SHORTEST))
    return point.following, np.zeros_like(length)


def ascend(model: Model, parameters: Parameters) -> Iterator[State]:
    """The start, then the state after each pass over the data. No objective ever falls.

    While EM is fast its own steps are taken. After that they are corrected by quasi-Newton
    updates, and a corrected step is kept only if the objective rises.
    """
    point = _visit(model, parameters)
    if (point.objective == -np.inf).any():  # one step makes every row possible
        point = _visit(model, point.following)
    length, memory = np.ones(len(point.objective)), Secants(point.vectors)
    recent = deque([point.objective - np.inf] * 2, maxlen=2)
    while True:
        direction = memory.direction(point.vectors)
        _, gradient, move = point.vectors
        promised, plain_gain = np.vecdot(gradient, direction), np.vecdot(gradient, move)
        # A slow direction shows in the estimate only once the fast ones have all but settled.
        estimate = (
            np.maximum(promised, plain_gain) if direction.size else point.objective - recent[1]
        )
        remaining = np.maximum(_CAUTION * estimate, point.objective - recent[0])
        remaining[~point.smooth] = np.inf
        distance = np.abs(direction).max(axis=1) if direction.size else np.abs(estimate) * 1e4
        yield State(point.parameters, point.objective, remaining, distance)

        far = (plain_gain > _FAR * model.total_weight) | ~point.smooth
        plain = far | (promised <= 0) | (length < _SHORTEST) | (not memory.count)
        trial, length = _jump(model, point, direction, np.where(plain, 0, length))
        new, plain = _visit(model, trial), length == 0
        memory.forget(plain)
        kept = plain | (new.objective >= point.objective - 1e-15 * np.abs(point.objective))
        memory.learn(point.vectors, new.vectors, length + plain, kept & ~far & new.smooth)
        recent.append(point.objective)
        # After a fall, try the top of the parabola through what is known.
        expected = length * promised
        shortfall = np.maximum(expected - (new.objective - point.objective), 1e-300)
        length = np.where(kept, 1, length * np.clip(0.5 * expected * ~kept / shortfall, 0.1, 0.5))
        point = _keep(kept, new, point)


def _keep(kept: Array, new: _Point, old: _Point) -> _Point:
    if kept.all() or not kept.any():
        return new if kept[0] else old
    parameters, following = (_choose(kept, *pair) for pair in zip(new[:2], old[:2]))
    objective = np.where(kept, new.objective, old.objective)
    vectors = np.where(kept[:, None], new.vectors, old.vectors)
    return _Point(parameters, following, objective, vectors, np.where(kept, new.smooth, old.smooth))


@progress.task("EM")
def maximize(model: Model, parameters: Parameters, tol: float, max_iter: int) -> Run:
    """Run one start until it is within `tol`, per unit of weight, of a local optimum."""
    history: list[float] = []
    if tol == 0:
        following = model.step(parameters)[1]
        for left in range(max_iter)[::-1]:
            parameters = following
            objective, following = model.step(parameters, adapt=not left)
            history.append(objective[0])
            if progress.step(lambda: {"_parameters": parameters}):  # noqa: B023
                break
        return Run(parameters, np.array(history), False, following)

    target = tol * model.total_weight
    states = ascend(model, parameters)
    state = next(states)
    while True:
        state, converged = _converge(state, states, history, target, max_iter, polish=model.small)
        adapted = model.step(state.parameters, adapt=True)[1]
        if converged and len(history) + 5 < max_iter:
            # A prior that follows the components has to catch up with where they went.
            states = ascend(model, adapted)
            restart = next(states)
            if restart.objective[0] > state.objective[0] + max(target, _WORTH_ADAPTING):
                state = restart
                continue
        return Run(state.parameters, np.array(history), converged, adapted)


def _converge(
    state: State,
    states: Iterator[State],
    history: list[float],
    target: float,
    limit: int,
    *,
    polish: bool,
) -> tuple[State, bool]:
    converged = False
    while len(history) < limit:
        previous, state = state, next(states)
        fall = previous.objective[0] - state.objective[0]
        near = bool(previous.remaining[0] <= _CAUTION * target)  # the estimate without its margin
        if history and fall > 1e-12 * (abs(history[-1]) + 1):
            # Only rounding error, in a nearly singular model, makes a step fall: this is the end.
            return previous, converged or near
        history.append(state.objective[0])
        if not converged and len(history) > _STALLED and history[-1] <= history[-_STALLED]:
            return state, near  # for the same reason, no step gains anything
        if not converged and state.remaining[0] <= max(target, 1e-14 * abs(history[-1])):
            converged = True
            limit = min(limit, len(history) + _POLISH_STEPS * polish)
        stop = progress.step(lambda: {"_parameters": state.parameters})  # noqa: B023
        if stop or (converged and state.distance[0] < _POLISHED):
            break
    return state, converged


def warn_unless_converged(run: Run, max_iter: int, advice: str) -> None:
    if not run.converged:
        steps = len(run.history)
        reason = (
            f"in max_iter={steps} steps. {advice}"
            if steps == max_iter
            else f"and stopped after {steps} steps, at a callback's request or in rounding error. "
            "If a covariance is nearly singular, use a stronger prior or fewer columns."
        )
        warnings.warn(f"EM did not converge {reason}", ConvergenceWarning, stacklevel=6)
