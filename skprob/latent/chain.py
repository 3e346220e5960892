"""Rows whose hidden labels follow a Markov chain: inference, and the Baum-Welch step."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy

from .._core.blocks import map_blocks
from .._core.interrupts import pieces, waited_for
from .._core.partitions import partitions
from .._core.table import Table
from .._core.typing import Array, Parameters
from ..distributions.family import Family, log_probability, relative_change
from ..distributions.mixing import Mixing, keep_known, log_odds
from . import recursions

_SPAN_CELLS = 1 << 17
_NEVER = -1e4  # the log of a vanishing probability, where a path must be found all the same
_WINDOW = 100  # steps in each stretch of a subsample
_STICKY = 0.8  # the share of a guessed start's transitions that are put on the diagonal


class NoPath(ValueError):
    """Every path of states has probability 0."""


class Chain(Mixing):
    """Sequences laid end to end; `first` marks where each begins.

    Beside the family's parameters there are "start", "transitions", and "weights": the share of
    the steps spent in each state. `allowed` marks the entries of the first two that may be
    positive, each of which has the pseudo-count `alpha`.
    """

    vanishing = False  # whether an allowed probability of 0 is the limit of small ones instead

    def __init__(
        self,
        family: Family,
        table: Table,
        first: Array,
        alpha: float = 0.0,
        allowed: Parameters | None = None,
        **options: Any,
    ) -> None:
        super().__init__(family, table, np.ones(len(table)), **options)
        K = family.n_components
        self.first, self.last, self.alpha = first, np.append(first[1:], True), alpha
        self.allowed = {"start": np.ones(K), "transitions": np.ones((K, K))} | (allowed or {})
        self._free = [name for name in self.allowed if name not in self.fixed]
        starts = np.append(np.flatnonzero(first), len(first))
        targets = np.linspace(0, len(first), 2 + len(first) * K // _SPAN_CELLS)
        bounds = np.unique(starts[starts.searchsorted(targets)]).tolist()
        self._spans = list(pairwise(bounds))  # whole sequences, for one thread each
        self._tables = np.empty((3, 0, 0, 0))

    @property
    def cost(self) -> float:
        return super().cost + len(self.table) * (20 + self.family.n_components**2)

    # Inference.

    def _logs(self, parameters: Parameters, name: str) -> Array:
        logs = log_probability(parameters[name])
        if not self.vanishing:
            return logs
        # A transition that was never seen tends to alpha over the departures from its state.
        counts = parameters["departures"][:, None] if name == "transitions" else 1.0
        limit = _NEVER - np.log(np.maximum(counts, 1e-300))
        return np.where((logs == -np.inf) & (self.allowed[name] > 0), limit, logs)

    def _emit(self, parameters: Parameters, *, logs: bool) -> Array:
        """Fill the table of emissions. Returns the log of what each step's was divided by."""
        family, K = self.family, self.family.n_components
        shape = len(parameters["weights"]) // K, len(self.table), K
        if self._tables.shape[1:] != shape:
            self._tables = np.empty((3, *shape))
        emissions, log_scales = self._tables[0], np.empty(shape[:2])
        log_start = self._logs(parameters, "start")[:, None]

        def emit(rows: slice, data: Any) -> None:
            scores, base = family.log_density(parameters, data), family.log_base(data)
            known = None if self.known is None else self.known[rows]
            if known is not None:
                keep_known(scores, known, K)
            if len(scores) == K and scores.min() == -np.inf:
                base = np.where(scores.max(axis=0) == -np.inf, -np.inf, base)
                scores = log_odds(family, parameters | {"weights": np.ones(K)}, data, known)
            stacked, first = (
                scores.reshape(-1, K, scores.shape[1]),
                np.flatnonzero(self.first[rows]),
            )
            scores[:, first] += log_start
            if logs:
                peaks = np.maximum(stacked.max(axis=1), -1e308)
                emissions[:, rows], log_scales[:, rows] = (stacked - peaks[:, None]).mT, peaks
            else:
                recursions.scale_emissions(stacked, rows.start, emissions, log_scales)
            if np.ndim(base):
                log_scales[:, rows] += base

        self._map(emit, len(parameters["weights"]))
        return log_scales

    def _matrices(self, parameters: Parameters) -> tuple[Array, bool]:
        """The transitions (starts, from, to), and whether they had to be taken in logs."""
        K = self.family.n_components
        matrices = parameters["transitions"].reshape(-1, K, K)
        if self.vanishing or matrices.min() < recursions.SMALLEST_SCALED:
            return self._logs(parameters, "transitions").reshape(matrices.shape), True
        return np.ascontiguousarray(matrices), False

    def sweep(self, parameters: Parameters, *, backward: bool) -> Array:
        """Run the recursions. Returns ``log p(row | earlier rows)``, of shape (starts, steps)."""
        matrices, logs = self._matrices(parameters)
        log_scales = self._emit(parameters, logs=logs)
        recurse = recursions.log_recurse if logs else recursions.recurse
        incoming, totals = np.ascontiguousarray(matrices.mT), np.empty((2, *log_scales.shape))
        emissions, ahead, behind = self._tables

        def run(job: tuple[int, int, bool]) -> None:
            begin, end, reverse = job
            for part in pieces(end - begin, matrices.size * (5 if logs else 0.3)):
                if reverse:
                    steps = end - 1 - part.start, end - 1 - part.stop, -1
                    recurse(emissions, self.last, matrices, *steps, behind, totals[1])
                else:
                    steps = begin + part.start, begin + part.stop, 1
                    recurse(emissions, self.first, incoming, *steps, ahead, totals[0])
            if not reverse:
                own = totals[0, :, begin:end]
                with np.errstate(divide="ignore"):  # an impossible step is reported below
                    log_scales[:, begin:end] += own if logs else np.log(own)

        jobs = [
            (*span, reverse) for span in self._spans for reverse in [False, True][: 1 + backward]
        ]
        if self._tables[0].size < _SPAN_CELLS // 8:  # too little work to share
            for job in jobs:
                run(job)
        else:
            map_blocks(run, jobs)
        self._check_possible(~(totals[0] > (-np.inf if logs else 0)).all(axis=0))
        if self.vanishing:
            log_scales[totals[0] < _NEVER / 2] = -np.inf
        return log_scales

    def _check_possible(self, impossible: Array) -> None:
        if impossible.any():
            step = int(impossible.argmax())
            step -= int(np.flatnonzero(self.first[: step + 1])[-1])
            raise NoPath(
                f"No path of states reaches step {step} of a sequence: its rows or known states "
                "need a start or a transition whose probability is 0."
            )

    def _smooth(self, parameters: Parameters, rows: slice) -> tuple[Array, Array]:
        """After a `sweep`: the posterior (components, rows), and the expected transitions."""
        matrices, logs = self._matrices(parameters)
        _, ahead, behind = self._tables
        posterior = np.empty((*matrices.shape[:2], rows.stop - rows.start))
        if logs:
            pairs, incoming = np.zeros(matrices.shape), np.ascontiguousarray(matrices.mT)
            arguments = ahead, behind, self.first, incoming, rows.start, posterior, pairs
            waited_for(10 * posterior.size * len(incoming[0]), recursions.log_combine, *arguments)
        else:
            before = ahead[:, rows.start - 1 : rows.stop - 1]
            if not rows.start:  # any row will do ahead of the very first, which begins afresh
                before = np.concatenate([ahead[:, :1], ahead[:, : rows.stop - 1]], axis=1)
            predicted = before @ matrices
            recursions.combine(predicted, behind, self.first, rows.start, posterior)
            pairs = (before.mT @ predicted) * matrices
        return posterior.reshape(-1, posterior.shape[2]), pairs.reshape(-1, pairs.shape[2])

    def filtered(self, parameters: Parameters) -> Array:
        """``p(state | rows so far)``, of shape (steps, states)."""
        self.sweep(parameters, backward=False)
        return (
            np.exp(self._tables[1, 0])
            if self._matrices(parameters)[1]
            else self._tables[1, 0].copy()
        )

    def posterior(self, parameters: Parameters) -> Array:
        self.sweep(parameters, backward=True)
        out = self._tables[0, 0]  # the emissions are no longer needed

        def smooth(rows: slice) -> None:
            out[rows] = self._smooth(parameters, rows)[0].T

        map_blocks(smooth, self.table.blocks(self.family.n_components))
        return out.copy().T

    def likeliest_path(self, parameters: Parameters) -> Array:
        self._emit(parameters, logs=True)
        incoming = np.ascontiguousarray(self._logs(parameters, "transitions").T)
        emissions, path = self._tables[0, 0], np.empty(len(self.table), np.intp)
        map_blocks(
            lambda span: recursions.viterbi(emissions, self.first, incoming, *span, path),
            self._spans,
        )
        self._check_possible(path < 0)
        return path

    def log_likelihood(self, parameters: Parameters) -> float:
        return float(self.sweep(parameters, backward=False).sum())

    # Fitting.

    def blank(self) -> Parameters:
        blank = super().blank() | {"departures": np.zeros(self.family.n_components)}
        return blank | {name: self._normalized(ones) for name, ones in self.allowed.items()}

    def _tiled(self, name: str, like: Array) -> Array:
        return np.concatenate([self.allowed[name]] * (len(like) // self.family.n_components))

    def _chain(self, parameters: Parameters, starts: Array, pairs: Array) -> Parameters:
        """The chain's parameters from expected counts."""
        updated = {}
        for name, counts in ("start", starts), ("transitions", pairs):
            allowed = self._tiled(name, counts)
            counts = (counts + self.alpha) * allowed
            if name == "transitions":
                updated["departures"] = counts.sum(axis=1)
                counts += allowed * (updated["departures"] < 1e-300)[:, None]
            updated[name] = parameters[name] if name in self.fixed else self._normalized(counts)
        return updated

    def step(self, parameters: Parameters, *, adapt: bool = False) -> tuple[Array, Parameters]:
        likelihood = self.sweep(parameters, backward=True).sum(axis=1)

        def expect(rows: slice, data: Any) -> tuple[Any, ...]:
            shares, pairs = self._smooth(parameters, rows)
            starts = shares[:, np.flatnonzero(self.first[rows])].sum(axis=1)
            return (
                starts,
                pairs,
                shares.sum(axis=1),
                *self._statistics(parameters, rows, data, shares, adapt),
            )

        starts, pairs, *sums = self._map(expect, len(parameters["weights"]))
        log_prior = self.family.log_prior(parameters)
        for name in self._free:
            terms = xlogy(self.alpha * self._tiled(name, starts), parameters[name])
            log_prior = log_prior + terms.reshape(len(starts), -1).sum(axis=1)
        objective = likelihood + log_prior.reshape(len(likelihood), -1).sum(axis=1)
        return objective, self._update(parameters, *sums) | self._chain(parameters, starts, pairs)

    def assign(self, parameters: Parameters, shares: Any) -> Parameters:
        K = self.family.n_components

        def count(rows: slice, data: Any) -> Array:
            stacked = np.asarray(shares(rows, data), float).reshape(-1, K, rows.stop - rows.start)
            return (stacked[:, :, :-1] * ~self.first[rows][1:]) @ stacked[:, :, 1:].mT

        # Guessed labels flicker, and a transition that starts at 0 would stay there.
        pairs = self._map(count, len(parameters["weights"])) + 1
        pairs[1::2] += np.eye(K) * pairs[1::2].sum(axis=2, keepdims=True) * _STICKY / (1 - _STICKY)
        chain = self._chain(parameters, np.ones(len(pairs) * K), pairs.reshape(-1, K))
        return super().assign(parameters, shares) | chain

    @property
    def _restricted(self) -> bool:
        """Whether some start or transition is ruled out."""
        return not all(allowed.all() for allowed in self.allowed.values())

    @property
    def interchangeable(self) -> bool:
        return super().interchangeable and not self._restricted

    def guesses(
        self, points: Array, n_starts: int, rng: np.random.Generator, careful: bool
    ) -> Array:
        """Half cluster the rows, and half their running means and spreads, to find slow regimes."""
        K, count = self.family.n_components, n_starts // 2
        running = uniform_filter1d(np.concatenate([points, np.abs(points)]), 15, axis=1)
        labels = np.concatenate(
            [
                super().guesses(points, n_starts - count, rng, careful),
                partitions(running, self.weights, K, count, rng, careful),
            ]
        )
        if self._restricted:
            # The states are not interchangeable: number some guesses in the order of time.
            steps = np.arange(len(self.first))
            begins = np.maximum.accumulate(steps * self.first)
            ends = np.minimum.accumulate(np.where(self.last, steps, len(steps))[::-1])[::-1]
            progress = (steps - begins) / (ends + 1 - begins)
            for guess in labels[::2]:
                times = np.bincount(guess, progress, K) / np.maximum(np.bincount(guess, None, K), 1)
                guess[:] = np.argsort(np.argsort(times))[guess]
            labels[-1] = progress * K
        if self.known is not None:
            seen = np.flatnonzero(self.known < K)
            for guess in labels:
                agreement = np.bincount(guess[seen] * K + self.known[seen], minlength=K * K)
                guess[:] = linear_sum_assignment(agreement.reshape(K, K), maximize=True)[1][guess]
                guess[seen] = self.known[seen]
        return labels

    def subsample(self, blank: Parameters, rng: np.random.Generator) -> tuple["Chain", bool]:
        """Evenly spaced stretches, each taken as a sequence of its own."""
        n, size = len(self.table), 2 * self.sample_size(blank)
        if n <= size or not self.allowed["start"].all():
            return self, True
        begins = np.linspace(0, n - _WINDOW, size // _WINDOW).astype(np.intp)
        rows = (begins[:, None] + np.arange(_WINDOW)).ravel()
        first = self.first[rows]
        first[::_WINDOW] = True
        known = None if self.known is None else self.known[rows]
        options = {"fixed": self.fixed, "known": known}
        return Chain(
            self.family, self.table[rows], first, self.alpha, self.allowed, **options
        ), False

    def n_parameters(self, parameters: Parameters) -> int:
        free = [np.atleast_2d(self.allowed[name]) for name in self._free]
        return self.family.n_parameters(parameters) + int(sum(a.sum() - len(a) for a in free))

    def reorder(self, parameters: Parameters, order: Array) -> Parameters:
        ordered = super().reorder(parameters, order)
        return ordered | {"transitions": ordered["transitions"].take(order, axis=1)}

    def units(self) -> dict[str, Any]:
        units = self.family.units()
        return units and units | {"transitions": 1.0, "start": 1.0}

    def gradient(self, parameters: Parameters, following: Parameters) -> Parameters:
        start, moves = (
            relative_change(parameters[name], following[name]) for name in ("start", "transitions")
        )
        sequences = np.count_nonzero(self.first) + self.alpha * self.allowed["start"].sum()
        chain = {
            "start": sequences * start,
            "transitions": following["departures"][:, None] * moves,
        }
        return self.family.gradient(parameters, following) | chain

    def refresh(self, parameters: Parameters) -> tuple[Parameters, Array]:
        refreshed, valid = self.family.refresh(parameters)
        refreshed = parameters | refreshed
        for name in self._free:
            refreshed[name] = self._normalized(parameters[name])
            valid = valid & (parameters[name] >= 0).reshape(len(valid), -1).all(axis=1)
        return refreshed, valid
