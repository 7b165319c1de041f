"""Folds over the training rows, which keep each unit whole."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.theory.intervals import Spread, clustered_spread

LEAST_UNITS = 4
SINGLE_FOLD_SHARE = 0.2
ENOUGH_ASSESSED_UNITS = 40_000  # To tell models apart. The fewer there are, the less need of a refit.
ENOUGH_MINORITY_UNITS = 5000  # Outside the commonest class.
HORIZON_SHARE = 0.25  # Of the training rows: as many as the latest fifth of the table, which is sealed.
ORIGINS_SHARE = 0.35  # Origins lie within this share of the rows, so that the first still has a past.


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


def spread_of(influence: Array, weights: Array, units: Array | None) -> Spread:
    """Return the uncertainty that follows from the rows' influence. Without `units`, rows are independent."""
    units = None if units is None else enough_units(units)
    return clustered_spread(influence, weights, np.arange(len(weights)) if units is None else units)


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
    sizes = np.bincount(split.units)
    stratum = np.empty(len(sizes), dtype=np.int16)
    stratum[split.units[::-1]] = strata[::-1]  # That of the unit's first row.
    is_used = sizes > 0
    sizes, stratum = np.log2(sizes[is_used]).astype(np.int8), stratum[is_used]
    if len(sizes) < 2:
        raise InputError("All the training rows are one group or one record, so no model can be validated.")
    n_parts = min(len(sizes), n_folds if n_folds > 1 else _count_parts(np.bincount(stratum)))
    # Dealing out units in order of class and size gives each part a like share of both.
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.lexsort((sizes[order], stratum[order]))]
    part = np.empty(len(is_used), dtype=np.int16)
    part[np.flatnonzero(is_used)[order]] = np.arange(len(sizes)) % n_parts
    parts = part[split.units]
    return [
        Fold(np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in range(min(n_folds, n_parts))
    ]


def _count_parts(class_units: Array) -> int:
    """Return n, where one unit in n makes the single validation set. A huge table can spare a smaller share."""
    n_units = int(class_units.sum())
    n_minority = n_units - int(class_units.max()) if len(class_units) > 1 else n_units
    most = min(n_units // ENOUGH_ASSESSED_UNITS, n_minority // ENOUGH_MINORITY_UNITS)
    return max(round(1 / SINGLE_FOLD_SHARE), most)


def _forward_folds(times: Array, n_folds: int) -> list[Fold]:
    """Return folds that learn from the past and are scored on what came next, the latest first."""
    ordered = np.sort(times)
    later = ordered[ordered > ordered[0]]
    if not len(later):
        raise InputError("All the training rows have the same time, so --time cannot order them.")
    # Each fold looks as far ahead as the test does, since models that level off do well at short range.
    step = min(HORIZON_SHARE / 2, ORIGINS_SHARE / max(1, n_folds - 1))
    positions = (len(times) * (1 - HORIZON_SHARE - step * np.arange(n_folds))).astype(int)
    folds: list[Fold] = []
    for origin in np.unique(np.maximum(ordered[positions], later[0]))[::-1]:
        past = np.flatnonzero(times < origin)
        end = ordered[min(len(past) + math.ceil(HORIZON_SHARE * len(times)), len(times) - 1)]
        is_ahead = (times >= origin) & ((times < end) | (times == origin) | (not folds))
        folds.append(Fold(past, np.flatnonzero(is_ahead)))
    return folds
