"""Parameter and input checks that all estimators share."""

import math
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from eout.core.arrays import Array
from eout.core.context import Context, count_threads
from eout.core.errors import ALL_WEIGHTS_ZERO, InputError

MANY_LABELS = 2000  # From here on, counting small whole labels is quicker than sorting them.

ClassWeight = Mapping[Any, float] | str | None
_ensemble_jobs: ContextVar[int | None] = ContextVar("ensemble_jobs", default=None)


def context_for(n_jobs: int | None = None) -> Context:
    """Return the context of one call. Unlike in scikit-learn, None means all cores."""
    return Context(count_threads(_ensemble_jobs.get() if n_jobs is None else n_jobs))


@contextmanager
def members_use(n_jobs: int | None) -> Iterator[None]:
    """Give an ensemble's `n_jobs` to the estimators that it calls on this thread, unless they have their own."""
    token = _ensemble_jobs.set(_ensemble_jobs.get() if n_jobs is None else n_jobs)
    try:
        yield
    finally:
        _ensemble_jobs.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into eout, however deep the call has gone."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("eout.", "contextlib", "sklearn.callback")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_deprecated(spelling: str, instead: str) -> None:
    """These classes follow scikit-learn's, so they will lose a spelling or change a default when it does."""
    warn(f"{spelling} is deprecated, as in scikit-learn. {instead}", FutureWarning)


class WrongTypeError(InputError, TypeError):
    """Bad input for which scikit-learn raises a TypeError."""


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` once it lies between the bounds. With `above`, it may not equal `low`."""
    if not (isinstance(value, Real) and low <= float(value) <= high) or (above and value == low):
        raise InputError(f"{name} must be a number in {'(' if above else '['}{low}, {high}], got {value!r}.")
    return float(value)


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not (isinstance(value, (int, Integral)) and low <= int(value) <= high):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a whole number {bounds}, got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if isinstance(value, np.ndarray) or value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def refuse_method(name: str, value: str, job: str) -> NoReturn:
    """A hint is not followed, but one that names a method unfit for the job is a mistake, as in scikit-learn."""
    raise InputError(f"{name}={value!r} cannot {job}. Leave {name} out, and a method that can is chosen.")


def check_flags(estimator: Any, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(estimator, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, got {value!r}.")


def check_penalties(name: str, values: Any, *, above_zero: bool = False) -> Array:
    """Return a number, or a sequence of them, as a flat array."""
    array = np.asarray(values).ravel()
    is_numbers = array.size and array.dtype.kind in "iuf"
    if not (is_numbers and 0 <= array.min() <= array.max() < np.inf) or (above_zero and not array.all()):
        least = "above 0" if above_zero else "of at least 0"
        error = InputError if is_numbers else WrongTypeError
        raise error(f"{name} must hold finite numbers {least}, got {values!r}.")
    return array.astype(np.float64)


def check_target_penalties(alpha: Any, n_targets: int) -> Array:
    """Return one penalty for all targets, or one for each."""
    penalties = check_penalties("alpha", alpha)
    if len(penalties) not in (1, n_targets):
        raise InputError(f"alpha has {len(penalties)} values, but the number of targets is {n_targets}.")
    return penalties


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
        raise InputError(ALL_WEIGHTS_ZERO)
    if weights.max() < np.finfo(np.float64).tiny:
        raise InputError("sample_weight is too small to calculate with. Rescale it.")
    return weights


def require_finite_target(y: Array) -> None:
    """Check a target once it is floats: None and text such as "nan" pass scikit-learn's own check."""
    if not np.isfinite(y).all():
        assert_all_finite(y, input_name="y")


def encode_classes(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    if y.ndim == 1 and y.dtype.kind in "OU" and (found := _encode_text(y)):
        return found
    is_whole = y.dtype.kind in "biu" or (
        y.dtype.kind == "f" and np.abs(y).max() < 2**31 and (y == y.round()).all()
    )
    if not is_whole:  # Whole numbers are always classes, and the check sorts them again.
        check_classification_targets(y)
    elif y.ndim == 1 and len(y) >= MANY_LABELS and -1 <= y.min() <= y.max() <= 2**16:
        slots = np.add(y, 1, dtype=np.intp, casting="unsafe")
        is_used = np.bincount(slots) > 0
        return (np.flatnonzero(is_used) - 1).astype(y.dtype), (is_used.cumsum() - 1).take(slots)
    classes = np.unique(y)
    return classes, np.searchsorted(classes, y)


def _encode_text(y: Array) -> tuple[Array, Array] | None:
    """Hash a few different labels, which is many times faster than sorting them all."""
    labels = y.tolist()
    if not isinstance(labels[0], str):
        return None
    names = set(labels)
    if 2 * len(names) > len(y) or not all(isinstance(name, str) for name in names):
        return None
    positions = {name: position for position, name in enumerate(sorted(names))}
    return np.array(list(positions), y.dtype), np.fromiter(map(positions.get, labels), np.intp, len(y))


def require_two_classes(classes: Array) -> None:
    if len(classes) < 2:
        raise InputError(f"A classifier needs at least 2 classes, but y holds only one class: {classes[0]}.")


def class_weights(class_weight: ClassWeight, classes: Array, codes: Array, weights: Array | None) -> Array:
    """Return each class's weight. "balanced" evens out the classes' total `weights`, or their rows."""
    if class_weight is None:
        return np.ones(len(classes))
    with np.errstate(divide="ignore"):
        by_class = compute_class_weight(
            class_weight, classes=classes, y=classes[codes], sample_weight=weights
        )
    if class_weight == "balanced":
        by_class[np.isinf(by_class)] = 0.0  # Every row of such a class has weight zero already.
    if not (np.isfinite(by_class).all() and by_class.min() >= 0):
        raise InputError("class_weight must hold finite numbers that are not negative.")
    return by_class


def weigh_classes(
    class_weight: ClassWeight, classes: Array, codes: Array, weights: Array | None, *, by_rows: bool = False
) -> Array | None:
    """Return the row weights multiplied by each row's class weight.

    With `by_rows`, "balanced" counts rows whatever their weights, as some of scikit-learn's classifiers do.
    """
    if class_weight is None:
        return weights
    product = class_weights(class_weight, classes, codes, None if by_rows else weights)[codes]
    if weights is not None:
        product *= weights
    if not 0 < product.sum() < np.inf:
        raise InputError("class_weight must leave the rows a finite total weight above zero.")
    return product


def draw_seed(random_state: Any) -> int:
    """Turn scikit-learn's `random_state` into the integer seed that learners take."""
    if isinstance(random_state, Integral):
        return check_integer("random_state", random_state, 0, 2**32 - 1)
    return int(check_random_state(random_state).randint(2**31 - 1))
