"""The typical covariance within components, on which the weak prior is centred.

It is a harmonic mean, which the tightest component dominates: a prior that is too narrow barely
moves a wide component, but one that is too wide would swamp a tight one.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core.moments import Moments
from .._core.table import Table
from .._core.typing import Array
from .completed import Completed
from .covariance import TINY, Covariance, Full

WEAK_ROWS = 0.1
RIDGE = 1e-6  # the variance of a column that others determine, as a share of its total variance
_PROBE_CELLS = 1 << 18
_SINGULAR = 1e-11  # a share of a column's second moment that cannot be told from rounding
_MAGNIFIED = 30  # in roots of that share


class Spread(NamedTuple):
    typical: Array  # per component
    ridge: Array  # (components, d) variance given to columns that are constant or redundant
    collapsed: Array  # (components, d)


def measure_spread(
    kind: Covariance, moments: Moments, variances: Array, in_force: Array | None, known: Any = False
) -> Spread:
    """`variances` are the columns' overall ones. `in_force` is the last `typical`, if it acted.

    `known` marks columns that are already known to be redundant.
    """
    K = kind.n_components

    def over_set(values: Array) -> Array:
        return values if K == 1 else np.add.reduce(values.reshape(-1, K, *values.shape[1:]), 1)

    def per_component(values: Array) -> Array:
        return values.repeat(K, axis=0)

    def singular(covariances: Array, sizes: Array) -> tuple[Array, Array]:
        floors = _SINGULAR * kind.diagonal(sizes) + TINY
        factors, pivots = kind.whiten(covariances, floors)
        lost = pivots <= floors
        if factors.ndim == 3:  # steep slopes on earlier columns magnify a pivot's rounding error
            lost |= (np.abs(factors) @ np.sqrt(np.abs(floors))[:, :, None])[:, :, 0] > _MAGNIFIED
        return factors, lost

    rows = kind.pool(kind.per_entry(moments.weight)) + TINY
    scatter, second = kind.pool(moments.scatter), kind.pool(moments.second)
    all_rows = over_set(rows)
    pooled, pooled_second = over_set(scatter) / all_rows, over_set(second) / all_rows
    variances = kind.shared(variances)
    own, ridge = scatter / rows, np.zeros((len(pooled), kind.d))
    _, lost = whitened = singular(pooled, pooled_second)
    if isinstance(moments, Completed) or (lost | known).any():
        # A column is redundant if the others determine it across components too, and not merely
        # for want of rows. The same variance in every component then makes it as good as absent.
        offsets = moments.mean - per_component(moments.mean[::K])
        weight = over_set(moments.weight)
        offsets -= per_component(over_set(moments.weight * offsets) / (weight + TINY))
        between = kind.pool(kind.per_entry(moments.weight) * kind.outer(offsets))
        total = pooled + over_set(between) / all_rows
        redundant = lost & singular(total, total + pooled_second)[1]
        redundant &= (weight >= 2 * kind.rows_needed) | (kind.diagonal(total) == 0)
        ridge = RIDGE * variances * (redundant | known)
        pooled = pooled + kind.from_diagonal(ridge)
        added = per_component(kind.from_diagonal(ridge))
        own += added

    # Components with few rows have little say, so that a chance alignment cannot set the scale.
    unchanged = K == 1 and not ridge.any()  # from the pooled covariance
    factors, flat = whitened if unchanged else singular(own, second / rows)
    firm = own
    if isinstance(moments, Completed):
        # Holes are filled in from the covariance, and so echo the prior. Were it to follow them,
        # the two would shrink each other without end.
        firm = own - kind.pool(moments.doubt) / rows
        exact = ((ridge > 0) & (kind.diagonal(total) > 0)).any(axis=1)[:, None, None]
        seen = kind.pool(_seen_scatter(kind, moments)) / rows + added
        seen = np.where(per_component(exact), own, seen)
        pooled = over_set(seen * rows) / all_rows
        factors, constant = singular(seen, seen)
        flat = flat | constant
    flat_entries, any_flat = kind.per_entry(kind.any_column(flat)), flat.any()
    if K == 1 and not any_flat and firm is own:
        typical = own
    else:
        say = np.square(rows / (rows + 5 * kind.rows_needed)) * ~flat_entries
        voters = over_set(say)
        say /= per_component(voters + TINY)
        units = np.sqrt(variances)  # without which the precisions of tiny numbers overflow
        precision = over_set(kind.precisions(factors * np.sqrt(say) * units))
        inverse = kind.whiten(precision, 1e-14 * kind.diagonal(precision) + TINY)[0]
        typical = kind.precisions(inverse * np.where(voters > 0, units, 0))
        if any_flat or not voters.all():
            # Where every component is singular: the pooled covariance, its diagonal, or the
            # overall one.
            within, floors = kind.diagonal(pooled), _SINGULAR * kind.diagonal(pooled_second) + TINY
            within = np.where(within > floors, within, variances)
            pooled_flat = kind.per_entry(kind.any_column(singular(pooled, pooled_second)[1]))
            fallback = np.where(pooled_flat, kind.from_diagonal(within), pooled)
            typical = np.where(voters > 0, typical, fallback)
        typical = per_component(typical)

    excess = firm * rows - WEAK_ROWS * (typical if in_force is None else in_force)
    outweighed = singular(excess, second)[1] & ~kind.any_column(flat)
    if kind.rows_needed == 2 and any_flat:
        # A column that is constant in one component gets a whole row of the pooled variance, or
        # the first other value in it would outweigh all the other columns.
        typical = np.where(kind.per_entry(flat), per_component(fallback) / WEAK_ROWS, typical)
    return Spread(typical, per_component(ridge), flat | outweighed)


def _seen_scatter(kind: Covariance, moments: Completed) -> Array:
    """The variances of the observed cells, with correlations that few rows cannot take to 1."""
    seen, scatter, rows = moments.seen, moments.scatter, moments.weight
    expected = kind.diagonal(scatter)
    varies = (seen.scatter > _SINGULAR * seen.second) & (expected > 0)
    squares = varies * seen.scatter / (seen.weight + TINY) * rows
    factors = np.sqrt(squares) / np.sqrt(np.where(varies, expected, 1))
    share = np.maximum((kind.rows_needed / (kind.rows_needed + rows)) ** 3, RIDGE)
    return scatter * kind.outer(np.sqrt(1 - share) * factors) + kind.from_diagonal(share * squares)


def redundant_in_complete_rows(kind: Full, table: Table) -> Array:
    """The columns that earlier ones determine. Expected moments hide this where there are holes."""
    step = 1 + len(table) * kind.d // _PROBE_CELLS
    numbers = table[np.arange(0, len(table), step)].numbers()
    complete = numbers[~np.isnan(numbers).any(axis=1)]
    if len(np.unique(complete, axis=0)) < 2 * kind.rows_needed:
        return np.zeros(kind.d, dtype=bool)
    covariance = np.atleast_2d(np.cov((complete - complete[0]).T))[None]
    floors = _SINGULAR * kind.diagonal(covariance) + TINY
    return (kind.whiten(covariance, floors)[1] <= floors)[0] & (covariance[0].diagonal() > 0)
