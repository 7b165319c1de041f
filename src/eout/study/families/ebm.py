"""Explainable boosting machines: a boosted table for each column, and for a few pairs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.additive.booster import AdditiveBooster, AdditiveSettings, first_search
from eout.learners.additive.losses import Loss
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.additive.simplify import simplify
from eout.learners.additive.tables import Limits
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.member import Member, Part
from eout.study.data.memory import has_large_outputs
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step, _has_levelled_off
from eout.study.families.family import Family
from eout.study.families.targets import log_link, log_offset
from eout.study.features.steps import Directions, StepDesign, only_features, step_design
from eout.study.features.summary import shared_matrix
from eout.study.split import Fold
from eout.tasks.link import Link

GROWTH = 1.3
BAG_PARTS = 6  # Each bag behind a readable model leaves out one part in so many.
BAGGED_ROWS = 15_000  # Over all those bags: few rows need many bags, and can afford them.
LEAST_CELLS = 60
LEAST_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class _WithHistory(AdditivePredictor):
    """Sums of tables cannot be taken apart, so a path keeps what each number of rounds gave."""

    history: dict[int, AdditivePredictor]


@dataclass(frozen=True, kw_only=True)
class _Additive(Candidate):
    loss: str
    settings: AdditiveSettings
    pair_bins: int
    directions: Directions = ()  # With two classes, they are those of the second.

    least_rows: ClassVar[int] = 1  # That a label needs to have a score of its own.
    patience: ClassVar[int] = 3  # Enough to outlast the wait for the first pairs.
    least_gain: ClassVar[float] = 1.5e-3

    def _design(self, problem: Problem, context: Context) -> StepDesign:
        return shared_matrix(step_design, problem, context, self.directions, self.pair_bins, self.least_rows)

    def _loss(self, problem: Problem, rows: Array) -> Loss:
        weights = np.zeros(len(problem))
        weights[rows] = problem.weights[rows]
        return Loss.of(self.loss, problem.y, problem.n_classes, weights)

    def _link(self, problem: Problem, rows: Array) -> Link:
        if self.loss == "poisson":
            return log_link(problem, rows, None, 0.0)
        return problem.task.raw_link(len(problem))


@dataclass(frozen=True, kw_only=True)
class Ebm(_Additive):
    """The path holds numbers of rounds. The fold models are the bags."""

    family: str = "ebm"

    is_cumulative: ClassVar[bool] = True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return rows_for_matrix(len(problem.schema.sources))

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


@dataclass(frozen=True, kw_only=True)
class ReadableEbm(_Additive):
    """Tables that fit on a page or two, simplified from a bagged machine."""

    family: str = "points"
    rounds: tuple[int, ...]  # At which the bags are scored.
    limits: Limits

    least_rows: ClassVar[int] = LEAST_SHOWN_ROWS

    def most_rows(self, problem: Problem, context: Context) -> int:
        return LARGE_ROWS

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[None], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, is_category, directions, _ = design = self._design(problem, context)
        teacher = self._bagged(problem, design, fold.analysis, seed, context)
        X, loss = encoder.transform(problem.inputs, context), self._loss(problem, fold.analysis)
        predictor = simplify(teacher, X, loss, is_category, directions, self.limits, seed, context)
        narrower, used = predictor.without_unused(encoder.width)
        member = Member(
            (Part(1.0, only_features(encoder, used), narrower),), self._link(problem, fold.analysis)
        )
        yield Step(member, predictor.scores(X[fold.assessment].astype(np.float64), context))

    def describe(self, hyperparameter: None) -> str:
        return f"up to {self.limits.most_cells} entries"

    def _bagged(
        self, problem: Problem, design: StepDesign, rows: Array, seed: int, context: Context
    ) -> AdditivePredictor:
        """Return the mean of bags of these rows, stopped where the rows that they left out are scored best."""
        units = np.unique(problem.split.units[rows], return_inverse=True)[1]
        if units.max() < BAG_PARTS:
            units = np.arange(len(rows))
        parts = np.random.default_rng(seed).permutation(units.max() + 1)[units] % BAG_PARTS
        n_bags = min(parts.max() + 1, max(2, BAGGED_ROWS // len(rows)))
        left_out = [rows[parts == bag] for bag in range(n_bags)]
        boosters = [
            AdditiveBooster(design.binned, self._loss(problem, kept), self.settings, seed + bag)
            for bag, kept in enumerate(rows[(parts != bag) | (n_bags == 1)] for bag in range(n_bags))
        ]
        link, losses = self._link(problem, rows), []
        for n_rounds in self.rounds:
            map_tasks(partial(AdditiveBooster.grow_to, n_rounds=n_rounds, context=context), boosters, context)
            scores = np.vstack(list(map(AdditiveBooster.scores_of, boosters, left_out)))
            predicted = problem.task.pool([1.0], [link.apply(scores)])
            losses.append(problem.loss(np.concatenate(left_out), predicted))
            if np.argmin(losses) == len(losses) - 1:
                best = [booster.predictor() for booster in boosters]
            if _has_levelled_off(losses, self, problem):
                break
        return AdditivePredictor.average(best)


def _plans(problem: Problem, name: str, settings: AdditiveSettings) -> Iterator[dict[str, Any]]:
    """Yield a candidate's fields for each loss that suits the target. Skewed amounts may multiply up."""
    pair_bins = int(max(8, min(0.9 * np.sqrt(len(problem)), 64) / np.sqrt(_class_cost(problem))))
    loss = "poisson" if problem.task.power else problem.task.boosting_loss["loss"]
    fields = {"name": name, "loss": loss, "settings": settings, "pair_bins": pair_bins}
    yield fields
    if log_offset(problem) is not None and not problem.task.absolute:
        yield fields | {"name": f"{name}, log scale", "loss": "poisson"}


def _rounds(problem: Problem, settings: AdditiveSettings, most: float) -> tuple[int, ...]:
    first = first_search(len(problem.schema.sources), settings)
    last = max(LEAST_ROUNDS, most / _class_cost(problem))
    steps = np.arange(-2, np.log(last / first) / np.log(GROWTH))
    return tuple(np.unique(np.ceil(first * GROWTH**steps)).astype(int).tolist())


def _class_cost(problem: Problem) -> float:
    """Each class has its own tables, so many classes get coarser pairs and fewer, longer steps."""
    return max(1.0, problem.n_classes / 5)


def _learning_rate(problem: Problem) -> float:
    """Steps are longer where a round costs more."""
    return float(np.clip(0.15 * np.sqrt(len(problem) * _class_cost(problem) / 4000), 0.15, 0.3))


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if has_large_outputs(problem):  # Its tables for so many classes fill the memory, and lose.
        return
    rate = _learning_rate(problem)
    settings = AdditiveSettings(rate / 2, n_pairs=24) if thorough else AdditiveSettings(rate)
    most = 1500 if thorough else np.clip(1e6 / len(problem), 150, 400)
    path = _rounds(problem, settings, most)
    for fields in _plans(problem, "ebm", settings):
        yield Ebm(**fields, path=path, cost=3)


def _readable_candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    settings, n_outputs = AdditiveSettings(_learning_rate(problem)), max(1, problem.n_classes - 1)
    # Each class adds a column to every table.
    limits = Limits(most_cells=max(LEAST_CELLS, Limits.most_cells // n_outputs))
    for fields in _plans(problem, "points", settings):
        yield ReadableEbm(**fields, rounds=_rounds(problem, settings, 400), limits=limits, cost=20)


EBM = Family("ebm", _candidates, has_log_link=True)
POINTS = Family("points", _readable_candidates, on_request=True, has_log_link=True)
