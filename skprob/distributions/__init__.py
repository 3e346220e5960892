"""Distributions: density estimators by themselves, and components of other models."""

from .categorical import Categorical
from .gaussian import Gaussian
from .independent import Independent

__all__ = ["Categorical", "Gaussian", "Independent"]
