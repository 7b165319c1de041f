"""The shapes, and made-up rows of each."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# The usual rows and columns, before an estimator's own scale. "row" predicts one row a call.
SHAPES = {
    "tiny": (137, 7),
    "wide": (311, 6007),
    "tall": (120_011, 23),
    "classes": (20_011, 19),
    "float32": (40_009, 53),
    "sparse": (12_007, 20_011),
    "frame": (50_021, 31),
    "row": (3001, 17),
}
SMALL = ("tiny", "row")
MANY_CLASSES = 37
LEAST_NEW_ROWS = 1009  # So that the held-out loss means something.
WORDS_IN_A_ROW = 47


class Data(NamedTuple):
    X: Any
    y: Any
    new_X: Any
    new_y: Any


def make_data(task: str, shape: str, n_rows: int, n_columns: int, seed: int) -> Data:
    """Return training rows, and at least as many new ones."""
    rng, n_all = np.random.default_rng(seed), n_rows + max(n_rows, LEAST_NEW_ROWS)
    n_classes = MANY_CLASSES if shape == "classes" else 2
    if shape == "sparse":
        X = documents(rng, n_all, n_columns)
        hidden = X @ (rng.normal(size=(n_columns, 9)) * (rng.random((n_columns, 1)) < 0.2))
        hidden = (hidden - hidden.mean(axis=0)) / hidden.std(axis=0)
    else:
        X = measurements(rng, task, n_all, n_columns, max(n_classes, 7))
        hidden = X[:, :9].copy()
    y = targets(rng, task, hidden, n_classes)
    if shape == "float32":
        X, y = X.astype(np.float32), y.astype(np.float32 if task == "numbers" else y.dtype)
    if shape == "frame":
        X = mixed_frame(X)
        y = np.array(["no", "yes"], object)[y] if task == "classes" else y
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def measurements(rng: np.random.Generator, task: str, n_rows: int, n_columns: int, n_groups: int) -> Any:
    """Return correlated columns: mixed sources, overlapping groups, or noise around three hidden factors."""
    if task == "sources":
        n_sources = min(n_columns, 60)
        return rng.laplace(size=(n_rows, n_sources)) @ rng.normal(size=(n_sources, n_columns))
    X = rng.standard_normal((n_rows, n_columns))
    if task == "clusters":
        X += rng.normal(size=(n_groups, n_columns))[rng.integers(n_groups, size=n_rows)]
    else:
        X += rng.normal(0, 0.4, (n_rows, 3)) @ rng.normal(size=(3, n_columns))
    return X


def documents(rng: np.random.Generator, n_rows: int, n_words: int) -> Any:
    """Return rows of unit length, with words drawn by Zipf's law and the rare ones weighing more."""
    words = (n_words ** rng.random(n_rows * WORDS_IN_A_ROW)).astype(np.int32)
    starts = np.arange(n_rows + 1) * WORDS_IN_A_ROW
    X = sparse.csr_matrix((np.log(2.0 + words), words, starts), shape=(n_rows, n_words))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    return X


def targets(rng: np.random.Generator, task: str, hidden: Any, n_classes: int) -> Any:
    terms = np.column_stack([hidden, hidden[:, 0] * hidden[:, 1], np.sin(2 * hidden[:, -1])])
    scores = terms @ rng.normal(0, 0.6, (terms.shape[1], n_classes))
    if task == "classes":
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return scores[:, 0] + rng.normal(size=len(scores)) + 3


def mixed_frame(X: Any) -> Any:
    """Return a pandas frame in which every fourth column holds whole numbers."""
    import pandas as pd

    return pd.DataFrame({f"x{j}": x.round().astype(int) if j % 4 == 3 else x for j, x in enumerate(X.T)})
