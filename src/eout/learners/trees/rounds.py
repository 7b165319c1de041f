"""Rounds of boosting inside one kernel, shared by a team of threads.

Each task owns a shard of the rows, and some groups of columns. The leader plans a step, all do their
task of it, and the leader plans the next.
"""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.learners.trees.binning import Columns
from eout.learners.trees.compiling import kernel_entry, kernel_part
from eout.learners.trees.grower import Tree, draw, draw_fraction, may_split, partition
from eout.learners.trees.histograms import add_rows, move_bins, search_column, total_bins
from eout.learners.trees.losses import (
    BLOCK_ROWS,
    SOFTMAX,
    Targets,
    total_loss,
    write_derivatives,
    write_normalisers,
)
from eout.learners.trees.planning import APPLY, ASSESS, DERIVE, PARTITION, SEARCH, STOP, plan_next
from eout.learners.trees.team import DISMISSED, FINISHED, TURN, announce, claim, finish, join, wait_for
from eout.learners.trees.vectors import item
from eout.learners.trees.workspace import Grown, Histograms, Shards, Work

CACHED_ROWS = 4096  # So many rows stay in cache while one group of columns after another reads them.


@kernel_entry
def boost(board: Array, work: Work, grown: Grown) -> None:
    """Take part in what `work.plan` asks for."""
    plan, size = work.plan, len(work.shards.blocks)
    member, turn = join(board), 0
    while True:
        if member:
            turn = wait_for(board, TURN, turn + 1)
        elif wait_for(board, FINISHED, turn * size) == DISMISSED:
            return
        else:
            plan.step = plan_next(
                plan, work.search, work.tree, work.columns, work.targets, work.shards, work.histograms, grown
            )
            turn = DISMISSED if plan.step == STOP else turn + 1
            announce(board, turn)
        if turn == DISMISSED:
            return
        for task in range(member, member + size):
            task -= size if task >= size else 0
            if not claim(board, task, turn):
                continue
            if plan.step == SEARCH:
                _search(plan, work.search, work.tree, work.columns, work.shards, work.histograms, task)
            elif plan.step in (DERIVE, ASSESS):
                _visit_blocks(plan, work.targets, work.shards, task)
            elif plan.step == APPLY:
                _apply(plan, work.tree, work.targets, work.shards, task)
            else:
                _move_rows(plan, work.search, work.tree, work.codes, work.shards, task)
                if plan.by_rows:
                    _add_shard(plan.small, work.columns, work.shards, work.histograms, task)
            finish(board)


