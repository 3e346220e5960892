"""Bayes' rule with an observed label."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin

from .._core.base import atomic_fit
from .._core.checks import check_probabilities
from .._core.targets import read_labels
from .._core.typing import Array
from ..distributions.base import ComponentModel, Distribution
from ..distributions.mixing import estimate, log_joint, log_odds, log_weights
from ..priors import BetaPrior, DirichletPrior


class BayesClassifier(ClassifierMixin, ComponentModel):
    """One copy of `_component()` per class."""

    class_prior: Any

    def _component(self) -> Distribution:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Cells may be missing.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        data = self._open(X, reset=True)
        self.classes_, labels, keep = read_labels(y, sample_weight, data.n_rows)
        self.class_count_ = np.bincount(*labels)
        weights = _class_probabilities(self.class_prior, self.class_count_)
        self._distribution = self._component()
        table = self._fit_table(data, self._distribution._categorical(data), keep)
        family = self._distribution._bind(table.schema, len(self.classes_))
        start = family.start(table, labels.weights)
        self._parameters = estimate(family, start, table, labels) | {"weights": weights}
        return self

    @property
    def class_log_prior_(self) -> Array:
        return log_weights(self._fitted)

    def predict(self, X: Any) -> Array:
        """The likeliest class, of shape (n_samples,)."""
        best = self._likeliest(X)
        return self.classes_.take(best)

    def predict_log_proba(self, X: Any) -> Array:
        """Log class probabilities, of shape (n_samples, n_classes)."""
        return self._per_row(X, lambda *arguments: log_softmax(log_odds(*arguments), axis=0))

    def predict_joint_log_proba(self, X: Any) -> Array:
        """``log p(x, class)``, of shape (n_samples, n_classes)."""
        return self._per_row(X, log_joint)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Array]:
        """Independent rows ``(X, y)``, in the container and with the levels that ``fit`` saw."""
        X, labels = self._draw(n_samples, random_state)
        return X, self.classes_.take(labels)

    def as_linear(self) -> tuple[Array, Array, Array]:
        """The model as a logistic regression on the sufficient statistics.

        Returns
        -------
        coef : ndarray of shape (1, n_statistics) or (n_classes, n_statistics)
            With two classes, the weights of the second one's log odds.
        intercept : ndarray of shape (1,) or (n_classes,)
        names : ndarray of shape (n_statistics,)
            ``"city=Oslo"`` is the indicator of that level. A missing cell has no indicator.
        """
        coef, intercept, names = self._family.linear(self._parameters)
        intercept = intercept + self.class_log_prior_
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        return coef, intercept, np.array(names, dtype=object)


def _class_probabilities(prior: Any, counts: Array) -> Array:
    if isinstance(prior, BetaPrior | DirichletPrior):
        counts = counts + prior.pseudo_counts(len(counts))
    elif prior is not None:
        return check_probabilities(prior, "class_prior", len(counts), "class")
    return counts / counts.sum()
