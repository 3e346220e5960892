"""Kernels for tree-structured distributions over level codes.

Levels are numbered across columns: column j has ``starts[j]`` to ``starts[j + 1]``. In a tree,
``table[level, u]`` is that level's probability given that its column's parent has code u, and
the root's parent always has code 0. `order` lists parents before their children. Pair counts
are packed: column a's part holds, for each of its levels, a row over all the levels before it
and then the level's own count.
"""

import numpy as np

from .._core.jit import kernel
from .._core.typing import Array


@kernel
def count_pairs(
    levels: Array, starts: Array, offsets: Array, labels: Array, weights: Array, counts: Array
) -> None:
    """Add labelled rows to `counts` (K, packed). `levels` (n, q) are ``starts + codes``."""
    for a in range(levels.shape[1]):  # one column at a time, so that its counts stay in cache
        width = starts[a] + 1
        for i in range(levels.shape[0]):
            row, weight = levels[i], weights[i]
            line = counts[labels[i], offsets[a] + (row[a] - starts[a]) * width :]
            for b in range(a):
                line[row[b]] += weight
            line[width - 1] += weight


@kernel
def count_pairs_soft(
    levels: Array, starts: Array, offsets: Array, shares: Array, counts: Array
) -> None:
    """As `count_pairs`, for `shares` (n, K) and `counts` (packed, K)."""
    for a in range(levels.shape[1]):
        width = starts[a] + 1
        for i in range(levels.shape[0]):
            base = np.uint64(offsets[a] + (levels[i, a] - starts[a]) * width)
            for b in range(a + 1):
                at = base + np.uint64(levels[i, b] if b < a else width - 1)
                for k in range(shares.shape[1]):
                    counts[at, k] += shares[i, k]


@kernel
def complete_log_density(
    columns: Array, starts: Array, parents: Array, logs: Array, out: Array
) -> None:
    """Add the log density of rows without holes, given as codes (q, n), to `out` (K, n)."""
    for k in range(len(parents)):
        target = out[k]
        for j in range(len(columns)):
            own, table = columns[j], logs[k, starts[j] :]
            other = columns[max(parents[k, j], 0)]
            if parents[k, j] < 0:
                for i in range(len(target)):
                    target[i] += table[own[i], 0]
            else:
                for i in range(len(target)):
                    target[i] += table[own[i], other[i]]


@kernel
def _upward(
    codes: Array,
    sizes: Array,
    starts: Array,
    order: Array,
    parents: Array,
    table: Array,
    logs: Array,
    beliefs: Array,
) -> float:
    """A row's log density. Each hole's `beliefs` become the likelihood of what is below it."""
    for j in range(len(codes)):
        if codes[j] >= sizes[j]:
            for level in range(starts[j], starts[j + 1]):
                beliefs[level] = 1.0
    total = 0.0
    for j in order[::-1]:
        parent, missing = parents[j], codes[j] >= sizes[j]
        hidden_parent = parent >= 0 and codes[parent] >= sizes[parent]
        known = np.int64(codes[parent]) if parent >= 0 else 0
        if not missing and not hidden_parent:
            total += logs[starts[j] + codes[j], known]
            continue
        first, last = (
            (starts[j], starts[j + 1])
            if missing
            else (starts[j] + codes[j], starts[j] + codes[j] + 1)
        )
        peak = 0.0
        for u in range(
            0 if hidden_parent else known, sizes[parent] if hidden_parent else known + 1
        ):
            message = 0.0
            for level in range(first, last):
                message += table[level, u] * (beliefs[level] if missing else 1.0)
            if hidden_parent:
                message *= beliefs[starts[parent] + u]
                beliefs[starts[parent] + u] = message
            peak = max(peak, message)
        if peak == 0.0:
            return -np.inf
        total += np.log(peak)
        if hidden_parent:  # rescaled, because a column may have hundreds of children
            for level in range(starts[parent], starts[parent + 1]):
                beliefs[level] /= peak
    return total


