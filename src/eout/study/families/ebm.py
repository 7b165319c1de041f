"""Explainable boosting machines: a boosted table for each column, and for a few pairs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.booster import AdditiveBooster, AdditiveSettings, first_search
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.predictor import AdditivePredictor
from eout.model.member import Member, Part
from eout.study.data.memory import has_large_outputs
from eout.study.data.problem import Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.families.targets import log_link, log_offset
from eout.study.features.steps import Directions, StepDesign, step_design
from eout.study.features.summary import shared_matrix
from eout.study.split import Fold
from eout.tasks.link import Link

GROWTH = 1.3
MOST_ROWS = 300_000  # Its small tables have little to learn from more.
LEAST_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class _WithHistory(AdditivePredictor):
    """Sums of tables cannot be taken apart, so a path keeps what each number of rounds gave."""

    history: dict[int, AdditivePredictor]


@dataclass(frozen=True, kw_only=True)
class Additive(Candidate):
    loss: str
    settings: AdditiveSettings
    pair_bins: int
    directions: Directions = ()  # With two classes, they are those of the second.

    least_rows: ClassVar[int] = 1  # That a label needs to have a score of its own.
    patience: ClassVar[int] = 3  # Enough to outlast the wait for the first pairs.
    least_gain: ClassVar[float] = 1.5e-3

    def _design(self, problem: Problem, context: Context) -> StepDesign:
        return shared_matrix(step_design, problem, context, self.directions, self.pair_bins, self.least_rows)

    def _loss(self, problem: Problem, rows: Array) -> AdditiveLoss:
        weights = np.zeros(len(problem))
        weights[rows] = problem.weights[rows]
        return AdditiveLoss.of(self.loss, problem.y, problem.n_classes, weights)

    def _link(self, problem: Problem, rows: Array) -> Link:
        if self.loss == "poisson":
            return log_link(problem, rows, None, 0.0)
        return problem.task.raw_link(len(problem))


@dataclass(frozen=True, kw_only=True)
class Ebm(Additive):
    """The path holds numbers of rounds. The fold models are the bags."""

    family: str = "ebm"

    is_cumulative: ClassVar[bool] = True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return min(MOST_ROWS, rows_for_matrix(len(problem.schema.sources)))

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        design, link = self._design(problem, context), self._link(problem, fold.analysis)
        booster = AdditiveBooster(design.binned, self._loss(problem, fold.analysis), self.settings, seed)
        history: dict[int, AdditivePredictor] = {}
        for n_rounds in path:
            booster.grow_to(n_rounds, context)
            latest = history[n_rounds] = booster.predictor()
            part = Part(1.0, design.encoder, _WithHistory(latest.terms, latest.intercept, history))
            yield Step(Member((part,), link), booster.scores_of(fold.assessment))

    def truncate(self, member: Member, hyperparameter: int) -> Member:
        [part] = member.parts
        history = cast(_WithHistory, part.predictor).history
        return Member((part._replace(predictor=history[min(hyperparameter, max(history))]),), member.link)

    def describe(self, hyperparameter: int) -> str:
        return f"{hyperparameter:,} rounds"


def plans(problem: Problem, name: str, settings: AdditiveSettings) -> Iterator[dict[str, Any]]:
    """Yield a candidate's fields for each loss that suits the target. Skewed amounts may multiply up."""
    pair_bins = int(max(8, min(0.9 * np.sqrt(len(problem)), 64) / np.sqrt(_class_cost(problem))))
    loss = "poisson" if problem.task.power else problem.task.boosting_loss["loss"]
    fields = {"name": name, "loss": loss, "settings": settings, "pair_bins": pair_bins}
    yield fields
    if log_offset(problem) is not None and not problem.task.absolute:
        yield fields | {"name": f"{name}, log scale", "loss": "poisson"}


def rounds_path(problem: Problem, settings: AdditiveSettings, most: float) -> tuple[int, ...]:
    first = first_search(len(problem.schema.sources), settings)
    last = max(LEAST_ROUNDS, most / _class_cost(problem))
    steps = np.arange(-2, np.log(last / first) / np.log(GROWTH))
    return tuple(np.unique(np.ceil(first * GROWTH**steps)).astype(int).tolist())


def _class_cost(problem: Problem) -> float:
    """Each class has its own tables, so many classes get coarser pairs and fewer, longer steps."""
    return max(1.0, problem.n_classes / 5)


def learning_rate(problem: Problem) -> float:
    """Steps are longer where a round costs more."""
    return float(np.clip(0.15 * np.sqrt(len(problem) * _class_cost(problem) / 4000), 0.15, 0.3))


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if has_large_outputs(problem):  # Its tables for so many classes fill the memory, and lose.
        return
    rate = learning_rate(problem)
    settings = AdditiveSettings(rate / 2, n_pairs=24) if thorough else AdditiveSettings(rate)
    most = 1500 if thorough else np.clip(1e6 / len(problem), 150, 400)
    path = rounds_path(problem, settings, most)
    for fields in plans(problem, "ebm", settings):
        yield Ebm(**fields, path=path, cost=3)


EBM = Family("ebm", _candidates, has_log_link=True)
