"""Fitted models of the form ``p(x) = sum_k weight_k * p(x | k)``, and distributions as such."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import DensityMixin, clone
from sklearn.exceptions import ConvergenceWarning

from .._core.base import Estimator, atomic_fit
from .._core.blocks import map_blocks
from .._core.checks import check_count, check_generator
from .._core.em import maximize
from .._core.reading import Input
from .._core.schema import Schema
from .._core.table import Table
from .._core.targets import Labels, positive_rows, read_weights
from .._core.typing import Array, Parameters
from .._core.writing import filled_copy, new_table
from .family import Family
from .mixing import Mixing, estimate, log_joint, log_odds, normalize


class DensityModel(Estimator):
    """What distributions (K = 1), Bayes classifiers and mixtures do once they are fitted."""

    _parameters: Parameters  # the components', and their "weights"
    _distribution: "Distribution"  # unfitted: what kind of components they are

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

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
        table = data.table(schema)
        numbers = np.empty((len(table), len(schema.numeric)))
        codes = np.empty_like(table.codes)

        def fill(rows: slice) -> None:
            block = family.read(table[rows])
            posterior = normalize(log_odds(family, self._parameters, block))
            numbers[rows], codes[rows] = family.impute(self._parameters, block, posterior)

        map_blocks(fill, table.blocks(family.n_components))
        return filled_copy(data, table, numbers, codes)

    def _draw(self, n_samples: int, random_state: Any) -> tuple[Any, Array]:
        """Independent rows, and the component of each."""
        family, rng = self._family, check_generator(random_state)
        size = check_count(n_samples, "n_samples")
        labels = rng.choice(family.n_components, size, p=self._parameters["weights"])
        return new_table(family.schema, *family.sample(self._parameters, labels, rng)), labels


class ComponentModel(DensityModel):
    """A model with a label: Bayes' rule gives its posterior."""

    @property
    def components_(self) -> list["Distribution"]:
        """Each class or component as a fitted distribution."""
        weights = self._fitted["weights"]
        names = ("_columns", "_distribution", "n_features_in_", "feature_names_in_")
        shared = {name: value for name, value in vars(self).items() if name in names}
        components = []
        for k in range(len(weights)):
            own = {name: values[k : k + 1].copy() for name, values in self._parameters.items()}
            components.append(clone(self._distribution))
            vars(components[k]).update(shared, _parameters=own | {"weights": np.ones(1)})
        return components

    def _likeliest(self, X: Any) -> Array:
        return self._per_row(X, lambda *arguments: log_odds(*arguments).argmax(axis=0))

    def predict_proba(self, X: Any) -> Array:
        """The posterior of the label, of shape (n_samples, n_classes or n_components)."""
        return self._per_row(X, lambda *arguments: normalize(log_odds(*arguments)))


class MeanDensityScore(DensityMixin):
    score_samples: Callable[[Any], Array]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows. ``y`` is ignored."""
        scores = self.score_samples(X)
        keep, weights = positive_rows(read_weights(sample_weight, len(scores)))
        return float(np.average(scores if keep is None else scores[keep], weights=weights))


class Distribution(MeanDensityScore, DensityModel):
    """A density estimator, and a component for classifiers and mixtures.

    A new one defines its parameters and `_bind`, which returns its `Family`.
    """

    def _bind(self, schema: Schema, n_components: int) -> Family:
        raise NotImplementedError

    def _categorical(self, X: Input) -> Any:
        """The columns to read as categories whatever their dtype: True for all, or a selector."""
        return None

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the distribution to the rows of ``X``, which may have missing cells.

        ``y`` is ignored. A ``sample_weight`` of w counts as w copies of the row.
        """
        data = self._open(X, reset=True)
        keep, weights = positive_rows(read_weights(sample_weight, data.n_rows))
        table: Table = self._fit_table(data, self._categorical(data), keep)
        self._distribution = clone(self)
        family = self._bind(table.schema, 1)
        labels = Labels(np.zeros(len(table), np.uint32), weights)
        parameters = estimate(family, family.start(table, weights), table, labels)
        self._parameters = parameters | {"weights": np.ones(1)}
        if not family.closed_form:
            run = maximize(Mixing(family, table, weights), self._parameters, 1e-10, 2000)
            self._parameters = run.parameters
            if not run.converged:
                message = "EM did not converge: the observed cells say little about the rest."
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Independent rows, in the container and with the levels that ``fit`` saw."""
        return self._draw(n_samples, random_state)[0]
