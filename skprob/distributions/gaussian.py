"""The multivariate normal distribution and its priors."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from .._core.batches import NeedsRows, scatter
from .._core.blocks import map_blocks, split_rows
from .._core.checks import check_choice
from .._core.moments import Moments
from .._core.schema import Schema
from .._core.sharded_table import with_sample
from .._core.shards import over_partitions
from .._core.table import Table
from .._core.targets import Labels, one_class
from .._core.typing import Array, Parameters
from ..priors import GaussianPrior, NormalInverseWishartPrior
from . import gaussian_summary
from .base import Distribution
from .covariance import COVARIANCES, TINY, Cells, Diagonal, Full, Spherical, Tied
from .family import Assignment, Family, require_proper
from .spread import WEAK_ROWS, measure_spread, redundant_in_complete_rows

MAX_FULL_COLUMNS = 3000
MAX_FULL_CELLS = 50_000_000  # in the covariances of all components
_FLAT_ROWS = 1e-10  # changes no estimate that exists, and keeps the others finite
_MAX_ALTERNATIONS = 2000
_PIVOT_FLOOR = 1e-13  # of a column's variance: any less is lost to rounding in the factorisation


class Gaussian(Distribution):
    """The normal distribution over numeric columns.

    Parameters
    ----------
    covariance_type : "full", "tied", "diag" or "spherical", default="full"
        "tied" is one full matrix shared by all the classes or components of a model.
    prior : "weak", "flat", GaussianPrior or NormalInverseWishartPrior, default="weak"
        "weak" adds a tenth of a row with the covariance that is typical within components.
        "flat" is maximum likelihood. A ``GaussianPrior`` is on the mean alone.

    Attributes
    ----------
    means_ : ndarray of shape (n_features_in_,)
    covariances_ : ndarray of shape (d, d), (d,) for "diag", or float for "spherical"
    posterior_ : list of frozen ``scipy.stats`` distributions
        Of each column's mean: Student's t, or under a ``GaussianPrior`` the normal distribution
        given the fitted covariance. Under a full covariance, it counts imputed cells as seen.
    """

    def __init__(self, covariance_type: str = "full", prior: Any = "weak") -> None:
        self.covariance_type = covariance_type
        self.prior = prior

    def _summarizes(self) -> bool:
        return True

    def _roles(self, names: Any, n_columns: int) -> Array:
        return np.full(n_columns, -1)

    def _bind(self, schema: Schema, n_components: int) -> Family:
        return GaussianFamily(schema, n_components, self.covariance_type, self.prior)

    @property
    def means_(self) -> Array:
        return self._fitted["means"][0]

    @property
    def covariances_(self) -> Array:
        covariance = self._fitted["covariances"][0]
        return covariance[0] if isinstance(self._family.kind, Spherical) else covariance  # type: ignore[attr-defined]

    @property
    def posterior_(self) -> list[Any]:
        family = GaussianFamily(self._schema, 1, **self._distribution.get_params(deep=False))
        return family.posterior(self._parameters)


class GaussianFamily(Family):
    """Every prior adds `prior_rows` rows and a scatter to each component's own.

    The scatter is ``prior_rows * parameters["typical"]``, unless the prior is conjugate.
    """

    fitting = False
    redundant: Any  # the columns that others determine, where holes would hide that
    fixed: frozenset[str] = frozenset()  # which of "means" and "covariances" `update` leaves

    def __init__(self, schema: Schema, n_components: int, covariance_type: str, prior: Any) -> None:
        super().__init__(schema, n_components)
        kind = COVARIANCES[check_choice(covariance_type, "covariance_type", COVARIANCES)]
        self.kind, self.prior = kind(n_components, max(len(schema.numeric), 1)), prior
        self.cost = self.kind.cost

    def _check_columns(self) -> None:
        schema, kind = self.schema, self.kind
        if len(schema.categorical):
            raise ValueError(
                f"A Gaussian needs numbers, but {schema.describe(schema.categorical)} of X holds "
                "categories. Independent() models both kinds."
            )
        if isinstance(kind, Full) and kind.d > MAX_FULL_COLUMNS:
            raise ValueError(
                f"X has {kind.d} numeric columns, but a full covariance is limited to "
                f'{MAX_FULL_COLUMNS}. Use covariance_type="diag", or reduce them first.'
            )
        if isinstance(kind, Full) and self.n_components * kind.d**2 > MAX_FULL_CELLS:
            raise ValueError(
                f"Full covariances are limited to {MAX_FULL_CELLS:,} entries in all, but "
                f"{self.n_components} over {kind.d} columns need more. Use "
                'covariance_type="diag", or reduce the columns first.'
            )

    def start(self, table: Table, weights: Array) -> Parameters:
        self._check_columns()
        kind, labels = self.kind, one_class(weights)
        summary = over_partitions(
            table,
            lambda: gaussian_summary.summarize(Diagonal(1, kind.d), table, labels),
            gaussian_summary.merge,
        )
        start = self._begin(summary)
        if isinstance(kind, Full) and summary["holes"].any():
            self.redundant = with_sample(
                table, labels, lambda rows, _: redundant_in_complete_rows(kind, rows)
            )
        return start

    def _begin(self, summary: Parameters) -> Parameters:
        kind, K = self.kind, self.n_components
        columns = gaussian_summary.describe(summary, self.schema)
        self.centre, self.variances, self.varies, complete = columns
        self.redundant = False
        self._resolve_prior()
        self.fitting = True
        self.closed_form = (complete or not isinstance(kind, Full)) and self.mean_precision is None
        variances = kind.shared(self.variances)[None].repeat(K, axis=0)
        deviations, logs = np.sqrt(variances), np.log(variances)
        self._units = {"means": deviations[0], "covariances": kind.outer(deviations[0])}
        return {
            "means": self.centre[None].repeat(K, axis=0),
            "covariances": kind.from_diagonal(variances),
            "typical": kind.from_diagonal(variances),
            "ridge": np.zeros(variances.shape),
            "collapsed": np.zeros(variances.shape, dtype=bool),
            "rows": np.zeros((K, 1 if isinstance(kind, Full) else kind.d)),
            "log_typical": logs.sum(axis=1),
            "factors": kind.from_diagonal(1 / deviations),
            "log_variances": logs,
        }

    def summarize(self, table: Table, labels: Labels) -> Parameters:
        self._check_columns()
        return gaussian_summary.summarize(self.kind, table, labels)

    def merge(self, one: Parameters, other: Parameters) -> Parameters:
        return gaussian_summary.merge(one, other)

    def widen(self, summary: Parameters, earlier: "GaussianFamily") -> Parameters:
        if self.kind.d == earlier.kind.d:
            return summary
        new = ~np.isin(self.schema.places, earlier.schema.places)  # these were all missing
        if isinstance(self.kind, Full):
            raise gaussian_summary.incomplete(self.schema, new)
        return {name: scatter(v, np.flatnonzero(~new), len(new), 1) for name, v in summary.items()}

    def conclude(self, summary: Parameters) -> Parameters:
        start, moments = self._begin(summary), gaussian_summary.moments_of(summary)
        moments.origin = np.where(moments.weight > 0, moments.origin, self.centre)
        parameters = self.update(self.adapt(start, moments), moments)
        if self.mean_precision is None:
            return parameters
        for _ in range(_MAX_ALTERNATIONS):  # the means and the covariances depend on each other
            before, parameters = parameters, self.update(parameters, moments)
            deviations = np.sqrt(self.kind.diagonal(parameters["covariances"]))
            if np.allclose(before["means"], parameters["means"], 1e-15, 1e-11 * deviations):
                return parameters
        raise NeedsRows("The prior on the means is so far from the data that no estimate settles.")

    def _resolve_prior(self) -> None:
        prior, kind = self.prior, self.kind
        self.prior_mean, self.mean_rows = self.centre, 0.0
        self.mean_precision: Array | None = None
        self.prior_scatter: Array | None = None
        self.weak = isinstance(prior, str) and prior == "weak"
        self.prior_rows = WEAK_ROWS if self.weak else _FLAT_ROWS
        self.prior_rows /= kind.n_components if isinstance(kind, Tied) else 1
        if isinstance(prior, GaussianPrior):
            self.prior_mean, self.mean_precision = prior.mean_and_precision(self.schema)
        elif isinstance(prior, NormalInverseWishartPrior):
            default = self.variances / self.n_components ** (2 / kind.d)
            self.prior_mean, self.mean_rows, *wishart = prior.resolve(
                self.schema, self.centre, default
            )
            self.prior_rows, self.prior_scatter = kind.conjugate(*wishart)  # type: ignore[arg-type]
        elif isinstance(prior, str) and prior in ("weak", "flat"):
            return
        else:
            raise ValueError(
                "prior must be 'weak', 'flat', a GaussianPrior or a NormalInverseWishartPrior, "
                f"not {prior!r}."
            )
        reach = np.minimum(1e70 * np.sqrt(self.variances), 1e152)
        if self.mean_precision is not None:
            reach = np.minimum(reach, 1e100 / np.sqrt(self.mean_precision + TINY))
        far = np.abs(self.prior_mean - self.centre) > reach
        if far.any():
            raise ValueError(
                f"The prior's mean is too far from the data to square in "
                f"{self.schema.describe(np.flatnonzero(far))}. State it in the units of X."
            )

    def read(self, table: Table) -> Cells:
        return Cells(table)

    def log_density(self, parameters: Parameters, data: Cells) -> Array:
        scores = self.kind.log_density(parameters, data)
        if self.fitting and self.prior_scatter is None and (ridge := parameters["ridge"]).any():
            # The ridge is noise added to every row, so EM must count its expected cost. That is
            # 0 once a redundant column's variance is the ridge's alone.
            factors = parameters["factors"].reshape(len(ridge), -1, ridge.shape[1])
            costs = np.square(factors * np.sqrt(ridge)[:, None]).sum(axis=1)
            scores -= 0.5 * (costs - (ridge > 0)).sum(axis=1, keepdims=True)
        return scores

    def statistics(self, parameters: Parameters, data: Cells, assignment: Assignment) -> Moments:
        if isinstance(assignment, Labels):
            return self.kind.labelled_moments(parameters, data, assignment)
        return self.kind.moments(parameters, data, assignment)

    def accurate(self, statistics: Moments) -> bool:
        spread, second = map(self.kind.diagonal, (statistics.scatter, statistics.second))
        return bool((spread >= 1e-4 * second).all())

    def _without_constants(self, moments: Moments) -> Moments:
        """Holes in a constant column would lend it the variance that it was last given."""
        if self.varies.all():
            return moments
        varies = self.kind.outer(self.varies)
        origin = np.where(self.varies, moments.origin, self.centre)
        return replace(
            moments,
            origin=origin,
            first=moments.first * self.varies,
            second=moments.second * varies,
        )

    def adapt(self, parameters: Parameters, statistics: Moments) -> Parameters:
        if "covariances" in self.fixed:
            return parameters
        in_force = parameters["typical"] if self.weak else None
        moments = self._without_constants(statistics)
        spread = measure_spread(self.kind, moments, self.variances, in_force, self.redundant)
        log_typical = np.log(self._whiten(spread.typical)[1]).sum(axis=1)
        return parameters | spread._asdict() | {"log_typical": log_typical}

    def _means(self, parameters: Parameters, moments: Moments) -> Array:
        """The new means, as deviations from the moments' origin."""
        if "means" in self.fixed:
            return parameters["means"] - moments.origin
        if self.mean_precision is None and not self.mean_rows:
            return moments.shift
        gap = self.prior_mean - moments.origin
        if self.mean_precision is None:
            rows = np.maximum(moments.weight + self.mean_rows, TINY)
            return (moments.first + self.mean_rows * gap) / rows
        # Not conjugate: maximise given the current covariance.
        kind, unit = self.kind, self._units["means"]
        precision = kind.precisions(parameters["factors"] * unit)
        precision *= kind.per_entry(moments.weight + _FLAT_ROWS)
        precision += kind.from_diagonal(self.mean_precision * unit * unit)
        pull = self.mean_precision * unit * (gap - moments.shift)
        return moments.shift + unit * kind.solve(precision, pull)

    def _added_scatter(self, parameters: Parameters, means: Array) -> Array:
        if self.prior_scatter is None:
            return self.prior_rows * parameters["typical"]
        return self.prior_scatter + self.mean_rows * self.kind.outer(means - self.prior_mean)

    def update(self, parameters: Parameters, statistics: Moments) -> Parameters:
        kind, moments = self.kind, self._without_constants(statistics)
        shift = self._means(parameters, moments)
        means = parameters["means"] if "means" in self.fixed else moments.origin + shift
        parameters = parameters | {"means": means, "rows": moments.weight}
        if "covariances" in self.fixed:
            return parameters
        rows = kind.per_entry(moments.weight)
        total = moments.scatter + self._added_scatter(parameters, means)
        if self.mean_rows or self.mean_precision is not None or "means" in self.fixed:
            total += rows * kind.outer(shift - moments.shift)
        if self.prior_scatter is None and parameters["ridge"].any():
            total += rows * kind.from_diagonal(parameters["ridge"])
        covariances = kind.pool(total) / (kind.pool(rows) + self.prior_rows)
        return self.refresh(parameters | {"covariances": covariances})[0]

    def _whiten(self, covariances: Array) -> tuple[Array, Array]:
        return self.kind.whiten(covariances, self._floors(covariances))

    def _floors(self, covariances: Array) -> Array:
        return _PIVOT_FLOOR * np.abs(self.kind.diagonal(covariances)) + TINY

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        covariances = self.kind.symmetric(parameters["covariances"])
        floors = self._floors(covariances)
        factors, pivots = self.kind.whiten(covariances, floors)
        derived = {"covariances": covariances, "factors": factors, "log_variances": np.log(pivots)}
        return parameters | derived, (pivots > floors).all(axis=1)

    def units(self) -> dict[str, Any]:
        return self._units

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        kind, rows = self.kind, following["rows"]
        shift, growth = ((following[n] - parameters[n]) / unit for n, unit in self._units.items())
        precisions = kind.precisions(parameters["factors"] * self._units["means"])
        if "covariances" not in self.fixed:
            growth *= kind.pool(kind.per_entry(rows)) + self.prior_rows
            growth += kind.pool(kind.per_entry(rows) * kind.outer(shift))
        return {
            "means": (rows + self.mean_rows) * kind.apply(precisions, shift),
            "covariances": 0.5 * kind.sandwich(precisions, growth),
        }

    def log_prior(self, parameters: Parameters) -> Array:
        means = parameters["means"]
        cost = np.zeros(len(means))
        if self.mean_precision is not None:
            cost += np.square(means - self.prior_mean) @ self.mean_precision
        if self.prior_scatter is not None or "covariances" not in self.fixed:
            products = self.kind.precisions(parameters["factors"] * self._units["means"])
            products *= self._added_scatter(parameters, means) / self._units["covariances"]
            cost += products.reshape(len(means), -1).sum(axis=1)
            cost += self.prior_rows * parameters["log_variances"].sum(axis=1)
            if self.prior_scatter is None:  # 0 at the typical covariance, whatever that is
                cost -= self.prior_rows * (parameters["log_typical"] + self.kind.d)
        return -0.5 * cost

    def collapsed(self, parameters: Parameters, *, avoidable: bool) -> Array:
        redundant = parameters["ridge"] > 0
        return (
            parameters["collapsed"] & ~redundant
            if avoidable
            else parameters["collapsed"] | redundant
        )

    def sample(
        self, parameters: Parameters, labels: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        numbers = rng.standard_normal((len(labels), self.kind.d))

        def colour(block: slice) -> None:
            own, noise = labels[block], numbers[block]
            for k in np.flatnonzero(np.bincount(own)):
                rows = np.flatnonzero(own == k)
                deviations = self.kind.colour(parameters["factors"][k], noise.take(rows, axis=0))
                noise[rows] = deviations + parameters["means"][k]

        map_blocks(colour, split_rows(len(labels), self.kind.d, self.n_components * self.kind.d))
        return numbers, np.empty((len(labels), 0), np.intp)

    def impute(self, parameters: Parameters, data: Cells, posterior: Array) -> tuple[Array, Array]:
        rows, columns = data.holes.T
        expected = parameters["means"].T[columns] + self.kind.fills(parameters, data)
        numbers = data.columns.T.copy()
        numbers[rows, columns] = (expected * posterior.T[rows]).sum(axis=1)
        return numbers, np.empty((len(numbers), 0), np.intp)

    def n_parameters(self, parameters: Parameters) -> int:
        counts = {"means": self.n_components * self.kind.d, "covariances": self.kind.n_parameters()}
        return sum(count for name, count in counts.items() if name not in self.fixed)

    def embed(self, table: Table) -> Array:
        variances = self.kind.shared(self.variances * self.varies)
        scores = (table.numbers() - self.centre)[:, self.varies] / np.sqrt(variances[self.varies])
        np.copyto(scores, 0, where=~np.isfinite(scores))
        return scores.T

    def location(self, parameters: Parameters) -> Array:
        return parameters["means"]

    def linear(self, parameters: Parameters) -> tuple[Array, Array, list[str]]:
        """Weights on the columns, then on their products unless those cancel between classes."""
        kind, means, names = self.kind, parameters["means"], self.schema.all_names()
        precisions = kind.precisions(parameters["factors"])
        slopes = kind.apply(precisions, means)
        log_volumes = (parameters["log_variances"] + np.log(2 * np.pi) + slopes * means).sum(axis=1)
        if isinstance(kind, Tied):
            return slopes, -0.5 * log_volumes, names
        first = second = np.arange(kind.d)
        if isinstance(kind, Full):
            first, second = np.triu_indices(kind.d)
            precisions = precisions[:, first, second]
        products = [
            f"{names[a]}^2" if a == b else f"{names[a]} {names[b]}" for a, b in zip(first, second)
        ]
        weights = np.hstack([slopes, precisions * np.where(first == second, -0.5, -1)])
        return weights, -0.5 * log_volumes, names + products

    def posterior(self, parameters: Parameters) -> list[Any]:
        """The distribution of each mean, for one component."""
        kind, prior, d = self.kind, self.prior, self.kind.d
        means, rows = parameters["means"][0], parameters["rows"][0] * np.ones(d)
        if isinstance(prior, GaussianPrior):
            precision = kind.precisions(parameters["factors"]) * kind.per_entry(parameters["rows"])
            precision += kind.from_diagonal(prior.mean_and_precision(self.schema)[1])
            variances = kind.diagonal(kind.precisions(self._whiten(precision)[0]))[0]
            return list(map(stats.norm, means, np.sqrt(variances)))
        # The mode divides each variance's sum of squares by more than its degrees of freedom.
        shared = d if isinstance(kind, Spherical) else 1
        divisor = np.full(d, rows.sum()) if shared > 1 else rows
        if isinstance(prior, NormalInverseWishartPrior):
            _, mean_rows, dof, scale = prior.resolve(self.schema, means, np.ones(d))
            rows, freedom = rows + mean_rows, divisor + dof - (d - 1) * isinstance(kind, Full)
            divisor = divisor + shared * kind.conjugate(dof, scale)[0]
        else:
            freedom = divisor - shared
        require_proper(freedom)
        squares = kind.diagonal(parameters["covariances"])[0] * divisor
        return list(map(stats.t, freedom, means, np.sqrt(squares / (freedom * rows))))
