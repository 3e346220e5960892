"""Bayes classifiers with their distribution chosen."""

from typing import Any

from .._core.typing import Array
from ..distributions import ChowLiuTree, Independent
from ..distributions.base import Component
from .base import BayesClassifier


class NaiveBayes(BayesClassifier):
    """Naive Bayes on a table of numbers, strings and holes.

    Parameters
    ----------
    columns : list of (distribution, columns), default=None
        Columns are names, positions or a mask. Of those left out, categories get a
        ``Categorical`` and numbers a diagonal ``Gaussian``.
    class_prior : array-like, BetaPrior, DirichletPrior or None, default=None
        The class probabilities, or rows to add to each class. None takes the frequencies.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    components_ : list of Independent
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from skprob import NaiveBayes
    >>> X = [[1.2, "red"], [0.9, None], [3.1, "blue"], [None, "blue"], [2.8, "red"]]
    >>> NaiveBayes().fit(X, list("aabbb")).predict([[1.0, "blue"], [None, "blue"]]).tolist()
    ['a', 'b']
    """

    def __init__(self, columns: Any = None, *, class_prior: Any = None) -> None:
        self.columns = columns
        self.class_prior = class_prior

    def _component(self) -> Component:
        return Independent(self.columns)


class TreeAugmentedNB(BayesClassifier):
    """Naive Bayes in which each column also depends on one other.

    All classes share the tree of greatest class-conditional mutual information. Every column is
    categorical, whatever its dtype, and missing cells are summed out exactly.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the Dirichlet prior on each table, as in ``ChowLiuTree``.
    class_prior : array-like, BetaPrior, DirichletPrior or None, default=None
        The class probabilities, or rows to add to each class. None takes the frequencies.

    Attributes
    ----------
    edges_ : ndarray of shape (n_features_in_ - 1, 2)
        The positions of each parent and child. The root is column 0.
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    components_ : list of ChowLiuTree
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
    """

    def __init__(self, alpha: float = 1.0, *, class_prior: Any = None) -> None:
        self.alpha = alpha
        self.class_prior = class_prior

    def _component(self) -> Component:
        return ChowLiuTree(self.alpha, tied=True)

    @property
    def edges_(self) -> Array:
        return self.components_[0].edges_
