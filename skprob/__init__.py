"""Probabilistic models with priors, as scikit-learn estimators."""

from . import distributions, priors
from .generative.categorical_nb import CategoricalNB
from .latent.gaussian_mixture import GaussianMixture
from .linear.least_squares import LeastSquaresClassifier
from .linear.logistic import MAPLogisticRegression
from .linear.logistic_cv import MAPLogisticRegressionCV, logistic_path
from .linear.perceptron import Perceptron
from .linear.regression import MAPLinearRegression
from .linear.regression_classifier import RegressionClassifier

__version__ = "0.1.0"

__all__ = [
    "CategoricalNB",
    "GaussianMixture",
    "LeastSquaresClassifier",
    "MAPLinearRegression",
    "MAPLogisticRegression",
    "MAPLogisticRegressionCV",
    "Perceptron",
    "RegressionClassifier",
    "distributions",
    "logistic_path",
    "priors",
]
