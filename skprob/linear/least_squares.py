"""Classification by regressing coded labels on the columns."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._core.base import atomic_fit, row_by_row
from .._core.batches import Request
from .._core.checks import check_choice, check_number
from .._core.moments import Moments
from .._core.reading import Input
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array
from .base import ABSENT, LinearClassifier
from .design import Design
from .layout import Layout
from .penalty import Penalty
from .scatter import MatrixScatter, Scatter, measure_means, measure_scatter
from .solver import solve
from .squares import SquaresProblem, gaussian_terms, is_quadratic
from .tally import TalliedModel, has_closed_form

_TOL, _MAX_ITER = 1e-10, 500

# The scatter, each class's discriminant, coef_, the outputs at the mean row, and convergence.
_Fitted = tuple[Scatter, Array, Array, Array, bool]


def _has_probabilities(model: "LeastSquaresClassifier") -> bool:
    # Outputs fitted under one coding do not become log odds by changing the parameter.
    if "one_hot" in (model.coding, getattr(model, "_fitted_coding", None)):
        raise AttributeError('The outputs of coding="one_hot" are not probabilities.')
    return True


class LeastSquaresClassifier(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, TalliedModel, LinearClassifier
):
    """Least squares on coded labels: Fisher's linear discriminant, or 1-of-K regression.

    Parameters
    ----------
    coding : {"fisher", "one_hot"}, default="fisher"
        "fisher" codes two classes as N/n1 and -N/n2, and more by optimal scoring. Its outputs
        are the log odds of linear discriminant analysis, with the class frequencies as priors
        and the covariance ``(within-class scatter + alpha * prior precision) / n``. If that is
        singular, 1e-6 of each column's total variance is added to its diagonal.

        "one_hot" regresses each class's indicator on ``X`` (+1 and -1 for two classes), taking
        the smallest weights on standardised columns if several fit equally well. It has no
        ``predict_proba``.
    prior : str or prior object, default="gaussian"
        As in :class:`MAPLinearRegression`. A Gaussian prior is on each row of ``coef_``. Any
        other is on the regression of the coded labels, and "fisher" is then the discriminant
        analysis of that regression's outputs, so it uses the same columns.
    alpha : float, default=0.0
        Multiplies the penalty, as in ridge regression.
    standardize : "auto" or bool, default="auto"
        Whether the prior is on the weights of numeric columns scaled to unit variance. "auto"
        does so under a sparse prior when ``X`` has a categorical column.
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
        False, with a warning, if an iterative solve fell short.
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
        standardize: bool | str = "auto",
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.coding = coding
        self.prior = prior
        self.alpha = alpha
        self.standardize = standardize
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
        self._check_parameters()
        rows = self._read_rows(X, y, sample_weight)
        self.classes_, table, labels = rows.classes, rows.table, rows.labels
        if self._fit_in_one_pass(rows):
            return self
        if is_quadratic(self.prior, self.alpha):
            scatter = measure_scatter(table, self._layout, labels, len(rows.classes))
            self._store(self._fit_directly(scatter))
        else:
            self._store(self._fit_by_steps(table, labels))
        return self

    @available_if(has_closed_form)
    @atomic_fit
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one ``fit`` to all the rows so far.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may bring new levels.
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Every class there is. Without it, classes are added as they occur.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        self._check_parameters()
        return self._partial_fit(X, y, sample_weight, classes)

    def _check_parameters(self) -> None:
        self._fitted_coding = check_choice(self.coding, "coding", ("fisher", "one_hot"))
        check_number(self.alpha, "alpha")

    def _request(self, names: list[Any] | None, n_columns: int) -> Request:
        return Request(self.categorical_features, target="classes")

    def _solve(self, moments: Moments) -> None:
        self._store(self._fit_directly(MatrixScatter.of(moments, self._schema, self._layout)))

    def _store(self, fitted: _Fitted) -> None:
        scatter, discriminants, self.coef_, at_mean, converged = fitted
        self.intercept_ = at_mean - self.coef_ @ scatter.mean
        self.means_ = scatter.mean + scatter.deviations
        self.scalings_, self.explained_variance_ratio_ = _directions(scatter, discriminants)
        self._score_offsets = -scatter.mean @ self.scalings_
        self._n_features_out = len(self._score_offsets)
        self.converged_ = converged
        if not converged:
            warnings.warn(
                "The solve did not converge, because columns of X nearly repeat others. "
                "Raise alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _fit_directly(self, scatter: Scatter) -> _Fitted:
        layout, standardize = self._layout, self._terms()[1]
        mean, precision = gaussian_terms(self.prior, self.alpha, self._schema, layout)
        ridge = self.alpha * precision
        if standardize:
            units = layout.units(scatter.squares / scatter.totals.sum())
            mean, ridge = mean / units, ridge * units**2

        # One solve gives each class's discriminant and, in the last row, the prior mean's pull.
        rhs = np.vstack([scatter.totals.sum() * scatter.deviations, ridge * mean])
        solution, converged = scatter.solve_within(ridge, rhs)
        discriminants, pull = solution[:-1], solution[-1]
        if self.coding == "fisher":
            coef, at_mean = _log_odds(scatter, discriminants, pull)
        else:
            coef, at_mean, regressed = _regression(scatter, ridge, mean)
            converged &= regressed
        return scatter, discriminants, np.where(scatter.varying, coef, mean), at_mean, converged

    def _fit_by_steps(self, table: Table, labels: Labels) -> _Fitted:
        layout, weights, (terms, standardize) = self._layout, labels.weights, self._terms()
        design = Design.build(table, layout, weights, intercept=True, standardize=standardize)
        scatter = measure_means(design, labels, len(self.classes_))
        shares = scatter.totals / scatter.totals.sum()
        codes = _one_hot_codes(len(shares)) if self.coding == "one_hot" else _fisher_codes(shares)
        penalty = Penalty.build(terms, layout.column, float(self.alpha))
        problem = SquaresProblem.build(design, codes.T[labels.codes], weights, penalty)
        solution = solve(problem, None, _TOL, _MAX_ITER)
        coef, at_mean = design.coefficients(solution.theta)[0], codes @ shares
        discriminants = self._discriminants_in_span(table, labels, scatter, coef)
        if self.coding == "fisher":
            coef, at_mean = _log_odds(scatter, discriminants, np.zeros(coef.shape[1]))
        return scatter, discriminants, coef, at_mean, solution.converged

    def _discriminants_in_span(
        self, table: Table, labels: Labels, scatter: Scatter, coef: Array
    ) -> Array:
        """Each class's discriminant among the combinations of the rows of `coef`."""
        mixes, sizes, _ = np.linalg.svd(coef * np.sqrt(scatter.squares), full_matrices=False)
        basis = mixes.T[sizes > 1e-5 * sizes[0]] @ (coef * scatter.varying)
        if not len(basis):
            return np.zeros_like(scatter.deviations)
        scores = self._outputs(table, basis, -basis @ scatter.mean, np.asarray)
        projected = Input(scores, accept_sparse=False).fit_table(None, None)
        layout = Layout.learn(projected, labels.weights)
        inner = measure_scatter(projected, layout, labels, len(scatter.totals))
        rhs = inner.totals.sum() * inner.deviations
        return inner.solve_within(np.zeros(len(basis)), rhs).weights @ basis

    @row_by_row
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
        self._schema  # noqa: B018 (raises before fit)
        directions = np.ascontiguousarray(self.scalings_.T)
        return self._apply(X, directions, self._score_offsets, np.asarray)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=False)

    @available_if(_has_probabilities)
    @row_by_row
    def predict_log_proba(self, X: Any) -> Array:
        """Log class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=True)


def _one_hot_codes(n_classes: int) -> Array:
    """The target of each output (rows) for each class (columns)."""
    return np.array([[-1.0, 1.0]]) if n_classes == 2 else np.eye(n_classes)


def _fisher_codes(shares: Array) -> Array:
    """As `_one_hot_codes`. Beyond two classes, a rotation of the optimal scores that treats
    all classes alike."""
    if len(shares) == 2:
        return np.array([[-1, 1] / shares])
    return (np.eye(len(shares)) - shares[:, None]) / np.sqrt(shares)[:, None]


def _log_odds(scatter: Scatter, discriminants: Array, pull: Array) -> tuple[Array, Array]:
    """The weights of linear discriminant analysis, and its outputs at the mean row."""
    shares = scatter.totals / scatter.totals.sum()
    log_shares = np.log(shares, out=np.full(len(shares), ABSENT), where=shares > 0)
    if len(discriminants) == 2:
        coef = np.diff(discriminants, axis=0) + pull
        return coef, np.diff(log_shares) - coef @ scatter.deviations.mean(axis=0)
    distances = np.einsum("kj,kj->k", discriminants, scatter.deviations)
    return discriminants + pull, log_shares - distances / 2


def _regression(scatter: Scatter, ridge: Array, prior_mean: Array) -> tuple[Array, Array, bool]:
    """The weights of 1-of-K regression, its outputs at the mean row, and whether it converged."""
    totals = scatter.totals
    targets = _one_hot_codes(len(totals))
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
