"""Fitted models of the form ``p(x) = sum_k weight_k * p(x | k)``, and distributions as such."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.utils import InputTags
from sklearn.utils.metaestimators import available_if

from .._core.base import Estimator, atomic_fit, row_by_row
from .._core.batches import NeedsRows, Request, Rows, Survey, scatter
from .._core.blocks import map_blocks
from .._core.checks import check_count, check_generator
from .._core.incremental import Incremental
from .._core.limits import check_parameters
from .._core.odds import best, log_total, normalize
from .._core.reading import Input
from .._core.schema import Schema
from .._core.scores import sum_over_rows
from .._core.shards import over_partitions, refuse_lazy
from .._core.table import Table
from .._core.targets import positive_rows, read_weights
from .._core.typing import Array, Parameters
from .._core.writing import filled_copy, new_table, require_observed
from .family import Family
from .mixing import Mixing, fit_labelled, log_joint, log_odds

_OTHER_MODEL = (
    "The earlier batches were summarised for another distribution: its parameters have changed, or "
    "a column that was all missing now holds numbers."
)


@cache
def _parameter_names(kind: type) -> list[str]:
    return list(signature(kind).parameters)


class Component(BaseEstimator):
    """Settings for the classes, clusters or states of a model."""

    def _bind(self, schema: Schema, n_components: int) -> Family:
        raise NotImplementedError

    def _summarizes(self) -> bool:
        """Whether the family has `Family.summarize`."""
        return False

    def _roles(self, names: list[Any] | None, n_columns: int) -> Array:
        """How to read each column: 1 as categories, -1 as numbers, 0 by its dtype."""
        return np.zeros(n_columns, dtype=int)

    def _describe_input(self, tags: Any) -> None:
        """Set scikit-learn's input tags."""

    def _settings(self) -> Self:
        """As `clone`, which inspects the constructor at each call: too slow for small fits."""
        names = _parameter_names(type(self))  # type: ignore[arg-type]
        return type(self)(**{name: clone(getattr(self, name), safe=False) for name in names})

    def _resolve(self, schema: Schema) -> "Component":
        """The settings that these stand for, once the columns are known."""
        return self

    def _as_fitted(self, schema: Schema, parameters: Parameters) -> Any:
        """A fitted copy, given the parameters of one component."""
        model = clone(self)
        model._columns, model.n_features_in_ = schema.plain(), schema.n_columns
        if schema.names is not None and all(isinstance(name, str) for name in schema.names):
            model.feature_names_in_ = np.array(schema.names, dtype=object)
        model._distribution = model._component()._settings()._resolve(schema)
        model._parameters = parameters | {"weights": np.ones(1)}
        return model


class DensityModel(Estimator):
    """What distributions (K = 1), Bayes classifiers and latent models do once they are fitted."""

    _ignores_blanks = True
    _parameters: Parameters  # the components', and their "weights"
    _distribution: Any  # `_component()` as it was at the fit

    def _component(self) -> Component:
        raise NotImplementedError

    def _accepts_sparse(self) -> bool:
        tags = InputTags()
        self._component()._describe_input(tags)
        return tags.sparse

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        self._component()._describe_input(tags.input_tags)
        return tags

    def _request(self, names: list[Any] | None, n_columns: int) -> Request:
        roles = self._component()._roles(names, n_columns)
        return Request(True if roles.min() > 0 else roles > 0, roles < 0)

    def _resolve_distribution(self, schema: Schema) -> None:
        self._distribution = self._component()._settings()._resolve(schema)

    def _fit_columns(self, X: Input, keep: Array | None) -> Table:
        request = self._request(X.names, X.n_columns)
        table = self._fit_table(X, request.categorical, keep, request.numeric)
        self._resolve_distribution(table.schema)
        return table

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        rows = super()._read_rows(X, y, sample_weight)
        self._resolve_distribution(rows.table.schema)
        return rows

    @property
    def _fitted(self) -> Parameters:
        self._schema  # noqa: B018 (raises before fit)
        return self._parameters

    @property
    def _family(self) -> Family:
        schema, K = self._schema, len(self._parameters["weights"])
        settings, family = schema.derived.get(K) or (None, None)
        if family is None or settings is not self._distribution:
            family = self._distribution._bind(schema, K)
            schema.derived[K] = self._distribution, family
        return family

    def _per_row(self, X: Any, function: Callable[[Family, Parameters, Any], Array]) -> Array:
        """Join ``function(family, parameters, data).T`` over blocks of rows."""
        table, family, parameters = self._table(X), self._family, self._parameters
        return table.per_row(
            lambda part: function(family, parameters, family.read(part)), family.n_components
        )

    @row_by_row
    def score_samples(self, X: Any) -> Array:
        """``log p(x)`` for each row, of shape (n_samples,). Missing cells are integrated out."""
        return self._per_row(X, lambda *arguments: log_total(log_joint(*arguments)))

    def impute(self, X: Any) -> Any:
        """A copy of ``X`` with missing numbers set to their mean, given the rest of the row,
        and missing categories to their likeliest level."""
        schema, family = self._schema, self._family
        data = self._open(X, reset=False)

        def posterior(_: slice, block: Any) -> Array:
            return normalize(log_odds(family, self._parameters, block))

        return self._filled(data, data.table(schema), posterior)

    def _filled(self, X: Input, table: Table, posterior: Callable[[slice, Any], Array]) -> Any:
        family = self._family

        def fill(rows: slice) -> list[tuple[Any, Array]]:
            block = family.read(table[rows])
            return [family.impute(self._parameters, block, posterior(rows, block))]

        numbers, codes = zip(*map_blocks(fill, table.blocks(family.n_components)))
        if table.is_sparse:
            return sparse.vstack(numbers, format="csr")
        return filled_copy(X, table, np.concatenate(numbers), np.concatenate(codes))

    def _draw(self, n_samples: int, random_state: Any) -> tuple[Any, Array]:
        """Independent rows, and the component of each."""
        family, rng = self._family, check_generator(random_state)
        require_observed(family.schema)
        size = check_count(n_samples, "n_samples")
        labels = rng.choice(family.n_components, size, p=self._parameters["weights"])
        return new_table(family.schema, *family.sample(self._parameters, labels, rng)), labels


