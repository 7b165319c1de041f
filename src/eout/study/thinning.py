"""Fewer rows for the candidates that would gain little from all of a large table."""

import dataclasses

import numpy as np

from eout.core.arrays import Array
from eout.study.problem import LARGE_ROWS, Problem
from eout.study.split import Fold

MOST_ROWS = 1_000_000
USUAL_CELLS = 2**26
TABLE_SHARE = 0.75  # A larger table earns a larger matrix.
ASSESSED_SHARE = 0.25
LEAST_CLASS_SHARE = 0.2  # Of an equal share of the rows.


def rows_for_matrix(problem: Problem, width: int) -> int:
    """Return how many rows a model gets that holds this many features for each of them.

    Too few rows cost it about `width / rows` of its loss, so it has little left to gain from more.
    """
    cells = max(USUAL_CELLS, TABLE_SHARE * len(problem) * len(problem.schema.sources))
    return int(np.clip(cells / max(1, width), LARGE_ROWS, MOST_ROWS))


def thinned(problem: Problem, fold: Fold, most_rows: int) -> tuple[Problem, Fold]:
    """Return the fold as a problem of its own with about `most_rows` to fit on, or as it is if it has fewer."""
    if len(fold.analysis) <= most_rows:
        return problem, fold
    analysis, assessment = (
        _draw(problem, fold.analysis, most_rows),
        _draw(problem, fold.assessment, int(ASSESSED_SHARE * most_rows)),
    )
    rows, weights = map(np.concatenate, zip(analysis, assessment, strict=True))
    fold = Fold(*np.split(np.arange(len(rows)), [len(analysis[0])]))
    fewer = problem.take(rows)
    split = dataclasses.replace(fewer.split, weights=weights / weights.mean())
    return dataclasses.replace(fewer, split=split, folds=[fold]), fold


def _draw(problem: Problem, rows: Array, most: int) -> tuple[Array, Array]:
    """Return some of the rows, and their weights. A rare class keeps more of its rows, which weigh less."""
    strata = problem.y[rows] if problem.n_classes else np.zeros(len(rows), dtype=np.int8)
    counts = np.maximum(np.bincount(strata, minlength=1), 1)
    usual = most / counts.sum()
    rates = np.minimum(1.0, np.maximum(usual, LEAST_CLASS_SHARE * most / len(counts) / counts))
    kept = np.random.default_rng(problem.seed).random(len(rows)) < rates[strata]
    return rows[kept], problem.weights[rows[kept]] * (rates.min() / rates)[strata[kept]]
