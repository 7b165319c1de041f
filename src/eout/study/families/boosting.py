"""Gradient-boosted trees. The path holds numbers of rounds, so following it is early stopping."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import listed
from eout.learners.trees.boosting.booster import Booster
from eout.learners.trees.boosting.config import BoostingSettings
from eout.learners.trees.flat import Trees
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.ensemble import Ensemble
from eout.model.inputs import Schema
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.data.subsampling import subsampled
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family, effective_width
from eout.study.families.linear import LeastSquares, LogLinear, Penalty
from eout.study.families.targets import has_trend, log_link, log_offset
from eout.study.features.generated import generated_features, generated_names
from eout.study.features.linear import tamed_encoder
from eout.study.features.summary import shared, shared_matrix
from eout.study.features.target_encoding import many_level_columns, target_encoding
from eout.study.features.text import has_much_text, text_scores
from eout.study.features.trees import FittedTerm, TreeDesign, tree_design
from eout.study.split import Fold
from eout.tasks.link import Link
from eout.tasks.regression import Regression

GROWTH = 1.25
MOST_LINE_ROWS = 5000
MOST_GENERATING_WIDTH = 400
HESSIAN_UNITS = {"poisson": 1.0, "tweedie": 0.5}  # Of the losses with a log link: a power of the target.


def rounds_path(learning_rate: float, most: int) -> tuple[int, ...]:
    first = max(1.0, 0.4 / learning_rate)
    steps = np.arange(int(np.log(most / first) / np.log(GROWTH)) + 1)
    return tuple(np.unique(np.round(first * GROWTH**steps).astype(int)).tolist())


@dataclass(frozen=True, kw_only=True)
class Boosting(Candidate):
    family: str = "boosting"
    settings: BoostingSettings
    with_contrasts: bool = False
    with_target_encoding: bool = False
    with_generated: bool = False
    with_text_scores: bool = False
    from_a_line: bool = False  # Start from a ridge fit, which carries a trend past the data as trees cannot.
    log_offset: float | None = None  # With the Poisson loss, that fit is of the log of the target plus this.

    is_cumulative: ClassVar[bool] = True
    least_gain: ClassVar[float] = 1e-3
    gains_most_from_rows: ClassVar[bool] = True

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        line, start = self._line(problem, fold, context) if self.from_a_line else ((), None)
        encoder, binned = self._design(problem, fold, seed, context)
        settings = self.settings
        if settings.loss in HESSIAN_UNITS:  # The penalty should not depend on the target's units.
            mean = np.average(problem.y[fold.analysis], weights=problem.weights[fold.analysis])
            settings = dataclasses.replace(
                settings, l2=settings.l2 * float(mean) ** HESSIAN_UNITS[settings.loss]
            )
        booster = Booster(
            binned,
            problem.y,
            settings,
            n_classes=problem.n_classes,
            weights=problem.uneven_weights,
            training=fold.analysis,
            validation=fold.assessment,
            start=start,
            seed=seed,
        )
        link = self._link(problem, fold)
        for n_rounds in path:
            booster.grow(n_rounds - booster.n_rounds, context)
            member = Member((*line, Part(1.0, encoder, booster.predictor())), link)
            yield Step(member, booster.scores[:, fold.assessment].T)

    def truncate(self, member: Member, hyperparameter: int) -> Member:
        *line, last = member.parts
        predictor = cast(TreePredictor, last.predictor)
        n_trees = min(hyperparameter * predictor.n_outputs, len(predictor.trees.sizes))
        shorter = TreePredictor(Trees.join(predictor.trees.split([n_trees])), predictor.baseline)
        return Member((*line, last._replace(predictor=shorter)), member.link)

    def describe(self, hyperparameter: int) -> str:
        return f"{hyperparameter:,} rounds of up to {self.settings.max_leaves} leaves"

    def describe_features(self, members: Sequence[Member], schema: Schema) -> str:
        names = generated_names([member.parts[-1].encoder for member in members], schema)
        return f"; generated {listed(names, 2)}" if names else ""

    def _design(self, problem: Problem, fold: Fold, seed: int, context: Context) -> TreeDesign:
        fitted = []
        if self.with_target_encoding and many_level_columns(problem):
            fitted.append(FittedTerm(*target_encoding(problem, fold.analysis, seed)))
        if self.with_generated:
            fitted += generated_features(problem, fold.analysis, context)
        if self.with_text_scores:
            key = text_scores, fold.analysis.tobytes()
            if texts := problem.shared.get(key, lambda: text_scores(problem, fold.analysis, context)):
                fitted.append(FittedTerm(*texts))
        if fitted:
            return tree_design(problem, context, self.with_contrasts, fitted)
        return shared_matrix(tree_design, problem, context, self.with_contrasts)

    def _link(self, problem: Problem, fold: Fold) -> Link:
        if self.settings.loss in HESSIAN_UNITS:
            return log_link(problem, fold.analysis, None, 0.0)
        return problem.task.raw_link(len(problem))

    def _line(self, problem: Problem, fold: Fold, context: Context) -> tuple[tuple[Part, ...], Array]:
        """Return a ridge fit as a part of the model, and its score for every row."""
        ridge = (LogLinear if problem.task.power else LeastSquares)(
            name="line", family="linear", features=tamed_encoder
        )
        width = shared(tamed_encoder, problem, context).width
        penalty = Penalty(
            (1 / np.mean(problem.y > 0) if problem.task.power else 0.1) * width, self.log_offset
        )
        fewer = subsampled(problem, fold, ridge.most_rows(problem, context))
        parts = next(ridge.fit_path(*fewer, [penalty], 0, context)).member.parts
        return parts, Ensemble((1.0,), (Member(parts, Link("identity")),), Regression()).predict(
            problem.inputs, context
        )


def booster(
    problem: Problem, name: str, leaves: int, rate: float, most_rounds: int, **settings: Any
) -> Boosting:
    usual: dict[str, Any] = {
        **problem.task.boosting_loss,
        "l2": 1.0,
        "min_leaf_rows": min(20, len(problem) // 10 + 1),
    }
    return Boosting(
        name=name,
        path=rounds_path(rate, most_rounds),
        settings=BoostingSettings(learning_rate=rate, max_leaves=leaves, **(usual | settings)),
        cost=10,
    )


def _schedule(problem: Problem, thorough: bool) -> tuple[float, int]:
    """Return the learning rate and the most rounds. Steps are longer where a round costs more."""
    n_classes, width = problem.n_classes, effective_width(problem)
    round_cost = (n_classes if n_classes > 2 else 1) * (len(problem) + 2000) * (width + 10)
    rate = min(0.25, max(0.05, 0.05 * (round_cost / 1e5) ** 0.35))
    most_rounds = int(min(3000, max(180 if n_classes > 5 or width > 200 else 600, 1e9 / round_cost)))
    # A round grows a tree for each class, and a class of few rows has little to teach it.
    if n_classes > 100:
        most_rounds = min(most_rounds, max(5, len(problem) // n_classes))
    return (rate * 0.5, most_rounds * 3) if thorough else (rate, most_rounds)


def _for_counts(problem: Problem, rate: float, most_rounds: int) -> Iterator[Boosting]:
    """A leaf's rate rests on its events, so the rarer they are the more rows it needs."""
    rows_per_event = 1 / np.mean(problem.y > 0)
    shape: dict[str, Any] = {"column_fraction": 0.5, "l2": 3 * rows_per_event}
    least_rows = int(min(5 * rows_per_event, len(problem) / 10 + 1))
    for name, leaves in ("boosting, small trees", 6), ("boosting, large trees", 32):
        trees = booster(problem, name, leaves, rate / 2, most_rounds, min_leaf_rows=least_rows, **shape)
        yield dataclasses.replace(trees, with_target_encoding=True)
    trees = booster(
        problem, "boosting from a line", 16, rate / 2, most_rounds, min_leaf_rows=least_rows, **shape
    )
    yield dataclasses.replace(trees, from_a_line=True, with_contrasts=True)


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    with_text_scores = has_much_text(problem)
    for each in _boosters(problem, thorough):
        yield dataclasses.replace(each, with_text_scores=with_text_scores)


