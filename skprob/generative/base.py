"""Bayes' rule with an observed label."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin

from .._core.base import atomic_fit
from .._core.checks import check_probabilities
from .._core.targets import read_labels
from .._core.typing import Array, Parameters
from ..distributions.base import ComponentModel
from ..distributions.mixing import Mixing, fit_labelled, log_joint, log_odds, log_weights
from ..priors import BetaPrior, DirichletPrior


class BayesClassifier(ClassifierMixin, ComponentModel):
    """One copy of `_component()` per class."""

    class_prior: Any

    def _unknown_label(self) -> Any:
        return None

    def _generator(self) -> np.random.Generator | None:
        """For the search inside any mixture that has no ``random_state`` of its own."""
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Distributions over counts fit the checks' Gaussian blobs badly.
        tags.classifier_tags.poor_score = tags.input_tags.positive_only
        return tags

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
        unlabeled = self._unknown_label()
        self.classes_, labels, keep = read_labels(y, sample_weight, data.n_rows, None, unlabeled)
        K = len(self.classes_)
        self.class_count_ = np.bincount(*labels)[:K]
        given, pseudo_counts = _read_class_prior(self.class_prior, K)
        table = self._fit_columns(data, keep)
        family = self._distribution._bind(table.schema, K)
        # A class with no prior probability is never predicted, but its rows must still fit it.
        fixed = given if all(values.all() for values in given.values()) else {}
        model = Mixing(
            family,
            table,
            labels.weights,
            fixed=fixed,
            known=labels.codes,
            pseudo_counts=pseudo_counts,
        )
        counts = self.class_count_ + pseudo_counts
        run = fit_labelled(
            model, labels, fixed.get("weights", counts / counts.sum()), self._generator()
        )
        self._parameters = run.parameters | given
        self.converged_, self.objective_history_ = run.converged, run.history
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
            ``"age"``, ``"age^2"``, the level indicator ``"city=Oslo"``, or a product of two of
            these such as ``"age height"``. The log odds are those of rows without missing numbers.
        """
        coef, intercept, names = self._family.linear(self._parameters)
        if np.isinf(coef).any():
            raise ValueError("Some weights are infinite, because there is no smoothing.")
        intercept = intercept + self.class_log_prior_
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        return coef, intercept, np.array(names, dtype=object)


def _read_class_prior(prior: Any, n_classes: int) -> tuple[Parameters, Any]:
    """The class probabilities if they are given, and the rows to add to each class."""
    if prior is None:
        return {}, 0.0
    if isinstance(prior, BetaPrior | DirichletPrior):
        return {}, prior.pseudo_counts(n_classes)
    return {"weights": check_probabilities(prior, "class_prior", n_classes, "class")}, 0.0
