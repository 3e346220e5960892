"""Training rows that come in pieces: the batches of ``partial_fit``, or Dask's partitions.

Each piece is surveyed alone. Merged surveys give the levels and classes of all the rows, under
which any piece can then be read.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .levels import check_spelling, join_levels
from .reading import Input, check_levels
from .responses import read_targets
from .schema import Schema, forced_columns
from .suspects import not_categories
from .table import Table
from .targets import (
    Labels,
    check_length,
    factor_labels,
    one_class,
    positive_rows,
    read_labels,
    read_weights,
)
from .typing import Array


class Request(NamedTuple):
    """How a model wants its training data read."""

    categorical: Any  # as in `Input.fit_table`, like the next
    numeric: Any = False
    target: str | None = None  # "classes" or "numbers"
    class_weight: Any = None
    unlabeled: Any = None


class Rows(NamedTuple):
    """The rows of positive weight. Numeric targets, of shape (rows, targets), are the codes."""

    table: Table
    labels: Labels
    classes: Array  # empty unless y holds classes
    y_shape: tuple[int, ...] = ()  # of one row's numeric targets
    keep: Array | None = None  # their positions, unless they are all the rows


class NeedsRows(ValueError):
    """Statistics of the rows are not enough to fit this model to them."""


class TooEarly(ValueError):
    """The rows so far make no model, but further ones may."""


class Survey(NamedTuple):
    schema: Schema
    classes: Array
    totals: Array  # the weight of each class, and then of the rows without one
    y_shape: tuple[int, ...]
    n_rows: int
    n_cells: float

    def class_places(self, classes: Array) -> Array:
        """Where its classes are among `classes`. Rows without classes count as one."""
        return positions(self.classes, classes) if len(classes) else np.zeros(1, np.intp)


class Outcomes(NamedTuple):
    """What `y` and the weights say, as in `Rows`. The classes are in any order."""

    labels: Labels
    classes: Array
    y_shape: tuple[int, ...]
    keep: Array | None


def read_outcomes(
    n_rows: int, y: Any, sample_weight: Any, request: Request, *, piece: bool = True
) -> Outcomes:
    """A `piece` of a longer table may have no weight, or one class, and is not yet reweighted."""
    if request.target == "classes" and not piece:
        classes, labels, keep = read_labels(
            y, sample_weight, n_rows, request.class_weight, request.unlabeled
        )
        return Outcomes(labels, classes, (), keep)
    weights = read_weights(sample_weight, n_rows, piece=piece)
    if request.target == "classes":
        factor = factor_labels(y, request.unlabeled)
        check_length(factor.index, n_rows)
        if isinstance(request.class_weight, dict):  # a class of weight 0 is no class
            counts = [request.class_weight.get(label, 1) != 0 for label in factor.values.tolist()]
            weights *= np.take(counts, factor.index)
        keep, weights = positive_rows(weights)
        classes, index = factor if keep is None else factor.take(keep)
        codes = np.where(index < 0, len(classes), index.astype(np.intp))
        return Outcomes(Labels(codes, weights), classes, (), keep)
    keep, weights = positive_rows(weights)
    if request.target is None:
        return Outcomes(one_class(weights), np.empty(0), (), keep)
    y = read_targets(y, n_rows)
    targets = y.reshape(len(y), -1)
    labels = Labels(targets.copy() if keep is None else targets[keep], weights)
    return Outcomes(labels, np.empty(0), y.shape[1:], keep)


def survey(data: Input, outcomes: Outcomes, request: Request) -> Survey | None:
    """Of one piece. None if it has no row of positive weight."""
    labels, classes, y_shape, keep = outcomes
    if not len(labels.weights):
        return None
    table = data.fit_table(request.categorical, keep, request.numeric, piece=True)
    totals = labels.totals(len(classes) + 1) if len(classes) else labels.weights.sum(keepdims=True)
    return Survey(table.schema, classes, totals, y_shape, len(table), len(table) * table.width)


def read_piece(
    data: Input, outcomes: Outcomes, request: Request, whole: Survey, factors: Any = None
) -> Any:
    """The table and labels of a piece, if it has any weight, under the levels and classes of the
    `whole`. `factors` weight those classes."""
    labels, classes, _, keep = outcomes
    if not len(labels.weights):
        return None
    if request.target == "classes":
        places = np.append(positions(classes, whole.classes), len(whole.classes))
        codes = places.astype(np.uint32).take(labels.codes)
        labels = Labels(codes, labels.weights * (1 if factors is None else factors.take(codes)))
    return data.table(whole.schema, keep), labels


def positions(values: Array, among: Array) -> Array:
    place = dict(zip(among.tolist(), range(len(among))))
    return np.array([place[value] for value in values.tolist()], dtype=np.intp)


def with_classes(found: Survey, classes: Array) -> Survey:
    """The survey with its own classes and these, sorted."""
    joined = join_levels(found.classes, classes)
    if joined.dtype == object and not all(isinstance(label, str) for label in joined):
        raise ValueError(f"Unknown label type: y must be all text or all integers, not {joined}.")
    totals = np.zeros(len(joined) + 1)
    totals[np.append(positions(found.classes, joined), -1)] = found.totals
    return found._replace(classes=joined, totals=totals)


def merge_surveys(one: Survey | None, other: Survey | None) -> Survey | None:
    if one is None or other is None:
        return one or other
    if one.y_shape != other.y_shape:
        raise ValueError(f"A row of y has shape {other.y_shape}, but had {one.y_shape} before.")
    if one.classes.tolist() != other.classes.tolist():
        one, other = with_classes(one, other.classes), with_classes(other, one.classes)
    return Survey(
        _merge_schemas(one.schema, other.schema),
        one.classes,
        one.totals + other.totals,
        one.y_shape,
        one.n_rows + other.n_rows,
        one.n_cells + other.n_cells,
    )


def _merge_schemas(one: Schema, other: Schema) -> Schema:
    """A column with no observed cell is categorical without levels, until numbers turn up."""
    if not len(one.categorical) and not len(other.categorical):
        return one
    numeric = np.union1d(one.numeric, other.numeric)
    first, second = (dict(zip(s.categorical.tolist(), s.levels)) for s in (one, other))
    for j in np.setxor1d(one.numeric, other.numeric).tolist():
        if len(found := (first | second)[j]):
            raise ValueError(
                f"X has numbers in {one.describe([j])} in some batches or partitions, but "
                f"categories such as {found.tolist()[0]!r} in others. Give it one dtype in all."
            )
    categorical, levels = np.setdiff1d(one.categorical, numeric), []
    for j in categorical.tolist():
        check_spelling(second[j], first[j], one.describe([j]))
        levels.append(join_levels(first[j], second[j]))
    declared = sorted({*one.declared, *other.declared} - set(numeric.tolist()))
    return replace(one, numeric=numeric, categorical=categorical, levels=levels, declared=declared)


def check_texts(found: Survey, request: Request) -> None:
    """Refuse the text columns that all the rows show not to be categories."""
    schema = found.schema
    if request.categorical is True:
        check_levels(schema, found.n_rows)
    chosen = forced_columns(request.categorical, schema.names, schema.n_columns)
    for j, levels in zip(schema.categorical.tolist(), schema.levels):
        by_dtype = not chosen[j] and j not in schema.declared
        if by_dtype and (reason := not_categories(levels, found.n_rows)):
            raise ValueError(f"Cannot use {schema.describe([j])} of X: {reason}.")


def slot_places(earlier: Schema, schema: Schema) -> Array:
    """Where each of the `earlier` slots is among those of `schema`; -1 if its column has left."""
    column = {place: j for j, place in enumerate(schema.places[schema.categorical].tolist())}
    places, starts = np.full(earlier.slot_starts[-1], -1), schema.slot_starts
    owners = earlier.places[earlier.categorical].tolist()
    for start, place, levels in zip(earlier.slot_starts, owners, earlier.levels):
        if (j := column.get(place)) is not None:
            size = len(schema.levels[j])
            codes = np.append(positions(levels, schema.levels[j]), [size, size + 1])
            places[start : start + len(codes)] = starts[j] + codes
    return places


def scatter(values: Array, places: Array, size: int, axis: int = 0) -> Array:
    """Zeros of length `size` along `axis`, with `values` at their `places`. -1 drops one."""
    if len(places) == size and (places == np.arange(size)).all():
        return values
    moved = np.moveaxis(values, axis, 0)
    out = np.zeros((size, *moved.shape[1:]), values.dtype)
    out[places[places >= 0]] = moved[places >= 0]
    return np.ascontiguousarray(np.moveaxis(out, 0, axis))
