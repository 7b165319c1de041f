"""Small jobs that compile what nearly every study needs. Run as a module, this is a helper process.

`python -m eout.api.first_kernels K N` does every Nth job from the Kth, until its standard input closes.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from eout.core.arrays import as_input
from eout.core.context import Context
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.binning.edges import new_columns
from eout.learners.trees.boosting import rounds
from eout.learners.trees.boosting.config import BoostingConfig, BoostingSettings
from eout.learners.trees.boosting.losses import sum_targets
from eout.learners.trees.boosting.workspace import Workspace

N_ROWS = 64
Y = np.arange(N_ROWS) / N_ROWS


def _binned() -> Binned:
    """Return one column of two bins, without the kernels of binning: the study compiles those itself."""
    columns = new_columns(
        np.array([0]), np.array([-1]), np.array([2]), np.array([0, 0.5, np.inf]), np.zeros(3)
    )
    return Binned(1, columns, as_input([1 + (Y > 0.5)], np.uint8))


def _workspace() -> Workspace:
    config, binned = BoostingConfig(BoostingSettings(), sum_targets(Y, None, 0), 0, 0, False), _binned()
    rows = binned.weighted_rows(None, None)
    return config.new_workspace(binned, config.new_targets(Y, None, config.constant), rows, rows[:0], 1)


def _compile(part: Any, *arguments: Any) -> None:
    part.compile(tuple(map(numba.typeof, arguments)))


def search() -> None:
    w = _workspace()
    _compile(rounds._search, w.plan, w.search, w.tree, w.columns, w.shards, w.histograms, 0)
    _compile(rounds.add_shard, 0, w.search, w.shards, w.histograms, 0, w.histograms.parts[0], True)


def row_steps() -> None:
    w = _workspace()
    _compile(rounds.visit_blocks, w.plan, w.search, w.targets, w.shards, 0)
    _compile(rounds.split_shard, 0, w.tree.nodes[0], w.tree.sets[0], w.codes, w.shards, 0)
    _compile(rounds.add_leaves, w.tree.nodes, w.targets.scores[0], w.shards, 0)


def additive() -> None:
    from eout.learners.additive.steps import CellGrid, new_workspace, take_steps

    grid = CellGrid(_binned().codes, as_input([], np.int64), as_input([], np.int64))
    terms, floats = np.empty((0, 3), np.int64), np.empty(0)
    _compile(take_steps, grid, terms, *[floats] * 4, 0.0, 0.0, 0.0, 0, 0, new_workspace(1, 1))


def prediction() -> None:
    from eout.learners.trees.flat import NO_TREES
    from eout.learners.trees.predict.predictor import TreePredictor

    TreePredictor(NO_TREES, np.zeros(1)).scores(Y[:, None], Context(1))


def small_tree() -> None:
    from eout.learners.trees.cart.forest import ForestSettings, fit_forest

    fit_forest(_binned(), Y, ForestSettings(n_trees=1, bootstrap=False), Context(1))


# Boosting's kernel takes longest, and cannot be finished before its parts. The study compiles the first of
# those, so the others come first here; then the rest, in the order in which a study asks for them.
JOBS: tuple[Callable[[], None], ...] = search, row_steps, additive, prediction, small_tree


def _leave_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    for job in JOBS[int(sys.argv[1]) :: int(sys.argv[2])]:
        job()
    os._exit(0)
