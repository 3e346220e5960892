"""Every distribution with data that suits it, for properties that all of them share."""

import numpy as np
import pytest

from skprob import GaussianMixture, Mixture
from skprob.distributions import (
    Bernoulli,
    Categorical,
    ChowLiuTree,
    Gaussian,
    Independent,
    Multinomial,
    Poisson,
)

FAMILIES = {
    "bernoulli": (Bernoulli(), "binary"),
    "categorical": (Categorical(), "levels"),
    "evidence": (Categorical("evidence"), "levels"),
    "multinomial": (Multinomial(), "counts"),
    "poisson": (Poisson(), "counts"),
    "tree": (ChowLiuTree(), "levels"),
    "tied tree": (ChowLiuTree(tied=True), "levels"),
    **{kind: (Gaussian(kind), "numbers") for kind in ("full", "tied", "diag", "spherical")},
    "product": (Independent([(Poisson(), [0]), (ChowLiuTree(), [1, 3])]), "mixed"),
    "gaussians": (GaussianMixture(2, random_state=0), "numbers"),
    "classes": (Mixture(Categorical(), 2, random_state=0), "levels"),
}
each_family = pytest.mark.parametrize(("distribution", "kind"), FAMILIES.values(), ids=FAMILIES)


def draw(kind, labels, seed=0, holes=0.0):
    """Four dependent columns whose distribution follows the labels."""
    rng = np.random.default_rng(seed)
    n = len(labels)
    centres = np.array([[-1, 1, -1, 0], [1, -1, 0, 1], [0, 1, 1.5, -1.5]])
    z = centres[labels] + rng.normal(size=(n, 4)) + 0.6 * rng.normal(size=(n, 1))
    levels, counts = np.digitize(z, [-0.6, 0.6]), rng.poisson(np.exp(1 + z / 2))
    mixed = np.column_stack([counts[:, 0], levels[:, 1], z[:, 2], levels[:, 3]])
    X = {"numbers": z, "binary": z > 0, "levels": levels, "counts": counts, "mixed": mixed}[kind]
    return np.where(rng.random((n, 4)) < holes, np.nan, X)


def rises(history):
    return len(history) < 2 or np.diff(history).min() >= -1e-11 * abs(history[-1])
