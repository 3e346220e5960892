"""Fixed costs: importing, compiling, and loading compiled code."""

import compileall
import os
import subprocess
import sys
import tempfile

import skprob

from . import figures
from .measure import section

IMPORT = """
import time, sklearn.linear_model, sklearn.mixture, sklearn.naive_bayes
start = time.perf_counter()
import skprob
print(time.perf_counter() - start)
"""
FIRST_FIT = """
import time, numpy as np
from skprob import *
rng = np.random.default_rng(0)
y = rng.integers(3, size=600)
X = (rng.normal(size=(600, 8)) + y[:, None]).round(1)
times = []
for _ in range(2):
    start = time.perf_counter()
    {}.fit(X, y)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""
MODELS = [
    "MAPLogisticRegression()",
    "MAPLogisticRegression('group_lasso')",
    "LeastSquaresClassifier()",
    "CategoricalNB()",
    "GaussianMixture(3)",
    "TreeAugmentedNB()",
    "HiddenMarkovModel(n_components=3)",
    "MAPLogisticRegressionCV('laplace')",
]


def _run(code, **environment):
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    )


@section("startup")
def report_startup():
    def record(what, ever, later):
        row = {"Extra seconds for": what, "First ever": ever, "In a later process": f"{later:.2f}"}
        print("  ", row, flush=True)
        figures.record("startup", row)

    compileall.compile_dir(skprob.__path__[0], quiet=1)  # as an installer does
    record("import skprob", "", sorted(_run(IMPORT) for _ in range(5))[2])
    for model in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            ever, later = (_run(FIRST_FIT.format(model), NUMBA_CACHE_DIR=cache) for _ in range(2))
        record(f"{model}.fit", f"{ever:.1f}", later)
