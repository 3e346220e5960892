"""Paths and built-in tuning. Peers get the same alphas and folds, and may not stop early."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold

from skprob import MAPLogisticRegressionCV, logistic_path
from skprob.priors import GroupLassoPrior

from . import data
from .linear import log_loss, loosest
from .measure import Contest, Elsewhere, interpreter, job

WIDE, TALL = (500, 10_000, 2, 20), (50_000, 200, 2, 20)
PATHS = {
    "path-lasso-wide": ("lasso path of 100, 500 x 10,000", WIDE, 1),
    "path-lasso-tall": ("lasso path of 100, 50,000 x 200", TALL, 1),
    "path-groups-wide": ("group lasso path of 100, 500 x 10,000 in groups of 10", WIDE, 10),
    "path-groups-tall": ("group lasso path of 100, 50,000 x 200 in groups of 5", TALL, 5),
    "path-classes": ("grouped path of 100, 5 classes, 5,000 x 500", (5000, 500, 5, 30), 1),
}


def log_losses(X, y, coefs, intercepts):
    """The summed loss at each point of a path."""
    return np.array([log_loss(X, y, *point) for point in zip(coefs, intercepts)])


def adelie_path(python, X, y, alphas, tol, group_size):
    """The time that the other process measured, and its path."""
    with tempfile.TemporaryDirectory() as directory:
        problem, answer = Path(directory, "problem.npz"), Path(directory, "answer.npz")
        np.savez(problem, X=X, y=y, alphas=alphas, group_size=group_size, tol=tol)
        worker = Path(__file__).with_name("adelie_worker.py")
        subprocess.run([python, "-I", worker, problem, answer], check=True)
        with np.load(answer) as result:
            return Elsewhere(
                float(result["seconds"]), (alphas, result["coefs"], result["intercepts"])
            )


def glmnet_path(rscript, X, y, alphas, tol):
    with tempfile.TemporaryDirectory() as directory:
        problem, answer = Path(directory, "problem"), Path(directory, "answer")
        np.concatenate([[*X.shape, len(alphas), tol], X.ravel("F"), y, alphas]).tofile(problem)
        worker = Path(__file__).with_name("glmnet_worker.R")
        subprocess.run([rscript, worker, problem, answer], check=True)
        numbers = np.fromfile(answer)
    weights = numbers[1:].reshape(-1, len(alphas), 1 + X.shape[1]).swapaxes(0, 1)
    return Elsewhere(float(numbers[0]), (alphas, weights[..., 1:], weights[..., 0]))


def path(X, y, group_size=1):
    """The lasso, or the group lasso if there are groups of columns or more than two classes."""
    lasso = group_size == 1 and y.max() == 1
    prior = "laplace" if lasso else GroupLassoPrior(np.arange(X.shape[1]) // group_size)

    def objectives(alphas, coefs, intercepts):
        squares = np.square(coefs).sum(axis=1).reshape(len(coefs), -1, group_size).sum(axis=2)
        penalties = np.sqrt(group_size * squares).sum(axis=1)
        return log_losses(X, y, coefs, intercepts) + alphas[: len(coefs)] * penalties

    exact = logistic_path(X, y, prior, tol=1e-13)
    alphas, best = exact[0], objectives(*exact)

    def accuracy(result):
        found = objectives(*result)
        return f"{len(found)} points, worst objective gap {max(found / best[: len(found)]) - 1:.0e}"

    calls = {"skprob": partial(logistic_path, X, y, prior, alphas=alphas)}
    peers = {"adelie": ("ADELIE_PYTHON", partial(adelie_path, group_size=group_size))}
    if group_size == 1:
        peers["glmnet"] = "GLMNET_RSCRIPT", glmnet_path
    for name, (variable, run) in peers.items():
        if program := interpreter(variable):
            for tol in (1e-7, 3e-8, 1e-8, 3e-9, 1e-9):  # their default, then tighter
                peer = run(program, X, y, alphas, tol)
                if max(objectives(*peer.result) / best) <= 1 + 1e-6:
                    break
            calls[f"{name}, tol={tol:g}"] = lambda peer=peer: peer
    return Contest(calls, accuracy, X.nbytes)


for name, (title, shape, size) in PATHS.items():
    job(name, title, 2)(lambda shape=shape, size=size: path(*data.dense(*shape), size))


def tuning(X, y, n_alphas):
    """Two classes under a Gaussian prior. The gap is the worst over folds and alphas."""
    alphas, folds = np.geomspace(1e4, 1e-4, n_alphas), list(StratifiedKFold(5).split(X, y))

    def ours(**options):
        model = MAPLogisticRegressionCV(alphas=alphas, cv=folds, **options).fit(X, y)
        return model.coefs_paths_, model.intercepts_paths_

    def peer(solver, tol):
        model = LogisticRegressionCV(
            alphas=alphas,
            l1_ratios=(0,),
            cv=folds,
            scoring="neg_log_loss",
            solver=solver,
            tol=tol,
            max_iter=2000,
            use_legacy_attributes=False,
        ).fit(X, y)
        paths = model.coefs_paths_[:, 0, np.argsort(-model.alphas_)]
        return paths[..., :-1], paths[..., -1]

    def objectives(result):
        return np.array(
            [
                log_losses(X[train], y[train], coefs, intercepts)
                + alphas * np.square(coefs).sum(axis=(1, 2)) / 2
                for (train, _), coefs, intercepts in zip(folds, *result)
            ]
        )

    best = objectives(ours(tol=1e-13))

    def gap(result):
        return (objectives(result) / best).max() - 1

    calls = {"skprob": ours}
    for solver in ("lbfgs", "newton-cholesky"):
        tol = loosest(partial(peer, solver), lambda result: gap(result) <= 1e-6)
        if tol is None:
            print(f"(scikit-learn {solver} did not reach the optimum)")
        else:
            calls[f"scikit-learn {solver}, tol={tol:g}"] = partial(peer, solver, tol)
    return Contest(calls, lambda result: f"worst objective gap {gap(result):.0e}", X.nbytes)


@job("cv", "cross-validation, 5 folds, 100 alphas, 20,000 x 100", 5)
def cross_validation():
    return tuning(*data.dense(20_000, 100), 100)
