"""L-BFGS for a stack of starts, with the EM step in place of the scaled gradient."""

import numpy as np

from .jit import kernel
from .typing import Array

_MOST_PAIRS, _FEWEST_PAIRS = 24, 4
_CELLS = 1 << 23  # for all the pairs, unless the fewest need more


class Secants:
    """What recent steps showed of the curvature.

    A point is an array (3, starts, parameters): its position, its gradient and its EM step.
    """

    def __init__(self, point: Array) -> None:
        _, n_starts, size = point.shape
        depth = min(max(_CELLS // max(point.size, 1), _FEWEST_PAIRS), _MOST_PAIRS)
        self.pairs = np.empty((depth, 3, n_starts, size))  # a ring of differences of points
        self.weights = np.zeros((depth, n_starts))  # 1 / curvature, or 0 for a pair to skip
        self.count = 0

    def direction(self, point: Array) -> Array:
        gradient, direction = point[1:].copy()
        _two_loops(self.pairs, self.weights, self.count, gradient, direction)
        return direction

    def learn(self, old: Array, new: Array, length: Array, useful: Array) -> None:
        """`new` is `length` along the direction from `old`."""
        at = self.count % len(self.pairs)
        _damped_pair(old, new, length, useful, self.pairs[at], self.weights[at])
        self.count += 1

    def forget(self, starts: Array) -> None:
        self.weights[:, starts] = 0


@kernel
def _two_loops(pairs: Array, weights: Array, count: int, gradient: Array, direction: Array) -> None:
    depth, (n_starts, size) = len(pairs), gradient.shape
    amounts = np.empty(depth)
    for s in range(n_starts):
        for age in range(depth):
            p, amount = (count + depth - 1 - age) % depth, 0.0
            if weights[p, s]:
                for j in range(size):
                    amount += pairs[p, 0, s, j] * gradient[s, j]
                amounts[p] = amount = amount * weights[p, s]
                for j in range(size):
                    gradient[s, j] -= amount * pairs[p, 1, s, j]
                    direction[s, j] -= amount * pairs[p, 2, s, j]
        for turn in range(depth):
            p, amount = (count + turn) % depth, 0.0
            if weights[p, s]:
                for j in range(size):
                    amount += pairs[p, 1, s, j] * direction[s, j]
                amount = amounts[p] - amount * weights[p, s]
                for j in range(size):
                    direction[s, j] += amount * pairs[p, 0, s, j]


@kernel
def _damped_pair(
    old: Array, new: Array, length: Array, useful: Array, pair: Array, weights: Array
) -> None:
    """Set `pair` to the step, and to the falls in the gradient and in the EM step."""
    for s in range(len(length)):
        weights[s] = seen = expected = 0.0
        if not useful[s]:
            continue
        for j in range(old.shape[2]):
            pair[0, s, j] = step = new[0, s, j] - old[0, s, j]
            seen += step * (old[1, s, j] - new[1, s, j])
            expected += length[s] * step * old[1, s, j]
        # Powell's damping: where the objective curves upwards, steps grow, but by at most 5 times.
        damped = expected > 0 and seen < 0.2 * expected
        trust = 0.8 * expected / (expected - seen) if damped else 1.0
        prior = (1 - trust) * length[s]
        for part in range(1, 3):
            for j in range(old.shape[2]):
                fall = old[part, s, j] - new[part, s, j]
                pair[part, s, j] = trust * fall + prior * old[part, s, j]
        curvature = 0.2 * expected if damped else seen
        if curvature > 1e-100:
            weights[s] = 1 / curvature
