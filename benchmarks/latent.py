"""Latent models. Timed steps begin from one start, given to every contender."""

import numpy as np
from sklearn import mixture

from skprob import GaussianMixture

from . import data
from .measure import Contest, job


def mixtures(X, ours, theirs):
    calls = {"skprob": lambda: ours.fit(X), "scikit-learn": lambda: theirs.fit(X)}
    return Contest(calls, lambda model: f"log-likelihood {model.score(X):.5f}", X.nbytes)


def twenty_steps(n, d, K, kind="full"):
    X = data.clusters(n, d, K)
    unit = np.tile(np.eye(d), (K, 1, 1)) if kind == "full" else np.ones((K, d))
    start = {"covariance_type": kind, "tol": 0, "max_iter": 20}
    start |= {"means_init": X[:K], "weights_init": np.full(K, 1 / K)}
    theirs = mixture.GaussianMixture(
        K, precisions_init=unit, init_params="random_from_data", **start
    )
    return mixtures(X, GaussianMixture(K, covariances_init=unit, **start), theirs)


def by_default(n, d, K):
    models = (kind(K, random_state=0) for kind in (GaussianMixture, mixture.GaussianMixture))
    return mixtures(data.clusters(n, d, K), *models)


@job("mixture-2", "full mixture, 20 steps, 200,000 x 2, K=8", 15)
def mixture_2():
    return twenty_steps(200_000, 2, 8)


@job("mixture-16", "full mixture, 20 steps, 200,000 x 16, K=16", 8)
def mixture_16():
    return twenty_steps(200_000, 16, 16)


@job("mixture-64", "full mixture, 20 steps, 50,000 x 64, K=16", 4)
def mixture_64():
    return twenty_steps(50_000, 64, 16)


@job("mixture-diag", "diagonal mixture, 20 steps, 200,000 x 16, K=16", 6)
def mixture_diag():
    return twenty_steps(200_000, 16, 16, "diag")


@job("mixture-default-2", "whole default mixture fit, 100,000 x 2, K=8", 2)
def mixture_default_2():
    return by_default(100_000, 2, 8)


@job("mixture-default-16", "whole default mixture fit, 100,000 x 16, K=16", 2)
def mixture_default_16():
    return by_default(100_000, 16, 16)
