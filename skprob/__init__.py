"""Probabilistic models with priors, as scikit-learn estimators."""

from . import priors
from .linear.logistic import MAPLogisticRegression

__version__ = "0.1.0"
