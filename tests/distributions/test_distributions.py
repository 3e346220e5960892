"""Distributions as density estimators by themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skprob.distributions import Categorical, Gaussian, Independent

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "u": RNG.normal(size=50),
        "city": RNG.choice(["Oslo", "Rome"], 50),
        "v": RNG.normal(5, 2, size=50),
        "code": RNG.integers(0, 3, 50),
    }
)


@pytest.mark.parametrize("prior", ["weak", "flat"])
def test_one_gaussian_has_the_weighted_moments(prior):
    X, weights = FRAME[["u", "v"]].to_numpy(), np.arange(50) / 10
    covariance = np.cov(X.T, aweights=weights, ddof=0)
    expected = {
        "full": covariance,
        "diag": np.diag(covariance),
        "spherical": np.trace(covariance) / 2,
    }
    for kind, values in expected.items():
        model = Gaussian(kind, prior).fit(X, sample_weight=weights)
        assert_allclose(model.means_, np.average(X, axis=0, weights=weights))
        assert_allclose(model.covariances_, values, rtol=1e-12)


def test_a_product_adds_its_parts_log_densities():
    model = Independent([(Categorical(0.5), "code"), (Gaussian(), ["v", "u"])]).fit(FRAME)
    parts = (Categorical(0.5), ["code"]), (Gaussian(), ["u", "v"]), (Categorical(), ["city"])
    expected = sum(part.fit(FRAME[names]).score_samples(FRAME[names]) for part, names in parts)
    assert_allclose(model.score_samples(FRAME), expected)
    assert model.sample(5, random_state=0).dtypes.equals(FRAME.dtypes)


def test_the_default_product():
    numbers = FRAME[["u", "v", "code"]]
    expected = stats.norm(numbers.mean(), numbers.std(ddof=0)).logpdf(numbers).sum(axis=1)
    expected += np.log((FRAME.groupby("city")["u"].transform("size") + 1) / 52)
    assert_allclose(Independent().fit(FRAME).score_samples(FRAME), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Gaussian(), "column 'city' of X holds categories"),
        (Independent([(Gaussian(), ["u", "city"])]), "column 'city' of X holds categories"),
        (Independent([(Gaussian(), "u"), (Gaussian(), ["u", "v"])]), "more than one .* column 'u'"),
        (Independent([(Gaussian(), "w")]), "'w', which is not a column"),
        (Independent([Gaussian()]), "pairs"),
    ],
)
def test_columns_that_do_not_fit_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(FRAME)
