"""Fits on a real cluster of two worker processes equal those in memory."""

import os
import pickle
import subprocess
import sys
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skprob import (
    CoClustering,
    GaussianMixture,
    GenerativeClassifier,
    HiddenMarkovModel,
    LeastSquaresClassifier,
    MAPLinearRegression,
    MAPLogisticRegression,
    MAPLogisticRegressionCV,
    Mixture,
    NaiveBayes,
    NaiveBayesRegressor,
    Perceptron,
    RegressionClassifier,
    TreeAugmentedNB,
    logistic_path,
)
from skprob.distributions import ChowLiuTree, Gaussian, Multinomial, Poisson
from skprob.priors import DirichletPrior, GroupLassoPrior

from .models import CLOSED_FORM, data_for, name
from .tables import OUTPUTS, assert_same_model, sorted_table

CUTS = [0, 0, 7, 7, 100, 101, 190, 240]
OTHER_CUTS = [0, 50, 50, 239, 240]
PRIORS = ["gaussian", "laplace", "elastic_net", "group_lasso", "beta"]
ITERATIVE = [
    *((MAPLogisticRegression(prior), "mixed") for prior in PRIORS),
    (MAPLogisticRegression("flat"), "numbers"),
    (MAPLogisticRegression(class_weight="balanced", intercept_prior=DirichletPrior(2)), "mixed"),
    (MAPLogisticRegression(class_weight={"yes": 3, "no": 0}), "mixed"),
    (GaussianMixture(2, random_state=0), "holes"),
    (Mixture(Poisson(), 2, random_state=0), "counts"),
    (Mixture(ChowLiuTree(), 1), "levels"),
    (GenerativeClassifier(), "holes"),
    (GenerativeClassifier(Gaussian("diag"), unlabeled="no"), "numbers"),
    (GenerativeClassifier(Mixture(Poisson(), 2), random_state=0), "counts"),
]


@pytest.fixture(scope="module")
def client():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster,
        Client(cluster) as client,
    ):
        yield client


def pieces(value, cuts):
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        return da.from_array(value, (tuple(np.diff(cuts)), *[1] * (value.ndim - 1)))
    parts = [dask.delayed(value.iloc[begin:end]) for begin, end in pairwise(cuts)]
    return dd.from_delayed(parts, meta=value.iloc[:0])


@pytest.mark.parametrize(("model", "kind"), CLOSED_FORM + ITERATIVE, ids=name)
def test_uneven_partitions_equal_memory(client, model, kind):
    X, y = data_for(model, kind)
    weights = np.random.default_rng(0).integers(4, size=len(X)) / 2
    weights[100] = 0  # a whole partition
    lazy = pieces(X, CUTS), pieces(y, OTHER_CUTS), pieces(weights, [0, 120, 240])
    fitted, expected = clone(model).fit(*lazy), clone(model).fit(X, y, weights)
    assert_same_model(fitted, expected, X, 1e-6)
    assert_allclose(fitted.score(*lazy), expected.score(X, y, weights), rtol=1e-6)


@pytest.mark.parametrize("labels", ["same count", "in memory", "array"])
def test_labels_are_paired_by_position(client, labels):
    X, y, _ = sorted_table("numbers")
    lazy = {
        "same count": pieces(y, [0, 30, 60, 90, 120, 150, 180, 240]),
        "in memory": y.tolist(),
        "array": pieces(y.to_numpy(str), OTHER_CUTS),
    }[labels]
    for table in pieces(X, CUTS), pieces(X, CUTS).values, pieces(X.to_numpy(), CUTS):
        fitted = LeastSquaresClassifier().fit(table, lazy)
        assert_allclose(fitted.coef_, LeastSquaresClassifier().fit(X, y).coef_, rtol=1e-8)
    with pytest.raises(ValueError, match="inconsistent numbers of samples: 240 and 239"):
        LeastSquaresClassifier().fit(pieces(X, CUTS), pieces(y, [0, 100, 239]))


def test_shuffled_and_filtered_parquet(client, tmp_path):
    X, y, _ = sorted_table("mixed")
    pieces(X.assign(y=y), [0, 60, 120, 180, 240]).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).shuffle("town").query("a > -1")
    fitted = MAPLogisticRegression().fit(frame.drop(columns="y"), frame["y"])
    assert_same_model(fitted, MAPLogisticRegression().fit(X[X.a > -1], y[X.a > -1]), X, 1e-6)


