"""Tree models for `shap.TreeExplainer`, which takes any model that is described to it as a dict."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.checks import context_for
from eout.estimators.inputs import check_features
from eout.estimators.trees.adaboost import AdaBoostClassifier
from eout.estimators.trees.boosting_base import BoostingBase
from eout.interop.trees import PlainTree, plain_trees, predictor_of
from eout.learners.trees.flat import running_total

UNREACHED = 1e-6  # The weight of a leaf without rows, since SHAP divides by weights.


def to_shap(model: Any, X: Any = None) -> dict[str, Any]:
    """Describe a fitted tree, forest, bag of trees or gradient booster for `shap.TreeExplainer`.

    SHAP weighs each branch by the rows that take it. These are the rows of `X`, such as the training rows.
    Trees and forests remember their own, so only they can do without `X`.
    """
    predictor, is_boosted = predictor_of(model), isinstance(model, BoostingBase)
    if isinstance(model, AdaBoostClassifier):
        raise InputError("As with scikit-learn's, TreeExplainer does not take AdaBoost. Use shap.Explainer.")
    trees = list(plain_trees(predictor))
    if X is not None:
        X = check_features(model, X, sparse=not is_boosted, finite=False)
        leaves = predictor.leaves(X, context_for(getattr(model, "n_jobs", None)))
        weights = [_rows_through(tree, ends) for tree, ends in zip(trees, leaves.T, strict=True)]
    elif hasattr(model, "_statistics"):
        weights = np.split(model._statistics.weights, running_total(predictor.trees.sizes)[1:-1])
    else:
        raise InputError(
            f"{type(model).__name__} keeps no count of the rows in each leaf. Give to_shap rows too."
        )
    if is_classifier(model):
        objective, output = "binary_crossentropy", "log_odds" if is_boosted else "probability"
    else:
        objective, output = "squared_error", "raw_value"
    return {
        "trees": [_described(*each) for each in zip(trees, weights, strict=True)],
        "base_offset": predictor.baseline.copy() if predictor.n_outputs > 1 else float(predictor.baseline[0]),
        "objective": objective,
        "tree_output": output,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
    }


def _rows_through(tree: PlainTree, leaves: Array) -> Array:
    weights = np.maximum(np.bincount(leaves, minlength=len(tree.left)), UNREACHED)
    for node in np.flatnonzero(tree.left > 0)[::-1]:  # Children come after their parent.
        weights[node] = weights[tree.left[node]] + weights[tree.right[node]]
    return weights


def _described(tree: PlainTree, weights: Array) -> dict[str, Array]:
    return {
        "children_left": tree.left,
        "children_right": tree.right,
        "children_default": np.where(tree.missing_left, tree.left, tree.right),
        "features": np.where(tree.left > 0, tree.features, -2),
        "thresholds": tree.thresholds,
        "values": tree.values,
        "node_sample_weight": np.array(weights, np.float64),  # SHAP overwrites it for a background set.
    }
