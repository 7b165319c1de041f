"""Parameter and input checks that all estimators share."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from eout.core.arrays import Array
from eout.core.context import Context, count_threads
from eout.core.errors import InputError


def context_for(n_jobs: int | None = None) -> Context:
    """Return the context of one call. Unlike in scikit-learn, None means all cores."""
    return Context(threads=count_threads(n_jobs))


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` once it lies between the bounds. With `above`, it may not equal `low`."""
    if not (isinstance(value, Real) and low <= float(value) <= high) or (above and value == low):
        raise InputError(f"{name} must be a number in {'(' if above else '['}{low}, {high}], got {value!r}.")
    return float(value)


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {bounds}, got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if isinstance(value, np.ndarray) or value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """Return one float64 weight per row, or None if none were given."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if weights.min() < 0:
        raise InputError("sample_weight holds negative values.")
    if not weights.any():
        raise InputError("Every sample weight is zero; at least one weight must be non-zero.")
    return weights


def encode_classes(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    if y.dtype.kind not in "biu":  # Whole numbers are always classes, and the check sorts them again.
        check_classification_targets(y)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def weigh_classes(
    class_weight: Mapping[Any, float] | str | None, classes: Array, codes: Array, weights: Array | None
) -> Array | None:
    """Return the row weights multiplied by each row's class weight."""
    if class_weight is None:
        return weights
    by_class = compute_class_weight(class_weight, classes=classes, y=classes[codes], sample_weight=weights)
    return by_class[codes] if weights is None else by_class[codes] * weights


def draw_seed(random_state: Any) -> int:
    """Turn scikit-learn's `random_state` into the integer seed that learners take."""
    if isinstance(random_state, Integral):  # Building a RandomState would take longer than a small fit.
        return check_integer("random_state", random_state, 0, 2**32 - 1)
    return int(check_random_state(random_state).randint(2**31 - 1))
