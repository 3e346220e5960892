import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from skprob._core.reading import Input
from skprob._core.targets import read_labels


def read(X, categorical="from_dtype", keep=None):
    return Input(X, accept_sparse=True).fit_table(categorical, keep)


def reread(X, table):
    return Input(X, accept_sparse=True).table(table.schema)


def cells(table, column=0):
    slots = [*table.schema.levels[column].tolist(), None, "<unseen>"]
    return [slots[code] for code in table.codes[:, column]]


def objects(values):
    return np.array(values, dtype=object)[:, None]


TEXT_CONTAINERS = {
    "objects": objects,
    "list": lambda values: [[value] for value in values],
    "pandas": lambda values: pd.DataFrame({"x": values}),
    "pandas object": lambda values: pd.DataFrame({"x": values}, dtype=object),
    "pandas string": lambda values: pd.DataFrame({"x": values}, dtype="string"),
    "pandas category": lambda values: pd.DataFrame({"x": pd.Categorical(values, [*"zdcba", ""])}),
    "polars": lambda values: pl.DataFrame({"x": values}),
    "polars category": lambda values: pl.DataFrame({"x": values}, {"x": pl.Categorical}),
    "polars enum": lambda values: pl.DataFrame({"x": values}, {"x": pl.Enum([*"zdcba", ""])}),
}


@pytest.mark.parametrize("container", TEXT_CONTAINERS)
@given(values=st.lists(st.sampled_from(["b", "c", "", None])), copies=st.sampled_from([1, 600]))
def test_text_reads_alike_from_every_container(container, values, copies):
    make, values = TEXT_CONTAINERS[container], ["d", *values] * copies
    table = read(make(values))
    assert table.schema.levels[0].tolist() == sorted(set(values) - {None})
    assert cells(table) == values
    assert cells(reread(make(["a", None, "d"]), table)) == ["<unseen>", None, "d"]
    assert cells(reread(make([None]), table)) == [None]


@given(
    levels=st.sampled_from([[0, 1, 5], [253, 254, 255], [-3, 0.8, 1000], list(range(300))]),
    n=st.sampled_from([5, 3000]),
    order=st.sampled_from("CF"),
    n_categorical=st.integers(1, 2),
)
def test_numeric_codes_of_any_size(levels, n, order, n_categorical):
    X = np.asarray(np.random.default_rng(0).choice([*levels, np.nan], (n, 2)), order=order)
    table = read(X, list(range(n_categorical)))
    for j in range(n_categorical):
        assert cells(table, j) == [None if np.isnan(value) else value for value in X[:, j]]
    assert_array_equal(table.numbers(), X[:, n_categorical:])
    assert_array_equal(reread(X, table).codes, table.codes)


def test_large_integer_codes_stay_distinct():
    codes = [2**60, 2**60 + 1]
    for X in (pd.DataFrame({"id": codes, "x": [0.5, 1]}), pl.DataFrame({"id": [*codes, None]})):
        assert cells(read(X, ["id"]))[:2] == codes


def test_every_spelling_of_missing():
    assert cells(read(objects(["a", None, np.nan, pd.NA, pd.NaT]))) == ["a", *[None] * 4]
    for X in (
        objects([1.5, None]),
        objects([Decimal("1.5"), pd.NA]),
        pd.DataFrame({"x": [1.5, None]}, dtype="Float64"),
        pl.DataFrame({"x": [1.5, None]}),
        np.ma.masked_equal([[1.5], [9]], 9),
    ):
        assert_array_equal(read(X).numbers(), [[1.5], [np.nan]])


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("selector", [["code"], [3], "code", [False, False, False, True]])
def test_which_columns_are_categories(library, selector):
    X = library.DataFrame({"n": [1, 2], "s": ["a", "b"], "flag": [True, None], "code": [7, 8]})
    assert read(X).schema.categorical.tolist() == [1, 2]
    table = read(X, selector)
    assert table.schema.categorical.tolist() == [1, 2, 3]
    assert_array_equal(table.numbers(), [[1], [2]])


