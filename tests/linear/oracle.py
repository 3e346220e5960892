"""The logistic objective restated from its definition, with no code from skprob."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax

from skprob.priors import BetaPrior, ElasticNetPrior, GaussianPrior, GroupLassoPrior, LaplacePrior


@dataclass
class Penalty:
    """A prior, and the coefficients of the terms it should give each column."""

    prior: Any
    mean: Any = 0.0
    precision: Any = 0.0
    a: Any = 0.0
    b: Any = 0.0
    l1: Any = 0.0
    groups: Any = ()  # (columns, weight) pairs


PRIORS = [
    "gaussian",
    "gaussian_per_column",
    "beta",
    "beta_per_column",
    "laplace",
    "laplace_per_column",
    "elastic_net",
    "elastic_net_per_column",
    "group_lasso",
    "groups_of_three",
    "sparse_group",
]


def make_penalty(name, p):
    """One of `PRIORS`, or "flat". Those given per column leave the first unpenalised."""
    rng = np.random.default_rng(1)
    mean, scale = rng.normal(0, 0.2, p), rng.uniform(0.5, 2, p)
    scale[0] = np.inf
    a, b = 1 / scale, rng.uniform(0.7, 1.5, p) / scale
    label = np.arange(p) // 3
    triples = [np.flatnonzero(label == g) for g in range(label[-1] + 1)]
    weights = rng.uniform(0.5, 2, len(triples))
    weights[0] = 0
    return {
        "flat": Penalty("flat"),
        "gaussian": Penalty("gaussian", precision=1.0),
        "gaussian_per_column": Penalty(GaussianPrior(mean, scale), mean, scale**-2),
        "beta": Penalty("beta", a=1.0, b=1.0),
        "beta_per_column": Penalty(BetaPrior(a, b), a=a, b=b),
        "laplace": Penalty("laplace", l1=1.0),
        "laplace_per_column": Penalty(LaplacePrior(scale), l1=1 / scale),
        "elastic_net": Penalty("elastic_net", precision=0.5, l1=0.5),
        "elastic_net_per_column": Penalty(
            ElasticNetPrior(0.8, scale), precision=0.2 / scale**2, l1=0.8 / scale
        ),
        "group_lasso": Penalty("group_lasso", groups=[([j], 1.0) for j in range(p)]),
        "groups_of_three": Penalty(
            GroupLassoPrior(label), groups=[(g, np.sqrt(len(g))) for g in triples]
        ),
        "sparse_group": Penalty(
            GroupLassoPrior(label, 0.3, weights),
            l1=0.3 * (label > 0),
            groups=list(zip(triples, 0.7 * weights)),
        ),
    }[name]


def make_data(n, p, n_classes, density=None, seed=0):
    """Uncentred, correlated (or sparse) columns, of which ten matter, and noisy labels."""
    rng = np.random.default_rng(seed)
    if density is None:
        X = rng.normal(size=(n, p))
        X[:, 1:] += 0.6 * X[:, :-1]
        X = X * rng.uniform(0.5, 2, p) + rng.normal(size=p)
    else:
        common = sparse.random_array((n, 10), density=0.5, rng=rng)
        X = sparse.hstack([common, sparse.random_array((n, p - 10), density=density, rng=rng)])
        X = 3 * X.tocsr()
    scores = X[:, :10] @ rng.normal(0, 0.4, (min(p, 10), n_classes))
    return X, (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def _loss(model, X, y, weights):
    """The weighted log loss, and its slope in each row's outputs."""
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    log_proba = log_softmax(scores, axis=1)
    own = np.asarray(y)[:, None] == model.classes_
    weights = np.ones(len(y)) if weights is None else weights
    slope = weights[:, None] * (np.exp(log_proba) - own)
    return -weights @ log_proba[own], slope[:, -len(model.coef_) :]


def objective(model, X, y, penalty, weights=None):
    W = model.coef_
    value = np.sum(
        penalty.precision * (W - penalty.mean) ** 2 / 2
        + penalty.a * np.logaddexp(0, -W)
        + penalty.b * np.logaddexp(0, W)
        + penalty.l1 * np.abs(W)
    )
    value += sum(weight * np.linalg.norm(W[:, group]) for group, weight in penalty.groups)
    return _loss(model, X, y, weights)[0] + model.alpha * value


def kkt_violation(model, X, y, penalty, weights=None):
    """The distance from 0 to the subdifferential, per unit of weight and of each column's size."""
    W, alpha = model.coef_, model.alpha
    slope = _loss(model, X, y, weights)[1]
    smooth = penalty.precision * (W - penalty.mean) + penalty.b * expit(W) - penalty.a * expit(-W)
    gradient = (X.T @ slope).T + alpha * smooth
    l1 = alpha * penalty.l1
    residual = np.where(W != 0, gradient + l1 * np.sign(W), gradient - np.clip(gradient, -l1, l1))
    for group, weight in penalty.groups:
        if norm := np.linalg.norm(W[:, group]):
            residual[:, group] += alpha * weight * W[:, group] / norm
        elif excess := np.linalg.norm(residual[:, group]):
            residual[:, group] *= max(1 - alpha * weight / excess, 0)
    size = np.sqrt((X**2).mean(axis=0))
    worst = np.abs(residual / np.where(size > 0, size, 1)).max()
    if model.fit_intercept:
        worst = max(worst, np.abs(slope.sum(axis=0)).max())
    return worst / (len(y) if weights is None else weights.sum())


def convex_optimum(X, y, penalty, alpha, weights, on_intercept=None):
    """cvxpy's objective and probabilities. `on_intercept` maps the mean row's outputs to a cost."""
    import cvxpy as cp

    n_classes = y.max() + 1
    W = cp.Variable((1 if n_classes == 2 else n_classes, X.shape[1]))
    at_mean = cp.Variable((1, W.shape[0]))
    scores = (X - np.average(X, axis=0, weights=weights)) @ W.T + np.ones((len(X), 1)) @ at_mean
    if n_classes == 2:
        scores = cp.hstack([np.zeros((len(X), 1)), scores])
    own = cp.sum(cp.multiply(np.eye(n_classes)[y], scores), axis=1)
    total = weights @ (cp.log_sum_exp(scores, axis=1) - own)
    for factor, term in [
        (penalty.precision, cp.square(W - np.broadcast_to(penalty.mean, W.shape)) / 2),
        (penalty.a, cp.logistic(-W)),
        (penalty.b, cp.logistic(W)),
        (penalty.l1, cp.abs(W)),
    ]:
        if np.any(factor):
            total += alpha * cp.sum(cp.multiply(np.broadcast_to(factor, W.shape), term))
    for group, weight in penalty.groups:
        total += alpha * weight * cp.norm(W[:, group], "fro")
    if on_intercept is not None:
        total += on_intercept(at_mean[0])
    value = cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")
    return value, np.exp(log_softmax(scores.value, axis=1))
