import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from skprob import MAPLogisticRegression
from skprob._core.reading import Input
from skprob.priors import (
    BetaPrior,
    DirichletPrior,
    ElasticNetPrior,
    GaussianPrior,
    GroupLassoPrior,
    LaplacePrior,
    weight_terms,
)

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"b": rng.normal(size=200), "a": rng.choice(list("wxyz"), 200), "c": rng.random(200)}
)
y = rng.random(200) < expit(2 * X.b + (X.a == "x") - X.c)


def terms(prior):
    schema = Input(X, accept_sparse=False).fit_table(None, None).schema
    return weight_terms(prior, schema, np.array([1, 4, 1]))


@pytest.mark.parametrize(
    ("prior", "log_density"),
    [
        (GaussianPrior(0.5, 2), stats.norm(0.5, 2).logpdf),
        (
            BetaPrior(3, 0.5),
            lambda w: stats.beta(3, 0.5).logpdf(expit(w)) + stats.logistic.logpdf(w),
        ),
        (BetaPrior(2, 2), lambda w: stats.f(4, 4).logpdf(np.exp(w)) + w),
    ],
)
def test_a_smooth_penalty_is_minus_the_log_density(prior, log_density):
    smooth, w, h = terms(prior).smooth, np.linspace(-5, 5, 21), 1e-3
    value, slope, curvature = smooth.function(w, *(values[0] for values in smooth.parameters))
    below, at, above = (-log_density(w + shift) for shift in (-h, 0, h))
    assert_allclose(np.diff(value), np.diff(at), atol=1e-10)
    assert_allclose(slope, (above - below) / (2 * h), atol=1e-6)
    assert_allclose(curvature, (above - 2 * at + below) / h**2, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (GaussianPrior({"c": 1}, {"a": 3}), GaussianPrior([0, 0, 1], [1, 3, 1])),
        (LaplacePrior(pd.Series({"c": 2, "b": 3})), LaplacePrior([3, 1, 2])),
        (ElasticNetPrior(0, 2), GaussianPrior(0, 2)),
        (ElasticNetPrior(1, 2), LaplacePrior(2)),
        (GroupLassoPrior(l1_ratio=1), "laplace"),
        (GroupLassoPrior(weights={"c": 3}), GroupLassoPrior(weights=[1, 2, 3])),
        (GroupLassoPrior({"b": "n", "c": "n"}), GroupLassoPrior([1, 0, 1], weights=[2, 2**0.5])),
        (GroupLassoPrior(lambda name: name == "a"), GroupLassoPrior(["n", "level", "n"])),
        (GroupLassoPrior(l1_ratio=0.5, weights=0), "flat"),
        (GaussianPrior(5, np.inf), "flat"),
        (BetaPrior(0, 0), "flat"),
    ],
)
def test_two_ways_to_state_one_prior(first, second):
    models = [MAPLogisticRegression(p, standardize=False).fit(X, y) for p in (first, second)]
    assert models[0].objective_ == pytest.approx(models[1].objective_, rel=1e-10)
    assert_allclose(models[0].predict_proba(X), models[1].predict_proba(X), atol=1e-7)


def test_pseudo_counts_are_in_the_order_of_the_classes():
    assert BetaPrior(a=5, b=2).pseudo_counts(2).tolist() == [2, 5]
    assert DirichletPrior(0.5).pseudo_counts(3).tolist() == [0.5] * 3
    with pytest.raises(ValueError, match="concentration must be finite and at least 0"):
        DirichletPrior([1, -1]).pseudo_counts(2)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (GaussianPrior(scale=0), "scale must be positive, not 0"),
        (GaussianPrior(scale=[1, -1, 1]), "is not for column 'a'"),
        (GaussianPrior(scale=1e-200), "scale must be"),
        (GaussianPrior(mean=np.inf), "mean must be finite"),
        (GaussianPrior(mean="zero"), "mean must hold numbers"),
        (LaplacePrior(np.nan), "scale must be positive"),
        (LaplacePrior([1, 2]), "one value per column of X: 3"),
        (LaplacePrior({"d": 1}), r"names \['d'\]"),
        (ElasticNetPrior(1.5), "l1_ratio must be a finite number from 0 to 1"),
        (GroupLassoPrior([0, 1]), "one label for each of the 3 columns"),
        (GroupLassoPrior([[0], [1], [2]]), "one label for each of the 3 columns"),
        (GroupLassoPrior([0, 1, np.nan]), "no label for column 'c'"),
        (GroupLassoPrior([None, 1, 1]), "no label for column 'b'"),
        (GroupLassoPrior(weights=[1, -1, 1]), "weights must be finite and at least 0"),
        (BetaPrior(a=0), "a must be positive"),
    ],
)
def test_invalid_parameters(prior, message):
    with pytest.raises(ValueError, match=message):
        terms(prior)
