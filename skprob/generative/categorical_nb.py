"""Naive Bayes over categorical columns."""

from typing import Any

from .._core.typing import Array
from ..distributions.base import Component
from ..distributions.categorical import Categorical, by_column
from .base import BayesClassifier


class CategoricalNB(BayesClassifier):
    """Naive Bayes with Dirichlet smoothing. Every column is categorical, whatever its dtype.

    Cells may be strings, numbers or booleans, and need no encoder. A missing cell, or a level
    that ``fit`` did not see, says nothing about the class.

    Parameters
    ----------
    alpha : float or "evidence", default=1.0
        The concentration of the Dirichlet prior on each column in each class. "evidence"
        maximises the marginal likelihood. At 0, a row that is impossible in every class gets
        the probabilities that small values tend to.
    estimate : "mean" or "map", default="mean"
        The posterior mean is ``(n_v + alpha) / (n + L * alpha)`` for L levels. The mode has
        ``alpha - 1`` in place of ``alpha``.
    class_prior : array-like, BetaPrior, DirichletPrior or None, default=None
        The class probabilities, or rows to add to each class. None takes the frequencies.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    categories_ : list of ndarray of shape (n_levels,)
        The sorted levels of each column.
    n_categories_ : ndarray of shape (n_features_in_,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_levels)
    alpha_ : float
    components_ : list of Categorical
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from skprob import CategoricalNB
    >>> X = [["sun", "dry"], ["sun", None], ["rain", "wet"], ["rain", "dry"]]
    >>> model = CategoricalNB().fit(X, ["walk", "walk", "bus", "bus"])
    >>> model.predict_proba([["sun", "icy"]]).round(2).tolist()
    [[0.25, 0.75]]
    """

    def __init__(
        self, alpha: float | str = 1.0, *, estimate: str = "mean", class_prior: Any = None
    ) -> None:
        self.alpha = alpha
        self.estimate = estimate
        self.class_prior = class_prior

    def _component(self) -> Component:
        return Categorical(self.alpha, self.estimate)

    @property
    def categories_(self) -> list[Array]:
        return self._schema.levels

    @property
    def n_categories_(self) -> Array:
        return self._schema.n_levels

    @property
    def category_count_(self) -> list[Array]:
        return by_column(self._fitted["counts"], self._schema)

    @property
    def feature_log_prob_(self) -> list[Array]:
        return by_column(self._fitted["log_probabilities"], self._schema)

    @property
    def alpha_(self) -> float:
        return float(self._fitted["alpha"][0])
