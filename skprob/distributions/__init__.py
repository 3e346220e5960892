"""Distributions: density estimators by themselves, and components of other models."""

from .bernoulli import Bernoulli
from .categorical import Categorical
from .gaussian import Gaussian
from .independent import Independent
from .multinomial import Multinomial
from .poisson import Poisson
from .tree import ChowLiuTree

__all__ = [
    "Bernoulli",
    "Categorical",
    "ChowLiuTree",
    "Gaussian",
    "Independent",
    "Multinomial",
    "Poisson",
]
