"""Progress, through scikit-learn's callbacks. That API is experimental: only this module uses it.

Algorithms mark a `task` and call `step` in their loops. Without callbacks both do nothing.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from sklearn.callback import CallbackSupportMixin, with_callbacks

Reporter = CallbackSupportMixin


class _Task(NamedTuple):
    context: Any
    arguments: dict[str, Any]  # the estimator, X and y


_current: ContextVar[_Task | None] = ContextVar("skprob_task", default=None)


@contextmanager
def _running(current: _Task | None) -> Iterator[None]:
    token = _current.set(current)
    try:
        yield
    finally:
        _current.reset(token)


def reporting(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Make `fit` the root of its tasks."""
    signature = inspect.signature(fit)

    @with_callbacks
    def observed(self: Any, *args: Any, **kwargs: Any) -> Any:
        given = signature.bind(self, *args, **kwargs).arguments
        arguments = {"estimator": self, "X": given["X"], "y": given.get("y")}
        context = self._init_callback_context(max_subtasks=None)
        context.call_on_fit_task_begin(**arguments)
        with _running(_Task(context, arguments)):
            result = fit(self, *args, **kwargs)
        context.call_on_fit_task_end(**arguments, reconstruction_attributes={})
        return result

    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self, "_skl_callbacks"):
            return observed(self, *args, **kwargs)
        if _current.get() is None:
            return fit(self, *args, **kwargs)
        with silence():
            return fit(self, *args, **kwargs)

    return wrapper


def silence() -> Any:
    """A context in which nothing is reported, for work that is too fine to be a step."""
    return _running(None)


@contextmanager
def task(name: str) -> Iterator[None]:
    """A stage with steps of its own. Also a decorator."""
    parent = _current.get()
    if parent is None:
        yield
        return
    context = parent.context.subcontext(name, max_subtasks=None)
    context.call_on_fit_task_begin(**parent.arguments)
    with _running(parent._replace(context=context)):
        yield
    context.call_on_fit_task_end(**parent.arguments)


def step(attributes: Callable[[], dict[str, Any]] | None = None) -> bool:
    """Report a finished step, and return whether a callback asks to stop.

    `attributes` gives what the estimator would need to predict if the fit ended here.
    """
    parent = _current.get()
    if parent is None:
        return False
    context = parent.context.subcontext("iteration")
    context.call_on_fit_task_begin(**parent.arguments)
    return bool(
        context.call_on_fit_task_end(**parent.arguments, reconstruction_attributes=attributes)
    )


def steps(results: Iterable[Any]) -> Iterator[Any]:
    """Report each result as a step. All of them are needed, so they cannot be stopped."""
    for result in results:
        step()
        yield result
