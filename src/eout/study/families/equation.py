"""A line with few enough terms to print: all the columns, or those that forward selection takes first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.linear.predictor import LinearPredictor
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.encoder import Encoder, Indicators
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.families.linear import Linear, LogLinear, Penalty, ridge_steps
from eout.study.families.targets import log_offset
from eout.study.features.linear import linear_encoder
from eout.study.features.steps import Directions, only_features, signs_of
from eout.study.features.summary import count_levels, design, shared, shared_matrix
from eout.study.split import Fold
from eout.tasks.link import Link

SIZES = (1, 2, 3, 4, 5, 6, 8, 11, 15, 20, 28, 40)
FEW_TERMS = 6  # Leaving out some of so few would gain little, and lose the standard errors.
ROWS_PER_TERM = 5  # That a line of all the columns needs.
SLIGHT_PENALTY = 1e-3  # Only to settle what the rows leave open.
SELECTING_ROWS = 20_000
LEAST_NEW_SHARE = 1e-4  # Of a feature's variance, that the terms before it must leave unexplained.


@dataclass(frozen=True, kw_only=True)
class Equation(Candidate):
    """The path holds numbers of terms, or None for all of them."""

    family: str = "equation"
    log_offset: float | None = None
    directions: Directions = ()

    patience: ClassVar[int] = 3

    def most_rows(self, problem: Problem, context: Context) -> int:
        return rows_for_matrix(shared(_printable_encoder, problem, context).width)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int | None], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X = shared_matrix(design, problem, context, _printable_encoder)
        signs = signs_of(encoder, problem.schema, self.directions)
        if path[-1] is None:
            order = np.flatnonzero(~_references(encoder, problem, context)).tolist()
        else:
            rows = fold.analysis[:: len(fold.analysis) // SELECTING_ROWS + 1]
            y = problem.y[rows] if self.log_offset is None else np.log(problem.y[rows] + self.log_offset)
            targets = np.column_stack(list(problem.task.centred_targets(y, problem.weights[rows])))
            if problem.n_classes == 2:
                targets = y[:, None].astype(np.float64)
            # Of two labels that say the same, the first wins, and that should not be the commonest.
            places = np.argsort(_references(encoder, problem, context), kind="stable")
            picked = forward_selection(
                X[rows][:, places], targets, problem.weights[rows], signs[places], path[-1]
            )
            order = places[picked].tolist()
        for n_terms in path:
            used = np.isin(np.arange(encoder.width), order[:n_terms])
            while True:
                context.check()
                predictor, link = self._solve(problem, X, used, fold, context)
                agreement = predictor.coef[0] * signs[used]
                if not (agreement < 0).any():
                    break
                used[np.flatnonzero(used)[agreement.argmin()]] = False
            member = Member((Part(1.0, only_features(encoder, used), predictor),), link)
            yield Step(member, predictor.scores(X[fold.assessment][:, used].astype(np.float64), context))

    def describe(self, hyperparameter: int | None) -> str:
        return "every column" if hyperparameter is None else f"up to {hyperparameter} of the terms"

    def _solve(
        self, problem: Problem, X: Array, used: Array, fold: Fold, context: Context
    ) -> tuple[LinearPredictor, Link]:
        X = np.ascontiguousarray(X[:, used]) if used.any() else np.zeros((len(X), 1), dtype=np.float32)
        if problem.n_classes or problem.task.power:
            # Among many terms that were picked for their fit, some would otherwise run to infinity.
            path = [Penalty(SLIGHT_PENALTY if self.path == (None,) else 0.5)]
            solver = (Linear if problem.n_classes else LogLinear)(name="", family="", features=linear_encoder)
            predictor, link = next(solver.solve(problem, X, fold, path, context))
        else:
            path, key = [Penalty(SLIGHT_PENALTY, self.log_offset)], (Equation, used.tobytes())
            predictor, link = next(ridge_steps(problem, X, key, fold, path, context))
        return LinearPredictor(predictor.coef[:, : used.sum()], predictor.intercept), link


def forward_selection(X: Array, targets: Array, weights: Array, signs: Array, most: int) -> list[int]:
    """Return features in the order in which each cuts the squared error most, with a slope of the allowed sign."""
    roots = np.sqrt(weights)[:, None]
    X, residuals = (roots * (each - np.average(each, 0, weights)) for each in (X, targets))
    lengths = np.einsum("ij,ij->j", X, X)
    left, basis, order = lengths.copy(), np.empty((len(X), 0)), list[int]()
    while len(order) < min(most, X.shape[1]):
        pulls = X.T @ residuals
        is_open = (left > LEAST_NEW_SHARE * lengths) & (pulls[:, 0] * signs >= 0)
        gains = np.divide((pulls**2).sum(axis=1), left, out=np.zeros(len(left)), where=is_open)
        if not gains[best := int((gains >= gains.max() * (1 - 1e-9)).argmax())] > 0:
            break
        new = X[:, best] - basis @ (basis.T @ X[:, best])
        new /= np.linalg.norm(new)
        basis, order = np.column_stack([basis, new]), [*order, best]
        left -= (new @ X) ** 2
        residuals -= np.outer(new, new @ residuals)
    return order


def _printable_encoder(problem: Problem, context: Context) -> Encoder:
    """The linear features, less the labels that too few rows have."""
    encoder, counts = shared(linear_encoder, problem, context), shared(count_levels, problem, context)
    marks = [
        [
            counts[j][level + 2] >= LEAST_SHOWN_ROWS and level > -2
            for j, level in zip(*vars(term).values(), strict=True)
        ]
        if isinstance(term, Indicators)
        else [True] * len(term.columns)
        for term in encoder.terms
    ]
    return only_features(encoder, np.concatenate(marks).astype(bool))


def _references(encoder: Encoder, problem: Problem, context: Context) -> Array:
    """Mark the commonest label of each category, against which the others are measured."""
    commonest = np.array(
        [rows[1:].argmax() - 1 for rows in shared(count_levels, problem, context)], dtype=int
    )
    return np.concatenate(
        [
            term.levels == commonest[term.columns]
            if isinstance(term, Indicators)
            else np.zeros(len(term.columns), bool)
            for term in encoder.terms
        ]
    )


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    schema = problem.schema
    width = len(schema.numbers) + len(schema.words) + sum(len(c.levels) - 1 for c in schema.categories)
    for offset in dict.fromkeys([None, log_offset(problem)]):
        scale = "" if offset is None else ", log scale"
        if is_full := width <= min(SIZES[-1], len(problem) / ROWS_PER_TERM):
            yield Equation(name=f"equation{scale}", log_offset=offset, cost=1)
        if is_full and width <= FEW_TERMS:
            continue
        sizes = SIZES[: np.searchsorted(SIZES, min(2 * width, len(problem) / ROWS_PER_TERM)) + 1]
        yield Equation(name=f"sparse equation{scale}", path=sizes, log_offset=offset, cost=2)


EQUATION = Family("equation", _candidates, on_request=True, has_log_link=True)
