"""The lasso and its logistic form: lines that give most columns no weight at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.lasso.solve import LassoSettings, problems_of, solve_net
from eout.learners.linear.logistic.solve import LogisticSettings, logistic_fits
from eout.learners.linear.predictor import LinearPredictor
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.features.linear import linear_encoder
from eout.study.features.steps import only_features
from eout.study.features.summary import design, shared_matrix
from eout.study.split import Fold

TOLERANCE = 1e-3


@dataclass(frozen=True, kw_only=True)
class LassoPath(Candidate):
    """The path holds shares of the penalty that would leave no column in."""

    name: str = "lasso"
    family: str = "linear"
    path: tuple[float, ...] = tuple((0.65 ** np.arange(1, 15)).tolist())
    cost: float = 2

    least_gain: ClassVar[float] = 2e-3

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[float], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X = shared_matrix(design, problem, context, linear_encoder)
        y, weights = problem.y[fold.analysis], problem.weights[fold.analysis]
        rows = Rows(
            X[fold.analysis].astype(np.float64), y, None if problem.uneven_weights is None else weights
        )
        targets = y[:, None] == np.arange(problem.n_classes) if problem.n_classes else y[:, None]
        pulls = rows.X.T @ (weights[:, None] * (targets - np.average(targets, 0, weights)))
        penalties = [share * (float(np.abs(pulls).max(initial=0)) or 1.0) for share in path]
        assessed, link = X[fold.assessment].astype(np.float64), problem.task.raw_link(len(problem))
        for predictor in _lasso_path(rows, problem.n_classes, penalties, context):
            used = np.abs(predictor.coef).max(axis=0) > 0
            used[:1] |= not used.any()
            part = Part(
                1.0,
                only_features(encoder, used),
                LinearPredictor(predictor.coef[:, used], predictor.intercept),
            )
            yield Step(Member((part,), link), predictor.scores(assessed, context))

    def describe(self, hyperparameter: float) -> str:
        return f"{hyperparameter:.1%} of the full penalty"


def _lasso_path(
    rows: Rows, n_classes: int, penalties: list[float], context: Context
) -> Iterator[LinearPredictor]:
    if n_classes:
        settings = LogisticSettings(l1_ratio=1.0, tolerance=TOLERANCE)
        yield from (fit.predictor for fit in logistic_fits(rows, n_classes, penalties, settings, context))
        return
    squares, coef = next(problems_of(rows, True, context)), np.zeros(rows.n_features)
    for penalty in penalties:
        coef, intercept, *_ = solve_net(
            squares, coef, penalty, 0.0, LassoSettings(TOLERANCE, 1000, False), context
        )
        yield LinearPredictor(coef[None].copy(), np.array([intercept]))
