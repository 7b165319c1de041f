"""The dual of a two-class support vector machine, solved a block of rows at a time.

With `coef = label * alpha`, the task is to maximise `labels @ coef - coef @ K @ coef / 2` between bounds,
with `sum(coef) = 0`. It is solved once no row that may rise has a steeper slope than one that may fall.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.kernel.functions import FEW_COLUMNS
from eout.learners.kernel.gram import ComputedGram, Gram, StoredGram
from eout.learners.kernel.smo import extremes, take_steps

FIRST_BLOCK_ROWS, BLOCK_ROWS = 128, 512
WHOLE_ROWS = 3072  # Up to here, rows with few columns are one block whose kernel rows are made on demand.
WHOLE_CELLS = 2**17
NO_COLUMNS = np.empty((0, 0))


@dataclass
class Dual:
    """A feasible point, and the objective's gradient along each of its coordinates."""

    gram: Gram
    low: Array
    high: Array
    coef: Array
    gradients: Array

    def __len__(self) -> int:
        return len(self.coef)

    def __getitem__(self, rows: Array) -> Self:
        """Return the problem in which only these rows move."""
        return type(self)(
            self.gram[rows], self.low[rows], self.high[rows], self.coef[rows], self.gradients[rows]
        )

    def open_gradients(self) -> tuple[Array, Array]:
        """Return the gradients of rows that may rise, and the negated gradients of rows that may fall, or -inf."""
        rising = np.where(self.coef < self.high, self.gradients, -np.inf)
        return rising, np.where(self.coef > self.low, -self.gradients, -np.inf)

    def free(self) -> Array:
        return (self.low < self.coef) & (self.coef < self.high)

    def intercept(self) -> float:
        if len(gradients := self.gradients[self.free()]):
            return float(gradients.sum()) / len(gradients)
        rising, falling = self.open_gradients()
        return float(rising.max() - falling.max()) / 2

    def exact_gradients(self, labels: Array, context: Context, rows: Array | None = None) -> Array:
        """Return the gradients of `rows`, computed afresh."""
        support = np.flatnonzero(self.coef)
        scores = self.gram.times(support, self.coef[support], context, rows) if len(support) else 0.0
        return (labels if rows is None else labels[rows]) - scores

    def absorb(self, part: Self, rows: Array, context: Context) -> int:
        """Take over the progress of `self[rows]`; return how many of those rows moved."""
        change = part.coef - self.coef[rows]
        moved = np.flatnonzero(change)
        if len(moved) and 8 * len(rows) < len(self):
            self.gradients -= self.gram.times(rows[moved], change[moved], context)
        elif len(moved):
            rest = np.delete(np.arange(len(self)), rows)
            self.gradients[rest] -= self.gram.times(rows[moved], change[moved], context, rest)
        self.coef[rows], self.gradients[rows] = part.coef, part.gradients
        return len(moved)


@dataclass
class Decomposition:
    """Improves duals, and counts the steps that this takes."""

    cache_bytes: float
    context: Context
    max_steps: int = 0
    n_steps: int = 0

    def solve(self, dual: Dual, tol: float) -> bool:
        """Improve `dual` until its widest gap is within `tol` (True), or steps or digits run out (False)."""
        block, size, n_cells = np.empty(0, np.intp), FIRST_BLOCK_ROWS, 0
        if len(dual) <= WHOLE_ROWS and _is_sparse(
            dual.gram
        ):  # Picking rows would cost more than their values.
            self._store(dual)
        while True:
            self.context.check()
            top, bottom, largest = extremes(
                dual.coef, dual.gradients, dual.low, dual.high, dual.gram.diagonal
            )
            gap = top + bottom
            # The nearest floats to the best coefficients may leave a gap as wide as this.
            goal = max(tol, 2e-15 * largest, 1e-11 * abs(top))
            if gap <= goal or self.n_steps >= self.max_steps or not math.isfinite(gap):
                return bool(gap <= tol and goal <= max(tol, 0.05))  # Past that, the gap is mere noise.
            steps_before = self.n_steps
            if (active := _few_active(dual, top, bottom)) is not None:
                part = dual[active]
                self.solve(part, max(goal, gap / 100))
                dual.absorb(part, active, self.context)
            elif is_one_block(dual.gram):
                self._step(dual, goal, on_demand=_is_narrow(dual.gram))
            else:
                block = _choose_block(*dual.open_gradients(), block[dual.free()[block]], size)
                part = dual[block]
                self._step(part, max(goal, 0.3 * gap), on_demand=False)
                n_moved = dual.absorb(part, block, self.context)
                size = min(
                    max(2 * n_moved, FIRST_BLOCK_ROWS), BLOCK_ROWS
                )  # Rows that stay put are wasted work.
                n_cells += len(block) ** 2 + len(dual) * n_moved
                if n_cells > len(dual) ** 2:  # Computing values has by now cost as much as storing them all.
                    self._store(dual)
            self.n_steps = max(self.n_steps, steps_before + 1)

    def _step(self, dual: Dual, goal: float, on_demand: bool) -> None:
        gram, n = dual.gram, len(dual)
        if isinstance(gram, ComputedGram) and on_demand:
            values = np.empty((n, n)), np.array(gram.points.X.T, order="C"), float(gram.points.kernel.gamma)
        else:
            values = gram.matrix(self.context), NO_COLUMNS, 0.0
        limit = min(self.max_steps - self.n_steps, max(8 * n, 4000))
        state = dual.coef, dual.gradients, dual.low, dual.high
        self.n_steps += take_steps(*values, gram.diagonal, *state, goal, limit)

    def _store(self, dual: Dual) -> None:
        gram = dual.gram
        costly = isinstance(gram, ComputedGram) and gram.points.X.shape[1] > FEW_COLUMNS
        if costly and 8 * len(gram) ** 2 <= self.cache_bytes:
            dual.gram = StoredGram.of(gram.matrix(self.context))


def _few_active(dual: Dual, top: float, bottom: float) -> Array | None:
    """Return the rows that are not held firmly at a bound, if it pays to settle them before the others."""
    if len(dual) <= 256:
        return None
    rising, falling = dual.open_gradients()
    reach = (top + bottom) / 4
    active = np.flatnonzero((rising >= reach - bottom) | (falling >= reach - top))
    return active if len(active) < 0.75 * len(dual) else None


def is_one_block(gram: Gram) -> bool:
    return len(gram) <= (WHOLE_ROWS if isinstance(gram, StoredGram) else BLOCK_ROWS) or _is_narrow(gram)


def _is_sparse(gram: Gram) -> bool:
    return isinstance(gram, ComputedGram) and not isinstance(gram.points.X, np.ndarray)


def _is_narrow(gram: Gram) -> bool:
    """Return whether the rows are so few and short that single kernel rows beat matrix products."""
    if not isinstance(gram, ComputedGram) or gram.points.origin is None:
        return False
    n_rows, n_columns = gram.points.X.shape
    return n_rows <= WHOLE_ROWS and n_columns <= FEW_COLUMNS and n_rows * n_columns <= WHOLE_CELLS


def _choose_block(rising: Array, falling: Array, free: Array, size: int) -> Array:
    """Return the newest free rows of the last block, which damps zigzags, and the steepest other rows."""
    block = free[-size // 2 :]
    count = (size - len(block)) // 2
    for gradients in rising, falling:
        gradients[block] = -np.inf
        steepest = np.argpartition(gradients, -count)[-count:]
        block = np.concatenate([block, steepest[gradients[steepest] > -np.inf]])
    return block
