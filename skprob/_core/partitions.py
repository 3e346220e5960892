"""Varied first guesses at which rows belong together."""

import numpy as np

from .blocks import map_blocks
from .interrupts import waited_for
from .jit import kernel
from .typing import Array

_TRIALS = 4  # candidates for each seed of a careful start


def partitions(
    points: Array,
    weights: Array,
    n_groups: int,
    n_starts: int,
    rng: np.random.Generator,
    careful: bool = False,
) -> Array:
    """Labels (starts, rows) by k-means++, for `points` (dimensions, rows).

    Careful starts find well separated groups. Careless ones, and a random metric, reach optima
    that are no good as k-means solutions. Every other start is careful, or else all. One in four
    has a group that is no cell of k-means, but a halo around the others or a core within one.
    """
    distortions = np.arange(n_starts)[:, None] % 3 / (4 if careful else 2)
    scales = np.exp(rng.normal(size=(n_starts, len(points))) * distortions)
    draws = rng.random((n_starts, n_groups, _TRIALS))
    labels = np.zeros((n_starts, len(weights)), np.intp)

    def run(starts: Array) -> None:
        for s in starts:
            nested = s % 4 == 3 and not careful and n_groups > 1 and len(points) > 0
            trials, steps = (1, 0) if s % 2 and not careful and not nested else (_TRIALS, 4)
            scaled = np.ascontiguousarray(points * scales[s, :, None])
            centres, work = np.zeros((n_groups - nested, len(points))), np.empty((3, len(weights)))
            cost = 0.5 * points.size * n_groups
            waited_for(cost * trials, _seed, scaled, weights, draws[s], trials, work, centres)
            waited_for(cost * steps, _cluster, scaled, weights, steps, work, centres, labels[s])
            if nested:
                inside = _halo_or_core(scaled, work[0], draws[s, -1], halo=s % 8 == 3)
                labels[s, inside] = n_groups - 1

    n_jobs = min(1 + labels.size * n_groups * len(points) // 2**20, n_starts)
    map_blocks(run, np.array_split(np.arange(n_starts), n_jobs))
    return labels


def _halo_or_core(points: Array, distances: Array, draws: Array, *, halo: bool) -> Array:
    """Some rows: those at the greatest `distances`, or those nearest to a random one."""
    if halo:
        closeness = -distances
    else:
        closeness = np.square(points - points[:, [int(draws[0] * len(distances))]]).sum(axis=0)
    count = int(len(distances) * 0.5 * 0.1 ** draws[1])
    bound = np.partition(closeness, count)[count]
    return closeness <= bound + 1e-9 * abs(bound)


def split_and_merge(points: Array, weights: Array, posterior: Array, limit: int) -> Array:
    """Up to `limit` variants (starts, K, rows) of a posterior (K, rows).

    Each frees a component by merging the pair that overlap most, and uses it to split another.
    """
    K = len(posterior)
    overlap = (posterior * weights) @ posterior.T
    norms = np.sqrt(overlap.diagonal()) + 1e-150
    overlap /= norms * norms[:, None]
    empty = posterior @ weights < 1e-6 * weights.sum()
    overlap[empty] = overlap[:, empty] = 1
    first, second = np.triu_indices(K, 1)
    pairs = [(first[at], second[at]) for at in np.argsort(-overlap[first, second], kind="stable")]

    sides, promise = zip(*(_best_cut(points, shares * weights) for shares in posterior))
    order = np.argsort(-np.array(promise), kind="stable")
    moves = sorted(
        (2 * pair_rank + cut_rank, pair, k)
        for pair_rank, pair in enumerate(pairs[:limit])
        for cut_rank, k in enumerate(order[:limit])
    )[:limit]
    variants = np.tile(posterior, (len(moves), 1, 1))
    for variant, (_, (kept, freed), k) in zip(variants, moves):
        variant[kept] += variant[freed]
        if k in (kept, freed):  # cut the merged pair afresh
            k, side = kept, _best_cut(points, variant[kept] * weights)[0]
        else:
            side = sides[k]
        variant[freed] = variant[k] * side
        variant[k] *= ~side
    return variants


def bell_shaped(points: Array, weights: Array) -> bool:
    """Whether a group has neither heavy tails nor two humps along its longest axis."""
    members = weights > 1e-3 * weights.max()
    if not members.any():
        return False
    shares = weights[members] / weights[members].sum()
    centred, position = _longest_axis(points[:, members], shares)
    squares, scaled = np.square(centred).sum(axis=0), centred * np.sqrt(shares)
    gram = scaled @ scaled.T if len(scaled) < len(shares) else scaled.T @ scaled
    # The two sides are in the ratio 2 / pi for a Gaussian, and 3 / 4 for an even spread.
    one_hump = (shares @ np.abs(position)) ** 2 <= 0.75 * (shares @ np.square(position))
    # For a Gaussian, the squared distances have half this variance.
    return bool(one_hump and shares @ np.square(squares - gram.trace()) <= 4 * np.vdot(gram, gram))


def _best_cut(points: Array, weights: Array) -> tuple[Array, float]:
    """Halve a component across its longest axis. The score grows with its size and its length."""
    position = _longest_axis(points, weights)[1]
    return position > 0, float(weights @ np.square(position))


def _longest_axis(points: Array, weights: Array) -> tuple[Array, Array]:
    """The centred points, and their positions along that axis."""
    centred = points - (points @ weights / (weights.sum() + 1e-300))[:, None]
    position = centred.T @ centred[:, np.argmax(weights * np.square(centred).sum(axis=0))]
    for _ in range(6):
        axis = centred @ (weights * position)
        position = (axis / (np.sqrt(axis @ axis) + 1e-300)) @ centred
    return centred, position


@kernel
def _distances(points: Array, centre: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(len(centre)):
        value = centre[j]
        for i in range(len(out)):
            out[i] += (points[j, i] - value) * (points[j, i] - value)


@kernel
def _seed(
    points: Array, weights: Array, draws: Array, trials: int, work: Array, centres: Array
) -> None:
    """Draw each centre in proportion to squared distance, keeping the best of several trials."""
    d, n = points.shape
    nearest, distance, best = work[0], work[1], work[2]
    candidate = np.empty(d)
    total = 0.0
    for i in range(n):
        nearest[i] = 1.0
        total += weights[i]
    for k in range(len(centres)):
        lowest = np.inf
        for trial in range(trials if k else 1):
            left, row = draws[k, trial] * total, 0
            while row < n - 1 and left >= weights[row] * nearest[row]:
                left -= weights[row] * nearest[row]
                row += 1
            for j in range(d):
                candidate[j] = points[j, row]
            _distances(points, candidate, distance)
            cost = 0.0
            for i in range(n):
                distance[i] = nearest[i] if k > 0 and nearest[i] < distance[i] else distance[i]
                cost += weights[i] * distance[i]
            if cost < lowest * (1 - 1e-9):
                lowest, best, distance = cost, distance, best
                for j in range(d):
                    centres[k, j] = candidate[j]
        total, nearest, best = lowest, best, nearest


@kernel
def _cluster(
    points: Array, weights: Array, steps: int, work: Array, centres: Array, labels: Array
) -> None:
    """Label each row by its nearest centre, after some steps of Lloyd's algorithm."""
    d, n = points.shape
    nearest, distance = work[0], work[1]
    totals = np.empty(len(centres))
    for step in range(steps + 1):
        for i in range(n):
            nearest[i] = np.inf
        for k in range(len(centres)):
            _distances(points, centres[k], distance)
            for i in range(n):
                # The margin breaks ties on a lattice the same way in any units.
                closer = distance[i] < nearest[i] * (1 - 1e-9)
                labels[i] = k if closer else labels[i]
                nearest[i] = distance[i] if closer else nearest[i]
        if step == steps:
            return
        for k in range(len(centres)):
            totals[k] = 1e-300
            for j in range(d):
                centres[k, j] = 0.0
        for i in range(n):
            totals[labels[i]] += weights[i]
        for i in range(n):
            k = labels[i]
            share = weights[i] / totals[k]
            for j in range(d):
                centres[k, j] += share * points[j, i]
