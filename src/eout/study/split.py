"""Folds over the training rows, which keep each unit whole."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError

LEAST_UNITS = 4
SINGLE_FOLD_SHARE = 0.2
FORWARD_SHARE = 0.5  # Forward folds assess the later half, so that the first still has a past to learn from.


class Fold(NamedTuple):
    analysis: Array  # The rows to fit on.
    assessment: Array  # The rows to score.


@dataclass(frozen=True)
class Split:
    """How some rows were drawn: their weights, and which of them are not independent of each other."""

    weights: Array  # Their mean is 1.
    units: Array  # Rows share a unit if they are copies, of one group, or close in time.
    times: Array | None = None

    def take(self, rows: Array) -> "Split":
        weights = self.weights[rows]
        return Split(
            weights / weights.mean(), self.units[rows], None if self.times is None else self.times[rows]
        )


def enough_units(units: Array) -> Array | None:
    """Return the units, or None if they are too few to measure how units differ: rows must then stand in."""
    return units if np.count_nonzero(np.bincount(units)) >= LEAST_UNITS else None


def time_blocks(times: Array, n_blocks: int) -> Array:
    """Number the rows by block of time, with about equal rows in each and equal times together."""
    ordered = np.sort(times)
    return np.searchsorted(
        np.unique(ordered[np.arange(1, n_blocks) * len(times) // n_blocks]), times, "right"
    )


def make_folds(split: Split, strata: Array, n_folds: int, seed: int) -> list[Fold]:
    """Return about `n_folds` folds; 1 is a single validation set. With times they run forward."""
    if split.times is not None:
        return _forward_folds(split.times, n_folds)
    _, first, unit, sizes = np.unique(split.units, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("All the training rows are one group or one record, so no model can be validated.")
    n_parts = min(len(sizes), n_folds if n_folds > 1 else round(1 / SINGLE_FOLD_SHARE))
    # Dealing out units in order of class and size gives each part a like share of both.
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.lexsort((np.log2(sizes[order]).astype(int), strata[first[order]]))]
    part = np.empty(len(sizes), dtype=np.int64)
    part[order] = np.arange(len(sizes)) % n_parts
    parts = part[unit]
    return [
        Fold(np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in range(min(n_folds, n_parts))
    ]


def _forward_folds(times: Array, n_folds: int) -> list[Fold]:
    """Return folds that learn from the past and are scored on what came next, the latest first."""
    ordered = np.sort(times)
    later = ordered[ordered > ordered[0]]
    if not len(later):
        raise InputError("All the training rows have the same time, so --time cannot order them.")
    assessed = FORWARD_SHARE if n_folds > 1 else SINGLE_FOLD_SHARE
    positions = (len(times) * (1 - assessed * np.arange(1, n_folds + 1) / n_folds)).astype(int)
    starts = np.unique(np.maximum(ordered[positions], later[0]))
    ends = [*starts[1:], np.inf]
    return [
        Fold(np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
        for start, end in zip(starts, ends, strict=True)
    ][::-1]
