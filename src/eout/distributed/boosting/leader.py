"""The one worker that decides the splits. It plans with the kernel that boosts in memory.

Asking the other workers takes a millisecond or more, so each trip carries all that it can: the splits of
every leaf that may yet be chosen, the trees of several classes, and whatever commands need no answer.
"""

import time
from collections.abc import Callable, Generator, Sequence

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.distributed.boosting.selection import select
from eout.distributed.boosting.shard import (
    AddBaseline,
    Answer,
    Apply,
    Command,
    CountResiduals,
    SplitRows,
    Visit,
)
from eout.distributed.boosting.shard_set import SharedConfig
from eout.learners.trees.boosting.planning import ASSESS, MEASURE, PARTITION, SEARCH, START
from eout.learners.trees.boosting.quantiles import SLACK, refit_leaves
from eout.learners.trees.boosting.rounds import boost
from eout.learners.trees.boosting.spin_pool import run_spin_pool
from eout.learners.trees.boosting.workspace import GrownTrees, new_grown
from eout.learners.trees.grower import BEST_FIRST, GROWING_NODE, NEWEST_FIRST, OLDEST_FIRST

CALL_SECONDS = 1.0  # The client hears of finished rounds about this often.
CALL_NODES = 2**18
ALONE = Context(threads=1)

Ask = Callable[[Sequence[Command]], list[Answer]]


