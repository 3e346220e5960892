"""scikit-learn's own checks, under every prior, coding and covariance type."""

import doctest
import importlib
import pkgutil
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils import ClassifierTags
from sklearn.utils.estimator_checks import parametrize_with_checks

import skprob
from skprob import (
    CategoricalNB,
    CoClustering,
    GaussianMixture,
    GenerativeClassifier,
    HiddenMarkovModel,
    LeastSquaresClassifier,
    MAPLinearRegression,
    MAPLogisticRegression,
    MAPLogisticRegressionCV,
    Mixture,
    NaiveBayes,
    NaiveBayesRegressor,
    Perceptron,
    RegressionClassifier,
    TreeAugmentedNB,
)
from skprob.distributions import (
    Bernoulli,
    Categorical,
    ChowLiuTree,
    Gaussian,
    Independent,
    Multinomial,
    Poisson,
)
from skprob.priors import (
    DirichletPrior,
    GaussianPrior,
    GroupLassoPrior,
    NormalInverseWishartPrior,
)

WEIGHT_PRIORS = ["gaussian", "laplace", "elastic_net", "group_lasso", "beta", "flat"]
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


class TwoColumns:
    """The check on sparse input takes whatever has predict_proba for a classifier, and reads how
    many columns to expect from its classifier tags. This tells it: two."""

    def __sklearn_tags__(self):
        return replace(
            super().__sklearn_tags__(), classifier_tags=ClassifierTags(multi_class=False)
        )


class SparseMixture(TwoColumns, Mixture):
    pass


class SparseHMM(TwoColumns, HiddenMarkovModel):
    pass


class Binarized(Bernoulli):
    """No tag asks the checks for binary data, so this makes it."""

    def _bind(self, schema, n_components):
        family = super()._bind(schema, n_components)
        read = family.read

        def binarize(table):
            numbers = table.numbers().copy()
            cells = numbers.data if table.is_sparse else numbers
            cells[(cells > 0) & (cells < np.inf)] = 1
            return read(replace(table, source=numbers, index=None))

        family.read = binarize
        return family


ESTIMATORS = [
    *(MAPLogisticRegression(prior) for prior in WEIGHT_PRIORS),
    MAPLogisticRegression(GroupLassoPrior(l1_ratio=0.5), standardize=True),
    MAPLogisticRegression(GaussianPrior(0.1, 2), intercept_prior=DirichletPrior(2)),
    *(
        LeastSquaresClassifier(coding, prior=prior, alpha=alpha)
        for coding in ("fisher", "one_hot")
        for prior, alpha in (("gaussian", 0.0), ("gaussian", 1.0), ("flat", 0.0))
    ),
    *(
        LeastSquaresClassifier(coding, prior=prior, alpha=1.0)
        for coding in ("fisher", "one_hot")
        for prior in ("laplace", "elastic_net", "group_lasso", "beta")
    ),
    *(MAPLogisticRegressionCV(prior, alphas=3, cv=2) for prior in WEIGHT_PRIORS),
    *(MAPLinearRegression(prior) for prior in WEIGHT_PRIORS),
    MAPLinearRegression(alpha=2.0, fit_intercept=False),
    RegressionClassifier(),
    RegressionClassifier(coding="ordinal"),
    Perceptron(),
    Perceptron(average=False),
    CategoricalNB(),
    CategoricalNB(0),
    CategoricalNB("evidence"),
    CategoricalNB(2, estimate="map", class_prior=DirichletPrior(1)),
    GaussianMixture(),
    GaussianMixture("bic"),
    GaussianMixture(2, prior=GaussianPrior(0, 100)),
    *(
        GaussianMixture(n_components, covariance_type=kind, prior=prior)
        for kind in COVARIANCE_TYPES
        for n_components, prior in ((3, "weak"), (2, "flat"), (2, NormalInverseWishartPrior()))
    ),
    Categorical(),
    Gaussian(),
    Gaussian("diag"),
    Independent(),
    ChowLiuTree(),
    Multinomial(),
    Poisson(),
    Binarized(),
    SparseMixture(Multinomial(), 2),
    SparseMixture(Poisson(), 2),
    SparseHMM(Poisson(), 2),
    NaiveBayes(),
    TreeAugmentedNB(),
    NaiveBayesRegressor(),
    CoClustering(),
    GenerativeClassifier(),
    GenerativeClassifier(unlabeled=-2),
    GenerativeClassifier(Gaussian("tied")),
    GenerativeClassifier(Multinomial()),
    GenerativeClassifier(Poisson()),
    GenerativeClassifier(Mixture(Gaussian("diag"), 2)),
    Mixture(),
    *(Mixture(part, 2) for part in (None, Categorical(), ChowLiuTree())),
    HiddenMarkovModel(),
    *(HiddenMarkovModel(part, 2) for part in (None, Categorical())),
    HiddenMarkovModel(GaussianMixture(2), 2),
]


# The checks' own data are separable and degenerate, and they cut max_iter to 5, so these
# warnings are right there.
@pytest.mark.filterwarnings("ignore:No optimum exists")
@pytest.mark.filterwarnings("ignore:.*did not converge in max_iter=[1-5] ")
@pytest.mark.filterwarnings("ignore:Only the prior holds up")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [name for name in skprob.__all__ if name[0].isupper()])
def test_every_estimator_is_checked(name):
    assert any(type(estimator) is getattr(skprob, name) for estimator in ESTIMATORS)


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(skprob.__path__, "skprob.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_readme_example(capsys):
    text = (Path(__file__).parents[1] / "README.rst").read_text(encoding="utf-8")
    (code,) = re.findall(r"code-block:: python\n((?:\n|    .*\n)+)", text)
    exec(textwrap.dedent(code), {})
    assert "proline" in capsys.readouterr().out
