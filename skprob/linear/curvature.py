"""Quadratic models of the loss. Each proposes the step that minimises it plus the penalty."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.blas import matmul
from .._core.products import DenseBlock
from .._core.table import COPY_BYTES
from .._core.typing import Array
from .algebra import conjugate_gradients, solve_semidefinite
from .descent import row_sweeps, sparse_step
from .design import Block
from .losses import Softmax
from .problem import Point, Problem

_SLOW_STEP = 10  # products
_SLOW_SWEEPS = 15
_DECIDING = 1e-4  # the accuracy of sweeps whose gain may decide convergence
_BLOCK_LIFE = 4  # steps. An old block of the Hessian slows a sweep, but does not move its goal


class DenseModel:
    """The Hessian as a matrix: exact, or from fewer rows or an earlier point plus BFGS updates."""

    def __init__(self, problem: Problem, hessian: Array, *, exact: bool) -> None:
        self.problem = problem
        self.hessian = hessian
        self.exact = exact
        self.n_updates = 0
        self.accuracy = 1e-5  # of a sparse step far from the optimum
        # Nothing changes when all classes shift alike in a column without a prior. Some curvature
        # that way keeps rounding error in the gradient from growing into steps.
        n_outputs, size = problem.shape
        if n_outputs > 1:
            blocks = hessian.reshape(n_outputs, size, n_outputs, size)
            free = np.flatnonzero(problem.shiftable)
            typical = hessian.diagonal().reshape(problem.shape).mean(axis=0)[free]
            blocks[:, free, :, free] += typical[:, None, None] / n_outputs

    def step(self, point: Point, target: float) -> tuple[Array, bool]:
        """The step and whether it is accurate, as it must be if it gains less than `target`."""
        penalty, hessian = self.problem.penalty, self.hessian
        if np.ndim(point.prior_curvature):
            hessian = hessian.copy()
            hessian.ravel()[:: len(hessian) + 1] += (
                point.prior_curvature + np.zeros(point.theta.shape)
            ).ravel()
        if penalty.is_sparse:
            limits = 100 * target, 1e-15 * point.value, self.accuracy
            return sparse_step(hessian, point.gradient, point.theta, penalty, *limits)
        step = solve_semidefinite(hessian, -point.gradient.ravel())
        return step.reshape(point.theta.shape), True

    def update(self, old: Point, new: Point) -> None:
        """Make the Hessian agree with the change in gradient that the last step saw."""
        step = (new.theta - old.theta).ravel()
        change = (new.loss_gradient - old.loss_gradient).ravel()
        image = self.hessian @ step
        seen, expected = step @ change, step @ image
        if seen > 1e-8 * expected > 0:
            vectors = np.array([change / np.sqrt(seen), image / np.sqrt(expected)])
            matmul(np.ascontiguousarray(vectors.T * [1, -1]), vectors, self.hessian, 1.0)
        self.exact = False
        self.n_updates += 1


class RowModel:
    """The exact Hessian of one output through a copy of the columns, for coordinate descent.

    Where weights are many beside the rows this is cheaper than the matrix, and needs fewer
    passes than products do.
    """

    exact = True
    accuracy = 3e-2  # the share of the gain that the last sweep may add

    @staticmethod
    def suits(problem: Problem) -> bool:
        design, penalty = problem.design, problem.penalty
        if problem.shape[0] > 1 or not design.dense or design.sharded or not penalty.is_sparse:
            return False
        small = design.nbytes <= COPY_BYTES and np.bincount(penalty.group).max() <= 64
        if not small or design.size <= (1.5 if penalty.has_norms else 0.25) * design.n_rows:
            return False
        scales = np.append(design.column_scales(), problem.labels.weights.mean())
        return bool(((scales == 0) | ((scales > 1e-6) & (scales < 1e6))).all())  # for float32

    def __init__(self, problem: Problem, *, shuffled: bool) -> None:
        """Sweeps in one order crawl if the columns share a factor, and `shuffled` ones do not."""
        self.problem, design = problem, problem.design
        self.order, self.starts = problem.penalty.members
        columns = np.ones((design.size, design.n_rows), np.float32)
        centred = design.source[0 : design.n_rows] - design.offset
        centred *= design.factor[1:]
        columns[0], columns[1:] = design.factor[0], centred.T
        self.columns = columns if (np.diff(self.order) > 0).all() else columns[self.order]
        self.age, self.slow, self.failed = 0, False, False
        self.turns = np.arange(len(self.starts) - 1)[None]
        if shuffled:
            self.turns = np.random.default_rng(0).permuted(self.turns.repeat(8, axis=0), axis=1)
        self.blocks = np.empty((design.size, np.diff(self.starts).max()))

    def step(self, point: Point, target: float) -> tuple[Array, bool]:
        """A `target` of 0 asks for a rough step along a path, where the curvature hardly moves."""
        problem, order, theta = self.problem, self.order, point.theta
        loss, penalty, x = problem.loss, problem.penalty, theta[0, order]
        eta = (x[None].astype(np.float32) @ self.columns).astype(np.float64)
        curvature = loss.diagonal(loss.state(eta), problem.labels.weights)[0]
        curvature = np.where(curvature > 1e-20, curvature, 0).astype(np.float32)
        width = self.blocks.shape[1]
        by_row, members = (
            np.zeros((2, len(curvature)), np.float32),
            np.arange(width, dtype=np.uintp),
        )
        extra = np.zeros_like(theta) + point.prior_curvature
        if problem.intercept_penalty is not None:
            extra[0, 0] += problem.intercept_penalty(theta[:, 0])[2][0, 0]
        origin, step = x.copy(), np.empty_like(theta)
        terms = extra[0, order], point.gradient[0, order], x, penalty.l1[order], self.starts
        for accuracy, limit in (self.accuracy, 100), (_DECIDING, 1000):
            n_sweeps = row_sweeps(
                self.columns, curvature, *terms, penalty.norm_weight, self.blocks, by_row,
                np.empty((4, width)), origin, members, accuracy, limit,
                bool(target) or self.age % _BLOCK_LIFE == 0, self.turns,
            )  # fmt: skip
            self.age, self.slow = self.age + 1, not 0 < n_sweeps <= _SLOW_SWEEPS
            step[0, order] = x - origin
            if not target or not n_sweeps or problem.descent(point, step) > 100 * target:
                break
        self.failed = not (n_sweeps and np.isfinite(x).all())
        return np.nan_to_num(step, posinf=0, neginf=0) if self.failed else step, not self.failed


def _block_stride(problem: Problem, passes: float) -> int:
    """Every how many rows to take for each class's block, or 0 if they cost over `passes`."""
    design, (n_outputs, size) = problem.design, problem.shape
    if not design.dense or problem.penalty.is_sparse or not isinstance(problem.loss, Softmax):
        return 0
    stride = max(design.n_rows // (20 * size), 1)
    grams = design.n_rows / stride * problem.gram_row_cost / problem.loss.n_grams
    return stride * (n_outputs * (grams + 0.2 * size**3) < passes * problem.pass_cost)


class ProductModel:
    """The exact Hessian through its products with vectors, each a pass over the rows."""

    exact = True

    def __init__(
        self,
        problem: Problem,
        point: Point,
        max_products: int,
        previous: "ProductModel | None" = None,
    ) -> None:
        self.problem = problem
        self.max_products = max_products
        self.n_products = 0
        self.accuracy = 3e-3  # of a step near the optimum that does not decide convergence
        design, loss, weights = problem.design, problem.loss, problem.labels.weights
        self.coefficients = coefficients = design.to_block(point.theta)
        states: dict[int, Array] = {}  # stays empty on Dask, where workers fill their own copies
        self.states = states

        # The inverse of each class's own block of the Hessian preconditions far better than the
        # diagonal. It is made when it is cheap or the last step was slow, and otherwise kept.
        self.inverses: Array | None = None if previous is None else previous.inverses
        if previous is None:
            stride = _block_stride(problem, 3)
        else:
            stride = _block_stride(problem, 25) if previous.n_products > _SLOW_STEP else 0

        reused = self.inverses is not None and not stride

        def diagonal(rows: slice, block: Any) -> tuple[Array | None, Array | None]:
            state = states[rows.start] = loss.state(block.forward(*coefficients))
            if reused:
                return None, None
            curvature, grams = loss.diagonal(state, weights[rows]), None
            if stride:
                sample = DenseBlock(np.ascontiguousarray(block.matrix[::stride]))
                grams = sample.grams(np.ascontiguousarray(curvature[:, ::stride]), design.offset)
            return block.squares(curvature, design.offset), grams

        self.sizes = 2 * len(point.theta), point.theta.size
        squares, grams = design.map(diagonal, *self.sizes)
        self.squares: Any = previous.squares if previous and reused else squares
        self.diagonal = self.squares * design.factor**2
        own = self.diagonal.copy()
        self.intercept_hessian = np.zeros((len(point.theta),) * 2)
        if problem.intercept_penalty is not None:
            self.intercept_hessian = problem.intercept_penalty(point.theta[:, 0])[2]
        self.diagonal[:, 0] += self.intercept_hessian.diagonal()
        self.prior_curvature = point.prior_curvature
        self.diagonal += point.prior_curvature
        self.diagonal[self.diagonal <= 0] = 1
        if grams is not None:
            # The sample gives the correlations, a little shrunk, and all rows give the scales.
            sampled = grams.diagonal(axis1=1, axis2=2)
            scale = np.sqrt(own / self.diagonal / np.where(sampled > 0, sampled, np.inf))
            blocks = grams * scale[:, :, None] * scale[:, None] * (0.98 if stride > 1 else 1 - 1e-6)
            blocks.reshape(len(blocks), -1)[:, :: design.size + 1] = 1
            roots = np.sqrt(self.diagonal)
            self.inverses = np.linalg.inv(blocks) / roots[:, :, None] / roots[:, None]

    def product(self, vector: Array) -> Array:
        design, loss, weights = self.problem.design, self.problem.loss, self.problem.labels.weights
        coefficients, at, states = design.to_block(vector), self.coefficients, self.states

        def block_product(rows: slice, block: Block) -> Array:
            state = states[rows.start] if states else loss.state(block.forward(*at))
            return block.backward(loss.apply(state, weights[rows], block.forward(*coefficients)))

        self.n_products += 1
        image = design.from_block(design.map(block_product, *self.sizes))
        image += self.prior_curvature * vector
        image[:, 0] += self.intercept_hessian @ vector[:, 0]
        return image

    def step(self, point: Point, target: float) -> tuple[Array, bool]:
        def accuracy(gain: float) -> float:
            """Loose while far from the optimum; tight when the gain decides convergence."""
            if gain > 1e-3 * point.value:
                return 0.03
            return self.accuracy if gain > target else min(1e-3 * target / (gain + 1e-300), 0.03)

        if self.problem.penalty.is_sparse:
            return self._proximal_step(point, accuracy)
        return conjugate_gradients(
            self.product, -point.gradient, self._precondition(), accuracy, self.max_products
        )

    def _precondition(self) -> Callable[[Array], Array]:
        inverse = 1 / self.diagonal
        if not isinstance(self.problem.loss, Softmax):
            return lambda residual: residual * inverse
        # The loss ignores a shift common to all classes, so only the prior curves that way.
        shared = np.broadcast_to(self.prior_curvature, inverse.shape).mean(axis=0)
        shared[0] += self.intercept_hessian.sum() / len(inverse)
        curved = shared > 1e-12 * self.diagonal.mean(axis=0)
        shared_inverse = np.divide(1, shared, out=np.zeros_like(shared), where=curved)

        def precondition(residual: Array) -> Array:
            common = residual.mean(axis=0)
            if self.inverses is None:
                scaled = (residual - common) * inverse
            else:
                scaled = (self.inverses @ (residual - common)[:, :, None])[:, :, 0]
            return scaled + (common * shared_inverse - scaled.mean(axis=0))

        return precondition

    def _proximal_step(
        self, point: Point, accuracy: Callable[[float], float]
    ) -> tuple[Array, bool]:
        """Accelerated proximal gradient in the diagonal metric, with restarts."""
        penalty, theta, metric = self.problem.penalty, point.theta, self.diagonal
        if penalty.has_norms and not penalty.l1.any():
            # One step length for all classes keeps each column centred, as it is at the optimum.
            metric = np.tile(metric.mean(axis=0), (len(metric), 1))
        x = ahead = theta
        slope = slope_ahead = point.gradient
        stiffness, momentum, initial = 1.0, 1.0, 0.0
        while self.n_products < self.max_products:
            length = 1 / (stiffness * metric)
            new = penalty.shrink(ahead - length * slope_ahead, length)
            move = new - ahead
            size = np.vdot(move, metric * move)
            if size == 0:
                return new - theta, True
            image = self.product(move)
            needed = np.vdot(move, image) / size
            if needed > 1.2 * stiffness:
                stiffness = 1.1 * needed
                continue
            new_slope = slope_ahead + image
            step = new - theta
            gain = -np.vdot(step, point.gradient + new_slope) / 2 - penalty.sparse_change(
                theta, step
            )
            residual = stiffness**2 * size
            initial = initial or residual
            if gain > 0 and residual <= accuracy(gain) * initial:
                return step, True
            if np.vdot(move, metric * (new - x)) < 0:
                momentum = 1.0
            previous, momentum = momentum, 0.5 + np.sqrt(0.25 + momentum**2)
            push = (previous - 1) / momentum
            ahead, slope_ahead = new + push * (new - x), new_slope + push * (new_slope - slope)
            x, slope = new, new_slope
            stiffness = max(0.8 * stiffness, needed)
        return x - theta, False


Model = DenseModel | RowModel | ProductModel
