"""How far apart two rows are. Searches compare keys, which rise with the distance and are cheaper."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input

LARGEST_KEY = 1e307
TOO_FAR = "Some distances are too large for float64. Scale the columns down."


@dataclass(frozen=True)
class DistanceMetric:
    """The Minkowski distance, (sum of weight * |gap|^power)^(1 / power).

    An infinite power takes the largest weighted gap.
    """

    power: float = 2.0
    weights: Array | None = None  # One for each column.

    def prepare(self, X: Any, *, queries: bool) -> Any:
        """Return dense or sparse rows as the search should see them."""
        return X

    def weights_for(self, prepared: Any) -> Array:
        return as_input(np.ones(prepared.shape[1]) if self.weights is None else self.weights)

    def stretch_for(self, prepared: Any) -> Array:
        """Return the factors on the columns that would have the effect of the weights."""
        return self.weights_for(prepared) ** (1 / self.power or 1.0)

    def key_of(self, distance: float) -> float:
        with np.errstate(over="ignore"):
            return distance if self.power == math.inf else float(np.float64(distance) ** self.power)

    def to_distances(self, keys: Array) -> Array:
        """Turn keys into distances, in place."""
        if self.power == 2:
            return np.sqrt(keys, out=keys)
        if self.power not in (1, math.inf):
            keys **= 1 / self.power
        return keys


@dataclass(frozen=True)
class Cosine(DistanceMetric):
    """One minus the cosine: half the squared distance between rows that are scaled to length 1."""

    def prepare(self, X: Any, *, queries: bool) -> Any:
        stretch = np.sqrt(super().weights_for(X))
        if isinstance(X, np.ndarray):
            units = np.zeros((len(X), X.shape[1] + 2))
            # Dividing by the largest value first makes multiples of one row equal, and cannot overflow.
            np.divide(X, _nonzero(np.abs(X).max(axis=1))[:, None], out=units[:, :-2], dtype=np.float64)
            units[:, :-2] *= stretch
            lengths = np.sqrt(np.einsum("ij,ij->i", units, units))
            units /= _nonzero(lengths)[:, None]
            units[:, -2:] = _zero_marks(lengths, queries)
            return units
        from scipy import sparse

        scaled, counts = X.astype(np.float64), np.diff(X.indptr)
        scaled.data /= np.repeat(_nonzero(abs(X).max(axis=1).toarray().ravel()), counts)
        scaled.data *= stretch[scaled.indices]
        lengths = np.sqrt(scaled.power(2) @ np.ones(X.shape[1]))
        scaled.data /= np.repeat(_nonzero(lengths), counts)
        return sparse.hstack([scaled, sparse.csr_array(_zero_marks(lengths, queries))], format="csr")

    def weights_for(self, prepared: Any) -> Array:
        return as_input(np.ones(prepared.shape[1]))

    def key_of(self, distance: float) -> float:
        return 2 * distance

    def to_distances(self, keys: Array) -> Array:
        keys /= 2
        return keys


def _nonzero(divisors: Array) -> Array:
    return np.where(divisors > 0, divisors, 1)


def _zero_marks(lengths: Array, queries: bool) -> Array:
    """Return two more columns, which put a row of zeros at right angles to everything."""
    return np.outer(lengths == 0, [queries, not queries]).astype(np.float64)


@dataclass(frozen=True)
class Haversine(DistanceMetric):
    """The angle between places given as latitude and longitude in radians, found from their chord."""

    def prepare(self, X: Any, *, queries: bool) -> Any:
        latitude, longitude = np.array(X.T, np.float64, order="C")
        across = np.cos(latitude)
        return np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])

    def key_of(self, distance: float) -> float:
        return (2 * math.sin(distance / 2)) ** 2 if distance < math.pi else math.inf

    def to_distances(self, keys: Array) -> Array:
        return 2 * np.arcsin(np.minimum(np.sqrt(keys) / 2, 1))


@dataclass(frozen=True)
class Gower(DistanceMetric):
    """The weighted mean, over the columns that both rows have, of their differences (Gower, 1971).

    Numbers differ by their gap over the column's range, and categories by 0 or 1. NaN is missing.
    """

    power: float = 1.0
    categorical: tuple[int, ...] = ()


EUCLIDEAN = DistanceMetric()
