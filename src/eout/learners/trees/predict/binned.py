"""Prediction of many rows by small trees: every split is put to a whole vector of rows at once.

The rows are first binned by the trees' own thresholds, so that a row and its node each take one byte. A
category's bins are spread over planes of eight, a bit for each, so that a mask tests for several at once.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel_entry
from eout.core.simd.vectors import item, load, store, where
from eout.learners.trees.binning.edges import SET_LEVELS, BinnedColumns, encode_block, new_columns
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, SET_WORDS, Trees, running_total

LANES = 256
BYTE = 255
PLANES = 8 * SET_WORDS
MOST_TESTS = 255  # In the average tree. With more, walking is as fast.


class BinnedTrees(NamedTuple):
    """Trees whose thresholds have become bins of one byte."""

    columns: BinnedColumns
    planes: Array  # For each plane, which follow the columns: its column of categories, and which eight bins.
    test_columns: Array
    # For each test: its node, where to go if it holds and if not, and then what it asks of a row's byte:
    # whether (byte - shift) & mask > bound.
    tests: Array
    test_starts: Array  # For each tree.
    node_starts: Array
    outputs: Array
    values: Array  # For each node.


def bin_trees(trees: Trees) -> BinnedTrees | None:
    """Return None unless the trees are small, and each add to one output."""
    nodes, node_starts = trees.nodes, running_total(trees.sizes)
    if not 1 < trees.sizes.max(initial=0) <= BYTE:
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
    own_nodes = places - np.repeat(node_starts[:-1], np.diff(split_starts))
    by_size, by_set = (np.flatnonzero((splits["rule"] == CATEGORY) == kind) for kind in (False, True))
    features, n_bins, edges, size_columns, size_tests = _size_tests(splits[by_size])
    categories, planes, owners, set_planes, set_tests = _set_tests(
        splits[by_set], own_nodes[by_set], trees.sets
    )
    if n_bins.max(initial=0) > BYTE or len(by_size) + len(owners) > MOST_TESTS * len(trees.sizes):
        return None
    columns = new_columns(
        np.append(features, categories[:, 0]),
        np.append(np.full(len(features), -1), categories[:, 1]),
        np.append(n_bins, np.full(len(categories), SET_LEVELS)),
        np.append(edges, np.zeros(len(categories) * (SET_LEVELS + 1))),
        np.empty(0),
    )
    planes[:, 0] += len(features)
    test_splits = np.append(by_size, by_set[owners])
    order = np.argsort(test_splits, kind="stable")
    test_columns = np.append(size_columns, len(columns.features) + set_planes)[order]
    tests = np.column_stack([own_nodes[test_splits], np.vstack([size_tests, set_tests])]).astype(np.uint8)
    test_starts = np.searchsorted(test_splits[order], split_starts)
    values = np.zeros(len(nodes))
    values[~is_split] = trees.values
    tests = as_input(tests[order], np.uint8)
    return BinnedTrees(columns, planes, test_columns, tests, test_starts, node_starts, outputs, values)


def _size_tests(splits: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Return the numbers' features, counts of bins and edges; and each split's column and test."""
    features, columns = np.unique(splits["feature"], return_inverse=True)
    thresholds, ranks = np.unique(splits["threshold"], return_inverse=True)
    # One more than all thresholds stands for the infinite edge that ends each column.
    span = len(thresholds) + 1
    cuts, found = np.unique(
        np.append(columns * span + ranks, np.arange(len(features)) * span + span - 1), return_inverse=True
    )
    firsts = np.searchsorted(cuts, np.arange(len(features) + 1) * span)
    edges = np.insert(np.append(thresholds, np.inf)[cuts % span], firsts[:-1], 0.0)
    # Where missing values go right, taking 1 from the bins wraps theirs round to the largest.
    shifts, left = splits["rule"] == MISSING_RIGHT, splits["left"]
    last_left = found[: len(splits)] - firsts[columns] + 1 - shifts
    tests = np.column_stack([left + 1, left, shifts, np.full(len(splits), BYTE), last_left])
    return features, np.diff(firsts), edges, columns, tests


def _set_tests(splits: Array, own_nodes: Array, sets: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Return the categories' features and first codes, and the planes; and each test's split, plane and terms.

    A split asks one plane after another, and a row stays at its node until one has it or all were asked.
    """
    keys = splits["feature"].astype(np.int64) << 32 | splits["threshold"].clip(0, 2**31).astype(np.int64)
    keys, columns = np.unique(keys, return_inverse=True)
    masks = sets.astype("<i8").view(np.uint8).reshape(-1, PLANES)
    # Whichever side's levels lie in fewer planes is the one to ask for.
    is_flipped = np.count_nonzero(~masks, axis=1) < np.count_nonzero(masks, axis=1)
    masks = np.where(is_flipped[:, None], ~masks, masks)
    owners, eights = np.nonzero(masks | (np.arange(PLANES) == 0))
    planes, test_planes = np.unique(columns[owners] * PLANES + eights, return_inverse=True)
    left, flips, zeros = splits["left"][owners], is_flipped[owners], np.zeros(len(owners), np.int64)
    otherwise = np.where(np.diff(owners, append=-1) != 0, left + flips, own_nodes[owners])
    tests = np.column_stack([left + ~flips, otherwise, zeros, masks[owners, eights], zeros])
    categories, planes = np.column_stack(np.divmod(keys, 2**32)), np.column_stack(np.divmod(planes, PLANES))
    return categories, planes, owners, test_planes, tests


def predict_binned(start: int, stop: int, X: Any, trees: BinnedTrees, scores: Array) -> None:
    n_columns = len(trees.columns.features)
    codes = np.empty((n_columns + len(trees.planes), -(-(stop - start) // LANES) * LANES), np.uint8)
    encode_block(start, stop, X, trees.columns, codes[:n_columns], -start)
    if len(trees.planes):
        bins = codes[trees.planes[:, 0]]
        codes[n_columns:] = (bins >> 3 == trees.planes[:, 1:].astype(np.uint8)) << (bins & 7)
    _predict_codes(
        codes, *trees[2:], np.empty(LANES, np.uint8), np.empty((scores.shape[1], LANES)), scores[start:stop]
    )


@kernel_entry
def _predict_codes(
    codes: Array,
    columns: Array,
    tests: Array,
    test_starts: Array,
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
            for test in range(test_starts[tree], test_starts[tree + 1]):
                node, if_so, if_not, shift, mask, bound = tests[np.uint64(test)]
                cells = load(codes, item(columns, test) * codes.shape[1] + first, LANES)
                at = where(at == node, where((cells - shift) & mask > bound, (at & 0) + if_so, if_not), at)
            store(ends, 0, at)
            total, root = sums[outputs[tree]], node_starts[tree]
            for row in range(LANES):
                total[row] += item(values, root + item(ends, row))
        for row in range(min(LANES, len(scores) - first)):
            for output in range(len(sums)):
                scores[first + row, output] = sums[output, row]
