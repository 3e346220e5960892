"""Dask arrays and frames as input. Only this module uses Dask, and only such input imports it."""

import pickle
from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple

import cloudpickle
import dask
import dask.array as da
import numpy as np

from .batches import Request, Survey, merge_surveys, read_outcomes, read_piece, survey
from .blocks import add, one_thread
from .reading import Input
from .schema import forced_columns
from .sharded_table import ShardedTable
from .shards import Sharded, ShardedWeights, is_lazy, own, partition
from .targets import Labels, check_length
from .typing import Array

_FAN_IN = 8


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, traverse=False)(*arguments)


def _frozen(value: Any) -> Any:
    """One node of the graph that holds `value` as it is now."""
    return dask.delayed(cloudpickle.dumps(value))


def _tree(tasks: list[Any], merge: Any) -> Any:
    """Merge along a tree that depends on the number of tasks alone, as the result then does."""
    merge = _frozen(merge)
    while len(tasks) > 1:
        tasks = [
            _task(_merge, merge, *tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)
        ]
    return tasks[0]


def _merge(merge: bytes, first: Any, *rest: Any) -> Any:
    # Merging may overwrite its first argument, which Dask needs again if a worker dies.
    return reduce(pickle.loads(merge), rest, pickle.loads(pickle.dumps(first)))


def _apply(function: bytes, *arguments: Any) -> Any:
    with one_thread():
        return pickle.loads(function)(*arguments)


def header(X: Any) -> Any:
    """A table without rows that has the columns of `X`."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a data frame, but X has {X.ndim} dimension(s).")
    if not isinstance(X, da.Array):
        return dask.dataframe.utils.make_meta(X)
    if np.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    return np.empty((0, X.shape[1]))


class _Pieces(NamedTuple):
    """Consecutive rows of one argument."""

    parts: list[Any]
    lengths: list[int] | None  # if they are known without computing

    @classmethod
    def of(cls, value: Any) -> "_Pieces":
        # Unoptimised, X and y share the tasks that they come from. Their rows are then read once,
        # and stay paired even after a shuffle, whose order differs from one run to the next.
        if not is_lazy(value):
            return cls([value], [len(value)])
        if not isinstance(value, da.Array):
            return cls(value.to_delayed(optimize_graph=False), None)
        whole_rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
        parts = whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
        return cls(parts, None if np.isnan(value.shape[0]) else list(value.chunks[0]))

    def cut(self, lengths: list[int]) -> "_Pieces":
        """The same rows in pieces of other lengths."""
        assert self.lengths is not None
        check_length(range(sum(self.lengths)), sum(lengths))
        if lengths == self.lengths and is_lazy(self.parts[0]):
            return self
        have, parts = np.cumsum([0, *self.lengths]), []
        for begin, end in zip(np.cumsum([0, *lengths]), np.cumsum(lengths)):
            first = min(have.searchsorted(begin, "right"), len(self.parts)) - 1
            spans = [
                (self.parts[i], int(max(begin - have[i], 0)), int(end - have[i]))
                for i in range(first, max(have.searchsorted(end), first + 1))
            ]
            if is_lazy(self.parts[0]):
                parts.append(_task(_join, *(_task(_rows, *span) for span in spans)))
            else:
                parts.append(dask.delayed(_rows(*spans[0]), traverse=False))
        return _Pieces(parts, lengths)


def _rows(part: Any, begin: int, end: int) -> Any:
    return getattr(part, "iloc", part)[begin:end]


def _join(*parts: Any) -> Any:
    parts = tuple(part for part in parts if len(part)) or parts[:1]
    return parts[0] if len(parts) == 1 else np.concatenate([np.asarray(part) for part in parts])


def _length(part: Any) -> int:
    return part.shape[0]


class _Paired:
    """The partitions of `X`, each with the same rows of the other arguments."""

    def __init__(self, X: Any, *others: Any) -> None:
        self.others = others
        self.given = [at for at, v in enumerate(others) if v is not None and not np.isscalar(v)]
        self.pieces = [_Pieces.of(value) for value in (X, *(others[at] for at in self.given))]
        # Measuring lengths costs a pass, so partitions that may well match are simply tried.
        count = len(self.pieces[0].parts)
        alike = all(len(p.parts) == count and is_lazy(p.parts[0]) for p in self.pieces)
        if not alike or all(p.lengths is not None for p in self.pieces):
            self._align()

    def _align(self) -> None:
        tasks = [[_task(_length, part) for part in p.parts if not p.lengths] for p in self.pieces]
        first, *rest = (
            p._replace(lengths=p.lengths or found)
            for p, found in zip(self.pieces, dask.compute(*tasks))
        )
        self.pieces = [first, *(p.cut(first.lengths or []) for p in rest)]

    def keep(self, function: Callable[..., Any], merge: Any, every: int = 1) -> Callable[..., Any]:
        """Merge ``function(number, X, *others)`` over the partitions in which it is not None.

        What is returned calls a function on the result, on a worker. Only one in `every` partitions
        is read.
        """

        def join(left: tuple[Any, bool], right: tuple[Any, bool]) -> tuple[Any, bool]:
            one, other = left[0], right[0]
            both = one is not None and other is not None
            return merge(one, other) if both else other if one is None else one, left[1] & right[1]

        def attempt() -> Any:
            tasks, payload = [], _frozen(function)
            numbered = list(enumerate(zip(*(p.parts for p in self.pieces))))
            for number, (X, *parts) in numbered[every // 2 :: every]:
                others = (dict(enumerate(self.others)) | dict(zip(self.given, parts))).values()
                tasks.append(_task(_visit, payload, number, self.given, X, *others))
            return _tree(tasks, join)

        kept = attempt()

        def call(then: Callable[[Any], Any], again: bool = False, may_align: bool = True) -> Any:
            """`again` keeps the result in the workers' memory for further calls."""
            nonlocal kept
            kept = kept.persist() if again else kept
            finish = _frozen(lambda found: (then(found[0]), True) if found[1] else (None, False))
            result, matched = _task(_apply, finish, kept).compute()
            if matched:
                return result
            if not may_align:
                raise ValueError("The partitions' lengths changed between passes over the data.")
            self._align()
            kept = attempt()
            return call(then, again, False)

        return call

    def reduce(self, function: Callable[..., Any], merge: Any) -> Any:
        return self.keep(function, merge)(lambda result: result)


