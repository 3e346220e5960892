"""Class labels and row weights."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_series, is_polars_series
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from .columns import PandasColumn
from .levels import Factor, factorize, is_missing
from .shards import Sharded, ShardedWeights, refuse_lazy
from .typing import Array


class Labels(NamedTuple):
    """The observed class and the weight of each row."""

    codes: Array  # unsigned, into the sorted classes
    weights: Array

    def take(self, rows: slice | Array) -> "Labels":
        return Labels(self.codes[rows], self.weights[rows])

    def indicators(self, n_classes: int) -> Any:
        """Each row's weight in its own class, as a sparse (rows, classes) matrix."""
        n_rows = len(self.codes)
        cells = self.weights, self.codes.astype(np.intp), np.arange(n_rows + 1)
        return sparse.csr_array(cells, (n_rows, n_classes))

    def totals(self, n_classes: int = 0) -> Array:
        """The weight of each class, for `n_classes` or more."""
        if isinstance(self.weights, ShardedWeights):
            totals = self.weights.totals
            return totals[: max(len(np.trim_zeros(totals, "b")), n_classes)]
        return np.bincount(self.codes, self.weights, n_classes)


def one_class(weights: Any) -> Labels:
    if isinstance(weights, ShardedWeights):
        pooled: Any = ShardedWeights(weights.runner, np.asarray, weights)
        pooled.totals = weights.totals.sum(keepdims=True)
        return Labels(Sharded(weights.runner, _zero_codes, weights), pooled)  # type: ignore[arg-type]
    return Labels(_zero_codes(weights), weights)


def _zero_codes(weights: Array) -> Array:
    return np.zeros(len(weights), np.uint32)


def sampling_chances(labels: Labels, totals: Array, size: int) -> Array:
    """Each row's chance of being among `size`, given the classes' `totals` over all the rows.

    Half the draws are spread evenly over the classes, since a rare class's rows say the most.
    """
    even = np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf)
    return labels.weights * (0.5 * size * (1 / totals.sum() + 1 / even)).take(labels.codes)


def plain_array(values: Any) -> Any:
    """A series of numbers as an array, which spares it scikit-learn's slower checks."""
    if type(values) is np.ndarray:
        return values
    if is_polars_series(values) or (
        is_pandas_series(values) and isinstance(values.dtype, np.dtype)
    ):
        cells = values.to_numpy()
        return cells if cells.dtype.kind in "biuf" else values
    return values


def read_numbers(values: Any, name: str) -> tuple[Array, float, float]:
    """Finite float64 in one or two dimensions, and their least and greatest."""
    cells = plain_array(values)
    if (
        type(cells) is np.ndarray
        and cells.dtype.kind in "biuf"
        and 0 < cells.ndim < 3
        and cells.size
    ):
        cells = np.ascontiguousarray(cells, np.float64)
        least, greatest = cells.min(), cells.max()
        if -np.inf < least <= greatest < np.inf:
            return cells, least, greatest
    cells = check_array(values, ensure_2d=False, dtype=np.float64, order="C", input_name=name)
    return cells, cells.min(), cells.max()


def read_weights(sample_weight: Any, n_rows: int, *, piece: bool = False) -> Array:
    """A `piece` of a longer table may have no weight at all."""
    if sample_weight is None:
        return np.ones(n_rows)
    refuse_lazy(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights, least, largest = read_numbers(sample_weight, "sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if least < 0:
        row = int(weights.argmin())
        raise ValueError(f"sample_weight must not be negative, but row {row} has {weights[row]}.")
    if not largest and not piece:
        raise ValueError("sample_weight is zero for every row.")
    if largest > 1e100:  # sums of squares would overflow
        raise ValueError(f"sample_weight must be at most 1e100, but has {largest}. Rescale it.")
    return weights.copy()


def positive_rows(weights: Array) -> tuple[Array | None, Array]:
    """The rows that count (None if all do) and their weights."""
    if weights.min() > 0:
        return None, weights
    keep = np.flatnonzero(weights)
    return keep, weights[keep]


def check_length(y: Sized, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")


def read_labels(
    y: Any, sample_weight: Any, n_rows: int, class_weight: Any = None, unlabeled: Any = None
) -> tuple[Array, Labels, Array | None]:
    """The classes, the labels of the rows of positive weight, and those rows (None: all).

    Rows whose label is `unlabeled` get the code after the last class's.
    """
    factor = factor_labels(y, unlabeled)
    check_length(factor.index, n_rows)
    weights = read_weights(sample_weight, n_rows)
    if class_weight is not None:
        totals = np.bincount(factor.index, weights)
        weights *= class_factors(class_weight, factor.values, totals)[factor.index]
    keep, weights = positive_rows(weights)
    values, index = factor if keep is None else factor.take(keep)
    require_two_classes(values, "" if keep is None else " among the rows of positive weight")
    order = np.argsort(values)
    codes = np.append(np.argsort(order), len(order)).astype(np.uint32).take(index)
    return values[order], Labels(codes, weights), keep


def require_two_classes(classes: Array, where: str = "") -> None:
    if len(classes) < 2:
        found = f"one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise ValueError(f"A classifier needs at least two classes, but y has {found}{where}.")


def is_unlabeled(label: Any, unlabeled: Any) -> bool:
    if is_missing(label) or is_missing(unlabeled):
        return is_missing(label) and is_missing(unlabeled)
    return bool(label == unlabeled)


def factor_labels(y: Any, unlabeled: Any = None) -> Factor:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    refuse_lazy(y, "y")
    if type(y := plain_array(y)) is not np.ndarray and is_pandas_series(y):
        values, index = PandasColumn(y).factor
    else:
        if type(y) is not np.ndarray or y.ndim != 1:
            cells = y
            y = column_or_1d(cells, warn=True)
            if y.dtype.kind == "U" and isinstance(cells, list):  # NaN would become "nan"
                y = np.array(cells, dtype=object).ravel()
        values, index = factorize(y)
        values = values.astype(y.dtype) if y.dtype.kind in "US" else values
    if len(index) and index.min() < 0 and (unlabeled is None or not is_missing(unlabeled)):
        raise ValueError(f"Input y contains NaN (a missing label) in row {index.argmin()}.")
    if unlabeled is not None:
        known = np.array([not is_unlabeled(value, unlabeled) for value in values], dtype=bool)
        values, index = Factor(values, index).keep(known)
    if values.dtype.kind == "f":
        if np.isinf(values).any():
            raise ValueError("Input y contains infinity.")
        if (values % 1).any():
            raise ValueError("Unknown label type: y is continuous, but should hold classes.")
    elif values.dtype == object and not all(isinstance(value, str) for value in values):
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(f"Unknown label type: y must be all text or all integers, not {kinds}.")
    return Factor(values, index)


def class_factors(class_weight: Any, labels: Array, totals: Array) -> Array:
    """What `class_weight` multiplies each class by, given their weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros_like(totals), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    classes = labels.tolist()
    # A fold may lack a class, so a stray key is an error only if some class has no weight.
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight has {unknown}, but the classes are {sorted(classes)}.")
    factors = np.array([class_weight.get(label, 1.0) for label in classes], dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight!r}.")
    return factors
