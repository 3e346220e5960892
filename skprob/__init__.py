"""Probabilistic models with priors, as scikit-learn estimators."""

from . import distributions, priors
from .generative.categorical_nb import CategoricalNB
from .latent.gaussian_mixture import GaussianMixture
from .linear.least_squares import LeastSquaresClassifier
from .linear.logistic import MAPLogisticRegression

__version__ = "0.1.0"

__all__ = [
    "CategoricalNB",
    "GaussianMixture",
    "LeastSquaresClassifier",
    "MAPLogisticRegression",
    "distributions",
    "priors",
]
