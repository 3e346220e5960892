"""Tiny and degenerate problems: a fit is refused with a reason, or it is sound.

``pytest tests/promises/test_degenerate.py --hypothesis-profile=long`` tries over 100,000.
"""

import pickle
import re
import warnings
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import pandas as pd
from hypothesis import event, example, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from .models import cells, dense, diet, each, is_weighted, outputs, takes, target

FLAWS = (
    "repeated rows",
    "repeated column",
    "constant column",
    "empty column",
    "empty row",
    "holes",
    "huge",
    "tiny",
    "far",
    "outlier",
    "weights",
    "text",
    "sparse",
)
REFUSALS = re.compile(
    "needs at least two classes"
    "|more than the number of distinct rows"
    "|clusters are too many"
    "|X has no counts"
    "|X has no observed value"
    "|needs a numeric column"
    "|to square in column"
    "|n_splits=2"
    "|outputs overflow"
    "|missing number. in column .text"
)


class Problem(NamedTuple):
    seed: int
    n_rows: int
    n_columns: int
    n_classes: int
    flaws: frozenset

    def build(self, model):
        rng, n, flaws = np.random.default_rng(self.seed), self.n_rows, self.flaws
        labels = rng.permutation(n) % self.n_classes
        z = rng.normal(size=(n, self.n_columns)) + labels[:, None] * rng.integers(3)
        X, y, weights = cells(model, z, rng), target(model, labels, z, rng), None

        def column():
            return slice(None), rng.integers(self.n_columns)

        if "repeated rows" in flaws:
            X = X[rng.integers(1 + n // 2, size=n)]
        if "repeated column" in flaws:
            X[column()] = X[column()]
        if "constant column" in flaws:
            X[column()] = X[0, 0]
        if diet(model) in ("numbers", "mixed"):
            if "outlier" in flaws:
                X[0, 0] = 1e6
            if "far" in flaws:
                X[column()] += 1.7e9
            for flaw, unit in ("huge", 1e150), ("tiny", 1e-150):
                if flaw in flaws:
                    X[column() if rng.integers(2) else ...] *= unit
        if takes(model).allow_nan:
            X[rng.random(X.shape) < 0.25 * ("holes" in flaws)] = np.nan
            if "empty column" in flaws:
                X[column()] = np.nan
            if "empty row" in flaws:
                X[rng.integers(n)] = np.nan
        if "weights" in flaws and is_weighted(model):
            weights = 10 ** rng.uniform(-6, 6, n) * (np.arange(n) != 3)
        if "text" in flaws and diet(model) in ("levels", "mixed"):
            X = pd.DataFrame(X).add_prefix("x").assign(text=rng.choice(["a", "b", "c", None], n))
        elif "sparse" in flaws and takes(model).sparse:
            X = sparse.csr_array(X * (rng.random(X.shape) < 0.6))
        return X, y, weights


problems = st.builds(
    Problem,
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3, 4, 5, 6, 8, 12, 20]),
    st.sampled_from([1, 2, 2, 3, 3, 4, 25]),
    st.integers(2, 4),
    st.frozensets(st.sampled_from(FLAWS), max_size=3),
)


def assert_no_nan(fitted, X, y):
    results = outputs(fitted, X)
    if hasattr(fitted, "score") and X.shape[0] > 1:
        results["score"] = fitted.score(X, y)
    if hasattr(fitted, "impute"):
        try:
            results["impute"] = dense(fitted.impute(X))
            if hasattr(fitted, "sample"):
                drawn = fitted.sample(3, random_state=0)
                results["sample"] = dense(drawn[0] if isinstance(drawn, tuple) else drawn)
        except ValueError as error:
            assert "no observed value in column" in str(error)
    if is_regressor(fitted) and getattr(fitted, "prior", "flat") in ("gaussian", "flat", "beta"):
        results["return_std"] = fitted.predict(X, return_std=True)[1]
    for name, values in results.items():
        assert not np.any(pd.isna(values)), name
    if "predict_proba" in results:
        np.testing.assert_allclose(results["predict_proba"].sum(axis=1), 1)


def assert_nothing_left_to_gain(fitted, X, y, options):
    """Go on from a fit that says it converged: by plain EM steps, or to rounding error."""
    further = deepcopy(fitted)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if hasattr(fitted, "lower_bound_"):
            further.set_params(warm_start=True, tol=0, max_iter=5).fit(X, y, **options)
            assert further.lower_bound_ - fitted.lower_bound_ < 10 * fitted.tol
        elif hasattr(fitted, "objective_") and hasattr(fitted, "alpha"):
            if hasattr(fitted, "warm_start"):
                further.set_params(warm_start=True)
            further.set_params(tol=1e-14).fit(X, y, **options)
            assert fitted.objective_ - further.objective_ <= 1e-7 * fitted.objective_ + 1e-12


def check(model, problem):
    X, y, weights = problem.build(model)
    options = {} if weights is None else {"sample_weight": weights}
    fitted = clone(model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            fitted.fit(X, y, **options)
        except ValueError as error:
            if not REFUSALS.search(str(error)):
                raise
            assert pickle.dumps(fitted) == pickle.dumps(clone(model))
            return "refused"
    failures = [str(w.message) for w in caught if w.category is ConvergenceWarning]
    assert_no_nan(fitted, X, y)
    if getattr(fitted, "converged_", False):
        assert all("in a fold" in message for message in failures)
        assert_nothing_left_to_gain(fitted, X, y, options)
    elif hasattr(fitted, "converged_"):
        assert failures
    if failures:
        return "has no optimum" if "No optimum" in failures[0] else "warned"
    return "fitted"


def searches(model):
    return getattr(model, "n_components", 1) > 1


@each(lambda model: not searches(model))
@given(problem=problems)
@example(problem=Problem(248, 5, 2, 3, frozenset(["huge", "weights", "constant column"])))
def test_a_fit_is_sound_or_refused(model, problem):
    event(check(model, problem))


@each(searches)
@settings(max_examples=max(settings.default.max_examples // 5, 12))
@given(problem=problems)
@example(problem=Problem(3, 6, 4, 3, frozenset(["outlier", "weights"])))
def test_a_search_is_sound_or_refused(model, problem):
    event(check(model, problem))
