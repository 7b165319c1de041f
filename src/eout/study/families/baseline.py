"""The baseline: a constant, such as the class frequencies or the mean. Every other model has to beat it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.context import Context
from eout.learners.linear.predictor import LinearPredictor
from eout.model.encoder import Encoder
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.split import Fold


@dataclass(frozen=True, kw_only=True)
class Baseline(Candidate):
    name: str = "constant"
    family: str = "constant"

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        guess = problem.task.baseline(problem.y[fold.analysis], problem.weights[fold.analysis])
        link = problem.task.link(len(problem))
        part = Part(1.0, Encoder(), LinearPredictor(np.empty((len(guess), 0)), guess))
        yield Step(Member((part,), link), np.tile(guess, (len(fold.assessment), 1)))


BASELINE = Family("constant", lambda problem, thorough: iter([Baseline()]))
