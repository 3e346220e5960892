"""A product of distributions over disjoint sets of columns."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._core.schema import Schema, find_columns
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array, Parameters
from .._core.writing import as_dense
from .base import Component, Distribution
from .categorical import Categorical
from .family import Assignment, Family
from .gaussian import Gaussian


class Independent(Distribution):
    """Groups of columns that are independent of each other, each with its own distribution.

    Parameters
    ----------
    columns : list of (distribution, columns), default=None
        Columns are names, positions or a mask. Of those left out, categories get a
        :class:`Categorical` and numbers a diagonal :class:`Gaussian`.

    Attributes
    ----------
    parts_ : list of (fitted distribution, columns)
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _groups(self, names: list[Any] | None, n_columns: int) -> list[tuple[Component, Array]]:
        pairs = [] if self.columns is None else self.columns
        if not isinstance(pairs, list | tuple) or not all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], Component)
            for pair in pairs
        ):
            raise ValueError(f"columns must list (distribution, columns) pairs, not {pairs!r}.")
        return [(part, find_columns(chosen, names, n_columns, "columns")) for part, chosen in pairs]

    def _summarizes(self) -> bool:
        pairs = self.columns if isinstance(self.columns, list | tuple) else []
        parts = (part for pair in pairs if isinstance(pair, list | tuple) for part in pair[:1])
        return all(isinstance(part, Component) and part._summarizes() for part in parts)

    def _roles(self, names: Any, n_columns: int) -> Array:
        roles = np.zeros(n_columns, dtype=int)
        for part, positions in self._groups(names, n_columns):
            own = None if names is None else [names[j] for j in positions]
            roles[positions] = part._roles(own, len(positions))
        return roles

    def _parts(self, schema: Schema) -> list[tuple[Component, Array]]:
        groups = self._groups(schema.names, schema.n_columns)
        uses = np.zeros(schema.n_columns, dtype=int)
        for _, positions in groups:
            uses[positions] += 1
        if uses.max() > 1:
            twice = schema.describe(np.flatnonzero(uses > 1))
            raise ValueError(f"columns gives more than one distribution to {twice}.")
        groups.append((Gaussian("diag"), schema.numeric[uses[schema.numeric] == 0]))
        groups.append((Categorical(), schema.categorical[uses[schema.categorical] == 0]))
        return [group for group in groups if len(group[1])]

    def _bind(self, schema: Schema, n_components: int) -> Family:
        groups = self._parts(schema)
        parts = [part._bind(schema.select(positions), n_components) for part, positions in groups]
        return Product(schema, n_components, parts, [positions for _, positions in groups])

    @property
    def parts_(self) -> list[tuple[Any, list[Any]]]:
        schema = self._schema
        keys = schema.names or range(schema.n_columns)
        return [
            (
                part._as_fitted(schema.select(positions), part_parameters(self._parameters, index)),
                [keys[j] for j in positions],
            )
            for index, (part, positions) in enumerate(self._distribution._parts(schema))
        ]


class ByKind(Component):
    """A Gaussian over the numeric columns, times a categorical for each of the others."""

    def __init__(self, covariance_type: str = "full", prior: Any = "weak") -> None:
        self.covariance_type = covariance_type
        self.prior = prior

    def _summarizes(self) -> bool:
        return True

    def _resolve(self, schema: Schema) -> Component:
        gaussian = Gaussian(self.covariance_type, self.prior)
        if not len(schema.categorical):
            return gaussian
        return (
            Independent([(gaussian, schema.numeric.tolist())])
            if len(schema.numeric)
            else Categorical()
        )


def given_or_default(distribution: Any) -> Component:
    if not (distribution is None or isinstance(distribution, Component)):
        raise ValueError(
            "distribution must be None, a mixture, or an object from skprob.distributions, not "
            f"{distribution!r}."
        )
    return ByKind() if distribution is None else distribution


def part_parameters(parameters: Parameters, index: int) -> Parameters:
    """One part's parameters, under their own names."""
    prefix = f"{index}."
    return {
        name.removeprefix(prefix): values
        for name, values in parameters.items()
        if name.startswith(prefix)
    }


def join_parameters(parts: Any) -> Parameters:
    return {f"{i}.{name}": values for i, part in enumerate(parts) for name, values in part.items()}


