"""Logistic regression along a path of alphas, and with alpha chosen by cross-validation."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed

from .._core import progress
from .._core.alignment import check_alignment
from .._core.base import atomic_fit
from .._core.blocks import serial_blas
from .._core.checks import check_choice
from .._core.reading import Input
from .._core.responses import label_array, take_rows
from .._core.targets import read_weights
from .._core.typing import Array
from .folds import FoldPath, Folds
from .logistic import LogisticModel, MAPLogisticRegression
from .path import alpha_grid, trace
from .solver import solve

_MAX_GROWTH = 24  # half decades by which an automatic grid may grow
_NEGLIGIBLE = 1e-5  # a gain in score, relative to scores above 1, that no grid grows for


def logistic_path(
    X: Any,
    y: Any,
    prior: Any = "gaussian",
    *,
    alphas: Any = 100,
    alpha_min_ratio: float = 0.01,
    sample_weight: Any = None,
    **parameters: Any,
) -> tuple[Array, Array, Array]:
    """Fit :class:`MAPLogisticRegression` for many values of alpha, at the price of a few.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    prior : str or prior object, default="gaussian"
    alphas : int or array-like, default=100
        Positive values, or how many to space evenly in the logarithm. Under a sparse prior
        those start at the smallest alpha that zeroes every penalised weight; otherwise they
        run from 1e4 to 1e-4.
    alpha_min_ratio : float, default=0.01
        The last alpha of a sparse prior's automatic grid, as a share of the first.
    sample_weight : array-like of shape (n_samples,), default=None
    **parameters
        Other parameters of :class:`MAPLogisticRegression`, such as ``standardize`` or ``tol``.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In decreasing order.
    coefs : ndarray of shape (n_alphas, 1, n_weights) or (n_alphas, n_classes, n_weights)
    intercepts : ndarray of shape (n_alphas, 1) or (n_alphas, n_classes)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skprob import logistic_path
    >>> X, y = load_wine(return_X_y=True)
    >>> alphas, coefs, intercepts = logistic_path(X, y, "group_lasso", standardize=True)
    >>> coefs.shape, bool(coefs[0].any()), bool(coefs[1].any())
    ((100, 3, 13), False, True)
    """
    if unused := sorted({"alpha", "warm_start"} & set(parameters)):
        raise TypeError(f"logistic_path takes no {unused[0]}: it fits each of alphas in turn.")
    model = MAPLogisticRegression(prior, **parameters)
    limits = model._limits()
    check_alignment(X, y=y, sample_weight=sample_weight)
    with serial_blas():
        table, labels, _ = model._read(X, y, sample_weight)
        problem = model._problem(table, model._layout, labels, len(model.classes_), 1.0)
        grid = alpha_grid(problem, alphas, alpha_min_ratio)
        thetas, failure = trace(problem, grid, *limits)
        coefs, intercepts = problem.design.coefficients(thetas.reshape(-1, thetas.shape[2]))
    if failure is not None:
        warnings.warn(model._failure(failure), ConvergenceWarning, stacklevel=2)
    return grid, coefs.reshape(*thetas.shape[:2], -1), intercepts.reshape(thetas.shape[:2])


class MAPLogisticRegressionCV(LogisticModel):
    """:class:`MAPLogisticRegression` with alpha chosen by cross-validation along a path.

    Parameters
    ----------
    prior : str or prior object, default="gaussian"
    alphas : int or array-like, default=100
        As in :func:`logistic_path`. An automatic grid grows past either end while the score
        still improves there.
    cv : int, splitter or iterable of (train, test), default=None
        None is 5. A number gives stratified folds, which keep any ``groups`` whole.
    scoring : str or callable, default="neg_log_loss"
        A scikit-learn scorer, or its name. It is given the sample weights, if there are any.
    rule : {"best", "one_se"}, default="best"
        The alpha of the best mean score, or the largest within one standard error of that.
    n_jobs : int, default=None
        The number of folds fitted at once.
    alpha_min_ratio : float, default=0.01
    intercept_prior, standardize, categorical_features, fit_intercept, class_weight, tol, max_iter
        As in :class:`MAPLogisticRegression`.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
        In decreasing order.
    scores_ : ndarray of shape (n_folds, n_alphas)
    coefs_paths_ : ndarray of shape (n_folds, n_alphas, 1 or n_classes, n_weights)
    intercepts_paths_ : ndarray of shape (n_folds, n_alphas, 1 or n_classes)
    classes_, coef_, intercept_, objective_, converged_, n_iter_
        Of the fit to all rows at ``alpha_``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skprob import MAPLogisticRegressionCV
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MAPLogisticRegressionCV("laplace", rule="one_se", standardize=True).fit(X, y)
    >>> model.score(X, y) > 0.98
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        prior: Any = "gaussian",
        *,
        alphas: Any = 100,
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        rule: str = "best",
        n_jobs: int | None = None,
        alpha_min_ratio: float = 0.01,
        intercept_prior: Any = None,
        standardize: bool | str = "auto",
        categorical_features: Any = "from_dtype",
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-8,
        max_iter: int = 500,
    ) -> None:
        self.prior = prior
        self.alphas = alphas
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.n_jobs = n_jobs
        self.alpha_min_ratio = alpha_min_ratio
        self.intercept_prior = intercept_prior
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every alpha on every fold, then fit all rows at the chosen one.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weights the rows in fitting and in scoring.
        groups : array-like of shape (n_samples,), default=None
            For the splitter. Metadata routing delivers it without a request.

        Returns
        -------
        self
        """
        rule, limits = check_choice(self.rule, "rule", ("best", "one_se")), self._limits()
        # The folds get a model without this one's splitter, scorer and earlier paths.
        model = MAPLogisticRegression()
        model.set_params(**{k: v for k, v in vars(self).items() if k in vars(model)})
        table, labels, keep = model._read(X, y, sample_weight)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({k: v for k, v in vars(model).items() if "_" in (k[0], k[-1])})
        problem = self._problem(table, self._layout, labels, len(self.classes_), 1.0)
        alphas = alpha_grid(problem, self.alphas, self.alpha_min_ratio)

        data, y = Input(X, accept_sparse=True), label_array(y)
        rows = np.arange(data.n_rows) if keep is None else keep
        weights = read_weights(sample_weight, data.n_rows)
        scoring = self._scoring(data, y, None if sample_weight is None else weights, rows)
        folds = Folds(model, table, labels, weights[rows], scoring)
        self._explore(folds, self._splits(data, y, groups, rows), alphas)

        scores = _usable(self.scores_)
        means = scores.mean(axis=0)
        best = int(means.argmax())
        if rule == "one_se" and len(scores) > 1:
            error = scores[:, best].std(ddof=1) / np.sqrt(len(scores))
            best = int(np.argmax(means >= means[best] - error))
        self.alpha_ = float(self.alphas_[best])
        self._store(problem, solve(problem.times(self.alpha_), None, *limits), self.alpha_)
        return self

    def _scoring(self, data: Input, y: Array, weights: Array | None, rows: Array) -> Any:
        """A name that the folds know, or a function of a model and positions among `rows`."""
        scoring = "accuracy" if self.scoring is None else self.scoring
        if scoring in ("neg_log_loss", "accuracy"):
            return scoring
        if not isinstance(scoring, str) and not callable(scoring):
            raise ValueError(f"scoring must be one scorer or its name, not {scoring!r}.")
        scorer = get_scorer(scoring)

        def score(model: LogisticModel, test: Array) -> float:
            test = rows[test]
            extra = {} if weights is None else {"sample_weight": weights[test]}
            return scorer(model, take_rows(data, test), y[test], **extra)

        return score

    def _splits(self, data: Input, y: Array, groups: Any, rows: Array) -> list[tuple[Array, Array]]:
        """Training and test positions among `rows`."""
        if groups is not None and (self.cv is None or isinstance(self.cv, Integral)):
            splitter = StratifiedGroupKFold(5 if self.cv is None else self.cv)
        else:
            splitter = check_cv(self.cv, y, classifier=True)
        position = np.full(data.n_rows, -1, np.int32 if data.n_rows < 2**31 else np.int64)
        position[rows] = np.arange(len(rows))
        splits = []
        for train, test in splitter.split(take_rows(data, slice(None)), y, groups):
            train, test = position[train], position[test]
            train, test = train[train >= 0], test[test >= 0]
            if len(train) and len(test):
                splits.append((train, test))
        if not splits:
            raise ValueError("cv gave no fold with training and test rows of positive weight.")
        return splits

    def _explore(self, folds: Folds, splits: list[tuple[Array, Array]], alphas: Array) -> None:
        """Run the folds along the grid, and past its ends if it is automatic."""
        parallel = Parallel(self.n_jobs, return_as="generator")

        def run(grid: Array, before: list[FoldPath] | None = None) -> tuple[Array, list[FoldPath]]:
            starts = [path.last for path in before] if before else [None] * len(splits)
            jobs = (delayed(folds.run)(*split, grid, at) for split, at in zip(splits, starts))
            with progress.task("folds"):
                return grid, list(progress.steps(parallel(jobs)))

        def joined(field: str) -> Array:
            parts = [[getattr(path, field) for path in paths] for _, paths in pieces]
            return np.concatenate(parts, axis=1) if len(parts) > 1 else np.array(parts[0])

        pieces = [run(alphas)]
        if isinstance(self.alphas, Integral) and len(alphas) > 1:
            ratio = alphas[0] / alphas[1]
            count = int(np.clip(np.round(0.5 / np.log10(ratio)), 1, len(alphas)))
            factors, window = ratio ** np.arange(1, count + 1), -(-count // 4)
            for _ in range(int(np.ceil(_MAX_GROWTH / max(2 * np.log10(factors[-1]), 1)))):
                means = _usable(joined("scores")).mean(axis=0)
                spent = all(path.last is None for path in pieces[-1][1])
                if _still_rising(means, window) and not spent:
                    pieces.append(run(pieces[-1][0][-1] / factors, pieces[-1][1]))
                elif _still_rising(means[::-1], window):
                    pieces.insert(0, run(pieces[0][0][0] * factors[::-1]))
                else:
                    break
        self.alphas_ = np.concatenate([grid for grid, _ in pieces])
        self.scores_ = joined("scores")
        self.coefs_paths_, self.intercepts_paths_ = joined("coefs"), joined("intercepts")
        failures = [path.failure for _, paths in pieces for path in paths if path.failure]
        if failures:
            message = f"{self._failure(failures[0])} This was in a fold of the cross-validation."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _usable(scores: Array) -> Array:
    """The folds that could be scored. An AUC, for one, needs both classes among the test rows."""
    finite = np.isfinite(scores)
    scores = np.where(finite, scores, -np.inf)[finite.any(axis=1)]
    if not len(scores) or not np.isfinite(scores).all(axis=0).any():
        raise ValueError("scoring gave no finite score. Use fewer folds, or another scorer.")
    return scores


def _still_rising(means: Array, window: int) -> bool:
    """Whether the last `window` scores beat all before them."""
    best = means[-window:].max()
    return bool(
        np.isfinite(best) and best > means[:-window].max() + _NEGLIGIBLE * max(abs(best), 1)
    )
