"""Exact Shapley values of trees, against players that are drawn independently from a background.

A leaf is a product of one factor per player: `z + (o - z) * t`, where `o` says whether the row passes that player's
splits and `z` is the share of the background that does. Shapley values are integrals over t of the product's
derivatives, so Gauss-Legendre points give them in one walk down and up each tree (Yu et al., 2022, Linear TreeShap).
Each step is the same arithmetic for a whole block of rows.
"""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry, kernel_part
from eout.core.threads import run_blocks
from eout.learners.trees.binning.edges import category_bin
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, NO_TREES, Node, Trees, running_total
from eout.learners.trees.predict.predictor import TreePredictor

BLOCK_ROWS = 128
MOST_POINTS = 12  # Exact up to 24 players on a path, and within rounding well beyond.


class Path(NamedTuple):
    """What is known at each depth of the walk, of the node there and of the edge that led to it."""

    node: Array
    children_done: Array
    player: Array
    earlier: Array  # The depth of the last edge before with the same player, or 0.
    share: Array  # z
    reach: Array  # The product of all the players' z.
    passes: Array  # o, for the rows and then the background.
    products: Array  # Points x rows: the product of the factors so far,
    sums: Array  # and its sum over the leaves below, times their values.


class TreeShapley:
    """`players` gives each feature's player. Features that share one are present or absent together."""

    def __init__(self, predictor: TreePredictor, background: Array, players: Array) -> None:
        self.predictor, self.background, self.players = predictor, background, as_input(players, np.int64)
        self.n_players, self.depth = int(players.max(initial=0)) + 1, _depth(predictor.trees)
        points, weights = np.polynomial.legendre.leggauss(
            max(1, min(MOST_POINTS, (min(self.depth, self.n_players) + 1) // 2))
        )
        self.quadrature = as_input([(points + 1) / 2, weights / 2])
        self.base = predictor.baseline + self._walk(0, 0, background, np.empty((0, predictor.n_outputs)))[1]

    def contributions(self, X: Array, directions: Array, context: Context) -> Array:
        """Return rows x players, adding up to each row's `(scores - base) @ direction`."""
        blocks = run_blocks(self._walk, len(X), X, directions, block_rows=BLOCK_ROWS, context=context)
        return np.concatenate([np.empty((0, self.n_players)), *(block for block, _ in blocks)])

    def _walk(self, start: int, stop: int, X: Array, directions: Array) -> tuple[Array, Array]:
        predictor, n_rows, n_levels = self.predictor, stop - start, self.depth + 1
        columns = as_input(np.concatenate([X[start:stop], self.background]).T)
        path = Path(
            *np.zeros((4, n_levels), np.int64),
            *np.ones((2, n_levels)),
            np.ones((n_levels, columns.shape[1])),
            *np.ones((2, n_levels, self.quadrature.shape[1], n_rows)),
        )  # type: ignore[call-arg]
        trees = Trees(*(as_input(a, blank.dtype) for a, blank in zip(predictor.trees, NO_TREES, strict=True)))
        out, base = np.zeros((self.n_players, n_rows)), np.zeros(predictor.n_outputs)
        towards, values = as_input(directions[start:stop].T), np.empty(n_rows)
        _walk_trees(trees, self.players, columns, towards, self.quadrature, path, values, out, base)
        return out.T / predictor.divisor, base / predictor.divisor


def _depth(trees: Trees) -> int:
    roots, left, depth = running_total(trees.sizes)[:-1], trees.nodes["left"], 0
    nodes = roots
    while (is_split := left[nodes] > 0).any():
        roots, first = roots[is_split], roots[is_split] + left[nodes[is_split]]
        # A damaged file could give a node many parents.
        nodes, once = np.unique(np.append(first, first + 1), return_index=True)
        roots, depth = np.tile(roots, 2)[once], depth + 1
    return depth


@kernel_entry
def _walk_trees(
    trees: Trees,
    players: Array,
    columns: Array,
    directions: Array,
    quadrature: Array,
    path: Path,
    values: Array,
    out: Array,
    base: Array,
) -> None:
    root = 0
    for size in trees.sizes:
        depth = 0
        path.node[0], path.children_done[0] = root, 0
        while depth >= 0:
            node, side = trees.nodes[path.node[depth]], path.children_done[depth]
            if side == 0:
                for row in range(len(values)):
                    values[row] = 0.0
                for entry in range(node.start, node.start + node.n_entries):
                    output, value = trees.outputs[entry], trees.values[entry]
                    base[output] += value * path.reach[depth]
                    for row in range(len(values)):
                        values[row] += value * directions[output, row]
                for point in range(quadrature.shape[1]):
                    for row in range(len(values)):
                        path.sums[depth, point, row] = path.products[depth, point, row] * values[row]
            if node.left and side < 2:
                path.children_done[depth] += 1
                depth += 1
                path.node[depth], path.children_done[depth] = root + node.left + side, 0
                path.player[depth] = players[node.feature]
                _descend(node, side == 1, trees.sets, columns[node.feature], quadrature[0], path, depth)
            else:
                if depth:
                    _ascend(quadrature, path, depth, out[path.player[depth]])
                depth -= 1
        root += size


@kernel_part()
def _descend(
    node: Node, is_right: bool, sets: Array, x: Array, points: Array, path: Path, depth: int
) -> None:
    earlier = depth - 1
    while earlier and path.player[earlier] != path.player[depth]:
        earlier -= 1
    passed, passes, threshold = path.passes[earlier], path.passes[depth], node.threshold
    if node.rule == CATEGORY:
        for row in range(len(x)):
            bit = category_bin(x[row], threshold)
            passes[row] = passed[row] * ((sets[node.start + (bit >> 6)] >> (bit & 63)) & 1 == is_right)
    else:
        missing_right = node.rule == MISSING_RIGHT
        for row in range(len(x)):
            goes_right = (x[row] > threshold) | ((x[row] != x[row]) & missing_right)
            passes[row] = passed[row] if goes_right == is_right else 0.0
    n_rows, n_passing = path.products.shape[2], 0
    for row in range(n_rows, len(x)):
        n_passing += passes[row] > 0
    old, new = path.share[earlier], n_passing / (len(x) - n_rows)
    # The factor changes by one of three ratios: the row had failed already, fails now, or still passes.
    failed = new / old if old else 0.0
    path.earlier[depth], path.share[depth], path.reach[depth] = earlier, new, path.reach[depth - 1] * failed
    for point in range(len(points)):
        t = points[point]
        factor = old + (1 - old) * t
        fails, stays = new * (1 - t) / factor, (new + (1 - new) * t) / factor
        above, here = path.products[depth - 1, point], path.products[depth, point]
        for row in range(n_rows):
            here[row] = above[row] * (failed + passed[row] * (fails - failed) + passes[row] * (stays - fails))


@kernel_part()
def _ascend(quadrature: Array, path: Path, depth: int, credit: Array) -> None:
    """Credit the edge's player with the change that it made to the log-derivative of its factor."""
    earlier = path.earlier[depth]
    old, new, passed, passes = (
        path.share[earlier],
        path.share[depth],
        path.passes[earlier],
        path.passes[depth],
    )
    for point in range(quadrature.shape[1]):
        t, weight = quadrature[0, point], quadrature[1, point]
        before = (1 - old) / (old + (1 - old) * t)
        fails, stays = weight * (-1 / (1 - t) - before), weight * ((1 - new) / (new + (1 - new) * t) - before)
        above, here = path.sums[depth - 1, point], path.sums[depth, point]
        for row in range(len(credit)):
            credit[row] += here[row] * (passed[row] * fails + passes[row] * (stays - fails))
            above[row] += here[row]
