"""The few columns that together say most, judged by a fold's analysis rows alone."""

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.learners.additive.booster import AdditiveBooster, AdditiveSettings, BinnedAxes, first_search
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.steps import CellGrid
from eout.study.data.problem import Problem
from eout.study.features.screening import rank_columns
from eout.study.features.steps import Directions, step_design

MOST_ROWS = 15_000
SCREENED_COLUMNS = 60  # Or four for each that is wanted: from more, screening takes the likeliest first.
PAIR_BINS = 12
SETTINGS = AdditiveSettings(learning_rate=0.3, n_pairs=6)


def best_columns(
    problem: Problem, rows: Array, n_columns: int, directions: Directions, context: Context
) -> set[str]:
    """Boost additive tables, drop the columns whose work the others can best do, and repeat until few are left."""
    rows = np.sort(np.random.default_rng(problem.seed).permutation(rows)[:MOST_ROWS])
    problem, most = problem.take(rows), max(SCREENED_COLUMNS, 4 * n_columns)
    if len(problem.schema.columns) > most:
        problem = problem.without(set(rank_columns(problem, np.arange(len(rows)), context).names[most:]))
    encoder, _, _, binned = step_design(problem, context, directions, PAIR_BINS)
    schema, (numbers, levels, words) = problem.schema, encoder.terms
    starts = 0, len(schema.numbers), len(schema.numbers) + len(schema.categories)
    inputs = [
        start + j for start, term in zip(starts, (numbers, levels, words), strict=True) for j in term.columns
    ]
    names, column_of = np.unique([schema.sources[j] for j in inputs], return_inverse=True)
    name = "poisson" if problem.task.power else problem.task.boosting_loss["loss"]
    loss, kept = AdditiveLoss.of(name, problem.y, problem.n_classes, problem.weights), np.arange(len(names))
    while len(kept) > n_columns:
        features = np.flatnonzero(np.isin(column_of, kept))
        booster = AdditiveBooster(_only(binned, features), loss, SETTINGS, problem.seed)
        booster.grow_to(4 * first_search(len(features), SETTINGS), context)
        # Of each term's two axes. The last axis, which single features have, belongs to no column.
        owners = np.append(np.tile(column_of[features], 2), -1)[booster.terms[:, :2]]
        grams, is_left = _grams(booster), np.ones(len(owners), dtype=bool)
        for _ in range(max(1, (len(kept) - n_columns) // 3)):
            inverses, uses = (
                np.linalg.inv(grams[:, is_left][:, :, is_left]),
                (owners[..., None] == kept).any(axis=1),
            )
            aims = inverses @ grams[:, is_left].sum(axis=2, keepdims=True)
            weakest = int(np.argmin([_loss_without(own, inverses, aims) for own in uses[is_left].T]))
            kept, is_left = np.delete(kept, weakest), is_left & ~uses[:, weakest]
    return set(names[kept].tolist())


def _grams(booster: AdditiveBooster) -> Array:
    """Return the covariances of the terms' scores, as outputs x terms x terms."""
    (codes, sizes, _), (a, b, starts) = booster.grid, booster.terms.T
    cells = starts[:, None] + codes[a] * sizes[b, None] + codes[b]
    grams = np.array([np.cov(table[cells], aweights=booster.loss.weights) for table in booster.tables])
    return grams + (1e-7 * grams.max() + 1e-30) * np.eye(len(a))


def _loss_without(own: Array, inverses: Array, aims: Array) -> float:
    """Return how much of the scores these terms give, that no reweighing of the others can make up."""
    return float((aims[:, own] * np.linalg.solve(inverses[:, own][:, :, own], aims[:, own])).sum())


def _only(binned: BinnedAxes, features: Array) -> BinnedAxes:
    own = np.append(features, features + len(binned.axes) // 2)
    grid = CellGrid(*(as_input(array[np.append(own, -1)], array.dtype.type) for array in binned.grid))
    return BinnedAxes([binned.axes[axis] for axis in own], grid)