def _visit(function: bytes, number: int, given: list[int], X: Any, *others: Any) -> Any:
    if any(len(others[at]) != X.shape[0] for at in given):
        return None, False
    try:
        return _apply(function, number, X, *others) if X.shape[0] else None, True
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {number} of X. Rows are counted from its start.")
        raise


class Partitions:
    """Training data. Every pass computes the partitions afresh, unless the user persisted them."""

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, request: Request, *, sparse: bool, blanks: bool
    ) -> None:
        """`blanks` says that the model must be told of columns without any value."""

        def look(_: int, X: Any, y: Any, sample_weight: Any) -> Survey | None:
            data = Input(X, accept_sparse=sparse)
            return survey(data, read_outcomes(data.n_rows, y, sample_weight, request), request)

        self.request, self._sparse = request, sparse
        y = None if request.target is None else y
        self._paired = _Paired(X, y, sample_weight)
        self.n_partitions = len(self._paired.pieces[0].parts)
        self.survey: Any
        plain = sample_weight is None and _only_numbers(X, request)
        plain &= is_lazy(y) or (request.target is None and not isinstance(X, da.Array))
        if plain and blanks:  # one partition usually shows that every column has a value
            one = self._paired.keep(look, merge_surveys, self.n_partitions)
            plain = one(lambda found: found is not None and not len(found.schema.categorical))
        if plain:
            self.survey = _survey_targets(X, X.iloc[:, 0] if y is None else y, request)
        else:
            self.survey = self._paired.reduce(look, merge_surveys)

    def read(self, whole: Survey, factors: Array | None) -> tuple[ShardedTable, Labels]:
        """Stand-ins for the rows under the levels and classes of `whole`, weighted by `factors`."""
        found, self._reading = self.survey, (self.request, whole, factors)
        stored = found.n_cells / found.n_rows if found.schema.container == "sparse" else None
        table = ShardedTable(self, whole.schema, found.n_rows, stored, own, "table")
        weights = ShardedWeights(self, own, "weights")
        weights.totals = found.totals * (1 if factors is None else factors)
        return table, Labels(Sharded(self, own, "codes"), weights)  # type: ignore[arg-type]

    def run(self, function: Callable[[], Any], merge: Any) -> Any:
        return self.keep(function, merge)(lambda result: result)

    def keep(self, function: Callable[[], Any], merge: Any, every: int = 1) -> Callable[..., Any]:
        work = partial(_work, cloudpickle.dumps(function), self._sparse, self._reading)
        return self._paired.keep(work, merge, every)


