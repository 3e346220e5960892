"""Fixed costs: importing, compiling, loading compiled code, and predicting one row."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from sklearn import discriminant_analysis, linear_model, mixture, naive_bayes

import skprob

from . import data
from .measure import Contest, job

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


def report_startup():
    print("\nstartup: extra seconds in a new process")
    print(
        f"  import, after scikit-learn (limit 0.3){sorted(_run(IMPORT) for _ in range(3))[1]:8.2f}"
    )
    print(f"  {'first fit':40}{'ever (limit 8)':>16}{'later (limit 0.7)':>20}")
    for model in MODELS:
        with tempfile.TemporaryDirectory() as cache:
            ever, later = (_run(FIRST_FIT.format(model), NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"  {model:40}{ever:16.2f}{later:20.2f}", flush=True)


def one_row(ours, theirs):
    X, y = data.codes(500, 20, 3)
    X = X.astype(float)
    models = {"skprob": ours.fit(X, y), "scikit-learn": theirs.fit(X, y)}
    calls = {name: lambda model=model: model.predict_proba(X[:1]) for name, model in models.items()}
    return Contest(calls, lambda proba: f"probabilities {np.round(proba[0], 3)}", X[:1].nbytes)


@job("row-logistic", "logistic, one-row predict_proba", 1)
def row_logistic():
    return one_row(skprob.MAPLogisticRegression(), linear_model.LogisticRegression())


@job("row-fisher", "Fisher, one-row predict_proba", 1)
def row_fisher():
    return one_row(
        skprob.LeastSquaresClassifier(), discriminant_analysis.LinearDiscriminantAnalysis()
    )


@job("row-nb", "categorical naive Bayes, one-row predict_proba", 1)
def row_nb():
    return one_row(skprob.CategoricalNB(), naive_bayes.CategoricalNB())


@job("row-mixture", "mixture, one-row predict_proba", 1)
def row_mixture():
    return one_row(
        skprob.GaussianMixture(2, random_state=0), mixture.GaussianMixture(2, random_state=0)
    )
