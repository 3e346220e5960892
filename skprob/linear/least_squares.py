"""Classification by regressing coded labels on the columns."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._core.base import atomic_fit
from .._core.checks import check_choice, check_number
from .._core.schema import Schema
from .._core.targets import read_labels
from .._core.typing import Array
from ..priors import GaussianPrior
from .base import LinearClassifier
from .scatter import Scatter, measure_scatter


def _has_probabilities(model: "LeastSquaresClassifier") -> bool:
    # Outputs fitted under one coding do not become log odds by changing the parameter.
    if "one_hot" in (model.coding, getattr(model, "_fitted_coding", None)):
        raise AttributeError('The outputs of coding="one_hot" are not probabilities.')
    return True


class LeastSquaresClassifier(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier):
    """Least squares on coded labels: Fisher's linear discriminant, or 1-of-K regression.

    Parameters
    ----------
    coding : {"fisher", "one_hot"}, default="fisher"
        "fisher" codes two classes as N/n1 and -N/n2, and more by optimal scoring. Its outputs
        are the log odds of linear discriminant analysis, with the class frequencies as priors
        and the covariance ``(within-class scatter + alpha * prior precision) / n``. If that is
        singular, 1e-6 of each column's total variance is added to its diagonal.

        "one_hot" regresses each class's indicator on ``X`` (+1 and -1 for two classes), taking
        the smallest weights if several fit equally well. It has no ``predict_proba``.
    prior : "gaussian", "flat" or GaussianPrior, default="gaussian"
        The prior on each row of ``coef_``.
    alpha : float, default=0.0
        Multiplies the prior's precision, as in ridge regression.
    categorical_features : "from_dtype", or names, positions or mask, default="from_dtype"
        Columns that are categories, besides the string, categorical and boolean ones.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_weights) or (n_classes, n_weights)
        In the units of ``X``, and named by ``coef_names_``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    means_ : ndarray of shape (n_classes, n_weights)
    scalings_ : ndarray of shape (n_weights, n_directions)
        Fisher's directions, best first: one per dimension that the class means span.
    explained_variance_ratio_ : ndarray of shape (n_directions,)
        Each direction's share of the variance between classes.
    converged_ : bool
        False, with a warning, only if the iterations used beyond 4096 weights fell short.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skprob import LeastSquaresClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LeastSquaresClassifier().fit(X, y)
    >>> model.score(X, y)
    0.98
    >>> model.transform(X).shape
    (150, 2)
    """

    def __init__(
        self,
        coding: str = "fisher",
        *,
        prior: Any = "gaussian",
        alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.coding = coding
        self.prior = prior
        self.alpha = alpha
        self.categorical_features = categorical_features

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        self._fitted_coding = check_choice(self.coding, "coding", ("fisher", "one_hot"))
        alpha = check_number(self.alpha, "alpha")
        data = self._open(X, reset=True)
        self.classes_, labels, keep = read_labels(y, sample_weight, data.n_rows)
        table = self._fit_table(data, self.categorical_features, keep)
        layout = self._fit_layout(table, labels.weights)
        mean, precision = _gaussian(self.prior, table.schema)
        ridge = alpha * precision[layout.column]
        prior_mean = np.where(ridge > 0, mean[layout.column], 0.0)
        scatter = measure_scatter(table, layout, labels, len(self.classes_))

        # One solve gives each class's discriminant and, in the last row, the prior mean's pull.
        rhs = np.vstack([scatter.totals.sum() * scatter.deviations, ridge * prior_mean])
        solution, converged = scatter.solve_within(ridge, rhs)
        discriminants, pull = solution[:-1], solution[-1]
        if self.coding == "fisher":
            coef, at_mean = _log_odds(scatter, discriminants, pull)
        else:
            coef, at_mean, regressed = _regression(scatter, ridge, prior_mean)
            converged &= regressed
        self.coef_ = np.where(scatter.varying, coef, prior_mean)
        self.intercept_ = at_mean - self.coef_ @ scatter.mean
        self.means_ = scatter.mean + scatter.deviations
        self.scalings_, self.explained_variance_ratio_ = _directions(scatter, discriminants)
        self._score_offsets = -scatter.mean @ self.scalings_
        self._n_features_out = len(self._score_offsets)
        self.converged_ = converged
        if not converged:
            warnings.warn(
                "Conjugate gradients did not converge, because columns of X nearly repeat "
                "others. Raise alpha.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def transform(self, X: Any) -> Array:
        """Project on Fisher's directions, whatever the coding.

        Scores have mean 0 in training and unit variance under the pooled covariance. On each
        direction, the first class whose mean is not 0 has a negative mean.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_directions)
        """
        table = self._table(X)
        offsets = self._score_offsets
        return self._outputs(table, self.scalings_.T, offsets, np.asarray, len(offsets))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=False)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Log class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=True)


def _gaussian(prior: Any, schema: Schema) -> tuple[Array, Array]:
    """The prior's mean and precision for each input column."""
    if isinstance(prior, str) and prior in ("gaussian", "flat"):
        prior = GaussianPrior(scale=1 if prior == "gaussian" else np.inf)
    if not isinstance(prior, GaussianPrior):
        raise ValueError(
            f"prior must be 'gaussian', 'flat' or a GaussianPrior, not {prior!r}. "
            "MAPLogisticRegression takes the other priors on weights."
        )
    return prior.mean_and_precision(schema)


def _log_odds(scatter: Scatter, discriminants: Array, pull: Array) -> tuple[Array, Array]:
    """The weights of linear discriminant analysis, and its outputs at the mean row."""
    log_shares = np.log(scatter.totals / scatter.totals.sum())
    if len(discriminants) == 2:
        coef = np.diff(discriminants, axis=0) + pull
        return coef, np.diff(log_shares) - coef @ scatter.deviations.mean(axis=0)
    distances = np.einsum("kj,kj->k", discriminants, scatter.deviations)
    return discriminants + pull, log_shares - distances / 2


def _regression(scatter: Scatter, ridge: Array, prior_mean: Array) -> tuple[Array, Array, bool]:
    """The weights of 1-of-K regression, its outputs at the mean row, and whether it converged."""
    totals = scatter.totals
    targets = np.array([[-1.0, 1.0]]) if len(totals) == 2 else np.eye(len(totals))
    rhs = (targets * totals) @ scatter.deviations + ridge * prior_mean
    coef, converged = scatter.solve_total(ridge, rhs)
    return coef, targets @ totals / totals.sum(), converged


def _directions(scatter: Scatter, discriminants: Array) -> tuple[Array, Array]:
    """Fisher's directions and their shares, from the K by K eigenproblem of optimal scoring."""
    roots = np.sqrt(scatter.totals / scatter.totals.sum())[:, None]
    between = (roots * discriminants) @ (roots * scatter.deviations).T
    values, scores = np.linalg.eigh((between + between.T) / 2)
    # Variances are in units of the pooled one, so the absolute bound too is free of units.
    rank = int(np.count_nonzero(values[1:] > max(1e-12 * values[-1], 1e-26)))
    if not rank:  # the class means coincide
        return np.zeros((discriminants.shape[1], 1)), np.zeros(1)
    values, scores = values[::-1][:rank], scores[:, ::-1][:, :rank]
    first = (np.abs(scores) > 1e-6).argmax(axis=0)
    scores = scores * -np.sign(scores[first, np.arange(rank)])
    return discriminants.T @ (roots * scores) / np.sqrt(values), values / values.sum()
