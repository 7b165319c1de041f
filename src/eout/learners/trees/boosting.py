"""Gradient boosting of histogram trees, a few rounds at a time."""

import itertools
import queue
from dataclasses import dataclass
from typing import Literal

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import map_tasks
from eout.learners.trees.binning import Binned
from eout.learners.trees.flat import MAX_OUTPUTS, NO_TREES, Trees
from eout.learners.trees.gains import SEARCH_RULES
from eout.learners.trees.grower import new_tree
from eout.learners.trees.losses import (
    ABSOLUTE,
    LOSSES,
    POISSON,
    QUANTILE,
    SOFTMAX,
    Targets,
    best_constant,
    least_l2,
)
from eout.learners.trees.planning import APPLY, ASSESS, REFIT, SEARCH, START
from eout.learners.trees.predictor import TreePredictor
from eout.learners.trees.quantiles import refit_leaves
from eout.learners.trees.rounds import boost
from eout.learners.trees.team import run_team
from eout.learners.trees.workspace import PLAN, Grown, Work, new_grown, new_histograms, new_shards

# Costs are counted in histogram updates, of which a core does a few billion a second.
CALL_COST = 2 * 10**8
MEMBER_COST = 8000  # The least share of a node's work that is worth a thread.
HAND_OFF_COST = 10**6
SHARED_SCORES = 10**5  # With this many, the threads also share the end of a round.
CALL_NODES = 2**18
LARGEST_VALUE = 1e150


@dataclass(frozen=True)
class BoostingSettings:
    loss: str = "squared_error"  # Or log_loss, absolute_error, quantile, poisson, gamma.
    quantile: float = 0.5
    learning_rate: float = 0.1
    max_leaves: int | None = 31
    max_depth: int | None = None
    min_leaf_rows: int = 20
    min_hessian: float = 1e-3
    l2: float = 0.0
    row_fraction: float = 1.0  # Drawn for each tree.
    column_fraction: float = 1.0  # Drawn for each node.
    random_thresholds: bool = False  # Try one threshold for each column of numbers.
    category_smoothing: float = 10.0  # Added to a level's Hessian when levels are put in order.
    category_penalty: float = 0.6  # Taken off a split's gain for each level, in units of the noise.
    min_category_rows: int = 10  # Levels with fewer rows in a node stay together.
    monotonic: tuple[int, ...] | None = None  # For each feature, 1, 0 or -1.
    max_interacting: Literal[0, 1, 2] = 0  # The most features in one branch; 0 is any number.
    interactions: tuple[tuple[int, ...], ...] = ()  # A branch may only use features of one of these sets.


