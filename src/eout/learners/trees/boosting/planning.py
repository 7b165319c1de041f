"""What the leader of the spin pool does between the shared steps.

A tree takes MEASURE, PREPARE and SEARCH, then PARTITION and SEARCH for each split, then APPLY.
A round ends with ASSESS. REFIT, which some losses need before APPLY, is left to the caller.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.gains import SearchRules, count_in, newton_step
from eout.learners.trees.boosting.histograms import GRADIENT_BITS, HESSIAN_BITS, MAX_LIMBS
from eout.learners.trees.boosting.losses import BLOCK_ROWS, LOGISTIC, SOFTMAX, BoostingTargets
from eout.learners.trees.boosting.workspace import GrownTrees, Histograms, Plan, Shards
from eout.learners.trees.flat import SET_WORDS
from eout.learners.trees.grower import (
    GrowingNode,
    GrowingTree,
    draw,
    draw_fraction,
    may_split,
    offer,
    plant,
    scale_to_fit,
    split_next,
    write_splits,
)

START, MEASURE, PREPARE, SEARCH, PARTITION, REFIT, APPLY, ASSESS, STOP = range(9)
FEW_ROWS = 250  # So few that all the digits cost next to nothing.
LEAST_UNITS = 64
SAFE_STEP = 2.0


@kernel_part(inline=True)
def plan_next(
    plan: Plan,
    search: SearchRules,
    tree: GrowingTree,
    columns: BinnedColumns,
    targets: BoostingTargets,
    shards: Shards,
    histograms: Histograms,
    grown: GrownTrees,
) -> int:
    """Take in the results of `plan.step`, and return the step that follows."""
    step, place = plan.step, plan.tree - plan.first
    if step == MEASURE:
        _choose_scales(plan, search, shards)
        return _start_tree(plan, tree, histograms)
    if step == PREPARE:
        gradient = hessian = 0
        for shard in range(len(shards.root_sums)):
            gradient, hessian = gradient + shards.root_sums[shard, 0], hessian + shards.root_sums[shard, 1]
        _set_sums(tree.nodes[0], gradient, hessian, search)
        # Sorting levels by their gradients finds a gain even in noise, and more with each level.
        squares = _over_blocks(shards.sums, plan.n_rows, 0)[0]
        search.level_price = plan.category_penalty * squares / max(1, hessian >> search.count_bits)
    if step in (PREPARE, PARTITION) and plan.small >= 0:
        if plan.column_fraction < 1 or plan.max_interacting or len(histograms.interactions):
            for side in range(1 + (plan.large > 0)):
                index = plan.large if side else plan.small
                _allow_columns(
                    plan, tree, index, columns.features, histograms.interactions, histograms.allowed[side]
                )
        return SEARCH
    if step == SEARCH:
        for side in range(1 + (plan.large > 0)):
            _keep_best_split(plan, search, tree, columns, histograms, side)
    if step in (SEARCH, PARTITION):
        plan.parent = split_next(tree)
        if plan.parent >= 0:
            _prepare_children(plan, search, tree, histograms.spare)
            return PARTITION
        grown.sizes[place, 0] = tree.growth.n_nodes
        grown.sizes[place, 1] = write_splits(tree, columns, grown.nodes[place], grown.sets[place])
        _write_values(plan, tree, targets.loss >= LOGISTIC, grown.values[place])
        return STOP if plan.stop_after == SEARCH else APPLY
    if step == REFIT:
        return APPLY
    if step == APPLY and plan.stop_after != APPLY and (plan.tree + 1) % len(targets.scores) == 0:
        return ASSESS
    if step == ASSESS:
        grown.losses[place, 0] = _over_blocks(shards.sums, plan.n_rows, 0)[0]
        grown.losses[place, 1] = _over_blocks(shards.sums, len(shards.validation), 1)[0]
    plan.tree += 1
    if plan.tree >= plan.last:
        return STOP
    # The derivatives of log loss have bounds that never change.
    if search.n_limbs and targets.loss in (LOGISTIC, SOFTMAX):
        return _start_tree(plan, tree, histograms)
    return MEASURE


@kernel_part()
def _over_blocks(sums: Array, n_rows: int, which: int) -> tuple[float, float, float]:
    """Return the total of what the blocks measured, the largest value, and the geometric mean."""
    total = largest = exponents = 0.0
    for block in range(min(len(sums), (n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS)):
        total, exponents = total + sums[block, which, 0], exponents + sums[block, which, 2]
        largest = max(largest, sums[block, which, 1])
    return total, largest, 2.0 ** (exponents / max(n_rows, 1))


@kernel_part(inline=True)
def _choose_scales(plan: Plan, search: SearchRules, shards: Shards) -> None:
    """Take as few limbs as leave a typical row enough digits, and scale the derivatives to fill them."""
    n_rows = plan.n_rows
    gradients, largest_gradient, typical_gradient = _over_blocks(shards.sums, n_rows, 0)
    hessians, largest_hessian, typical_hessian = _over_blocks(shards.sums, n_rows, 1)
    # On hundreds of millions of rows it is the room for their sum that limits the digits, and no limb helps.
    gradient_room, hessian_room = scale_to_fit(gradients, 62), scale_to_fit(hessians, 61 - search.count_bits)
    for n_limbs in range(1 if n_rows >= FEW_ROWS else MAX_LIMBS, MAX_LIMBS + 1):
        search.n_limbs = n_limbs
        plan.gradient_scale = min(scale_to_fit(largest_gradient, GRADIENT_BITS * n_limbs), gradient_room)
        plan.hessian_scale = min(scale_to_fit(largest_hessian, HESSIAN_BITS * n_limbs), hessian_room)
        if plan.gradient_scale >= min(LEAST_UNITS / typical_gradient, gradient_room) and (
            plan.hessian_scale >= min(LEAST_UNITS / typical_hessian, hessian_room)
        ):
            break
    scale = plan.hessian_scale
    search.min_hessian = max(1.0, plan.min_hessian * scale)
    search.l2 = plan.l2 * scale
    search.category_smoothing = max(1.0, plan.category_smoothing * scale)


@kernel_part(inline=True)
def _start_tree(plan: Plan, tree: GrowingTree, histograms: Histograms) -> int:
    plan.tree_seed = draw(plan.seed, plan.trees_before + plan.tree)
    plan.small, plan.large, plan.subtracts, plan.by_rows = (
        0,
        0,
        False,
        plan.n_rows >= plan.shared_by_rows,
    )
    plant(tree)
    tree.nodes[0].slot, plan.n_spare = 0, len(histograms.spare) - 1
    for i in range(plan.n_spare):
        histograms.spare[i] = plan.n_spare - i
    return PREPARE


@kernel_part(inline=True)
def _set_sums(node: GrowingNode, gradient: int, hessian: int, search: SearchRules) -> None:
    node.gradient, node.hessian, node.count = gradient, hessian, count_in(hessian, search)
    node.value = newton_step(gradient, hessian, node, search)


@kernel_part(inline=True)
def _limit_branch(tree: GrowingTree, index: int, most: int, features: Array, allowed: Array) -> None:
    """Once a branch has used `most` features, rule out all others."""
    used, n_used, above = (-1, -1), 0, tree.nodes[index].parent
    while above >= 0:
        feature, above = features[tree.nodes[above].column], tree.nodes[above].parent
        if feature not in used:
            used, n_used = (feature, used[0]), n_used + 1
    for column in range(len(allowed) if n_used >= most else 0):
        allowed[column] &= features[column] in used


@kernel_part()
def _allow_columns(
    plan: Plan, tree: GrowingTree, index: int, features: Array, interactions: Array, allowed: Array
) -> None:
    for column in range(len(allowed)):
        allowed[column] = len(interactions) == 0
    for group in range(len(interactions)):
        above = tree.nodes[index].parent
        while above >= 0 and interactions[group, tree.nodes[above].column]:
            above = tree.nodes[above].parent
        for column in range(len(allowed) if above < 0 else 0):
            allowed[column] |= interactions[group, column] != 0
    if plan.max_interacting:
        _limit_branch(tree, index, plan.max_interacting, features, allowed)
    n_left = 0
    for column in range(len(allowed)):
        n_left += allowed[column]
    n_wanted = np.ceil(plan.column_fraction * n_left)
    for column in range(len(allowed)):
        if allowed[column]:
            allowed[column] = (
                draw_fraction(plan.tree_seed, 2 * (index * len(allowed) + column) + 1) * n_left < n_wanted
            )
            n_wanted, n_left = n_wanted - allowed[column], n_left - 1


@kernel_part(inline=True)
def _keep_best_split(
    plan: Plan,
    search: SearchRules,
    tree: GrowingTree,
    columns: BinnedColumns,
    histograms: Histograms,
    side: int,
) -> None:
    index, winner = plan.large if side else plan.small, 0
    for task in range(len(histograms.best)):
        if histograms.best[task, side].gain > histograms.best[winner, side].gain:
            winner = task
    node, best = tree.nodes[index], histograms.best[winner, side]
    curvature = (node.hessian >> search.count_bits) + search.l2
    own_score = float(node.gradient) ** 2 / curvature
    node.gain = best.gain - own_score
    # Rounding alone, to integers and in floats, makes gains of up to this size.
    worthwhile = node.gain > 8 * (1 + node.value**2) * node.count / curvature + 1e-12 * own_score
    if worthwhile:
        node.column, node.bin, node.rule = best.column, best.bin, best.rule
        node.left_gradient, node.left_hessian = best.left_gradient, best.left_hessian
        node.threshold = columns.edges[columns.offsets[best.column] + best.bin]
        for word in range(SET_WORDS):
            tree.sets[index, word] = histograms.best_sets[winner, side, word]
        left = newton_step(best.left_gradient, best.left_hessian, node, search)
        right = newton_step(
            node.gradient - best.left_gradient, node.hessian - best.left_hessian, node, search
        )
        node.middle = (left + right) / 2
        offer(tree, index)
    if not worthwhile or plan.n_spare < 2:
        histograms.spare[plan.n_spare], node.slot = node.slot, -1
        plan.n_spare += 1


@kernel_part(inline=True)
def _prepare_children(plan: Plan, search: SearchRules, tree: GrowingTree, spare: Array) -> None:
    parent = tree.nodes[plan.parent]
    left, right = tree.nodes[parent.left], tree.nodes[parent.left + 1]
    _set_sums(left, parent.left_gradient, parent.left_hessian, search)
    _set_sums(right, parent.gradient - left.gradient, parent.hessian - left.hessian, search)
    plan.small, plan.large = (
        parent.left + (left.count > right.count),
        parent.left + (left.count <= right.count),
    )
    small, large = tree.nodes[plan.small], tree.nodes[plan.large]
    plan.subtracts = parent.slot >= 0
    if plan.subtracts:
        spare[plan.n_spare] = parent.slot
        plan.n_spare += 1
    if may_split(tree.growth, large):
        plan.n_spare -= 2
        small.slot, large.slot = spare[plan.n_spare], spare[plan.n_spare + 1]
    else:
        plan.small = -1
    plan.by_rows = plan.small >= 0 and small.count >= plan.shared_by_rows


@kernel_part(inline=True)
def _write_values(plan: Plan, tree: GrowingTree, exponential: bool, values: Array) -> None:
    unit = plan.hessian_scale / plan.gradient_scale
    for index in range(tree.growth.n_nodes):
        node = tree.nodes[index]
        step = abs(node.value) * unit
        size = plan.learning_rate * step
        if exponential and size > SAFE_STEP:
            # Where the Hessian is tiny, as for a rare class, Newton's step overshoots wildly. It grows
            # at most by a factor of e for each unit moved, so the minimum lies beyond log(1 + step).
            size = min(size, max(SAFE_STEP, np.log1p(step)))
        node.value = size if node.value > 0 else -size
        values[index] = node.gain * unit / plan.gradient_scale if node.left else node.value
