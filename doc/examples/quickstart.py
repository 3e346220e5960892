"""
Quick start
===========

The four core models on real data that comes with scikit-learn, each tuned by a grid search
beside its scikit-learn counterpart. Scores are on held-out rows; times are for the whole search.
"""

import time
import warnings

import numpy as np
from sklearn import datasets, mixture, naive_bayes
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skprob import CategoricalNB, GaussianMixture, LeastSquaresClassifier, MAPLogisticRegression

# scikit-learn 1.10 renames LogisticRegression's C, which older releases need.
warnings.filterwarnings("ignore", category=FutureWarning, module="sklearn")


def scaled(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def compare(title, load, ours, theirs):
    X, X_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    print(f"\n{title}")
    for library, (model, grid) in {"skprob": ours, "scikit-learn": theirs}.items():
        search = GridSearchCV(model, grid)
        clone(search).fit(X, y)  # untimed: the first fit ever compiles skprob's kernels
        start = time.perf_counter()
        search.fit(X, y)
        elapsed = time.perf_counter() - start
        best = ", ".join(f"{k.split('__')[-1]}={v:g}" for k, v in search.best_params_.items())
        print(f"  {library:14}score {search.score(X_test, y_test):7.3f}  {elapsed:6.2f} s   {best}")


alphas = np.logspace(-2, 2, 5)
compare(
    "Logistic regression on digits, both run to the optimum (accuracy)",
    datasets.load_digits,
    (scaled(MAPLogisticRegression()), {"model__alpha": alphas}),
    (scaled(LogisticRegression(tol=1e-7, max_iter=10_000)), {"model__C": 1 / alphas}),
)
compare(
    "Categorical naive Bayes on digits (accuracy)",
    datasets.load_digits,
    (CategoricalNB(), {"alpha": alphas}),
    (naive_bayes.CategoricalNB(min_categories=17), {"alpha": alphas}),
)
compare(
    "Fisher's discriminant on digits (accuracy)",
    datasets.load_digits,
    (LeastSquaresClassifier(), {"alpha": alphas * 100}),
    (LinearDiscriminantAnalysis(solver="lsqr"), {"shrinkage": np.logspace(-4, -0.5, 5)}),
)
sizes = {"n_components": [1, 2, 3, 4]}
compare(
    "Gaussian mixture on iris, best of many starts (log-likelihood per row)",
    datasets.load_iris,
    (GaussianMixture(random_state=0), sizes),
    (mixture.GaussianMixture(n_init=20, random_state=0), sizes),
)
