"""Checks of single parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .typing import Array


def check_number(value: Any, name: str, low: float = 0.0, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def check_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[Any] = (True, False)) -> Any:
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
    return value


def check_probabilities(value: Any, name: str, length: int, what: str) -> Array:
    """`length` probabilities, one per `what`, that sum to 1."""
    values = check_numbers(value, name, (length,), f"one per {what}")
    if values.min() < 0 or abs(values.sum() - 1) > 1e-6:
        raise ValueError(f"{name} must hold probabilities that sum to 1, not {value!r}.")
    return values / values.sum()


def check_numbers(value: Any, name: str, shape: tuple[int, ...], meaning: str) -> Array:
    """A copy of `value` as finite floats of the given shape."""
    try:
        values = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, not {value!r}.") from None
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but needs {shape}: {meaning}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite.")
    return values


def check_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
