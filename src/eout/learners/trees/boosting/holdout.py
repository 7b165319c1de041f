"""The rows that early stopping holds out. Any run of rows can tell which of its own they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.hashing import scramble
from eout.learners.trees.flat import running_total


@dataclass(frozen=True)
class HoldOut:
    """Each class's rows are cut into as many equal stretches as its quota, and one is drawn from each."""

    counts: Array  # The rows of each class. Numbers are all one class.
    quotas: Array
    seed: int

    @classmethod
    def plan(cls, counts: Array, n_held: int, seed: int) -> Self:
        """Share `n_held` among the classes in proportion, leaving each a row for training."""
        n_rows = int(counts.sum())
        reached = (2 * min(n_held, n_rows) * running_total(counts) + n_rows - 1) // (2 * n_rows)
        quotas = np.minimum(np.diff(reached), np.maximum(0, counts - 1))
        if n_held >= n_rows or not quotas.any():
            raise InputError(
                f"Early stopping cannot hold out {n_held} of {n_rows} rows; change validation_fraction."
            )
        return cls(counts, quotas, seed)

    def marks(self, y: Array, before: Array | None = None) -> Array:
        """Say which of some consecutive rows are held out, given how many of each class come `before` them."""
        held, first_draws = np.zeros(len(y), bool), running_total(self.quotas)
        present = count_classes(y, len(self.counts))
        by_class, starts = np.argsort(y, kind="stable") if len(present) > 1 else None, running_total(present)
        for label in np.flatnonzero(self.quotas * present):
            count, quota, first = (
                self.counts[label],
                self.quotas[label],
                0 if before is None else before[label],
            )
            reach = ((np.array([first + 1, first + present[label]]) * quota - 1) // count).tolist()
            stretches = np.arange(reach[0], reach[1] + 1)
            low, high = stretches * count // quota, (stretches + 1) * count // quota
            draws = scramble((self.seed << 31) + first_draws[label] + stretches) >> np.uint64(1)
            ranks = low + draws.astype(np.int64) % (high - low) - first
            ranks = ranks[(ranks >= 0) & (ranks < present[label])]
            held[ranks if by_class is None else by_class[starts[label] + ranks]] = True
        return held


def count_classes(y: Array, n_classes: int) -> Array:
    """Return how many rows each class has. With fewer than two classes, y need not hold codes."""
    return np.bincount(y, minlength=n_classes) if n_classes > 1 else np.array([len(y)])
