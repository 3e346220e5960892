"""The block map and the shared kernels, against numpy."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from threadpoolctl import threadpool_info

from skprob._core.blas import matmul
from skprob._core.blocks import map_blocks, split_rows
from skprob._core.simd import softmax_columns


@pytest.mark.parametrize(("m", "inner", "n"), list(itertools.product([1, 5], repeat=3)))
def test_matmul_on_views_in_either_order(m, inner, n):
    rng = np.random.default_rng(0)
    for first, second in itertools.product("CF", repeat=2):
        a = np.asarray(rng.normal(size=(8, 8)), order=first)[:m, :inner]
        b = np.asarray(rng.normal(size=(8, 8)), order=second)[:inner, :n]
        out = np.ones((8, 8))[:m, :n]
        matmul(a, b, out, 2.0)
        assert_allclose(out, 2 + a @ b)


def test_softmax_is_accurate_over_the_whole_range():
    scores = np.random.default_rng(0).normal(size=(3, 5000)) * np.logspace(-8, 3, 5000)
    scores[0, ::7] = -np.inf
    scores[1, ::5] = scores[2, ::5]
    result, (peak, rest) = scores.copy(), np.empty((2, 5000))
    softmax_columns(result, peak, rest)
    assert_allclose(result, softmax(scores, axis=0), rtol=2e-15, atol=1e-300)
    assert_allclose(peak + rest, logsumexp(scores, axis=0), rtol=1e-15, atol=1e-15)


@pytest.mark.parametrize("n", [1, 3, 100_001])
def test_blocks_cover_the_rows_and_merge_in_order(n):
    merged = map_blocks(lambda rows: list(range(n)[rows]), split_rows(n, 300))
    assert merged == list(range(n))


def test_an_error_in_a_block_is_raised_and_blas_is_restored():
    before = threadpool_info()
    with pytest.raises(ZeroDivisionError):
        map_blocks(lambda i: 1 / (i - 17), range(40))
    assert threadpool_info() == before


FITS = """
import hashlib, numpy as np, skprob
rng = np.random.default_rng(0)
y = rng.integers(0, 3, 60_000)
X = rng.normal(size=(60_000, 20)) + y[:, None] * 0.5
for name in ("MAPLogisticRegression", "LeastSquaresClassifier", "CategoricalNB", "GaussianMixture"):
    model = skprob.GaussianMixture(2, random_state=0) if "Mix" in name else getattr(skprob, name)()
    data = X.round() if "NB" in name else X
    print(hashlib.sha256(model.fit(data, y).predict_proba(data).tobytes()).hexdigest())
"""


def test_results_do_not_depend_on_the_number_of_threads():
    one, two = (
        subprocess.check_output(
            [sys.executable, "-c", FITS], env=os.environ | {"OMP_NUM_THREADS": n}
        )
        for n in "12"
    )
    assert len(one.split()) == 4
    assert one == two