@kernel_part(inline=True)
def _share(n_rows: int, task: int, size: int) -> tuple[int, int]:
    """Return the rows of a task, in whole blocks."""
    n_blocks = (n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    return min(n_rows, n_blocks * task // size * BLOCK_ROWS), min(
        n_rows, n_blocks * (task + 1) // size * BLOCK_ROWS
    )


@kernel_part()
def _visit_blocks(plan: Any, targets: Targets, shards: Shards, task: int) -> None:
    scratch = shards.blocks[task]
    for validating in range(1 + (plan.step == ASSESS)):
        rows = shards.validation if validating else shards.training
        start, stop = _share(len(rows), task, len(shards.blocks))
        for first in range(start, stop, BLOCK_ROWS):
            block, sums = rows[first : first + BLOCK_ROWS], shards.sums[first // BLOCK_ROWS]
            if plan.step == DERIVE:
                write_derivatives(
                    targets, plan.tree % len(targets.scores), block, scratch, shards.float_pairs, sums
                )
                continue
            if targets.loss == SOFTMAX:
                write_normalisers(targets, block, scratch)
            sums[validating] = (
                total_loss(targets, block, scratch) if validating or plan.tracks_training_loss else 0.0
            )


@kernel_part()
def _move_rows(plan: Any, search: Any, tree: Tree, codes: Array, shards: Shards, task: int) -> None:
    """Send a shard's rows to the children of a split, or round their derivatives and put them in the root."""
    order, spans = shards.order, shards.spans
    if plan.step == PARTITION:
        split, right_bins = tree.nodes[plan.parent], tree.sets[plan.parent]
        for lane in range(2 * task, 2 * task + 2):
            start, stop = spans[lane, plan.parent, 0], spans[lane, plan.parent, 1]
            middle = start + partition(
                order[start:stop], shards.spill[start:], codes[split.column], split, right_bins
            )
            spans[lane, split.left, 0], spans[lane, split.left, 1] = start, middle
            spans[lane, split.left + 1, 0], spans[lane, split.left + 1, 1] = middle, stop
        return
    first, last = _share(len(shards.training), task, len(shards.blocks))
    first_validation, last_validation = _share(len(shards.validation), task, len(shards.blocks))
    start, stop = first + first_validation, last + last_validation
    gradient_scale, hessian_scale, bits = plan.gradient_scale, plan.hessian_scale, search.count_bits
    fraction, seed = plan.row_fraction, plan.tree_seed
    middle, rider, gradients, hessians = start, stop - 1, 0, 0
    for i in range(first, last):
        row = item(shards.training, i)
        place, after = np.uint64(2 * row), np.uint64(2 * row + 1)
        gradient = np.int64(shards.float_pairs[place] * gradient_scale)
        hessian = (np.int64(np.ceil(shards.float_pairs[after] * hessian_scale)) << bits) + 1
        shards.pairs[place], shards.pairs[after] = gradient, hessian
        order[np.uint64(middle)] = row
        if fraction < 1:
            order[np.uint64(rider)] = row
            kept = draw_fraction(seed, -2 - i) < fraction
            gradient, hessian, middle, rider = (
                gradient * kept,
                hessian * kept,
                middle + kept - 1,
                rider + kept - 1,
            )
        gradients, hessians, middle = gradients + gradient, hessians + hessian, middle + 1
    shards.root_sums[task, 0], shards.root_sums[task, 1] = gradients, hessians
    for i in range(last_validation - first_validation):
        order[np.uint64(middle + i)] = item(shards.validation, first_validation + i)
    spans[2 * task, 0, 0], spans[2 * task, 0, 1] = start, middle
    spans[2 * task + 1, 0, 0], spans[2 * task + 1, 0, 1] = middle, stop


@kernel_part()
def _add_shard(node: int, columns: Columns, shards: Shards, histograms: Histograms, task: int) -> None:
    groups, stop = histograms.groups, shards.spans[2 * task, node, 1]
    for start in range(shards.spans[2 * task, node, 0], stop, CACHED_ROWS):
        rows = shards.order[start : min(start + CACHED_ROWS, stop)]
        for group in range(len(groups) - 1):
            first, last = groups[group], groups[group + 1]
            add_rows(
                histograms.bins[task], rows, shards.pairs, histograms.codes, columns.offsets, first, last
            )


@kernel_part()
def _search(
    plan: Any, search: Any, tree: Tree, columns: Columns, shards: Shards, histograms: Histograms, task: int
) -> None:
    """Complete the children's histograms for this task's columns, and find their best splits there."""
    size, offsets, bins = len(histograms.bins), columns.offsets, histograms.bins[task]
    n_groups = (len(histograms.groups) - 1) // size
    histograms.best[task, 0].gain = histograms.best[task, 1].gain = 0.0
    for group in range(task * n_groups, (task + 1) * n_groups):
        first, last = histograms.groups[group], histograms.groups[group + 1]
        for side in range(1 + (plan.large > 0)):
            index = plan.large if side else plan.small
            node = tree.nodes[index]
            totals = histograms.totals[node.slot]
            if not (side and plan.subtracts):
                for shard in range(size):
                    if side or not plan.by_rows:
                        rows = shards.order[
                            shards.spans[2 * shard, index, 0] : shards.spans[2 * shard, index, 1]
                        ]
                        add_rows(bins, rows, shards.pairs, histograms.codes, offsets, first, last)
                    elif shard != task:
                        start, stop = 2 * offsets[first], 2 * offsets[last]
                        move_bins(histograms.bins[shard, start:stop], bins[start:stop])
                sibling = histograms.totals[tree.nodes[plan.large].slot]
                total_bins(bins, offsets[first : last + 1], totals, sibling, plan.subtracts != 0)
            if not may_split(tree.growth, node):
                continue
            best, right_bins, scratch = (
                histograms.best[task, side],
                histograms.best_sets[task, side],
                histograms.scratch[task],
            )
            for column in range(first, last):
                if histograms.allowed[side, column] and search_column(
                    totals[2 * offsets[column] :],
                    offsets[column + 1] - offsets[column],
                    columns.first_codes[column] >= 0,
                    tree.monotonic[column],
                    draw(plan.tree_seed, 2 * (index * len(offsets) + column))
                    if search.random_thresholds
                    else 0,
                    node,
                    search,
                    best,
                    right_bins,
                    scratch,
                ):
                    best.column = column


@kernel_part()
def _apply(plan: Any, tree: Tree, targets: Targets, shards: Shards, task: int) -> None:
    scores = targets.scores[plan.tree % len(targets.scores)]
    for index in range(tree.growth.n_nodes):
        if not tree.nodes[index].left:
            value = tree.nodes[index].value
            for lane in range(2 * task, 2 * task + 2):
                for i in range(shards.spans[lane, index, 0], shards.spans[lane, index, 1]):
                    scores[np.uint64(item(shards.order, i))] += value