class Booster:
    """A boosted model that can go on growing.

    `y`, `weights` and `start` have a row for each binned row, of which `training` and `validation` pick
    some; none may be in both. For log loss, `y` holds codes below `n_classes`. `start` holds scores to
    boost from, which the predictor then leaves out; without it, boosting starts from the best constant.
    If `start` comes from earlier rounds with this seed, `rounds_before` keeps their random draws from recurring.

    `losses[i]` holds the weighted mean training loss (0 unless tracked) and validation loss after i rounds,
    and `validation_losses` the latter from the first round on. Squared error is not halved.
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
        self.binned, self.settings = binned, settings
        self.n_outputs = n_classes if settings.loss == "log_loss" and n_classes > 2 else 1
        if self.n_outputs > MAX_OUTPUTS:
            raise InputError(f"Trees take at most {MAX_OUTPUTS:,} classes.")
        self._training = binned.weighted_rows(training, weights)
        self._validation = binned.weighted_rows(np.empty(0) if validation is None else validation, weights)
        if not len(self._training):
            raise InputError("No training row has any weight.")
        loss = SOFTMAX if self.n_outputs > 1 else LOSSES[settings.loss]
        quantile = float(settings.quantile) if loss == QUANTILE else 0.5
        classifies = settings.loss == "log_loss"
        numbers, labels = as_input([] if classifies else y), as_input(y if classifies else [], np.uint16)
        y, own_weights = (
            labels if classifies else numbers,
            None if weights is None else weights[self._training],
        )
        own_y = y if training is None and weights is None else y[self._training]
        constant = best_constant(loss, quantile, own_y, own_weights, self.n_outputs)
        self.baseline = constant if start is None else np.zeros(self.n_outputs)
        self.scores = np.empty((self.n_outputs, binned.n_rows))  # Up to date for the rows in use.
        self.scores.T[:] = constant if start is None else start.reshape(binned.n_rows, -1)
        normalisers = np.empty(binned.n_rows if loss == SOFTMAX else 0)
        self._targets = Targets(
            loss,
            quantile,
            numbers,
            labels,
            as_input([] if weights is None else weights),
            self.scores,
            normalisers,
        )
        rows = self._training, self._validation
        self._total_weights = np.array(
            [len(part) if weights is None else weights[part].sum() for part in rows]
        )
        # Tiny weights or counts make tiny Hessians, which are no reason to stop.
        hessian_unit = min(1.0, self._total_weights[0] / len(self._training))
        hessian_unit *= np.exp(min(0.0, constant[0])) if loss == POISSON else 1.0

        self._plan = np.zeros(1, PLAN)
        for name in "learning_rate", "category_penalty", "max_interacting", "row_fraction", "column_fraction":
            self._plan[name] = getattr(settings, name)
        self._plan["l2"] = max(settings.l2, least_l2(loss, own_y, own_weights))
        self._plan["min_hessian"] = settings.min_hessian * hessian_unit
        self._plan["category_smoothing"] = settings.category_smoothing * hessian_unit
        self._plan["seed"], self._plan["tracks_training_loss"] = seed % 2**63, track_training_loss
        self._plan["trees_before"] = rounds_before * self.n_outputs
        self._works: dict[int, list[Work]] = {}
        self._parts: list[Trees] = []
        self._gains: list[Array] = []
        self.losses = np.empty((0, 2))

    @property
    def n_rounds(self) -> int:
        return max(0, len(self.losses) - 1)

    @property
    def validation_losses(self) -> Array:
        return self.losses[1:, 1]

    def grow(self, n_rounds: int, context: Context) -> None:
        """Add rounds. After `Stopped`, the finished rounds can be used, but no more can be added."""
        tree_cost, by_class, size = self._share_work(context.threads)
        works = self._workspaces(context.threads if by_class else 1, size)
        room = len(works[0].tree.nodes)
        has_categories = bool(self.binned.columns.first_codes.max() >= 0)
        call_trees = max(1, min(CALL_COST * size // tree_cost, CALL_NODES // room))
        if not len(self.losses):
            grown = new_grown(1, room, has_categories)
            self._run(works[0], grown, -1, 0, context, resume=APPLY)
            self.losses = grown.losses / np.maximum(self._total_weights, 1e-300)
        last_round = self.n_rounds + n_rounds
        while self.n_rounds < last_round:
            batch = min(last_round - self.n_rounds, max(1, call_trees // self.n_outputs))
            grown = new_grown(batch * self.n_outputs, room, has_categories)
            first = self.n_rounds * self.n_outputs
            if by_class:
                self._grow_by_class(works, grown, first, call_trees, context)
            elif self._targets.loss in (ABSOLUTE, QUANTILE):
                self._grow_and_refit(works[0], grown, first, context)
            else:
                for start in range(0, len(grown.sizes), call_trees):
                    part = _rows_of(grown, start, start + call_trees)
                    self._run(works[0], part, first + start, first + start + len(part.sizes), context)
            self._keep(grown)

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
        return np.bincount(features[:n_nodes], gains[:n_nodes], self.binned.n_features)

    def _share_work(self, threads: int) -> tuple[int, bool, int]:
        """Return a tree's cost, whether each thread should take whole trees, and else how many share one."""
        n_rows, settings = len(self._training), self.settings
        n_nodes = min(2 * (settings.max_leaves or n_rows), n_rows // settings.min_leaf_rows + 1)
        cost = 3 * n_rows * (len(self.binned.codes) + 10) + n_nodes * int(self.binned.columns.offsets[-1])
        # Whole trees are the cheapest thing to share, if they divide evenly and outweigh a hand-off.
        even = self.n_outputs >= 4 * threads or self.n_outputs % threads == 0
        if threads > 1 and even and cost * self.n_outputs >= threads * HAND_OFF_COST:
            return cost, True, 1
        return cost, False, max(1, min(threads, cost // (n_nodes * MEMBER_COST)))

    def _workspaces(self, count: int, size: int) -> list[Work]:
        works = self._works.setdefault(size, [])
        works += [self._new_work(size) for _ in range(count - len(works))]
        return works[:count]

    def _new_work(self, size: int) -> Work:
        binned, settings, n_rows = self.binned, self.settings, len(self._training)
        monotonic = binned.per_column(settings.monotonic)
        tree = new_tree(n_rows, settings.max_leaves, settings.max_depth, 2, settings.min_leaf_rows, monotonic)
        search = np.zeros(1, SEARCH_RULES)[0]
        search["count_bits"], search["min_leaf"] = n_rows.bit_length(), tree.growth["min_leaf"]
        search["bounded"], search["random_thresholds"] = monotonic.any(), settings.random_thresholds
        search["min_category_rows"] = max(1, settings.min_category_rows)
        interactions = np.zeros((len(settings.interactions), binned.n_features), np.int8)
        for members, features in zip(interactions, settings.interactions, strict=True):
            members[list(features)] = 1
        shards = new_shards(binned.n_rows, self._training, self._validation, len(tree.nodes), size)
        histograms = new_histograms(binned, binned.per_column(interactions), len(tree.queue), size)
        plan = self._plan.copy()[0]
        # With fewer rows, merging the shards' histograms costs more than sharing the work by columns.
        plan["shared_by_rows"] = max(500, histograms.starts[-1] // 4) if size > 1 else n_rows + 1
        return Work(plan, search, tree, binned.columns, binned.codes, self._targets, shards, histograms)

    def _run(
        self,
        work: Work,
        grown: Grown,
        first: int,
        last: int,
        context: Context,
        *,
        resume: int = START,
        stop_after: int = ASSESS,
    ) -> None:
        """Grow trees `first` up to `last`, or go on with the first as if it had just done the step `resume`."""
        plan = work.plan
        plan["first"], plan["last"], plan["tree"] = first, last, first - (resume == START)
        plan["step"], plan["stop_after"] = resume, stop_after
        run_team(boost, len(work.shards.blocks), work, grown, context=context)

    def _grow_and_refit(self, work: Work, grown: Grown, first: int, context: Context) -> None:
        scratch = np.empty(2 * len(self._training))
        for place in range(len(grown.sizes)):
            part, tree = _rows_of(grown, place, place + 1), first + place
            self._run(work, part, tree, tree + 1, context, stop_after=SEARCH)
            refit_leaves(
                work.tree, work.targets, work.shards, scratch, work.plan["learning_rate"], part.values[0]
            )
            self._run(work, part, tree, tree + 1, context, resume=REFIT)

    def _grow_by_class(
        self, works: list[Work], grown: Grown, first: int, call_trees: int, context: Context
    ) -> None:
        idle: queue.SimpleQueue[Work] = queue.SimpleQueue()
        for work in works:
            idle.put(work)
        # Runs of trees shorten towards the end of a round, so that the threads finish together.
        ends = [0]
        while n_left := self.n_outputs - ends[-1]:
            ends.append(ends[-1] + max(1, min(call_trees, n_left // (2 * len(works)))))
        is_large = self.n_outputs * len(self._training) >= SHARED_SCORES
        (team,) = self._workspaces(1, len(works) if is_large else 1)

        def grow_some(run: tuple[int, int]) -> None:
            start, stop = run
            work = idle.get()
            try:
                self._run(
                    work, _rows_of(grown, start, stop), first + start, first + stop, context, stop_after=APPLY
                )
            finally:
                idle.put(work)

        for end in range(self.n_outputs, len(grown.sizes) + 1, self.n_outputs):
            map_tasks(grow_some, itertools.pairwise(end - self.n_outputs + each for each in ends), context)
            self._run(
                team, _rows_of(grown, end - 1, end), first + end - 1, first + end, context, resume=APPLY
            )

    def _keep(self, grown: Grown) -> None:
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
        losses = grown.losses[self.n_outputs - 1 :: self.n_outputs] / np.maximum(self._total_weights, 1e-300)
        self.losses = np.concatenate([self.losses, losses])


def _rows_of(grown: Grown, start: int, stop: int) -> Grown:
    return Grown(*(array[start:stop] for array in grown))