def tall(n, d, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    scores = X[:, :5] @ rng.normal(size=(5, n_classes)) + rng.gumbel(size=(n, n_classes))
    return X, scores.argmax(axis=1)


@pytest.mark.parametrize(
    ("shape", "prior", "alpha"),
    [((80_000, 6, 2), "gaussian", 1), ((3000, 90, 3), "laplace", 40), ((300, 4200, 2), "beta", 50)],
)
def test_samples_working_sets_and_products(client, shape, prior, alpha):
    X, y = tall(*shape)
    model = MAPLogisticRegression(prior, alpha=alpha)
    fitted = clone(model).fit(da.from_array(X, (len(X) // 3, -1)), da.from_array(y))
    expected = model.set_params(tol=1e-13).fit(X, y)
    assert_allclose(fitted.objective_, expected.objective_, rtol=1e-8)
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [MAPLogisticRegression(), GenerativeClassifier(Multinomial()), LeastSquaresClassifier()],
)
def test_sparse_chunks(client, model):
    X, y, _ = sorted_table("counts")
    lazy = da.from_array(X.to_numpy(), (70, -1)).map_blocks(sparse.csr_matrix)
    assert_same_model(
        clone(model).fit(lazy, y), clone(model).fit(X.to_numpy(), y), X.to_numpy(), 1e-6
    )


@pytest.mark.parametrize("fault", ["none", "sorted", "outlier", "rare column", "hole"])
def test_a_start_from_a_few_partitions(client, fault):
    X, y = tall(300_000, 5, 2)
    if fault == "sorted":
        order = np.lexsort([X[:, 0], y])
        X, y = X[order], y[order]
    X[7, 1] = {"outlier": 1e7, "hole": np.nan}.get(fault, X[7, 1])
    X[100:, 2] *= fault != "rare column"
    lazy = da.from_array(X, (25_000, -1)), da.from_array(y, 25_000)
    if fault == "hole":
        with pytest.raises(ValueError, match=r"NaN.*column 1"):
            MAPLogisticRegression().fit(*lazy)
        return
    fitted, expected = (
        MAPLogisticRegression().fit(*lazy),
        MAPLogisticRegression(tol=1e-13).fit(X, y),
    )
    assert_allclose(fitted.objective_, expected.objective_, rtol=1e-9)
    loss = np.logaddexp(0, (1 - 2 * y) * fitted.decision_function(X)).sum()
    assert_allclose(loss + np.square(fitted.coef_).sum() / 2, expected.objective_, rtol=1e-9)


def test_separation_is_found(client):
    X = pd.DataFrame({"a": np.arange(12.0) % 5, "b": np.arange(12) > 8})
    y = np.array([0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 1])
    with pytest.warns(ConvergenceWarning, match="separated along column 'b'"):
        MAPLogisticRegression("flat").fit(pieces(X, [0, 4, 12]), y)


@pytest.mark.parametrize(
    "model", [MAPLogisticRegression(), NaiveBayes(), GaussianMixture(2, random_state=0)], ids=name
)
def test_only_statistics_reach_the_client(client, model, monkeypatch):
    received, gather = [], client.gather

    def spy(futures, **options):
        results = gather(futures, **options)
        received.append(len(pickle.dumps(results)))
        return results

    X, y = tall(90_000, 5, 2)
    X[:, 0] += 4 * y
    monkeypatch.setattr(client, "gather", spy)
    fitted = clone(model).fit(da.from_array(X, (20_000, -1)), da.from_array(y, 20_000))
    assert 0 < max(received) < 8000
    assert_allclose(fitted.score(X, y), clone(model).fit(X, y).score(X, y), atol=1e-5)


def _read_or_die(part, folder, number, fatal):
    """Kill this worker, once, on the `fatal`-th reading of partition 2."""
    if number == 2:
        count = len(os.listdir(folder)) + 1
        (folder / str(count)).touch()
        if count == fatal:
            os._exit(1)
    return part


@pytest.mark.parametrize(
    ("model", "fatal"), [(MAPLogisticRegression(), 2), (GaussianMixture(2, random_state=0), 6)]
)
def test_a_killed_worker_changes_nothing(client, tmp_path, model, fatal):
    X, y = tall(1200, 5, 2)
    X[:, 0] += 4 * y

    def fit(fatal):
        (folder := tmp_path / str(fatal)).mkdir()
        reads = [
            dask.delayed(_read_or_die)(part, folder, number, fatal)
            for number, part in enumerate(np.split(X, 12))
        ]
        lazy = da.concatenate([da.from_delayed(read, (100, 5), float) for read in reads])
        return clone(model).fit(lazy, y).predict_proba(X), len(os.listdir(folder))

    (undisturbed, n_passes), before = fit(0), set(client.run(os.getpid).values())
    disturbed, n_reads = fit(fatal)
    client.wait_for_workers(2, timeout=120)
    assert fatal < n_passes < n_reads
    assert set(client.run(os.getpid).values()) != before
    assert_array_equal(disturbed, undisturbed)


def _never(*_, **__):
    raise AssertionError("Something was computed.")


@pytest.mark.parametrize(
    "model",
    [
        MAPLogisticRegression(),
        LeastSquaresClassifier(),
        MAPLinearRegression(),
        NaiveBayes(),
        NaiveBayesRegressor(),
        GaussianMixture(2, random_state=0),
        Perceptron(),
        RegressionClassifier(),
    ],
    ids=name,
)
def test_predictions_are_lazy(client, model):
    X, y = data_for(model, "mixed")
    model = clone(model).fit(X, y)
    methods = [getattr(model, method) for method in OUTPUTS if hasattr(model, method)]
    with dask.config.set(scheduler=_never):
        results = [method(pieces(X, CUTS)) for method in methods]
    expected = [method(X) for method in methods]
    model.fit(X[::2], None if y is None else y[::2])  # what is already scheduled stays as it was
    for lazy, values in zip(results, expected):
        assert isinstance(lazy, da.Array)
        assert (lazy.dtype, lazy.shape[1:]) == (values.dtype, values.shape[1:])
        (assert_allclose if values.dtype == float else assert_array_equal)(lazy.compute(), values)


def test_lazy_standard_deviations_keep_the_chunks(client):
    X, _, y = sorted_table("numbers")
    model = MAPLinearRegression().fit(X.to_numpy(), y)
    mean, std = model.predict(pieces(X.to_numpy(), [0, 7, 100, 240]), return_std=True)
    assert std.chunks == ((7, 93, 140),)
    assert_allclose(dask.compute(mean, std), model.predict(X.to_numpy(), return_std=True))


def test_a_dask_batch_joins_others(client):
    X, y, _ = sorted_table("mixed")
    for model in NaiveBayes(), LeastSquaresClassifier(alpha=1.0):
        model.partial_fit(X[:100], y[:100]).partial_fit(pieces(X[100:], [0, 9, 140]), y[100:])
        assert_same_model(model, clone(model).fit(X, y), X)


def test_what_cannot_be_distributed_computes_nothing():
    X, y, target = sorted_table("numbers")
    lazy, lazy_y = pieces(X, CUTS), pieces(y, CUTS)
    logistic, chain = MAPLogisticRegression().fit(X, y), HiddenMarkovModel().fit(X)
    calls = [
        lambda: MAPLogisticRegressionCV().fit(lazy, lazy_y),
        lambda: logistic_path(lazy, lazy_y),
        lambda: logistic.posterior(lazy, lazy_y),
        lambda: logistic.score(X, lazy_y),
        lambda: Perceptron().fit(lazy, lazy_y),
        lambda: RegressionClassifier().fit(lazy, lazy_y),
        lambda: NaiveBayesRegressor().fit(lazy, target),
        lambda: CoClustering().fit(lazy),
        lambda: HiddenMarkovModel().fit(lazy),
        lambda: chain.predict_proba(lazy),
        lambda: chain.score(lazy),
        lambda: Gaussian().fit(X).impute(lazy),
        lambda: TreeAugmentedNB().fit(X, lazy_y),
        lambda: MAPLinearRegression().fit(X, pieces(target, CUTS)),
        lambda: MAPLinearRegression().fit(X, target, pieces(np.ones(240), CUTS)),
        lambda: MAPLinearRegression("laplace").fit(lazy, target),
        lambda: LeastSquaresClassifier(prior="beta", alpha=1).fit(lazy, lazy_y),
    ]
    for call in calls:
        with dask.config.set(scheduler=_never), pytest.raises(TypeError, match=r"\.compute\(\)"):
            call()


def test_errors_name_the_column_and_keep_the_model(client):
    X, y, _ = sorted_table("mixed")
    model = MAPLogisticRegression().fit(X, y)
    coef = model.coef_
    with pytest.raises(ValueError, match=r"NaN.*column 'a'"):
        model.fit(pieces(X.assign(a=X.a.mask(X.index == 150)), CUTS), y)
    with pytest.raises(ValueError, match=r"(?s)missing label.*row 49.*partition 5"):
        model.fit(pieces(X, CUTS), y.mask(y.index == 150))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pieces(X.rename(columns={"a": "z"}), CUTS))
    assert model.coef_ is coef


def test_dask_is_imported_only_for_dask_input():
    code = "import sys, skprob; skprob.NaiveBayes().fit([[0], [1]], [0, 1]).predict([[1]]); "
    subprocess.run([sys.executable, "-c", code + "assert 'dask' not in sys.modules"], check=True)


@pytest.mark.parametrize("blank", [slice(0), slice(400, 800), slice(None)])
def test_naive_bayes_reads_numbers_once_unless_a_column_looks_empty(blank):
    X, y = tall(1200, 5, 2)
    X[blank, 2], reads = np.nan, []

    def read(part):
        reads.append(1)
        return part

    lazy = da.from_array(X, (400, -1)).map_blocks(read, meta=X[:0])
    with dask.config.set(scheduler="synchronous"):
        fitted = NaiveBayes().fit(lazy, da.from_array(y, 400))
    assert len(reads) == (4 if blank == slice(0) else 7)
    assert_allclose(fitted.predict_proba(X), NaiveBayes().fit(X, y).predict_proba(X), atol=1e-10)


def test_more_weights_in_groups_than_rows():
    X, y = tall(60, 600, 2)
    model = MAPLogisticRegression(GroupLassoPrior(np.arange(600) // 20), alpha=0.2)
    with dask.config.set(scheduler="synchronous"):
        fitted = clone(model).fit(da.from_array(X, (30, -1)), y)
    assert fitted.objective_ == pytest.approx(model.fit(X, y).objective_, rel=1e-7)
