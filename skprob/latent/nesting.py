"""A mixture as a family, so that it can be a class or a state under one outer EM loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.checks import check_generator
from .._core.em import take_starts
from .._core.simd import softmax_columns
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array, Parameters
from ..distributions.family import Assignment, Family, relative_change
from ..distributions.independent import join_parameters, part_parameters
from ..distributions.mixing import Mixing, log_weights
from .starts import find_starts


def inner_parameters(parameters: Parameters) -> Parameters:
    """The parameters as the inner family has them: one set of M per outer component."""
    inner = part_parameters(parameters, 0)
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in inner.items()}


class MixtureFamily(Family):
    """Each of K components is a mixture of M. Arrays have shape (K, M, ...)."""

    closed_form = False
    searches = True

    def __init__(self, inner: Family, n_components: int, random_state: Any) -> None:
        super().__init__(inner.schema, n_components)
        self.inner, self.size, self.random_state = inner, inner.n_components, random_state

    def _outer(self, inner: Parameters) -> Parameters:
        return join_parameters([{name: self._by_component(v) for name, v in inner.items()}])

    def _by_component(self, values: Array) -> Array:
        return values.reshape(-1, self.size, *values.shape[1:])

    def start(self, table: Table, weights: Array) -> Parameters:
        self.blank = Mixing(self.inner, table, weights).blank() | {"members": np.zeros(self.size)}
        self.cost = 2 * self.size * (self.inner.cost + 1)
        self.result_size = self.size * self.inner.result_size
        return self._outer(take_starts(self.blank, np.zeros(self.n_components, int), self.size))

    def seed(
        self, parameters: Parameters, table: Table, weights: Callable[[int], Array], rng: Any
    ) -> Parameters:
        if rng is None or self.random_state is not None:
            rng = check_generator(self.random_state)
        count, found = len(parameters["0.weights"]), []
        for k in range(count):
            own = weights(k)
            rows = np.flatnonzero(own)
            start = self.blank
            if len(rows):
                model = Mixing(self.inner, table.view(rows), own[rows]).subsample(start, rng)[0]
                # Many outer starts are being compared already, so each gets one inner start.
                quick = count > self.n_components or self.size == 1
                best = find_starts(model, start, dict, rng, effort="guess" if quick else "full")[0]
                start = start | best.parameters
            found.append(start)
        inner = {name: np.concatenate([start[name] for start in found]) for name in self.blank}
        return parameters | self._outer(inner)

    def read(self, table: Table) -> Any:
        return self.inner.read(table)

    def log_base(self, data: Any) -> Any:
        return self.inner.log_base(data)

    def _mix(self, inner: Parameters, scores: Array) -> tuple[Array, Array]:
        """Each component's log density, and the posterior (K, M, rows) within it."""
        stacked = self._by_component(scores + log_weights(inner)[:, None])
        peaks, rests = np.empty((2, len(stacked), scores.shape[1]))
        for own, peak, rest in zip(stacked, peaks, rests):
            softmax_columns(own, peak, rest)
        impossible = peaks == -np.inf
        if impossible.any():
            rests[impossible] = 0
            stacked.transpose(0, 2, 1)[impossible] = 1 / self.size
        return peaks + rests, stacked

    def _within(self, inner: Parameters, data: Any, shares: Array) -> Array:
        """Divide each outer component's share of each row among its inner ones."""
        posterior = self._mix(inner, self.inner.log_density(inner, data))[1]
        return (posterior * shares[:, None]).reshape(-1, shares.shape[1])

    def log_density(self, parameters: Parameters, data: Any) -> Array:
        inner = inner_parameters(parameters)
        return self._mix(inner, self.inner.log_density(inner, data))[0]

    def vanishing(self, parameters: Parameters, data: Any) -> tuple[Array, Array]:
        inner = inner_parameters(parameters)
        order, limit = self.inner.vanishing(inner, data)
        order[inner["weights"] == 0] = np.inf
        lowest = self._by_component(order).min(axis=1)
        limit[order > lowest.repeat(self.size, axis=0)] = -np.inf
        return lowest, self._mix(inner, limit)[0]

    def statistics(self, parameters: Parameters, data: Any, assignment: Assignment) -> Any:
        inner = inner_parameters(parameters)
        if isinstance(assignment, Labels):  # the label within the class is soft in any case
            codes, weights = assignment
            assignment = weights * (codes == np.arange(self.n_components)[:, None])
        shares = self._within(inner, data, assignment)
        return shares.sum(axis=1), self.inner.statistics(inner, data, shares)

    def update(self, parameters: Parameters, statistics: Any) -> Parameters:
        totals = self._by_component(statistics[0])
        members = totals.sum(axis=1, keepdims=True)
        weights = np.divide(totals, members, out=parameters["0.weights"].copy(), where=members > 0)
        inner = self.inner.update(inner_parameters(parameters), statistics[1])
        return self._outer(
            inner | {"weights": weights.ravel(), "members": members.repeat(self.size)}
        )

    def log_prior(self, parameters: Parameters) -> Array:
        return self._by_component(self.inner.log_prior(inner_parameters(parameters))).sum(axis=1)

    def units(self) -> dict[str, Any]:
        units = self.inner.units()
        return units and join_parameters([units | {"weights": 1.0}])

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        now, later = inner_parameters(parameters), inner_parameters(following)
        slope = later["members"] * relative_change(now["weights"], later["weights"])
        return self._outer(self.inner.gradient(now, later) | {"weights": slope})

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        inner, weights = inner_parameters(parameters), parameters["0.weights"]
        refreshed, valid = self.inner.refresh(inner)
        normalized = {"weights": (weights / weights.sum(axis=1, keepdims=True)).ravel()}
        valid = (self._by_component(valid) & (weights >= 0)).all(axis=1)
        return self._outer(inner | refreshed | normalized), valid

    def sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        bounds = parameters["0.weights"].cumsum(axis=1)[labels, :-1]
        within = (rng.random((len(labels), 1)) >= bounds).sum(axis=1)
        return self.inner.sample(inner_parameters(parameters), labels * self.size + within, rng)

    def impute(self, parameters: Parameters, data: Any, posterior: Array) -> tuple[Array, Array]:
        inner = inner_parameters(parameters)
        return self.inner.impute(inner, data, self._within(inner, data, posterior))

    def n_parameters(self, parameters: Parameters) -> int:
        inner = inner_parameters(parameters)
        sets = (take_starts(inner, np.array([k]), self.size) for k in range(self.n_components))
        return sum(self.inner.n_parameters(own) + self.size - 1 for own in sets)

    def embed(self, table: Table) -> Array:
        return self.inner.embed(table)

    def location(self, parameters: Parameters) -> Array:
        places = self._by_component(self.inner.location(inner_parameters(parameters)))
        return (places * parameters["0.weights"][:, :, None]).sum(axis=1)
