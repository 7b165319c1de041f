"""A forest of randomised trees, and a single tree."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from eout.core.context import Context
from eout.learners.trees.cart.forest import ForestSettings, fit_forest
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family, effective_width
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

    def fit_path(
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
            link = problem.task.link(len(problem), n_votes=self.settings.n_trees * leaf_rows)
            yield Step(Member((Part(1.0, encoder, predictor),), link), predictor.scores(assessed, context))

    def describe(self, hyperparameter: int) -> str:
        trees = f"{self.settings.n_trees} trees, " if self.settings.n_trees > 1 else ""
        return f"{trees}leaves of {hyperparameter} or more rows"


def _tree(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    sizes = dict.fromkeys(max(1, len(problem) >> halvings) for halvings in range(2, 14))
    settings = ForestSettings(n_trees=1, bootstrap=False)
    yield Forest(name="tree", family="tree", path=tuple(sizes), settings=settings)


def _forest(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    n_rows, width = min(len(problem), MOST_FOREST_ROWS), effective_width(problem)
    settings = ForestSettings(
        n_trees=(200 if n_rows * width < 50_000 else 100) * (2 if thorough else 1),
        bootstrap=False,
        random_thresholds=True,
        column_fraction=min(0.4, 1.6 / width**0.5),
    )
    leaf_rows = (1 if problem.n_classes else 2) + n_rows // 20_000
    yield Forest(name="forest", family="forest", path=(leaf_rows,), settings=settings, cost=8)


TREE = Family("tree", _tree, on_request=True)
FOREST = Family("forest", _forest)
