"""Each estimator beside its scikit-learn counterpart, tuned to be as accurate and no more."""

from collections.abc import Callable
from functools import partial
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import covariance, discriminant_analysis, linear_model, mixture, naive_bayes
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import skprob
from skprob import distributions

from .linear import logistic_objective, loosest
from .measure import quickly


class Pair(NamedTuple):
    ours: Any
    peer: Callable[[Any, Any, Any], Any] | None  # (ours, X, y) -> an estimator, or None
    data: str = "numbers"
    grid: dict[str, list[Any]] | None = None  # for a search, if both know the parameter


def fixed(peer, on_sparse="same"):
    return lambda _, X, y: on_sparse if sparse.issparse(X) and on_sparse != "same" else peer


def fastest(ours, candidates, objective, X, y):
    """Of estimators with a ``tol``, the quickest at the loosest one that is within 1e-6.

    On long tables the choice is made on 100,000 rows, and its tolerance is then checked on all.
    """

    def tune(candidates, X, y, start=1.0):
        best, timed = objective(X, y, clone(ours).set_params(tol=1e-12).fit(X, y)), []

        def good_enough(model):
            return objective(X, y, model) <= best * (1 + 1e-6)

        for candidate in candidates:

            def fit(tol, candidate=candidate):
                return clone(candidate).set_params(tol=tol).fit(X, y)

            patience = min([6, *(1.5 * seconds for seconds, _ in timed)])
            if (tol := loosest(fit, good_enough, patience, start)) is not None:
                seconds = quickly(partial(fit, tol), 0.01) if len(candidates) > 1 else 0
                timed.append((seconds, clone(candidate).set_params(tol=tol)))
        return min(timed, key=lambda pair: pair[0])[1] if timed else None

    if X.shape[0] <= 100_000:
        return tune(candidates, X, y)
    chosen = tune(candidates, X[:100_000], y[:100_000])
    return chosen and tune([chosen], X, y, 4 * chosen.tol)


def logistic_peer(ours, X, y):
    lasso, n_weights = ours.prior == "laplace", X.shape[1] * len(np.unique(y))
    solvers = (
        ["newton-cd-gram", "newton-cd"] if lasso else ["newton-cholesky", "newton-cg", "lbfgs"]
    )
    peer = partial(linear_model.LogisticRegression, l1_ratio=float(lasso), max_iter=2000)
    candidates = [peer(alpha=ours.alpha, solver=s) for s in solvers[n_weights > 1000 :]]
    return fastest(ours, candidates, partial(logistic_objective, ours.alpha, lasso), X, y)


class Lasso(linear_model.Lasso):
    """With alpha on the sum of squares, as skprob has it."""

    def fit(self, X, y):
        total, self.alpha = self.alpha, self.alpha / len(y)
        super().fit(X, y)
        self.alpha = total
        return self


def lasso_peer(ours, X, y):
    def objective(X, y, model):
        return np.square(y - model.predict(X)).sum() / 2 + ours.alpha * np.abs(model.coef_).sum()

    grams = [False] if sparse.issparse(X) else [True, False]
    candidates = [Lasso(ours.alpha, precompute=gram, max_iter=10_000) for gram in grams]
    return fastest(ours, candidates, objective, X, y)


def ridge_peer(kind, ours, X, y):
    """Sparse input is solved by iteration, which must go as far as a direct solve."""
    return kind(ours.alpha, tol=1e-4 if not sparse.issparse(X) else 1e-5)


@threadpool_limits.wrap(1)  # its threads get in each other's way, which would end the tuning early
def mixture_peer(ours, X, y):
    """From 100,000 rows, scikit-learn's default. Below, as many starts as match our likelihood.

    A peer that takes twice our time and still falls short is left there, which flatters it.
    """
    peer = partial(mixture.GaussianMixture, ours.n_components, covariance_type=ours.covariance_type)
    if len(X) >= 100_000:
        return peer(random_state=0)
    ours = clone(ours)
    patience, best = max(2 * quickly(partial(ours.fit, X)), 0.2), ours.score(X)
    for n_init, tol in product((1, 3, 10, 30), (1e-3, 1e-4, 1e-5, 1e-6)):
        model, start = peer(n_init=n_init, tol=tol, max_iter=1000, random_state=0), perf_counter()
        if model.fit(X).score(X) >= best - 1e-6 * abs(best) or perf_counter() - start > patience:
            break
    return model


ALPHAS = {"alpha": [0.1, 1.0, 10.0]}
LDA = discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen")
PAIRS = {
    "logistic": Pair(skprob.MAPLogisticRegression(), logistic_peer, grid=ALPHAS),
    "logistic, L1": Pair(skprob.MAPLogisticRegression("laplace"), logistic_peer, grid=ALPHAS),
    "logistic, CV": Pair(skprob.MAPLogisticRegressionCV(alphas=10), None),
    "Fisher": Pair(skprob.LeastSquaresClassifier(), fixed(LDA, None)),
    "1-of-K": Pair(
        skprob.LeastSquaresClassifier("one_hot", alpha=1.0),
        partial(ridge_peer, linear_model.RidgeClassifier),
        grid=ALPHAS,
    ),
    "RegressionClassifier": Pair(skprob.RegressionClassifier(), None),
    "ridge": Pair(
        skprob.MAPLinearRegression(alpha=1.0),
        partial(ridge_peer, linear_model.Ridge),
        "regression",
        ALPHAS,
    ),
    "evidence": Pair(
        skprob.MAPLinearRegression(), fixed(linear_model.BayesianRidge(), None), "regression"
    ),
    "lasso": Pair(skprob.MAPLinearRegression("laplace", alpha=20.0), lasso_peer, "regression"),
    "perceptron": Pair(
        skprob.Perceptron(False, max_iter=10),
        fixed(linear_model.Perceptron(max_iter=10, tol=None, shuffle=False)),
    ),
    "categorical NB": Pair(
        skprob.CategoricalNB(),
        lambda ours, X, y: naive_bayes.CategoricalNB(alpha=ours.alpha),
        "codes",
        ALPHAS,
    ),
    "Gaussian NB": Pair(skprob.NaiveBayes(), fixed(naive_bayes.GaussianNB())),
    "multinomial NB": Pair(
        skprob.GenerativeClassifier(distributions.Multinomial()),
        fixed(naive_bayes.MultinomialNB()),
        "counts",
    ),
    "Bernoulli NB": Pair(
        skprob.GenerativeClassifier(distributions.Bernoulli()),
        fixed(naive_bayes.BernoulliNB(binarize=None)),
        "binary",
    ),
    "quadratic discriminant": Pair(
        skprob.GenerativeClassifier(), fixed(discriminant_analysis.QuadraticDiscriminantAnalysis())
    ),
    "tree-augmented NB": Pair(skprob.TreeAugmentedNB(), None, "codes"),
    "NaiveBayesRegressor": Pair(skprob.NaiveBayesRegressor(), None, "regression"),
    "co-clustering": Pair(skprob.CoClustering(random_state=0), None, "counts"),
    "Gaussian": Pair(distributions.Gaussian(), fixed(covariance.EmpiricalCovariance()), "clusters"),
    "Poisson": Pair(distributions.Poisson(), None, "counts"),
    "Gaussian mixture": Pair(
        skprob.GaussianMixture(3, random_state=0),
        mixture_peer,
        "clusters",
        {"n_components": [2, 3, 4]},
    ),
    "latent classes": Pair(
        skprob.Mixture(distributions.Categorical(), 3, random_state=0), None, "codes"
    ),
    "HMM": Pair(skprob.HiddenMarkovModel(None, 3, random_state=0), None, "clusters"),
}
