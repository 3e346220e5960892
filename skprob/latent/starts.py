"""The default start: race many partitions, then repair the winner by splitting and merging."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from .._core import progress
from .._core.em import ascend, take_starts
from .._core.partitions import bell_shaped, split_and_merge
from .._core.typing import Array, Parameters
from ..distributions.mixing import Mixing

_BUDGET = 6e6  # nanoseconds for one step of all the starts
_MAX_STARTS = 48
_MAX_CELLS = 50_000_000  # in the parameters and the shares of all the starts
# The share of the starts that enters each round, and its most EM steps.
_ROUNDS = ((1, 5), (1 / 3, 8), (1 / 10, 8), (1 / 10, 8))
_FINALISTS = 3
_QUORUM = 16
_PROBES, _PROBE_STEPS = 4, 3  # for a first look, which may spare the race
_DOUBT = 0.01  # the expected share of rows that are not in their likeliest component
_ALIKE = 1e-3  # nats per row
_SETTLED = 0.05  # nats still to be gained
_BETTER = 0.5  # nats, by which a repair must win


class Candidate(NamedTuple):
    parameters: Parameters
    objective: float
    collapsed: bool
    agreed: bool = False  # whether nearly all of many starts came straight to this optimum


@progress.task("starts")
def find_starts(
    model: Mixing,
    blank: Parameters,
    constrain: Callable[[Parameters], Parameters],
    rng: np.random.Generator,
    *,
    effort: Literal["guess", "enough", "full"] = "enough",
) -> list[Candidate]:
    """The best few starts for a model of a small table, the best first.

    `blank` is any K components, and `constrain` puts in whatever values the user gave. The
    `effort` may be a single guess, or a full search even where the clusters look plain.
    """
    family, K = model.family, model.family.n_components
    points = family.embed(model.table)
    cells = K * len(model.table) + sum(values.size for values in blank.values())
    most = min(max(_MAX_CELLS // cells, 2), _MAX_STARTS)
    n_starts = int(min(max(_BUDGET / model.cost, 6), most))

    def begin(shares: Array) -> Parameters:
        """Parameters from probabilities of shape (starts, K, rows)."""
        flat = shares.reshape(-1, shares.shape[2])
        stacked = take_starts(blank, np.zeros(len(shares), np.intp), K)
        with progress.silence():
            stacked = family.seed(stacked, model.table, lambda k: flat[k] * model.weights, rng)
        return constrain(model.assign(stacked, lambda rows, _: flat[:, rows]))

    def guess(count: int, careful: bool = False) -> Parameters:
        return begin(model.guesses(points, count, rng, careful)[:, None] == np.arange(K)[:, None])

    if effort == "guess":
        return [Candidate(guess(1), -np.inf, False)]
    judge = _Judge(model, begin)
    simple = effort == "enough" and model.interchangeable and not family.searches
    probes = guess(_PROBES, careful=True) if simple and n_starts >= _QUORUM else None
    if probes and (evident := _evident(judge, points, probes)):
        return [evident]
    found = _race(judge, guess(n_starts), n_starts)
    n_repairs = min(max(n_starts // 4, 4), n_starts)
    fewest = 4 if n_starts == _MAX_STARTS else 3  # components, below which the starts are enough
    for _ in range(K if fewest <= K and len(points) and not found[0].agreed else 0):
        best = found[0]
        posterior = model.posterior(best.parameters)
        variants = split_and_merge(points, model.weights, posterior, n_repairs)
        repaired = _race(
            judge, begin(variants), len(variants), -np.inf if best.collapsed else best.objective
        )
        found = sorted(found + repaired, key=_rank)
        margin = _BETTER * max(model.total_weight / len(model.table), 1)
        if found[0].collapsed == best.collapsed and found[0].objective < best.objective + margin:
            break
    if family.searches:  # with the outer labels settled, a full inner search is affordable
        posterior = model.posterior(found[0].parameters)
        found += _race(judge, begin(posterior[None] * (posterior > 0.05)), 1)
    return sorted(found, key=_rank)[:_FINALISTS]


def _rank(candidate: Candidate) -> tuple[bool, float]:
    return candidate.collapsed, -round(candidate.objective, 6)


def _repeats(weights: Array, gaps: Array) -> Array:
    """Whether each start has nearly the objective and the component weights of an earlier one."""
    weights = np.sort(weights, axis=1)
    alike = np.abs(weights - weights[:, None]).max(axis=2) < 0.01
    return np.tril(alike & (np.abs(gaps - gaps[:, None]) < _ALIKE), -1).any(axis=1)


@dataclass
class _Judge:
    model: Mixing
    begin: Callable[[Array], Parameters]
    futile: float = -np.inf  # the objective up to which a start is no better than a collapsed one

    def __call__(self, parameters: Parameters) -> tuple[Parameters, Array, Array, Array]:
        """One adaptive step on: the parameters, objectives, collapses, and nats per row behind."""
        model, K = self.model, self.model.family.n_components
        objective, parameters = model.step(parameters, adapt=True)
        progress.step()
        flags = model.family.collapsed(parameters, avoidable=True).reshape(len(objective), K, -1)
        if self.futile == -np.inf and flags.all(axis=1).any():
            # A column's few values mark out groups. To pass them over, a start must at least have
            # a better BIC than one component has.
            alike = self.begin(np.full((1, K, len(model.table)), 1 / K))
            price = model.n_parameters(alike) * (1 - 1 / K) * np.log(model.total_weight) / 2
            self.futile = model.step(alike)[0][0] + price
        # Rounding keeps the order of equally good starts the same in any units.
        gaps = np.round((objective.max() - objective) / model.total_weight, 9)
        return parameters, objective, flags.any(axis=(1, 2)) | (objective < self.futile), gaps


def _evident(judge: _Judge, points: Array, parameters: Parameters) -> Candidate | None:
    """The best of a few careful starts, if the clusters are too plain to need a search.

    They are if all the starts but one agree, rows are sure of their component, and none has a
    shape that suggests a better use for another.
    """
    model = judge.model
    for _ in range(_PROBE_STEPS):
        parameters = model.step(parameters)[1]
    parameters, objective, collapsed, gaps = judge(parameters)
    if collapsed.any() or np.count_nonzero(gaps > 2 * _ALIKE) > 1:
        return None
    first = gaps.argmin()
    best = take_starts(parameters, first[None], model.family.n_components)
    posterior = model.posterior(best)
    sure = posterior.max(axis=0) @ model.weights > (1 - _DOUBT) * model.total_weight
    if sure and all(bell_shaped(points, shares) for shares in posterior * model.weights):
        return Candidate(best, objective[first], False)
    return None


def _race(
    judge: _Judge, parameters: Parameters, n_starts: int, bar: float = -np.inf
) -> list[Candidate]:
    """`bar` is an objective that has been reached already."""
    model, K = judge.model, judge.model.family.n_components
    order = np.arange(n_starts)

    def decided(objective: Array, remaining: Array) -> bool:
        return bool(((remaining < _SETTLED) | (objective + remaining < bar)).all())

    for share, n_steps in _ROUNDS:
        parameters = take_starts(parameters, order[: max(int(np.ceil(share * n_starts)), 2)], K)
        for state in islice(ascend(model, parameters), n_steps):
            if decided(state.objective, state.remaining):
                break
        parameters, objective, collapsed, gaps = judge(state.parameters)
        bar = objective.max(initial=bar, where=~collapsed & (state.remaining < _SETTLED))
        order = np.lexsort([gaps, collapsed])
        agreed = np.count_nonzero((gaps < 1e-7) & ~collapsed) >= max(0.6 * n_starts, _QUORUM)
        # Starts on their way to the same optimum need only one place in the next round.
        order = order[~_repeats(parameters["weights"].reshape(-1, K)[order], gaps[order])]
        if agreed or decided(objective[order], state.remaining[order]):
            break
    return [
        Candidate(take_starts(parameters, s[None], K), objective[s], collapsed[s], bool(agreed))
        for s in order[:_FINALISTS]
    ]