def _only_numbers(X: Any, request: Request) -> bool:
    if isinstance(X, da.Array):
        names, dtypes = None, [X.dtype] * (type(da.utils.meta_from_array(X)) is np.ndarray)
    else:
        names, dtypes = X.columns.tolist(), X.dtypes.tolist()
    numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes)
    forced = forced_columns(request.categorical, names, X.shape[1])
    return bool(dtypes) and numbers and not forced.any()


def _survey_targets(X: Any, y: Any, request: Request) -> Survey | None:
    """A survey that reads only `y`, or any column that counts the rows. Dtypes say the rest."""
    width, is_array = X.shape[1], isinstance(X, da.Array)

    def look(_: int, y: Any) -> Survey | None:
        zeros = Input(np.broadcast_to(0.0, (len(y), width)), accept_sparse=False)
        return survey(zeros, read_outcomes(len(y), y, None, request), request)

    found = _Paired(y if isinstance(y, da.Array) else y.optimize()).reduce(look, merge_surveys)
    if found is not None and not is_array:
        found.schema.names, found.schema.container = X.columns.tolist(), "pandas"
    return found


def _work(function: bytes, sparse: bool, reading: Any, number: int, X: Any, *others: Any) -> Any:
    data, (y, sample_weight) = Input(X, accept_sparse=sparse), others
    outcomes = read_outcomes(data.n_rows, y, sample_weight, reading[0])
    if (piece := read_piece(data, outcomes, *reading)) is None:
        return None
    table, (codes, weights) = piece
    token = partition.set({"number": number, "table": table, "codes": codes, "weights": weights})
    try:
        return pickle.loads(function)()
    finally:
        partition.reset(token)


def total(function: Callable[..., Any], X: Any, *others: Any) -> Any:
    """The sum of ``function(X, *others)`` over the partitions, of which some must give one."""
    result = _Paired(X, *others).reduce(lambda _, *piece: function(*piece), add)
    if result is None:
        raise ValueError("X has no row of positive weight.")
    return result


def predictions(method: Callable[..., Any], model: Any, X: Any, like: Any) -> Any:
    """``method(model, X)`` as lazy arrays. `like` is its result for one row."""
    pieces, several = _Pieces.of(X), isinstance(like, tuple)
    empties = [array[:0] for array in (like if several else [like])]
    payload = _frozen(partial(_predict, method, copy(model), empties))
    tasks = [_task(_apply, payload, part) for part in pieces.parts]
    lengths: Any = pieces.lengths or [np.nan] * len(tasks)
    arrays = tuple(
        da.concatenate(
            [
                da.from_delayed(task[at], (length, *empty.shape[1:]), meta=empty)
                for task, length in zip(tasks, lengths)
            ]
        )
        for at, empty in enumerate(empties)
    )
    return arrays if several else arrays[0]


def _predict(method: Callable[..., Any], model: Any, empties: list[Array], X: Any) -> Any:
    if not X.shape[0]:
        return empties
    result = method(model, X)
    return result if isinstance(result, tuple) else [result]