class Leader:
    """Grows the trees from the histograms that all workers add up."""

    def __init__(self, shared_config: SharedConfig) -> None:
        self._config, self._n_rounds = shared_config.config, 0
        self._waiting: list[Command] = []  # To go with the next trip.
        self._losses: list[Array] = []
        self._tree_slots = [
            _TreeSlot(number, shared_config, self._waiting) for number in range(shared_config.n_tree_slots)
        ]

    def begin(self, ask: Ask, baseline: Array | None, weighted: bool) -> tuple[Array, Array]:
        """Add the baseline to all scores, or else the targets' quantile. Return it, and the summed losses."""
        quantile = self._config.quantile
        if baseline is None:  # As `np.quantile` has it.
            below, share = divmod(quantile * (self._config.n_rows - 1), 1)
            ((low, high),) = select(
                lambda ranges: ask([CountResiduals(None, ranges)])[0],
                1,
                lambda total: total * [quantile, quantile] if weighted else below + np.array([[0.5, 1.5]]),
            )
            baseline = np.array([low + (high - low) * share])
        self._waiting += [AddBaseline(baseline), self._tree_slots[0].visit(ASSESS)]
        self._trip(ask, [])
        return baseline, self._losses.pop()

    def grow(self, ask: Ask, most_rounds: int) -> GrownTrees:
        """Grow at least one round."""
        n_outputs, workspace, end = (
            self._config.n_outputs,
            self._tree_slots[0].workspace,
            time.monotonic() + CALL_SECONDS,
        )
        most_rounds = max(1, min(most_rounds, CALL_NODES // (n_outputs * len(workspace.tree.nodes))))
        grown, n_trees = new_grown(most_rounds * n_outputs, workspace), 0
        while n_trees < len(grown.sizes) and (not n_trees or time.monotonic() < end):
            for first in range(0, n_outputs, len(self._tree_slots)):
                growing = [
                    tree_slot.grow(
                        self._n_rounds * n_outputs + output,
                        grown.between(n_trees + output, n_trees + output + 1),
                    )
                    for tree_slot, output in zip(self._tree_slots, range(first, n_outputs), strict=False)
                ]
                self._grow_together(ask, growing)
            if self._config.by_quantiles:
                self._refit(ask, self._tree_slots[0], grown.values[n_trees])
            n_trees, self._n_rounds = n_trees + n_outputs, self._n_rounds + 1
            self._waiting.append(self._tree_slots[0].visit(ASSESS))
        self._trip(ask, [])
        grown.losses[n_outputs - 1 : n_trees : n_outputs], self._losses = self._losses, []
        return grown.between(0, n_trees)

    def _trip(self, ask: Ask, commands: list[Command]) -> list[Answer]:
        waiting = self._waiting.copy()
        self._waiting.clear()
        answers = ask([*waiting, *commands])
        self._losses += [
            answer[0][:, 0]
            for command, answer in zip(waiting, answers, strict=False)
            if isinstance(command, Visit)
        ]
        return answers[len(waiting) :]

    def _grow_together(self, ask: Ask, trees: list[Generator[list[Command], list[Answer], None]]) -> None:
        asking = {tree: next(tree) for tree in trees}
        while asking:
            answers = iter(self._trip(ask, [command for commands in asking.values() for command in commands]))
            for tree, commands in list(asking.items()):
                try:
                    asking[tree] = tree.send([next(answers) for _ in commands])
                except StopIteration:
                    del asking[tree]

    def _refit(self, ask: Ask, tree_slot: "_TreeSlot", values: Array) -> None:
        tree, leaves, places = tree_slot.workspace.tree, *tree_slot.leaves()
        shares = self._config.quantile * np.array([1 - SLACK, 1 + SLACK])
        ends = select(
            lambda ranges: self._trip(ask, [CountResiduals(places, ranges)])[0],
            len(leaves),
            lambda totals: totals * shares,
        )
        tree.nodes["middle"][leaves] = ends[:, 0] / 2 + ends[:, 1] / 2
        refit_leaves(tree, tree_slot.workspace.plan["learning_rate"], values)
        tree_slot.apply(0)


class _TreeSlot:
    """Plans one tree after another, and keeps track of the place that each node has on the workers."""

    def __init__(self, number: int, shared_config: SharedConfig, waiting: list[Command]) -> None:
        self._number, self._config, self._waiting = number, shared_config.config, waiting
        config, no_rows = shared_config.config, as_input([], np.uint32)
        targets = config.new_targets(np.empty(0), None, np.zeros(config.n_outputs))
        self.workspace = config.new_workspace(shared_config.binned(), targets, no_rows, no_rows, 1)
        growth, settings = self.workspace.tree.growth, config.settings
        # A level at a time takes the fewest trips. It numbers the nodes otherwise, which only draws notice.
        if (
            growth["order"] == NEWEST_FIRST
            and settings.column_fraction == 1
            and not settings.random_thresholds
        ):
            growth["order"] = OLDEST_FIRST
        self._places, self._n_places = np.zeros(len(self.workspace.tree.nodes), np.int64), 1
        # For each leaf that was tried, its smaller child's histogram.
        self._ahead = np.empty((len(self._places), *self.workspace.histograms.parts.shape[1:]), np.int64)

    def visit(self, step: int) -> Visit:
        self.workspace.plan["step"] = step
        return Visit(self._number, self.workspace.plan.tobytes(), self.workspace.search.tobytes())

    def leaves(self) -> tuple[Array, Array]:
        tree = self.workspace.tree
        leaves = np.flatnonzero(tree.nodes["left"][: tree.growth["n_nodes"]] == 0)
        return leaves, self._places[leaves]

    def apply(self, output: int) -> None:
        (leaves, places), records = self.leaves(), np.zeros(self._n_places, GROWING_NODE)
        records["left"] = 1
        records["left"][places], records["value"][places] = 0, self.workspace.tree.nodes["value"][leaves]
        self._waiting.append(Apply(self._number, output, records.tobytes()))

    def grow(self, number: int, grown: GrownTrees) -> Generator[list[Command], list[Answer], None]:
        """Grow a tree, yielding the commands for each trip that it needs."""
        plan, shards, histogram = (
            self.workspace.plan,
            self.workspace.shards,
            self.workspace.histograms.parts[0],
        )
        plan["first"], plan["last"], plan["tree"] = number, number + 1, number - 1
        plan["step"], plan["stop_after"] = START, SEARCH
        if self._plan_next(grown) == MEASURE:
            [(shards.sums[0], shards.sums[0, :, 1])] = yield [self.visit(MEASURE)]
            self._plan_next(grown)
        root = self._split(np.zeros(1, GROWING_NODE), [0], 1)
        (shards.sums[0], _), (histogram[None],) = yield [self.visit(plan["step"]), root]
        shards.root_sums[0], self._n_places = histogram[:, self.workspace.histograms.starts[1] - 1], 1

        tried: dict[int, int] = {}  # For a leaf, its first child's place.
        unsent: list[int] = []
        while self._plan_next(grown) == PARTITION:
            parent, needed = int(plan["parent"]), plan["small"] >= 0
            if parent not in tried and needed:
                leaves = [parent, *self._promising(tried)]
                tried |= {leaf: self._new_places() for leaf in leaves}
                [(found,)] = yield [self._command_splits(leaves + unsent, tried, len(leaves))]
                for leaf, each in zip(leaves, found, strict=True):
                    self._ahead[leaf] = each
                unsent = []
            elif parent not in tried:
                tried[parent] = self._new_places()
                unsent.append(parent)
            left = self.workspace.tree.nodes[parent]["left"]
            self._places[left], self._places[left + 1] = tried[parent], tried[parent] + 1
            if needed:
                histogram[:] = self._ahead[parent]
        if unsent:
            self._waiting.append(self._command_splits(unsent, tried, 0))
        if not self._config.by_quantiles:
            self.apply(number % self._config.n_outputs)

    def _plan_next(self, grown: GrownTrees) -> int:
        run_spin_pool(boost, 1, self.workspace, grown, context=ALONE)
        return self.workspace.plan["step"]

    def _new_places(self) -> int:
        self._n_places += 2
        return self._n_places - 2

    def _promising(self, tried: dict[int, int]) -> list[int]:
        """Return the untried leaves whose children the tree is likely to search. Trying all would save few trips."""
        tree = self.workspace.tree
        growth, queued = tree.growth, tree.queue[: tree.growth["n_queued"]]
        if growth["order"] == BEST_FIRST:
            n_searches = (growth["max_nodes"] - growth["n_nodes"]) // 2 - 1
            queued = queued[np.argsort(-tree.nodes["gain"][queued])[: max(0, n_searches // 2)]]
        queued = queued[tree.nodes["depth"][queued] + 1 < growth["max_depth"]]
        return [leaf for leaf in queued.tolist() if leaf not in tried]

    def _command_splits(self, leaves: list[int], tried: dict[int, int], n_histograms: int) -> SplitRows:
        splits = self.workspace.tree.nodes.take(leaves)
        n_left = splits["left_hessian"] & ((1 << self.workspace.search["count_bits"]) - 1)
        splits["parent"], splits["left"] = self._places[leaves], [tried[leaf] for leaf in leaves]
        splits["slot"] = splits["left"] + (2 * n_left > splits["count"])
        return self._split(splits, leaves, n_histograms)

    def _split(self, splits: Array, leaves: list[int], n_histograms: int) -> SplitRows:
        sets, search = self.workspace.tree.sets.take(leaves, axis=0), self.workspace.search
        return SplitRows(self._number, splits.tobytes(), sets.tobytes(), search.tobytes(), n_histograms)
