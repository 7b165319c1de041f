"""How closely one column settles another, whatever the shape of the link."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.tasks.metrics import ranks

MOST_LEVELS = 64  # Past this, equal values may only mean that two rows are of one subject.


@dataclass(frozen=True)
class Response:
    """What is to be guessed, on rows in random order: class numbers, or the ranks of amounts."""

    y: Array
    is_ordered: bool

    @classmethod
    def of(cls, values: Array, is_ordered: bool) -> Self:
        filled = np.where(np.isnan(values), np.inf, values)
        return cls(ranks(filled) if is_ordered else np.unique(filled, return_inverse=True)[1], is_ordered)

    def take(self, rows: Array) -> "Response":
        return Response(self.y[rows], self.is_ordered)

    @cached_property
    def blind_error(self) -> float:
        """The mean of `errors` over pairs of rows drawn at random."""
        if self.is_ordered:
            return 2 * float(self.y.var())
        return 1 - float(np.sum((np.bincount(self.y) / len(self.y)) ** 2))

    def errors(self, rows: Array, others: Array) -> Array:
        first, second = self.y[rows], self.y[others]
        return (first - second) ** 2 if self.is_ordered else first != second

    def share_left(self, values: Array) -> float:
        """Return the share of a blind guess's error that is left when `values` are known.

        Rows are sorted by the values and each is guessed from the next, as in Chatterjee's (2021)
        correlation. That estimates the best possible squared error or Brier score, with no bins to choose.
        """
        pairs = _neighbours(values)
        return float(self.errors(*pairs).mean() / self.blind_error) if self.blind_error > 1e-12 else 1.0


def _neighbours(values: Array) -> tuple[Array, Array]:
    """Pair the rows that are next to each other in value. Missing values are a value of their own."""
    filled = np.where(np.isnan(values), np.inf, values)
    order = np.argsort(filled, kind="stable")
    ordered, following = filled[order], np.arange(1, len(order))
    ends = np.append(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, len(order))
    if MOST_LEVELS < len(ends) < len(order):
        sizes = np.diff(ends, prepend=0)
        is_rare = np.repeat((sizes < len(order) / MOST_LEVELS) & (ends < len(order)), sizes)
        following = np.where(is_rare[:-1], np.repeat(ends, sizes)[:-1], following)
    return order[:-1], order[following]
