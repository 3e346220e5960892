"""Predictions from sparse matrices as users have them equal those from the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skprob import MAPLogisticRegression
from skprob._core import sparse_outputs

formats = pytest.mark.parametrize("kind", list(sparse_outputs.FORMATS))
sizes = pytest.mark.parametrize("n", [1, 50, 200_000])


@pytest.fixture(scope="module")
def model():
    X = np.random.default_rng(0).normal(size=(90, 4))
    return MAPLogisticRegression().fit(X, X[:, :3].argmax(axis=1))


def matrix(kind, n):
    rng = np.random.default_rng(1)
    return kind(rng.integers(1, 5, (n, 4)) * (rng.random((n, 4)) < 0.8 + (n == 1)) * 1.0)


@formats
@sizes
@pytest.mark.parametrize("form", ["plain", "unsorted", "repeated", "float32", "int8", "bool"])
def test_any_layout_and_dtype(model, kind, n, form):
    X = matrix(kind, n)
    if form == "unsorted":
        owners = np.arange(len(X.indptr) - 1).repeat(np.diff(X.indptr))
        order = np.lexsort([np.random.default_rng(2).random(X.nnz), owners])
        X = kind((X.data[order], X.indices[order], X.indptr), X.shape)
    elif form == "repeated":
        X = kind((X.data.repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape)
    elif form != "plain":
        X = X.astype(form)
    assert_allclose(model.predict_proba(X), model.predict_proba(X.toarray()), atol=1e-12)


@formats
@sizes
@pytest.mark.parametrize("fault", ["NaN", "infinity", "corrupt"])
def test_a_fault_in_the_last_cell_is_named(model, kind, n, fault):
    X = matrix(kind, n)
    if fault == "corrupt":
        X.indices[-1] = max(X.shape)
    else:
        X.data[-1] = float(fault)
    with pytest.raises(ValueError, match=fault):
        model.predict(X)
