"""Which columns of some new rows are spread differently from the training rows."""

import numpy as np
from scipy.special import chdtrc

from eout.core.arrays import Array
from eout.model.inputs import Inputs, Schema
from eout.model.profile import Profile
from eout.study.evaluation.assess import Json

FALSE_ALARM = 0.02  # Over all the columns together.
LEAST_SHIFT = (
    0.07  # The share of rows that would have to move. Large samples make less than this significant.
)
LEAST_EXPECTED_ROWS = 8


def drifted_columns(schema: Schema, profile: Profile, inputs: Inputs, independent_share: float) -> list[Json]:
    """Return the columns that differ, the most shifted first. Dates are left aside: they always move on.

    `independent_share` is the number of independent units per row, which is 1 without groups or copies.
    """
    return drift_in_counts(schema, profile, profile.count(inputs), independent_share)


def drift_in_counts(schema: Schema, profile: Profile, counts: Array, independent_share: float) -> list[Json]:
    dates = {column.name for column in schema.columns if column.kind == "date"}
    names = schema.sources[: len(profile.counts)]
    pairs = zip(names, profile.counts, counts, strict=True)
    tests = [(name, *_compare(old, new, independent_share)) for name, old, new in pairs if name not in dates]
    drifted = [
        (name, shift, p) for name, shift, p in tests if shift >= LEAST_SHIFT and p * len(tests) < FALSE_ALARM
    ]
    return [
        {"column": name, "shift": shift, "p_value": p}
        for name, shift, p in sorted(drifted, key=lambda t: -t[1])
    ]


def _compare(old: Array, new: Array, independent_share: float) -> tuple[float, float]:
    """Return the total variation distance between two rows of counts, and Pearson's p-value."""
    counts = np.array([old, new], dtype=np.float64)
    totals = counts.sum(axis=1, keepdims=True)
    if not totals.all():
        return 0.0, 1.0
    is_small = counts.sum(axis=0) * totals.min() / totals.sum() < LEAST_EXPECTED_ROWS / max(
        1, 200 / totals.min()
    )
    is_small &= counts[totals.argmin()] < 2 * LEAST_EXPECTED_ROWS  # A cell that emptied is no small one.
    is_small[-2] |= is_small.any()  # Small cells join the one that holds the top values or the other levels.
    counts = np.column_stack([counts[:, ~is_small], counts[:, is_small].sum(axis=1)])
    counts = counts[:, counts.any(axis=0)]
    expected = totals * counts.sum(axis=0) / totals.sum()
    statistic = ((counts - expected) ** 2 / expected).sum() * independent_share
    shares = counts / totals
    return float(np.abs(shares[0] - shares[1]).sum() / 2), float(
        chdtrc(max(1, counts.shape[1] - 1), statistic)
    )
