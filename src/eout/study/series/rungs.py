"""The ladder of a set of series: naive rules, smoothing, and learners of the smoothed forecast's errors."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from eout.core.context import Context
from eout.core.errors import InputError
from eout.learners.linear.predictor import LinearPredictor
from eout.model.encoder import Encoder, Scaled
from eout.model.member import Features, Member, Part
from eout.model.states import NAIVE_RULES, RULES
from eout.study.data.problem import Problem
from eout.study.families.boosting import booster
from eout.study.families.candidate import Candidate, Step
from eout.study.families.ladder import candidates
from eout.study.options import Options
from eout.study.series.examples import Examples
from eout.study.split import Fold
from eout.tasks.link import Link

SMOOTHING = "smoothing"
LARGEST = 1e30
LEAST_PENALTY = 0.02  # For each example.
LEAST_EXAMPLES = 100  # In every fold. With fewer, a learner that wins is only lucky.
QUICK_FAMILIES = ("linear", "additive", "boosting")
MOST_SMALL_ROWS = 3000  # Up to here a search for pairs of columns is quick too.


def rule_member(name: str, n_numbers: int) -> Member:
    """Return the member that repeats one of the RULES, or that leaves the smoothed forecast as it is."""
    columns = np.array(
        [] if name == SMOOTHING else [n_numbers - len(RULES) + RULES.index(name)], dtype=np.int64
    )
    low, high, zero, one = (np.full(len(columns), value) for value in (-LARGEST, LARGEST, 0.0, 1.0))
    encoder = Encoder((Scaled(columns, low, high, zero, one, zero),) if len(columns) else ())
    return Member((Part(1.0, encoder, LinearPredictor(one[None], np.zeros(1))),), Link("identity"))


def _in_units(problem: Problem, fold: Fold, member: Member, corrections: Any) -> Step:
    examples, rows = cast(Examples, problem), fold.assessment
    return Step(member, examples.offset[rows, None] + examples.scale[rows, None] * corrections)


@dataclass(frozen=True, kw_only=True)
class Rule(Candidate):
    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        member = rule_member(self.name, len(problem.schema.numbers))
        scores = member.scores(Features(problem.inputs.take(fold.assessment), context))
        yield _in_units(problem, fold, member, scores)

    def describe(self, hyperparameter: Any) -> str:
        return "each series' level, damped trend and season" if self.name == SMOOTHING else ""


@dataclass(frozen=True, kw_only=True)
class Correction(Candidate):
    """Any other candidate, fitted to the errors."""

    learner: Candidate

    def __post_init__(self) -> None:
        for trait in "patience", "least_gain", "is_cumulative":
            object.__setattr__(self, trait, getattr(self.learner, trait))

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        for member, scores in self.learner.fit_path(
            cast(Examples, problem).errors, fold, path, seed, context
        ):
            yield _in_units(problem, fold, member, scores)

    def truncate(self, member: Member, hyperparameter: Any) -> Member:
        return self.learner.truncate(member, hyperparameter)

    def describe(self, hyperparameter: Any) -> str:
        return ", ".join(filter(None, ["on top of smoothing", self.learner.describe(hyperparameter)]))


@dataclass(frozen=True, kw_only=True)
class Direct(Correction):
    """A candidate fitted to the target itself, for series that follow their other columns more than their past."""

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        examples = cast(Examples, problem)
        fold = Fold(examples.once_each(fold.analysis), fold.assessment)
        return self.learner.fit_path(examples.direct, fold, path, seed, context)

    def describe(self, hyperparameter: Any) -> str:
        return self.learner.describe(hyperparameter)


def naive_rules(season: int) -> tuple[str, ...]:
    return NAIVE_RULES if season > 1 else NAIVE_RULES[:-1]


def rules(examples: Examples) -> list[Candidate]:
    naive = [Rule(name=name, family="naive") for name in naive_rules(examples.panel.layout.calendar.season)]
    return [Rule(name="constant", family="constant"), *naive, Rule(name=SMOOTHING, family=SMOOTHING)]


def corrections(examples: Examples, options: Options) -> list[Candidate]:
    errors, names, thorough = examples.errors, options.models, options.prefer == "accurate"
    if names is None and min(len(fold.analysis) for fold in errors.folds) < LEAST_EXAMPLES:
        return []
    has_columns = examples.panel.has_other_columns
    direct = []
    if names is not None or thorough:
        learners = candidates(errors, names, thorough)
        direct = candidates(examples.direct, names, thorough) if has_columns else []
    elif has_columns:
        learners = _usual(errors, QUICK_FAMILIES)
        is_small = len(np.unique(examples.rows)) <= MOST_SMALL_ROWS
        direct = _usual(examples.direct, QUICK_FAMILIES + ("ebm",) * is_small)
    else:
        trees = booster(
            errors, "boosting", 16, 0.06, 400, min_leaf_rows=max(20, len(errors) // 400), column_fraction=0.4
        )
        line = next(each for each in candidates(errors, ["linear"], False) if each.family == "linear")
        # Examples overlap, and so hold far less evidence than their number suggests.
        firm = tuple(penalty for penalty in line.path if penalty.size >= LEAST_PENALTY * len(errors))
        learners = [dataclasses.replace(line, path=firm), trees]
    entrants: list[Candidate] = [
        kind(name=each.name + suffix, family=each.family, path=each.path, cost=each.cost, learner=each)
        for kind, suffix, some in [(Correction, "", learners), (Direct, " (direct)", direct)]
        for each in some
        if each.family not in ("constant", "naive")
    ]
    if names and not entrants and {"constant", "naive"}.isdisjoint(names):
        raise InputError(f"No model of --models {','.join(names)} suits these series.")
    return entrants


def _usual(problem: Problem, families: Sequence[str]) -> list[Candidate]:
    """Large trees took half of the time, and seldom won."""
    return [each for each in candidates(problem, families, False) if each.name != "boosting, large trees"]
