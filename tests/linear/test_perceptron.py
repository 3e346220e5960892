"""The perceptron against the textbook loop."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skprob import Perceptron

from .oracle import make_data


def textbook(X, y, n_passes):
    """The weights, intercept last, after each row."""
    n_classes = y.max() + 1
    W, history = np.zeros((1 if n_classes == 2 else n_classes, X.shape[1] + 1)), []
    for x, k in list(zip(np.column_stack([X, np.ones(len(X))]), y)) * n_passes:
        if n_classes == 2:
            W += (2 * k - 1) * x * ((2 * k - 1) * (W @ x) <= 0)
        else:
            rival = np.where(np.arange(n_classes) == k, -np.inf, W @ x).argmax()
            if W[rival] @ x >= W[k] @ x:
                W[k], W[rival] = W[k] + x, W[rival] - x
        history.append(W.copy())
    return np.array(history)


def weights(model):
    return np.column_stack([model.coef_, model.intercept_])


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("p", [4, 200], ids=["overlapping", "separable"])
def test_fit_and_batches_equal_the_textbook(container, n_classes, average, p):
    X, y = make_data(40, p, n_classes)
    history = textbook(X, y, 30)
    expected = history.mean(axis=0) if average else history[-1]
    model = Perceptron(average, max_iter=30).fit(container(X), y)
    assert_allclose(weights(model), expected, atol=1e-9)
    assert (model.n_mistakes_ == 0) == (model.n_iter_ < 30) == (p == 200)
    online = Perceptron(average)
    for rows in [slice(0, 1), slice(1, 25), slice(25, 40)] * 30:
        online.partial_fit(container(X[rows]), y[rows], classes=range(n_classes))
    assert_allclose(weights(online), expected, atol=1e-9)


def test_categories_are_indicators():
    X, y = make_data(50, 2, 2)
    level = np.arange(50) % 9
    table = pd.DataFrame({"x": X[:, 0], "level": pd.Categorical(level)})
    expected = textbook(np.column_stack([X[:, 0], np.eye(9)[level]]), y, 20).mean(axis=0)
    assert_allclose(weights(Perceptron().fit(table, y)), expected, atol=1e-9)


def test_a_bad_batch_changes_nothing():
    X, y = make_data(30, 3, 2)
    with pytest.raises(ValueError, match="classes must be passed"):
        Perceptron().partial_fit(X, y)
    model, twin = (Perceptron().fit(X, y) for _ in range(2))
    broken = X.copy()
    broken[-1, 2] = np.nan
    for arguments, message in [
        ((broken, y), "NaN .* column 2"),
        ((X, y + 1), r"y has \[2\]"),
        ((X, y, [0, 1, 2]), "classes is"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert_array_equal(weights(model.partial_fit(X, y)), weights(twin.partial_fit(X, y)))
