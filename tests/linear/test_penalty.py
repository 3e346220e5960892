import numpy as np
import pytest
from numpy.testing import assert_allclose

from skprob.linear.penalty import Penalty
from skprob.priors import Sparse, Terms


@pytest.mark.parametrize("l1", [0, 0.3])
def test_the_proximal_map_is_exact_under_unequal_steps(l1):
    rng = np.random.default_rng(0)
    group, weights = np.array([1, 0, 2, 1, 0, 2, 3]), np.array([1.0, 0.2, 1e5, 0.0])
    penalty = Penalty.build(Terms(sparse=Sparse(np.full(7, l1), group, weights)), np.arange(7), 1.0)
    values, step = 5 * rng.normal(size=(3, 8)), 10 ** rng.uniform(-3, 3, (3, 8))
    shrunk = penalty.shrink(values, step)
    assert_allclose(shrunk[:, 0], values[:, 0])
    for g, weight in enumerate(weights):
        x, v, length = (array[:, 1:][:, group == g] for array in (shrunk, values, step))
        assert x.any() == (g != 2)
        if x.any():
            pull = (v - x) / length - weight * x / np.linalg.norm(x)
            expected = np.where(x != 0, l1 * np.sign(x), pull.clip(-l1, l1))
            assert_allclose(pull, expected, atol=1e-10)
