"""What holds for every linear classifier."""

import doctest
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from skprob import LeastSquaresClassifier, MAPLogisticRegression
from skprob._core import reading
from skprob.linear import design, least_squares, logistic
from skprob.priors import BetaPrior, GroupLassoPrior

from .oracle import make_data

MODELS = {
    "gaussian": MAPLogisticRegression(tol=1e-13),
    "beta": MAPLogisticRegression(BetaPrior(2, 1), standardize=True, tol=1e-13),
    "laplace": MAPLogisticRegression("laplace", standardize=False, tol=1e-13),
    "sparse_group": MAPLogisticRegression(GroupLassoPrior(l1_ratio=0.3), tol=1e-13),
    "flat": MAPLogisticRegression("flat", tol=1e-13),
    "fisher": LeastSquaresClassifier(),
    "fisher_ridge": LeastSquaresClassifier(alpha=3),
    "one_hot": LeastSquaresClassifier("one_hot"),
}
every_model = pytest.mark.parametrize("name", MODELS)
both_estimators = pytest.mark.parametrize("name", ["laplace", "fisher"])
seeds, class_counts = st.integers(0, 1000), st.integers(2, 3)


def fit(name, *data):
    return clone(MODELS[name]).fit(*data)


def outputs(model, X):
    """Everything a model says about `X`, with the softmax's free constant removed."""
    scores = model.decision_function(X).reshape(X.shape[0], -1)
    scores = scores - scores.mean(axis=1, keepdims=True) * (scores.shape[1] > 1)
    return np.column_stack([scores, model.transform(X)]) if hasattr(model, "transform") else scores


def mixed(n_levels=3, n_classes=2, n=1500):
    rng = np.random.default_rng(0)
    level, age, flag = rng.integers(n_levels, size=n), rng.normal(40, 9, n), rng.random(n) < 0.4
    city = np.array([f"c{k:02}" for k in level], dtype=object)
    city[rng.random(n) < 0.1] = None
    scores = np.column_stack([(age - 40) / 20, flag, level % 2])[:, :n_classes]
    y = (scores + 1.5 * rng.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame({"age": age, "city": city, "flag": flag}), y


def one_hot(X):
    return np.column_stack([X.age, pd.get_dummies(X.city, dummy_na=True), X.flag]).astype(float)


@every_model
@given(seed=seeds, n_classes=class_counts)
def test_weights_are_repeats_in_any_order(name, seed, n_classes):
    X, y = make_data(200, 3, n_classes, seed=seed)
    rng = np.random.default_rng(seed)
    weights = rng.integers(0, 4, 200)
    weights[:3] = 200
    rows = rng.permutation(np.repeat(np.arange(200), weights))
    expected = outputs(fit(name, X[rows], y[rows]), X)
    assert_allclose(outputs(fit(name, X, y, weights), X), expected, atol=1e-7)


@every_model
@given(seed=seeds, n_classes=class_counts, shift=st.sampled_from([0, 2, 1e4]))
def test_sparse_equals_dense(name, seed, n_classes, shift):
    X, y = make_data(200, 4, n_classes, seed=seed)
    X[np.random.default_rng(seed).random(X.shape) < [0, 0.2, 0.7, 1]] = 0
    X[:, 0] += shift
    expected = outputs(fit(name, X, y), X)
    for stored in (sparse.csr_matrix(X), sparse.csc_array(X), sparse.coo_array(X)):
        assert_allclose(outputs(fit(name, stored, y), stored), expected, atol=1e-7)


@every_model
@given(seed=seeds, n_classes=class_counts, shift=st.sampled_from([-30, 1e4, 1.7e9]))
def test_a_shift_changes_no_prediction(name, seed, n_classes, shift):
    X, y = make_data(200, 3, n_classes, seed=seed)
    offset = np.array([shift, 0, 0])
    moved = X + offset
    X = moved - offset
    # Each output is a difference of terms of the shift's size.
    atol = 1e-7 + 1e-14 * abs(shift)
    assert_allclose(outputs(fit(name, moved, y), moved), outputs(fit(name, X, y), X), atol=atol)


@pytest.mark.parametrize("name", ["beta", "flat", "fisher", "one_hot"])
@given(seed=seeds, n_classes=class_counts, factor=st.sampled_from([1e-12, 1e-4, 1e7, 1e30]))
def test_units_change_no_prediction(name, seed, n_classes, factor):
    X, y = make_data(200, 4, n_classes, seed=seed)
    X[:, 3] = X[:, 2] + X[:, 1] * (seed % 2) + X[:, 3] * (seed % 3 == 0)
    scaled = X * [factor, 1, 1, 1]
    assert_allclose(outputs(fit(name, scaled, y), scaled), outputs(fit(name, X, y), X), atol=1e-6)


@every_model
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [0, 0.1, 1.7e9, 1e200])
def test_a_constant_column_changes_no_prediction(name, container, value):
    X, y = make_data(200, 3, 2)
    padded = container(np.column_stack([np.full(200, value), X]))
    model = clone(MODELS[name])
    if name == "beta":  # a lopsided prior gives the column a weight, which the intercept cancels
        model.set_params(prior__a={1: 2, 2: 2, 3: 2})
    model.fit(padded, y)
    assert_allclose(outputs(model, padded), outputs(fit(name, X, y), X), atol=1e-7)


