"""The posterior against numerical derivatives, quadrature, refits and simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit, logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from skprob import MAPLogisticRegression, MAPLogisticRegressionCV
from skprob.priors import BetaPrior, GaussianPrior

from ..reference import case, frame
from .oracle import make_data


def fitted(X, y, prior="gaussian", **options):
    model = MAPLogisticRegression(prior, **options).fit(X, y)
    return model, model.posterior(X, y)


def errors(posterior):
    return np.sqrt(posterior.covariance.diagonal())


def test_saheart_standard_errors():
    data, values = frame("saheart"), case("saheart_mle")["values"]
    posterior = fitted(data[values["features"]], data.chd, "flat")[1]
    expected = values["fits"][0]["se_intercept_first"]
    assert_allclose(posterior.summary(method="laplace").std_error, expected, rtol=1e-6)


def test_endometrial():
    data = frame("endometrial")
    X, y = data[["NV", "PI", "EH"]], data.HG
    for fit in case("endometrial_logf")["values"]["fits"]:
        posterior = fitted(X, y, BetaPrior(fit["m"] / 2, fit["m"] / 2))[1]
        assert_allclose(errors(posterior), fit["se_intercept_first"], rtol=1e-6)
    row = fitted(X, y, BetaPrior(1, 1))[1].summary()["NV"]
    assert (round(row["odds_ratio_lower"], 1), round(row["odds_ratio_upper"])) == (1.6, 203)


def test_birthwt_contrasts_equal_a_fit_to_dummies():
    data = frame("birthwt")
    X = data[["lwt", "race", "smoke"]].astype({"smoke": bool})
    posterior = fitted(X, data.low, "flat", categorical_features=["race"])[1]
    table = posterior.summary(reference={"race": 2})
    names = ["intercept", "lwt", "race=1 vs 2", "race=3 vs 2", "smoke=True vs False"]
    assert table.term.tolist() == names
    dummies = np.column_stack([X.lwt, X.race == 1, X.race == 3, X.smoke])
    expected = fitted(dummies, data.low, "flat")[1].summary()
    for column in table.columns[1:]:
        assert_allclose(table[column], expected[column], rtol=1e-5)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_softmax_covariance_inverts_a_numerical_hessian(container):
    X, y = make_data(80, 2, 3)
    weights, Z = np.random.default_rng(0).uniform(0.5, 2, 80), np.column_stack([np.ones(80), X])
    model = MAPLogisticRegression("beta", alpha=2, standardize=True).fit(container(X), y, weights)
    units = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())

    def value(flat):
        W = flat.reshape(3, 3)
        v = W[:, 1:] * units
        loss = -weights @ log_softmax(Z @ W.T, axis=1)[np.arange(80), y]
        return loss - 2 * (log_expit(v) + log_expit(-v)).sum()

    mode, steps = np.column_stack([model.intercept_, model.coef_]).ravel(), 1e-3 * np.eye(9)
    hessian = [
        [sum(s * t * value(mode + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    expected = np.linalg.pinv(np.array(hessian) / 4e-6, rtol=1e-5)
    centring = np.kron(np.eye(3) - 1 / 3, np.eye(3))
    posterior = model.posterior(container(X), y, weights)
    assert_allclose(*(centring @ c @ centring for c in (posterior.covariance, expected)), atol=1e-5)
    assert_allclose(errors(posterior)[[1, 2]], np.sqrt(expected.diagonal()[[1, 2]]), rtol=1e-4)
    row = posterior.summary(reference=2, method="laplace")["0 vs 2: x1"]
    contrast = np.eye(9)[2] - np.eye(9)[8]
    assert row["estimate"] == pytest.approx(contrast @ mode)
    assert row["std_error"] == pytest.approx(np.sqrt(contrast @ expected @ contrast), rel=1e-4)


@pytest.mark.parametrize(
    ("prior", "on_intercept", "log_prior"),
    [
        (GaussianPrior(0.3, 2), None, lambda b, w: stats.norm.logpdf(w, 0.3, 2 / np.sqrt(3))),
        ("flat", GaussianPrior(1, 2), lambda b, w: stats.norm.logpdf(b, 1, 2)),
        (
            BetaPrior(1, 2),
            BetaPrior(2, 5),
            lambda b, w: sum(
                stats.beta.logpdf(expit(v), p, q) + log_expit(v) + log_expit(-v)
                for v, p, q in ((w, 3, 6), (b, 2, 5))
            ),
        ),
    ],
)
def test_evidence_is_near_the_integral(prior, on_intercept, log_prior):
    X, y = make_data(1000, 1, 2)
    X -= X.mean()
    model, posterior = fitted(X, y, prior, alpha=3, intercept_prior=on_intercept)
    offsets = errors(posterior)[:, None] * np.linspace(-7, 7, 41)
    b, w = np.meshgrid(model.intercept_ + offsets[0], model.coef_[0] + offsets[1])
    joint = log_expit((2 * y - 1) * (b[..., None] + w[..., None] * X[:, 0])).sum(axis=2)
    expected = logsumexp(joint + log_prior(b, w)) + np.log(np.diff(offsets)[:, 0]).sum()
    assert posterior.log_evidence == pytest.approx(expected, abs=0.01)


def test_profile_bounds_raise_the_objective_by_the_quantile():
    X, y = make_data(30, 2, 2)
    X[:, 0] = y * (np.arange(30) < 12)
    model, posterior = fitted(X, y, "beta", alpha=0.2)
    table = posterior.summary(level=0.9)

    def value(rest, j, fixed):
        v = np.insert(rest, j, fixed)
        prior = 0.2 * (log_expit(v[1:]) + log_expit(-v[1:])).sum()
        return -log_expit((2 * y - 1) * (v[0] + X @ v[1:])).sum() - prior

    for j in range(3):
        for bound in table.lower[j], table.upper[j]:
            rise = minimize(value, np.zeros(2), (j, bound)).fun - model.objective_
            assert 2 * rise == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-5)
    assert table.upper[1] - table.estimate[1] > 2 * (table.estimate[1] - table.lower[1]) > 0


def coverage(n_runs=1000):
    rng, hits = np.random.default_rng(0), []
    for _ in range(n_runs):
        X, w, b = rng.normal(size=(154, 4)), rng.normal(size=4), rng.normal()
        new, X = X[:4], X[4:] - X[4:].mean(axis=0)
        y = rng.random(150) < expit(X @ w + b)
        posterior = fitted(X, y, intercept_prior=GaussianPrior())[1]
        tables = [posterior.summary(method=method) for method in ("profile", "laplace")]
        hits.append([(t.lower[1:] < w) & (w < t.upper[1:]) for t in tables])
        (lower, upper), truth = posterior.predict_proba_interval(new), expit(new @ w + b)
        hits[-1].append((lower[:, 1] < truth) & (truth < upper[:, 1]))
    return np.mean(hits, axis=(0, 2))


def test_intervals_cover_weights_drawn_from_the_prior():
    assert_allclose(coverage(), 0.95, rtol=0, atol=0.02)


def test_softmax_intervals_match_draws():
    X, y = make_data(3000, 2, 3)
    model, posterior = fitted(X, y)
    mode = np.column_stack([model.intercept_, model.coef_]).ravel()
    draws = np.random.default_rng(0).multivariate_normal(mode, posterior.covariance, 20_000)
    proba = softmax(draws.reshape(-1, 3, 3) @ np.vstack([np.ones(5), X[:5].T]), axis=1)
    expected = np.quantile(proba, [0.1, 0.9], axis=0).swapaxes(1, 2)
    assert_allclose(logit(posterior.predict_proba_interval(X[:5], 0.8)), logit(expected), atol=0.01)


def test_a_repeated_column_is_undetermined_and_harms_no_other():
    X, y = make_data(100, 2, 2)
    table = fitted(X[:, [0, 1, 1]], y, "flat")[1].summary()
    assert np.isinf(table.std_error[2:]).all()
    assert_allclose(table.upper[:2], fitted(X, y, "flat")[1].summary().upper[:2], rtol=1e-5)


def test_names_are_escaped():
    X, y = make_data(60, 1, 2)
    table = pd.DataFrame({"<b>&": X[:, 0], "two\nlines": np.tile(["<i>", "<script>"], 30)})
    summary = fitted(table, y)[1].summary()
    html = summary._repr_html_()
    assert "&lt;b&gt;&amp;" in html and "&lt;script&gt; vs &lt;i&gt;" in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<script>"))
    assert len({len(line) for line in repr(summary).splitlines()[1:]}) == 1
    assert pd.DataFrame(summary.to_dict()).shape == (3, 8)


def test_the_tuned_model_has_the_posterior_of_its_alpha():
    X, y = make_data(80, 3, 2)
    model = MAPLogisticRegressionCV(alphas=5).fit(X, y)
    assert_allclose(
        model.posterior(X, y).covariance, fitted(X, y, alpha=model.alpha_)[1].covariance
    )


def test_errors():
    X, y = make_data(60, 3, 2)
    model, posterior = fitted(X, y)
    for other in [(X[1:], y[1:]), (X, 1 - y), (X, y + 1), (X, y, 2.0), (X * 1.01, y)]:
        with pytest.raises(ValueError, match="needs the training data"):
            model.posterior(*other)
    with pytest.raises(ValueError, match="sparse prior has no Laplace posterior"):
        fitted(X, y, "laplace")
    with pytest.warns(ConvergenceWarning), pytest.raises(ValueError, match="did not reach a mode"):
        fitted(y[:, None], y, "flat")
    for options, message in [
        ({"level": 1}, "level must"),
        ({"method": "exact"}, "method must"),
        ({"reference": {0: 1}}, "has no levels"),
        ({"reference": 7}, "the classes are"),
    ]:
        with pytest.raises(ValueError, match=message):
            posterior.summary(**options)
