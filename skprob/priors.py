"""Priors: their parameters and their maths. They hold no fitted state.

Parameters described as *per column* take a number, one value per input column, or a dict by
column name in which the columns left out keep the default.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, expit
from sklearn.base import BaseEstimator

from ._core.checks import check_number
from ._core.levels import is_missing
from ._core.schema import Schema
from ._core.typing import Array

__all__ = [
    "BetaPrior",
    "DirichletPrior",
    "ElasticNetPrior",
    "GaussianPrior",
    "GroupLassoPrior",
    "LaplacePrior",
    "NormalInverseWishartPrior",
]


class Smooth(NamedTuple):
    """A twice differentiable penalty on each weight."""

    # (weights, *parameters) -> the value, slope and curvature at each weight
    function: Callable[..., tuple[Array, Array, Array]]
    parameters: tuple[Array, ...]  # each with one value per input column
    penalised: Array  # False where the penalty is identically 0
    # (factor, *parameters) -> the log of the integral of exp(-factor * penalty) over each weight
    log_mass: Callable[..., Array]


class Sparse(NamedTuple):
    """``sum_j l1[j] * sum(abs(W_j)) + sum_g norm_weight[g] * norm(W_g)``."""

    l1: Array  # per input column
    group: Array  # per input column, from 0
    norm_weight: Array  # per group


@dataclass
class Terms:
    """A prior on the weights, as the two kinds of term that the solver knows."""

    smooth: Smooth | None = None
    sparse: Sparse | None = None


class Prior(BaseEstimator):
    """Base class. It makes priors printable, clonable and tunable as ``prior__scale``."""

    def _values(self, name: str, length: int, what: str, value: Any = None) -> Array:
        """Parameter `name` as `length` numbers, one per `what`."""
        value = getattr(self, name) if value is None else value
        label = f"{type(self).__name__}'s {name}"
        try:
            values = np.asarray(value, dtype=np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"{label} must hold numbers, not {value!r}.") from None
        if values.shape not in ((), (length,)):
            raise ValueError(
                f"{label} has shape {values.shape}, but needs one value per {what}: {length}."
            )
        return np.full(length, values)

    def _require(self, valid: Array, name: str, rule: str, schema: Schema | None = None) -> None:
        if not valid.all():
            found = f"not {getattr(self, name)!r}"
            if schema is not None and not np.isscalar(getattr(self, name)):
                found = f"but is not for {schema.describe(np.flatnonzero(~valid))}"
            raise ValueError(f"{type(self).__name__}'s {name} must be {rule}, {found}.")

    def _per_column(self, name: str, schema: Schema, default: float) -> Array:
        value = getattr(self, name)
        if hasattr(value, "keys"):  # a dict, or a pandas Series indexed by column name
            value = _by_key(dict(value), _keys(schema), default, f"{type(self).__name__}'s {name}")
        return self._values(name, schema.n_columns, "column of X", value)

    def _inverse_scale(self, schema: Schema) -> Array:
        scale = self._per_column("scale", schema, 1.0)
        self._require(scale > 0, "scale", "positive", schema)
        self._require(scale >= 1e-100, "scale", "at least 1e-100", schema)  # it gets squared
        return 1 / scale


class WeightPrior(Prior):
    """A prior on the weights of a linear model. A new one only has to define `terms`."""

    def terms(self, schema: Schema, widths: Array) -> Terms:
        """The penalty, for input columns that expand to `widths` weights each."""
        raise NotImplementedError


def _keys(schema: Schema) -> list[Any]:
    return list(range(schema.n_columns)) if schema.names is None else schema.names


def _by_key(values: Mapping[Any, Any], keys: list[Any], defaults: Any, what: str) -> list[Any]:
    known = set(keys)
    if unknown := [key for key in values if key not in known]:
        raise ValueError(f"{what} names {unknown}, but the choices are {keys[:20]}.")
    return list(map(values.get, keys, np.broadcast_to(defaults, len(keys))))


def _quadratic(w: Array, mean: Array, precision: Array) -> tuple[Array, Array, Array]:
    deviation = w - mean
    slope = precision * deviation
    return 0.5 * slope * deviation, slope, precision


def _log_f(w: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    up, down = expit(w), expit(-w)
    return a * np.logaddexp(0, -w) + b * np.logaddexp(0, w), b * up - a * down, (a + b) * up * down


def _quadratic_mass(factor: Array, mean: Array, precision: Array) -> Array:
    return np.log(2 * np.pi / (factor * precision)) / 2


def _log_f_mass(factor: Array, a: Array, b: Array) -> Array:
    return betaln(factor * a, factor * b)


def _ridge(mean: Array, precision: Array) -> Smooth:
    return Smooth(_quadratic, (mean, precision), precision > 0, _quadratic_mass)


def _lasso(l1: Array) -> Sparse:
    return Sparse(l1, np.arange(len(l1)), np.zeros(len(l1)))


class GaussianPrior(WeightPrior):
    """Normal prior, with penalty ``sum(((w - mean) / scale) ** 2) / 2``.

    Parameters
    ----------
    mean : per column, default=0
    scale : per column, default=1
        The standard deviation. ``inf`` leaves a column unpenalised.
    """

    def __init__(self, mean: Any = 0, scale: Any = 1) -> None:
        self.mean = mean
        self.scale = scale

    def terms(self, schema: Schema, widths: Array) -> Terms:
        return Terms(smooth=_ridge(*self.mean_and_precision(schema)))

    def mean_and_precision(self, schema: Schema) -> tuple[Array, Array]:
        mean = self._per_column("mean", schema, 0.0)
        self._require(np.isfinite(mean), "mean", "finite", schema)
        return mean, self._inverse_scale(schema) ** 2

    def on_log_odds(self, n_outputs: int) -> tuple[Array, Array]:
        """The mean and precision of each intercept."""
        mean, scale = (self._values(name, n_outputs, "intercept") for name in ("mean", "scale"))
        self._require(np.isfinite(mean), "mean", "finite")
        self._require(scale > 0, "scale", "positive")
        return mean, scale**-2.0


class LaplacePrior(WeightPrior):
    """Laplace prior, with penalty ``sum(abs(w) / scale)``: the lasso, which gives exact zeros.

    Parameters
    ----------
    scale : per column, default=1
        ``inf`` leaves a column unpenalised.
    """

    def __init__(self, scale: Any = 1) -> None:
        self.scale = scale

    def terms(self, schema: Schema, widths: Array) -> Terms:
        return Terms(sparse=_lasso(self._inverse_scale(schema)))


class ElasticNetPrior(WeightPrior):
    """Penalty ``l1_ratio * sum(abs(v)) + (1 - l1_ratio) * sum(v ** 2) / 2``, ``v = w / scale``.

    Parameters
    ----------
    l1_ratio : float from 0 to 1, default=0.5
    scale : per column, default=1
        ``inf`` leaves a column unpenalised.
    """

    def __init__(self, l1_ratio: float = 0.5, scale: Any = 1) -> None:
        self.l1_ratio = l1_ratio
        self.scale = scale

    def terms(self, schema: Schema, widths: Array) -> Terms:
        ratio = check_number(self.l1_ratio, "ElasticNetPrior's l1_ratio", 0, 1)
        inverse = self._inverse_scale(schema)
        ridge = _ridge(np.zeros_like(inverse), (1 - ratio) * inverse**2)
        return Terms(ridge, _lasso(ratio * inverse))


class GroupLassoPrior(WeightPrior):
    """Penalty ``(1 - l1_ratio) * sum_g weight_g * norm(W_g) + l1_ratio * sum(abs(w))``.

    A group's weights, over all its columns and all classes, become zero together.

    Parameters
    ----------
    groups : None, sequence, dict or callable, default=None
        None makes each input column a group, so the levels of a categorical column enter and
        leave together. Otherwise one label per input column, a dict from column name to label,
        or a function from a column name to its label.
    l1_ratio : float from 0 to 1, default=0
        Above 0 this is the sparse-group lasso, which also has zeros inside a group.
    weights : None, float, sequence or dict, default=None
        By group label, or one per group in the order of the sorted labels (of the columns, when
        ``groups`` is None). The default is the square root of the group's number of expanded
        columns. 0 leaves a group wholly unpenalised.
    """

    def __init__(self, groups: Any = None, l1_ratio: float = 0, weights: Any = None) -> None:
        self.groups = groups
        self.l1_ratio = l1_ratio
        self.weights = weights

    def terms(self, schema: Schema, widths: Array) -> Terms:
        ratio = check_number(self.l1_ratio, "GroupLassoPrior's l1_ratio", 0, 1)
        labels, group = self._grouping(schema)
        weights = default = np.sqrt(np.bincount(group, widths))
        if self.weights is not None:
            given = self.weights
            if hasattr(given, "keys"):
                given = _by_key(dict(given), labels, default, "GroupLassoPrior's weights")
            weights = self._values("weights", len(labels), "group", given)
            self._require(np.isfinite(weights) & (weights >= 0), "weights", "finite and at least 0")
        return Terms(sparse=Sparse(ratio * (weights[group] > 0), group, (1 - ratio) * weights))

    def _grouping(self, schema: Schema) -> tuple[list[Any], Array]:
        """The group labels, and each column's position among them."""
        keys = _keys(schema)
        if self.groups is None:
            return keys, np.arange(len(keys))
        if (
            isinstance(self.groups, np.ndarray)
            and self.groups.dtype.kind in "iu"
            and self.groups.shape == (len(keys),)
        ):
            distinct, group = np.unique(self.groups, return_inverse=True)
            return distinct.tolist(), group
        if callable(self.groups):
            if schema.names is None:
                raise ValueError(
                    "GroupLassoPrior's groups is a function of the column name, but X has no "
                    "names. In a Pipeline, call set_output(transform='pandas') on it."
                )
            labels = [self.groups(name) for name in keys]
        elif isinstance(self.groups, Mapping):
            labels = _by_key(self.groups, keys, np.array(keys, object), "GroupLassoPrior's groups")
        else:
            labels = list(self.groups) if np.iterable(self.groups) else []
        if len(labels) != len(keys) or any(np.ndim(label) for label in labels[:1]):
            raise ValueError(
                f"GroupLassoPrior's groups needs one label for each of the {len(keys)} columns "
                f"of X, but has {len(labels)} entries."
            )
        if unlabelled := [j for j, label in enumerate(labels) if is_missing(label)]:
            raise ValueError(
                f"GroupLassoPrior's groups has no label for {schema.describe(unlabelled)}."
            )
        ordered = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
        position = {label: g for g, label in enumerate(ordered)}
        return ordered, np.array([position[label] for label in labels])


