"""Probabilistic models with priors, as scikit-learn estimators."""

import importlib
from types import ModuleType

from . import distributions, priors
from .generative.categorical_nb import CategoricalNB
from .generative.classifier import GenerativeClassifier
from .generative.coclustering import CoClustering
from .generative.presets import NaiveBayes, TreeAugmentedNB
from .generative.regressor import NaiveBayesRegressor
from .latent.gaussian_mixture import GaussianMixture
from .latent.hmm import HiddenMarkovModel
from .latent.mixture import Mixture
from .linear.least_squares import LeastSquaresClassifier
from .linear.logistic import MAPLogisticRegression
from .linear.logistic_cv import MAPLogisticRegressionCV, logistic_path
from .linear.perceptron import Perceptron
from .linear.regression import MAPLinearRegression
from .linear.regression_classifier import RegressionClassifier

__version__ = "0.2.1"

__all__ = [
    "CategoricalNB",
    "CoClustering",
    "GaussianMixture",
    "GenerativeClassifier",
    "HiddenMarkovModel",
    "LeastSquaresClassifier",
    "MAPLinearRegression",
    "MAPLogisticRegression",
    "MAPLogisticRegressionCV",
    "Mixture",
    "NaiveBayes",
    "NaiveBayesRegressor",
    "Perceptron",
    "RegressionClassifier",
    "TreeAugmentedNB",
    "distributions",
    "logistic_path",
    "priors",
]


def __getattr__(name: str) -> ModuleType:
    """Load ``skprob.inspection`` and ``skprob.plot`` on first use, since fitting needs neither."""
    if name in ("inspection", "plot"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
