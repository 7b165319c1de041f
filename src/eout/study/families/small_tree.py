"""One tree that fits on a page, with round cuts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.trees.binning.binned import Binned, bin_blocks
from eout.learners.trees.cart.forest import ForestSettings, fit_forest
from eout.learners.trees.flat import CATEGORY
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.encoder import Encoder
from eout.model.member import Member, Part
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.features.steps import Directions, only_features, signs_of, step_encoder
from eout.study.features.summary import shared_matrix
from eout.study.split import Fold

LEAVES = (2, 3, 4, 6, 8, 12, 17, 24)
MOST_DEPTH = 7


@dataclass(frozen=True, kw_only=True)
class SmallTree(Candidate):
    """The path holds numbers of leaves."""

    name: str = "small tree"
    family: str = "small_tree"
    path: tuple[int, ...] = LEAVES
    directions: Directions = ()

    patience: ClassVar[int] = 3

    def most_rows(self, problem: Problem, context: Context) -> int:
        return LARGE_ROWS

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X, binned = shared_matrix(_design, problem, context, self.directions)
        signs = signs_of(encoder, problem.schema, self.directions)
        leaf_rows = max(LEAST_SHOWN_ROWS, len(fold.analysis) // 400)
        for n_leaves in path:
            settings = ForestSettings(
                n_trees=1,
                bootstrap=False,
                max_leaves=n_leaves,
                max_depth=MOST_DEPTH,
                min_leaf_rows=leaf_rows,
                monotonic=tuple(signs.tolist()) if signs.any() else None,
            )
            tree = fit_forest(
                binned,
                problem.y,
                settings,
                context,
                n_classes=problem.n_classes,
                weights=problem.uneven_weights,
                training=fold.analysis,
                seed=seed,
            )
            nodes = tree.trees.nodes.copy()
            splits = np.flatnonzero(nodes["left"])
            for split in splits[nodes["rule"][splits] != CATEGORY]:
                values = X[fold.analysis, nodes["feature"][split]]
                nodes["threshold"][split] = _round_cut(values, nodes["threshold"][split])
            used = np.isin(np.arange(encoder.width), nodes["feature"][splits])
            used[0] |= not used.any()
            nodes["feature"] = np.maximum(used.cumsum() - 1, 0)[nodes["feature"]]
            tree = TreePredictor(tree.trees._replace(nodes=nodes), tree.baseline)
            link = problem.task.link(len(problem), n_votes=len(fold.analysis) / n_leaves)
            scores = tree.scores(X[fold.assessment][:, used].astype(np.float64), context)
            yield Step(Member((Part(1.0, only_features(encoder, used), tree),), link), scores)

    def describe(self, hyperparameter: int) -> str:
        return f"up to {hyperparameter} leaves"


def _design(problem: Problem, context: Context, directions: Directions) -> tuple[Encoder, Array, Binned]:
    encoder = step_encoder(problem, context, directions, LEAST_SHOWN_ROWS)
    X, (numbers, levels, _) = encoder.transform(problem.inputs, context), encoder.terms
    n_levels, own = (
        np.zeros(encoder.width, dtype=np.int64),
        len(numbers.columns) + np.arange(len(levels.columns)),
    )
    n_levels[own] = np.fmax.reduce(X[:, own], axis=0, initial=0) + 1
    return encoder, X, bin_blocks(X.__getitem__, len(X), n_levels, context)


def _round_cut(values: Array, cut: float) -> float:
    """Return the float32 with the fewest digits that parts these values as `cut` does."""
    values = values.astype(np.float64)
    low, high = values[values <= cut].max(initial=-np.inf), values[values > cut].min(initial=np.inf)
    if np.isinf([low, high]).any():
        return cut
    digits = range(1, 10)
    shortened = (float(np.float32(f"{x:.{n}g}")) for n in digits for x in ((low + high) / 2, low))
    return next(each for each in shortened if low <= each < high)


SMALL_TREE = Family(
    "small_tree", lambda problem, thorough: iter([SmallTree()]), on_request=True, has_log_link=True
)