class BetaPrior(WeightPrior):
    """Beta prior on a probability, or on ``sigmoid(w)`` for a weight ``w``.

    On weights the penalty is ``sum(a * softplus(-w) + b * softplus(w))``, known as the
    log-F(2a, 2b) prior. On a base rate it adds ``a`` rows of the second (positive) class and
    ``b`` rows of the first.

    Parameters
    ----------
    a, b : per column, default=1
        Positive; or both 0, which leaves a column unpenalised.
    """

    def __init__(self, a: Any = 1, b: Any = 1) -> None:
        self.a = a
        self.b = b

    def terms(self, schema: Schema, widths: Array) -> Terms:
        a, b = self._per_column("a", schema, 1.0), self._per_column("b", schema, 1.0)
        for name, values in (("a", a), ("b", b)):
            valid = np.isfinite(values) & ((values > 0) | ((a == 0) & (b == 0)))
            self._require(valid, name, "positive and finite (or a = b = 0)", schema)
        return Terms(smooth=Smooth(_log_f, (a, b), a > 0, _log_f_mass))

    def pseudo_counts(self, n_classes: int) -> Array:
        """The rows added to each class."""
        if n_classes != 2:
            raise ValueError(
                f"A BetaPrior on the base rate needs two classes, but y has {n_classes}. "
                "Use a DirichletPrior."
            )
        return np.array([check_number(getattr(self, n), f"BetaPrior's {n}") for n in "ba"])


