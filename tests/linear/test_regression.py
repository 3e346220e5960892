"""Least squares under every prior, against cvxpy, closed forms and other tools."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, MultiTaskLasso, Ridge

from skprob import LeastSquaresClassifier, MAPLinearRegression
from skprob.linear import regression, tally
from skprob.priors import GaussianPrior

from ..reference import case, frame
from .oracle import PRIORS, make_data, make_penalty


def line(n, p, n_targets=None, density=None):
    X = make_data(n, p, 2, density)[0]
    rng = np.random.default_rng(2)
    Y = X[:, :5] @ rng.normal(size=(min(p, 5), n_targets or 1))
    Y += 3 + rng.normal(size=Y.shape)
    return X, Y if n_targets else Y[:, 0]


def convex_fit(X, Y, penalty, alpha, weights):
    W, b = cp.Variable((Y.shape[1], X.shape[1])), cp.Variable((1, Y.shape[1]))
    fitted = X @ W.T + np.ones((len(X), 1)) @ b
    total = cp.sum(weights @ cp.square(Y - fitted)) / 2
    for factor, term in [
        (penalty.precision, cp.square(W - np.broadcast_to(penalty.mean, W.shape)) / 2),
        (penalty.a, cp.logistic(-W)),
        (penalty.b, cp.logistic(W)),
        (penalty.l1, cp.abs(W)),
    ]:
        if np.any(factor):
            total += alpha * cp.sum(cp.multiply(np.broadcast_to(factor, W.shape), term))
    total += sum(alpha * weight * cp.norm(W[:, group], "fro") for group, weight in penalty.groups)
    return cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL"), fitted.value


@pytest.mark.parametrize("name", [*PRIORS, "flat"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_every_prior_reaches_the_convex_optimum(name, container):
    X, Y = line(40, 9, 2)
    weights, penalty = np.random.default_rng(0).uniform(0.3, 2, 40), make_penalty(name, 9)
    model = MAPLinearRegression(penalty.prior, alpha=8).fit(container(X), Y, weights)
    value, fitted = convex_fit(X, Y, penalty, 8, weights)
    assert model.objective_ == pytest.approx(value, rel=1e-7)
    assert_allclose(model.predict(X), fitted, atol=2e-3)


@pytest.mark.parametrize("shape", [(50, 600), (30_000, 40), (200, 900, None, 0.02)], ids=str)
def test_lasso_on_every_route(shape):
    X, y = line(*shape)
    model = MAPLinearRegression("laplace", alpha=0.05 * len(y)).fit(X, y)
    peer = Lasso(0.05, tol=1e-12, max_iter=100_000).fit(X.toarray() if shape[3:] else X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-4)


def test_groups_span_the_targets():
    X, Y = line(50, 300, 3)
    model = MAPLinearRegression("group_lasso", alpha=20).fit(X, Y)
    assert_allclose(model.coef_, MultiTaskLasso(0.4, tol=1e-12).fit(X, Y).coef_, atol=1e-5)


def test_prostate_evidence():
    data, values = frame("prostate").query("train"), case("prostate_evidence")["values"]
    X, y = stats.zscore(data.iloc[:, :8].to_numpy()), data.lpsa - data.lpsa.mean()
    model = MAPLinearRegression(fit_intercept=False).fit(X, y)
    assert model.alpha_ == pytest.approx(values["alpha"] / values["beta"], rel=1e-6)
    assert model.noise_variance_ == pytest.approx(1 / values["beta"], rel=1e-6)
    assert_allclose(model.coef_, values["coef"], atol=1e-7)
    assert_allclose(model.predict(X[:5], True)[1], values["predictive_sd_first5"], rtol=1e-6)
    posterior = model.posterior(X, y)
    assert posterior.log_evidence == pytest.approx(values["log_evidence"], abs=1e-7)
    assert_allclose(posterior.summary().std_error, values["coef_sd"], rtol=1e-6)


@pytest.mark.parametrize("p", [6, 35])
def test_evidence_and_deviations_are_those_of_a_gaussian_process(p):
    X, y = line(33, p)
    penalty = make_penalty("gaussian_per_column", p)
    new, X, y = X[:3], X[3:], y[3:]
    model = MAPLinearRegression(penalty.prior).fit(X, y)
    vague = 1e6  # the variance that stands for a flat prior, on the intercept and column 0

    def kernel(A, B, alpha, noise):
        variances = np.append(vague, noise / alpha / penalty.precision[1:])
        return vague + (A * variances) @ B.T

    def evidence(alpha, noise):
        covariance = kernel(X, X, alpha, noise) + noise * np.eye(30)
        residuals = y - X @ penalty.mean
        misfit = residuals @ np.linalg.solve(covariance, residuals)
        return (
            np.log(2 * np.pi * vague) - (misfit + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        )

    best = model.alpha_, model.noise_variance_
    assert model.posterior(X, y).log_evidence == pytest.approx(evidence(*best), abs=1e-4)
    for change in [(1.1, 1), (0.9, 1), (1, 1.1), (1, 0.9), (1.1, 1.1), (0.9, 0.9)]:
        assert evidence(*np.multiply(best, change)) < evidence(*best)
    cross = kernel(new, X, *best)
    explained = cross @ np.linalg.solve(kernel(X, X, *best) + best[1] * np.eye(30), cross.T)
    variance = best[1] + (kernel(new, new, *best) - explained).diagonal()
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, variance, rtol=1e-4)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_units_origins_and_other_targets_change_nothing(container):
    X, Y = line(40, 3, 2)
    alone = [MAPLinearRegression().fit(X, y) for y in Y.T]
    shifted, factors = container(X + np.array([1e6, 0, 0])), np.array([1e6, 1e-6])
    model = MAPLinearRegression().fit(shifted, (Y + 1e5) * factors)
    assert_allclose(model.alpha_, [fit.alpha_ for fit in alone], rtol=1e-6)
    assert_allclose(model.coef_ / factors[:, None], [fit.coef_ for fit in alone], rtol=1e-6)
    expected = np.transpose([fit.predict(X, True)[1] for fit in alone])
    assert_allclose(model.predict(shifted, True)[1] / factors, expected, rtol=1e-6)
    posteriors = model.posterior(shifted, (Y + 1e5) * factors)
    for posterior, fit, y, factor in zip(posteriors, alone, Y.T, factors):
        expected = fit.posterior(X, y).covariance[1:, 1:]
        assert_allclose(posterior.covariance[1:, 1:] / factor**2, expected, rtol=1e-5)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_route_for_very_wide_data_agrees(container, intercept, monkeypatch):
    X, Y = line(30, 35, 2)
    prior = make_penalty("gaussian_per_column", 35).prior
    options = {"standardize": True, "fit_intercept": intercept, "tol": 1e-14}
    direct = MAPLinearRegression(prior, **options).fit(X, Y)
    for module in regression, tally:
        monkeypatch.setattr(module, "MAX_DENSE", 32)
    model = MAPLinearRegression(prior, **options).fit(container(X), Y)
    for name in ("alpha_", "noise_variance_", "coef_", "intercept_"):
        assert_allclose(getattr(model, name), getattr(direct, name), rtol=1e-5, atol=1e-6)
    with pytest.raises(ValueError, match="return_std is limited"):
        model.predict(X, return_std=True)


def test_evidence_is_estimated_where_rows_and_columns_are_both_many(monkeypatch):
    X, Y = line(600, 800, 2, 0.02)
    weights = np.random.default_rng(0).uniform(1, 1.2, 600)
    model = MAPLinearRegression(make_penalty("gaussian_per_column", 800).prior)
    exact = model.fit(X, Y, weights / weights.mean()).alpha_
    for module in regression, tally:
        monkeypatch.setattr(module, "MAX_DENSE", 100)
    assert_allclose(model.fit(X, Y, weights / weights.mean()).alpha_, exact, rtol=0.1)


def test_a_flat_prior_on_a_frame_is_ordinary_least_squares():
    X, y = line(60, 2)
    table = pd.DataFrame({"x": X[:, 0] * 1e8, "side": np.where(X[:, 1] > 0, "up", "down")})
    summary = MAPLinearRegression("flat").fit(table, y).posterior(table, y).summary()
    Z = np.column_stack([np.ones(60), X[:, 0], X[:, 1] > 0])
    coef, (squares,), *_ = np.linalg.lstsq(Z, y)
    errors = np.sqrt(np.linalg.inv(Z.T @ Z).diagonal() * squares / 57)
    assert summary.term.tolist() == ["intercept", "x", "side=up vs down"]
    assert_allclose(summary.upper * [1, 1e8, 1], coef + stats.norm.ppf(0.975) * errors, rtol=1e-6)


def test_columns_of_very_different_units():
    X, y = line(60, 4)
    X *= [1e7, 1, 1e-3, 1]
    peer = Ridge(2, solver="svd").fit(X, y)
    assert_allclose(MAPLinearRegression(alpha=2).fit(X, y).coef_, peer.coef_, rtol=1e-6)


@pytest.mark.parametrize("prior", ["gaussian", "beta", "laplace", "flat"])
def test_constant_targets_and_columns(prior):
    X, y = line(20, 3)
    model = MAPLinearRegression(prior).fit(X, np.full(20, 4.0))
    assert_allclose(model.predict(X), 4)
    assert_allclose(model.fit(np.ones((20, 2)), y).predict(X[:, :2]), y.mean())


def test_deviations_under_other_priors():
    X, y = line(50, 3)
    weak, flat = (MAPLinearRegression(p, alpha=1e-6).fit(X, y) for p in ("beta", "flat"))
    assert_allclose(weak.predict(X, True), flat.predict(X, True), rtol=1e-5)
    assert_allclose(weak.posterior(X, y).covariance, flat.posterior(X, y).covariance, rtol=1e-5)
    with pytest.raises(ValueError, match="needs the training data"):
        weak.posterior(X, y + 0.1)
    lasso = MAPLinearRegression("laplace").fit(X, y)
    for call in (lambda: lasso.predict(X, True), lambda: lasso.posterior(X, y)):
        with pytest.raises(ValueError, match="sparse prior"):
            call()


@pytest.mark.parametrize("name", ["laplace", "beta_per_column", "sparse_group"])
def test_one_hot_classifier_reaches_the_convex_optimum(name):
    X, y = make_data(60, 9, 3)
    penalty = make_penalty(name, 9)
    model = LeastSquaresClassifier("one_hot", prior=penalty.prior, alpha=3).fit(X, y)
    expected = convex_fit(X, np.eye(3)[y], penalty, 3, np.ones(60))[1]
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_sparse_fisher_is_the_discriminant_of_the_penalised_scores(n_classes):
    X, y = make_data(200, 15, n_classes)
    shares = np.bincount(y) / 200
    if n_classes == 2:
        codes = np.array([[-1], [1]]) / shares[:, None]
    else:  # any scores that are centred and orthonormal over the rows
        basis = np.linalg.qr(np.column_stack([np.sqrt(shares), np.eye(4)[:, :3]]))[0]
        codes = basis[:, 1:] / np.sqrt(shares)[:, None]
    peer = MultiTaskLasso(0.25, tol=1e-12).fit(X, codes[y])
    model = LeastSquaresClassifier(prior="group_lasso", alpha=50).fit(X, y)
    assert 0 < len(model.selected_features_) < 15
    assert_array_equal(model.selected_features_, np.flatnonzero(peer.coef_.any(axis=0)))
    scores = peer.predict(X).reshape(200, -1)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(scores, y).predict_proba(scores)
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_sparse_fisher_at_its_two_limits():
    X, y = make_data(100, 5, 3)
    weak, strong = (LeastSquaresClassifier(prior="laplace", alpha=a).fit(X, y) for a in (1e-7, 1e7))
    assert_allclose(
        weak.predict_proba(X), LeastSquaresClassifier().fit(X, y).predict_proba(X), 1e-5
    )
    assert_allclose(strong.predict_proba(X[:1]), [np.bincount(y) / 100])


def test_standardising_a_gaussian_prior_is_scaling_the_columns():
    X, y = make_data(80, 4, 3)
    model = LeastSquaresClassifier(prior=GaussianPrior(0.2), alpha=30)
    expected = model.fit(stats.zscore(X), y).predict_proba(stats.zscore(X))
    assert_allclose(model.set_params(standardize=True).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("prior", ["laplace", "elastic_net", "group_lasso"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_scatter_gives_the_fit_of_the_weighted_rows(prior, container, intercept, monkeypatch):
    X, Y = line(400, 6, 2)
    X[:, 0], X[:, 1], X[:, 2] = X[:, 0] + 1e5, 3.0, X[:, 3] - X[:, 4]
    options = {"alpha": 300.0, "standardize": True, "fit_intercept": intercept, "tol": 1e-14}
    long = MAPLinearRegression(prior, **options).fit(container(X.repeat(60, 0)), Y.repeat(60, 0))
    monkeypatch.setattr(regression, "_NARROW", 0)
    short = MAPLinearRegression(prior, **options).fit(X, Y, np.full(400, 60))
    assert_allclose(long.objective_, short.objective_, rtol=1e-9)
    assert_allclose(long.predict(X), short.predict(X), atol=1e-6)
    assert_allclose(long.noise_variance_, short.noise_variance_, rtol=1e-6)


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("apart", [1, 1e-3, 1e-6])
def test_a_lasso_keeps_its_digits_near_an_exact_fit(noise, apart):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1)) + apart * rng.normal(size=(300, 8))
    y = (X[:, 0] - X[:, 1]) / apart + X[:, 2] + noise * rng.normal(size=300)
    alpha = noise * apart
    model = MAPLinearRegression("laplace", alpha=alpha).fit(X, y)
    residuals = y - model.predict(X)
    stated = residuals @ residuals / 2 + alpha * np.abs(model.coef_).sum()
    assert_allclose(model.objective_, stated, rtol=1e-7)
    used = 1 + np.count_nonzero(model.coef_)
    assert_allclose(model.noise_variance_, residuals @ residuals / (300 - used), rtol=1e-2)
