"""A quadratic with a dense Hessian plus a sparse penalty, minimised exactly.

Coordinate descent finds which weights are zero; Newton steps on the others remove the slow
convergence that correlated columns would give it.
"""

import numpy as np

from .._core.jit import kernel
from .._core.typing import Array
from .algebra import solve_semidefinite
from .penalty import Penalty

_MAX_ROUNDS = 200


def sparse_step(
    hessian: Array, gradient: Array, theta: Array, penalty: Penalty, exact_below: float
) -> Array:
    """Minimise ``gradient @ d + d @ hessian @ d / 2 + sparse penalty(theta + d)`` over d.

    A step that gains more than `exact_below` may be approximate.
    """
    n_outputs = len(theta)
    l1, group = np.tile(penalty.l1, n_outputs), np.tile(penalty.group, n_outputs)
    members = np.argsort(group, kind="stable").view(np.uintp)
    starts = np.concatenate([[0], np.cumsum(np.bincount(group))])
    x, slope = theta.flatten(), gradient.flatten()
    work = np.empty((3, np.diff(starts).max()))
    total = 0.0
    for _ in range(_MAX_ROUNDS):
        n_sweeps = 10 + np.count_nonzero(x) // 8  # about the price of a Newton step
        gain, last = _sweeps(
            hessian, slope, x, l1, members, starts, penalty.norm_weight, n_sweeps, total, work
        )
        total += gain
        if last <= 1e-5 * total and total > exact_below:
            break
        newton_gain = _newton_on_support(hessian, slope, x, l1, group, penalty)
        total += newton_gain
        if last + newton_gain <= (1e-3 if total > exact_below else 1e-6) * total + 1e-22 * exact_below:
            break
    return x.reshape(theta.shape) - theta


def _newton_on_support(
    hessian: Array, slope: Array, x: Array, l1: Array, group: Array, penalty: Penalty
) -> float:
    """Step where the penalty is smooth, stopping weights at 0. Updates `x` and `slope`."""
    shape = (-1, len(penalty.l1))
    weight = penalty.norm_weight[group]
    norms = penalty.group_norms(x.reshape(shape))[group]
    support = np.flatnonzero((x != 0) | ((l1 == 0) & ((weight == 0) | (norms > 0))))
    values, l1, group = x[support], l1[support], group[support]
    block = curvature = hessian.take(support, axis=0).take(support, axis=1)
    gradient = slope[support] + l1 * np.sign(values)
    if penalty.has_norms:
        norms = np.where(norms[support] > 0, norms[support], 1.0)
        stiffness, unit = weight[support] / norms, values / norms
        gradient += stiffness * values
        curvature = block - (group == group[:, None]) * np.outer(stiffness * unit, unit)
        curvature.flat[:: len(support) + 1] += stiffness
    direction = -solve_semidefinite(curvature, gradient)

    # The step length at which each weight, or its whole group, reaches 0.
    closing = np.where(l1 > 0, -values * direction, 0.0)
    reach = np.divide(values**2, closing, out=np.full(len(values), np.inf), where=closing > 0)
    if penalty.has_norms:
        closing = -np.bincount(group, values * direction)[group] * (stiffness > 0)
        whole = np.divide(norms**2, closing, out=np.full(len(values), np.inf), where=closing > 0)
        reach = np.minimum(reach, whole)
    first = min(reach.min(), 1.0)
    lengths = [t for t in (1.0, 0.5, 0.25, 0.1, 0.03) if t > first] + [first, first / 3, first / 20]
    step = np.zeros_like(x)
    for length in lengths:
        change = np.where(reach <= length, -values, length * direction)
        step[support] = change
        gain = -change @ (slope[support] + 0.5 * (block @ change))
        gain -= penalty.sparse_change(x.reshape(shape), step.reshape(shape))
        if gain > 0:
            x += step
            slope += hessian @ step
            return gain
    return 0.0


@kernel
def _soft(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@kernel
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


@kernel
def _solve_group(
    hessian: Array, l1: Array, members: Array, weight: float, pull: Array, w: Array, image: Array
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
    for sweep in range(6):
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
        if size == 1 or sweep >= 3:
            return
        stiffness = weight / (length * stretch)
        for a in range(size):
            j = members[a]
            target = pull[a] - image[a] + hessian[j, j] * w[a]
            change = _soft(target, l1[j]) / (hessian[j, j] + stiffness) - w[a]
            w[a] += change
            for b in range(size):
                image[b] += change * hessian[j, members[b]]


@kernel
def _sweeps(
    hessian: Array,
    slope: Array,
    x: Array,
    l1: Array,
    members: Array,
    starts: Array,
    norm_weight: Array,
    n_sweeps: int,
    earlier: float,
    work: Array,
) -> tuple[float, float]:
    """Update each group in turn. Returns the total gain and that of the last sweep."""
    pull, w, image = work[0], work[1], work[2]
    total = gain = 0.0
    for _ in range(n_sweeps):
        gain = 0.0
        for g in range(len(norm_weight)):
            group = members[starts[g] : starts[g + 1]]
            if norm_weight[g] == 0.0:
                for j in group:
                    if hessian[j, j] > 0.0:
                        new = _soft(hessian[j, j] * x[j] - slope[j], l1[j]) / hessian[j, j]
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
            _solve_group(hessian, l1, group, norm_weight[g], pull, w, image)
            for a in range(len(group)):
                j = group[a]
                after += w[a] ** 2
                difference += (x[j] - w[a]) * (x[j] + w[a])
                gain += _move(hessian, slope, x, j, w[a], l1[j])
            if difference != 0.0:
                gain += norm_weight[g] * difference / (np.sqrt(before) + np.sqrt(after))
        total += gain
        if gain <= 1e-6 * (total + earlier):
            break
    return total, gain
