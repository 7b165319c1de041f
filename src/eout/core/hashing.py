"""A fixed hash. Which rows are sealed depends on it, so it must never change."""

import numpy as np

from eout.core.arrays import Array


def scramble(keys: Array) -> Array:
    """Return the SplitMix64 hash of each whole number (Steele, Lea and Flood, 2014)."""
    bits = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def float_bits(values: Array) -> Array:
    """Return each number as 64 bits, the same for every NaN and for both zeros."""
    return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)


def uniform_hash(keys: Array) -> Array:
    """Return a number in [0, 1) for each key."""
    return (scramble(keys) >> np.uint64(11)) / 2.0**53
