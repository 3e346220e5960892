"""Fitted models of the form ``p(x) = sum_k weight_k * p(x | k)``, and distributions as such."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.utils import InputTags

from .._core.base import Estimator, atomic_fit
from .._core.blocks import map_blocks
from .._core.checks import check_count, check_generator
from .._core.reading import Input
from .._core.schema import Schema
from .._core.table import Table
from .._core.targets import Labels, positive_rows, read_weights
from .._core.typing import Array, Parameters
from .._core.writing import filled_copy, new_table
from .family import Family
from .mixing import Mixing, fit_labelled, log_joint, log_odds, normalize


class Component(BaseEstimator):
    """Settings for the classes, clusters or states of a model."""

    def _bind(self, schema: Schema, n_components: int) -> Family:
        raise NotImplementedError

    def _roles(self, names: list[Any] | None, n_columns: int) -> Array:
        """How to read each column: 1 as categories, -1 as numbers, 0 by its dtype."""
        return np.zeros(n_columns, dtype=int)

    def _describe_input(self, tags: Any) -> None:
        """Set scikit-learn's input tags."""

    def _resolve(self, schema: Schema) -> "Component":
        """The settings that these stand for, once the columns are known."""
        return self

    def _as_fitted(self, schema: Schema, parameters: Parameters) -> Any:
        """A fitted copy, given the parameters of one component."""
        model = clone(self)
        model._columns, model.n_features_in_ = dict(vars(schema)), schema.n_columns
        if schema.names is not None and all(isinstance(name, str) for name in schema.names):
            model.feature_names_in_ = np.array(schema.names, dtype=object)
        model._distribution = clone(model._component())._resolve(schema)
        model._parameters = parameters | {"weights": np.ones(1)}
        return model


class DensityModel(Estimator):
    """What distributions (K = 1), Bayes classifiers and latent models do once they are fitted."""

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

    def _fit_columns(self, X: Input, keep: Array | None) -> Table:
        component = clone(self._component())
        roles = component._roles(X.names, X.n_columns)
        table = self._fit_table(X, True if roles.min() > 0 else roles > 0, keep, roles < 0)
        self._distribution = component._resolve(table.schema)
        return table

    @property
    def _fitted(self) -> Parameters:
        self._schema  # noqa: B018 (raises before fit)
        return self._parameters

    @property
    def _family(self) -> Family:
        schema = self._schema
        return self._distribution._bind(schema, len(self._parameters["weights"]))

    def _per_row(self, X: Any, function: Callable[[Family, Parameters, Any], Array]) -> Array:
        """Join ``function(family, parameters, data).T`` over blocks of rows."""
        table, family = self._table(X), self._family
        blocks = table.blocks(family.n_components)

        def compute(rows: slice) -> Array:
            return function(family, self._parameters, family.read(table[rows])).T

        if len(blocks) == 1:
            return np.ascontiguousarray(compute(blocks[0]))
        first = compute(slice(0, 1))
        out = np.empty((len(table), *first.shape[1:]), first.dtype)
        map_blocks(lambda rows: np.copyto(out[rows], compute(rows)), blocks)
        return out

    def score_samples(self, X: Any) -> Array:
        """``log p(x)`` for each row, of shape (n_samples,). Missing cells are integrated out."""

        def log_total(*arguments: Any) -> Array:
            scores = log_joint(*arguments)
            return scores[0] if len(scores) == 1 else logsumexp(scores, axis=0)

        return self._per_row(X, log_total)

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
        size = check_count(n_samples, "n_samples")
        labels = rng.choice(family.n_components, size, p=self._parameters["weights"])
        return new_table(family.schema, *family.sample(self._parameters, labels, rng)), labels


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
        return self._per_row(X, lambda *arguments: log_odds(*arguments).argmax(axis=0))

    def predict_proba(self, X: Any) -> Array:
        """The posterior of the label, of shape (n_samples, n_classes or n_components)."""
        return self._per_row(X, lambda *arguments: normalize(log_odds(*arguments)))


class MeanDensityScore(DensityMixin):
    score_samples: Callable[[Any], Array]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Its weighted sum over the rows, and their total weight."""
        scores = self.score_samples(X)
        keep, weights = positive_rows(read_weights(sample_weight, len(scores)))
        return float((weights * (scores if keep is None else scores[keep])).sum()), float(
            weights.sum()
        )


class Distribution(MeanDensityScore, DensityModel, Component):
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
        data = self._open(X, reset=True)
        keep, weights = positive_rows(read_weights(sample_weight, data.n_rows))
        table = self._fit_columns(data, keep)
        model = Mixing(self._distribution._bind(table.schema, 1), table, weights)
        labels = Labels(np.zeros(len(table), np.uint32), weights)
        self._parameters = fit_labelled(model, labels, np.ones(1)).parameters
        return self

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Independent rows, in the container and with the levels that ``fit`` saw."""
        return self._draw(n_samples, random_state)[0]
