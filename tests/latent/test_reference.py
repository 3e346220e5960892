"""Mixtures against mclust, and missing data against R's norm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skprob import GaussianMixture
from skprob.distributions import Gaussian
from skprob.priors import NormalInverseWishartPrior

from .. import reference
from .clusters import matrices

MEASUREMENTS = ["bill_len", "bill_dep", "flipper_len", "body_mass"]


def rows(id):
    if id.startswith("faithful"):
        return reference.frame("faithful")
    return reference.frame("penguins")[MEASUREMENTS].dropna()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("id", ["faithful_gmm", "faithful_gmm_prior", "penguins_gmm"])
def test_the_default_start_reaches_the_best_known_optimum(id, seed):
    case, X = reference.case(id), rows(id)
    tolerance = case["tolerance"]
    for fit in case["values"]["fits"]:
        prior = "flat"
        if stated := fit.get("prior"):
            prior = NormalInverseWishartPrior(
                *(stated[key] for key in ("mean", "shrinkage", "dof", "scale"))
            )
        model = GaussianMixture(
            fit["n_components"],
            covariance_type=fit["covariance_type"],
            prior=prior,
            random_state=seed,
        ).fit(X)
        assert model.score(X) * len(X) == pytest.approx(fit["loglik"], abs=tolerance["loglik"])
        assert model.bic(X) == pytest.approx(fit["bic"], abs=tolerance["bic"])
        for ours, name in (
            (model.weights_, "weights"),
            (model.means_, "means"),
            (matrices(model), "covariances"),
        ):
            assert_allclose(ours, fit[name], rtol=tolerance["parameters_rel"])
        assert_allclose(model.predict_proba(X[:5]), fit["responsibilities_first5"], atol=1e-3)


@pytest.mark.parametrize("model", [Gaussian(prior="flat"), GaussianMixture(prior="flat")])
def test_missing_cells(model):
    case = reference.case("penguins_mvn_missing")
    expected, tolerance = case["values"], case["tolerance"]
    X = reference.frame("penguins_isotopes")[[*MEASUREMENTS, "delta_15n", "delta_13c"]]
    model.fit(X)
    assert model.score_samples(X).sum() == pytest.approx(
        expected["loglik_numpy"], abs=tolerance["loglik"]
    )
    relative = tolerance["parameters_rel"]
    assert_allclose(np.squeeze(model.means_), expected["mean"], rtol=relative)
    assert_allclose(np.squeeze(model.covariances_), expected["covariance"], rtol=relative)
    filled = model.impute(X)
    for row, values in expected["conditional_mean_rows_numpy"].items():
        assert_allclose(filled.iloc[int(row)], values, rtol=relative)
