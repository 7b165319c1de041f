"""Gradient boosting of histogram trees, a few rounds at a time."""

import itertools
import queue
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import map_tasks
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.boosting.config import BoostingConfig, BoostingSettings
from eout.learners.trees.boosting.crowding import Crowding
from eout.learners.trees.boosting.losses import sum_targets
from eout.learners.trees.boosting.planning import APPLY, ASSESS, REFIT, SEARCH, START
from eout.learners.trees.boosting.quantiles import find_quantiles, refit_leaves
from eout.learners.trees.boosting.rounds import boost
from eout.learners.trees.boosting.spin_pool import run_spin_pool
from eout.learners.trees.boosting.workspace import GrownTrees, Workspace, new_grown
from eout.learners.trees.flat import NO_TREES, Trees
from eout.learners.trees.predict.predictor import TreePredictor

# Costs are counted in histogram updates, of which a core does a few billion a second.
CALL_COST = 2 * 10**8
THREAD_COST = 8000  # The least share of a node's work that is worth a thread.
HAND_OFF_COST = 10**6
SHARED_SCORES = 10**5  # With this many, the threads also share the end of a round.
CALL_NODES = 2**18
LARGEST_VALUE = 1e150

_crowding = Crowding()


class BoostedRounds(ABC):
    """A boosted model that can go on growing.

    `losses[i]` holds the weighted mean training loss (0 unless tracked) and validation loss after i rounds.
    Squared error is not halved.
    """

    def __init__(
        self, config: BoostingConfig, n_features: int, baseline: Array, validation_weight: float
    ) -> None:
        self.config, self.n_features, self.n_outputs = config, n_features, config.n_outputs
        self.baseline, self.losses = baseline, np.empty((0, 2))
        self._total_weights = np.maximum([config.weight, validation_weight], 1e-300)
        self._parts: list[Trees] = []
        self._gains: list[Array] = []

    @property
    def n_rounds(self) -> int:
        return max(0, len(self.losses) - 1)

    @abstractmethod
    def grow(self, n_rounds: int, context: Context) -> None:
        """Add rounds. After `Stopped`, the finished rounds can be used, but no more can be added."""

    def predictor(self, n_rounds: int | None = None) -> TreePredictor:
        """Return the model after its first `n_rounds` rounds, or after all."""
        trees = Trees.join(self._parts)
        if n_rounds is not None and n_rounds < self.n_rounds:
            trees = Trees.join(trees.split([n_rounds * self.n_outputs]))
        return TreePredictor(trees, self.baseline)

    def gains(self, n_rounds: int | None = None) -> Array:
        """Return, for each feature, the summed gain of its splits in the first `n_rounds` rounds."""
        sizes = np.concatenate([NO_TREES.sizes, *(part.sizes for part in self._parts)])
        n_nodes = sizes[: None if n_rounds is None else n_rounds * self.n_outputs].sum()
        features = np.concatenate([NO_TREES.sizes, *(part.nodes["feature"] for part in self._parts)])
        gains = np.concatenate([[], *self._gains])
        return np.bincount(features[:n_nodes], gains[:n_nodes], self.n_features)

    def _keep(self, grown: GrownTrees) -> None:
        sizes = grown.sizes[:, 0]
        used = np.flatnonzero(np.arange(grown.nodes.shape[1]) < sizes[:, None])
        nodes, values = grown.nodes.take(used), grown.values.take(used)
        nodes["n_entries"] = is_leaf = nodes["left"] == 0
        if not np.abs(values[is_leaf]).max() < LARGEST_VALUE:
            raise InputError("Boosting diverged. Lower the learning rate, or scale the targets and weights.")
        sets = grown.sets[np.arange(grown.sets.shape[1]) < grown.sizes[:, 1:]]
        outputs = np.repeat(np.arange(len(sizes)) % self.n_outputs, (sizes + 1) // 2).astype(np.uint16)
        self._parts.append(Trees(sizes, nodes, sets, outputs, values[is_leaf]))
        self._gains.append(np.where(is_leaf, 0.0, values))
        losses = grown.losses[self.n_outputs - 1 :: self.n_outputs] / self._total_weights
        self.losses = np.concatenate([self.losses, losses])


class Booster(BoostedRounds):
    """Boosting on rows in memory.

    `y`, `weights` and `start` have a row for each binned row, of which `training` and `validation` pick
    some; none may be in both. For log loss, `y` holds codes below `n_classes`. `start` holds scores to
    boost from, which the predictor then leaves out; without it, boosting starts from the best constant.
    If `start` comes from earlier rounds with this seed, `rounds_before` keeps their random draws from recurring.
    """

    def __init__(
        self,
        binned: Binned,
        y: Array,
        settings: BoostingSettings,
        *,
        n_classes: int = 0,
        weights: Array | None = None,
        training: Array | None = None,
        validation: Array | None = None,
        start: Array | None = None,
        seed: int = 0,
        rounds_before: int = 0,
        track_training_loss: bool = False,
    ) -> None:
        self.binned, self._training = binned, binned.weighted_rows(training, weights)
        self._validation = binned.weighted_rows(np.empty(0) if validation is None else validation, weights)
        own_y = y if training is None and weights is None else y[self._training]
        own_weights = None if weights is None else weights[self._training]
        sums = sum_targets(own_y, own_weights, max(2, n_classes) if settings.loss == "log_loss" else 0)
        config = BoostingConfig(settings, sums, seed, rounds_before, track_training_loss)
        baseline = config.constant if start is None else np.zeros(config.n_outputs)
        if config.by_quantiles and start is None:
            method: Any = "linear" if weights is None else "inverted_cdf"
            baseline = np.array([np.quantile(own_y, config.quantile, weights=own_weights, method=method)])
        held = len(self._validation) if weights is None else weights[self._validation].sum()
        super().__init__(config, binned.n_features, baseline, held)
        self._targets = config.new_targets(
            y, weights, baseline if start is None else start.reshape(len(y), -1)
        )
        self.scores = self._targets.scores  # Up to date for the rows in use.
        self._workspaces_by_size: dict[int, list[Workspace]] = {}

    def grow(self, n_rounds: int, context: Context) -> None:
        if not len(self.losses):
            size = self._share_work(_crowding.allows(context.threads))[2]
            (workspace,) = self._workspaces(1, size)
            grown = new_grown(1, workspace)
            self._run(workspace, grown, -1, 0, context, resume=APPLY)
            self.losses = grown.losses / self._total_weights
        last_round = self.n_rounds + n_rounds
        while self.n_rounds < last_round:
            tree_cost, by_class, size = self._share_work(threads := _crowding.allows(context.threads))
            workspaces = self._workspaces(threads if by_class else 1, size)
            call_cost = CALL_COST // 8 if _crowding.is_trying(size) else CALL_COST * size
            call_trees = max(1, min(call_cost // tree_cost, CALL_NODES // len(workspaces[0].tree.nodes)))
            batch = min(last_round - self.n_rounds, max(1, call_trees // self.n_outputs))
            grown = new_grown(batch * self.n_outputs, workspaces[0])
            first = self.n_rounds * self.n_outputs
            if by_class:
                self._grow_by_class(workspaces, grown, first, call_trees, context)
            elif self.config.by_quantiles:
                self._grow_and_refit(workspaces[0], grown, first, context)
            else:
                for start in range(0, len(grown.sizes), call_trees):
                    part = grown.between(start, start + call_trees)
                    self._run(workspaces[0], part, first + start, first + start + len(part.sizes), context)
            self._keep(grown)

    def _share_work(self, threads: int) -> tuple[int, bool, int]:
        """Return a tree's cost, whether each thread should take whole trees, and else how many share one."""
        n_rows, settings = len(self._training), self.config.settings
        n_nodes = min(2 * (settings.max_leaves or n_rows), n_rows // settings.min_leaf_rows + 1)
        cost = 3 * n_rows * (len(self.binned.codes) + 10) + n_nodes * int(self.binned.columns.offsets[-1])
        # Whole trees are the cheapest thing to share, if they divide evenly and outweigh a hand-off.
        even = self.n_outputs >= 4 * threads or self.n_outputs % threads == 0
        if threads > 1 and even and cost * self.n_outputs >= threads * HAND_OFF_COST:
            return cost, True, 1
        return cost, False, max(1, min(threads, cost // (n_nodes * THREAD_COST)))

    def _workspaces(self, count: int, size: int) -> list[Workspace]:
        workspaces = self._workspaces_by_size.setdefault(size, [])
        rows = self.binned, self._targets, self._training, self._validation
        workspaces += [self.config.new_workspace(*rows, size) for _ in range(count - len(workspaces))]
        return workspaces[:count]

    def _run(
        self,
        workspace: Workspace,
        grown: GrownTrees,
        first: int,
        last: int,
        context: Context,
        *,
        resume: int = START,
        stop_after: int = ASSESS,
    ) -> None:
        """Grow trees `first` up to `last`, or go on with the first as if it had just done the step `resume`."""
        plan = workspace.plan
        plan["first"], plan["last"], plan["tree"] = first, last, first - (resume == START)
        plan["step"], plan["stop_after"] = resume, stop_after
        with _crowding.watching(size := len(workspace.shards.blocks)):
            run_spin_pool(boost, size, workspace, grown, context=context)

    def _grow_and_refit(self, workspace: Workspace, grown: GrownTrees, first: int, context: Context) -> None:
        scratch = np.empty(2 * len(self._training))
        for place in range(len(grown.sizes)):
            part, tree = grown.between(place, place + 1), first + place
            self._run(workspace, part, tree, tree + 1, context, stop_after=SEARCH)
            find_quantiles(workspace.tree, workspace.targets, workspace.shards, scratch)
            refit_leaves(workspace.tree, workspace.plan["learning_rate"], part.values[0])
            self._run(workspace, part, tree, tree + 1, context, resume=REFIT)

    def _grow_by_class(
        self, workspaces: list[Workspace], grown: GrownTrees, first: int, call_trees: int, context: Context
    ) -> None:
        idle: queue.SimpleQueue[Workspace] = queue.SimpleQueue()
        for workspace in workspaces:
            idle.put(workspace)
        # Runs of trees shorten towards the end of a round, so that the threads finish together.
        ends = [0]
        while n_left := self.n_outputs - ends[-1]:
            ends.append(ends[-1] + max(1, min(call_trees, n_left // (2 * len(workspaces)))))
        is_large = self.n_outputs * len(self._training) >= SHARED_SCORES
        (shared,) = self._workspaces(1, len(workspaces) if is_large else 1)

        def grow_some(run: tuple[int, int]) -> None:
            start, stop = run
            workspace = idle.get()
            try:
                self._run(
                    workspace,
                    grown.between(start, stop),
                    first + start,
                    first + stop,
                    context,
                    stop_after=APPLY,
                )
            finally:
                idle.put(workspace)

        for end in range(self.n_outputs, len(grown.sizes) + 1, self.n_outputs):
            map_tasks(grow_some, itertools.pairwise(end - self.n_outputs + each for each in ends), context)
            self._run(
                shared, grown.between(end - 1, end), first + end - 1, first + end, context, resume=APPLY
            )
