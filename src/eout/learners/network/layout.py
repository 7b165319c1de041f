"""How a network reads a row of features: what it embeds, and the range that it believes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import require, stored_array

MOST_SUMMARISED_ROWS = 20_000
LEAST_RAMP = 1e-6  # Features are of about unit size, so a narrower ramp would only magnify rounding.


class Minibatch(NamedTuple):
    """Some rows, which lie along the last axis of each array."""

    plain: Array  # features x rows
    ramps: Array  # embedded numbers x ramps x rows
    slots: Array  # categories x rows


@dataclass(frozen=True)
class NetworkLayout:
    """Plain features come first, then one for each embedded category: its level's slot in a table.

    An embedded number is also cut into ramps, which each rise from 0 to 1 between two quantiles.
    """

    low: Array  # Features are held within these bounds.
    high: Array
    number_columns: Array
    ramp_starts: Array  # embedded numbers x ramps, as are the next two
    ramp_slopes: Array
    ramp_means: Array
    category_columns: Array

    @classmethod
    def of(cls, X: Array, n_ramps: int, most_numbers: int, n_categories: int = 0) -> Self:
        """Return the layout of these training rows. It embeds the numbers with the most distinct values."""
        n_plain = X.shape[1] - n_categories
        low, high = X.min(axis=0).astype(np.float32), X.max(axis=0).astype(np.float32)
        low[n_plain:] = 0  # The slot for unseen levels comes first, and may have no training row.
        ordered = np.sort(X[:: len(X) // MOST_SUMMARISED_ROWS + 1, :n_plain].T.astype(np.float32))
        n_steps = np.count_nonzero(np.diff(ordered), axis=1)
        columns = np.argsort(-n_steps, kind="stable")[:most_numbers]
        columns = np.sort(columns[n_steps[columns] > 1])
        ordered = ordered[columns]
        knots = ordered[:, np.linspace(0, ordered.shape[1] - 1, n_ramps + 1).round().astype(np.intp)]
        starts, widths = knots[:, :-1].copy(), np.diff(knots)
        slopes = (widths >= LEAST_RAMP) / np.maximum(widths, LEAST_RAMP)
        means = np.zeros_like(starts)
        for position, values in enumerate(ordered):
            means[position] = _ramps(values, starts[position], slopes[position]).mean(axis=-1)
        return cls(low, high, columns, starts, slopes, means, np.arange(n_plain, X.shape[1]))

    @property
    def n_plain(self) -> int:
        return len(self.low) - len(self.category_columns)

    @property
    def n_slots(self) -> int:
        return int(self.high[self.category_columns].max(initial=-1)) + 1

    def batch(self, X: Array) -> Minibatch:
        """Return these rows as the first layer needs them, in their own precision."""
        features = np.fmin(np.fmax(X, self.low), self.high).T.copy()
        ramps = _ramps(features[self.number_columns], self.ramp_starts, self.ramp_slopes)
        ramps -= self.ramp_means[..., None]
        return Minibatch(features[: self.n_plain], ramps, features[self.category_columns].astype(np.intp))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        low, high = (stored_array(arrays, name, np.float32, (n_features,)) for name in ("low", "high"))
        numbers, categories = (
            stored_array(arrays, name, np.int64, (None,), within=(0, n_features - 1))
            for name in ("number_columns", "category_columns")
        )
        starts = stored_array(arrays, "ramp_starts", np.float32, (len(numbers), None))
        slopes, means = (
            stored_array(arrays, n, np.float32, starts.shape) for n in ("ramp_slopes", "ramp_means")
        )
        are_last = np.array_equal(categories, np.arange(n_features - len(categories), n_features))
        require(are_last and (low[categories] >= 0).all(), "a network's categories do not fit its features")
        require((low <= high).all(), "a network's bounds are crossed")
        return cls(low, high, numbers, starts, slopes, means, categories)


def _ramps(values: Array, starts: Array, slopes: Array) -> Array:
    ramps = values[..., None, :] - starts[..., None]
    ramps *= slopes[..., None]
    return ramps.clip(0, 1, out=ramps)
