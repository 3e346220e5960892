"""Recursions along Markov chains. They see only tables of shape (starts, steps, states).

`first` marks the steps that begin a sequence; the start probabilities are part of those steps'
emissions. The backward recursion is the forward one in reverse, with the transposed matrix, so
it too includes each step's own emission.

Normalising at every step is exact while no transition is impossible or nearly so. Otherwise a
state whose probability has underflowed may matter later, and the same sums are taken in logs.
"""

import numpy as np

from .._core.jit import exact_kernel, kernel
from .._core.simd import softmax_columns
from .._core.typing import Array

SMALLEST_SCALED = 1e-100  # transition probability


@kernel
def scale_emissions(scores: Array, at: int, emissions: Array, log_scales: Array) -> None:
    """Write the softmax of `scores` (starts, states, m) to m steps from `at`."""
    n_starts, n_states, m = scores.shape
    peak, rest = np.empty(m), np.empty(m)
    for s in range(n_starts):
        own, target = scores[s], emissions[s, at:]
        softmax_columns(own, peak, rest)
        for t in range(m):
            log_scales[s, at + t] = peak[t] + rest[t]
            for k in range(n_states):
                target[t, k] = own[k, t] if own[k, t] > 1e-200 else 0.0


@kernel
def recurse(
    emissions: Array,
    fresh: Array,
    matrices: Array,
    begin: int,
    end: int,
    way: int,
    out: Array,
    totals: Array,
) -> None:
    """``out[t] = emissions[t] * (out[t - way] @ matrix) / totals[t]``, which sums to 1."""
    n_states = matrices.shape[1]
    for s in range(len(matrices)):
        matrix, table, result = matrices[s], emissions[s], out[s]
        for step in range(begin, end, way):
            t, before, total = np.uint64(step), np.uint64(step - way), 0.0
            for k in range(n_states):
                predicted = 1.0
                if not fresh[t]:
                    predicted = 0.0
                    for j in range(n_states):
                        predicted += matrix[k, j] * result[before, j]
                result[t, k] = value = predicted * table[t, k]
                total += value
            totals[s, t], inverse = total, 1.0 / total
            for k in range(n_states):
                result[t, k] *= inverse


@kernel
def combine(predicted: Array, backward: Array, first: Array, at: int, posterior: Array) -> None:
    """Set `posterior` (starts, states, m) to ``predicted * backward``, normalised.

    `predicted` becomes the factor by which each step's ``outer(forward[t - 1], .) * matrix``
    gives the posterior of its transition.
    """
    n_starts, m, n_states = predicted.shape
    for s in range(n_starts):
        ahead, behind, out = predicted[s], backward[s, at:], posterior[s]
        for t in range(m):
            if first[at + t]:
                for k in range(n_states):
                    ahead[t, k] = 1.0
            total = 0.0
            for k in range(n_states):
                total += ahead[t, k] * behind[t, k]
            inverse = 1.0 / total
            for k in range(n_states):
                out[k, t] = ahead[t, k] * behind[t, k] * inverse
                ahead[t, k] = 0.0 if first[at + t] else behind[t, k] * inverse


@exact_kernel
def _log_product(logs: Array, other: Array) -> float:
    """``logsumexp(logs + other)``"""
    peak, total = -np.inf, 0.0
    for j in range(len(logs)):
        peak = max(peak, logs[j] + other[j])
    for j in range(len(logs)):
        if logs[j] + other[j] > peak - 50.0:
            total += np.exp(logs[j] + other[j] - peak)
    return peak + np.log(total) if total > 0.0 else peak


@exact_kernel
def log_recurse(
    emissions: Array,
    fresh: Array,
    matrices: Array,
    begin: int,
    end: int,
    way: int,
    out: Array,
    totals: Array,
) -> None:
    """As `recurse`, with every table in logs."""
    zeros = np.zeros(matrices.shape[1])
    for s in range(len(matrices)):
        for t in range(begin, end, way):
            for k in range(len(zeros)):
                predicted = 0.0 if fresh[t] else _log_product(matrices[s, k], out[s, t - way])
                out[s, t, k] = predicted + emissions[s, t, k]
            totals[s, t] = _log_product(out[s, t], zeros)
            for k in range(len(zeros)):
                out[s, t, k] -= totals[s, t]


@exact_kernel
def log_combine(
    forward: Array,
    backward: Array,
    first: Array,
    matrices: Array,
    at: int,
    posterior: Array,
    pairs: Array,
) -> None:
    """The posterior of m steps from `at`, and their expected transitions, from logs."""
    n_starts, n_states, m = posterior.shape
    predicted = np.empty(n_states)
    for s in range(n_starts):
        for t in range(at, at + m):
            for k in range(n_states):
                predicted[k] = 0.0 if first[t] else _log_product(matrices[s, k], forward[s, t - 1])
            total = _log_product(predicted, backward[s, t])
            for k in range(n_states):
                rest = backward[s, t, k] - total
                posterior[s, k, t - at] = np.exp(predicted[k] + rest)
                for j in range(0 if first[t] else n_states):
                    term = forward[s, t - 1, j] + matrices[s, k, j] + rest
                    if term > -700.0:
                        pairs[s, j, k] += np.exp(term)


@exact_kernel
def viterbi(
    emissions: Array, first: Array, matrix: Array, begin: int, end: int, path: Array
) -> None:
    """The likeliest path, from logs; -1 where there is none. `emissions` is overwritten."""
    n_states = len(matrix)
    for t in range(begin, end):
        peak = -np.inf
        for k in range(n_states):
            best = 0.0
            if not first[t]:
                best = -np.inf
                for j in range(n_states):
                    best = max(best, emissions[t - 1, j] + matrix[k, j])
            emissions[t, k] += best
            peak = max(peak, emissions[t, k])
        for k in range(n_states):  # so that an outlier's size costs later steps no digits
            emissions[t, k] -= peak
    for t in range(end - 1, begin - 1, -1):
        best, path[t] = -np.inf, -1
        for k in range(n_states):
            value = emissions[t, k] + (
                0.0 if t == end - 1 or first[t + 1] else matrix[path[t + 1], k]
            )
            if value > best:
                best, path[t] = value, k


@exact_kernel
def walk(start: Array, bounds: Array, draws: Array, states: Array) -> None:
    """A path from uniform `draws`, given cumulative probabilities."""
    for t in range(len(draws)):
        row, state = bounds[states[t - 1]] if t else start, 0
        while state < len(row) - 1 and draws[t] >= row[state]:
            state += 1
        states[t] = state
