"""Which of very many columns bear on the target, judged by a fold's analysis rows alone.

Columns join one at a time, while one explains more of what is left than the luckiest of so many would.
A column can do so by a slope, a bend, any difference between its bins, or its product with another.
"""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.study.data.problem import Problem
from eout.study.features.bin_sums import add_by_bin
from eout.study.features.summary import count_levels, shared

LEAST_COLUMNS = 50  # A table is wide with so many columns,
ROWS_PER_COLUMN = 20  # and no more rows than this for each.
N_BINS = 8  # A further one holds the gaps.
MOST_CHOSEN = 20
MOST_PAIRS = 3
BLOCK_CELLS = 2**18
PAIR_ROWS = 400  # They find the likely pairs, which all the rows then test.
MOST_PAIR_PRODUCTS = 6e9
PAIR_BLOCK = 256
FARTHEST = 3.0  # Deviations. A few wild rows would otherwise pick the columns.


class Ranking(NamedTuple):
    names: list[str]  # The chosen columns, then the others by what each says alone.
    n_chosen: int


def screened_names(problem: Problem) -> list[str]:
    """Return the numbers and then the categories that screening may leave out. Dates and texts always stay."""
    kept, columns = (problem.exposure, problem.trend_column), problem.schema.columns
    return [
        c.name for kind in ("number", "category") for c in columns if c.kind == kind and c.name not in kept
    ]


def is_wide(problem: Problem) -> bool:
    least = max(LEAST_COLUMNS, len(problem) / ROWS_PER_COLUMN)
    return not problem.is_large and len(screened_names(problem)) >= least


def rank_columns(problem: Problem, rows: Array, context: Context) -> Ranking:
    names, sources, bins = shared(_binned, problem, context)
    bins, weights = as_input(bins.take(rows, axis=1), np.uint8), problem.weights[rows]
    targets = np.column_stack(list(problem.task.centred_targets(problem.y[rows], weights)))
    tests, basis = _Tests(bins), [np.ones(len(rows))]
    chosen: list[int] = []
    alone, n_pairs = tests.surprises(_residuals(basis[0][:, None], targets, weights)).max(axis=0), 0

    def values_of(column: int) -> Array:
        if column >= len(sources):
            return tests.slopes[column, bins[column]]
        return _tamed(problem.inputs.numbers[rows, sources[column]])

    while len(chosen) < min(MOST_CHOSEN, len(rows) / 5):
        context.check()
        residuals = _residuals(np.column_stack(basis), targets, weights)
        surprises = tests.surprises(residuals)
        surprises[:, chosen] = 0
        shape, best = map(int, np.unravel_index(surprises.argmax(), surprises.shape))
        if surprises[shape, best] > _luckiest(len(bins)):
            chosen.append(best)
            basis += [values_of(best)]
            basis += [bins[best] == each for each in range(N_BINS + 1) if shape]
            continue
        if n_pairs == MOST_PAIRS or not (pair := _best_pair(bins, residuals, chosen, context)):
            break
        n_pairs += 1
        chosen += [column for column in pair if column not in chosen]
        first, second = map(values_of, pair)
        basis += [first, second, first * second]
    others = np.argsort(-alone, kind="stable").tolist()
    return Ranking([names[column] for column in dict.fromkeys(chosen + others)], max(1, len(chosen)))


