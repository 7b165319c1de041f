"""What the ensembles share in handling the estimator that they repeat."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from eout.core.errors import InputError
from eout.estimators.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor

# Other people's estimators decide for themselves what a cell may hold.
ANY_CELLS = {"accept_sparse": ["csr", "csc"], "dtype": None, "ensure_all_finite": False}


class MemberSequence:
    """Lets a fitted ensemble be read as the list of its members."""

    def __len__(self: Any) -> int:
        return len(self.estimators_)

    def __getitem__(self: Any, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(self.estimators_)


def check_member(estimator: Any) -> Any:
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(f"estimator must be an object with fit and predict, got {estimator!r}.")
    return estimator


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every `random_state`, however deep, follows from `seed`."""
    if (
        type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)
        and not estimator.__sklearn_is_fitted__()
    ):
        member = copy.copy(estimator)  # Cloning would take as long as growing a small tree.
        member.random_state = int(np.random.SeedSequence(seed).generate_state(1)[0] // 2)
        return member
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    seeds = np.random.SeedSequence(seed).generate_state(len(names)) // 2
    return member.set_params(**dict(zip(names, seeds.tolist(), strict=True)))


def take_input_tags(tags: Any, estimator: Any) -> Any:
    if hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        theirs = get_tags(estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = theirs.sparse, theirs.allow_nan
    return tags
