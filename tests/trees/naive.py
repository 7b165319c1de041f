"""Slow, obvious versions of the tree routines, and tables to try them on."""

import numpy as np

from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, SET_WORDS


def table(n_rows=600, n_columns=5, *, values=40, missing=0.0, seed=0):
    """Return columns with few enough values to be binned exactly, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, values, (n_rows, n_columns)).astype(float)
    y = np.sin(6 * X[:, 0] / values) + 2 * X[:, 1] * X[:, 2] / values**2 + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def classes_of(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def scores(predictor, X):
    trees, sums = predictor.trees, np.zeros((len(X), predictor.n_outputs))
    set_numbers = np.cumsum(trees.nodes["rule"] == CATEGORY) - 1
    entry_ends = np.cumsum(trees.nodes["n_entries"]).astype(int)
    for row, x in enumerate(X):
        for root in np.cumsum(trees.sizes) - trees.sizes:
            at = root
            while (node := trees.nodes[at])["left"]:
                value = x[node["feature"]]
                if node["rule"] == CATEGORY:
                    bit = int(value - node["threshold"]) + 1 if 0 <= value - node["threshold"] < 255 else 0
                    right = int(trees.sets[SET_WORDS * set_numbers[at] + bit // 64]) >> bit % 64 & 1
                else:
                    right = node["rule"] == MISSING_RIGHT if np.isnan(value) else value > node["threshold"]
                at = root + int(node["left"]) + int(right)
            entries = slice(entry_ends[at] - int(node["n_entries"]), entry_ends[at])
            sums[row, trees.outputs[entries]] += trees.values[entries]
    return predictor.baseline + sums / predictor.divisor
