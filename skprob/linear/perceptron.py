"""The perceptron: an online, deterministic threshold function."""

from typing import Any, Self

import numpy as np

from .._core import progress
from .._core.base import atomic_fit
from .._core.checks import check_choice, check_count
from .._core.jit import kernel
from .._core.products import DenseBlock
from .._core.responses import encode_labels
from .._core.table import Table
from .._core.targets import read_labels
from .._core.typing import Array
from .base import LinearClassifier
from .design import Design


class Perceptron(LinearClassifier):
    """Visit the rows in order, and add each one that is misclassified to its class's weights.

    With more than two classes the row is also taken from the class that won. A tie is a
    mistake. Nothing is shuffled or scaled, so shuffle rows that are sorted by class.

    Parameters
    ----------
    average : bool, default=True
        Predict with the mean of the weights held after each row, which is far steadier than
        the last weights when the classes overlap.
    max_iter : int, default=20
        The number of passes that ``fit`` makes, which equals so many calls of ``partial_fit``.
    fit_intercept : bool, default=True
    categorical_features : "from_dtype", or names, positions or mask, default="from_dtype"
        Columns that are categories, besides the string, categorical and boolean ones.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_weights) or (n_classes, n_weights)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_mistakes_ : int
        In the last pass. 0 means that the last weights separate those rows.
    n_iter_ : int
        The passes made by the last call. Those after one without mistakes need not be made.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from skprob import Perceptron
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> Perceptron(average=False).fit(X, y).predict(X)
    array([0, 0, 0, 1])
    """

    def __init__(
        self,
        average: bool = True,
        *,
        max_iter: int = 20,
        fit_intercept: bool = True,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.average = average
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.categorical_features = categorical_features

    @atomic_fit
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from zero weights.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        n_passes = check_count(self.max_iter, "max_iter")
        data = self._open(X, reset=True)
        self.classes_, labels, _ = read_labels(y, None, data.n_rows)
        return self._learn(self._begin(data), labels.codes, n_passes)

    @atomic_fit
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass over these rows, from the current weights.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The first call fixes the levels of categorical columns. Later ones get no weight.
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Every class that will occur. The first call needs it.

        Returns
        -------
        self
        """
        fitted = self.__sklearn_is_fitted__()
        if classes is not None:
            classes = read_labels(classes, None, len(classes))[0]
            if fitted and classes.tolist() != self.classes_.tolist():
                raise ValueError(
                    f"classes is {classes.tolist()}, but was {self.classes_.tolist()} before."
                )
            self.classes_ = classes
        elif not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        table = self._table(X) if fitted else self._begin(self._open(X, reset=True))
        return self._learn(table, encode_labels(y, self.classes_, len(table)), 1)

    def _begin(self, data: Any) -> Table:
        table = self._fit_table(data, self.categorical_features, None)
        size = 1 + len(self._fit_layout(table, np.ones(len(table))).column)
        # The weights (intercept last), and the sum of their changes times the rows seen before
        # each. The mean of the weights follows from the two, at no cost for rows that are right.
        self._state = np.zeros((2, 1 if len(self.classes_) == 2 else len(self.classes_), size))
        self._n_seen = 0
        return table

    def _learn(self, table: Table, codes: Array, n_passes: int) -> Self:
        average = check_choice(self.average, "average")
        bias = float(check_choice(self.fit_intercept, "fit_intercept"))
        design, state, n = Design.raw(table, self._layout), self._state.copy(), len(table)
        scores, blocks = np.empty(state.shape[1]), table.blocks()
        for done in range(n_passes):
            mistakes = 0
            for rows in blocks:
                block, seen = design.block(rows), float(self._n_seen + done * n + rows.start)
                shared = codes[rows], state[0], state[1], scores, bias, seen
                if isinstance(block, DenseBlock):
                    found = _dense_pass(block.matrix, *shared)
                else:
                    found = _sparse_pass(block.indptr, block.indices, block.data, *shared)
                if found < 0:
                    table.check_finite(allow_missing=False)
                    raise ValueError("X has numbers so large that the model's outputs overflow.")
                mistakes += found
            if progress.step():
                n_passes = done + 1
            if not mistakes or n_passes == done + 1:
                break
        self._state, self._n_seen = state, self._n_seen + n_passes * n
        self.n_iter_, self.n_mistakes_ = done + 1, mistakes
        weights = state[0] - state[1] / self._n_seen if average else state[0]
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
        return self


@kernel
def _rival(scores: Array, own: int) -> int:
    """The other class that scores at least as high as `own`: -1 if none, -2 if not finite."""
    for score in scores:
        if not np.isfinite(score):
            return -2
    if len(scores) == 1:
        return -1 if scores[0] * (2 * own - 1) > 0 else 1 - own
    best = 1 if own == 0 else 0
    for k in range(len(scores)):
        if k != own and scores[k] > scores[best]:
            best = k
    return best if scores[best] >= scores[own] else -1


@kernel
def _sign(k: int, n_outputs: int, own: int, rival: int) -> float:
    """How a mistaken row enters output k. A single output is the second class's."""
    k += n_outputs == 1
    return 1.0 if k == own else -1.0 if k == rival else 0.0


@kernel
def _dense_pass(
    X: Array, codes: Array, w: Array, lag: Array, scores: Array, bias: float, seen: float
) -> int:
    """Returns the number of mistakes, or -1 at a score that is not finite."""
    mistakes, p = 0, X.shape[1]
    for i in range(len(X)):
        for k in range(len(w)):
            total = w[k, p]
            for j in range(p):
                total += w[k, j] * X[i, j]
            scores[k] = total
        own = np.int64(codes[i])
        rival = _rival(scores, own)
        if rival == -2:
            return -1
        if rival >= 0:
            mistakes += 1
            for k in range(len(w)):
                sign = _sign(k, len(w), own, rival)
                if sign != 0.0:
                    late = sign * (seen + i)
                    for j in range(p):
                        w[k, j] += sign * X[i, j]
                        lag[k, j] += late * X[i, j]
                    w[k, p] += sign * bias
                    lag[k, p] += late * bias
    return mistakes


@kernel
def _sparse_pass(
    indptr: Array,
    indices: Array,
    data: Array,
    codes: Array,
    w: Array,
    lag: Array,
    scores: Array,
    bias: float,
    seen: float,
) -> int:
    """As `_dense_pass`, for CSR rows."""
    mistakes, p = 0, w.shape[1] - 1
    for i in range(len(codes)):
        for k in range(len(w)):
            total = w[k, p]
            for at in range(indptr[i], indptr[i + 1]):
                total += w[k, indices[at]] * data[at]
            scores[k] = total
        own = np.int64(codes[i])
        rival = _rival(scores, own)
        if rival == -2:
            return -1
        if rival >= 0:
            mistakes += 1
            for k in range(len(w)):
                sign = _sign(k, len(w), own, rival)
                if sign != 0.0:
                    late = sign * (seen + i)
                    for at in range(indptr[i], indptr[i + 1]):
                        w[k, indices[at]] += sign * data[at]
                        lag[k, indices[at]] += late * data[at]
                    w[k, p] += sign * bias
                    lag[k, p] += late * bias
    return mistakes
