"""Checks on the parameters that the tree estimators share."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_integer

LARGEST_TARGET = 1e140


def check_limit(name: str, value: Any, low: int) -> int | None:
    return None if value is None else check_integer(name, value, low)


def check_splitter(splitter: Any) -> bool:
    """Say whether thresholds are to be drawn at random."""
    check_choice("splitter", splitter, ("best", "random"))
    return bool(splitter == "random")


def feature_position(estimator: Any, name: Any, parameter: str) -> int:
    names = list(getattr(estimator, "feature_names_in_", ()))
    if name not in names:
        reason = "is not among the columns of X" if names else "cannot be found, as X has no column names"
        raise InputError(f"{parameter} names {name!r}, which {reason}.")
    return names.index(name)


def check_monotonic(estimator: Any) -> tuple[int, ...] | None:
    """Return a direction for each feature, from a list or from a dict by column name."""
    given, n_features = estimator.monotonic_cst, estimator.n_features_in_
    if given is None:
        return None
    directions: Any = given
    if isinstance(given, Mapping):
        by_position = {feature_position(estimator, name, "monotonic_cst"): given[name] for name in given}
        directions = [by_position.get(feature, 0) for feature in range(n_features)]
    if np.shape(directions) != (n_features,) or not np.isin(directions, (-1, 0, 1)).all():
        raise InputError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {n_features} features, got {given!r}."
        )
    return tuple(map(int, directions))


def check_interactions(given: Any, n_features: int) -> dict[str, Any]:
    """Return the settings that limit a branch's features. Those that no set names form one more set."""
    if given is None:
        return {}
    if isinstance(given, str):
        check_choice("interaction_cst", given, ("pairwise", "no_interactions"))
        return {"max_interacting": 2 if given == "pairwise" else 1}
    try:
        sets = [
            tuple(check_integer("A feature in interaction_cst", i, 0, n_features - 1) for i in each)
            for each in given
        ]
    except TypeError:
        raise InputError(f"interaction_cst must be a list of lists of features, got {given!r}.") from None
    return {"interactions": (*sets, tuple(set(range(n_features)).difference(*sets)))}


def find_categories(estimator: Any, table: Any) -> Array:
    """Return the positions of the columns that `categorical_features` picks."""
    given, n_features = estimator.categorical_features, estimator.n_features_in_
    if isinstance(given, str) and given == "from_dtype":
        return np.flatnonzero([dtype in (nw.Categorical, nw.Enum) for dtype in table.schema.dtypes()])
    picks = np.asarray(given)
    if picks.ndim == 1 and picks.dtype.kind in "OU":
        return np.unique(
            [feature_position(estimator, name, "categorical_features") for name in picks.tolist()]
        )
    if picks.dtype.kind == "b" and picks.shape == (n_features,):
        return np.flatnonzero(picks)
    if picks.ndim == 1 and picks.dtype.kind in "iu" and picks.min() >= 0 and picks.max() < n_features:
        return np.unique(picks)
    raise InputError(
        "categorical_features must be 'from_dtype', None, column names, a mask over the "
        f"{n_features} features, or positions among them, got {given!r}."
    )


def may_have_categories(given: Any, table: Any) -> bool:
    if isinstance(given, str) and given == "from_dtype":
        return isinstance(table, nw.DataFrame) and any(
            dtype in (nw.Categorical, nw.Enum) for dtype in table.schema.dtypes()
        )
    return given is not None and np.size(given) > 0


def check_numbers(y: Array) -> Array:
    """Return targets as floats, once their squares can be added up."""
    y = np.asarray(y, np.float64)
    if not -LARGEST_TARGET <= y.min() <= y.max() <= LARGEST_TARGET:
        raise InputError(f"The targets must be finite numbers no larger than {LARGEST_TARGET:g} in size.")
    return y


def store_parameters(arguments: dict[str, Any]) -> None:
    """Store an `__init__`'s arguments, as `locals()` gives them, under their own names."""
    vars(arguments["self"]).update((name, value) for name, value in arguments.items() if name != "self")