def _binned(problem: Problem, context: Context) -> tuple[list[str], list[int], Array]:
    """Return the columns' names, the numbers' positions among the inputs, and bins as columns x rows."""
    names, schema = screened_names(problem), problem.schema
    wanted = set(names)
    sources = [position for position, source in enumerate(schema.numbers) if source.column in wanted]
    bins, step = np.empty((len(names), len(problem)), dtype=np.uint8), BLOCK_CELLS // len(problem) + 1
    for start in range(0, len(sources), step):
        context.check()
        values = problem.inputs.numbers[:, sources[start : start + step]].T.copy()
        gaps = np.isnan(values)
        places = np.outer((~gaps).sum(axis=1), np.arange(1, N_BINS)) // N_BINS
        halves = np.zeros(values.shape, dtype=np.uint8)
        for edge in np.take_along_axis(np.sort(values), places, axis=1).T[:, :, None]:
            halves += values > edge  # With both, a very common value is parted from those on either side.
            halves += values >= edge
        bins[start : start + len(values)] = np.where(gaps, N_BINS, halves // 2)
    levels = zip(
        schema.categories, problem.inputs.codes.T, shared(count_levels, problem, context), strict=True
    )
    for position, (_, codes, counts) in enumerate((c for c in levels if c[0].name in wanted), len(sources)):
        bins[position] = np.argsort(np.argsort(-counts, kind="stable")).clip(max=N_BINS)[codes + 2]
    return names, sources, bins


class _Tests:
    """Chi-squared tests of every column against some residuals."""

    def __init__(self, bins: Array) -> None:
        self.bins = bins
        counts = self._sums(np.ones(bins.shape[1]))
        self.n_filled, self.shares = np.count_nonzero(counts, axis=1), 1 / np.maximum(counts, 2)
        is_known = np.arange(N_BINS + 1) < N_BINS

        def made_unit(shape: Array, *earlier: Array) -> Array:
            for other in earlier:
                shape = shape - other * (counts * shape * other).sum(axis=1, keepdims=True)
            size = np.sqrt((counts * shape**2).sum(axis=1, keepdims=True))
            return shape / np.where(size > 1e-6, size, np.inf)

        level = made_unit(is_known * 1.0)
        self.slopes = made_unit(is_known * np.arange(N_BINS + 1), level)
        self.bends = made_unit(is_known * np.arange(N_BINS + 1) ** 2, level, self.slopes)

    def surprises(self, residuals: Array) -> Array:
        """Return, for each column, how unlikely its slope is by chance, its curve, and its bins' means."""
        squares = np.zeros((3, len(self.bins)))
        for sums in map(self._sums, residuals.T):
            squares[:2] += np.einsum("cb,cb->c", sums, self.slopes) ** 2
            squares[1] += np.einsum("cb,cb->c", sums, self.bends) ** 2
            squares[2] += np.einsum("cb,cb,cb->c", sums, sums, self.shares)
        freedoms = np.stack(np.broadcast_arrays(1, 2, np.maximum(self.n_filled - 1, 1)))
        return _surprise(squares, freedoms * max(1, residuals.shape[1]))

    def _sums(self, values: Array) -> Array:
        sums = np.zeros((len(self.bins), N_BINS + 1))
        add_by_bin(self.bins, as_input(values), sums)
        return sums


def _surprise(squares: Array, freedoms: Array | int) -> Array:
    """Return Chernoff's bound on minus the log of a chi-squared tail. It cannot underflow."""
    ratio = np.maximum(squares / freedoms, 1)
    return freedoms * (ratio - 1 - np.log(ratio)) / 2


def _luckiest(n_tests: float) -> float:
    """Return the surprise that one of so many tests of noise reaches about once in ten tables."""
    return float(np.log(n_tests)) - 1


def _tamed(values: Array) -> Array:
    values = values / (np.abs(np.nan_to_num(values)).max() or 1)  # Their own squares could overflow.
    known = values[~np.isnan(values)]
    if not len(known) or not known.std():
        return np.zeros(len(values))
    return np.nan_to_num((values - known.mean()) / known.std()).clip(-FARTHEST, FARTHEST)


def _residuals(basis: Array, targets: Array, weights: Array) -> Array:
    """Return what the basis leaves of the targets, as uncorrelated columns of variance 1."""
    roots = np.sqrt(weights)[:, None]
    left = weights[:, None] * (targets - basis @ np.linalg.lstsq(roots * basis, roots * targets, 1e-8)[0])
    if left.shape[1] == 1 and len(np.unique(targets)) > 2:
        left = left.clip(-FARTHEST * left.std(), FARTHEST * left.std())
    directions, sizes, _ = np.linalg.svd(left - left.mean(axis=0), full_matrices=False)
    return directions[:, sizes > 1e-6 * np.linalg.norm(weights[:, None] * targets)] * np.sqrt(len(left))


def _best_pair(bins: Array, residuals: Array, chosen: list[int], context: Context) -> tuple[int, ...]:
    """Return two columns whose product clearly follows the residuals, if there are any.

    Where all the pairs would take too long, one of the two must be a chosen column.
    """
    if not residuals.size:
        return ()
    some = np.linspace(0, len(residuals) - 1, min(len(residuals), PAIR_ROWS)).astype(int)
    n_affordable = int(MOST_PAIR_PRODUCTS / (len(bins) ** 2 / 2 * len(some)))
    searches = [(np.array(chosen), 0, residual) for residual in residuals.T if chosen]
    for residual in residuals.T[: min(n_affordable, 3)]:
        starts = range(0, len(bins), PAIR_BLOCK)
        searches += [(np.arange(len(bins))[start : start + PAIR_BLOCK], start, residual) for start in starts]
    if not searches:
        return ()
    X, likely = _centred(bins.take(some, axis=1)), []
    for firsts, start, residual in searches:
        context.check()
        products = np.abs(X[firsts] * residual[some].astype(np.float32) @ X[start:].T)
        products[np.arange(len(firsts)), firsts - start] = 0
        seconds = products.argmax(axis=1)
        best = np.argsort(-products[np.arange(len(firsts)), seconds], kind="stable")[:16]
        likely.append(np.column_stack([firsts[best], seconds[best] + start]))
    pairs = np.concatenate(likely)
    products = _centred(bins[pairs[:, 0]]) * _centred(bins[pairs[:, 1]])
    # Each sum is measured against its own terms, since the product of two rare flags rests on few rows.
    squares = ((products @ residuals) ** 2 / (products**2 @ residuals**2 + 1e-12)).sum(axis=1)
    n_tests = np.where(np.isin(pairs, chosen).any(axis=1), len(chosen), len(bins) / 2) * len(bins)
    margins = _surprise(squares, residuals.shape[1]) - np.array(list(map(_luckiest, n_tests)))
    return tuple(pairs[margins.argmax()].tolist()) if margins.max() > 0 else ()


def _centred(bins: Array) -> Array:
    values = np.array([*range(N_BINS), (N_BINS - 1) / 2], dtype=np.float32)[bins]
    values -= values.mean(axis=1, keepdims=True)
    return values
