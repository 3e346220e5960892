"""Information-theoretic co-clustering of a table of counts."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import xlogy
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from .._core import progress
from .._core.base import Estimator, atomic_fit
from .._core.blocks import map_blocks
from .._core.checks import check_count, check_generator
from .._core.interrupts import waited_for
from .._core.limits import check_components, check_parameters
from .._core.odds import best
from .._core.partitions import partitions
from .._core.table import COPY_BYTES, Table
from .._core.targets import Labels, read_weights
from .._core.typing import Array
from ..distributions.sums import Counts

_SAMPLE_ROWS = 1 << 16  # for the starts
_FEW = 32  # clusters, up to which their dense indicators are quicker than sparse ones


class CoClustering(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Cluster rows and columns of counts so as to keep the most mutual information between them.

    ``transform`` adds up the columns of each cluster, so that columns which occur together
    become one ahead of a model that takes them to be independent.

    Parameters
    ----------
    n_row_clusters, n_column_clusters : int, default=2
    n_init : int, default=4
        Starts, of which the best is kept.
    max_iter : int, default=200
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    row_labels_ : ndarray of shape (n_samples,)
    column_labels_ : ndarray of shape (n_features_in_,)
        Clusters are numbered in the order of their first columns.
    mutual_information_ : float
        Between the row and the column cluster of a count, in nats.
    objective_history_ : ndarray of shape (n_iter_,)
        That information after each step of the best start.
    converged_ : bool
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)

    Examples
    --------
    >>> from skprob import CoClustering
    >>> counts = [[3, 0, 2, 0], [1, 0, 4, 0], [0, 5, 0, 1], [0, 2, 0, 2]]
    >>> CoClustering(2, 2, random_state=0).fit_transform(counts).tolist()
    [[5.0, 0.0], [5.0, 0.0], [0.0, 6.0], [0.0, 4.0]]
    """

    def __init__(
        self,
        n_row_clusters: int = 2,
        n_column_clusters: int = 2,
        *,
        n_init: int = 4,
        max_iter: int = 200,
        random_state: Any = None,
    ) -> None:
        self.n_row_clusters = n_row_clusters
        self.n_column_clusters = n_column_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _accepts_sparse(self) -> bool:
        return True

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster ``X``. ``y`` is ignored, and a weight of w counts as w copies of the row."""
        K = check_components(self.n_row_clusters, "n_row_clusters")
        L = check_components(self.n_column_clusters, "n_column_clusters")
        n_init, max_iter = (check_count(getattr(self, n), n) for n in ("n_init", "max_iter"))
        data = self._open(X, reset=True)
        if data.n_rows < K or data.n_columns < L:
            raise ValueError(
                f"{K} row and {L} column clusters are too many for n_samples={data.n_rows} and "
                f"n_features={data.n_columns}."
            )
        table = self._fit_table(data, None, None, numeric=np.ones(data.n_columns, dtype=bool))
        check_parameters(K, table.schema)
        weights = read_weights(sample_weight, data.n_rows)
        rows = _Rows(table, weights, max(K, L))
        starts = _starts(rows, K, L, n_init, check_generator(self.random_state))
        runs = [_ascend(rows, *start, max_iter) for start in starts]
        winner = max(runs, key=lambda run: round(run.history[-1], 10))

        # Number the clusters by their contents, so that labels agree across seeds.
        first = np.full(L, data.n_columns)
        np.minimum.at(first, winner.columns, np.arange(data.n_columns))
        order = np.argsort(first, kind="stable")
        self.column_labels_ = np.argsort(order)[winner.columns]
        pooled = winner.table[:, order]
        pooled = pooled[
            np.lexsort(-(pooled / (pooled.sum(axis=1, keepdims=True) + 1e-300)).T[::-1])
        ]
        self.row_labels_ = table.per_row(
            lambda part: _nearest(_pool(_counts(part), self.column_labels_, L), pooled), 2 * (K + L)
        )
        self.objective_history_ = np.array(winner.history)
        self.mutual_information_ = winner.history[-1]
        self.n_iter_, self.converged_ = len(winner.history), winner.converged
        self._n_features_out = L
        if not winner.converged:
            message = (
                f"Co-clustering did not converge in max_iter={max_iter} steps. Raise max_iter."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def transform(self, X: Any) -> Array:
        """Each row's total count in each column cluster, as a dense array."""
        table, L = self._table(X), self._n_features_out
        return table.per_row(lambda part: _pool(_counts(part), self.column_labels_, L).T, L)


class _Run(NamedTuple):
    columns: Array
    table: Array  # the probability of each pair of clusters
    history: list[float]
    converged: bool


def _counts(table: Table) -> Any:
    if len(table.schema.categorical):
        columns = table.schema.describe(table.schema.categorical)
        raise ValueError(f"Co-clustering needs counts, but {columns} of X holds categories.")
    data = Counts(table, None)
    if data.holes is not None:
        columns = table.schema.describe(np.unique(data.holes.indices))
        raise ValueError(f"X contains NaN (a missing count) in {columns}.")
    return data.matrix