@every_model
@pytest.mark.parametrize("layout", ["float32", "int16", "fortran", "strided", "list"])
def test_storage_changes_nothing(name, layout):
    X, y = make_data(200, 3, 3)
    X = np.round(10 * X) + 20_000
    stored = {
        "float32": X.astype(np.float32),
        "int16": X.astype(np.int16),
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "list": X.tolist(),
    }[layout]
    assert_allclose(outputs(fit(name, stored, y), X), outputs(fit(name, X, y), X), atol=1e-7)
    assert_array_equal(stored, X)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("beta", "sparse_group")])
@pytest.mark.parametrize("n_levels", [3, 20])  # indicators held dense, and sparse
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shift", [0, 1e6])
def test_a_frame_equals_its_one_hot_encoding(name, n_levels, n_classes, shift):
    X, y = mixed(n_levels, n_classes)
    X["age"] += shift
    weights = np.linspace(0.5, 2, len(y))
    expected = outputs(fit(name, one_hot(X), y, weights), one_hot(X))
    assert_allclose(outputs(fit(name, X, y, weights), X), expected, atol=1e-6)


@pytest.mark.parametrize("n_levels", [3, 20])
def test_a_sparse_prior_scales_numbers_but_not_levels(n_levels):
    X, y = mixed(n_levels)
    model = MAPLogisticRegression("group_lasso", tol=1e-13).fit(X, y)
    encoded = one_hot(X.assign(age=X.age / X.age.std(ddof=0)))
    prior = GroupLassoPrior([0, *[1] * (n_levels + 1), 2])
    expected = MAPLogisticRegression(prior, tol=1e-13).fit(encoded, y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-10)
    assert_allclose(model.predict_proba(X), expected.predict_proba(encoded), atol=1e-6)


@every_model
@pytest.mark.parametrize("n_levels", [3, 20])
def test_tables_too_large_to_copy_give_the_same_fit(name, n_levels, monkeypatch):
    X, y = mixed(n_levels, n=60_000)
    X["age"] += 1e5
    weights = np.arange(len(y)) % 5
    expected = outputs(fit(name, X, y, weights), X)
    for module in (reading, design):
        monkeypatch.setattr(module, "COPY_BYTES", 0)
    assert_allclose(outputs(fit(name, X, y, weights), X), expected, atol=1e-5)


@every_model
def test_polars_equals_pandas(name):
    X, y = mixed(n_classes=3)
    model, other = fit(name, X, y), fit(name, pl.from_pandas(X), pl.Series(y))
    assert_array_equal(other.coef_names_, model.coef_names_)
    assert_allclose(outputs(other, pl.from_pandas(X)), outputs(model, X), atol=1e-10)


