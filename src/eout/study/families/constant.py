"""The constant: the class frequencies, or the mean. Every other model has to beat it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.linear.predictor import LinearPredictor
from eout.model.encoder import Encoder
from eout.model.member import Link, Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.split import Fold


def baseline_prediction(problem: Problem, rows: Array | slice = slice(None)) -> Array:
    """Return the best prediction that ignores the inputs: a probability per class, or one value."""
    y, weights = problem.y[rows], problem.weights[rows]
    if problem.n_classes:
        return np.bincount(y, weights, problem.n_classes) / weights.sum()
    if problem.absolute:
        return np.quantile(y, [0.5], weights=weights, method="inverted_cdf")
    return np.array([np.average(y, weights=weights)])


def class_link(problem: Problem, name: str, floor: float = 0.0) -> Link:
    """Return a link that never calls a class impossible: a fold may simply not have met it."""
    return Link(name, max(floor, min(1e-3, 0.02 / len(problem))))


@dataclass(frozen=True, kw_only=True)
class Baseline(Candidate):
    name: str = "constant"
    family: str = "constant"

    def walk(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        guess = baseline_prediction(problem, fold.analysis)
        link = class_link(problem, "probability") if problem.n_classes else Link("identity")
        part = Part(1.0, Encoder(), LinearPredictor(np.empty((len(guess), 0)), guess))
        yield Step(Member((part,), link), np.tile(guess, (len(fold.assessment), 1)))
