"""The flat format of every tree and ensemble."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry
from eout.core.jit.records import Record, UInt16, UInt32

# A number goes right if it exceeds the threshold. A category goes right if its bit in the node's set is
# on: bit 1 stands for the code that `threshold` holds, and bit 0 for missing and all codes out of reach.
MISSING_LEFT, MISSING_RIGHT, CATEGORY = 0, 1, 2
SET_WORDS = 4


class Node(Record):
    """A node of a fitted tree."""

    threshold: float
    left: UInt32  # Counted from the tree's root, and 0 in a leaf. The right child comes next.
    feature: UInt32
    start: UInt32  # Where a leaf's entries or a split's set are. It follows from the other fields.
    n_entries: UInt16
    rule: UInt16


NODE = Node.dtype
MAX_OUTPUTS = 2**16 - 1


class Trees(NamedTuple):
    """Trees laid end to end. A leaf's entries each add a value to one output, and zeros are left out."""

    sizes: Array  # The number of nodes in each tree.
    nodes: Array
    sets: Array  # SET_WORDS words for each category split.
    outputs: Array
    values: Array

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        # As plain bytes, nodes are copied whole and not a field at a time.
        pieces = [part._replace(nodes=part.nodes.view(np.uint8)) for part in (NO_TREES, *parts)]
        trees = cls(*map(np.concatenate, zip(*pieces, strict=True)))
        trees = trees._replace(nodes=trees.nodes.view(NODE))
        _number_starts(trees.nodes)
        return trees

    def split(self, counts: Sequence[int]) -> list["Trees"]:
        """Return views of consecutive runs of trees, to be joined before use."""
        tree_ends = np.cumsum([0, *counts])
        node_ends = running_total(self.sizes)[tree_ends]
        set_ends = SET_WORDS * running_total(self.nodes["rule"] == CATEGORY)[node_ends]
        entry_ends = running_total(self.nodes["n_entries"])[node_ends]
        ends = tree_ends, node_ends, set_ends, entry_ends, entry_ends
        return [
            Trees(*(array[end[run] : end[run + 1]] for array, end in zip(self, ends, strict=True)))
            for run in range(len(counts))
        ]


NO_TREES = Trees(*(np.empty(0, dtype) for dtype in (np.int64, NODE, np.int64, np.uint16, np.float64)))


def running_total(counts: Array) -> Array:
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


@kernel_entry
def _number_starts(nodes: Array) -> None:
    n_words = n_entries = 0
    for index in range(len(nodes)):
        node = nodes[index]
        node.start = n_words if node.rule == CATEGORY else n_entries
        n_words += SET_WORDS * (node.rule == CATEGORY)
        n_entries += node.n_entries
