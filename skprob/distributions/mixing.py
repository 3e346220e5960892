"""Bayes' rule over K components, and the EM step for a label that is hidden."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np
from scipy.special import xlogy

from .._core import odds
from .._core.blocks import BLOCK_CELLS, map_blocks
from .._core.em import Run, maximize, warn_unless_converged
from .._core.jit import kernel
from .._core.partitions import partitions
from .._core.sharded_table import with_sample
from .._core.shards import Sharded
from .._core.simd import softmax_columns
from .._core.table import COPY_BYTES, Table
from .._core.targets import Labels, one_class
from .._core.typing import Array, Parameters
from .family import Family, log_probability, relative_change
from .subsample import remoteness, subsample

T = TypeVar("T")

_MEMBER = 0.05  # the probability from which a row counts towards the prior's view of a component
_SMALL = 3e5  # nanoseconds per step
_TOL, _MAX_ITER = 1e-8, 2000  # with observed labels


def log_weights(parameters: Parameters) -> Array:
    return log_probability(parameters["weights"])


def log_joint(family: Family, parameters: Parameters, data: Any) -> Array:
    """``log p(component, row)``, of shape (components, rows)."""
    scores = family.log_density(parameters, data)
    odds.add_logs(scores, parameters["weights"])
    if isinstance(base := family.log_base(data), np.ndarray) or base:
        scores += base
    return scores


def log_odds(
    family: Family, parameters: Parameters, data: Any, known: Array | None = None
) -> Array:
    """`log_joint` up to a constant. A row that no component allows gets the limiting odds."""

    def weigh(scores: Array) -> bool:
        if known is not None:
            keep_known(scores, known, family.n_components)
        return odds.add_logs(scores, parameters["weights"])

    scores = family.log_density(parameters, data)
    if weigh(scores) and (impossible := scores.max(axis=0) == -np.inf).any():
        order, limit = family.vanishing(parameters, data)
        weigh(limit)
        order[limit == -np.inf] = np.inf
        limit[order > order.min(axis=0)] = -np.inf
        scores[:, impossible] = limit[:, impossible]
    return scores


def keep_known(scores: Array, known: Array, n_components: int) -> None:
    """Rule out all but each row's known component. Code `n_components` is an unknown one."""
    own = np.arange(len(scores))[:, None] % n_components
    scores[(known != own) & (known < n_components)] = -np.inf


def estimate(family: Family, parameters: Parameters, table: Table, labels: Labels) -> Parameters:
    """Update the components from the rows whose label is known."""

    def count(rows: slice) -> Any:
        codes, weights = labels.take(rows)
        known = codes < family.n_components
        own = Labels(codes * known, weights * known)
        return family.statistics(parameters, family.read(table[rows]), own)

    for _ in range(2):
        statistics = map_blocks(count, table.blocks(0, family.n_components * family.result_size))
        parameters = family.update(family.adapt(parameters, statistics), statistics)
        if family.accurate(statistics):
            break
    return parameters


