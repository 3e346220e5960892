"""All that a Gaussian needs to know of labelled rows, from one pass and without parameters."""

from typing import NamedTuple

import numpy as np

from .._core.batches import NeedsRows, TooEarly
from .._core.blocks import map_blocks
from .._core.jit import exact_kernel
from .._core.moments import Moments
from .._core.schema import Schema
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array, Parameters
from . import normal
from .covariance import Cells, Covariance, Full

_MOMENTS = ("origin", "weight", "first", "second")


class Columns(NamedTuple):
    """Over all the classes."""

    centre: Array
    variances: Array  # 1 for a constant column
    varies: Array
    complete: bool


def moments_of(summary: Parameters) -> Moments:
    return Moments(*(summary[name] for name in _MOMENTS))


def summarize(kind: Covariance, table: Table, labels: Labels) -> Parameters:
    """Each class's moments. "low", "high" and "holes" are the whole table's, once per class."""
    shape = kind.n_components, kind.d

    @np.errstate(over="ignore", invalid="ignore")
    def measure(rows: slice) -> Parameters:
        block, own = table[rows], labels.take(rows)
        block = Table(block.schema, block.numbers(), block.codes)
        low, high, holes = np.array([[np.inf], [-np.inf], [0]]).repeat(kind.d, axis=1)
        normal.column_ranges(block.source, low, high, holes)
        if low.min() == -np.inf or high.max() == np.inf:
            block.check_finite(allow_missing=True)
        if isinstance(kind, Full) and holes.any():
            raise incomplete(block.schema, holes > 0)
        # Deviations from a class's heaviest row are small, and exactly 0 in a constant column.
        origin = np.zeros(shape)
        normal.heaviest_cells(block.source, *own, origin)
        moments = kind.labelled_moments({"means": origin}, Cells(block), own)
        whole = {"low": low, "high": high, "holes": holes}
        return vars(moments) | {name: v[None].repeat(shape[0], 0) for name, v in whole.items()}

    summary = map_blocks(measure, table.blocks(0, int(kind.n_components * kind.cost)), merge)
    return summary | vars(moments_of(summary).centred())


def incomplete(schema: Schema, columns: Array) -> NeedsRows:
    return NeedsRows(
        f"X has missing cells in {schema.describe(np.flatnonzero(columns))}, which a full "
        "covariance can only fill in over several passes."
    )


def _ranges(summary: Parameters) -> tuple[Array, Array]:
    seen = summary["weight"] > 0
    return np.where(seen, summary["low"], np.inf), np.where(seen, summary["high"], -np.inf)


def merge(one: Parameters, other: Parameters) -> Parameters:
    (low, high), (other_low, other_high) = _ranges(one), _ranges(other)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = moments_of(one) + moments_of(other)
    return vars(moments) | {
        "low": np.minimum(low, other_low),
        "high": np.maximum(high, other_high),
        "holes": one["holes"] + other["holes"],
    }


def describe(summary: Parameters, schema: Schema) -> Columns:
    """Pool the classes, and check that the columns can be modelled."""
    origin, weight, first, second = (summary[name] for name in _MOMENTS)
    squares = second if second.ndim == 2 else second.diagonal(0, 1, 2).copy()
    found = np.empty((4, origin.shape[1]))
    _pool(origin, weight, first, squares, summary["low"], summary["high"], found)
    total, centre, variances, width = found
    if not total.all():
        raise TooEarly(
            f"X has no observed value in {schema.describe_numeric(total == 0)}. Drop it."
        )
    usable = variances > 1e-302
    if not usable.all():
        raise ValueError(
            f"X has numbers too large or too small to square in "
            f"{schema.describe_numeric(~usable)}. Rescale them."
        )
    return Columns(centre, variances, width > 0, not summary["holes"].any())


@exact_kernel
def _pool(
    origin: Array,
    weight: Array,
    first: Array,
    squares: Array,
    lows: Array,
    highs: Array,
    out: Array,
) -> None:
    """Each column's weight, mean, variance (1 if constant, 0 if it overflows) and range."""
    for j in range(origin.shape[1]):
        own = min(j, weight.shape[1] - 1)
        total, low, high = 0.0, np.inf, -np.inf
        for k in range(len(origin)):
            if weight[k, own] > 0:
                total += weight[k, own]
                low, high = min(low, lows[k, j]), max(high, highs[k, j])
        offset = variance = seen = 0.0
        for k in range(len(origin)):
            share = weight[k, own] / total
            if share > 0:
                shift = first[k, j] / weight[k, own]
                gap = (origin[k, j] - low) + shift - offset
                variance += (squares[k, j] - first[k, j] * shift) / total
                variance += gap * gap * share * (seen / (seen + share))
                seen += share
                offset += gap * (share / seen)
        fits = (high - low) ** 2 * max(total, 1.0) < 1e307
        out[0, j], out[1, j], out[3, j] = total, low + offset, high - low
        out[2, j] = (variance if high > low else 1.0) if fits else 0.0
