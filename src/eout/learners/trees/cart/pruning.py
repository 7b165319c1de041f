"""Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

import heapq

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry
from eout.learners.trees.flat import SET_WORDS
from eout.learners.trees.grower import GrowingTree


@kernel_entry
def prune(tree: GrowingTree, price: float) -> None:
    """Keep the smallest subtree with the least impurity plus `price` for each leaf."""
    nodes = tree.nodes
    for index in range(tree.growth.n_nodes - 1, -1, -1):
        node = nodes[index]
        node.value = node.impurity * node.weight / nodes[0].weight + price
        if node.left and nodes[node.left].value + nodes[node.left + 1].value < node.value * (1 - 1e-12):
            node.value = nodes[node.left].value + nodes[node.left + 1].value
        else:
            node.left = 0
    # Close the gaps. Parents come first, and tell their children where they have gone.
    for index in range(1, tree.growth.n_nodes):
        nodes[index].parent = -1
    n_kept = 0
    for index in range(tree.growth.n_nodes):
        node = nodes[index]
        if index and node.parent < 0:
            continue
        if index % 2:
            nodes[node.parent].left = n_kept
        if node.left:
            nodes[node.left].parent = nodes[node.left + 1].parent = n_kept
        nodes[n_kept] = node
        for word in range(SET_WORDS):
            tree.sets[n_kept, word] = tree.sets[index, word]
        n_kept += 1
    tree.growth.n_nodes = n_kept


def pruning_path(left: Array, risks: Array) -> tuple[Array, Array]:
    """Return the prices at which a tree loses one branch after another, and its leaves' total risk at each.

    Each branch keeps a heap of the cuts below it, dearest first, as (-price, risk added, leaves lost).
    Cuts that are dearer than cutting the whole branch never happen alone, and merge into that cut.
    """
    children, risk = left.tolist(), risks.tolist()
    cuts: dict[int, list[tuple[float, float, int]]] = {}
    for node in reversed(np.flatnonzero(left).tolist()):
        first = children[node]
        fewer, heap = sorted((cuts.pop(first, []), cuts.pop(first + 1, [])), key=len)
        for cut in fewer:
            heapq.heappush(heap, cut)
        added, lost = max(0.0, risk[node] - risk[first] - risk[first + 1]), 1
        while heap and -heap[0][0] >= added / lost:
            _, more_added, more_lost = heapq.heappop(heap)
            added, lost = added + more_added, lost + more_lost
        heapq.heappush(heap, (-added / lost, added, lost))
        cuts[node] = heap
    steps = np.array([(0.0, risks[left == 0].sum(), 0), *sorted(cuts.get(0, []), reverse=True)])
    return np.abs(steps[:, 0]), np.cumsum(steps[:, 1])
