"""One fold of a cross-validation: a path fitted to its training rows, scored on the others."""

from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core import progress
from .._core.blocks import serial_blas
from .._core.schema import Schema
from .._core.table import Table
from .._core.targets import Labels
from .._core.typing import Array
from ..priors import DirichletPrior, GaussianPrior
from .base import ABSENT
from .design import Block, Design
from .layout import Layout
from .logistic import LogisticModel
from .losses import class_loss
from .path import trace
from .solver import Solution

_MAX_LOSS = -np.log(np.finfo(float).eps)  # of one row, as in scikit-learn's log_loss
_EXACT = 1e-12  # of the objective without weights


class FoldPath(NamedTuple):
    coefs: Array  # (alphas, outputs, weights), for the classes and levels of all the rows
    intercepts: Array
    scores: Array
    last: Array | None  # the parameters from which the path can go on, unless it cannot
    failure: Solution | None


@dataclass
class Folds:
    """All the rows that count. A fold learns levels, scales and class weights from its own."""

    model: LogisticModel
    table: Table
    labels: Labels  # weighted by sample and class
    weights: Array  # by sample alone
    scoring: Any  # "neg_log_loss", "accuracy", or (model, rows) -> score

    def run(self, train: Array, test: Array, alphas: Array, start: Array | None) -> FoldPath:
        with serial_blas():
            coefs, intercepts, last, failure = self._fit(train, alphas, start)
            scores = self._score(test, coefs, intercepts)
        return FoldPath(coefs, intercepts, scores, last, failure)

    def _fit(
        self, rows: Array, alphas: Array, start: Array | None
    ) -> tuple[Array, Array, Array | None, Solution | None]:
        model, whole = copy(self.model), self.model._layout
        n_classes = len(model.classes_)
        codes, weights = self.labels.take(rows)
        totals = np.bincount(codes, weights, n_classes)
        present = totals > 0
        n_present = int(present.sum())
        if model.class_weight == "balanced":
            weights = weights * (self.weights[rows].sum() / n_present / totals[codes])
        # Log scores, with the intercept first. One class alone leaves nothing to fit.
        scores = np.zeros((n_present, len(alphas), 1 + len(whole.column)))
        last = failure = None
        if n_present > 1:
            if not present.all():
                codes = (np.cumsum(present) - 1).astype(np.uint32)[codes]
                model.intercept_prior = _among(model.intercept_prior, present)
            table = self.table.view(rows)
            layout = Layout.learn(table, weights)
            problem = model._problem(table, layout, Labels(codes, weights), n_present, 1.0)
            with progress.silence():  # a whole fold is one step
                thetas, failure = trace(problem, alphas, *model._limits(), start)
            # A weaker prior on rows that are fitted this well would be lost in rounding error.
            value = problem.times(alphas[-1]).evaluate(thetas[-1]).value
            last = thetas[-1].copy() if value > _EXACT * problem.null_loss else None
            if failure is not None:
                owners = layout.column[failure.separating]
                failure = failure._replace(separating=whole.column.searchsorted(owners))
            coef, intercept = problem.design.coefficients(thetas.reshape(-1, thetas.shape[2]))
            coef, shift = _widen(coef, layout, whole, table.schema)
            if present.all():
                shape = thetas.shape[:2]
                return coef.reshape(*shape, -1), (intercept + shift).reshape(shape), last, failure
            joined = np.column_stack([intercept + shift, coef]).reshape(*thetas.shape[:2], -1)
            scores = problem.loss.log_scores(joined.swapaxes(0, 1))
        padded = np.zeros((n_classes, *scores.shape[1:]))
        padded[present], padded[~present, :, 0] = scores, ABSENT
        outputs = class_loss(n_classes).outputs(padded).swapaxes(0, 1)
        return outputs[..., 1:].copy(), outputs[..., 0].copy(), last, failure

    def _score(self, rows: Array, coefs: Array, intercepts: Array) -> Array:
        if callable(self.scoring):
            model, scores = copy(self.model), []
            for coef, intercept in zip(coefs, intercepts):
                model.coef_, model.intercept_ = coef, intercept
                scores.append(self.scoring(model, rows))
            return np.array(scores, dtype=np.float64)

        n_alphas, n_outputs, _ = coefs.shape
        codes, weights = self.labels.codes[rows], self.weights[rows]
        loss = class_loss(len(self.model.classes_))
        coef = np.ascontiguousarray(coefs.swapaxes(0, 1)).reshape(n_outputs * n_alphas, -1)
        intercept = intercepts.T.flatten()

        def total(part: slice, block: Block) -> Array:
            eta = block.forward(coef, intercept).reshape(n_outputs, n_alphas, -1)
            scores = loss.log_scores(eta)
            if self.scoring == "accuracy":
                return (scores.argmax(axis=0) == codes[part]) @ weights[part]
            scores -= np.take_along_axis(scores, codes[None, None, part], axis=0)
            odds = np.exp(np.clip(scores, -50, 50, out=scores), out=scores).sum(axis=0)
            return -np.minimum(np.log(odds), _MAX_LOSS) @ weights[part]

        design = Design.raw(self.table.view(rows), self.model._layout)
        return design.map(total, 3 * len(coef)) / weights.sum()


def _among(prior: Any, present: Array) -> Any:
    """A prior on the intercepts of more than two classes, for some of them."""
    if isinstance(prior, DirichletPrior):
        return DirichletPrior(prior.pseudo_counts(len(present))[present])
    if isinstance(prior, GaussianPrior):
        mean, scale = (np.broadcast_to(v, len(present))[present] for v in (prior.mean, prior.scale))
        two = len(mean) == 2
        return GaussianPrior(np.diff(mean), np.hypot(*scale)) if two else GaussianPrior(mean, scale)
    return prior


def _widen(coef: Array, layout: Layout, whole: Layout, schema: Schema) -> tuple[Array, Any]:
    """Weights under `whole`, and shifts of the intercepts, that predict as `coef` does."""
    if np.array_equal(layout.slot_weight, whole.slot_weight):
        return coef, 0.0
    effects, starts = layout.slot_effects(coef, schema), schema.slot_starts
    has_weight = whole.slot_weight >= 0
    # A boolean's False has no weight, so the intercept takes its effect.
    base = np.add.reduceat(effects * ((whole.slot_share > 0) & ~has_weight), starts[:-1], axis=1)
    effects -= base.repeat(np.diff(starts), axis=1)
    wide = np.empty((len(coef), len(whole.column)))
    wide[:, whole.numeric] = coef[:, layout.numeric]
    wide[:, whole.slot_weight[has_weight]] = effects[:, has_weight]
    return wide, base.sum(axis=1)