def test_a_list_keeps_its_numbers_beside_text():
    table = read([[1.5, "a"], [2, "b"]])
    assert_array_equal(table.numbers(), [[1.5], [2]])
    assert cells(table) == ["a", "b"]


def test_levels_come_only_from_the_rows_kept():
    table = read(pd.DataFrame({"s": list("abcb"), "n": range(4)}), keep=np.array([1, 2]))
    assert table.schema.levels[0].tolist() == ["b", "c"]
    assert_array_equal(table.numbers(), [[1], [2]])


def test_codes_match_across_numeric_types_but_not_as_text():
    table = read(pd.DataFrame({"x": [1, 2]}), ["x"])
    assert cells(reread(pd.DataFrame({"x": [2.0, np.nan, 2.5]}), table)) == [2, None, "<unseen>"]
    with pytest.raises(ValueError, match="'1' in column 'x', where the training data had 1"):
        reread(pd.DataFrame({"x": ["1"]}), table)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{k}.5" for k in range(40)] + ["?"], r"numbers as text, with cells such as '\?'"),
        ([f"2020-01-{k:02}" for k in range(1, 30)], "dates as text"),
        ([f"user{k}" for k in range(200)], "like an identifier"),
    ],
)
def test_text_that_is_no_category_is_refused_unless_declared(values, message):
    X = pd.DataFrame({"x": values})
    with pytest.raises(ValueError, match=f"column 'x'.*{message}"):
        read(X)
    assert cells(read(X.astype("category"))) == cells(read(X, ["x"])) == values


@pytest.mark.parametrize(
    ("X", "categorical", "error", "message"),
    [
        (pd.DataFrame({"t": pd.to_datetime(["2020"])}), None, TypeError, "column 't'.*dates"),
        (pl.DataFrame({"t": [datetime.date(2020, 1, 1)]}), None, TypeError, "column 't'.*dates"),
        (pd.DataFrame({"z": [1j]}), None, ValueError, "column 'z'.*Complex"),
        (pd.DataFrame({"v": [[1], [2]]}), None, TypeError, "column 'v'.*string or a number"),
        (np.array([[1, np.inf]]), [1], ValueError, "infinity in column 1"),
        (np.ones((2, 2)), ["a"], ValueError, "no column names"),
        (np.ones((2, 2)), [True], ValueError, "mask of 1 values for 2 columns"),
        (np.ones((0, 2)), None, ValueError, "0 sample"),
        (pd.DataFrame(index=[0]), None, ValueError, "0 feature"),
        (sparse.eye_array(2), [0], TypeError, "Sparse X cannot have categorical"),
    ],
)
def test_errors(X, categorical, error, message):
    with pytest.raises(error, match=message):
        read(X, categorical)


@pytest.mark.parametrize("format", [sparse.csr_array, sparse.csc_array])
def test_repeated_sparse_cells_are_summed_in_a_copy(format):
    X = format(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3, 3]), (2, 2))
    numbers = read(X).numbers()
    assert (numbers.nnz, X.nnz) == (2, 3)
    assert_array_equal(numbers.toarray(), X.toarray())


def test_a_sparse_index_out_of_range_is_refused():
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 5
    with pytest.raises(ValueError, match="index out of range"):
        read(X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_array_is_neither_copied_nor_locked(dtype):
    X = np.ones((5, 2), dtype)
    assert np.shares_memory(read(X).source, X)
    assert X.flags.writeable


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("y", [["b", "c", "a", "b"], [5, 9, -1, 5], [2.0, 3.0, 1.0, 2.0]])
def test_labels_are_sorted_and_need_weight(container, y):
    classes, labels, keep = read_labels(container(y), [1, 0, 2, 3], 4)
    assert classes.tolist() == [y[2], y[0]]
    assert labels.codes.tolist() == [1, 0, 1]
    assert (labels.weights.tolist(), keep.tolist()) == ([1, 2, 3], [0, 2, 3])
