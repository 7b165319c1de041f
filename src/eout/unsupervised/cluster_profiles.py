"""What sets a cluster apart from the other rows."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.unsupervised.space import cluster_sums

Json = dict[str, Any]
LEAST_EFFECT = 0.3  # Standard deviations between a cluster's mean and that of the rest.
LEAST_ERRORS = 2.0


def inside_and_outside(X: Any, labels: Array) -> tuple[Array, Array]:
    """Return the mean of each column of dense or sparse X in each cluster, and in all the other rows."""
    sizes = np.bincount(labels)[:, None]
    sums = cluster_sums(X, labels)
    return sums / sizes, (sums.sum(axis=0) - sums) / (len(labels) - sizes)


def effects(X: Array, labels: Array) -> Array:
    """Return how far each cluster's means are from the rest's, in deviations; 0 if slight, or within chance."""
    inside, outside = inside_and_outside(X, labels)
    gaps = (inside - outside) / np.maximum(X.std(axis=0), 1e-30)
    sizes = np.bincount(labels)[:, None]
    chance = LEAST_ERRORS * np.sqrt(1 / sizes + 1 / (len(labels) - sizes))
    return np.where(np.abs(gaps) >= np.clip(chance, LEAST_EFFECT, 1), gaps, 0)


def trait(kind: str, column: str | None, value: str | None, inside: Any, outside: Any) -> Json:
    """`inside` and `outside` are medians for a number or a date, and shares of rows for the other kinds."""
    return {"kind": kind, "column": column, "value": value, "inside": inside, "outside": outside}


def median_trait(name: str, values: Array, is_member: Array, is_date: bool = False) -> Json | None:
    """Compare medians; or means, where the medians are equal, as those of a column of 0 and 1 may be."""
    sides = [side[~np.isnan(side)] for side in (values[is_member], values[~is_member])]
    if not all(map(len, sides)):
        return None
    kind, middles = "number", [2 * float(np.median(side / 2)) for side in sides]
    if middles[0] == middles[1]:
        kind, middles = "mean", [float((side / len(side)).sum()) for side in sides]
    if is_date:
        return trait(
            "date", name, None, *(str(np.datetime64(int(s), "s")).removesuffix("T00:00:00") for s in middles)
        )
    return trait(kind, name, None, *middles)
