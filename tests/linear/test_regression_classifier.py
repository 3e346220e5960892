"""Classifiers made of regressors."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

from skprob import MAPLinearRegression, RegressionClassifier

from .oracle import make_data


@pytest.mark.parametrize("regressor", [LinearRegression, BayesianRidge])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_the_nearest_on_the_simplex(regressor, n_classes):
    X, y = make_data(60, 4, n_classes)
    model, new = RegressionClassifier(regressor()).fit(X, y), 4 * X[:10]
    outputs = np.transpose([regressor().fit(X, y == k).predict(new) for k in range(n_classes)])
    P = cp.Variable(outputs.shape, nonneg=True)
    cp.Problem(cp.Minimize(cp.sum_squares(P - outputs)), [cp.sum(P, axis=1) == 1]).solve()
    assert outputs.min() < 0
    assert_allclose(model.predict_proba(new), P.value, atol=1e-5)
    assert_array_equal(model.predict(new), outputs.argmax(axis=1))


def test_ordinal_labels_round_to_the_nearest_class():
    y = np.array([1, 2, 10] * 3)
    model = RegressionClassifier(LinearRegression(), coding="ordinal").fit(y[:, None], y)
    assert_array_equal(model.predict([[-5], [1.6], [5.9], [6.1], [99]]), [1, 2, 2, 10, 10])
    assert not hasattr(model, "predict_proba")
    sizes = pd.Series(pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True))
    assert_array_equal(model.fit([[0], [1], [2]], sizes).predict([[0], [1], [2]]), sizes)


@pytest.mark.parametrize("routing", [False, True])
def test_frames_and_weights_reach_the_regressor(routing):
    X, y = make_data(60, 2, 2)
    table = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    weights = np.arange(60.0) % 3
    key = "sample_weight" if routing else "regressionclassifier__sample_weight"
    with sklearn.config_context(enable_metadata_routing=routing):
        model = make_pipeline(RegressionClassifier()).fit(table, y, **{key: weights})
    expected = MAPLinearRegression().fit(table, y, weights).predict(table).clip(0, 1)
    assert_allclose(model.predict_proba(table)[:, 1], expected, atol=1e-12)


def test_a_classifier_is_refused():
    with pytest.raises(ValueError, match="must be a scikit-learn regressor"):
        RegressionClassifier(LogisticRegression()).fit(*make_data(20, 2, 2))
