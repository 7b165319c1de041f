"""Nearest neighbours and local regression, for every k from one search.

Such a model is its training rows, so these families run only on request.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.neighbors.models.local import Shape, fit_locally
from eout.learners.neighbors.models.predictor import LocalPredictor, NeighborsPredictor
from eout.learners.neighbors.models.votes import Targets, make_targets, vote
from eout.learners.neighbors.search.index import Index, Neighbors
from eout.learners.predictor import Predictor
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.features.distances import distance_encoder
from eout.study.features.summary import design, shared_matrix
from eout.study.split import Fold

MOST_REFERENCE_ROWS = 200_000  # They are stored in the model, and each prediction searches them.
LOCAL_LINE = Shape(degree=1, ridge=1.0)


@dataclass(frozen=True, kw_only=True)
class NeighborVotes(Candidate):
    """The path holds values of k, the largest first."""

    name: str = "neighbors"
    family: str = "neighbors"

    patience: ClassVar[int] = 3
    needs_calibration: ClassVar[bool] = True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return MOST_REFERENCE_ROWS

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X = shared_matrix(design, problem, context, distance_encoder)
        # Ties go to the earlier row, and a table may be sorted by its target.
        rows = np.random.default_rng(seed).permutation(fold.analysis)
        weights = None if problem.uneven_weights is None else problem.weights[rows]
        index, targets = Index(X[rows]), make_targets(problem.y[rows], problem.n_classes, weights)
        queries = X[fold.assessment]
        near = index.search(queries, min(max(path), len(rows)), context)
        for k in (min(k, len(rows)) for k in path):
            predictor, scores = self.fit(index, targets, k, queries, near, context)
            link = problem.task.link(len(problem), n_votes=k)
            yield Step(Member((Part(1.0, encoder, predictor),), link), scores)

    def fit(
        self, index: Index, targets: Targets, k: int, queries: Array, near: Neighbors, context: Context
    ) -> tuple[Predictor, Array]:
        scores = vote(near, targets, [k], context, ("distance",))[0, 0]
        return NeighborsPredictor(index, targets, k, "distance"), scores

    def describe(self, hyperparameter: int) -> str:
        return f"k = {hyperparameter}"


@dataclass(frozen=True, kw_only=True)
class LocalRegression(NeighborVotes):
    name: str = "local regression"
    family: str = "local"

    def fit(
        self, index: Index, targets: Targets, k: int, queries: Array, near: Neighbors, context: Context
    ) -> tuple[Predictor, Array]:
        scores = fit_locally(index.X, targets, queries, near, [k], LOCAL_LINE, context)[0]
        return LocalPredictor(index, targets, k, LOCAL_LINE), scores


def _neighbors(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    ks = [k for k in (64, 45, 32, 22, 16, 11, 8, 5, 3, 2) if k <= max(2, len(problem) / 3)]
    yield NeighborVotes(path=tuple(ks), cost=2)


def _local(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    ks = [k for k in (400, 200, 100, 50, 25, 12, 6) if k <= max(6, len(problem) * 0.6)]
    yield LocalRegression(path=tuple(ks), cost=6)


NEIGHBORS = Family("neighbors", _neighbors, on_request=True)
LOCAL = Family("local", _local, on_request=True)
