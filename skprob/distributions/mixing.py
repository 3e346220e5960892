"""Bayes' rule over K components, and the EM step for a label that is hidden."""

from typing import Any

import numpy as np

from .._core.blocks import map_blocks, split_rows
from .._core.jit import kernel
from .._core.simd import softmax_columns
from .._core.table import COPY_BYTES, Table
from .._core.targets import Labels
from .._core.typing import Array, Parameters
from .family import Family, relative_change

_MEMBER = 0.05  # the probability from which a row counts towards the prior's view of a component
_SMALL = 3e5  # nanoseconds per step


def log_weights(parameters: Parameters) -> Array:
    weights = parameters["weights"]
    return np.log(weights, out=np.full(len(weights), -np.inf), where=weights > 0)


def log_joint(family: Family, parameters: Parameters, data: Any) -> Array:
    """``log p(component, row)``, of shape (components, rows)."""
    scores = family.log_density(parameters, data)
    scores += log_weights(parameters)[:, None]
    return scores


def log_odds(family: Family, parameters: Parameters, data: Any) -> Array:
    """As `log_joint`, but a row that is impossible in every component gets the limiting odds."""
    scores = log_joint(family, parameters, data)
    if scores.min() == -np.inf and (impossible := scores.max(axis=0) == -np.inf).any():
        order, limit = family.vanishing(parameters, data)
        limit += log_weights(parameters)[:, None]
        order[limit == -np.inf] = np.inf
        limit[order > order.min(axis=0)] = -np.inf
        scores[:, impossible] = limit[:, impossible]
    return scores


def normalize(scores: Array) -> Array:
    """Replace log odds (components, rows) by probabilities."""
    softmax_columns(scores, *np.empty((2, scores.shape[1])))
    return scores


def estimate(family: Family, parameters: Parameters, table: Table, labels: Labels) -> Parameters:
    """One update of the components from observed labels."""

    def count(rows: slice) -> Any:
        return family.statistics(parameters, family.read(table[rows]), labels.take(rows))

    statistics = map_blocks(count, table.blocks())
    return family.update(family.adapt(parameters, statistics), statistics)


class Mixing:
    """Rows drawn from K components with probabilities ``parameters["weights"]``: an EM model."""

    def __init__(
        self, family: Family, table: Table, weights: Array, *, fixed_weights: bool = False
    ) -> None:
        self.family, self.table, self.weights = family, table, weights
        self.fixed_weights = fixed_weights
        self.total_weight = float(weights.sum())
        self.cost = len(table) * family.n_components * (family.cost + 2)
        self.small = self.cost < _SMALL
        self._keep_blocks = 8 * len(table) * table.schema.n_columns <= COPY_BYTES
        self._blocks: list[slice] = []
        self._data: dict[int, Any] = {}

    def _map(self, function: Any, n_components: int) -> Any:
        """Merge ``function(rows, data)`` over blocks, which are read once if they are few."""
        work = self.table.schema.n_columns + n_components * min(1 + self.family.cost / 4, 16)
        blocks = split_rows(len(self.table), work, 256)
        if blocks != self._blocks:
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
        shares = self.family.log_density(parameters, data)
        stacked = shares.reshape(-1, self.family.n_components, shares.shape[1])
        likelihood, totals = np.zeros(len(stacked)), np.zeros(len(shares))
        work = np.empty((2, shares.shape[1]))
        _share_rows(stacked, log_weights(parameters), self.weights[rows], work, likelihood, totals)
        return likelihood, totals, shares

    def step(self, parameters: Parameters, *, adapt: bool = False) -> tuple[Array, Parameters]:
        family = self.family

        def expect(rows: slice, data: Any) -> tuple[Any, ...]:
            likelihood, totals, shares = self._shares(parameters, rows, data)
            statistics, members = family.statistics(parameters, data, shares), None
            if adapt:
                # Distant rows' faint shares would disguise a component that has no spread.
                shares *= shares > min(_MEMBER, 0.5 / family.n_components) * self.weights[rows]
                members = family.statistics(parameters, data, shares)
            return likelihood, totals, statistics, members

        likelihood, totals, statistics, members = self._map(expect, len(parameters["weights"]))
        objective = likelihood + family.log_prior(parameters).reshape(len(likelihood), -1).sum(1)
        return objective, self._update(parameters, totals, statistics, members)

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
        if members is not None:
            parameters = self.family.adapt(parameters, members)
        weights = parameters["weights"] if self.fixed_weights else totals / self.total_weight
        return self.family.update(parameters, statistics) | {"weights": weights}

    def log_likelihood(self, parameters: Parameters) -> float:
        def total(rows: slice, data: Any) -> float:
            return self._shares(parameters, rows, data)[0][0]

        return float(self._map(total, self.family.n_components))

    def units(self) -> dict[str, Any]:
        return self.family.units() | {"weights": 1.0}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        slope = self.total_weight * relative_change(parameters["weights"], following["weights"])
        return self.family.gradient(parameters, following) | {"weights": slope}

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        refreshed, valid = self.family.refresh(parameters)
        weights = parameters["weights"]
        if not self.fixed_weights:  # a long jump magnifies the rounding error in their sum
            stacked = weights.reshape(-1, self.family.n_components)
            weights = (stacked / stacked.sum(axis=1, keepdims=True)).ravel()
        return refreshed | {"weights": weights}, valid & (weights >= 0)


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
