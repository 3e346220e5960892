"""A quadratic with a dense Hessian plus a sparse penalty, minimised exactly.

Coordinate descent finds which weights are zero; Newton steps on the others remove the slow
convergence that correlated columns would give it.
"""

import numpy as np

from .._core.interrupts import pieces
from .._core.jit import leaf_kernel
from .._core.typing import Array
from .algebra import Cholesky
from .penalty import Penalty

_MAX_ROUNDS = 200
_ROUNDING = 1e-27  # of the gain, at which a sweep moves the weights by rounding error
# Where sweeps are slow to settle, going past each minimum (by less than twice) speeds them up.
_OVERSHOOT = 1.4
_LEAPS: tuple[float, ...] = (1.0, 0.5, 0.25, 0.1, 0.03)  # step lengths that stop many weights


def sparse_step(
    hessian: Array,
    gradient: Array,
    theta: Array,
    penalty: Penalty,
    exact_below: float,
    negligible: float,
    accuracy: float,
) -> tuple[Array, bool]:
    """Minimise ``gradient @ d + d @ hessian @ d / 2 + sparse penalty(theta + d)`` over d.

    Returns d and whether it is accurate. A step that gains more than `exact_below` may be
    approximate, ending when a sweep adds the share `accuracy`. `negligible` gains are not pursued.
    """
    l1, group, members, starts, widest = penalty.flattened(len(theta))
    x, slope, work = theta.flatten(), gradient.flatten(), np.empty((3, widest))
    # In a small system, sweeps reach rounding error for less than a Newton step's overhead.
    cheap = int(6e4 / (len(x) * (15 + 0.15 * len(x))))
    final = exact_below == np.inf
    share = _ROUNDING if final and cheap >= 100 else accuracy / 10
    total = 0.0
    for _ in range(_MAX_ROUNDS):
        n_sweeps = 10 + cheap + np.count_nonzero(x) // 8  # about the price of a Newton step
        for part in pieces(int(n_sweeps), 0.5 * hessian.size):
            gain, last = _sweeps(
                hessian, slope, x, l1, members, starts, penalty.norm_weight, part.start, part.stop,
                total, share, 1.0 if final else _OVERSHOOT, work,
            )  # fmt: skip
            total += gain
            if last <= share * total:
                break
        if not np.isfinite(total):
            break
        if (last <= accuracy * total and total > exact_below) or 0 <= last < _ROUNDING * total:
            return x.reshape(theta.shape) - theta, True
        newton_gain = _Support(hessian, slope, x, l1, group, penalty).descend()
        total += newton_gain
        enough = (1e-3 if total > exact_below else min(accuracy, 1e-6)) * total + negligible
        if last + newton_gain <= enough:
            return x.reshape(theta.shape) - theta, True
    return x.reshape(theta.shape) - theta, False


class _Support:
    """Newton steps among the weights at which the penalty is smooth."""

    def __init__(
        self, hessian: Array, slope: Array, x: Array, l1: Array, group: Array, penalty: Penalty
    ) -> None:
        weight = penalty.norm_weight[group]
        in_use = np.bincount(group, x != 0)[group] > 0
        self.kept = kept = np.flatnonzero((x != 0) | ((l1 == 0) & ((weight == 0) | in_use)))
        self.hessian, self.slope, self.x, self.penalty = hessian, slope, x, penalty
        self.l1, self.group, self.weight = l1[kept], group[kept], weight[kept]
        self.block = hessian.take(kept, axis=0).take(kept, axis=1)

    def descend(self) -> float:
        """Update `x` and `slope`, and return the gain.

        A weight that reaches 0 is held there and the step goes on without it. Stopping at the
        first one would let the next sweep bring it back, and zigzag along every flat valley.
        """
        values, slope = self.x[self.kept], self.slope[self.kept]
        factor = Cholesky(self._curvature(values))
        moving = np.ones(len(values), dtype=bool)
        total, lengths = 0.0, _LEAPS
        while True:
            gradient = slope + self.l1 * np.sign(values)
            if self.penalty.has_norms:
                gradient += self.weight * values / self._norms(values)
            direction = -factor.solve(gradient * moving)
            reach = self._reach(values, direction)
            first = min(reach.min(), 1.0)
            for length in [*(t for t in lengths if t > first), first, first / 3, first / 20]:
                stopped = reach <= length
                # The change as it will be rounded, or rounding would pass for a gain.
                change = np.where(stopped, 0.0, values + length * direction) - values
                image = self.block @ change
                gain = -change @ (slope + image / 2) - self._penalty_change(values, change)
                if gain > 0:
                    break
            else:
                break
            values, slope, total = values + change, slope + image, total + gain
            if length > first or not stopped.any():
                break
            for position in np.flatnonzero(stopped).tolist():
                factor.remove(position)
            moving &= ~stopped
            lengths = ()
        step = np.zeros_like(self.x)
        step[self.kept] = values - self.x[self.kept]
        self.x += step
        self.slope += self.hessian @ step
        return total

    def _group_sums(self, terms: Array) -> Array:
        return np.bincount(self.group, terms)[self.group]

    def _norms(self, values: Array) -> Array:
        """The norm of each weight's group, or 1 for a group at 0."""
        norms = np.sqrt(self._group_sums(values**2))
        return np.where(norms > 0, norms, 1.0)

    def _curvature(self, values: Array) -> Array:
        if not self.penalty.has_norms:
            return self.block
        norms = self._norms(values)
        stiffness, unit = self.weight / norms, values / norms
        together = self.group == self.group[:, None]
        curvature = self.block - together * np.outer(stiffness * unit, unit)
        diagonal = self.block.diagonal() + stiffness * np.maximum(1 - unit**2, 0)
        curvature.flat[:: len(values) + 1] = diagonal
        return curvature

    def _reach(self, values: Array, direction: Array) -> Array:
        """The step length at which each weight, or its whole group, reaches 0."""

        def ratio(squares: Array, closing: Array) -> Array:
            return np.divide(squares, closing, out=np.full(len(values), np.inf), where=closing > 0)

        closing = -values * direction
        reach = ratio(values**2, closing * (self.l1 > 0))
        if not self.penalty.has_norms:
            return reach
        whole = ratio(self._group_sums(values**2), self._group_sums(closing) * (self.weight > 0))
        return np.minimum(reach, whole)

    def _penalty_change(self, values: Array, change: Array) -> float:
        theta, step = np.zeros((2, len(self.x)))
        theta[self.kept], step[self.kept] = values, change
        shape = (-1, len(self.penalty.l1))
        return self.penalty.sparse_change(theta.reshape(shape), step.reshape(shape))