class _Rows:
    """The counts, a block at a time. Weights are scaled so that the weighted counts sum to 1."""

    def __init__(self, table: Table, weights: Array, n_clusters: int) -> None:
        self.table, self.weights = table, weights
        self.kept: dict[int, Any] = {}
        self.blocks = table.blocks(4 * n_clusters, n_clusters * table.schema.n_columns)
        self.total = self.sum(lambda counts, weights: weights @ counts).sum()
        if not self.total:
            raise ValueError("X has no counts: every cell is 0.")
        self.weights = weights / self.total

    def sum(self, function: Callable[[Any, Array], Array]) -> Array:
        """Of ``function(counts, weights)`` over the blocks."""
        keep = 8 * len(self.table) * self.table.width <= COPY_BYTES

        def apply(rows: slice) -> Array:
            if (counts := self.kept.get(rows.start)) is None:
                counts = _counts(self.table[rows])
                if keep:
                    self.kept[rows.start] = counts
            return function(counts, self.weights[rows])

        return map_blocks(apply, self.blocks)


def _pool(matrix: Any, labels: Array, n_clusters: int, weights: Array | None = None) -> Array:
    """Add up the columns that share a label."""
    weights = np.ones(len(labels)) if weights is None else weights
    if n_clusters <= _FEW:
        return matrix @ (weights * (labels == np.arange(n_clusters)[:, None])).T
    pooled = matrix @ Labels(labels, weights).indicators(n_clusters)
    return pooled if isinstance(pooled, np.ndarray) else pooled.toarray()


def _nearest(profiles: Array, table: Array, blur: float = 0.0) -> Array:
    """The row of `table` that is nearest to each profile in Kullback-Leibler divergence."""
    totals = table.sum(axis=1, keepdims=True)
    conditional = (1 - blur) * table / (totals + 1e-300) + blur * table.sum(axis=0)
    logs = np.log(conditional + 1e-300)
    scores = waited_for(0.05 * profiles.size * len(table), np.matmul, logs, profiles.T)
    margins = 1e-10 * (profiles @ np.ones(profiles.shape[1]))  # so that ties go the same way
    return best((scores >= scores.max(axis=0) - margins) * 1.0)


@progress.task("start")
def _ascend(rows: _Rows, table: Array, columns: Array, max_iter: int) -> _Run:
    """Move rows, then columns, to their nearest clusters; neither loses information."""
    history: list[float] = []
    K, L = table.shape
    # An empty cell bars all moves into it, so the first steps blur the table.
    blurs = [0.5, 0.25, 0.1, 0.03]

    def by_row_cluster(counts: Any, weights: Array) -> Array:
        return _pool(counts.T, _nearest(_pool(counts, columns, L), table, blur), K, weights)

    while len(history) < max_iter:
        blur = blurs.pop(0) if blurs else 0.0
        profiles = rows.sum(by_row_cluster)
        previous, columns = columns, _nearest(profiles, _pool(profiles.T, columns, L).T, blur)
        table = _pool(profiles.T, columns, L)
        if not blur:
            margins = table.sum(axis=0), table.sum(axis=1)
            history.append(
                float(xlogy(table, table).sum() - sum(xlogy(p, p).sum() for p in margins))
            )
            if (
                len(history) > 1
                and (columns == previous).all()
                and history[-1] - history[-2] < 1e-12
            ):
                return _Run(columns, table, history, True)
            if progress.step():
                break
    return _Run(columns, table, history, False)


def _starts(
    rows: _Rows, K: int, L: int, n_init: int, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Tables and column labels, from k-means on the leading singular vectors of some rows."""
    chosen = np.flatnonzero(rows.weights)
    size = int(min(_SAMPLE_ROWS, max(COPY_BYTES / 16 / max(rows.table.width, 1), 100 * K, 4096)))
    if len(chosen) > size:
        chosen = np.sort(rng.choice(chosen, size, replace=False))
    counts = _counts(rows.table if len(chosen) == len(rows.table) else rows.table[chosen])
    weights, lengths = rows.weights[chosen] * rows.total, counts.sum(axis=1)
    masses = weights @ counts
    scales = np.divide(1, np.sqrt(masses), out=np.zeros(len(masses)), where=masses > 0)[:, None]
    pulls = (weights / np.where(lengths > 0, lengths, 1))[:, None]
    basis = rng.normal(size=(counts.shape[1], min(max(K, L), 30) + 1))
    for _ in range(8):
        image = scales * (counts.T @ (pulls * (counts @ (scales * basis))))
        vectors, values, _ = np.linalg.svd(image, full_matrices=False)
        basis = vectors * (values > 1e-9)
    basis *= values
    basis *= np.sign(rng.normal(size=len(basis)) @ basis)

    def labels(points: Array, weights: Array, n_clusters: int) -> Array:
        points = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-300)
        # Sorted, so that a shuffled or repeated row changes no draw.
        order = np.argsort(points @ rng.random(points.shape[1]))
        found = partitions(points[order].T, weights[order], n_clusters, 2 * n_init, rng)
        return found[::2, np.argsort(order)]

    pairs = zip(labels(counts @ (scales * basis), weights * lengths, K), labels(basis, masses, L))
    shares = weights / (masses.sum() + 1e-300)
    return [
        (_pool(_pool(counts.T, own, K, shares).T, columns, L), columns) for own, columns in pairs
    ]