@kernel
def _conditional(table: Array, beliefs: Array, first: int, last: int, u: int, out: Array) -> None:
    """A hole's posterior over its levels `first` to `last`, if its parent has code u."""
    total = 0.0
    for level in range(first, last):
        out[level - first] = table[level, u] * beliefs[level]
        total += out[level - first]
    for v in range(last - first):
        out[v] = out[v] / total if total > 0.0 else 1.0 / (last - first)


@kernel
def _downward(
    codes: Array,
    sizes: Array,
    starts: Array,
    order: Array,
    parents: Array,
    table: Array,
    beliefs: Array,
    marginals: Array,
    work: Array,
) -> None:
    """After `_upward`: the posterior of every level."""
    for j in order:
        parent, first, last = parents[j], starts[j], starts[j + 1]
        for level in range(first, last):
            marginals[level] = 1.0 if level - first == codes[j] else 0.0
        if codes[j] >= sizes[j]:
            for u in range(sizes[parent] if parent >= 0 else 1):
                chance = marginals[starts[parent] + u] if parent >= 0 else 1.0
                if chance > 0.0:
                    _conditional(table, beliefs, first, last, u, work)
                    for v in range(last - first):
                        marginals[first + v] += chance * work[v]


@kernel
def infer(
    codes: Array,
    sizes: Array,
    starts: Array,
    orders: Array,
    parents: Array,
    tables: Array,
    logs: Array,
    posterior: Array,
    out: Array,
) -> None:
    """Set `out` (K, n) to the rows' log densities.

    Given a `posterior` (K, n) instead of an empty one, add each level's to `out` (n, levels).
    """
    beliefs, marginals, work = np.empty(starts[-1]), np.empty(starts[-1]), np.empty(starts[-1])
    for k in range(len(parents)):
        order, parent, table = orders[k], parents[k], tables[k]
        for i in range(len(codes)):
            density = _upward(codes[i], sizes, starts, order, parent, table, logs[k], beliefs)
            if not len(posterior):
                out[k, i] = density
            elif posterior[k, i] > 0.0:
                _downward(codes[i], sizes, starts, order, parent, table, beliefs, marginals, work)
                for level in range(starts[-1]):
                    out[i, level] += posterior[k, i] * marginals[level]


@kernel
def expect_pairs(
    codes: Array,
    sizes: Array,
    starts: Array,
    offsets: Array,
    order: Array,
    parents: Array,
    table: Array,
    logs: Array,
    weights: Array,
    fresh: bool,
    counts: Array,
) -> None:
    """Add one component's expected pair counts in rows with holes; if `fresh`, skip the holes.

    The expectation is the product of two levels' posteriors plus their covariance. That is 0
    unless a path of holes joins them, and follows the path one conditional at a time.
    """
    n_levels = starts[-1]
    beliefs, marginals, work = np.empty(n_levels), np.empty(n_levels), np.empty(n_levels)
    possible, owner = np.empty(n_levels, np.int64), np.empty(n_levels, np.int64)
    place, group = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    covariance = np.empty((0, 0))
    for i in range(len(codes)):
        row, weight = codes[i], weights[i]
        if weight == 0.0:
            continue
        if not fresh:
            _upward(row, sizes, starts, order, parents, table, logs, beliefs)
            _downward(row, sizes, starts, order, parents, table, beliefs, marginals, work)
        count = hidden = 0
        for a in range(len(sizes)):
            missing, before = row[a] >= sizes[a], count
            hidden += sizes[a] * missing
            for v in range(
                0 if missing else row[a], sizes[a] * (not fresh) if missing else row[a] + 1
            ):
                level = starts[a] + v
                marginals[level] = marginals[level] if missing else 1.0
                line, share = counts[offsets[a] + v * (starts[a] + 1) :], weight * marginals[level]
                for at in range(before):
                    line[possible[at]] += share * marginals[possible[at]]
                line[starts[a]] += share
                possible[count] = level
                count += 1
        if fresh:
            continue

        if len(covariance) < hidden:
            covariance = np.empty((hidden, hidden))
        count = 0
        for j in order:
            if row[j] < sizes[j]:
                continue
            parent, first, size = parents[j], starts[j], sizes[j]
            joined = parent >= 0 and row[parent] >= sizes[parent]
            place[j], group[j] = count, group[parent] if joined else j
            for v in range(size):
                owner[count + v] = j
                for at in range(count):
                    covariance[count + v, at] = 0.0
                for other in range(size):
                    covariance[count + v, count + other] = marginals[first + v] * (
                        (v == other) - marginals[first + other]
                    )
            for u in range(sizes[parent] if joined else 0):
                _conditional(table, beliefs, first, first + size, u, work)
                for v in range(size):
                    for at in range(count):
                        covariance[count + v, at] += work[v] * covariance[place[parent] + u, at]
            for v in range(size):
                for at in range(count):
                    covariance[at, count + v] = covariance[count + v, at]
                    b = owner[at]
                    if group[b] == group[j]:
                        later, code, earlier = (
                            (j, v, starts[b] + at - place[b])
                            if j > b
                            else (b, at - place[b], first + v)
                        )
                        counts[offsets[later] + code * (starts[later] + 1) + earlier] += (
                            weight * covariance[count + v, at]
                        )
            count += size


