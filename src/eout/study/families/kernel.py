"""Kernel ridge regression on the span of some landmarks. Classes are fitted as indicators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.kernel.functions import Kernel
from eout.learners.kernel.nystrom import NystromMap
from eout.model.member import Member, Part
from eout.study.data.centres import GROUP_ROWS, group_means, small_groups
from eout.study.data.problem import Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.families.linear import Penalty, penalty_path, ridge_steps
from eout.study.features.distances import distance_encoder
from eout.study.features.summary import design, shared, shared_matrix
from eout.study.split import Fold

MOST_FEATURE_CELLS = 10**8
MOST_GROUPED_ROWS = 4000


@dataclass(frozen=True, kw_only=True)
class LandmarkRidge(Candidate):
    family: str = "kernel"
    sharpness: float  # The kernel's exponent at the typical distance between two rows.
    n_landmarks: int

    patience: ClassVar[int] = 1000  # One factorisation gives the whole path.
    needs_calibration: ClassVar[bool] = True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return rows_for_matrix(self.n_landmarks + shared(distance_encoder, problem, context).width)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Penalty], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder = shared(distance_encoder, problem, context)
        nystrom, features = shared_matrix(
            _kernel_features, problem, context, self.sharpness, self.n_landmarks
        )
        assessed = features[fold.assessment].astype(np.float64)
        for linear, link in ridge_steps(problem, features, self.name, fold, path, context):
            part = Part(1.0, encoder, nystrom.predictor(linear.coef, linear.intercept))
            yield Step(Member((part,), link), linear.scores(assessed, context))

    def describe(self, hyperparameter: Penalty) -> str:
        return str(hyperparameter)


def _kernel_features(
    problem: Problem, context: Context, sharpness: float, most: int
) -> tuple[NystromMap, Array]:
    X = shared_matrix(design, problem, context, distance_encoder).X
    n_landmarks = min(most, len(X), max(100, MOST_FEATURE_CELLS // len(X)))
    context.require_memory(4 * len(X) * n_landmarks, "The kernel's features", "Use fewer rows.")
    landmarks = shared(_landmarks, problem, context, n_landmarks)
    typical = 2 * float(X[:: len(X) // MOST_GROUPED_ROWS + 1].var(axis=0, dtype=np.float64).sum()) or 1.0
    nystrom = NystromMap(landmarks, Kernel("rbf", sharpness / typical), context)
    return nystrom, nystrom.features(X, context, dtype=np.float32)


def _landmarks(problem: Problem, context: Context, n_landmarks: int) -> Array:
    """Return points that lie where the rows do, and are no rows: they are stored in the model.

    They are centres of small groups. Where those are too few, the rest are scattered around them, as widely as
    rows are on average.
    """
    rng = np.random.default_rng(problem.seed)
    rows = rng.permutation(len(problem))[: max(MOST_GROUPED_ROWS, GROUP_ROWS * n_landmarks)]
    X = shared(distance_encoder, problem, context).transform(problem.inputs.take(rows), context)
    groups = small_groups(X, context)
    centres = group_means(groups, X)
    spread = (X - centres[groups]).std(axis=0)
    landmarks = centres[np.resize(rng.permutation(len(centres)), n_landmarks)]
    landmarks[len(centres) :] += spread * rng.normal(size=landmarks[len(centres) :].shape)
    return landmarks


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    n_landmarks = min(700, max(250, len(problem) // 8)) * (2 if thorough else 1)
    path = penalty_path(problem, 30, 1e-4)
    for name, sharpness in ("kernel, wide", 0.5), ("kernel, narrow", 2.5):
        yield LandmarkRidge(name=name, path=path, sharpness=sharpness, n_landmarks=n_landmarks, cost=4)


KERNEL = Family("kernel", _candidates)
