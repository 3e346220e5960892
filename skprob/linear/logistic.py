"""Logistic regression with a prior on the weights."""

import warnings
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from .._core.base import atomic_fit
from .._core.checks import check_choice, check_count, check_number
from .._core.targets import read_labels
from .._core.typing import Array
from ..priors import weight_terms
from .base import LinearClassifier
from .design import Design
from .losses import Logistic, Loss, Softmax
from .penalty import Penalty, intercept_penalty
from .problem import Problem
from .solver import Solution, solve


class MAPLogisticRegression(LinearClassifier):
    """Logistic regression at the mode of the posterior.

    Minimises ``sum_i weight_i * logloss_i + alpha * penalty(W) + intercept penalty``. Two
    classes have one row of weights; more use the symmetric softmax. Categorical columns need
    no encoder and numbers no scaler, and the method is chosen from the shape of the problem.

    Parameters
    ----------
    prior : str or prior object, default="gaussian"
        "gaussian", "laplace", "elastic_net", "group_lasso", "beta" or "flat", or an object from
        :mod:`skprob.priors`.
    alpha : float, default=1.0
        Multiplies the penalty. At 1 the result is the MAP estimate under the stated prior.
    intercept_prior : BetaPrior, DirichletPrior, GaussianPrior or None, default=None
        A belief about the class probabilities (or the log odds) at the weighted mean of ``X``.
    standardize : "auto" or bool, default="auto"
        Whether the prior is on the weights of numeric columns scaled to unit variance. "auto"
        does so under a sparse prior when ``X`` has a categorical column.
    categorical_features : "from_dtype", or names, positions or mask, default="from_dtype"
        Columns that are categories, besides the string, categorical and boolean ones.
    fit_intercept : bool, default=True
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows.
    tol : float, default=1e-8
        The fit stops when the objective is estimated to be this close (relative) to its optimum.
    max_iter : int, default=500
        The limit on Newton steps.
    warm_start : bool, default=False
        Start from the previous fit, if it had as many classes and weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_weights) or (n_classes, n_weights)
        In the units of ``X``, and named by ``coef_names_``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    objective_ : float
    converged_ : bool
        Whether the optimality test passed. If not, ``fit`` warned.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skprob import MAPLogisticRegression
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = MAPLogisticRegression("group_lasso", alpha=50, standardize=True).fit(X, y)
    >>> "proline" in model.selected_features_, "ash" in model.selected_features_
    (True, False)
    """

    def __init__(
        self,
        prior: Any = "gaussian",
        *,
        alpha: float = 1.0,
        intercept_prior: Any = None,
        standardize: bool | str = "auto",
        categorical_features: Any = "from_dtype",
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-8,
        max_iter: int = 500,
        warm_start: bool = False,
    ) -> None:
        self.prior = prior
        self.alpha = alpha
        self.intercept_prior = intercept_prior
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start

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
        tol, max_iter = check_number(self.tol, "tol"), check_count(self.max_iter, "max_iter")
        warm = check_choice(self.warm_start, "warm_start") and self.__sklearn_is_fitted__()
        problem = self._problem(X, y, sample_weight)
        start = None
        if warm and self.coef_.shape == (problem.shape[0], problem.shape[1] - 1):
            start = problem.design.parameters(self.coef_, self.intercept_)
        solution = solve(problem, start, tol, max_iter)
        self.coef_, self.intercept_ = problem.design.coefficients(solution.theta)
        self.objective_ = solution.objective
        self.n_iter_ = solution.n_iter
        self.converged_ = solution.converged
        if not solution.converged:
            warnings.warn(self._failure(solution), ConvergenceWarning, stacklevel=3)
        return self

    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        alpha = check_number(self.alpha, "alpha")
        standardize = check_choice(self.standardize, "standardize", ("auto", True, False))
        intercept = check_choice(self.fit_intercept, "fit_intercept")
        if self.intercept_prior is not None and not intercept:
            raise ValueError("intercept_prior needs an intercept, but fit_intercept is False.")
        data = self._open(X, reset=True)
        self.classes_, labels, keep = read_labels(y, sample_weight, data.n_rows, self.class_weight)
        table = self._fit_table(data, self.categorical_features, keep)
        layout = self._fit_layout(table, labels.weights)
        terms = weight_terms(self.prior, table.schema, layout.widths())
        if standardize == "auto":
            standardize = terms.sparse is not None and len(table.schema.categorical) > 0
        loss: Loss = Logistic() if len(self.classes_) == 2 else Softmax(len(self.classes_))
        on_intercept = intercept_penalty(self.intercept_prior, loss)
        design = Design.build(
            table, layout, labels.weights, intercept=intercept, standardize=standardize
        )
        return Problem(
            design, labels, loss, Penalty.build(terms, layout.column, alpha), on_intercept
        )

    def _failure(self, solution: Solution) -> str:
        if len(solution.separating):
            columns = self._schema.describe(dict.fromkeys(self._layout.column[solution.separating]))
            return (
                f"No optimum exists: the classes are separated along {columns}, where there is no "
                "prior, so those weights grow without bound. Use a proper prior, such as "
                'prior="beta".'
            )
        if solution.n_iter >= self.max_iter:
            return f"The fit did not converge in max_iter={self.max_iter} steps. Raise max_iter."
        return (
            f"Rounding error stopped the fit short of tol={self.tol}. Use a stronger prior, "
            "a larger tol, or drop columns that nearly repeat others."
        )

    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=False)

    def predict_log_proba(self, X: Any) -> Array:
        """Log class probabilities, of shape (n_samples, n_classes)."""
        return self._proba(X, log=True)
