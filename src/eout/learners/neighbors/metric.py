"""How far apart two rows are."""

import math
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array, as_input


@dataclass(frozen=True)
class Metric:
    """The Minkowski distance, (sum of weight * |gap|^power)^(1 / power).

    Searches compare keys, which are distances before the root. An infinite power takes the largest
    weighted gap.
    """

    power: float = 2.0
    weights: Array | None = None  # One for each column.

    def prepare(self, X: Array) -> Array:
        """Return the rows as the search should see them."""
        return X

    def weights_for(self, prepared: Array) -> Array:
        return as_input(np.ones(prepared.shape[1]) if self.weights is None else self.weights)

    def key_of(self, distance: float) -> float:
        return distance if self.power == math.inf else float(np.float64(distance) ** self.power)

    def to_distances(self, keys: Array) -> Array:
        """Turn keys into distances, in place."""
        if self.power not in (1, math.inf):
            keys **= 1 / self.power
        return keys


EUCLIDEAN = Metric()
