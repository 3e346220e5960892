"""What every estimator shares: reading ``X``, and a ``fit`` that succeeds or changes nothing."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from .alignment import check_alignment
from .batches import Request, Rows, check_texts, read_outcomes, with_classes
from .blocks import serial_blas
from .progress import Reporter, reporting
from .reading import Input
from .schema import Schema
from .shards import is_lazy
from .stored import Stored
from .table import Table
from .targets import (
    class_factors,
    require_two_classes,
)
from .typing import Array
from .writing import new_table

Method = TypeVar("Method", bound=Callable[..., Any])

# Each estimator's `_columns` and the Schema made of them. Kept here, fitted state stays plain.
_schemas: WeakKeyDictionary[Any, tuple[dict[str, Any], Schema]] = WeakKeyDictionary()


def atomic_fit(fit: Method) -> Method:
    """Run `fit` with BLAS on one thread, reporting progress. Undo it if it does not finish."""

    reported, names = reporting(fit), list(inspect.signature(fit).parameters)[1:]

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args), **kwargs)
        if "X" in given:
            check_alignment(**given)
        before = dict(vars(self))
        try:
            with serial_blas():
                return reported(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, wrapper)


def row_by_row(method: Method) -> Method:
    """Mark a prediction that needs no other row, and so is a lazy array for Dask input."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *args, **kwargs)
        from . import lazy

        call = partial(_call, wrapper, args, kwargs)
        return lazy.predictions(call, self, X, self._prediction_like(method, call, lazy.header(X)))

    return cast(Method, wrapper)


def _call(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any], model: Any, X: Any) -> Any:
    return method(model, X, *args, **kwargs)


class Estimator(Stored, Reporter, BaseEstimator):
    """Base class of all skprob estimators."""

    _named_priors: ClassVar[Mapping[str, Callable[[], Any]]] = {}
    _ignores_blanks: ClassVar[bool] = False  # whether a column may have no value at all
    _columns: dict[str, Any]  # the fitted Schema, as plain data

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``prior__scale`` and the like also work on a prior given by name."""
        prior = params.get("prior", getattr(self, "prior", None))
        if isinstance(prior, str) and any(key.startswith("prior__") for key in params):
            if prior not in self._named_priors:
                raise ValueError(f"prior={prior!r} has no parameters to set.")
            params["prior"] = self._named_priors[prior]()
        return super().set_params(**params)

    def _accepts_sparse(self) -> bool:
        return False

    def _request(self, names: list[Any] | None, n_columns: int) -> Request:
        """How to read training data with these columns."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in vars(self)

    @property
    def _schema(self) -> Schema:
        if not self.__sklearn_is_fitted__():
            if reason := vars(self).get("_seen", {}).get("waiting"):
                raise NotFittedError(f"The batches so far are not enough for a model. {reason}")
            check_is_fitted(self)
        columns, schema = _schemas.get(self) or (None, None)
        if schema is None or columns is not self._columns:
            schema = Schema(**self._columns)
            _schemas[self] = self._columns, schema
        return schema

    def _open(self, X: Any, *, reset: bool) -> Input:
        """Check the shape and the column names of `X`."""
        accepted = type(X) is np.ndarray or not sparse.issparse(X) or self._accepts_sparse()
        data = Input(X, accept_sparse=accepted)
        names, state = data.names, self.__dict__
        # scikit-learn's check takes longer than a prediction, so it sees only the unusual cases.
        if reset and (
            names is None or (set(map(type, names)) == {str} and len(set(names)) == len(names))
        ):
            self.n_features_in_ = data.n_columns
            state.pop("feature_names_in_", None)
            if names is not None:
                self.feature_names_in_ = np.array(names, dtype=object)
        elif (
            reset
            or data.n_columns != self.n_features_in_
            or names != (self.feature_names_in_.tolist() if "feature_names_in_" in state else None)
        ):
            shaped = data.native if names is None else X
            validate_data(self, shaped, reset=reset, skip_check_array=True)
        return data

    def _fit_table(
        self, X: Input, categorical: Any, keep: Array | None, numeric: Any = False
    ) -> Table:
        table = X.fit_table(categorical, keep, numeric, blanks=self._ignores_blanks)
        self._columns = table.schema.plain()
        return table

    def _table(self, X: Any) -> Table:
        schema = self._schema
        return self._open(X, reset=False).table(schema)

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        """Learn the columns from all the training data, which may be on Dask."""
        self.__dict__.pop("_seen", None)
        if is_lazy(X):
            return self._read_partitions(X, y, sample_weight)
        data = self._open(X, reset=True)
        request = self._request(data.names, data.n_columns)
        outcomes = read_outcomes(data.n_rows, y, sample_weight, request, piece=False)
        table = self._fit_table(data, request.categorical, outcomes.keep, request.numeric)
        return Rows(table, *outcomes)

    def _open_partitions(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Any:
        from . import lazy

        header = lazy.header(X)
        validate_data(self, header, reset=reset, skip_check_array=True)
        names = None if isinstance(header, np.ndarray) else header.columns.tolist()
        request = self._request(names, header.shape[1])
        sparse, blanks = self._accepts_sparse(), self._ignores_blanks
        return lazy.Partitions(X, y, sample_weight, request, sparse=sparse, blanks=blanks)

    def _read_partitions(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        partitions = self._open_partitions(X, y, sample_weight, reset=True)
        if partitions.survey is None:
            raise ValueError("X has no row of positive weight.")
        partitions.survey = found = with_classes(partitions.survey, np.empty(0))
        request, factors = partitions.request, None
        check_texts(found, request)
        if request.target == "classes":
            require_two_classes(found.classes)
            if request.class_weight is not None:
                weights = request.class_weight
                if isinstance(weights, dict):  # the classes of weight 0 have gone already
                    weights = {label: factor for label, factor in weights.items() if factor != 0}
                factors = class_factors(weights, found.classes, found.totals[:-1])
                factors = np.append(factors, 1)
        self._columns = found.schema.plain()
        table, labels = partitions.read(found, factors)
        return Rows(table, labels, found.classes, found.y_shape)

    def _prediction_like(self, method: Any, predict: Callable[[Any, Any], Any], header: Any) -> Any:
        """What `method` gives for one row, once the columns of `header` are checked."""
        schema = self._schema
        validate_data(self, header, reset=False, skip_check_array=True)
        row = Table.blank(schema)
        return predict(self, new_table(schema, row.source, row.codes))
