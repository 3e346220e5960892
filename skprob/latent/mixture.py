"""What all mixtures share: the search for the best optimum, and the choice of their size."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.base import atomic_fit
from .._core.checks import check_choice, check_count, check_generator, check_number
from .._core.em import Run, maximize
from .._core.schema import Schema
from .._core.table import Table
from .._core.targets import positive_rows, read_weights
from .._core.typing import Array, Parameters
from ..distributions.base import ComponentModel, Distribution, MeanDensityScore
from ..distributions.family import Family
from ..distributions.mixing import Mixing, log_odds, normalize
from .starts import find_starts
from .subsample import subsample

_PATIENCE = 3  # sizes without a better BIC, after which the search ends
_MAX_FINALISTS = 3


class Given(NamedTuple):
    """What the user fixed or chose of the start."""

    values: Parameters
    held: Parameters  # those of them that are fixed
    seeds: Parameters  # values that place the components, so that no search is needed


class Fit(NamedTuple):
    run: Run
    model: Mixing
    collapsed: Array  # per column: whether only the prior gives some component a spread
    avoidable: bool  # whether that is so in a column that is neither constant nor redundant

    @property
    def rank(self) -> tuple[bool, float]:
        return self.avoidable, -self.run.history[-1]


class _TooFewRows(ValueError):
    pass


class BaseMixture(MeanDensityScore, ComponentModel):
    """K copies of `_component()`, with a hidden label."""

    n_components: int | str
    tol: float
    max_iter: int
    n_init: int
    random_state: Any
    warm_start: bool

    def _component(self, schema: Schema) -> Distribution:
        raise NotImplementedError

    def _given(self, family: Family) -> Given:
        """Check what the user gave, and tell the family which of its parameters are fixed."""
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture by EM.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            Cells may be missing.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of w counts as w copies of the row.

        Returns
        -------
        self
        """
        check_number(self.tol, "tol")
        check_count(self.max_iter, "max_iter")
        check_count(self.n_init, "n_init")
        warm = check_choice(self.warm_start, "warm_start") and self.__sklearn_is_fitted__()
        previous = self._parameters if warm else {}
        rng = check_generator(self.random_state)
        data = self._open(X, reset=True)
        keep, weights = positive_rows(read_weights(sample_weight, data.n_rows))
        table = self._fit_table(data, None, keep)
        self._distribution = self._component(table.schema)

        def fit_size(size: int) -> Fit:
            return self._fit_size(size, table, weights, previous, rng)

        self.__dict__.pop("bic_scores_", None)
        if isinstance(self.n_components, str) and self.n_components == "bic":
            fit, self.bic_scores_ = _choose_size(fit_size)
        else:
            fit = fit_size(check_count(self.n_components, 'n_components, if not "bic",'))

        self._parameters = fit.run.parameters
        self._n_parameters = _count_parameters(fit.model)
        self.n_components_ = fit.model.family.n_components
        self.objective_history_ = fit.run.history
        self.n_iter_ = len(fit.run.history)
        self.lower_bound_ = float(fit.run.history[-1] / fit.model.total_weight)
        self.converged_ = fit.run.converged
        self._warn(fit)
        return self

    def _fit_size(
        self, K: int, table: Table, weights: Array, previous: Parameters, rng: np.random.Generator
    ) -> Fit:
        family = self._distribution._bind(table.schema, K)
        given = self._given(family)
        blank = family.start(table, weights) | {"weights": np.full(K, 1 / K)}

        def constrain(parameters: Parameters, values: Parameters = given.values) -> Parameters:
            n_starts = len(parameters["weights"]) // K
            values = {name: np.concatenate([v] * n_starts) for name, v in values.items()}
            return parameters | family.refresh(parameters | values)[0] | values

        def mixing(table: Table, weights: Array) -> Mixing:
            return Mixing(family, table, weights, fixed_weights="weights" in given.held)

        def finish(model: Mixing, start: Parameters) -> Fit:
            run = maximize(model, start, self.tol, self.max_iter)
            collapsed = family.collapsed(run.adapted, avoidable=False).any(axis=0)
            return Fit(
                run, model, collapsed, bool(family.collapsed(run.adapted, avoidable=True).any())
            )

        blank, whole = constrain(blank), mixing(table, weights)
        shapes = [{name: v.shape for name, v in p.items()} for p in (previous, blank)]
        if shapes[0] == shapes[1]:
            return finish(whole, constrain(previous, given.held))
        if given.seeds or K == 1:
            return finish(whole, constrain(_adapt_to_nearest(whole, constrain(blank, given.seeds))))

        fits: list[Fit] = []
        for _ in range(self.n_init):
            size = max(1500, 100 * K, 6 * family.n_parameters() // table.schema.n_columns * 4)
            *sample, complete = subsample(family, table, weights, size, rng)
            small = mixing(*sample)  # type: ignore[arg-type]
            if complete and len(small.table) < K:
                raise _TooFewRows(
                    f"n_components={K} is more than the number of distinct rows of X "
                    f"(n_samples={len(small.table)})."
                )
            # A start can still collapse on the way to its optimum; then the next one runs.
            for place, start in enumerate(
                find_starts(small, blank, constrain, rng)[:_MAX_FINALISTS]
            ):
                if place and (start.collapsed or not fits[-1].avoidable):
                    break
                fits.append(finish(small if complete else whole, start.parameters))
        best = min(fits, key=lambda fit: fit.rank)
        if given.values:
            return best
        order = np.lexsort(family.location(best.run.parameters).T[::-1])
        ordered = {name: values[order] for name, values in best.run.parameters.items()}
        return best._replace(run=best.run._replace(parameters=ordered))

    def _warn(self, fit: Fit) -> None:
        if not fit.run.converged:
            message = (
                f"EM did not converge in max_iter={self.max_iter} steps. Raise max_iter or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        if fit.collapsed.any():
            columns = self._schema.describe(np.flatnonzero(fit.collapsed))
            cause = (
                "a component sits on too few distinct values. Use fewer components, or treat a "
                "column with few values as categorical"
                if fit.avoidable
                else "it is constant or follows from other columns, and so is ignored"
            )
            warnings.warn(
                f"Only the prior holds up the variance of {columns}: {cause}.", stacklevel=4
            )

    def predict(self, X: Any) -> Array:
        """The likeliest component of each row, of shape (n_samples,)."""
        return self._likeliest(X)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit the mixture, and return the likeliest component of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Array]:
        """Independent rows, in the container that ``fit`` saw, and the component of each."""
        return self._draw(n_samples, random_state)

    def _deviance(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        mean = self.score(X, sample_weight=sample_weight)
        n = float(read_weights(sample_weight, self._open(X, reset=False).n_rows).sum())
        return -2 * n * mean, n

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """``-2 * log-likelihood + free parameters * log(n)``. Lower is better."""
        deviance, n = self._deviance(X, sample_weight)
        return deviance + self._n_parameters * float(np.log(n))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """``-2 * log-likelihood + 2 * free parameters``. Lower is better."""
        return self._deviance(X, sample_weight)[0] + 2 * self._n_parameters

    @property
    def weights_(self) -> Array:
        return self._fitted["weights"]


def _count_parameters(model: Mixing) -> int:
    return model.family.n_parameters() + (model.family.n_components - 1) * (not model.fixed_weights)


def _adapt_to_nearest(model: Mixing, parameters: Parameters) -> Parameters:
    """Estimate each component from the rows that are likeliest in it."""
    family = model.family

    def nearest(_: slice, data: Any) -> Array:
        scores = log_odds(family, parameters, data)
        return normalize(np.where(scores == scores.max(axis=0), 0.0, -np.inf))

    found = model.assign(parameters, nearest)
    if model.fixed_weights:
        return found
    # A component that is nearest to no row yet must still be able to win some.
    weights = np.where(found["weights"] > 0, found["weights"], 0.1 / family.n_components)
    return found | {"weights": weights / weights.sum()}


def _choose_size(fit_size: Callable[[int], Fit]) -> tuple[Fit, dict[int, float]]:
    """Add components until the BIC has stopped improving. A collapsed fit scores infinity."""
    scores: dict[int, float] = {}
    best_size = 1
    while len(scores) < best_size + max(_PATIENCE, best_size // 3):
        size = len(scores) + 1
        try:
            fit = fit_size(size)
        except _TooFewRows:
            break
        model = fit.model
        deviance = -2 * model.log_likelihood(fit.run.parameters)
        scores[size] = deviance + _count_parameters(model) * float(np.log(model.total_weight))
        if fit.avoidable and size > 1:
            scores[size] = np.inf
        if size == 1 or scores[size] < scores[best_size]:
            best, best_size = fit, size
    return best, scores
