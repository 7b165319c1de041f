"""Exact quantiles of residuals that lie on many workers.

Residuals are read as integers that sort alike. Each pass weighs them in the buckets of a range, and
the next looks only inside the bucket that holds the quantile, until that holds one value.
"""

from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry
from eout.core.simd.vecmath import bits_of_float64
from eout.learners.trees.boosting.losses import BoostingTargets

BUCKET_BITS = 8
BUCKETS = 2**BUCKET_BITS
SIGN = np.uint64(2**63)


def select(
    count: Callable[[Array], tuple[Array, ...]], n_groups: int, wanted_of: Callable[[Array], Array]
) -> Array:
    """Return two values for each group: the least up to which the weight reaches each of `wanted_of(total)`.

    `count` takes the ranges and returns what `count_residuals` finds in all rows. An empty group gets 0.
    """
    low, high = np.zeros((n_groups, 2), np.uint64), np.full((n_groups, 2), 2**64 - 1, np.uint64)
    wanted = None
    while (low < high).any():
        shifts = np.maximum(0, np.frexp((high - low).astype(np.float64))[1] - BUCKET_BITS).astype(np.uint64)
        weights, ends = count(np.stack([low, high, shifts], axis=-1))
        reached = weights.cumsum(axis=-1)
        wanted = wanted_of(reached[:, :1, -1]) if wanted is None else wanted
        enough = (reached >= np.minimum(wanted[..., None], reached[..., -1:])) & (weights > 0)
        chosen = (*np.indices(low.shape), enough.argmax(axis=-1))
        wanted = wanted - np.where(chosen[-1] > 0, reached[(*chosen[:2], chosen[-1] - 1)], 0)
        low, high = (
            np.where(enough[chosen], end, SIGN) for end in (~ends[chosen][..., 0], ends[chosen][..., 1])
        )
    return np.where(low & SIGN, low ^ SIGN, ~low).view(np.float64)


@kernel_entry
def count_residuals(
    rows: Array, spans: Array, targets: BoostingTargets, ranges: Array, weights: Array, ends: Array
) -> None:
    """Add to each bucket's weight, and note its least key (inverted, to be a maximum too) and its greatest."""
    for group in range(len(spans)):
        for i in range(spans[group, 0], spans[group, 1]):
            row = rows[i]
            bits = bits_of_float64(targets.y[row] - targets.scores[0, row])
            key = np.uint64(bits) ^ (np.uint64(bits >> 63) | SIGN)
            for which in range(2):
                low, high, shift = ranges[group, which]
                if key - low <= high - low:
                    bucket = (key - low) >> shift
                    weights[group, which, bucket] += targets.weights[row] if len(targets.weights) else 1.0
                    ends[group, which, bucket, 0] = max(ends[group, which, bucket, 0], ~key)
                    ends[group, which, bucket, 1] = max(ends[group, which, bucket, 1], key)
