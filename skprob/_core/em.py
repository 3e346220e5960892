"""The EM driver: monotone, accelerated, and stopped by the estimated distance to the optimum.

Parameters are a dict of arrays whose first axis runs over components. Several starts are stacked
along that axis and advance together, so that Python's overhead is paid once for all of them.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from .typing import Array, Parameters

_POLISHED = 1e-9  # in the parameters' own units
_POLISH_STEPS = 150
_WORTH_ADAPTING = 0.01  # nats


class Model(Protocol):
    """A latent-variable model together with its data."""

    total_weight: float
    small: bool  # whether steps are so cheap that the answer is polished to rounding error

    def step(self, parameters: Parameters, *, adapt: bool = False) -> tuple[Array, Parameters]:
        """The objective of each start, and the parameters after one EM step.

        With `adapt`, priors that follow the data do so, and the objective may fall.
        """

    def units(self, parameters: Parameters) -> Parameters:
        """The parameters that may be extrapolated, each with the scale of a large change."""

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


def _spread(per_start: Array, like: Array) -> Array:
    return per_start.repeat(len(like) // len(per_start)).reshape(-1, *[1] * (like.ndim - 1))


def _choose(first: Array, one: Parameters, other: Parameters) -> Parameters:
    if first.all() or not first.any():
        return one if first[0] else other
    return {name: np.where(_spread(first, one[name]), one[name], other[name]) for name in one}


class _Path:
    """Two EM steps, continued along the parabola through them (SQUAREM)."""

    def __init__(self, model: Model, points: list[Parameters], n_starts: int) -> None:
        self.model, self.end = model, points[2]
        self.terms = {}
        speed, bend = np.zeros((2, n_starts))
        for name, unit in model.units(self.end).items():
            zero, one, two = (point[name] for point in points)
            first = one - zero
            second = two - one - first
            self.terms[name] = zero, first, second
            speed += np.square(first / unit).reshape(n_starts, -1).sum(axis=1)
            bend += np.square(second / unit).reshape(n_starts, -1).sum(axis=1)
        self.speed = np.sqrt(speed)
        # If steps shrink by a factor r, the optimum is 1 / (1 - r) steps away.
        self.length = np.maximum(self.speed / (np.sqrt(bend) + 1e-5 * self.speed + 1e-300), 1)

    def at(self, length: Array) -> Parameters:
        """The point `length` along, or a nearer one if that is not a valid model."""
        for _ in range(4):
            point = dict(self.end)
            for name, (zero, first, second) in self.terms.items():
                t = _spread(length, zero)
                point[name] = zero + t * (2 * first + t * second)
            point, valid = self.model.refresh(point)
            valid = valid.reshape(len(length), -1).all(axis=1)
            if valid.all():
                break
            length = np.where(valid, length, 1 + (length - 1) / 3)
        return _choose(valid, point, self.end)


def ascend(model: Model, parameters: Parameters) -> Iterator[State]:
    """The start, then the state after each pass over the data. No objective ever falls."""
    before: Array | float = -np.inf
    objective, following = model.step(parameters)
    unknown = np.full(len(objective), np.inf)
    reach, slowest = np.full(len(objective), 4.0), np.ones(len(objective))
    while True:
        yield State(parameters, objective, unknown, unknown)
        reached, after = model.step(following)
        path = _Path(model, [parameters, following, after], len(objective))
        # A jump stirs up the fast directions, which then hide the slow one for a while.
        slowest = np.maximum(path.length, 0.7 * slowest)
        distance = path.speed * slowest
        cycle = (reached - before) * np.minimum(slowest, 8)
        remaining = np.maximum((reached - objective) * slowest, cycle)
        yield State(following, reached, remaining, distance)

        jumped = path.at(np.minimum(path.length, reach))
        value, landed = model.step(jumped)
        kept = value >= reached - 1e-15 * np.abs(reached)
        reach = np.where(
            kept, reach * np.where(path.length < reach, 1, 3), np.maximum(reach / 3, 2)
        )
        best = _choose(kept, jumped, following)
        yield State(best, np.where(kept, value, reached), unknown, unknown)

        before, parameters = reached, _choose(kept, landed, after)
        objective, following = model.step(parameters)


def maximize(model: Model, parameters: Parameters, tol: float, max_iter: int) -> Run:
    """Run one start until it is within `tol`, per unit of weight, of a local optimum."""
    history: list[float] = []
    if tol == 0:
        following = model.step(parameters)[1]
        for left in range(max_iter)[::-1]:
            parameters = following
            objective, following = model.step(parameters, adapt=not left)
            history.append(objective[0])
        return Run(parameters, np.array(history), False, following)

    target = tol * model.total_weight
    states = ascend(model, parameters)
    state = next(states)
    while True:
        state, converged = _converge(state, states, history, target, max_iter, polish=model.small)
        adapted = model.step(state.parameters, adapt=True)[1]
        if len(history) + 5 < max_iter:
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
        if history and fall > 1e-12 * (abs(history[-1]) + 1):
            # Only rounding error, in a nearly singular model, makes a step fall: this is the end.
            return previous, converged or bool(fall <= max(target, _WORTH_ADAPTING))
        history.append(state.objective[0])
        if not converged and state.remaining[0] <= max(target, 1e-14 * abs(history[-1])):
            converged = True
            limit = min(limit, len(history) + _POLISH_STEPS * polish)
        if converged and state.distance[0] < _POLISHED:
            break
    return state, converged