@kernel
def weighted_information(
    counts: Array, sizes: Array, starts: Array, offsets: Array, out: Array
) -> None:
    """Set `out` (2, q, q) to each pair's count times its mutual information, and its count."""
    by_own, by_other = np.empty(starts[-1]), np.empty(starts[-1])
    for a in range(len(sizes)):
        for b in range(a):
            total = entropy = 0.0
            for u in range(sizes[b]):
                by_other[u] = 0.0
            for v in range(sizes[a]):
                by_own[v] = 0.0
                for u in range(sizes[b]):
                    count = counts[offsets[a] + v * (starts[a] + 1) + starts[b] + u]
                    if count > 0.0:
                        by_own[v] += count
                        by_other[u] += count
                        total += count
            for v in range(sizes[a]):
                for u in range(sizes[b]):
                    count = counts[offsets[a] + v * (starts[a] + 1) + starts[b] + u]
                    if count > 1e-100 * total:
                        entropy += count * np.log((count / by_own[v]) * (total / by_other[u]))
            out[0, a, b] = out[0, b, a] = entropy
            out[1, a, b] = out[1, b, a] = total


@kernel
def spanning_tree(gains: Array, order: Array, parents: Array) -> None:
    """Prim's maximum spanning tree from column 0. Ties go to the earlier column."""
    q = len(order)
    best, outside = np.empty(q), np.empty(q, np.bool_)
    for j in range(q):
        best[j], outside[j], parents[j] = -np.inf, True, -1
    latest = 0
    for step in range(q):
        order[step], outside[latest] = latest, False
        chosen = -1
        for j in range(q):
            if outside[j]:
                if gains[latest, j] > best[j] + 1e-11:
                    best[j], parents[j] = gains[latest, j], latest
                if chosen < 0 or best[j] > best[chosen] + 1e-11:
                    chosen = j
        latest = chosen


@kernel
def edge_counts(
    counts: Array, sizes: Array, starts: Array, offsets: Array, parents: Array, out: Array
) -> None:
    """Gather the counts along each component's tree into `out`, shaped like the tables."""
    for k in range(len(parents)):
        for j in range(len(sizes)):
            p = parents[k, j]
            for v in range(sizes[j]):
                for u in range(sizes[p] if p >= 0 else 1):
                    if p > j:
                        at = offsets[p] + u * (starts[p] + 1) + starts[j] + v
                    else:
                        at = (
                            offsets[j]
                            + v * (starts[j] + 1)
                            + (starts[p] + u if p >= 0 else starts[j])
                        )
                    out[k, starts[j] + v, u] = max(counts[k, at], 0.0)
