"""Rounds of boosting inside one kernel, shared by a spin pool.

Each task owns a shard of the rows, and some groups of columns. The leader plans a step, all do their
task of it, and the leader plans the next.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vecmath import bits_of_float64, float64_from_bits
from eout.core.simd.vectors import item
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.gains import SearchRules, search_column
from eout.learners.trees.boosting.histograms import add_up, merge, pack
from eout.learners.trees.boosting.losses import BLOCK_ROWS, BoostingTargets, assess, write_derivatives
from eout.learners.trees.boosting.planning import (
    APPLY,
    ASSESS,
    MEASURE,
    PARTITION,
    PREPARE,
    SEARCH,
    STOP,
    plan_next,
)
from eout.learners.trees.boosting.spin_pool import (
    DISMISSED,
    FINISHED,
    TURN,
    announce,
    claim,
    finish,
    join,
    wait_for,
)
from eout.learners.trees.boosting.workspace import GrownTrees, Histograms, Plan, Shards, Workspace
from eout.learners.trees.grower import GrowingNode, GrowingTree, draw, draw_fraction, may_split, partition

CACHED_ROWS = 2**15


@kernel_entry
def boost(counters: Array, workspace: Workspace, grown: GrownTrees) -> None:
    """Take part in what `workspace.plan` asks for."""
    plan, size = workspace.plan, len(workspace.shards.blocks)
    member, turn = join(counters), 0
    while True:
        if member:
            turn = wait_for(counters, TURN, turn + 1)
        elif size > 1 and wait_for(counters, FINISHED, turn * size) == DISMISSED:
            return
        else:
            plan.step = plan_next(
                plan,
                workspace.search,
                workspace.tree,
                workspace.columns,
                workspace.targets,
                workspace.shards,
                workspace.histograms,
                grown,
            )
            turn = DISMISSED if plan.step == STOP or (plan.elsewhere and plan.step != SEARCH) else turn + 1
            if size > 1:
                announce(counters, turn)
        if turn == DISMISSED:
            return
        for task in range(member, member + size):
            task -= size if task >= size else 0
            if size > 1 and not claim(counters, task, turn):
                continue
            if plan.step == SEARCH:
                _search(
                    plan,
                    workspace.search,
                    workspace.tree,
                    workspace.columns,
                    workspace.shards,
                    workspace.histograms,
                    task,
                )
            elif plan.step == PARTITION:
                split, right_bins = workspace.tree.nodes[plan.parent], workspace.tree.sets[plan.parent]
                split_shard(plan.parent, split, right_bins, workspace.codes, workspace.shards, task)
            elif plan.step == APPLY:
                scores = workspace.targets.scores[plan.tree % len(workspace.targets.scores)]
                add_leaves(
                    workspace.tree.nodes[: workspace.tree.growth.n_nodes], scores, workspace.shards, task
                )
            else:
                visit_blocks(plan, workspace.search, workspace.targets, workspace.shards, task)
            if plan.step in (PREPARE, PARTITION) and plan.by_rows:
                part = workspace.histograms.parts[task]
                add_shard(
                    plan.small, workspace.search, workspace.shards, workspace.histograms, task, part, True
                )
            if size > 1:
                finish(counters)


@kernel_part(inline=True)
def _share(n_rows: int, task: int, size: int) -> tuple[int, int]:
    """Return the rows of a task, in whole blocks."""
    n_blocks = (n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    return min(n_rows, n_blocks * task // size * BLOCK_ROWS), min(
        n_rows, n_blocks * (task + 1) // size * BLOCK_ROWS
    )


@kernel_part()
def visit_blocks(
    plan: Plan, search: SearchRules, targets: BoostingTargets, shards: Shards, task: int
) -> None:
    """Do a step that reads the shard's rows in their own order."""
    scratch, size, output = shards.blocks[task], len(shards.blocks), plan.tree % len(targets.scores)
    first, last = _share(len(shards.training), task, size)
    first_validation, last_validation = _share(len(shards.validation), task, size)
    if plan.step == PREPARE:
        shards.root_sums[task, 0] = shards.root_sums[task, 1] = 0
        # Rows to learn from fill the shard from the front, and the others from the back.
        learning, riding = shards.spans[2 * task, 0], shards.spans[2 * task + 1, 0]
        learning[0] = learning[1] = first + first_validation
        riding[0], riding[1] = last + first_validation, last + last_validation
        for i in range(first_validation, last_validation):
            shards.order[np.uint64(last + i)] = item(shards.validation, i)
    for start in range(first, last, BLOCK_ROWS):
        rows, sums = shards.training[start : start + BLOCK_ROWS], shards.sums[start // BLOCK_ROWS]
        if plan.step == ASSESS:
            sums[0, 0] = assess(targets, rows, scratch, plan.tracks_training_loss != 0)
            continue
        write_derivatives(targets, output, rows, scratch, plan.step == MEASURE)
        if plan.step == MEASURE:
            for which in range(2):
                _measure(scratch[which, : len(rows)], sums[which])
        else:
            _enter_root(plan, search, shards, task, start, rows)
    for start in range(first_validation, last_validation if plan.step == ASSESS else 0, BLOCK_ROWS):
        rows = shards.validation[start : start + BLOCK_ROWS]
        shards.sums[start // BLOCK_ROWS, 1, 0] = assess(targets, rows, scratch, True)


@kernel_part(reorder=True)
def _measure(values: Array, out: Array) -> None:
    """Write the sum of the values' sizes, the largest, and the sum of their binary exponents."""
    total, largest, exponents = 0.0, 0, 0
    for i in range(len(values)):
        bits = bits_of_float64(abs(values[i]))
        total, largest, exponents = total + abs(values[i]), max(largest, bits), exponents + (bits >> 52)
    out[0], out[1], out[2] = total, float64_from_bits(largest), exponents - 1023 * len(values)


@kernel_part(reorder=True)
def _sum_of_squares(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += float(values[i]) ** 2
    return total


@kernel_part(inline=True)
def _enter_root(plan: Plan, search: SearchRules, shards: Shards, task: int, start: int, rows: Array) -> None:
    """Round a block's derivatives into packed words, and put its rows in the root."""
    floats, integers, order, n = shards.blocks[task], shards.integers[task], shards.order, len(rows)
    gradients, hessians, words = integers[0], integers[1], integers[2]
    gradient_scale, hessian_scale, seed = plan.gradient_scale, plan.hessian_scale, plan.tree_seed
    # Not the seed's: that should only matter if something is sampled.
    phase, position = draw(0, plan.trees_before + plan.tree), plan.rows_before + start
    for i in range(n):
        # Rounding up or down by chance leaves sums unbiased, however many rows share a value.
        chance = (((position + i) * 0x9E3779B1 + phase) & 0xFFFFFF00) * 2.0**-32
        gradients[i] = np.floor(floats[0, i] * gradient_scale + chance)
        hessians[i] = np.floor(floats[1, i] * hessian_scale + chance)
    for limb in range(search.n_limbs):
        n_limbs, packed = search.n_limbs, shards.words[limb]
        for i in range(n):
            words[i] = pack(gradients[i], hessians[i], limb, n_limbs)
        for i in range(n):
            packed[rows[i]] = words[i]
    front, back, fraction = shards.spans[2 * task, 0, 1], shards.spans[2 * task + 1, 0, 0], plan.row_fraction
    n_kept = 0 if fraction < 1 else n
    for i in range(n_kept):
        order[np.uint64(front + i)] = rows[i]
    for i in range(n - n_kept):
        kept = int(draw_fraction(seed, -2 - position - i) < fraction)
        order[np.uint64(front + n_kept)] = order[np.uint64(back - 1)] = rows[i]
        gradients[i], hessians[i], n_kept, back = (
            gradients[i] & -kept,
            hessians[i] & -kept,
            n_kept + kept,
            back - 1 + kept,
        )
    shards.spans[2 * task, 0, 1], shards.spans[2 * task + 1, 0, 0] = front + n_kept, back
    gradient = hessian = 0
    for i in range(n):
        gradient, hessian = gradient + gradients[i], hessian + hessians[i]
    shards.sums[start // BLOCK_ROWS, 0, 0] = _sum_of_squares(gradients[:n])
    shards.root_sums[task, 0] += gradient
    shards.root_sums[task, 1] += (hessian << search.count_bits) + n_kept


@kernel_part(inline=True)
def split_shard(
    parent: int, split: GrowingNode, right_bins: Array, codes: Array, shards: Shards, task: int
) -> None:
    spans = shards.spans
    for lane in range(2 * task, 2 * task + 2):
        start, stop = spans[lane, parent, 0], spans[lane, parent, 1]
        rows, spill = shards.order[start:stop], shards.spill[spans[2 * task, 0, 0] :]
        middle = start + partition(rows, spill, codes[split.column], split, right_bins)
        spans[lane, split.left, 0], spans[lane, split.left, 1] = start, middle
        spans[lane, split.left + 1, 0], spans[lane, split.left + 1, 1] = middle, stop


@kernel_part(inline=True)
def add_shard(
    node: int,
    search: SearchRules,
    shards: Shards,
    histograms: Histograms,
    task: int,
    totals: Array,
    fresh: bool,
) -> None:
    rows = shards.order[shards.spans[2 * task, node, 0] : shards.spans[2 * task, node, 1]]
    size = len(histograms.bins)
    for group in range(0, len(histograms.groups) - 1, size):
        first, last = histograms.groups[group], histograms.groups[group + size]
        add_up(
            rows,
            shards.words,
            histograms.codes,
            histograms.starts,
            first,
            last,
            histograms.bins[task],
            totals,
            fresh,
            totals,
            False,
            search,
        )


@kernel_part(inline=True)
def _search(
    plan: Plan,
    search: SearchRules,
    tree: GrowingTree,
    columns: BinnedColumns,
    shards: Shards,
    histograms: Histograms,
    task: int,
) -> None:
    """Complete the children's histograms for this task's columns, and find their best splits there."""
    size, starts, bins = len(histograms.bins), histograms.starts, histograms.bins[task]
    n_groups, subtract = (len(histograms.groups) - 1) // size, plan.subtracts != 0
    sibling, scratch = histograms.totals[tree.nodes[plan.large].slot], histograms.scratch[task]
    histograms.best[task, 0].gain = histograms.best[task, 1].gain = 0.0
    for group in range(task * n_groups, (task + 1) * n_groups):
        first, last = histograms.groups[group], histograms.groups[group + 1]
        for side in range(1 + (plan.large > 0)):
            index = plan.large if side else plan.small
            node, totals = tree.nodes[index], histograms.totals[tree.nodes[index].slot]
            if plan.by_rows and not side:
                merge(histograms.parts, starts[first], starts[last], totals, sibling, subtract)
            elif not (side and subtract):
                for shard in range(size):
                    rows = shards.order[shards.spans[2 * shard, index, 0] : shards.spans[2 * shard, index, 1]]
                    add_up(
                        rows,
                        shards.words,
                        histograms.codes,
                        starts,
                        first,
                        last,
                        bins,
                        totals,
                        shard == 0,
                        sibling,
                        subtract,
                        search,
                    )
            best, right_bins = histograms.best[task, side], histograms.best_sets[task, side]
            for column in range(first, last if may_split(tree.growth, node) else first):
                if histograms.allowed[side, column] and search_column(
                    totals,
                    starts[column],
                    columns.offsets[column + 1] - columns.offsets[column],
                    columns.first_codes[column] >= 0,
                    tree.monotonic[column],
                    plan.tree_seed ^ (index * len(starts) + column + 1),
                    node,
                    search,
                    best,
                    right_bins,
                    scratch,
                ):
                    best.column = column


@kernel_part()
def add_leaves(nodes: Array, scores: Array, shards: Shards, task: int) -> None:
    for lane in range(2 * task, 2 * task + 2):
        # A leaf's rows are in order, so the same piece of every leaf falls in much the same scores.
        spans = shards.spans[lane]
        n_pieces = (spans[0, 1] - spans[0, 0]) // max(CACHED_ROWS, 64 * len(nodes)) + 1
        for piece in range(n_pieces):
            for index in range(len(nodes)):
                if not nodes[index].left:
                    value, first, n = (
                        nodes[index].value,
                        spans[index, 0],
                        spans[index, 1] - spans[index, 0],
                    )
                    for i in range(first + n * piece // n_pieces, first + n * (piece + 1) // n_pieces):
                        scores[np.uint64(item(shards.order, i))] += value
