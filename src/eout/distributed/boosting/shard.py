"""Some binned rows on a worker, and the commands that the leader sends to all of them.

A command's answer is a tuple of arrays. It starts `blank`, each shard adds to it, and answers `merge`.
The leader tries splits before it knows whether the tree will use them, so shards number their
nodes by *place*, in the order of trying. Each of the trees that grow together has a *tree slot*.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry
from eout.distributed.boosting.selection import BUCKETS, count_residuals
from eout.learners.trees.boosting.gains import SEARCH_RULES, SearchRules
from eout.learners.trees.boosting.losses import BLOCK_ROWS, BoostingTargets
from eout.learners.trees.boosting.rounds import add_leaves, add_shard, split_shard, visit_blocks
from eout.learners.trees.boosting.workspace import PLAN, Histograms, Plan, Shards
from eout.learners.trees.grower import GROWING_NODE

Answer = tuple[Array, ...]


class Shard(NamedTuple):
    """Consecutive binned rows, with their targets and scores."""

    rows_before: int  # Training rows, in all earlier shards.
    codes: Array
    targets: BoostingTargets
    tree_slots: list[Shards]
    histograms: Histograms

    def visit(self, tree_slot: int, plan: bytes, search: bytes) -> Array:
        """Do a step of the plan, and return what each block of rows found."""
        own_plan, shards = _records(plan, PLAN)[0], self.tree_slots[tree_slot]
        own_plan["rows_before"] = self.rows_before
        shards.sums.fill(0)
        _visit(own_plan, _records(search, SEARCH_RULES)[0], self.targets, shards)
        return shards.sums[: max(len(shards.training), len(shards.validation)) // BLOCK_ROWS + 1]


class Command(ABC):
    """Records travel as bytes, which pickle many times faster."""

    merge: ClassVar[tuple[np.ufunc, ...]] = (np.add,)
    n_histograms = 0

    def blank(self, histograms: Array) -> Answer:
        return ()

    @abstractmethod
    def do(self, shard: Shard, answer: Answer) -> None: ...


@dataclass
class AddBaseline(Command):
    """Add a constant to each output's scores."""

    constants: Array

    def do(self, shard: Shard, answer: Answer) -> None:
        shard.targets.scores.T[:] += self.constants


@dataclass
class Visit(Command):
    """Measure the derivatives, put them in a root, or end a round. Answer with sums and the largest values."""

    tree_slot: int
    plan: bytes
    search: bytes
    merge = np.add, np.maximum

    def blank(self, histograms: Array) -> Answer:
        return np.zeros((2, 3)), np.zeros(2)

    def do(self, shard: Shard, answer: Answer) -> None:
        found, (sums, largest) = shard.visit(self.tree_slot, self.plan, self.search), answer
        sums += found.sum(axis=0)
        np.maximum(largest, found[:, :, 1].max(axis=0), out=largest)


@dataclass
class SplitRows(Command):
    """Move the rows at each split's `parent` place to the places from `left` on, if that is not 0.

    Answer with the histograms of the places that the first `n_histograms` splits give as their `slot`.
    """

    tree_slot: int
    splits: bytes
    sets: bytes
    search: bytes
    n_histograms: int

    def blank(self, histograms: Array) -> Answer:
        return (histograms,)

    def do(self, shard: Shard, answer: Answer) -> None:
        splits, search = _records(self.splits, GROWING_NODE), _records(self.search, SEARCH_RULES)[0]
        sets = _records(self.sets, np.dtype(np.int64)).reshape(len(splits), -1)
        _split(splits, sets, search, shard.codes, shard.tree_slots[self.tree_slot], shard.histograms, *answer)


@dataclass
class Apply(Command):
    """Add the `value` of each place whose `left` is 0 to its rows' scores."""

    tree_slot: int
    output: int
    places: bytes

    def do(self, shard: Shard, answer: Answer) -> None:
        _apply(
            _records(self.places, GROWING_NODE),
            shard.targets.scores[self.output],
            shard.tree_slots[self.tree_slot],
        )


@dataclass
class CountResiduals(Command):
    """Take a pass of `select` over the residuals at these places, or else over those of all training rows."""

    places: Array | None
    ranges: Array
    merge = np.add, np.maximum

    def blank(self, histograms: Array) -> Answer:
        shape = len(self.ranges), 2, BUCKETS
        return np.zeros(shape), np.zeros((*shape, 2), np.uint64)

    def do(self, shard: Shard, answer: Answer) -> None:
        shards = shard.tree_slots[0]
        if self.places is None:
            rows, spans = shards.training.copy(), np.array([[0, len(shards.training)]])
        else:
            rows, spans = shards.order, shards.spans[0, self.places]
        count_residuals(rows, spans, shard.targets, self.ranges.copy(), *answer)


def _records(given: bytes, dtype: np.dtype[Any]) -> Any:
    return np.frombuffer(bytearray(given), dtype)


@kernel_entry
def _visit(plan: Plan, search: SearchRules, targets: BoostingTargets, shards: Shards) -> None:
    visit_blocks(plan, search, targets, shards, 0)


@kernel_entry
def _split(
    splits: Array,
    sets: Array,
    search: SearchRules,
    codes: Array,
    shards: Shards,
    histograms: Histograms,
    totals: Array,
) -> None:
    for i in range(len(splits)):
        if splits[i].left:
            split_shard(splits[i].parent, splits[i], sets[i], codes, shards, 0)
        if i < len(totals):
            add_shard(splits[i].slot, search, shards, histograms, 0, totals[i], False)


@kernel_entry
def _apply(places: Array, scores: Array, shards: Shards) -> None:
    add_leaves(places, scores, shards, 0)
