"""The one worker that decides the splits. It plans with the kernel that boosts in memory.

Asking the other workers takes a millisecond or more, so each trip carries all that it can: the splits of
every leaf that may yet be chosen, the trees of several classes, and whatever orders need no answer.
"""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.distributed.boosting.holding import Layout
from eout.distributed.boosting.selection import select
from eout.distributed.boosting.shard import Answer, Apply, CountResiduals, Order, Shift, Split, Visit
from eout.learners.trees.boosting.planning import ASSESS, MEASURE, PARTITION, SEARCH, START
from eout.learners.trees.boosting.quantiles import SLACK, refit_leaves
from eout.learners.trees.boosting.rounds import boost
from eout.learners.trees.boosting.spin_pool import run_team
from eout.learners.trees.boosting.workspace import Grown, new_grown
from eout.learners.trees.grower import BEST_FIRST, GROWING_NODE, NEWEST_FIRST, OLDEST_FIRST

CALL_SECONDS = 1.0  # The client hears of finished rounds about this often.
CALL_NODES = 2**18
ALONE = Context(threads=1)

Ask = Callable[[Sequence[Order]], list[Answer]]


class Leader:
    def __init__(self, layout: Layout) -> None:
        self._recipe, self._n_rounds = layout.recipe, 0
        self._waiting: list[Order] = []  # To go with the next trip.
        self._losses: list[Array] = []
        self._benches = [_Bench(number, layout, self._waiting) for number in range(layout.n_benches)]

    def begin(self, ask: Ask, baseline: Array | None, weighted: bool) -> tuple[Array, Array]:
        """Add the baseline to all scores, or else the targets' quantile. Return it, and the summed losses."""
        quantile = self._recipe.quantile
        if baseline is None:  # As `np.quantile` has it.
            below, share = divmod(quantile * (self._recipe.n_rows - 1), 1)
            ((low, high),) = select(
                lambda ranges: ask([CountResiduals(None, ranges)])[0],
                1,
                lambda total: total * [quantile, quantile] if weighted else below + np.array([[0.5, 1.5]]),
            )
            baseline = np.array([low + (high - low) * share])
        self._waiting += [Shift(baseline), self._benches[0].visit(ASSESS)]
        self._trip(ask, [])
        return baseline, self._losses.pop()

    def grow(self, ask: Ask, most_rounds: int) -> Grown:
        """Grow at least one round."""
        n_outputs, work, end = self._recipe.n_outputs, self._benches[0].work, time.monotonic() + CALL_SECONDS
        most_rounds = max(1, min(most_rounds, CALL_NODES // (n_outputs * len(work.tree.nodes))))
        grown, n_trees = new_grown(most_rounds * n_outputs, work), 0
        while n_trees < len(grown.sizes) and (not n_trees or time.monotonic() < end):
            for first in range(0, n_outputs, len(self._benches)):
                growing = [
                    bench.grow(
                        self._n_rounds * n_outputs + output,
                        grown.between(n_trees + output, n_trees + output + 1),
                    )
                    for bench, output in zip(self._benches, range(first, n_outputs), strict=False)
                ]
                self._grow_together(ask, growing)
            if self._recipe.by_quantiles:
                self._refit(ask, self._benches[0], grown.values[n_trees])
            n_trees, self._n_rounds = n_trees + n_outputs, self._n_rounds + 1
            self._waiting.append(self._benches[0].visit(ASSESS))
        self._trip(ask, [])
        grown.losses[n_outputs - 1 : n_trees : n_outputs], self._losses = self._losses, []
        return grown.between(0, n_trees)

    def _trip(self, ask: Ask, orders: list[Order]) -> list[Answer]:
        waiting = self._waiting.copy()
        self._waiting.clear()
        answers = ask([*waiting, *orders])
        self._losses += [
            answer[0][:, 0]
            for order, answer in zip(waiting, answers, strict=False)
            if isinstance(order, Visit)
        ]
        return answers[len(waiting) :]

    def _grow_together(self, ask: Ask, trees: list[Generator[list[Order], list[Answer], None]]) -> None:
        asking = {tree: next(tree) for tree in trees}
        while asking:
            answers = iter(self._trip(ask, [order for orders in asking.values() for order in orders]))
            for tree, orders in list(asking.items()):
                try:
                    asking[tree] = tree.send([next(answers) for _ in orders])
                except StopIteration:
                    del asking[tree]

    def _refit(self, ask: Ask, bench: "_Bench", values: Array) -> None:
        tree, leaves, places = bench.work.tree, *bench.leaves()
        shares = self._recipe.quantile * np.array([1 - SLACK, 1 + SLACK])
        ends = select(
            lambda ranges: self._trip(ask, [CountResiduals(places, ranges)])[0],
            len(leaves),
            lambda totals: totals * shares,
        )
        tree.nodes["middle"][leaves] = ends[:, 0] / 2 + ends[:, 1] / 2
        refit_leaves(tree, bench.work.plan["learning_rate"], values)
        bench.apply(0)


class _Bench:
    """Plans one tree after another, and keeps track of the place that each node has on the workers."""

    def __init__(self, number: int, layout: Layout, waiting: list[Order]) -> None:
        self._number, self._recipe, self._waiting = number, layout.recipe, waiting
        recipe, no_rows = layout.recipe, as_input([], np.uint32)
        targets = recipe.new_targets(np.empty(0), None, np.zeros(recipe.n_outputs))
        self.work = recipe.new_work(layout.binned(), targets, no_rows, no_rows, 1)
        growth, settings = self.work.tree.growth, recipe.settings
        # A level at a time takes the fewest trips. It numbers the nodes otherwise, which only draws notice.
        if (
            growth["order"] == NEWEST_FIRST
            and settings.column_fraction == 1
            and not settings.random_thresholds
        ):
            growth["order"] = OLDEST_FIRST
        self._places, self._n_places = np.zeros(len(self.work.tree.nodes), np.int64), 1
        # For each leaf that was tried, its smaller child's histogram.
        self._ahead = np.empty((len(self._places), *self.work.histograms.parts.shape[1:]), np.int64)

    def visit(self, step: int) -> Visit:
        self.work.plan["step"] = step
        return Visit(self._number, self.work.plan.tobytes(), self.work.search.tobytes())

    def leaves(self) -> tuple[Array, Array]:
        tree = self.work.tree
        leaves = np.flatnonzero(tree.nodes["left"][: tree.growth["n_nodes"]] == 0)
        return leaves, self._places[leaves]

    def apply(self, output: int) -> None:
        (leaves, places), records = self.leaves(), np.zeros(self._n_places, GROWING_NODE)
        records["left"] = 1
        records["left"][places], records["value"][places] = 0, self.work.tree.nodes["value"][leaves]
        self._waiting.append(Apply(self._number, output, records.tobytes()))

    def grow(self, number: int, grown: Grown) -> Generator[list[Order], list[Answer], None]:
        """Grow a tree, yielding the orders for each trip that it needs."""
        plan, shards, histogram = self.work.plan, self.work.shards, self.work.histograms.parts[0]
        plan["first"], plan["last"], plan["tree"] = number, number + 1, number - 1
        plan["step"], plan["stop_after"] = START, SEARCH
        if self._plan_next(grown) == MEASURE:
            [(shards.sums[0], shards.sums[0, :, 1])] = yield [self.visit(MEASURE)]
            self._plan_next(grown)
        root = self._split(np.zeros(1, GROWING_NODE), [0], 1)
        (shards.sums[0], _), (histogram[None],) = yield [self.visit(plan["step"]), root]
        shards.root_sums[0], self._n_places = histogram[:, self.work.histograms.starts[1] - 1], 1

        tried: dict[int, int] = {}  # For a leaf, its first child's place.
        unsent: list[int] = []
        while self._plan_next(grown) == PARTITION:
            parent, needed = int(plan["parent"]), plan["small"] >= 0
            if parent not in tried and needed:
                leaves = [parent, *self._promising(tried)]
                tried |= {leaf: self._new_places() for leaf in leaves}
                [(found,)] = yield [self._order_splits(leaves + unsent, tried, len(leaves))]
                for leaf, each in zip(leaves, found, strict=True):
                    self._ahead[leaf] = each
                unsent = []
            elif parent not in tried:
                tried[parent] = self._new_places()
                unsent.append(parent)
            left = self.work.tree.nodes[parent]["left"]
            self._places[left], self._places[left + 1] = tried[parent], tried[parent] + 1
            if needed:
                histogram[:] = self._ahead[parent]
        if unsent:
            self._waiting.append(self._order_splits(unsent, tried, 0))
        if not self._recipe.by_quantiles:
            self.apply(number % self._recipe.n_outputs)

    def _plan_next(self, grown: Grown) -> int:
        run_team(boost, 1, self.work, grown, context=ALONE)
        return self.work.plan["step"]

    def _new_places(self) -> int:
        self._n_places += 2
        return self._n_places - 2

    def _promising(self, tried: dict[int, int]) -> list[int]:
        """Return the untried leaves whose children the tree is likely to search. Trying all would save few trips."""
        tree = self.work.tree
        growth, queued = tree.growth, tree.queue[: tree.growth["n_queued"]]
        if growth["order"] == BEST_FIRST:
            n_searches = (growth["max_nodes"] - growth["n_nodes"]) // 2 - 1
            queued = queued[np.argsort(-tree.nodes["gain"][queued])[: max(0, n_searches // 2)]]
        queued = queued[tree.nodes["depth"][queued] + 1 < growth["max_depth"]]
        return [leaf for leaf in queued.tolist() if leaf not in tried]

    def _order_splits(self, leaves: list[int], tried: dict[int, int], n_histograms: int) -> Split:
        splits = self.work.tree.nodes.take(leaves)
        n_left = splits["left_hessian"] & ((1 << self.work.search["count_bits"]) - 1)
        splits["parent"], splits["left"] = self._places[leaves], [tried[leaf] for leaf in leaves]
        splits["slot"] = splits["left"] + (2 * n_left > splits["count"])
        return self._split(splits, leaves, n_histograms)

    def _split(self, splits: Any, leaves: list[int], n_histograms: int) -> Split:
        sets, search = self.work.tree.sets.take(leaves, axis=0), self.work.search
        return Split(self._number, splits.tobytes(), sets.tobytes(), search.tobytes(), n_histograms)
