import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skprob import NaiveBayesRegressor


def test_approaches_the_exact_posterior_of_a_gaussian_model():
    rng = np.random.default_rng(0)
    y = rng.normal(size=100_000)
    X = y[:, None] + rng.normal(size=(len(y), 3))
    new = np.array([[0, 0, 0], [1, 2, 0], [-1, np.nan, -1], [np.nan] * 3])
    mean, std = NaiveBayesRegressor().fit(X, y).predict(new, return_std=True)
    assert_allclose(mean, [0, 3 / 4, -2 / 3, 0], atol=0.02)
    assert_allclose(std, np.array([4, 4, 3, 1]) ** -0.5, atol=0.02)
    assert (mean[3], std[3]) == pytest.approx((y.mean(), y.std()))


def test_strings_and_a_skewed_target_in_any_units():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 3000)
    X, y = (
        pd.DataFrame({"size": np.array(list("SML"))[level]}),
        np.exp(2 * level + rng.normal(0, 0.3, 3000)),
    )
    predicted = NaiveBayesRegressor().fit(X, y).predict(X)
    assert np.corrcoef(np.log(predicted), level)[0, 1] > 0.97
    assert_allclose(NaiveBayesRegressor().fit(X, 1e6 * y - 3).predict(X), 1e6 * predicted - 3)


def test_a_constant_target():
    mean, std = NaiveBayesRegressor().fit([[1.0], [2.0]], [5, 5]).predict([[0.0]], return_std=True)
    assert (mean, std) == ([5], [0])