class Mixing:
    """Rows drawn from K components with probabilities ``parameters["weights"]``: an EM model."""

    def __init__(
        self,
        family: Family,
        table: Table,
        weights: Array,
        *,
        fixed: Collection[str] = (),
        known: Array | None = None,
        pseudo_counts: Any = 0.0,
    ) -> None:
        """`fixed` names parameters to leave, and `known` has each row's component, or K."""
        self.family, self.table, self.weights = family, table, weights
        self.fixed, self.known, self.pseudo_counts = fixed, known, pseudo_counts
        self.total_weight, self._pseudo_rows = float(weights.sum()), np.sum(pseudo_counts)
        small = 8 * len(table) * table.width <= COPY_BYTES
        self._keep_blocks = small and not isinstance(table, Sharded)
        self._blocks: list[slice] = []
        self._data: dict[int, Any] = {}

    @property
    def cost(self) -> float:
        """Rough nanoseconds per step and start."""
        return len(self.table) * self.family.n_components * (self.family.cost + 2)

    @property
    def small(self) -> bool:
        return self.cost < _SMALL

    def _map(self, function: Any, n_components: int) -> Any:
        """Merge ``function(rows, data)`` over blocks, which are read once if they are few."""
        work = min(n_components * min(1 + self.family.cost / 4, 16), BLOCK_CELLS / 256)
        blocks = self.table.blocks(work, n_components * self.family.result_size)
        if self._keep_blocks and blocks != self._blocks:
            self._blocks, self._data = blocks, {}

        def apply(rows: slice) -> Any:
            data = self._data.get(rows.start)
            if data is None:
                data = self.family.read(self.table[rows])
                if self._keep_blocks:
                    self._data[rows.start] = data
            return function(rows, data)

        return map_blocks(apply, blocks)

    def _shares(self, parameters: Parameters, rows: slice, data: Any) -> tuple[Array, Array, Array]:
        """Each start's log-likelihood, each component's weight, and its weight in each row."""
        shares, weights = self.family.log_density(parameters, data), self.weights[rows]
        known = None if self.known is None else self.known[rows]
        if known is not None:
            keep_known(shares, known, self.family.n_components)
        stacked = shares.reshape(-1, self.family.n_components, shares.shape[1])
        likelihood, totals = np.zeros(len(stacked)), np.zeros(len(shares))
        work = np.empty((2, shares.shape[1]))
        _share_rows(stacked, log_weights(parameters), weights, work, likelihood, totals)
        if len(stacked) == 1 and not np.isfinite(likelihood[0]):
            # Without smoothing, a start made from other rows may rule some of these out.
            shares = odds.normalize(log_odds(self.family, parameters, data, known)) * weights
            return np.array([-np.inf]), shares.sum(axis=1), shares
        if isinstance(base := self.family.log_base(data), np.ndarray):
            likelihood += weights @ base
        return likelihood, totals, shares

    def _statistics(
        self, parameters: Parameters, rows: slice, data: Any, shares: Array, adapt: bool
    ) -> tuple[Any, Any]:
        """The statistics, and if asked those of each component's likely members alone."""
        statistics = self.family.statistics(parameters, data, shares)
        if not adapt:
            return statistics, None
        # Distant rows' faint shares would disguise a component that has no spread.
        likely = shares > min(_MEMBER, 0.5 / self.family.n_components) * self.weights[rows]
        return statistics, self.family.statistics(parameters, data, shares * likely)

    def step(self, parameters: Parameters, *, adapt: bool = False) -> tuple[Array, Parameters]:
        def expect(rows: slice, data: Any) -> tuple[Any, ...]:
            likelihood, totals, shares = self._shares(parameters, rows, data)
            return likelihood, totals, *self._statistics(parameters, rows, data, shares, adapt)

        likelihood, *sums = self._map(expect, len(parameters["weights"]))
        log_prior = self.family.log_prior(parameters)
        log_prior = log_prior + xlogy(self.pseudo_counts, parameters["weights"])
        objective = likelihood + log_prior.reshape(len(likelihood), -1).sum(axis=1)
        return objective, self._update(parameters, *sums)

    def assign(self, parameters: Parameters, shares: Any) -> Parameters:
        """An adaptive update from the probabilities ``shares(rows, data)`` (components, rows)."""

        def count(rows: slice, data: Any) -> tuple[Array, Any]:
            weighted = shares(rows, data) * self.weights[rows]
            return weighted.sum(axis=1), self.family.statistics(parameters, data, weighted)

        totals, statistics = self._map(count, len(parameters["weights"]))
        return self._update(parameters, totals, statistics, statistics)

    def _update(
        self, parameters: Parameters, totals: Array, statistics: Any, members: Any
    ) -> Parameters:
        weights = parameters["weights"]
        if "weights" not in self.fixed:
            weights = self._normalized(totals + self.pseudo_counts)
        if members is not None:
            parameters = self.family.adapt(parameters, members)
        return self.family.update(parameters, statistics) | {"weights": weights}

    def _normalized(self, values: Array) -> Array:
        stacked = values.reshape(-1, self.family.n_components)
        return (stacked / stacked.sum(axis=1, keepdims=True)).reshape(values.shape)

    def log_likelihood(self, parameters: Parameters) -> float:
        def total(rows: slice, data: Any) -> float:
            return self._shares(parameters, rows, data)[0][0]

        return float(self._map(total, self.family.n_components))

    def n_parameters(self, parameters: Parameters) -> int:
        free_weights = 0 if "weights" in self.fixed else self.family.n_components - 1
        return self.family.n_parameters(parameters) + free_weights

    def posterior(self, parameters: Parameters) -> Array:
        """Of one start, for a table that is small."""
        return odds.normalize(log_odds(self.family, parameters, self.family.read(self.table)))

    def blank(self) -> Parameters:
        """Check the rows, and return parameters that say nothing yet."""
        K = self.family.n_components
        return self.family.start(self.table, self.weights) | {"weights": np.full(K, 1 / K)}

    def all_seen(self) -> bool:
        """Whether each component has some row that is known to be its own."""
        K = self.family.n_components
        return self.known is not None and bool(np.bincount(self.known, minlength=K)[:K].all())

    def nearest(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        """Estimate each component from its known rows, or else the rows likeliest in it."""
        family, K = self.family, self.family.n_components
        known = self.known if self.all_seen() else None

        def own_rows(k: int) -> Array:
            return self.weights if known is None else self.weights * (known == k)

        def shares(rows: slice, data: Any) -> Array:
            if known is not None:
                return known[rows] == np.arange(K)[:, None]
            scores = log_odds(family, parameters, data)
            return odds.normalize(np.where(scores == scores.max(axis=0), 0.0, -np.inf))

        found = self.assign(family.seed(parameters, self.table, own_rows, rng), shares)
        if "weights" in self.fixed:
            return found
        # A component that is nearest to no row yet must still be able to win some.
        weights = np.where(found["weights"] > 0, found["weights"], 0.1 / K)
        return found | {"weights": weights / weights.sum()}

    def sample_size(self, blank: Parameters) -> int:
        """Enough rows to tell good starts from bad ones."""
        needed = 24 * self.family.n_parameters(blank) // self.table.schema.n_columns
        return max(1500, 100 * self.family.n_components, needed)

    def subsample(self, blank: Parameters, rng: np.random.Generator) -> tuple["Mixing", bool]:
        """The model of a few rows that stand for the table, and whether they are all of it."""
        size = self.sample_size(blank)
        table, weights, complete = subsample(self.family, self.table, self.weights, size, rng)
        return Mixing(self.family, table, weights, fixed=self.fixed), complete

    def in_memory(
        self, blank: Parameters, rng: np.random.Generator, function: Callable[["Mixing"], T]
    ) -> T:
        """``function(self)``, which may use `rng`. On Dask, a sample on one worker stands in."""
        if not isinstance(self.table, Sharded):
            return function(self)
        family, fixed = self.family, self.fixed
        family.embed(Table.blank(family.schema))  # settles the embedding over all the partitions

        def apply(table: Table, labels: Labels) -> tuple[T, Any]:
            result = function(Mixing(family, table, labels.weights, fixed=fixed))
            return result, rng.bit_generator.state

        result, rng.bit_generator.state = with_sample(
            self.table,
            one_class(self.weights),
            apply,
            self.sample_size(blank),
            lambda table: remoteness(family, table),
        )
        return result

    @property
    def interchangeable(self) -> bool:
        """Whether the components may be put in any order."""
        return not self.fixed and self.known is None

    def guesses(
        self, points: Array, n_starts: int, rng: np.random.Generator, careful: bool
    ) -> Array:
        """Labels (starts, rows) to begin from, given the family's embedding of the rows."""
        return partitions(points, self.weights, self.family.n_components, n_starts, rng, careful)

    def reorder(self, parameters: Parameters, order: Array) -> Parameters:
        return {name: values[order] for name, values in parameters.items()}

    def units(self) -> dict[str, Any]:
        units = self.family.units()
        return units and units | {"weights": 1.0}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        rows = self.total_weight + self._pseudo_rows
        slope = rows * relative_change(parameters["weights"], following["weights"])
        return self.family.gradient(parameters, following) | {"weights": slope}

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        refreshed, valid = self.family.refresh(parameters)
        weights = parameters["weights"]
        if "weights" not in self.fixed:  # a long jump magnifies the rounding error in their sum
            weights = self._normalized(weights)
        return refreshed | {"weights": weights}, valid & (weights >= 0)


def fit_labelled(model: Mixing, labels: Labels, class_weights: Array, rng: Any = None) -> Run:
    """Fit components to labels, by EM where cells or labels are missing."""
    family, table, K = model.family, model.table, model.family.n_components
    parameters = start = family.start(table, labels.weights)
    if family.searches:
        family.embed(Table.blank(family.schema))  # as in `Mixing.in_memory`

        def seed(rows: Table, own: Labels) -> Parameters:
            return family.seed(start, rows, lambda k: own.weights * (own.codes == k), rng)

        parameters = with_sample(table, labels, seed)
    parameters = estimate(family, parameters, table, labels) | {"weights": class_weights}
    if len(labels.totals()) <= K and family.closed_form:
        return Run(parameters, np.empty(0), True, parameters)
    run = maximize(model, parameters, _TOL, _MAX_ITER)
    warn_unless_converged(run, _MAX_ITER, "The observed cells say little about the missing ones.")
    return run


@kernel
def _share_rows(
    scores: Array, log_weights: Array, weights: Array, work: Array, likelihood: Array, totals: Array
) -> None:
    """Turn log densities (starts, K, n) into each component's share of each row's weight."""
    n_starts, n_components, n = scores.shape
    peak, log_total = work[0], work[1]
    for s in range(n_starts):
        start = scores[s]
        for k in range(n_components):
            shift = log_weights[s * n_components + k]
            for i in range(n):
                start[k, i] += shift
        softmax_columns(start, peak, log_total)
        total = 0.0
        for i in range(n):
            total += weights[i] * (peak[i] + log_total[i])
        likelihood[s] = total
        for k in range(n_components):
            total = 0.0
            for i in range(n):
                # Smaller shares change nothing, but their products would be slow subnormals.
                share = weights[i] * start[k, i] if start[k, i] > 1e-100 else 0.0
                start[k, i] = share
                total += share
            totals[s * n_components + k] = total
