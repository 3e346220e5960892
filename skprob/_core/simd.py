"""Scalar functions without branches or calls, so that loops over them vectorise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import inlined, kernel
from .typing import Array

_LN2_HIGH = float(np.float32(math.log(2)))  # few digits, so its integer multiples are exact
_LN2_LOW = -1.904654299957768e-09  # log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic
def _intrinsic_reinterpret(typing_context: Any, value: Any) -> Any:
    """The bits of a float as an integer, or the reverse."""
    target = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(value), generate


_reinterpret: Any = _intrinsic_reinterpret


@inlined
def minus(x: float, mean: float) -> float:
    """A difference that a reordered sum may not take apart."""
    return x - mean


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for index in range(len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inlined
def exp_negative(x: float) -> float:
    """``exp(x)`` for ``x <= 0``. Results that would be subnormal, and so slow, are 0."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    exponent = rounded - _ROUNDER
    remainder = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    power = _reinterpret((_reinterpret(rounded) + 1023) << 52)
    return 0.0 if x < -700.0 else _polynomial(_EXP_SERIES, remainder) * power


@inlined
def log1p_positive(x: float) -> float:
    """``log(1 + x)`` for finite ``x >= 0``."""
    bits = _reinterpret(1.0 + x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _reinterpret(bits - (exponent << 52))
    excess = x if exponent == 0 else mantissa - 1.0
    ratio = excess / (2.0 + excess)
    return np.int32(exponent) * math.log(2) + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@kernel
def softmax_columns(scores: Array, peak: Array, log_total: Array) -> None:
    """Replace each column of ``scores`` (K, n) by its softmax.

    Its log-sum-exp is ``peak + log_total``, given apart so that a loss near 0 keeps its digits.
    """
    n_classes, n = scores.shape
    for i in range(n):
        peak[i] = scores[0, i]
        log_total[i] = 0.0
    for k in range(1, n_classes):
        for i in range(n):
            peak[i] = scores[k, i] if scores[k, i] > peak[i] else peak[i]
    ties = np.empty(n)
    for i in range(n):
        ties[i] = -1.0
    for k in range(n_classes):
        for i in range(n):
            gap = scores[k, i] - peak[i]
            term = exp_negative(gap)
            scores[k, i] = term
            log_total[i] += term if gap < 0.0 else 0.0
            ties[i] += 0.0 if gap < 0.0 else 1.0
    for i in range(n):
        rest = log_total[i] + ties[i]
        log_total[i] = log1p_positive(rest)
        ties[i] = 1.0 / (1.0 + rest)
    for k in range(n_classes):
        for i in range(n):
            scores[k, i] *= ties[i]
