"""Every estimator and method, through every container, on one row, hundreds and a million."""

from functools import cache, partial
from inspect import signature

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.utils import get_tags

from . import data
from .counterparts import PAIRS
from .measure import compare, section

WIDTH = 20
NAMES = [f"x{j}" for j in range(WIDTH)]
CONTAINERS = {
    "C array": np.ascontiguousarray,
    "Fortran array": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
}
# On a million rows, only the first method that a model has goes through every container.
METHODS = [
    "predict_proba", "predict", "score_samples", "predict_log_proba", "predict_joint_log_proba",
    "decision_function", "transform", "impute", "forecast", "bic", "aic",
]  # fmt: skip


@cache
def table(kind, n, mostly_zero):
    rng = np.random.default_rng(1)
    if kind == "clusters":
        return data.clusters(n, WIDTH, 3), None
    if kind in ("numbers", "regression"):
        X = data.correlated(n, WIDTH, rng)
        X *= rng.random(X.shape) < 0.2 if mostly_zero else 1
        if kind == "numbers":
            return X, data.draw_classes(X, 3, WIDTH, rng)
        return X, X @ rng.normal(size=WIDTH) + rng.normal(size=n)
    X, y = data.codes(n, WIDTH, 3)
    X *= rng.random(X.shape) < 0.2 if mostly_zero else 1
    return (1 * (X > 2) if kind == "binary" else X), y


def calls(model, X, y, row, methods, everything):
    """Each case's call, by the size of its input and its method. The first fits the model."""
    n, fitted = X.shape[0], clone(model)
    found = {(n, "fit"): partial(fitted.fit, X, y)}
    for method in (method for method in methods if hasattr(fitted, method)):
        found[n, method] = partial(getattr(fitted, method), X)
        if row is not None:
            found[1, method] = partial(getattr(fitted, method), row)
    if everything:
        if hasattr(fitted, "score"):
            found[n, "score"] = partial(fitted.score, X, y)
        if hasattr(fitted, "sample"):
            found[n, "sample"] = partial(fitted.sample, n)
        if hasattr(fitted, "partial_fit"):
            takes_classes = "classes" in signature(fitted.partial_fit).parameters
            options = {"classes": np.unique(y)} if takes_classes else {}
            found[n, "partial_fit"] = partial(clone(model).partial_fit, X, y, **options)
    return found


def time_pair(name, n):
    ours, make_peer, kind, _ = PAIRS[name]
    methods, peers = [method for method in METHODS if hasattr(ours, method)], {}
    for container, convert in CONTAINERS.items():
        is_sparse, everything = container in ("CSR", "CSC"), n < 1000 or container == "C array"
        if (is_sparse and not get_tags(ours).input_tags.sparse) or not (make_peer or everything):
            continue
        cells, y = table(kind, n, is_sparse)
        X, row = convert(cells), convert(cells[:1]) if n < 1000 else None
        if is_sparse not in peers:  # tuned on the first container of its kind
            peers[is_sparse] = make_peer and make_peer(ours, X, y)
        inputs = X, y, row, methods if everything else methods[:1], everything
        mine = calls(ours, *inputs)
        theirs = {} if peers[is_sparse] is None else calls(peers[is_sparse], *inputs)
        titles = {key: (f"{key[0]:,} x {WIDTH}, {container}", key[1]) for key in mine}
        compare(name, {titles[key]: (call, theirs.get(key)) for key, call in mine.items()})


def time_search(name):
    ours, make_peer, kind, grid = PAIRS[name]
    for n in 500, 50_000:
        cells, y = table(kind, n, False)
        # Each candidate of the peer's is tuned to be as accurate as ours.
        candidates = [clone(ours).set_params(**candidate) for candidate in ParameterGrid(grid)]
        peers = [make_peer(candidate, cells, y) for candidate in candidates]
        settings = [peer.get_params() for peer in peers]
        varied = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
        contenders = (ours, grid), (peers[0], [{key: [s[key]] for key in varied} for s in settings])
        X, cases = CONTAINERS["pandas"](cells), {}
        for n_jobs in 1, 2:
            searches = (GridSearchCV(*contender, n_jobs=n_jobs) for contender in contenders)
            title = f"{n:,} x {WIDTH}, pandas", f"GridSearchCV, n_jobs={n_jobs}"
            cases[title] = tuple(partial(search.fit, X, y) for search in searches)
        compare(name, cases)


for name in PAIRS:
    section(f"small {name}")(partial(time_pair, name, 500))
for name, pair in PAIRS.items():
    brief = pair.peer is None or name == "logistic, L1"  # whose counterpart would take minutes
    section(f"large {name}")(partial(time_pair, name, 100_000 if brief else 1_000_000))
for name, pair in PAIRS.items():
    if pair.grid:
        section(f"search {name}")(partial(time_search, name))
