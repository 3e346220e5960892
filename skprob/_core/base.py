"""What every estimator shares: reading ``X``, and a ``fit`` that succeeds or changes nothing."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .blocks import serial_blas
from .progress import Reporter, reporting
from .reading import Input
from .schema import Schema
from .table import Table
from .typing import Array

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(fit: Method) -> Method:
    """Run `fit` with BLAS on one thread, reporting progress. Undo it if it does not finish."""

    reported = reporting(fit)

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            with serial_blas():
                return reported(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, wrapper)


class Estimator(Reporter, BaseEstimator):
    """Base class of all skprob estimators."""

    _named_priors: ClassVar[Mapping[str, Callable[[], Any]]] = {}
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse()
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in vars(self)

    @property
    def _schema(self) -> Schema:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return Schema(**self._columns)

    def _open(self, X: Any, *, reset: bool) -> Input:
        """Check the shape and the column names of `X`."""
        data = Input(X, accept_sparse=self._accepts_sparse())
        if data.names is not None or hasattr(self, "feature_names_in_"):
            shaped = data.native if data.names is None else X
            validate_data(self, shaped, reset=reset, skip_check_array=True)
        elif reset:
            self.n_features_in_ = data.n_columns
        elif data.n_columns != self.n_features_in_:
            validate_data(self, data.native, reset=False, skip_check_array=True)  # raises
        return data

    def _fit_table(
        self, X: Input, categorical: Any, keep: Array | None, numeric: Any = False
    ) -> Table:
        table = X.fit_table(categorical, keep, numeric)
        self._columns = dict(vars(table.schema))
        return table

    def _table(self, X: Any) -> Table:
        schema = self._schema
        return self._open(X, reset=False).table(schema)
