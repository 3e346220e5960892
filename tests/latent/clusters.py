"""Seeded data for the mixture tests."""

import numpy as np

KINDS = ["full", "tied", "diag", "spherical"]


def clusters(seed=0, n=300, d=3, K=3, separation=4):
    """Rows from correlated Gaussians, and the component of each."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % K
    X = rng.normal(size=(n, d))
    for k in range(K):
        shape = np.eye(d) + 0.4 * rng.normal(size=(d, d)) / np.sqrt(d)
        X[labels == k] = X[labels == k] @ shape + separation * (k + 0.2 * rng.normal(size=d))
    return X, labels


def blobs():
    """One column: 100 draws of N(0, 1), then 100 of N(8, 1)."""
    return (np.random.default_rng(0).normal(size=200) + np.repeat([0, 8], 100))[:, None]


def with_holes(X, share):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def matrices(model):
    """A mixture's covariances as one full matrix per component."""
    (K, d), values = model.means_.shape, model.covariances_
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(values, (K, d, d))
    return values.reshape(K, -1, 1) * np.eye(d)
