"""Ridge and logistic regression on the n-grams of the texts, with the other columns beside them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.least_squares.solve import solve_ridge
from eout.learners.linear.logistic.solve import logistic_path
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.sparse_softmax import fit_softmax
from eout.model.member import Member, Part
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.features.summary import shared, shared_matrix
from eout.study.features.text import has_much_text, is_all_text, ngram_encoder
from eout.study.split import Fold

LOGISTIC_TOLERANCE = 1e-2  # A closer fit predicts no better.
RIDGE_TOLERANCE = 1e-3
STRONGEST = 10.0  # Every text has length 1, so the best penalty barely depends on the table.
WEAKEST = 0.003
MANY_CLASSES = 8
DUAL_PENALTIES = 2.0, 0.2, 0.02  # Each is a fit from the start, and calibration covers the steps between.


@dataclass(frozen=True, kw_only=True)
class NgramLinear(Candidate):
    """The path holds penalties, the strongest first."""

    name: str = "linear, n-grams"
    family: str = "text"

    patience: ClassVar[int] = 1
    least_gain: ClassVar[float] = 2e-3
    needs_calibration: ClassVar[bool] = True  # The penalty that ranks best leaves the probabilities timid.

    def most_rows(self, problem: Problem, context: Context) -> int:
        return LARGE_ROWS

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[float], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X = shared(ngram_encoder, problem, context), shared_matrix(_features, problem, context)
        weights = None if problem.uneven_weights is None else problem.weights[fold.analysis]
        rows = Rows(X[fold.analysis].astype(np.float64), problem.y[fold.analysis], weights)
        if _suits_dual(problem):
            data = rows.X, rows.y, problem.weights[fold.analysis], problem.n_classes
            predictors: Iterator[LinearPredictor] = (
                LinearPredictor(*fit_softmax(*data, penalty, seed, context)) for penalty in path
            )
        elif problem.n_classes:
            predictors = logistic_path(rows, problem.n_classes, path, context, tolerance=LOGISTIC_TOLERANCE)
        else:
            fits = (solve_ridge(rows, penalty, True, context, tol=RIDGE_TOLERANCE) for penalty in path)
            predictors = (LinearPredictor(*fit[:2]) for fit in fits)
        assessed, link = X[fold.assessment].astype(np.float64), problem.task.raw_link(len(problem))
        for predictor in predictors:
            yield Step(Member((Part(1.0, encoder, predictor),), link), predictor.scores(assessed, context))

    def describe(self, hyperparameter: float) -> str:
        return f"penalty {hyperparameter:.2g}"


def _suits_dual(problem: Problem) -> bool:
    """Other columns would make the rows long, and dual ascent slow."""
    return problem.n_classes >= MANY_CLASSES and is_all_text(problem)


def _features(problem: Problem, context: Context) -> Array:
    return shared(ngram_encoder, problem, context).transform(problem.inputs, context)


def needs_only_ngrams(problem: Problem) -> bool:
    """Say whether the table is all text. Other models then take many times as long, and add little."""
    return is_all_text(problem) and not problem.task.power


def ngram_candidates(problem: Problem) -> list[Candidate]:
    if problem.task.power or not has_much_text(problem):
        return []
    # A class is told from the rest by its own rows, and each of many classes has few.
    strongest = STRONGEST / problem.n_classes if problem.n_classes else 3 * STRONGEST
    if _suits_dual(problem):
        return [NgramLinear(path=tuple(p for p in DUAL_PENALTIES if p <= max(2 * strongest, 0.1)), cost=5)]
    exponents = np.arange(np.floor(2 * np.log10(max(strongest, 0.1))), 2 * np.log10(WEAKEST), -1) / 2
    return [NgramLinear(path=tuple((10**exponents).tolist()), cost=5)]
