"""A forest of randomised trees, and a single tree."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from eout.core.context import Context
from eout.learners.trees.cart.forest import ForestSettings, fit_forest
from eout.model.member import Link, Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.constant import class_link
from eout.study.features.summary import shared_matrix
from eout.study.features.trees import tree_design
from eout.study.split import Fold

MOST_FOREST_ROWS = 400_000  # Past this its leaves only grow, since its size and time must not.


@dataclass(frozen=True, kw_only=True)
class Forest(Candidate):
    """The path holds the fewest rows in a leaf, the largest first."""

    settings: ForestSettings

    needs_calibration: ClassVar[bool] = True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return MOST_FOREST_ROWS if self.settings.n_trees > 1 else len(problem)

    def walk(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, binned = shared_matrix(tree_design, problem, context, self.family == "forest")
        assessed = encoder.transform(problem.inputs.take(fold.assessment), context)
        for leaf_rows in path:
            predictor = fit_forest(
                binned,
                problem.y,
                dataclasses.replace(self.settings, min_leaf_rows=leaf_rows),
                context,
                n_classes=problem.n_classes,
                weights=problem.uneven_weights,
                training=fold.analysis,
                seed=seed,
            )
            n_votes = self.settings.n_trees * leaf_rows * problem.n_classes
            link = class_link(problem, "probability", 0.5 / n_votes) if n_votes else Link("identity")
            yield Step(Member((Part(1.0, encoder, predictor),), link), predictor.scores(assessed, context))

    def describe(self, point: int) -> str:
        trees = f"{self.settings.n_trees} trees, " if self.settings.n_trees > 1 else ""
        return f"{trees}leaves of {point} or more rows"
