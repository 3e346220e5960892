"""``partial_fit`` for models that depend on their rows only through statistics that merge."""

from typing import Any, Self

import numpy as np

from .base import Estimator
from .batches import (
    Rows,
    Survey,
    TooEarly,
    check_texts,
    merge_surveys,
    read_outcomes,
    read_piece,
    survey,
    with_classes,
)
from .schema import Schema
from .shards import is_lazy
from .targets import factor_labels


class Incremental(Estimator):
    # What the rows so far have shown: a Survey's fields, and the "summary" of the subclass.
    _seen: dict[str, Any]

    def _summarize(self, rows: Rows, earlier: Survey | None) -> dict[str, Any]:
        """The rows' statistics, merged with ``_seen["summary"]`` if there were `earlier`."""
        raise NotImplementedError

    def _conclude(self, schema: Schema, summary: dict[str, Any]) -> None:
        """Set the fitted attributes. May raise `TooEarly`."""
        raise NotImplementedError

    def _remember(self, rows: Rows, summary: dict[str, Any], n_rows: int | None = None) -> None:
        self._seen = {
            "columns": self._columns,
            "classes": rows.classes,
            "y_shape": rows.y_shape,
            "n_rows": len(rows.table) if n_rows is None else n_rows,
            "summary": summary,
        }

    def _earlier(self) -> Survey | None:
        if (seen := vars(self).get("_seen")) is not None:
            schema, totals = Schema(**seen["columns"]), np.zeros(len(seen["classes"]) + 1)
            return Survey(schema, seen["classes"], totals, seen["y_shape"], seen["n_rows"], 0)
        if self.__sklearn_is_fitted__():
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no statistics of its rows: it "
                "needed several passes, or came from skprob 0.1. Start from a clone."
            )
        return None

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        earlier = self._earlier()
        if is_lazy(X):
            partitions = self._open_partitions(X, y, sample_weight, reset=earlier is None)
            request, found = partitions.request, partitions.survey
        elif getattr(X, "shape", (1,))[:1] == (0,):
            return self
        else:
            data = self._open(X, reset=earlier is None)
            request = self._request(data.names, data.n_columns)
            outcomes = read_outcomes(data.n_rows, y, sample_weight, request)
            found = survey(data, outcomes, request)
        if found is None:
            return self
        whole = with_classes(merge_surveys(earlier, found) or found, np.empty(0))
        check_texts(whole, request)
        if classes is not None:
            declared = factor_labels(classes, request.unlabeled).values
            if strays := [c for c in whole.classes.tolist() if c not in declared.tolist()]:
                raise ValueError(f"y has had {strays}, but classes is {declared.tolist()}.")
            if len(declared) > len(whole.classes) or declared.dtype != whole.classes.dtype:
                whole = with_classes(whole, declared)
        if is_lazy(X):
            partitions.survey = with_classes(found, whole.classes)
            table, labels = partitions.read(whole, None)
        else:
            table, labels = read_piece(data, outcomes, request, whole)

        rows = Rows(table, labels, whole.classes, whole.y_shape)
        self._columns = whole.schema.plain()
        self._remember(rows, self._summarize(rows, earlier), whole.n_rows)
        try:
            if request.target == "classes":
                self.classes_ = whole.classes
                if len(whole.classes) < 2:
                    raise TooEarly("A classifier needs at least two classes.")
            self._conclude(whole.schema, self._seen["summary"])
        except TooEarly as reason:
            self._seen["waiting"] = str(reason)
            del self._columns
        return self