def has_summary(model: Any) -> bool:
    try:
        component = model._component()
    except ValueError:  # left for fit to report
        return True
    if not component._summarizes():
        raise AttributeError(f"{component!r} has no closed form, and so no partial_fit.")
    return True


class LabelledModel(Incremental, DensityModel):
    """The label of each training row is seen, so statistics often say all there is to know."""

    def _family_for(self, schema: Schema, classes: Array) -> Family:
        check_parameters(len(classes), schema)
        return self._distribution._bind(schema, max(len(classes), 1))

    def _summarize(self, rows: Rows, earlier: Survey | None) -> dict[str, Any]:
        before = earlier and self._family_for(earlier.schema, earlier.classes)
        self._resolve_distribution(rows.table.schema)
        family = self._family_for(rows.table.schema, rows.classes)
        try:
            sums, totals = _measure(family, rows)
            if earlier is not None:
                known, K = self._seen["summary"], family.n_components
                places = earlier.class_places(rows.classes)
                if type(before) is not type(family):
                    raise NeedsRows(_OTHER_MODEL)
                old = family.widen(known["sums"], before)
                old = {name: scatter(values, places, K) for name, values in old.items()}
                if any(name not in sums or v.shape != sums[name].shape for name, v in old.items()):
                    raise NeedsRows(_OTHER_MODEL)
                sums, totals = family.merge(old, sums), totals + scatter(known["totals"], places, K)
        except NeedsRows as reason:
            raise ValueError(f"{reason} Use fit, which also takes Dask input.") from None
        return {"sums": sums, "totals": totals}

    def _conclude(self, schema: Schema, summary: dict[str, Any]) -> None:
        family = self._distribution._bind(schema, len(summary["totals"]))
        self._parameters = family.conclude(summary["sums"]) | {"weights": np.ones(1)}

    def _fit_in_one_pass(self, rows: Rows) -> Family | None:
        """Fit from statistics if they are enough. If not, return the family to fit by EM."""
        family = self._family_for(rows.table.schema, rows.classes)
        if not self._distribution._summarizes():
            return family
        try:
            summary = dict(zip(("sums", "totals"), _measure(family, rows)))
            self._conclude(rows.table.schema, summary)
        except NeedsRows:
            family.closed_form = False
            return family
        self._remember(rows, summary)
        return None


def _measure(family: Family, rows: Rows) -> tuple[Parameters, Array]:
    table, labels = rows.table, rows.labels
    totals = labels.totals(family.n_components)
    if len(totals) > family.n_components:
        raise NeedsRows("y has unlabelled rows, which can only be used over several passes.")
    return over_partitions(table, lambda: family.summarize(table, labels), family.merge), totals


class ComponentModel(DensityModel):
    """A model with a label: Bayes' rule gives its posterior."""

    @property
    def components_(self) -> list[Any]:
        """Each class or component as a fitted distribution."""
        schema, stacked = self._schema, self._parameters.items()
        return [
            self._distribution._as_fitted(
                schema, {name: v[k : k + 1].copy() for name, v in stacked}
            )
            for k in range(len(self._parameters["weights"]))
        ]

    def _likeliest(self, X: Any) -> Array:
        return self._per_row(X, lambda *arguments: best(log_odds(*arguments)))

    @row_by_row
    def predict_proba(self, X: Any) -> Array:
        """The posterior of the label, of shape (n_samples, n_classes or n_components)."""
        return self._per_row(X, lambda *arguments: normalize(log_odds(*arguments)))


class MeanDensityScore(DensityMixin):
    score_samples: Callable[[Any], Array]
    _rows_depend = False  # on each other, so that partitions cannot be scored alone

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Its weighted sum over the rows, and their total weight."""

        def terms(X: Any, _: None, sample_weight: Any) -> tuple[float, float]:
            scores = self.score_samples(X)
            keep, weights = positive_rows(read_weights(sample_weight, len(scores)))
            total = (weights * (scores if keep is None else scores[keep])).sum()
            return float(total), float(weights.sum())

        if self._rows_depend:
            refuse_lazy(X, "X")
        return sum_over_rows(terms, X, None, sample_weight)


class Distribution(MeanDensityScore, LabelledModel, Component):
    """A density estimator, and a component for classifiers and mixtures.

    A new one defines its parameters and `_bind`, which returns its `Family`.
    """

    def _component(self) -> Component:
        return self

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the distribution to the rows of ``X``, which may have missing cells.

        ``y`` is ignored. A ``sample_weight`` of w counts as w copies of the row.
        """
        rows = self._read_rows(X, None, sample_weight)
        if (family := self._fit_in_one_pass(rows)) is not None:
            model = Mixing(family, rows.table, rows.labels.weights)
            self._parameters = fit_labelled(model, rows.labels, np.ones(1)).parameters
        return self

    @available_if(has_summary)
    @atomic_fit
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one ``fit`` to all the rows so far."""
        return self._partial_fit(X, None, sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Independent rows, in the container and with the levels that ``fit`` saw."""
        return self._draw(n_samples, random_state)[0]
