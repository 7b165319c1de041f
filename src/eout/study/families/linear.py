"""Ridge, lasso and logistic regression over a path of penalties, on plain, additive or polynomial features."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import ClassVar, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import Moments, moments_of
from eout.learners.linear.least_squares.path import ridge_path
from eout.learners.linear.logistic.solve import logistic_path
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.linear.tweedie import tweedie_path
from eout.model.encoder import Encoder
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.families.lasso import LassoPath
from eout.study.families.screened import MANY, Screened
from eout.study.families.targets import least_squares_targets, log_link, log_offset
from eout.study.families.text import needs_only_ngrams, ngram_candidates
from eout.study.features.linear import additive_encoder, count_monomials, linear_encoder, polynomial_encoder
from eout.study.features.screening import is_wide
from eout.study.features.summary import design, shared, shared_matrix
from eout.study.split import Fold
from eout.tasks.link import Link

MOST_DIRECTIONS = 1200  # A wider design is first turned to its principal directions.
MEAN_ROWS = 5000  # Enough to correct the mean of a log model.
TOLERANCE = 1e-5
INDICATOR_VOTES = 12.5  # A least-squares fit of the classes is trusted like the votes of so many rows.
MOST_MONOMIALS = 250
MOST_ADDITIVE_NUMBERS = 160


class Penalty(NamedTuple):
    size: float
    log_offset: float | None = None  # Where the log of the target is fitted, what is first added to it.

    def __str__(self) -> str:
        return f"penalty {float(f'{self.size:.2g}'):,g}" + ("" if self.log_offset is None else ", log target")


def penalty_path(problem: Problem, strongest: float, weakest: float) -> tuple[Penalty, ...]:
    """Return penalties a factor of about 3 apart: on the target, and then on its log if that is skewed."""
    exponents = np.arange(np.ceil(2 * np.log10(strongest)), 2 * np.log10(weakest) - 0.5, -1) / 2
    offsets = dict.fromkeys([None, log_offset(problem)])
    return tuple(Penalty(float(10**exponent), offset) for offset in offsets for exponent in exponents)


@dataclass(frozen=True, kw_only=True)
class Linear(Candidate):
    features: Callable[..., Encoder]
    settings: tuple[int, ...] = ()  # Further arguments of `features`.

    def most_rows(self, problem: Problem, context: Context) -> int:
        return rows_for_matrix(shared(self.features, problem, context, *self.settings).width)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Penalty], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X, directions = shared_matrix(_narrowed, problem, context, self.features, self.settings)
        assessed = X[fold.assessment].astype(np.float64)
        for predictor, link in self.solve(problem, X, fold, path, context):
            scores = predictor.scores(assessed, context)
            if directions is not None:
                predictor = LinearPredictor(predictor.coef @ directions, predictor.intercept)
            yield Step(Member((Part(1.0, encoder, predictor),), link), scores)

    def solve(
        self, problem: Problem, X: Array, fold: Fold, path: Sequence[Penalty], context: Context
    ) -> Iterator[tuple[LinearPredictor, Link]]:
        rows = Rows(X, problem.y, problem.uneven_weights).take(fold.analysis)
        for predictor in logistic_path(
            rows, problem.n_classes, [p.size for p in path], context, tolerance=TOLERANCE
        ):
            yield predictor, problem.task.raw_link(len(problem))

    def describe(self, hyperparameter: Penalty) -> str:
        return str(hyperparameter)


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Linear):
    patience: ClassVar[int] = 1000  # One factorisation gives the whole path.

    def solve(
        self, problem: Problem, X: Array, fold: Fold, path: Sequence[Penalty], context: Context
    ) -> Iterator[tuple[LinearPredictor, Link]]:
        return ridge_steps(problem, X, (self.features, self.settings), fold, path, context)


@dataclass(frozen=True, kw_only=True)
class LogLinear(Linear):
    def solve(
        self, problem: Problem, X: Array, fold: Fold, path: Sequence[Penalty], context: Context
    ) -> Iterator[tuple[LinearPredictor, Link]]:
        rows, link = fold.analysis, log_link(problem, fold.analysis, None, 0.0)
        data = X[rows], problem.y[rows], problem.weights[rows]
        # Near the optimum each Newton step leaves far less than it gained.
        for predictor in tweedie_path(
            *data, problem.task.power, [p.size for p in path], context, tolerance=5.0
        ):
            yield predictor, link


def ridge_steps(
    problem: Problem, X: Array, key: Hashable, fold: Fold, path: Sequence[Penalty], context: Context
) -> Iterator[tuple[LinearPredictor, Link]]:
    """Yield ridge fits of the target, its log, or the class indicators. `key` names X for sharing."""
    offset = path[-1].log_offset
    moments = _moments(problem, X, offset, key, fold, context)
    coefs, intercepts = ridge_path(moments, [p.size for p in path], context)
    some = fold.analysis[:: len(fold.analysis) // MEAN_ROWS + 1]
    some_X = X[:0] if offset is None else X[some].astype(np.float64)
    for penalty, coef, intercept in zip(path, coefs, intercepts, strict=True):
        if problem.n_classes:
            yield (
                LinearPredictor(coef, intercept),
                problem.task.link(len(problem), INDICATOR_VOTES),
            )
        elif penalty.log_offset is not None:
            link = log_link(problem, some, some_X @ coef[1] + intercept[1], penalty.log_offset)
            yield LinearPredictor(coef[1:], intercept[1:]), link
        else:
            yield LinearPredictor(coef[:1], intercept[:1]), Link("identity")


def _moments(
    problem: Problem, X: Array, offset: float | None, key: Hashable, fold: Fold, context: Context
) -> Moments:
    """Return the moments of the analysis rows, added up from those of the other folds where they can be."""
    targets = problem.shared.get(("targets", offset), lambda: least_squares_targets(problem, offset))
    rows = Rows(X, targets, problem.uneven_weights)
    others = [other.assessment for other in problem.folds if other is not fold]
    is_own = not len(fold.assessment) or len(others) < len(problem.folds)
    if not is_own or problem.split.times is not None or sum(map(len, others)) != len(fold.analysis):
        return moments_of(rows.take(fold.analysis), context)

    def of(part: Array) -> Moments:
        return problem.shared.get(
            (key, offset, hash(part.tobytes())), lambda: moments_of(rows.take(part), context)
        )

    return reduce(add, map(of, others))


def _narrowed(
    problem: Problem, context: Context, features: Callable[..., Encoder], settings: tuple[int, ...]
) -> tuple:
    """Return the encoder, the features, and the directions that they were turned to if there were too many.

    Penalised weights lie in the span of the rows, so with few rows nothing is lost.
    """
    encoder, X = shared_matrix(design, problem, context, features, *settings)
    if X.shape[1] <= min(2 * len(X), MOST_DIRECTIONS):
        return encoder, X, None
    some = X[:: len(X) // (2 * MOST_DIRECTIONS) + 1].astype(np.float64)
    values, vectors = np.linalg.eigh(some @ some.T)
    kept = np.flatnonzero(values > 1e-10 * values[-1])[-MOST_DIRECTIONS:]
    directions = (vectors[:, kept] / np.sqrt(values[kept])).T @ some
    return encoder, X @ directions.T.astype(np.float32), directions


def _penalised(
    problem: Problem, name: str, family: str, features: Callable[..., Encoder], cost: float, *settings: int
) -> Candidate:
    kind: type[Linear]
    if problem.n_classes:
        kind, path = Linear, penalty_path(problem, len(problem) / 3, 0.003)
    elif problem.task.power:
        kind, path = LogLinear, penalty_path(problem, len(problem), 0.01)
    else:
        kind, path = LeastSquares, penalty_path(problem, len(problem) / 0.3, 1e-5)
    return kind(name=name, family=family, path=path, cost=cost, features=features, settings=settings)


def _linear(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if is_wide(problem):
        yield Screened.of(_penalised(problem, "linear, screened", "linear", linear_encoder, cost=1))
        if not problem.task.power:
            yield Screened.of(LassoPath(), MANY)
    if not needs_only_ngrams(problem):
        yield _penalised(problem, "linear", "linear", linear_encoder, cost=1)
    yield from ngram_candidates(problem)


def _additive(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if problem.schema.numbers and is_wide(problem):
        yield Screened.of(_penalised(problem, "additive, screened", "additive", additive_encoder, cost=3))
    if 0 < len(problem.schema.numbers) <= MOST_ADDITIVE_NUMBERS:
        yield _penalised(problem, "additive", "additive", additive_encoder, cost=3)


def _polynomial(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    if is_wide(problem):
        yield Screened.of(_penalised(problem, "polynomial, screened", "polynomial", polynomial_encoder, 3, 2))
    n_numbers = sum(not source.part for source in problem.schema.numbers)
    most = min(MOST_MONOMIALS, len(problem) / 3, 2000 / max(1, problem.n_classes))
    for degree in range(2, {0: 1, 1: 5, 2: 4}.get(n_numbers, 3) + 1):
        if count_monomials(n_numbers, degree) <= most / (1 if degree == 2 else 3):
            yield _penalised(
                problem, f"polynomial, degree {degree}", "polynomial", polynomial_encoder, 3, degree
            )


LINEAR = Family("linear", _linear, has_log_link=True)
ADDITIVE = Family("additive", _additive, has_log_link=True)
POLYNOMIAL = Family("polynomial", _polynomial, has_log_link=True)
