"""Trees with one number in each leaf, which is all that the formats allow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.trees.flat import SET_WORDS, running_total
from eout.learners.trees.predict.predictor import TreePredictor


class ScalarTrees(NamedTuple):
    """What the trees add to one score. A reference r to a child or a root is a split, or else the leaf ~r."""

    baseline: float
    roots: Array
    splits: Array  # As `flat.Node`.
    left: Array
    right: Array
    leaves: Array


def scalar_trees(predictor: TreePredictor) -> Iterator[ScalarTrees]:
    """Yield each score's trees, without the branches that add nothing to it."""
    sizes, nodes, _, outputs, values = predictor.trees
    roots = running_total(sizes)[:-1]
    is_split, left = nodes["left"] > 0, nodes["left"] + roots.repeat(sizes)
    owners = np.arange(len(nodes)).repeat(nodes["n_entries"])
    parents = np.arange(len(nodes))
    parents[left[is_split]] = parents[left[is_split] + 1] = np.flatnonzero(is_split)
    for output, baseline in enumerate(predictor.baseline):
        own = outputs == output
        added = np.bincount(owners[own], values[own] / predictor.divisor, len(nodes))
        is_kept, reached = np.zeros(len(nodes), bool), owners[own]
        while len(reached := np.unique(parents[reached][~is_kept[parents[reached]]])):
            is_kept[reached] = True
        is_kept &= is_split
        kept = np.flatnonzero(is_kept)
        children = np.concatenate([left[kept], left[kept] + 1])
        leaves = children[~is_kept[children]]
        references = np.cumsum(is_kept) - 1
        references[leaves] = ~np.arange(len(leaves))
        yield ScalarTrees(
            float(baseline + added[roots].sum()),  # A tree may be a single leaf.
            references[roots[is_kept[roots]]],
            nodes[kept],
            references[left[kept]],
            references[left[kept] + 1],
            added[leaves],
        )


def rightward_codes(predictor: TreePredictor, split: np.void) -> tuple[bool, Array]:
    """Say whether missing and unknown codes go right at a category's split, and which codes go the other way."""
    words = predictor.trees.sets[split["start"] : split["start"] + SET_WORDS].astype("<i8")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    return bool(bits[0]), np.flatnonzero(bits[1:] != bits[0]) + split["threshold"]