def _boosters(problem: Problem, thorough: bool) -> Iterator[Boosting]:
    if problem.task.power:
        yield from _for_counts(problem, *_schedule(problem, thorough))
        return
    schedule, is_trending = _schedule(problem, thorough), has_trend(problem)
    small = booster(problem, "boosting, small trees", 8, *schedule, column_fraction=0.35, min_leaf_rows=5)
    yield dataclasses.replace(small, with_target_encoding=True, from_a_line=is_trending)
    large = booster(
        problem,
        "boosting, large trees",
        48,
        *schedule,
        column_fraction=0.4,
        random_thresholds=True,
        min_leaf_rows=3,
        l2=0.2 if problem.n_classes > 2 else 1.0,  # Each of many classes has small Hessians.
    )
    is_narrow = effective_width(problem) <= MOST_GENERATING_WIDTH
    yield dataclasses.replace(
        large, with_generated=is_narrow, with_target_encoding=True, from_a_line=is_trending
    )
    if thorough:
        yield dataclasses.replace(
            large, name="boosting, plain columns", with_contrasts=True, from_a_line=is_trending
        )
        shape: dict[str, Any] = {"column_fraction": 0.25, "row_fraction": 0.7, "min_leaf_rows": 10}
        shape["l2"] = 1.0 if problem.n_classes > 2 else 4.0
        medium = booster(problem, "boosting, medium trees", 20, *schedule, **shape)
        yield dataclasses.replace(
            medium, with_generated=is_narrow, with_target_encoding=True, from_a_line=is_trending
        )
    offset = log_offset(problem)
    # On many rows trees need no line's help, unless a trend must be carried forward.
    needs_a_line = problem.split.times is not None or len(problem) <= MOST_LINE_ROWS
    if not problem.n_classes and (needs_a_line or thorough):
        loss: dict[str, Any] = {} if offset is None else {"loss": "poisson"}
        line = booster(problem, "boosting from a line", 24, *schedule, column_fraction=0.4, **loss)
        yield dataclasses.replace(line, from_a_line=True, log_offset=offset, with_contrasts=True)


BOOSTING = Family("boosting", _candidates, has_log_link=True)
