"""Rows are matched by position, so a pandas index that says otherwise is an error."""

from typing import Any

from narwhals.dependencies import is_pandas_dataframe, is_pandas_series


def check_alignment(X: Any, **others: Any) -> None:
    if not hasattr(X, "iloc") or not is_pandas_dataframe(X):
        return
    for name, other in others.items():
        if not (is_pandas_series(other) or is_pandas_dataframe(other)):
            continue
        index = other.index
        if index.equals(X.index) or len(index) != len(X) or not X.index.is_unique:
            continue
        if X.index.isin(index).all():
            raise ValueError(
                f"{name} has the index of X in another order. Pass {name}.loc[X.index] to match "
                f"rows by index, or {name}.to_numpy() to match them by position."
            )
