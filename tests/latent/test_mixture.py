"""Mixtures of every distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from skprob import GaussianMixture, GenerativeClassifier, Mixture
from skprob.distributions import Categorical, ChowLiuTree, Multinomial

from .. import reference
from ..families import draw, each_family, rises
from .test_reference import MEASUREMENTS

Y = np.arange(400) % 2


@each_family
@pytest.mark.parametrize("holes", [0, 0.15])
def test_every_step_rises_to_a_fixed_point(distribution, kind, holes):
    X = draw(kind, Y, holes=holes)
    model = Mixture(distribution, 2, random_state=0).fit(X)
    assert rises(model.objective_history_)
    parts = np.column_stack([part.score_samples(X) for part in model.components_])
    assert_allclose(logsumexp(parts, b=model.weights_, axis=1), model.score_samples(X), atol=1e-12)
    assert_allclose(model.weights_, model.predict_proba(X).mean(axis=0), atol=1e-4)

    # Plain steps on other rows, from that start.
    model.set_params(warm_start=True, tol=0, max_iter=25)
    with pytest.warns(ConvergenceWarning):
        history = model.fit(draw(kind, Y * 2, seed=1, holes=holes)).objective_history_
    assert rises(history)
    assert history[-1] > history[0]


def test_latent_classes_do_not_depend_on_level_names():
    X = draw("levels", Y, holes=0.1)
    renamed = np.array(["z", "m", "a", None], dtype=object)[np.nan_to_num(X, nan=3).astype(int)]
    one, other = (
        Mixture(Categorical(), 2, random_state=0).fit(rows).predict_proba(rows)
        for rows in (X, renamed)
    )
    assert_allclose(one, other, atol=1e-6)
    supervised = GenerativeClassifier(Categorical()).fit(X, Y)
    assert abs(np.mean(one.argmax(axis=1) == Y) - 0.5) > supervised.score(X, Y) - 0.55


def test_topics_in_sparse_documents():
    rng = np.random.default_rng(0)
    topics, labels = rng.dirichlet(np.full(2000, 0.05), 5), np.arange(3000) % 5
    X = sparse.csr_array(rng.multinomial(30, topics[labels]))
    model = Mixture(Multinomial(0.1), 5, random_state=0).fit(X)
    assert adjusted_rand_score(labels, model.predict(X)) > 0.99


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (GaussianMixture("bic"), "inside another model"),
        (GaussianMixture(weights_init=[1]), "starting values"),
        ("normal", "distribution must be"),
    ],
)
def test_what_cannot_be_nested(inner, message):
    with pytest.raises(ValueError, match=message):
        GenerativeClassifier(inner).fit(draw("numbers", Y), Y)


def test_a_mixture_of_trees_on_nltcs():
    data = reference.arrays("nltcs")
    models = [Mixture(ChowLiuTree(), size, random_state=0).fit(data["train"]) for size in (2, 4, 8)]
    assert max(models, key=lambda model: model.score(data["valid"])).score(data["test"]) >= -6.05


def test_bic_finds_the_penguin_species():
    table = reference.frame("penguins")
    model = GaussianMixture("bic", random_state=0).fit(table[MEASUREMENTS])
    assert model.n_components_ == 3
    assert adjusted_rand_score(table["species"], model.predict(table[MEASUREMENTS])) >= 0.95


@pytest.mark.parametrize("distribution", [Categorical(0), ChowLiuTree(0)])
def test_without_smoothing_a_start_may_rule_rows_out(distribution):
    X = draw("levels", Y, holes=0.2)
    X[-1] = 9
    few = GenerativeClassifier(distribution, unlabeled=-1).fit(
        X, np.where(np.arange(400) < 6, Y, -1)
    )
    for model in (few, Mixture(distribution, 2, random_state=0).fit(X)):
        assert np.isfinite(model.score_samples(X)).all()
        assert rises(model.objective_history_)
