"""What fitted linear models share: outputs from ``coef_``, and names for the weights."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .._core.base import Estimator, row_by_row
from .._core.checks import check_choice
from .._core.counts import sum_slots
from .._core.limits import check_linear_classes, check_parameters
from .._core.odds import best, log_normalize, normalize
from .._core.products import DenseBlock, SparseBlock, all_finite, uses_every_column
from .._core.schema import Schema
from .._core.scores import Classifier
from .._core.sparse_outputs import FORMATS, sparse_outputs
from .._core.table import Table
from .._core.typing import Array
from ..priors import WEIGHT_PRIORS, Terms
from .layout import Layout

ABSENT = -1e4  # the output of a class without training rows: finite, with probability 0


def standardizes(standardize: Any, terms: Terms, schema: Schema) -> bool:
    """What the parameter `standardize` means for this prior and these columns."""
    if check_choice(standardize, "standardize", ("auto", True, False)) == "auto":
        return terms.sparse is not None and len(schema.categorical) > 0
    return bool(standardize)


class LinearModel(Estimator):
    _named_priors: ClassVar = WEIGHT_PRIORS

    coef_: Array
    intercept_: Array
    _weights: dict[str, Array]  # the fitted Layout, as plain data

    def _accepts_sparse(self) -> bool:
        return True

    def _check_size(self, schema: Schema, n_classes: int) -> None:
        check_linear_classes(n_classes)
        check_parameters(n_classes, schema)

    def _fit_layout(self, table: Table, weights: Array) -> Layout:
        self._check_size(table.schema, len(getattr(self, "classes_", ())))
        layout = Layout.learn(table, weights)
        self._weights = dict(vars(layout))
        return layout

    @property
    def _layout(self) -> Layout:
        return Layout(**self._weights)

    @property
    def coef_names_(self) -> Array:
        """The names of ``coef_``'s columns: ``"age"``, ``"city=Oslo"``, ``"city=<missing>"``."""
        schema = self._schema
        return self._layout.names(schema)

    @property
    def feature_importances_(self) -> Array:
        """The norm of each input column's weights, over its levels and the classes."""
        columns = np.arange(self._schema.n_columns)
        norms = np.hypot.reduce(np.abs(np.atleast_2d(self.coef_)), axis=0)
        return np.hypot.reduceat(norms, self._layout.column.searchsorted(columns))

    @property
    def selected_features_(self) -> Array:
        """The input columns with a weight other than 0: names for a frame, else positions."""
        names = self._schema.names
        used = np.unique(self._layout.column[np.atleast_2d(self.coef_).any(axis=0)])
        return used if names is None else np.fromiter(names, object, len(names))[used]

    def _line(self) -> tuple[Array, Array]:
        """The weights (outputs, expanded columns) and the intercepts (outputs,)."""
        if "_columns" not in vars(self):
            self._schema  # noqa: B018 (raises)
        coef = np.array(self.coef_, np.float64, copy=None, order="C", ndmin=2)
        return coef, np.array(self.intercept_, np.float64, copy=None, ndmin=1)

    def _apply(
        self, X: Any, coef: Array, intercept: Array, link: Callable[[Array], Array]
    ) -> Array:
        """`_outputs` for the user's `X`. Plain sparse input need not be made a table."""
        state = vars(self)
        if type(X) in FORMATS and "feature_names_in_" not in state:
            plain = X.shape[1:] == coef.shape[1:] and not state["_columns"]["levels"]
            plain = plain and len(intercept) == len(coef)
            if plain and (found := sparse_outputs(X, coef, intercept, link)) is not None:
                return found
        return self._outputs(self._table(X), coef, intercept, link)

    def _outputs(
        self,
        table: Table,
        coef: Array,
        intercept: Array,
        link: Callable[[Array], Array],
    ) -> Array:
        """``link(coef @ expanded.T + intercept).T``"""
        schema, is_sparse = table.schema, table.is_sparse
        numeric_coef, coded = np.ascontiguousarray(coef, dtype=np.float64), len(schema.categorical)
        if coded:
            effects, starts = self._layout.slot_effects(coef, schema), schema.slot_starts
            numeric_coef = numeric_coef.take(self._layout.numeric, axis=1)
        # NaN and infinity reach the outputs, except that BLAS may skip a column of weight 0.
        skippable = not is_sparse and not uses_every_column(numeric_coef)

        def compute(part: Table) -> Array:
            block: Any = SparseBlock(part.source) if is_sparse else DenseBlock(part.numbers())
            eta = block.forward(numeric_coef, intercept)
            if coded:
                eta += sum_slots(part.codes, starts, effects)
            if not all_finite(eta) or (skippable and not all_finite(block.matrix)):
                table.check_finite(allow_missing=False)
                raise ValueError("X has numbers so large that the model's outputs overflow.")
            return link(eta)

        return table.per_row(compute, len(coef))


class LinearClassifier(Classifier, LinearModel):
    classes_: Array

    @row_by_row
    def decision_function(self, X: Any) -> Array:
        """The linear outputs.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive values favour ``classes_[1]``.
        """
        scores = self._apply(X, *self._line(), np.asarray)
        return scores[:, 0] if len(self.coef_) == 1 else scores

    @row_by_row
    def predict(self, X: Any) -> Array:
        """The class with the highest output, of shape (n_samples,)."""

        def link(eta: Array) -> Array:
            return (eta[0] > 0).view(np.int8) if len(eta) == 1 else best(eta)

        codes = self._apply(X, *self._line(), link)
        return self.classes_.take(codes)

    def _proba(self, X: Any, *, log: bool) -> Array:
        def link(eta: Array) -> Array:
            if len(eta) == 1:
                eta = np.concatenate([np.zeros(eta.shape), eta])
            return log_normalize(eta) if log else normalize(eta)

        return self._apply(X, *self._line(), link)
