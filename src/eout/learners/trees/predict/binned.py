"""Prediction of many rows by small trees: every split is put to a whole vector of rows at once.

The rows are first binned by the trees' own thresholds, so that a row and its node each take one byte.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel_entry
from eout.core.simd.vectors import item, load, store, where
from eout.learners.trees.binning.edges import BinnedColumns, encode_block, new_columns
from eout.learners.trees.flat import MISSING_RIGHT, Trees, running_total

LANES = 256
BYTE = 255


class BinnedTrees(NamedTuple):
    """Trees whose thresholds have become bins of one byte."""

    columns: BinnedColumns
    split_columns: Array
    # For each split: its node, its left child, its last bin on the left, and a shift for missing.
    splits: Array
    split_starts: Array  # For each tree.
    node_starts: Array
    outputs: Array
    values: Array  # For each node.


def bin_trees(trees: Trees) -> BinnedTrees | None:
    """Return None unless the trees are small, split only numbers, and each add to one output."""
    nodes, node_starts = trees.nodes, running_total(trees.sizes)
    if len(trees.sets) or not 1 < trees.sizes.max(initial=0) <= BYTE:
        return None
    is_split = nodes["left"] > 0
    split_starts = running_total(is_split)[node_starts]
    if (nodes["n_entries"] == is_split).any() or nodes["n_entries"].max() > 1:
        return None
    outputs = trees.outputs[(node_starts - split_starts)[:-1]]
    if (np.repeat(outputs, np.diff(node_starts - split_starts)) != trees.outputs).any():
        return None
    places = np.flatnonzero(is_split)
    splits = nodes.take(places)
    features, split_columns = np.unique(splits["feature"], return_inverse=True)
    thresholds, ranks = np.unique(splits["threshold"], return_inverse=True)
    # One more than all thresholds stands for the infinite edge that ends each column.
    span = len(thresholds) + 1
    cuts, found = np.unique(
        np.append(split_columns * span + ranks, np.arange(len(features)) * span + span - 1),
        return_inverse=True,
    )
    firsts = np.searchsorted(cuts, np.arange(len(features) + 1) * span)
    if np.diff(firsts).max() > BYTE:
        return None
    edges = np.insert(np.append(thresholds, np.inf)[cuts % span], firsts[:-1], 0.0)
    columns = new_columns(features, np.full(len(features), -1), np.diff(firsts), edges, np.empty(0))
    # Where missing values go right, taking 1 from the bins wraps theirs round to the largest.
    shifts = splits["rule"] == MISSING_RIGHT
    last_left = found[: len(splits)] - firsts[split_columns] + 1 - shifts
    own_nodes = places - np.repeat(node_starts[:-1], np.diff(split_starts))
    values = np.zeros(len(nodes))
    values[~is_split] = trees.values
    table = as_input(np.column_stack([own_nodes, splits["left"], last_left, shifts]), np.uint8)
    return BinnedTrees(columns, split_columns, table, split_starts, node_starts, outputs, values)


def predict_binned(start: int, stop: int, X: Any, trees: BinnedTrees, scores: Array) -> None:
    codes = np.empty((len(trees.columns.features), -(-(stop - start) // LANES) * LANES), np.uint8)
    encode_block(start, stop, X, trees.columns, codes, -start)
    _predict_codes(
        codes, *trees[1:], np.empty(LANES, np.uint8), np.empty((scores.shape[1], LANES)), scores[start:stop]
    )


@kernel_entry
def _predict_codes(
    codes: Array,
    columns: Array,
    splits: Array,
    split_starts: Array,
    node_starts: Array,
    outputs: Array,
    values: Array,
    ends: Array,
    sums: Array,
    scores: Array,
) -> None:
    for first in range(0, len(scores), LANES):
        for output in range(len(sums)):
            for row in range(LANES):
                sums[output, row] = 0.0
        for tree in range(len(outputs)):
            at = load(ends, 0, LANES) & 0
            for split in range(split_starts[tree], split_starts[tree + 1]):
                node, left, last_left, shift = splits[np.uint64(split)]
                right = load(codes, item(columns, split) * codes.shape[1] + first, LANES) - shift > last_left
                here = at == node
                at = where(here & right, left + 1, where(here, left, at))
            store(ends, 0, at)
            total, root = sums[outputs[tree]], node_starts[tree]
            for row in range(LANES):
                total[row] += item(values, root + item(ends, row))
        for row in range(min(LANES, len(scores) - first)):
            for output in range(len(sums)):
                scores[first + row, output] = sums[output, row]
