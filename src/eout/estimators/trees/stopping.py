"""Early stopping for the boosting estimators. Scores are better when higher."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError


def hold_out(n_rows: int, n_held: int, classes: Array | None, seed: int) -> tuple[Array, Array]:
    """Return training and validation rows. Each class is shared in proportion, and keeps a row for training."""
    order = np.random.default_rng(seed).permutation(n_rows)
    places = (2 * np.arange(n_held) + 1) * n_rows // (2 * n_held)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
        places = places[(places > 0) & (classes[order[places]] == classes[order[places - 1]])]
    if not 0 < len(places) < n_rows or n_held >= n_rows:
        raise InputError(
            f"Early stopping cannot hold out {n_held} of {n_rows} rows; change validation_fraction."
        )
    held = np.zeros(n_rows, bool)
    held[order[places]] = True
    return np.flatnonzero(~held).astype(np.uint32), np.flatnonzero(held)


def rounds_before_stop(scores: Sequence[float], patience: int, tolerance: float) -> int:
    """Return how many more rounds must be grown before the rule could stop the fit: 0 if it does now.

    It stops when none of the last `patience` scores beats the one before them by more than `tolerance`.
    """
    best_since, needed = -np.inf, patience
    for age in range(1, min(patience + 1, len(scores))):
        best_since = max(best_since, scores[-age])
        if not best_since > scores[-age - 1] + tolerance:
            needed = patience - age
    return needed