class DirichletPrior(Prior):
    """Dirichlet prior on the class probabilities.

    Parameters
    ----------
    concentration : float or one per class, default=1
        The rows added to each class, in the order of ``classes_``.
    """

    def __init__(self, concentration: Any = 1) -> None:
        self.concentration = concentration

    def pseudo_counts(self, n_classes: int) -> Array:
        """The rows added to each class."""
        counts = self._values("concentration", n_classes, "class")
        self._require(np.isfinite(counts) & (counts >= 0), "concentration", "finite and at least 0")
        return counts


class NormalInverseWishartPrior(Prior):
    """Conjugate prior on a Gaussian's mean and covariance.

    ``covariance ~ InverseWishart(dof, scale)`` and ``mu ~ N(mean, covariance / mean_precision)``.
    A diagonal or spherical variance is ``InverseGamma(dof / 2, scale / 2)``.

    Parameters
    ----------
    mean : per column, default=None
        None takes the column means.
    mean_precision : float, default=0.01
        How many rows the prior mean is worth.
    dof : float, default=None
        None takes the number of columns d, plus 2.
    scale : float, array of shape (d,) or (d, d), default=None
        A number or a vector is a diagonal. None takes the column variances, divided by
        ``n_components ** (2 / d)``.
    """

    def __init__(
        self,
        mean: Any = None,
        mean_precision: float = 0.01,
        dof: float | None = None,
        scale: Any = None,
    ) -> None:
        self.mean = mean
        self.mean_precision = mean_precision
        self.dof = dof
        self.scale = scale

    def resolve(
        self, schema: Schema, mean: Array, scale: Array
    ) -> tuple[Array, float, float, Array]:
        """The four parameters in full, given the default `mean` and diagonal of `scale`."""
        d = len(mean)
        name = "NormalInverseWishartPrior's "
        if self.mean is not None:
            mean = self._per_column("mean", schema, mean)  # type: ignore[arg-type]
            self._require(np.isfinite(mean), "mean", "finite", schema)
        matrix = np.diag(scale)
        if np.ndim(self.scale) == 2:
            matrix = np.asarray(self.scale, dtype=np.float64)
        elif self.scale is not None:
            matrix = np.diag(self._per_column("scale", schema, scale))  # type: ignore[arg-type]
        if matrix.shape != (d, d) or not is_covariance(matrix):
            raise ValueError(f"{name}scale must be positive definite and {d} by {d}.")
        dof = d + 2.0 if self.dof is None else check_number(self.dof, name + "dof")
        return mean, check_number(self.mean_precision, name + "mean_precision"), dof, matrix


def is_covariance(matrix: Array) -> bool:
    """Whether a matrix is symmetric and positive definite, whatever its columns' units."""
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        return False
    spread = np.sqrt(np.diag(matrix))
    correlation = matrix / spread / spread[:, None]
    return np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 0


WEIGHT_PRIORS: dict[str, Callable[[], WeightPrior]] = {
    "gaussian": GaussianPrior,
    "laplace": LaplacePrior,
    "elastic_net": ElasticNetPrior,
    "group_lasso": GroupLassoPrior,
    "beta": BetaPrior,
}


def weight_terms(prior: Any, schema: Schema, widths: Array) -> Terms:
    """The terms of a prior given as an object or by name."""
    if isinstance(prior, str):
        if prior == "flat":
            return Terms()
        prior = WEIGHT_PRIORS[prior]() if prior in WEIGHT_PRIORS else prior
    if not isinstance(prior, WeightPrior):
        raise ValueError(
            f"prior must be one of {[*WEIGHT_PRIORS, 'flat']} or a prior on weights from "
            f"skprob.priors, not {prior!r}."
        )
    return prior.terms(schema, widths)
