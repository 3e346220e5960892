"""Differences from a reference level or class, which unlike single weights have a meaning."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.levels import format_level
from .._core.schema import Schema, find_columns
from .._core.typing import Array
from .layout import Layout


def split_reference(reference: Any, schema: Schema) -> tuple[dict[int, Any], Any]:
    """The reference level of some columns, by position, and the reference class or None."""
    if not isinstance(reference, Mapping):
        return {}, reference
    given = dict(reference)
    base = None if "class" in (schema.names or ()) else given.pop("class", None)
    levels = {}
    for key, level in given.items():
        position = int(find_columns(key, schema.names, schema.n_columns, "reference")[0])
        if position not in schema.categorical:
            raise ValueError(f"reference names {schema.describe([position])}, which has no levels.")
        levels[position] = level
    return levels, base


def weight_contrasts(
    schema: Schema, layout: Layout, references: dict[int, Any], intercept: bool
) -> tuple[list[str], Array]:
    """Names, and rows over the intercept and the weights.

    The intercept is the output with every number at 0 and every category at its reference.
    """
    # A slot without a weight, numbered -1, picks the last row here, which is 0.
    unit = np.eye(len(layout.column) + 1, k=1)
    baseline = np.eye(1, len(unit))[0]
    terms = {
        j: [(schema.name(j), unit[w])] for j, w in zip(schema.numeric.tolist(), layout.numeric)
    }
    for j, start, levels in zip(schema.categorical.tolist(), schema.slot_starts, schema.levels):
        labels = [*levels.tolist(), "<missing>"]
        slots = {
            v: start + code for code, v in enumerate(labels) if layout.slot_share[start + code]
        }
        base = references.get(j, next(iter(slots)))
        if base not in slots:
            raise ValueError(
                f"reference gives {base!r} for {schema.describe([j])}, whose levels are "
                f"{list(slots)[:20]}."
            )
        origin = unit[layout.slot_weight[slots[base]]]
        against = format_level(labels[slots[base] - start])
        baseline += origin
        terms[j] = [
            (
                f"{schema.name(j)}={format_level(v)} vs {against}",
                unit[layout.slot_weight[s]] - origin,
            )
            for v, s in slots.items()
            if s != slots[base]
        ]
    rows = [("intercept", baseline)] if intercept or baseline[1:].any() else []
    rows += [row for j in sorted(terms) for row in terms[j]]
    return [name for name, _ in rows], np.array([row for _, row in rows]).reshape(-1, len(unit))


def class_contrasts(classes: Array, reference: Any) -> tuple[list[str], Array]:
    """Prefixes for names, and rows over the outputs."""
    labels = classes.tolist()
    if reference is not None and reference not in labels:
        raise ValueError(
            f"reference gives the class {reference!r}, but the classes are {labels}. "
            "Give levels as a dict from column to level."
        )
    base = 0 if reference is None else labels.index(reference)
    if len(labels) == 2 and base == 0:
        return [""], np.ones((1, 1))
    unit = np.eye(2)[:, 1:] if len(labels) == 2 else np.eye(len(labels))
    others = [k for k in range(len(labels)) if k != base]
    names = [f"{format_level(labels[k])} vs {format_level(labels[base])}: " for k in others]
    return names, unit[others] - unit[base]
