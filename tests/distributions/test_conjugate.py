"""Conjugate pairs against closed forms by hand, and against scipy's densities."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, stats
from scipy.special import softmax

from skprob import GenerativeClassifier
from skprob.distributions import Bernoulli, Categorical, Gaussian, Multinomial, Poisson
from skprob.priors import GaussianPrior, NormalInverseWishartPrior

from ..families import draw

FLIPS = [[1], [1], [1], [0], [None]]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Bernoulli(), 4 / 6),
        (Bernoulli(2, 5), 5 / 11),
        (Bernoulli(2, 5, "map"), 4 / 9),
        (Bernoulli(0, 0), 3 / 4),
    ],
)
def test_the_coin(model, expected):
    assert model.fit(FLIPS).probabilities_ == pytest.approx([expected])
    assert model.posterior_[0].args == (3 + model.a, 1 + model.b)
    assert_allclose(model.score_samples(FLIPS)[2:], np.log([expected, 1 - expected, 1]), atol=1e-15)


def test_a_boolean_never_seen_false_is_still_a_coin():
    model = Bernoulli().fit(pd.DataFrame({"heads": pd.array([True, True, None])}))
    assert model.score_samples(pd.DataFrame({"heads": [False]})) == pytest.approx(np.log(1 / 4))


def test_dirichlet_and_gamma_posteriors():
    levels = Categorical(0.5).fit([["a"], ["a"], ["b"]], sample_weight=[1, 2, 1])
    assert_allclose(levels.posterior_[0].alpha, [3.5, 1.5])
    words = Multinomial(0.5).fit([[1, 0, 2], [3, 0, 0]])
    assert_allclose(words.probabilities_, np.array([4.5, 0.5, 2.5]) / 7.5)
    assert_allclose(words.posterior_[0].args, (4.5, 3))
    events = Poisson(2, 0.5).fit([[1], [4], [None]])
    assert events.rates_ == pytest.approx([7 / 2.5])
    assert_allclose(events.posterior_[0].stats(), (7 / 2.5, 7 / 2.5**2))
    with pytest.raises(ValueError, match="improper"):
        Bernoulli(0, 0).fit([[1]]).posterior_  # noqa: B018


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_the_posterior_of_a_normal_mean(kind):
    x = np.array([1.0, 2, 4, 7])
    n, scatter = 4, 21.0
    interval = Gaussian(kind).fit(x[:, None]).posterior_[0].interval(0.95)
    assert_allclose(interval, stats.ttest_1samp(x, 0).confidence_interval())

    model = Gaussian(kind, NormalInverseWishartPrior(1, 2, 3, 5)).fit(x[:, None])
    squares = 5 + scatter + 2 * n / (2 + n) * (3.5 - 1) ** 2
    assert model.covariances_ == pytest.approx(squares / (3 + n + 3))
    assert_allclose(model.posterior_[0].args, (3 + n, 16 / 6, np.sqrt(squares / (7 * 6))))

    model = Gaussian(kind, GaussianPrior(1, 2)).fit(x[:, None])
    precision = n / np.ravel(model.covariances_)[0] + 1 / 4
    mean = (3.5 * (precision - 1 / 4) + 1 / 4) / precision
    assert_allclose(model.posterior_[0].args, (mean, precision**-0.5), rtol=1e-7)


def test_count_densities_equal_scipy_and_sum_to_one():
    X = draw("counts", np.zeros(50, int))
    X[0, 0] = 400
    events, words = Poisson().fit(X), Multinomial().fit(X)
    assert_allclose(events.score_samples(X), stats.poisson(events.rates_).logpmf(X).sum(axis=1))
    assert_allclose(
        words.score_samples(X), stats.multinomial(X.sum(axis=1), words.probabilities_).logpmf(X)
    )
    grid = np.array(list(itertools.product(range(6), repeat=4)), dtype=float)
    assert np.exp(words.score_samples(grid[grid.sum(axis=1) == 5])).sum() == pytest.approx(1)
    coins = Bernoulli().fit(X > 2)
    assert np.exp(coins.score_samples(grid[grid.max(axis=1) <= 1])).sum() == pytest.approx(1)


def test_multinomial_with_holes_maximises_the_likelihood_of_the_rest():
    X = draw("counts", np.zeros(60, int), holes=0.25)
    X = X[np.nansum(X, axis=1) > 0]

    def log_likelihood(p):
        seen = ~np.isnan(X)
        return sum(
            stats.multinomial(x[o].sum(), p[o] / p[o].sum()).logpmf(x[o]) for x, o in zip(X, seen)
        )

    model = Multinomial(0).fit(X)
    best = optimize.minimize(lambda scores: -log_likelihood(softmax(scores)), np.zeros(4))
    assert_allclose(model.probabilities_, softmax(best.x), atol=1e-5)
    assert model.score_samples(X).sum() == pytest.approx(-best.fun)


@pytest.mark.parametrize(
    ("family", "kind"), [(Bernoulli, "binary"), (Multinomial, "counts"), (Poisson, "counts")]
)
@pytest.mark.parametrize("holes", [0, 0.1])
def test_sparse_equals_dense(family, kind, holes):
    y = np.arange(90) % 3
    X = draw(kind, y, holes=holes)
    stored = sparse.csc_matrix(X)
    dense, compact = (GenerativeClassifier(family()).fit(rows, y) for rows in (X, stored))
    assert_allclose(compact.predict_joint_log_proba(stored), dense.predict_joint_log_proba(X))
    assert_allclose(compact.impute(stored).toarray(), dense.impute(X))
    assert_array_equal(
        compact.sample(9, random_state=0)[0].toarray(), dense.sample(9, random_state=0)[0]
    )
    assert_array_equal(stored.toarray(), X)


@pytest.mark.parametrize("build", [lambda a: Bernoulli(a, a), Multinomial, lambda a: Poisson(a, 0)])
def test_no_smoothing_is_the_limit_of_little(build):
    X, y = [[1, 0, 0, 1], [1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 1], [0, 1, 0, 1]], [0, 0, 0, 1, 1]
    grid = np.array(list(itertools.product([0, 1], repeat=4)))
    exact, near = (GenerativeClassifier(build(alpha)).fit(X, y) for alpha in (0, 1e-12))
    assert np.isneginf(exact.score_samples(grid)).any()
    assert_allclose(exact.predict_proba(grid), near.predict_proba(grid), atol=1e-8)


@pytest.mark.parametrize(
    ("model", "cell", "message"),
    [
        (Bernoulli(), 2, "other than 0 and 1, such as 2, in column 'v'"),
        (Poisson(), -1, "Negative values .* column 'v'"),
        (Multinomial(), np.inf, "infinity in column 'v'"),
        (Poisson(), "many", "column 'v' of X holds categories"),
        (Bernoulli(0.5, 1, "map"), 1, "at least 1"),
        (Poisson(-1), 1, "shape must be"),
    ],
)
def test_bad_input_is_named(model, cell, message):
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame({"u": [0, 1], "v": [cell, cell]}))
