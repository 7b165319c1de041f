"""The k columns that fit a target best, by branch and bound (after Furnival and Wilson, 1974)."""

import dataclasses
from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.learners.linear.gram import CELL_NOISE, Centred, dense, moments_to_fit
from eout.learners.linear.least_squares.subset_search import (
    DEPENDENT,
    best_pair,
    order_by_uselessness,
    project_out,
)

MAX_EXACT_COLUMNS = 2000
MAX_WORK = 2e10  # In multiplications, roughly: some seconds. Counting work keeps the clock out of the answer.
NODE_WORK = 20_000  # What the Python around one step costs.
TIE = 1e-13  # A subset must gain this share of the target's sum of squares to displace another.
WAY_OUT = 'Lower k, drop columns, or use method="forward", which is quick but may miss the best subset.'


def choose_columns(rows: Rows, k: int, fit_intercept: bool, exact: bool, context: Context) -> Array:
    """Return at most `k` columns, in order: the best if `exact`, or else those of forward selection."""
    d = rows.n_features
    exact = exact and k > 1
    if exact and d > MAX_EXACT_COLUMNS:
        raise InputError(f"An exact search takes at most {MAX_EXACT_COLUMNS:,} columns, not {d:,}. {WAY_OUT}")
    with serial_blas():
        if not exact and d > min(len(rows), MAX_EXACT_COLUMNS):
            X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.tocoo().tocsr()  # Adds repeated cells.
            return _forward_on_rows(Centred.of(dataclasses.replace(rows, X=X), fit_intercept), k, context)
        moments = moments_to_fit(rows, fit_intercept, context)
        squares = moments.scatter.diagonal()
        scale = _unit_scale(np.where(squares > moments.weight * (CELL_NOISE * moments.mean) ** 2, squares, 0))
        products = moments.scatter * scale * scale[:, None]
        chosen, error = _forward(lambda j: products[j, :d], scale[:d] > 0, products[d, :d], k, context)
    if exact and 1 < len(chosen) == k < d:
        search = _SubsetSearch(chosen, error, context)
        search.explore(products, np.arange(d), [], k)
        chosen = search.best
    return np.sort(np.array(chosen, np.intp))


def _unit_scale(squares: Array) -> Array:
    return np.where(squares > 0, squares, np.inf) ** -0.5


def _forward_on_rows(problem: Centred, k: int, context: Context) -> Array:
    scale, y = _unit_scale(problem.squares), problem.y[:, 0]

    def products_with(j: int) -> Array:
        return problem.correlate((dense(problem.X[:, [j]])[:, 0] - problem.offset[j]) * scale[j]) * scale

    overlap = problem.correlate(y) * scale * _unit_scale(problem.weights @ y**2)
    return np.sort(np.array(_forward(products_with, scale > 0, overlap, min(k, len(y)), context)[0], np.intp))


def _forward(
    products_with: Callable[[int], Array], varies: Array, overlap: Array, k: int, context: Context
) -> tuple[list[int], float]:
    """Add the column that helps most, up to `k` times. Return them and the share of the error left."""
    left, overlap, error = varies.astype(np.float64), overlap.copy(), 1.0
    factor = np.empty((min(k, len(left)), len(left)))
    chosen: list[int] = []
    for step in range(len(factor)):
        context.check()
        gains = np.where(left > DEPENDENT, overlap**2 / np.maximum(left, DEPENDENT), -1.0)
        j = int(np.argmax(gains >= gains.max() - TIE))
        if gains[j] < 0:
            break
        chosen.append(j)
        error -= gains[j]
        factor[step] = (products_with(j) - factor[:step, j] @ factor[:step]) / np.sqrt(left[j])
        overlap -= factor[step] * (overlap[j] / np.sqrt(left[j]))
        left -= factor[step] ** 2
        left[j] = 0.0
    return chosen, error


class _SubsetSearch:
    def __init__(self, best: list[int], error: float, context: Context) -> None:
        self.best, self.to_beat, self.context, self.work = best, error - TIE, context, 0.0

    def explore(self, products: Array, names: Array, chosen: list[int], room: int) -> None:
        """Try the ways to add up to `room` of the columns `names` to those `chosen`."""
        m = len(names)
        if self.to_beat <= 0:
            return
        self._spend(NODE_WORK + 4 * m * m)
        if room == 2 or m <= 2:
            error, *pair = best_pair(products, self.to_beat)
            if pair[0] >= 0:
                self.best, self.to_beat = chosen + [names[i] for i in set(pair)], error - TIE
            return
        order = np.empty(m, np.intp)
        n_useless = order_by_uselessness(products, self.to_beat, np.empty((m + 2, m)), order)
        self._spend(n_useless * m * m / 8)
        # A better subset must hold one of the other columns. Branch on the last of them that it holds.
        for place in range(m - 1, n_useless - 1, -1):
            column, others = order[place], order[:place]
            if products[column, column] > DEPENDENT:
                rest = np.empty((place + 1, place + 1))
                project_out(products, column, others, rest)
                if rest[-1, -1] < self.to_beat:
                    self.best, self.to_beat = [*chosen, names[column]], rest[-1, -1] - TIE
                self.explore(rest, names[others], [*chosen, names[column]], room - 1)

    def _spend(self, work: float) -> None:
        self.context.check()
        self.work += work
        if self.work > MAX_WORK:
            raise InputError(f"Too many subsets fit almost equally well to search them all. {WAY_OUT}")
