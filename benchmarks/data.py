"""Seeded inputs."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


def correlated(n, d, rng, correlation=0.5):
    """Unit normal columns, each correlated with its neighbours."""
    X = rng.standard_normal((d, n))
    for j in range(1, d):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    return np.ascontiguousarray(X.T)


def draw_classes(X, n_classes, n_relevant, rng, strength=2.0):
    """Labels from a softmax model whose log odds have standard deviation near `strength`."""
    coef = np.zeros((X.shape[1], n_classes))
    relevant = rng.choice(X.shape[1], n_relevant, replace=False)
    coef[relevant] = rng.standard_normal((n_relevant, n_classes))
    scores = X @ coef
    scores -= scores.mean(axis=0)
    scores *= strength / (scores[:, 0] - scores[:, 1]).std()
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def dense(n, d, n_classes=2, n_relevant=None):
    rng = np.random.default_rng(0)
    X = correlated(n, d, rng)
    return X, draw_classes(X, n_classes, n_relevant or d, rng)


def text(n, d, words=60):
    """tf-idf rows with Zipf word frequencies."""
    rng = np.random.default_rng(0)
    frequency = 1 / np.arange(1, d + 1)
    columns = rng.choice(d, n * words, p=frequency / frequency.sum()).astype(np.int32)
    rows = np.arange(n, dtype=np.int32).repeat(words)
    X = TfidfTransformer().fit_transform(
        sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n, d))
    )
    return X, draw_classes(X, 2, d // 10, rng)


def codes(n, d, n_classes, n_levels=6):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n)
    cumulative = rng.dirichlet(np.full(n_levels, 8), (d, n_classes)).cumsum(axis=2)
    return np.column_stack([(rng.random((n, 1)) > table[y]).sum(axis=1) for table in cumulative]), y


def clusters(n, d, n_components):
    """Correlated Gaussian clusters of unequal size that overlap a little in any dimension."""
    rng = np.random.default_rng(0)
    labels = rng.choice(n_components, n, p=rng.dirichlet(np.full(n_components, 5)))
    X = rng.standard_normal((n, d))
    for k in range(n_components):
        shape = np.eye(d) + 0.5 * rng.standard_normal((d, d)) / np.sqrt(d)
        X[labels == k] = X[labels == k] @ shape + rng.standard_normal(d) * 6 / np.sqrt(d)
    return X


def regimes(n, d, n_states):
    """Gaussian steps whose state lasts about ten steps."""
    rng = np.random.default_rng(0)
    spell = np.cumsum(rng.random(n) < 0.1)
    states = rng.integers(n_states, size=spell[-1] + 1)[spell]
    return 2 * rng.standard_normal((n_states, d))[states] + rng.standard_normal((n, d))


def tree_codes(n, d, n_levels=4):
    """Each column copies a random earlier one half of the time."""
    rng = np.random.default_rng(0)
    X = rng.integers(n_levels, size=(d, n))
    for j in range(1, d):
        X[j] = np.where(rng.random(n) < 0.5, X[rng.integers(j)], X[j])
    return np.ascontiguousarray(X.T)
