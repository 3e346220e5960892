"""The first look spares the race only where the clusters leave no doubt."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from skprob import GaussianMixture
from skprob._core.partitions import bell_shaped
from skprob.latent import starts

from .clusters import clusters


@pytest.mark.parametrize("seed", range(5))
def test_plain_clusters_give_the_optimum_of_the_race(seed, monkeypatch):
    X = clusters(seed, separation=8)[0]
    with monkeypatch.context() as patch:
        patch.delattr(starts, "_race")
        hasty = GaussianMixture(3, random_state=seed).fit(X)
    monkeypatch.setattr(starts, "_evident", lambda *_: None)
    raced = GaussianMixture(3, random_state=seed).fit(X)
    assert hasty.lower_bound_ == pytest.approx(raced.lower_bound_, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_careful_starts_that_agree_on_a_wrong_cut_do_not_end_the_search(seed):
    """k-means parts two distant groups, but a tight core inside one of them is worth more."""
    rng = np.random.default_rng(seed)
    labels = np.arange(600) % 2
    X = rng.normal(size=(600, 2)) * np.where(labels, 1, 1e-3)[:, None]
    X[1::4] += 12
    assert adjusted_rand_score(labels, GaussianMixture(2, random_state=seed).fit_predict(X)) > 0.95


@pytest.mark.parametrize("d", [1, 3, 40])
def test_bell_shapes(d):
    rng, weights = np.random.default_rng(0), np.ones(2000)
    points = rng.normal(size=(d, 2000))
    assert bell_shaped(points, weights)
    assert not bell_shaped(points + 3 * rng.choice([-1, 1], 2000), weights)
    assert not bell_shaped(points / np.sqrt(rng.chisquare(3, 2000)), weights)
