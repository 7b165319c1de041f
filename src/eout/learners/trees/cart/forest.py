"""Random forests and extremely randomised trees."""

import queue
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.jit import kernel_entry
from eout.core.threads import map_tasks
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.cart.grow import Statistics, TreeGrower, TreeSettings
from eout.learners.trees.flat import Trees
from eout.learners.trees.grower import draw_fraction
from eout.learners.trees.predict.predictor import TreePredictor

NODE_BYTES = 100  # Trees and their statistics, twice over while they are joined.
THREAD_CELLS = 2000  # On fewer, threads would mostly wait for each other in Python.


@dataclass(frozen=True)
class ForestSettings(TreeSettings):
    n_trees: int = 100
    bootstrap: bool = True


def fit_forest(
    binned: Binned,
    y: Array,
    settings: ForestSettings,
    context: Context,
    *,
    n_classes: int = 0,
    weights: Array | None = None,
    training: Array | None = None,
    seed: int = 0,
) -> TreePredictor:
    """Return a forest whose scores are mean targets or, with `n_classes`, mean class probabilities.

    `y` and `weights` have a row for each binned row, of which `training` picks some.
    """
    rows = binned.weighted_rows(training, weights)
    if not len(rows):
        raise InputError("No training row has any weight.")

    def weigh(tree_seed: int) -> Array:
        spread = np.zeros(binned.n_rows)
        spread[rows] = draw_counts(len(rows), len(rows), tree_seed) if settings.bootstrap else 1.0
        return spread if weights is None else spread * weights

    grown = grow_trees(binned, y, settings, n_classes, tree_seeds(seed, settings.n_trees), weigh, context)
    return TreePredictor(
        Trees.join([tree for tree, _ in grown]), np.zeros(n_classes or y[0].size), len(grown)
    )


def tree_seeds(seed: int, n_trees: int) -> list[int]:
    """Return a seed for each tree. The first few do not depend on how many follow."""
    return np.random.SeedSequence(seed).generate_state(n_trees).tolist()


def grow_trees(
    binned: Binned,
    y: Array,
    settings: TreeSettings,
    n_classes: int | Array,
    seeds: list[int],
    weigh: Callable[[int], Array],
    context: Context,
) -> list[tuple[Trees, Statistics]]:
    """Grow a tree for each seed, on the row weights that `weigh(seed)` returns."""
    idle: queue.SimpleQueue[TreeGrower] = queue.SimpleQueue()

    def grow(seed: int) -> tuple[Trees, Statistics]:
        try:
            grower = idle.get_nowait()
        except queue.Empty:
            grower = TreeGrower(binned, y, settings, n_classes)
        tree, statistics = grower.grow(weigh(seed), seed, context)
        idle.put(grower)
        if seed == seeds[0]:
            needed = NODE_BYTES * len(tree.nodes) * (len(seeds) - 1)
            context.require_memory(needed, "The forest", "Use fewer trees, or larger leaves.")
        return tree, statistics

    is_tiny = binned.n_rows * (settings.column_fraction * binned.n_features + 4) < THREAD_CELLS
    return map_tasks(grow, seeds, context.serial() if is_tiny else context)


def out_of_bag_scores(
    forest: TreePredictor, X: Any, counts: Iterable[Array], context: Context
) -> tuple[Array, Array]:
    """Return each row's mean score from the trees that did not draw it (or 0), and how many those are."""
    sums, voters = np.zeros((X.shape[0], forest.n_outputs)), np.zeros(X.shape[0])
    for tree, drawn in zip(forest.trees.split([1] * len(forest.trees.sizes)), counts, strict=True):
        rows = np.flatnonzero(drawn == 0)
        sums[rows] += TreePredictor(Trees.join([tree]), forest.baseline).scores(X[rows], context)
        voters[rows] += 1
    return sums / np.maximum(voters, 1)[:, None], voters


def draw_counts(n_rows: int, n_draws: int, seed: int, chances: Array | None = None) -> Array:
    """Return how often each row occurs in a sample drawn with replacement."""
    if chances is not None:
        counts, possible = np.zeros(n_rows), chances > 0
        counts[possible] = np.random.default_rng(seed).multinomial(n_draws, chances[possible])
        return counts
    counts = np.zeros(n_rows)
    _count_draws(counts, n_draws, seed)
    return counts


@kernel_entry
def _count_draws(counts: Array, n_draws: int, seed: int) -> None:
    for draw in range(n_draws):
        counts[np.uint64(draw_fraction(seed, -2 - draw) * len(counts))] += 1
