import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, mutual_info_score

from skprob import CoClustering

from ..families import rises


def blocks(seed, n=120, d=60):
    rng = np.random.default_rng(seed)
    rows, columns = np.arange(n) % 3, np.arange(d) % 4
    return rng.poisson((0.2 + 3 * np.eye(3, 4) + [0, 0, 0, 1])[rows][:, columns]), rows, columns


def information(X, rows, columns):
    return mutual_info_score(
        None, None, contingency=np.eye(4, dtype=int)[rows].T @ X @ np.eye(4, dtype=int)[columns]
    )


@given(st.integers(0, 10**6))
def test_planted_blocks_are_found_in_dense_and_sparse_form(seed):
    X, rows, columns = blocks(seed)
    for counts in (X, sparse.csr_array(X)):
        model = CoClustering(3, 4, random_state=seed).fit(counts)
        assert adjusted_rand_score(rows, model.row_labels_) == 1
        assert_array_equal(model.column_labels_, columns)
        assert model.mutual_information_ == pytest.approx(information(X, rows, columns))
        assert_allclose(model.transform(counts), X @ np.eye(4)[columns])


def test_the_best_of_all_partitions_of_a_small_table():
    X = blocks(0, 6, 5)[0]
    halves = itertools.product(*(itertools.product([0, 1], repeat=size) for size in X.shape))
    best = max(information(X, list(rows), list(columns)) for rows, columns in halves)
    assert CoClustering(2, 2, random_state=0).fit(X).mutual_information_ == pytest.approx(best)


def test_information_never_falls():
    X = np.random.default_rng(0).poisson(0.3, (300, 80))
    history = CoClustering(6, 7, random_state=0).fit(X).objective_history_
    assert len(history) > 3
    assert rises(history)


@pytest.mark.parametrize(
    ("cell", "message"), [(-1, "Negative"), (np.nan, "NaN"), ("x", "needs counts")]
)
def test_bad_cells_are_named(cell, message):
    with pytest.raises(ValueError, match=f"{message}.*column 'v'"):
        CoClustering().fit(pd.DataFrame({"u": [1, 2], "v": [cell, cell]}))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_long_sorted_table_is_started_from_a_sample(container):
    X, rows, columns = blocks(0, 90_000, 40)
    order = np.argsort(rows)
    model = CoClustering(3, 4, random_state=0).fit(container(X[order]))
    assert_array_equal(model.column_labels_, columns)
    assert adjusted_rand_score(rows[order], model.row_labels_) > 0.999
    found = information(X[order], model.row_labels_, columns)
    assert model.mutual_information_ == pytest.approx(found)


def test_many_clusters():
    X = np.random.default_rng(0).poisson(0.3, (400, 200))
    model = CoClustering(40, 35, random_state=0).fit(sparse.csr_array(X))
    pooled = np.eye(40, dtype=int)[model.row_labels_].T @ model.transform(X)
    assert model.mutual_information_ == pytest.approx(
        mutual_info_score(None, None, contingency=pooled)
    )
