"""Fewer rows for the candidates that would gain little from all of a large table."""

import dataclasses

import numpy as np

from eout.core.arrays import Array
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.split import Fold

MOST_ROWS = 1_000_000
MATRIX_CELLS = 2**26
ASSESSED_ROWS = 40_000  # Enough to find the best point of a path.
USED_SHARE = 0.65
LEAST_CLASS_SHARE = 0.2  # Of an equal share of the rows.


def rows_for_matrix(width: int) -> int:
    """Return how many rows a model gets that holds this many features for each of them.

    Too few rows cost it about `width / rows` of its loss, so it has little left to gain from more.
    """
    return int(np.clip(MATRIX_CELLS / max(1, width), LARGE_ROWS, MOST_ROWS))


def subsampled(problem: Problem, fold: Fold, most_rows: int) -> tuple[Problem, Fold]:
    """Return the fold as a problem of its own with about `most_rows` to fit on, unless it is that small.

    So too where the fold leaves much of the table unused, since features are made for all of a problem's rows.
    """
    is_sparse = problem.is_large and len(fold.analysis) + len(fold.assessment) < USED_SHARE * len(problem)
    if len(problem) <= most_rows + ASSESSED_ROWS and not is_sparse:
        return problem, fold
    analysis, assessment = (
        _draw(problem, fold.analysis, most_rows),
        _draw(problem, fold.assessment, ASSESSED_ROWS),
    )
    rows, weights = map(np.concatenate, zip(analysis, assessment, strict=True))
    fold = Fold(*np.split(np.arange(len(rows)), [len(analysis[0])]))
    fewer = problem.take(rows)
    split = dataclasses.replace(fewer.split, weights=weights / weights.mean())
    return dataclasses.replace(fewer, split=split, folds=[fold]), fold


def _draw(problem: Problem, rows: Array, most: int) -> tuple[Array, Array]:
    """Return some of the rows, and their weights. A rare class keeps more of its rows, which weigh less."""
    strata = problem.task.strata(problem.y[rows])
    counts = np.maximum(np.bincount(strata, minlength=1), 1)
    usual = most / counts.sum()
    rates = np.minimum(1.0, np.maximum(usual, LEAST_CLASS_SHARE * most / len(counts) / counts))
    kept = np.random.default_rng(problem.seed).random(len(rows)) < rates[strata]
    return rows[kept], problem.weights[rows[kept]] * (rates.min() / rates)[strata[kept]]