@leaf_kernel
def _soft(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@leaf_kernel
def _move(hessian: Array, slope: Array, x: Array, j: int, new: float, l1: float) -> float:
    """Set ``x[j]``, keep the slope current, and return the gain apart from group norms."""
    change = new - x[j]
    if change == 0.0:
        return 0.0
    gain = l1 * (abs(x[j]) - abs(new)) - change * (slope[j] + 0.5 * change * hessian[j, j])
    x[j] = new
    for i in range(len(slope)):
        slope[i] += change * hessian[j, i]
    return gain


@leaf_kernel
def _solve_group(
    hessian: Array,
    l1: Array,
    members: Array,
    weight: float,
    pull: Array,
    w: Array,
    image: Array,
    n_sweeps: int,
) -> None:
    """Minimise ``w H w / 2 - pull w + l1 |w| + weight * norm(w)`` from `w`; ``image = H w``.

    Alternates the exact length along w with a sweep on a quadratic bound of the norm.
    """
    size = len(members)
    excess = length = 0.0
    for a in range(size):
        excess += _soft(pull[a], l1[members[a]]) ** 2
        length += w[a] ** 2
    if excess <= weight**2:
        for a in range(size):
            w[a] = 0.0
        return
    restart = length == 0.0
    for sweep in range(n_sweeps + 3):
        if restart:  # along the steepest descent from 0, which is sure to gain
            for a in range(size):
                w[a] = _soft(pull[a], l1[members[a]])
            for a in range(size):
                image[a] = 0.0
                for b in range(size):
                    image[a] += hessian[members[a], members[b]] * w[b]
        linear = quadratic = length = 0.0
        for a in range(size):
            linear += pull[a] * w[a] - l1[members[a]] * abs(w[a])
            quadratic += w[a] * image[a]
            length += w[a] ** 2
        length = np.sqrt(length)
        restart = linear <= weight * length
        if restart:
            continue
        stretch = (linear - weight * length) / quadratic if quadratic > 0.0 else 1.0
        for a in range(size):
            w[a] *= stretch
            image[a] *= stretch
        if size == 1 or sweep >= n_sweeps:
            return
        stiffness = weight / (length * stretch)
        for a in range(size):
            j = members[a]
            target = pull[a] - image[a] + hessian[j, j] * w[a]
            change = _soft(target, l1[j]) / (hessian[j, j] + stiffness) - w[a]
            w[a] += change
            for b in range(size):
                image[b] += change * hessian[j, members[b]]


@leaf_kernel
def _dot(left: Array, right: Array) -> float:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total  # type: ignore[return-value]


@leaf_kernel
def row_sweeps(
    columns: Array,
    curvature: Array,
    extra: Array,
    gradient: Array,
    x: Array,
    l1: Array,
    starts: Array,
    norm_weight: Array,
    blocks: Array,
    by_row: Array,
    work: Array,
    origin: Array,
    members: Array,
    accuracy: float,
    n_sweeps: int,
    afresh: bool,
    turns: Array,
) -> int:
    """As `_sweeps` for the Hessian ``(columns * curvature) @ columns.T + diag(extra)``.

    Only each group's own block is formed, so a sweep reads `columns` once. Groups are contiguous.
    Arrays over rows are float32, which is enough for curvature; the gradient is exact.
    Blocks are kept unless `afresh`. Sweeps visit the groups in each of the orders `turns`.
    Returns the number of sweeps it took until one added the share `accuracy`, or 0.
    """
    n = columns.shape[1]
    moved, scaled = by_row[0], by_row[1]  # the first is curvature * (x - origin) @ columns
    slope, pull, w, image = work[0], work[1], work[2], work[3]
    for g in range(len(norm_weight) if afresh else 0):
        blocks[starts[g], 0] = -1.0  # not formed yet
    total = 0.0
    for sweep in range(n_sweeps):
        gain = 0.0
        for g in turns[sweep % len(turns)]:
            first, size = starts[g], starts[g + 1] - starts[g]
            block, excess, in_use = blocks[first : first + size], 0.0, False
            for a in range(size):
                j = first + a
                value = gradient[j] + extra[j] * (x[j] - origin[j]) + _dot(columns[j], moved)
                slope[a], w[a] = value, x[j]
                excess += _soft(value, l1[j]) ** 2
                in_use |= x[j] != 0.0
            if not in_use and excess <= norm_weight[g] ** 2:
                continue
            if block[0, 0] < 0.0:
                for a in range(size):
                    column = columns[first + a]
                    for i in range(n):
                        scaled[i] = curvature[i] * column[i]
                    for b in range(a + 1):
                        block[a, b] = block[b, a] = _dot(columns[first + b], scaled)
                    block[a, a] += extra[first + a]
            for a in range(size):
                image[a] = 0.0
                for b in range(size):
                    image[a] += block[a, b] * w[b]
                pull[a] = image[a] - slope[a]
            if norm_weight[g] > 0.0:
                own_l1 = l1[first : first + size]
                _solve_group(block, own_l1, members[:size], norm_weight[g], pull, w, image, 1)
            else:
                for a in range(size):
                    if block[a, a] > 0.0:
                        target = pull[a] + block[a, a] * w[a]
                        for b in range(size):
                            target -= block[a, b] * w[b]
                        w[a] = _soft(target, l1[first + a]) / block[a, a]
            # Going past the minimum is safe while no weight meets its kink.
            smooth = sweep > 0 and in_use
            inner = 0.0
            for a in range(size):
                beyond = w[a] + (_OVERSHOOT - 1.0) * (w[a] - x[first + a])
                smooth &= l1[first + a] == 0.0 or (
                    beyond * w[a] > 0.0 and w[a] * x[first + a] > 0.0
                )
                inner += beyond * w[a]
            for a in range(size if smooth and inner > 0.0 else 0):
                w[a] += (_OVERSHOOT - 1.0) * (w[a] - x[first + a])
            for a in range(size):
                change, column = w[a] - x[first + a], columns[first + a]
                if change != 0.0:
                    gain += block[a, a] * change * change
                    x[first + a] = w[a]
                    amount = np.float32(change)
                    for i in range(n):
                        moved[i] += amount * curvature[i] * column[i]
        total += gain
        if gain <= accuracy * total:
            return sweep + 1
    return 0


@leaf_kernel
def _sweeps(
    hessian: Array,
    slope: Array,
    x: Array,
    l1: Array,
    members: Array,
    starts: Array,
    norm_weight: Array,
    begin: int,
    end: int,
    earlier: float,
    accuracy: float,
    overshoot: float,
    work: Array,
) -> tuple[float, float]:
    """Update each group in turn. Returns the total gain and that of the last sweep."""
    pull, w, image = work[0], work[1], work[2]
    total = gain = 0.0
    for sweep in range(begin, end):
        gain = 0.0
        give = 1.0 if sweep < 2 else 1.0 / overshoot
        for g in range(len(norm_weight)):
            group = members[starts[g] : starts[g + 1]]
            if norm_weight[g] == 0.0:
                for j in group:
                    if hessian[j, j] > 0.0:
                        stiffness = give * hessian[j, j]
                        new = _soft(stiffness * x[j] - slope[j], l1[j]) / stiffness
                        gain += _move(hessian, slope, x, j, new, l1[j])
                continue
            before = after = difference = 0.0
            for a in range(len(group)):
                w[a] = x[group[a]]
                before += w[a] ** 2
            for a in range(len(group)):
                image[a] = 0.0
                if before > 0.0:
                    for b in range(len(group)):
                        image[a] += hessian[group[a], group[b]] * w[b]
                pull[a] = image[a] - slope[group[a]]
            _solve_group(hessian, l1, group, norm_weight[g], pull, w, image, 3)
            for a in range(len(group)):
                j = group[a]
                after += w[a] ** 2
                difference += (x[j] - w[a]) * (x[j] + w[a])
                gain += _move(hessian, slope, x, j, w[a], l1[j])
            if difference != 0.0:
                gain += norm_weight[g] * difference / (np.sqrt(before) + np.sqrt(after))
        total += gain
        if gain <= accuracy * (total + earlier):
            break
    return total, gain
