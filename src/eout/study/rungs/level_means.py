"""Target statistics for categories with many levels, fitted inside a fold."""

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import uniform_hash
from eout.model.encoder import Lookup
from eout.study.rows.problem import Problem

LEAST_LEVELS = 32  # With fewer, the trees do better by grouping the levels themselves.
MOST_CLASSES = 6
INNER_FOLDS = 5
PRIOR_ROWS = 10.0


def many_level_columns(problem: Problem) -> list[int]:
    return [i for i, column in enumerate(problem.schema.categories) if len(column.levels) >= LEAST_LEVELS]


def level_means(problem: Problem, analysis: Array, seed: int) -> tuple[Lookup, Array]:
    """Return each level's smoothed mean target among the analysis rows, and every row's values of it.

    An analysis row gets means taken without its own unit, or the trees would learn its target from them.
    """
    y, weights = problem.y[analysis], problem.weights[analysis]
    if problem.n_classes:
        commonest = np.argsort(-np.bincount(y), kind="stable")[
            : 1 if problem.n_classes == 2 else MOST_CLASSES
        ]
        targets = [(y == label) - np.average(y == label, weights=weights) for label in commonest]
    else:
        targets = [(y - np.average(y, weights=weights)) / (y.std() or 1.0)]
    part = (uniform_hash(problem.split.units[analysis] + seed) * INNER_FOLDS).astype(np.int64)
    columns, runs, values = [], [], []
    for column in many_level_columns(problem):
        codes, size = problem.inputs.codes[:, column] + 2, len(problem.schema.categories[column].levels) + 2
        cells = part * size + codes[analysis]
        rows = np.bincount(cells, weights, INNER_FOLDS * size).reshape(INNER_FOLDS, size)
        for target in targets:
            sums = np.bincount(cells, weights * target, INNER_FOLDS * size).reshape(INNER_FOLDS, size)
            columns.append(column)
            runs.append(sums.sum(axis=0) / (rows.sum(axis=0) + PRIOR_ROWS))
            values.append(runs[-1].astype(np.float32)[codes])
            values[-1][analysis] = (
                (sums.sum(axis=0) - sums) / (rows.sum(axis=0) - rows + PRIOR_ROWS)
            ).ravel()[cells]
    return Lookup.of(columns, runs), np.column_stack(values)
