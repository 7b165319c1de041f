"""Target statistics for categories with many levels, fitted inside a fold."""

import math
from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import uniform_hash
from eout.model.encoder import Lookup
from eout.study.data.problem import Problem

LEAST_LEVELS = 32  # With fewer, the trees do better by grouping the levels themselves.
INNER_FOLDS = 5
PRIOR_ROWS = 10.0


def many_level_columns(problem: Problem) -> list[int]:
    return [i for i, column in enumerate(problem.schema.categories) if len(column.levels) >= LEAST_LEVELS]


def inner_folds(problem: Problem, analysis: Array, seed: int) -> Array:
    """Return the part that holds each analysis row's unit. The other rows get `INNER_FOLDS`."""
    part = np.full(len(problem), INNER_FOLDS, dtype=np.int8)
    part[analysis] = uniform_hash(problem.split.units[analysis] + seed) * INNER_FOLDS
    return part


def target_encoding(
    problem: Problem, analysis: Array, seed: int
) -> tuple[Lookup, Callable[[Array | slice], Array]]:
    """Return each level's smoothed mean target among the analysis rows, and what gives any rows' values of it.

    An analysis row gets means taken without its own unit, or the trees would learn its target from them.
    """
    y, weights = problem.y[analysis], problem.weights[analysis]
    part = inner_folds(problem, analysis, seed)
    columns, tables = [], []
    for column in many_level_columns(problem):
        shape = len(problem.schema.categories[column].levels) + 2, INNER_FOLDS + 1
        cells = np.ravel_multi_index((problem.inputs.codes[analysis, column] + 2, part[analysis]), shape)
        rows = np.bincount(cells, weights, math.prod(shape)).reshape(shape)
        for target in problem.task.centred_targets(y, weights):
            sums = np.bincount(cells, weights * target, rows.size).reshape(shape)
            columns.append(column)
            tables.append(of_other_parts(sums) / (of_other_parts(rows) + PRIOR_ROWS))

    def values_of(rows: Array | slice) -> Array:
        codes, parts = problem.inputs.codes[rows] + 2, part[rows]
        return np.column_stack([table[codes[:, j], parts] for j, table in zip(columns, tables, strict=True)])

    return Lookup.of(columns, [table[:, INNER_FOLDS] for table in tables]), values_of


def of_other_parts(totals: Array) -> Array:
    return totals.sum(axis=1, keepdims=True) - totals