class Product(Family):
    def __init__(
        self, schema: Schema, n_components: int, parts: list[Family], positions: list[Array]
    ) -> None:
        super().__init__(schema, n_components)
        self.parts, self.positions = parts, positions
        self.searches = any(part.searches for part in parts)

    @property
    def closed_form(self) -> bool:
        return all(part.closed_form for part in self.parts)

    @closed_form.setter
    def closed_form(self, value: bool) -> None:
        for part in self.parts:
            part.closed_form = value

    def _each(self, parameters: Parameters, *others: Any) -> Iterator[tuple[Any, ...]]:
        split = [part_parameters(parameters, index) for index in range(len(self.parts))]
        return zip(self.parts, split, *others)

    def _tables(self, table: Table) -> Iterator[tuple[Family, Table]]:
        for part, positions in zip(self.parts, self.positions):
            yield part, table.select(positions, part.schema)

    def _rows(self, pieces: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Put each part's numbers and codes in their places."""
        schema, n = self.schema, len(pieces[0][0])
        numbers = np.empty((n, len(schema.numeric)))
        codes = np.empty((n, len(schema.categorical)), np.intp)
        for positions, (own_numbers, own_codes) in zip(self.positions, pieces):
            numbers[:, np.isin(schema.numeric, positions)] = as_dense(own_numbers)
            codes[:, np.isin(schema.categorical, positions)] = own_codes
        return numbers, codes

    def start(self, table: Table, weights: Array) -> Parameters:
        starts = [part.start(own, weights) for part, own in self._tables(table)]
        self.cost = sum(part.cost for part in self.parts)
        self.result_size = sum(part.result_size for part in self.parts)
        return join_parameters(starts)

    def summarize(self, table: Table, labels: Labels) -> Parameters:
        return join_parameters(part.summarize(own, labels) for part, own in self._tables(table))

    def merge(self, one: Parameters, other: Parameters) -> Parameters:
        pairs = zip(self._each(one), self._each(other))
        return join_parameters(part.merge(a, b) if a else b for (part, a), (_, b) in pairs)

    def widen(self, summary: Parameters, earlier: "Product") -> Parameters:
        """Parts come and go when a column that was all missing turns out to hold numbers."""

        def follow(part: Family) -> Parameters:
            for old, own in earlier._each(summary):
                if type(old) is type(part) and {*old.schema.places} & {*part.schema.places}:
                    return part.widen(own, old)
            return {}

        return join_parameters(map(follow, self.parts))

    def conclude(self, summary: Parameters) -> Parameters:
        return join_parameters(part.conclude(own) for part, own in self._each(summary))

    def read(self, table: Table) -> list[Any]:
        return [part.read(own) for part, own in self._tables(table)]

    def log_density(self, parameters: Parameters, data: list[Any]) -> Array:
        first, *rest = (
            part.log_density(own, rows) for part, own, rows in self._each(parameters, data)
        )
        for term in rest:
            first += term
        return first

    def statistics(self, parameters: Parameters, data: list[Any], assignment: Assignment) -> Any:
        each = self._each(parameters, data)
        return tuple(part.statistics(own, rows, assignment) for part, own, rows in each)

    def adapt(self, parameters: Parameters, statistics: Any) -> Parameters:
        each = self._each(parameters, statistics)
        return parameters | join_parameters(part.adapt(own, sums) for part, own, sums in each)

    def update(self, parameters: Parameters, statistics: Any) -> Parameters:
        each = self._each(parameters, statistics)
        return join_parameters(part.update(own, sums) for part, own, sums in each)

    def log_prior(self, parameters: Parameters) -> Array:
        return np.sum([part.log_prior(own) for part, own in self._each(parameters)], axis=0)

    def sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        return self._rows([part.sample(own, labels, rng) for part, own in self._each(parameters)])

    def impute(self, parameters: Parameters, data: Any, posterior: Array) -> tuple[Array, Array]:
        each = self._each(parameters, data)
        return self._rows([part.impute(own, rows, posterior) for part, own, rows in each])

    def n_parameters(self, parameters: Parameters) -> int:
        return sum(part.n_parameters(own) for part, own in self._each(parameters))

    def log_base(self, data: Any) -> Any:
        return sum(part.log_base(rows) for part, rows in zip(self.parts, data))

    def seed(
        self, parameters: Parameters, table: Table, weights: Callable[[int], Array], rng: Any
    ) -> Parameters:
        each = zip(self._each(parameters), self._tables(table))
        seeded = (part.seed(own, rows, weights, rng) for (part, own), (_, rows) in each)
        return parameters | join_parameters(seeded)

    def accurate(self, statistics: Any) -> bool:
        return all(part.accurate(sums) for part, sums in zip(self.parts, statistics))

    def linear(self, parameters: Parameters) -> tuple[Array, Array, list[str]]:
        weights, constants, names = zip(*(part.linear(own) for part, own in self._each(parameters)))
        return (
            np.hstack(weights),
            np.sum(constants, axis=0),
            [name for part in names for name in part],
        )

    def embed(self, table: Table) -> Array:
        return np.concatenate([part.embed(own) for part, own in self._tables(table)])

    def location(self, parameters: Parameters) -> Array:
        return np.hstack([part.location(own) for part, own in self._each(parameters)])

    def collapsed(self, parameters: Parameters, *, avoidable: bool) -> Array:
        flags = super().collapsed(parameters, avoidable=avoidable)
        for part, own, positions in self._each(parameters, self.positions):
            flags[:, positions] = part.collapsed(own, avoidable=avoidable)
        return flags

    def units(self) -> dict[str, Any]:
        units = [part.units() for part in self.parts]
        return join_parameters(units) if all(units) else {}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        pairs = zip(self._each(parameters), self._each(following))
        return join_parameters(part.gradient(own, later) for (part, own), (_, later) in pairs)

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        refreshed, valid = zip(*(part.refresh(own) for part, own in self._each(parameters)))
        return join_parameters(refreshed), np.all(valid, axis=0)

    def vanishing(self, parameters: Parameters, data: Any) -> tuple[Array, Array]:
        terms = [part.vanishing(own, rows) for part, own, rows in self._each(parameters, data)]
        order, log_coefficient = np.sum(terms, axis=0)
        return order, log_coefficient