@every_model
def test_level_names_and_codes_change_no_prediction(name):
    X, y = mixed()
    coded = X.assign(city=X.city.map({"c00": 1000, "c01": -3, "c02": 0.8})).to_numpy(float)
    model = clone(MODELS[name]).set_params(categorical_features=[1]).fit(coded, y)
    X = X.astype({"flag": float})
    assert_allclose(outputs(model, coded), outputs(fit(name, X, y), X), atol=1e-7)


@every_model
def test_an_unseen_level_has_its_columns_mean_effect(name):
    X, y = mixed(n_classes=3)
    weights = np.linspace(0.1, 2, len(y))
    X.loc[0, "city"], weights[0] = "weightless", 0
    model = fit(name, X, y, weights)
    assert model.coef_names_.tolist() == [
        "age", "city=c00", "city=c01", "city=c02", "city=<missing>", "flag",
    ]  # fmt: skip
    same = X.assign(age=30.0, flag=True)
    expected = weights @ outputs(model, same) / weights.sum()
    for level in ("new", "weightless"):
        assert_allclose(outputs(model, same[:1].assign(city=level))[0], expected, atol=1e-10)


@both_estimators
def test_a_missing_level_is_unseen_if_training_had_none(name):
    X, y = mixed()
    model = fit(name, X.fillna("c00"), y)
    assert_array_equal(outputs(model, X.assign(city=None)), outputs(model, X.assign(city="new")))


@every_model
def test_predictions_agree_with_the_coefficients_and_survive_pickling(name):
    X, y = mixed(n_classes=3)
    model = pickle.loads(pickle.dumps(fit(name, X, np.array(["u", "v", "w"])[y])))
    scores = one_hot(X) @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), scores, atol=1e-10)
    assert_array_equal(model.predict(X), model.classes_[scores.argmax(axis=1)])


@both_estimators
def test_the_thread_count_changes_no_bit(name, monkeypatch):
    X, y = make_data(100_000, 20, 2)
    expected = fit(name, X, y).coef_
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(fit(name, X, y).coef_, expected)


def spoil(X, value):
    return X.assign(age=np.where(np.arange(len(X)) == 7, value, X.age))


BAD_FITS = {
    "infinity in column 'age'": lambda X, y: (spoil(X, np.inf), y),
    r"NaN \(a missing number\) in column 'age'": lambda X, y: (spoil(X, np.nan), y),
    "NaN .* in column 0": lambda X, y: (sparse.csr_array(one_hot(spoil(X, np.nan))), y),
    "infinity in column 0": lambda X, y: (one_hot(X.assign(age=-np.inf)), y),
    "too large to square in column 'age'": lambda X, y: (spoil(X, 1e200), y),
    "one class, 0": lambda X, y: (X, 0 * y),
    "one class, 1 among the rows of positive weight": lambda X, y: (X, y, y),
    "inconsistent numbers of samples": lambda X, y: (X, y[1:]),
    "y is continuous": lambda X, y: (X, X.age),
    "missing label": lambda X, y: (X, X.city),
    "not be negative, but row 0": lambda X, y: (X, y, np.arange(len(y)) - 1),
    "sample_weight must be at most": lambda X, y: (X, y, 1e300 * y),
    "sample_weight has shape": lambda X, y: (X, y, [1, 2]),
    "Expected 2D array": lambda X, y: (X.age.to_numpy(), y),
}


@both_estimators
@pytest.mark.parametrize("message", BAD_FITS)
def test_a_failed_fit_says_why_and_changes_nothing(name, message):
    model = fit(name, *make_data(100, 4, 3))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*BAD_FITS[message](*mixed()))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "model", [MAPLogisticRegression("laplace", alpha=1e9), LeastSquaresClassifier()]
)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: spoil(X, np.nan), "NaN .* in column 'age'"),
        (lambda X: spoil(X, np.inf), "infinity in column 'age'"),
        (lambda X: X.assign(age="old"), "column 'age' of X: it should hold numbers"),
        (lambda X: X.drop(columns="city"), "missing:\n- city"),
        (lambda X: X[["city", "age", "flag"]], "same order"),
    ],
)
def test_prediction_checks_even_columns_of_weight_zero(model, change, message):
    X, y = mixed()
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, y).predict_proba(change(X))


@pytest.mark.parametrize("module", [logistic, least_squares])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
