"""Crosses: sets of columns whose values, taken together, mark out rows with a like target.

A cross of one column is a number whose repeated values act as labels, such as a price or a customer's balance.
"""

from itertools import combinations

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.hashing import scramble
from eout.model.generated import Crosses, key_columns
from eout.study.data.problem import Problem
from eout.study.features.summary import shared, summarise_numbers
from eout.study.features.target_encoding import INNER_FOLDS, inner_folds, of_other_parts
from eout.study.features.trees import FittedTerm

Cross = tuple[int, ...]  # Positions among the numbers followed by the categories.

LEAST_KEY_ROWS = 5  # A rarer key is not stored: it says little, and would tell of single rows.
MOST_KEYS = 5000
MOST_COUNTED_ROWS = 200_000
MOST_COLUMNS = 26
MOST_ORDER = 6
BEAM = 4
MOST_KEPT = 10
LEAST_Z = 4.0
PRIOR_ROWS = 5.0
SLOTS = 2**15


def choose_crosses(sample: Problem, rows: Array, scores: Array, context: Context) -> list[Cross]:
    """Return the crosses within whose keys the errors of `scores` clearly agree."""
    codes = {column: values[rows] for column, values in shared(_repeating, sample, context).items()}
    residuals = _residuals(sample, rows, scores[rows])

    def keys_of(cross: Cross) -> Array:
        return sum((codes[column] for column in cross[1:]), start=codes[cross[0]]) & (SLOTS - 1)

    found: dict[Cross, float] = {}

    def best_of(crosses: list[Cross], n: int) -> list[Cross]:
        context.check()
        found.update({cross: _agreement(keys_of(cross), residuals)[0] for cross in crosses})
        return sorted(crosses, key=lambda cross: -found[cross])[:n]

    columns = sorted(column for (column,) in best_of([(column,) for column in codes], MOST_COLUMNS))
    beam = best_of(list(combinations(columns, 2)), BEAM)
    while beam and len(beam[0]) < MOST_ORDER and found[beam[0]] > LEAST_Z - 1:
        longer = {tuple(sorted((*cross, c))) for cross in beam for c in columns if c not in cross}
        shorter, beam = beam, best_of(sorted(longer), BEAM)
        if beam and found[beam[0]] < found[shorter[0]]:
            break

    kept: list[Cross] = []
    for cross in sorted(found, key=lambda cross: -found[cross])[: 6 * MOST_KEPT]:
        z, others = _agreement(keys_of(cross), residuals)
        if z > LEAST_Z and len(kept) < MOST_KEPT:
            kept.append(cross)
            # What this cross explains is no merit of the next.
            residuals = residuals - others * np.vdot(others, residuals) / np.vdot(others, others)
    return kept


def cross_statistics(problem: Problem, analysis: Array, crosses: list[Cross]) -> FittedTerm:
    """Return each key's smoothed mean target. An analysis row's own come from other units."""
    part = inner_folds(problem, analysis, problem.seed)
    rows = analysis[:: len(analysis) // MOST_COUNTED_ROWS + 1]
    columns = np.full((len(crosses), max(map(len, crosses))), -1)
    for padded, cross in zip(columns, crosses, strict=True):
        padded[: len(cross)] = cross
    inputs, weights = problem.inputs.take(rows), problem.weights[rows]
    keys = [_common_keys(key_columns(inputs, cross)) for cross in columns]
    sizes = np.array(list(map(len, keys)), dtype=np.int64)
    blank = Crosses(columns, sizes, np.vstack(keys), np.empty((sizes.sum(), 0)))
    cells = (blank.positions(inputs) * (INNER_FOLDS + 1) + part[rows, None]).ravel()

    def totals(values: Array) -> Array:
        n_cells = (sizes.sum() + 1) * (INNER_FOLDS + 1)
        sums = np.bincount(cells, values.repeat(len(crosses)), n_cells).reshape(-1, INNER_FOLDS + 1)
        sums[-1] = 0  # The rows of no key.
        return of_other_parts(sums)

    counts, masses = totals(np.ones(len(rows))), totals(weights) + PRIOR_ROWS
    targets = problem.task.centred_targets(problem.y[rows], weights)
    statistics = [totals(weights * target) / masses for target in targets]
    # A training row must find its key as often as a new row would: only where enough other rows hold it.
    table = np.stack(statistics, axis=-1) * (counts >= LEAST_KEY_ROWS)[..., None]

    def values_of(some: Array | slice) -> Array:
        values = table[blank.positions(problem.inputs.take(some)), part[some, None]]
        return values.reshape(len(values), -1)

    return FittedTerm(Crosses(columns, sizes, blank.keys, table[:-1, INNER_FOLDS].copy()), values_of)


def _common_keys(keys: Array) -> Array:
    _, first, counts = np.unique(Crosses.hashes(keys[:, None])[:, 0], return_index=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_KEYS]
    return keys[first[commonest[counts[commonest] >= LEAST_KEY_ROWS]]]


def _repeating(sample: Problem, context: Context) -> dict[int, Array]:
    """Return a hash of each row's value, for each column in which many rows share theirs."""
    numbers, n_numbers = shared(summarise_numbers, sample, context), len(sample.schema.numbers)
    columns = [
        *numbers.columns[~numbers.is_trend],
        *range(n_numbers, n_numbers + len(sample.schema.categories)),
    ]
    found = {}
    for column in map(int, columns):
        values = key_columns(sample.inputs, np.array([column]))[:, 0]
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        is_common = counts >= LEAST_KEY_ROWS
        if is_common.sum() > 1 and counts[is_common].sum() > 0.2 * len(sample):
            found[column] = (scramble(np.arange(len(counts)) + (column << 32)) % SLOTS).astype(np.intp)[codes]
    return found


def _residuals(sample: Problem, rows: Array, scores: Array) -> Array:
    """Return outputs x rows of errors, held within bounds so that a few wild rows settle nothing."""
    y = sample.y[rows]
    if sample.n_classes:
        probabilities = sample.task.raw_link(len(sample)).probabilities(scores)
        commonest = np.argsort(-np.bincount(y), kind="stable")[: min(3, sample.n_classes - 1)]
        return (y == commonest[:, None]) - probabilities.T[commonest]
    errors = y - (np.exp(scores[:, 0]) if sample.task.power else scores[:, 0])
    errors = errors.clip(*np.quantile(errors, [0.01, 0.99]))
    return (errors - errors.mean())[None] / (errors.std() or 1.0)


def _agreement(keys: Array, residuals: Array) -> tuple[float, Array]:
    """Return how far each residual follows the others of its key, in standard errors, and those others' means."""
    counts = np.bincount(keys)[keys]
    shares = (counts > LEAST_KEY_ROWS) / (counts + PRIOR_ROWS)
    others = np.array([(np.bincount(keys, each)[keys] - each) * shares for each in residuals])
    products = (others * residuals).ravel()
    return float(products.sum() / (np.sqrt(2 * products @ products) + 1e-300)), others
