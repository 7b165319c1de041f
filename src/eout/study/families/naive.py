"""Naive rules for rows in time: the future will be like the latest rows. Series have theirs in `study/series`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.study.data.problem import Problem
from eout.study.families.baseline import Baseline
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.split import Fold

LATEST_SHARES = {"last value": 0.0, "recent mean": 0.1}  # Of the rows. Those of the last time always count.


def latest_rows(problem: Problem, rows: Array, rule: str) -> Array:
    assert problem.split.times is not None
    times = problem.split.times[rows]
    return rows[times >= np.quantile(times, 1 - LATEST_SHARES[rule], method="higher")]


@dataclass(frozen=True, kw_only=True)
class Latest(Baseline):
    family: str = "naive"

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        latest = Fold(latest_rows(problem, fold.analysis, self.name), fold.assessment)
        return super().fit_path(problem, latest, path, seed, context)


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if problem.split.times is not None:
        yield from (Latest(name=name) for name in LATEST_SHARES)


NAIVE = Family("naive", _candidates, tasks=("regression", "count"), has_log_link=True)
