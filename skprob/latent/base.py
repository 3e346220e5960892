"""What latent models share: the search for the best optimum, and the choice of their size."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._core.checks import check_choice, check_count, check_generator, check_number
from .._core.em import Run, maximize, warn_unless_converged
from .._core.limits import check_components, check_parameters
from .._core.shards import Sharded
from .._core.table import Table
from .._core.typing import Array, Parameters
from ..distributions.base import ComponentModel, MeanDensityScore
from ..distributions.family import Family
from ..distributions.mixing import Mixing
from .starts import Candidate, find_starts

_PATIENCE = 3  # sizes without a better BIC, after which the search ends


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


class _TooFewRows(ValueError):
    pass


class LatentModel(MeanDensityScore, ComponentModel):
    """K copies of `_component()`, with a hidden label."""

    n_components: int | str
    tol: float
    max_iter: int
    n_init: int
    random_state: Any
    warm_start: bool

    def _given(self, family: Family) -> Given:
        """Check what the user gave, and tell the family which of its parameters are fixed."""
        raise NotImplementedError

    def _previous(self) -> Parameters:
        """The parameters to continue from, if any."""
        warm = check_choice(self.warm_start, "warm_start") and self.__sklearn_is_fitted__()
        return self._parameters if warm else {}

    def _fit_models(
        self, table: Table, build: Callable[[Family, Given], Mixing], previous: Parameters
    ) -> None:
        """Fit the EM model ``build(family, given)``, for one size or the best of several."""
        check_number(self.tol, "tol")
        check_count(self.max_iter, "max_iter")
        check_count(self.n_init, "n_init")
        rng = check_generator(self.random_state)

        def fit_size(size: int) -> Fit:
            check_parameters(size, table.schema)
            family = self._distribution._bind(table.schema, size)
            given = self._given(family)
            if isinstance(self.n_components, str) and (given.values or given.seeds):
                raise ValueError('n_components="bic" cannot be used with starting values.')
            return self._search(build(family, given), given, previous, rng)

        self.__dict__.pop("bic_scores_", None)
        if isinstance(self.n_components, str) and self.n_components == "bic":
            fit, self.bic_scores_ = _choose_size(fit_size)
        else:
            fit = fit_size(check_components(self.n_components, 'n_components, if not "bic",'))

        self._parameters = fit.run.parameters
        self._n_parameters = fit.model.n_parameters(fit.run.parameters)
        self.n_components_ = fit.model.family.n_components
        self.objective_history_ = fit.run.history
        self.n_iter_ = len(fit.run.history)
        self.lower_bound_ = float(fit.run.history[-1] / fit.model.total_weight)
        self.converged_ = fit.run.converged
        warn_unless_converged(fit.run, self.max_iter, "Raise max_iter or tol.")
        if (blank := table.schema.n_levels == 0).any():
            columns = table.schema.describe(table.schema.categorical[blank])
            warnings.warn(f"X has no observed value in {columns}, which is ignored.", stacklevel=5)
        if fit.collapsed.any():
            cause = (
                "a component sits on too few distinct values. Use fewer components, or treat a "
                "column with few values as categorical"
                if fit.avoidable
                else "it is constant or follows from other columns, and so is ignored"
            )
            columns = table.schema.describe(np.flatnonzero(fit.collapsed))
            warnings.warn(
                f"Only the prior holds up the variance of {columns}: {cause}.", stacklevel=5
            )

    def _search(
        self, whole: Mixing, given: Given, previous: Parameters, rng: np.random.Generator
    ) -> Fit:
        family, K = whole.family, whole.family.n_components
        constrain = partial(_impose, family, given.values)

        def finish(model: Mixing, start: Parameters) -> Fit:
            run = maximize(model, start, self.tol, self.max_iter)
            collapsed = family.collapsed(run.adapted, avoidable=False).any(axis=0)
            avoidable = family.collapsed(run.adapted, avoidable=True).any()
            return Fit(run, model, collapsed, bool(avoidable))

        blank = constrain(whole.blank())
        shapes = [{name: v.shape for name, v in p.items()} for p in (previous, blank)]
        if shapes[0] == shapes[1]:
            return finish(whole, _impose(family, given.held, previous))
        if given.seeds or K == 1 or whole.all_seen():
            return finish(whole, constrain(whole.nearest(_impose(family, given.seeds, blank), rng)))

        n_rows, sharded = len(whole.table), isinstance(whole.table, Sharded)

        def propose(model: Mixing) -> tuple[list[Candidate], Mixing | None]:
            """The best starts, and a smaller model that is equivalent if there is one."""
            small, complete = model.subsample(blank, rng)
            if complete and len(small.table) < K:
                raise _TooFewRows(
                    f"n_components={K} is more than the number of distinct rows of X "
                    f"(n_samples={len(small.table)})."
                )
            best, *others = find_starts(small, blank, constrain, rng)
            if len(model.table) < n_rows:  # steps on this sample spare passes over all the rows
                best = best._replace(parameters=maximize(model, best.parameters, 1e-5, 100)[0])
            return [best, *others], small if complete and not sharded else None

        fits: list[Fit] = []
        for _ in range(self.n_init):
            finalists, small = whole.in_memory(blank, rng, propose)
            # A start can still collapse on the way to its optimum; then the next one runs.
            for place, start in enumerate(finalists):
                if place and (start.collapsed or not fits[-1].avoidable):
                    break
                fits.append(finish(small or whole, start.parameters))
        best = min(fits, key=lambda fit: (fit.avoidable, -fit.run.history[-1]))
        if given.values or whole.known is not None:
            return best
        order = np.lexsort([np.arange(K), *family.location(best.run.parameters).T[::-1]])
        ordered = whole.reorder(best.run.parameters, order)
        return best._replace(run=best.run._replace(parameters=ordered))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """``-2 * log-likelihood + free parameters * log(n)``. Lower is better."""
        total, n = self._log_likelihood(X, sample_weight)
        return -2 * total + self._n_parameters * float(np.log(n))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """``-2 * log-likelihood + 2 * free parameters``. Lower is better."""
        return -2 * self._log_likelihood(X, sample_weight)[0] + 2 * self._n_parameters


def _impose(family: Family, values: Parameters, parameters: Parameters) -> Parameters:
    """Put `values` into every start."""
    if not values:
        return parameters
    n_starts = len(parameters["weights"]) // family.n_components
    values = {name: np.concatenate([v] * n_starts) for name, v in values.items()}
    return parameters | family.refresh(parameters | values)[0] | values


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
        scores[size] = deviance + model.n_parameters(fit.run.parameters) * float(
            np.log(model.total_weight)
        )
        if fit.avoidable and size > 1:
            scores[size] = np.inf
        if size == 1 or scores[size] < scores[best_size]:
            best, best_size = fit, size
    return best, scores
