"""Linear regression with a prior on the weights."""

import warnings
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from .._core.base import atomic_fit, row_by_row
from .._core.batches import Request, Rows
from .._core.blocks import serial_blas
from .._core.checks import check_choice, check_count, check_number
from .._core.moments import Moments
from .._core.scores import Regressor
from .._core.table import Table
from .._core.typing import Array
from .algebra import MAX_DENSE, inverse_root
from .design import Design
from .evidence import Ridge, estimate_alphas, solve_regular
from .penalty import Penalty
from .posterior import SPARSE_REASON, RegressionPosterior, check_training_data, require_smooth
from .scatter import class_moments, joint_scatter
from .solver import solve
from .squares import SquaresProblem, gaussian_terms, is_quadratic, solve_sparse
from .tally import TalliedModel, has_closed_form

_NARROW = 100  # weights, up to which their scatter costs less than a solver's passes


class MAPLinearRegression(MultiOutputMixin, Regressor, TalliedModel):
    """Linear regression at the mode of the posterior: ridge, lasso, group lasso and others.

    Minimises ``sum_i weight_i * residual_i**2 / 2 + alpha * penalty(w)``. Several targets are
    fitted independently, except that a group lasso's groups span them all.

    Parameters
    ----------
    prior : str or prior object, default="gaussian"
        As in :class:`MAPLogisticRegression`.
    alpha : "auto" or float, default="auto"
        Multiplies the penalty. "auto" is 1, except under a Gaussian prior, where it maximises
        each target's marginal likelihood.
    standardize, categorical_features, fit_intercept
        As in :class:`MAPLogisticRegression`.
    tol : float, default=1e-10
    max_iter : int, default=500
        The limits of the iterative solver. Gaussian and flat priors on up to 4096 weights are
        solved directly, from one pass over the rows. So, as a rule, are sparse priors on up to 100.

    Attributes
    ----------
    coef_ : ndarray of shape (n_weights,) or (n_targets, n_weights)
        In the units of ``X``, and named by ``coef_names_``.
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_ : float or ndarray of shape (n_targets,)
        The noise variance times the prior's precision.
    noise_variance_ : float or ndarray of shape (n_targets,)
    objective_ : float
    converged_ : bool
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skprob import MAPLinearRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> mean, std = MAPLinearRegression().fit(X, y).predict(X[:1], return_std=True)
    >>> round(mean[0]), round(std[0])
    (203, 55)
    """

    # For return_std: the columns' products about their centre, that centre, the intercept's share
    # of the noise variance, and the prior's curvature for each target.
    _precision: tuple[Array, Array, float, Array] | None

    def __init__(
        self,
        prior: Any = "gaussian",
        *,
        alpha: float | str = "auto",
        standardize: bool | str = "auto",
        categorical_features: Any = "from_dtype",
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int = 500,
    ) -> None:
        self.prior = prior
        self.alpha = alpha
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        self._check_parameters()
        rows = self._read_rows(X, y, sample_weight)
        if not self._fit_in_one_pass(rows):
            if not self._fit_narrow(rows):
                self._fit_by_steps(rows.table, *rows.labels)
            self._store(flat=not rows.y_shape)
        return self

    @available_if(has_closed_form)
    @atomic_fit
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, which may bring new levels. The result is that of one ``fit`` to all so far."""
        self._check_parameters()
        return self._partial_fit(X, y, sample_weight)

    def _check_parameters(self) -> None:
        if not self._auto:
            check_number(self.alpha, 'alpha, unless "auto",')
        check_number(self.tol, "tol")
        check_count(self.max_iter, "max_iter")
        check_choice(self.fit_intercept, "fit_intercept")

    @property
    def _auto(self) -> bool:
        return isinstance(self.alpha, str) and self.alpha == "auto"

    def _request(self, names: list[Any] | None, n_columns: int) -> Request:
        return Request(self.categorical_features, target="numbers")

    def _begin(self, n_targets: int) -> None:
        self._alphas = np.full(n_targets, 1.0 if self._auto else float(self.alpha))
        self._precision = None
        self.n_iter_, self.converged_ = 1, True

    def _store(self, *, flat: bool) -> None:
        self.objective_ = float(self._objectives.sum())
        self.alpha_: Any = self._alphas.copy()
        self.noise_variance_: Any = self._noise.copy()
        if flat:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
            self.alpha_, self.noise_variance_ = float(self._alphas[0]), float(self._noise[0])
        if not self.converged_:
            warnings.warn(
                f"The fit did not converge in max_iter={self.max_iter} steps to tol={self.tol}. "
                "Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _design(self, table: Table, weights: Array) -> Design:
        intercept, standardize = self.fit_intercept, self._terms()[1]
        return Design.build(
            table, self._layout, weights, intercept=intercept, standardize=standardize
        )

    def _problem(
        self, design: Design, targets: Array, weights: Array, alpha: float
    ) -> tuple[SquaresProblem, Array]:
        """The problem for centred targets, which keep their digits, and their centre."""
        centre = weights @ targets / weights.sum() * self.fit_intercept
        penalty = Penalty.build(self._terms()[0], self._layout.column, alpha)
        return SquaresProblem.build(design, targets - centre, weights, penalty), centre

    def _products(self, moments: Moments, standardize: bool) -> tuple[Array, Array, Array]:
        """The centre of the columns and targets, their products about it, and the prior's units."""
        layout, n = self._layout, moments.weight[0, 0]
        centre, joint = joint_scatter(moments, self._schema, layout)
        p = len(layout.column)
        self._begin(len(centre) - p)
        units = layout.units(joint.diagonal()[:p] / n) if standardize else np.ones(p)
        if not self.fit_intercept:
            joint, centre = joint + n * np.outer(centre, centre), np.zeros_like(centre)
        return centre, joint, units

    def _fit_narrow(self, rows: Rows) -> bool:
        """Fit a sparse prior from one pass over the rows if that is enough, and say so."""
        (terms, standardize), layout = self._terms(), self._layout
        p = len(layout.column)
        if terms.sparse is None or not 2 * p <= min(len(rows.table), 2 * _NARROW):
            return False
        moments = class_moments(rows.table, layout, rows.labels, 0)
        with np.errstate(all="ignore"):  # what overflows is left to the solver
            centre, joint, units = self._products(moments, standardize)
            solved = solve_sparse(
                joint, units, Penalty.build(terms, layout.column, self._alphas[0])
            )
        if solved is None:
            return False
        self.coef_, squares, self._objectives = solved
        self.intercept_ = centre[p:] - self.coef_ @ centre[:p]
        used = (self.coef_ != 0).sum(axis=1) + self.fit_intercept
        self._noise = squares / np.maximum(moments.weight[0, 0] - used, 1)
        return True

    def _solve(self, moments: Moments) -> None:
        mean, precision = gaussian_terms(self.prior, self.alpha, self._schema, self._layout)
        centre, joint, units = self._products(moments, self._terms()[1])
        mean, precision = mean / units, precision * units**2
        p, n = len(mean), moments.weight[0, 0]
        rows = n - self.fit_intercept
        fixed = not self._auto or not precision.any()
        solved = solve_regular(joint, mean, self._alphas[0] * precision, rows) if fixed else None
        if solved is None:
            ridge = Ridge.from_products(joint, mean, precision, rows)
            if self._auto:
                self._alphas = ridge.best_alphas()
            coef = ridge.solve(self._alphas, mean, precision)
            solved = coef, ridge.squares(self._alphas), ridge.dof
        self.coef_, squares, dof = solved
        self.intercept_ = centre[p:] - self.coef_ @ centre[:p]
        self._objectives, self._noise = squares / 2, squares / dof
        curvatures = self._alphas[:, None] * precision
        self._precision = joint[:p, :p], centre[:p], self.fit_intercept / n, curvatures
        self._store(flat=not self._seen["y_shape"])

    def _fit_by_steps(self, table: Table, targets: Array, weights: Array) -> None:
        self._begin(targets.shape[1])
        gaussian = None
        if is_quadratic(self.prior, self.alpha):
            gaussian = gaussian_terms(self.prior, self.alpha, table.schema, self._layout)
        design, n = self._design(table, weights), weights.sum()
        problem, centre = self._problem(design, targets, weights, self._alphas[0])
        if self._auto and gaussian is not None and gaussian[1].any():
            if design.n_rows > MAX_DENSE:
                self._alphas = estimate_alphas(design, *problem.labels, *gaussian)
            else:
                self._alphas = Ridge.from_rows(design, *problem.labels, *gaussian).best_alphas()
        problems = [problem]
        if not problem.penalty.has_norms:  # nothing ties the targets together
            pairs = zip(targets.T, self._alphas)
            problems = [self._problem(design, y[:, None], weights, a)[0] for y, a in pairs]
        solutions = [solve(part, None, self.tol, self.max_iter) for part in problems]
        theta = np.concatenate([solution.theta for solution in solutions])
        self.coef_, intercept = design.coefficients(theta)
        self.intercept_ = intercept + centre
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self.converged_ = all(solution.converged for solution in solutions)
        self._objectives = np.array([solution.objective for solution in solutions])

        penalty = problem.penalty
        if gaussian is not None:
            used = np.count_nonzero(penalty.free & (design.factor > 0))
            self._noise = 2 * self._objectives / max(n - used, 1)
            return
        used = np.count_nonzero(self.coef_, axis=1) + float(self.fit_intercept)
        if not penalty.is_sparse and design.size <= MAX_DENSE + 1:
            units = design.factor[1:] + (design.factor[1:] == 0)
            gram = problems[0].hessian(theta[:1])[1:, 1:] / np.outer(units, units)
            curvatures = (np.zeros_like(theta) + penalty.smooth(theta)[2])[:, 1:] / units**2
            self._precision = gram, design.mean, self.fit_intercept / n, curvatures
            roots = (_root(gram, curvature) for curvature in curvatures)
            used = self.fit_intercept + np.array([np.vdot(root @ gram, root) for root in roots])
        fitted = self._outputs(table, self.coef_, self.intercept_, np.asarray)
        self._noise = weights @ (targets - fitted) ** 2 / np.maximum(n - used, 1)

    @row_by_row
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mode's predictions.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        return_std : bool, default=False
            Also return the standard deviation of a new target: the noise together with the
            uncertainty of the weights and the intercept. Sparse priors have none.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
        std : ndarray of the same shape, if ``return_std``
        """
        coef, intercept = self._line()
        mean = self._apply(X, coef, intercept, np.asarray)
        if not return_std:
            return mean[:, 0] if self.coef_.ndim == 1 else mean
        table, shape = self._table(X), (len(mean), *self.coef_.shape[:-1])
        if self._precision is None:
            wide = (
                f"return_std is limited to {MAX_DENSE} weights, as it needs their covariance. "
                "Select columns with a sparse prior, and refit on those."
            )
            raise ValueError(wide if coef.shape[1] > MAX_DENSE else SPARSE_REASON)

        def squares(eta: Array) -> Array:
            return np.einsum("ri,ri->i", eta, eta)[None]

        gram, centre, at_centre, curvatures = self._precision
        distinct, which = np.unique(curvatures, axis=0, return_inverse=True)
        roots = (_root(gram, curvature) for curvature in distinct)
        shares = np.hstack([self._outputs(table, r, -r @ centre, squares) for r in roots])
        variance = self._noise * (1 + at_centre + shares[:, which.ravel()])
        return mean.reshape(shape), np.sqrt(variance).reshape(shape)

    def posterior(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The uncertainty of the fit: covariance, evidence and a summary table.

        Parameters
        ----------
        X, y, sample_weight
            The training data, which the model does not keep. Other data is an error.

        Returns
        -------
        RegressionPosterior, or a list with one per target if ``y`` had two dimensions
        """
        self._table(X)  # checks the columns
        if not self.converged_:
            raise ValueError("The fit did not reach a mode, so there is no posterior to describe.")
        twin, model, posteriors = copy(self), deepcopy(self), []
        coef, intercept = self._line()
        with serial_blas():
            table, (targets, weights), *_ = twin._read_rows(X, y, sample_weight)
            twin._fit_layout(table, weights)
            design = twin._design(table, weights)
            for k, alpha in enumerate(self._alphas):
                target = targets[:, k : k + 1] if targets.shape[1] == len(coef) else targets[:, :1]
                penalty = Penalty.build(twin._terms()[0], twin._layout.column, alpha)
                require_smooth(penalty)
                problem = SquaresProblem.build(design, target.copy(), weights, penalty)
                fit = coef[k : k + 1], intercept[k : k + 1], self._objectives[k]
                mode = check_training_data(problem, *fit, same_shape=targets.shape[1] == len(coef))
                if not self._noise[k] > 1e-13 * problem.null_loss / weights.sum():
                    raise ValueError("The fit is exact, so there is no noise to give a posterior.")
                posteriors.append(RegressionPosterior(model, problem, mode, self._noise[k]))
        return posteriors[0] if self.coef_.ndim == 1 else posteriors


def _root(gram: Array, curvature: Array) -> Array:
    """Rows whose products are the weights' covariance, in units of the noise variance."""
    root = inverse_root(gram + np.diag(curvature), np.sqrt(np.abs(gram.diagonal())))[0]
    return root if len(root) else np.zeros((1, len(gram)))
