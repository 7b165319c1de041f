"""What a boosting fit follows, wherever its rows are."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.errors import InputError
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.boosting.gains import SEARCH_RULES
from eout.learners.trees.boosting.losses import (
    ABSOLUTE,
    LOSSES,
    POISSON,
    QUANTILE,
    SOFTMAX,
    TWEEDIE,
    BoostingTargets,
    TargetSums,
    best_constant,
    least_l2,
)
from eout.learners.trees.boosting.workspace import PLAN, Workspace, bin_starts, new_histograms, new_shards
from eout.learners.trees.flat import MAX_OUTPUTS
from eout.learners.trees.grower import GrowingTree, new_tree

HISTOGRAM_BYTES = 2**28  # Beyond this, waiting leaves give up their histograms and children add up their own.


@dataclass(frozen=True)
class BoostingSettings:
    loss: str = "squared_error"  # Or log_loss, absolute_error, quantile, poisson, gamma, tweedie.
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


class BoostingConfig:
    """The settings, as kernels take them, for training targets with these sums."""

    def __init__(
        self,
        settings: BoostingSettings,
        sums: TargetSums,
        seed: int,
        rounds_before: int,
        track_training_loss: bool,
    ) -> None:
        self.settings, self.n_rows, self.weight = settings, int(sums.counts.sum()), sums.weights.sum()
        self.n_outputs = len(sums.counts) if len(sums.counts) > 2 else 1
        if self.n_outputs > MAX_OUTPUTS:
            raise InputError(f"Trees take at most {MAX_OUTPUTS:,} classes.")
        if not self.n_rows:
            raise InputError("No training row has any weight.")
        self.loss = SOFTMAX if self.n_outputs > 1 else LOSSES[settings.loss]
        self.quantile = float(settings.quantile) if self.loss == QUANTILE else 0.5
        self.by_quantiles = self.loss in (ABSOLUTE, QUANTILE)
        self.constant = best_constant(self.loss, sums)
        # Tiny weights or counts make tiny Hessians, which are no reason to stop.
        hessian_unit = min(1.0, self.weight / self.n_rows)
        hessian_unit *= np.exp(min(0.0, self.constant[0])) if self.loss in (POISSON, TWEEDIE) else 1.0

        self.plan = plan = np.zeros(1, PLAN)
        for name in "learning_rate", "category_penalty", "max_interacting", "row_fraction", "column_fraction":
            plan[name] = getattr(settings, name)
        plan["l2"] = max(settings.l2, least_l2(self.loss, sums))
        plan["min_hessian"] = settings.min_hessian * hessian_unit
        plan["category_smoothing"] = settings.category_smoothing * hessian_unit
        plan["seed"], plan["tracks_training_loss"] = seed % 2**63, track_training_loss
        plan["trees_before"], plan["n_rows"] = rounds_before * self.n_outputs, self.n_rows

    def new_targets(self, y: Array, weights: Array | None, start: Array) -> BoostingTargets:
        """`start` holds a score for each output, or such a row for each row."""
        classifies, scores = self.settings.loss == "log_loss", np.empty((self.n_outputs, len(y)))
        scores.T[:] = start
        return BoostingTargets(
            self.loss,
            self.quantile,
            y=as_input([] if classifies else y),
            labels=as_input(y if classifies else [], np.uint16),
            weights=as_input([] if weights is None else weights),
            scores=scores,
            normalisers=np.empty(len(y) if self.loss == SOFTMAX else 0),
        )

    def new_tree(self, binned: Binned) -> GrowingTree:
        settings = self.settings
        limits = settings.max_leaves, settings.max_depth, 2, settings.min_leaf_rows
        return new_tree(self.n_rows, *limits, binned.per_column(settings.monotonic))

    def new_workspace(
        self, binned: Binned, targets: BoostingTargets, training: Array, validation: Array, size: int
    ) -> Workspace:
        """Return the memory for `size` threads. Without training rows, it plans for rows that are elsewhere."""
        settings, tree, plan = self.settings, self.new_tree(binned), self.plan.copy()[0]
        search = np.zeros(1, SEARCH_RULES)[0]
        search["count_bits"], search["min_leaf"] = self.n_rows.bit_length(), tree.growth["min_leaf"]
        search["bounded"], search["random_thresholds"] = tree.monotonic.any(), settings.random_thresholds
        search["min_category_rows"] = max(1, settings.min_category_rows)
        interactions = np.zeros((len(settings.interactions), binned.n_features), np.int8)
        for members, features in zip(interactions, settings.interactions, strict=True):
            members[list(features)] = 1
        width, n_slots = bin_starts(binned.columns)[-1], len(tree.queue) + 1
        if len(training):
            n_slots = max(2, min(n_slots, HISTOGRAM_BYTES // (16 * width)))
            # With fewer rows, merging the shards' histograms costs more than sharing the work by columns.
            plan["shared_by_rows"] = max(500, width // 4) if size > 1 else self.n_rows + 1
        plan["elsewhere"] = not len(training)
        shards = new_shards(binned.n_rows, training, validation, len(tree.nodes), size)
        histograms = new_histograms(binned, binned.per_column(interactions), n_slots, size)
        return Workspace(plan, search, tree, binned.columns, binned.codes, targets, shards, histograms)
