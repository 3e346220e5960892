"""The default start: race many partitions, then repair the winner by splitting and merging."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._core.em import ascend, take_starts
from .._core.typing import Array, Parameters
from ..distributions.mixing import Mixing, log_odds, normalize
from .partitions import partitions, split_and_merge

_BUDGET = 6e6  # nanoseconds for one step of all the starts
_MAX_STARTS = 48
# The share of the starts that enters each round, its number of legs, and EM steps per leg.
_ROUNDS = ((1, 1, 5), (1 / 3, 1, 8), (1 / 10, 2, 8))
_BETTER = 0.5  # nats, by which a repair must win


class Candidate(NamedTuple):
    parameters: Parameters
    objective: float
    collapsed: bool


def find_starts(
    model: Mixing,
    blank: Parameters,
    constrain: Callable[[Parameters], Parameters],
    rng: np.random.Generator,
) -> list[Candidate]:
    """The best few starts for a model of a small table, the best first.

    `blank` is any K components, and `constrain` puts in whatever values the user gave.
    """
    K = model.family.n_components
    points = model.family.embed(model.table)
    n_starts = int(np.clip(_BUDGET / model.cost, 6, _MAX_STARTS))

    def race(shares: Callable[[slice], Array], count: int) -> list[Candidate]:
        stacked = take_starts(blank, np.zeros(count, np.intp), K)
        starts = model.assign(stacked, lambda rows, _: shares(rows).reshape(count * K, -1))
        return _race(model, constrain(starts), count)

    labels = partitions(points, model.weights, K, n_starts, rng)
    found = race(lambda rows: labels[:, None, rows] == np.arange(K)[:, None], n_starts)
    data = model.family.read(model.table)
    for _ in range(K if K > 2 and len(points) else 0):
        best = found[0]
        posterior = normalize(log_odds(model.family, best.parameters, data))
        variants = split_and_merge(points, model.weights, posterior, max(n_starts // 4, 4))
        repaired = race(lambda rows: variants[:, :, rows], len(variants))  # noqa: B023
        found = sorted(found + repaired, key=lambda c: (c.collapsed, -c.objective))
        margin = _BETTER * max(model.total_weight / len(model.table), 1)
        if found[0].collapsed == best.collapsed and found[0].objective < best.objective + margin:
            break
    return found


def _repeats(weights: Array, gaps: Array) -> Array:
    """Whether each start has nearly the objective and the component weights of an earlier one."""
    weights = np.sort(weights, axis=1)
    alike = np.abs(weights - weights[:, None]).max(axis=2) < 0.01
    return np.tril(alike & (np.abs(gaps - gaps[:, None]) < 1e-3), -1).any(axis=1)


def _race(model: Mixing, parameters: Parameters, n_starts: int) -> list[Candidate]:
    K = model.family.n_components
    order = np.arange(n_starts)
    for share, n_legs, n_steps in _ROUNDS:
        parameters = take_starts(parameters, order[: max(int(np.ceil(share * n_starts)), 2)], K)
        for _ in range(n_legs):
            state = next(islice(ascend(model, parameters), n_steps - 1, None))
            objective, parameters = model.step(state.parameters, adapt=True)
        flags = model.family.collapsed(parameters, avoidable=True)
        collapsed = flags.reshape(len(objective), -1).any(axis=1)
        # Rounding keeps the order of equally good starts the same in any units.
        gaps = np.round((objective.max() - objective) / model.total_weight, 9)
        order = np.lexsort([gaps, collapsed])
        # Starts on their way to the same optimum need only one place in the next round.
        repeated = _repeats(parameters["weights"].reshape(-1, K)[order], gaps[order])
        order = order[np.lexsort([collapsed[order], repeated])]
    return [
        Candidate(take_starts(parameters, s[None], K), objective[s], collapsed[s]) for s in order
    ]
