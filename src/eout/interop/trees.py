"""The trees inside an estimator, as the plain arrays that other tools read."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.learners.trees.flat import MISSING_LEFT, Trees, running_total
from eout.learners.trees.predict.predictor import TreePredictor


class PlainTree(NamedTuple):
    """Parallel arrays over nodes. A row goes left if it is at most the threshold. A leaf's children are -1."""

    left: Array
    right: Array
    missing_left: Array
    features: Array
    thresholds: Array
    values: Array  # nodes x outputs: what a leaf adds to the model's scores.


def predictor_of(model: Any) -> TreePredictor:
    check_is_fitted(model)
    held = (getattr(model, each, None) for each in ("_predictor", "_forest", "_vote"))
    predictor, name = next(filter(None, held), None), type(model).__name__
    if not isinstance(predictor, TreePredictor):
        raise InputError(f"This {name} is not one of eout's trees, or an ensemble of them.")
    if getattr(model, "is_categorical_", None) is not None:
        raise InputError(
            f"This {name} splits on sets of categories, and only thresholds can be handed over. Encode the "
            "categories as numbers, and fit with categorical_features=None."
        )
    return predictor


def plain_trees(predictor: TreePredictor) -> Iterator[PlainTree]:
    trees: Trees = predictor.trees
    ends, entries = running_total(trees.sizes), running_total(trees.nodes["n_entries"])
    for start, stop in pairwise(ends):
        nodes, own = trees.nodes[start:stop], slice(entries[start], entries[stop])
        values, left = np.zeros((len(nodes), predictor.n_outputs)), nodes["left"].astype(np.int64)
        values[np.repeat(np.arange(len(nodes)), nodes["n_entries"]), trees.outputs[own]] = trees.values[own]
        yield PlainTree(
            np.where(left, left, -1),
            np.where(left, left + 1, -1),
            nodes["rule"] == MISSING_LEFT,
            nodes["feature"].astype(np.int64),
            nodes["threshold"].copy(),
            values / predictor.divisor,
        )
