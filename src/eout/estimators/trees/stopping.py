"""Early stopping for the boosting estimators. Scores are better when higher."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_integer, check_number

AUTO_STOPPING_ROWS = 10_000


def plan_stopping(estimator: Any, n_rows: int, given_validation: bool) -> int:
    """Set `do_early_stopping_`, and return how many of the rows to hold out for it."""
    check_choice("early_stopping", estimator.early_stopping, ("auto", True, False))
    by_itself, share = n_rows > AUTO_STOPPING_ROWS or given_validation, estimator.validation_fraction
    stops = by_itself if estimator.early_stopping == "auto" else bool(estimator.early_stopping)
    estimator.do_early_stopping_ = stops
    if given_validation and not stops:
        raise InputError("X_val and y_val serve early stopping, but early_stopping is False.")
    if given_validation or share is None:
        return 0
    if isinstance(share, Integral):
        return stops * check_integer("validation_fraction", share, 1)
    return stops * math.ceil(check_number("validation_fraction", share, 0, 1, above=True) * n_rows)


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
