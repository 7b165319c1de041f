"""Metrics of how well a class's probability orders the rows: AUC, average precision and KS."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.tasks.metrics import Outcomes, Score, Undefined, class_sums


def weight_by_rank(rank: Array, actual: Array, weights: Array, n_ranks: int = 0) -> Array:
    """Return the weight of the other rows at each rank, and of the class's own."""
    return np.array([np.bincount(rank, weights * side, n_ranks) for side in (~actual, actual)])


def _by_rank(rows: Outcomes, label: int) -> Array:
    return weight_by_rank(rows.rank(label), rows.y == label, rows.weights, rows.n_rank_bins)


def _squared_weights(rows: Outcomes, label: int) -> Array:
    return np.bincount(rows.y == label, rows.weights**2, 2)


def _from_the_top(by_rank: Array) -> Array:
    return by_rank[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _values(stretches: Iterable[Array], totals: Array) -> Array:
    """Return the three metrics from stretches of `weight_by_rank`, the highest first."""
    values, above = np.zeros(3), np.zeros((2, 1))
    for by_rank in stretches:
        others, own = flagged = above + _from_the_top(by_rank)
        values[0] += by_rank[0] @ (own - by_rank[1] / 2) / totals.prod()
        values[1] += by_rank[1] @ (own / np.maximum(own + others, 1e-300)) / totals[1]
        values[2] = max(values[2], np.abs(own / totals[1] - others / totals[0]).max())
        above = flagged[:, :1]
    return values.clip(0, 1).round(15)


def _values_of_batches(rows: Outcomes, label: int) -> Array:
    assert rows.whole is not None
    return _values(rows.whole.ranked(label), rows.total(_by_rank, label).sum(axis=1))


class _Ranking(NamedTuple):
    """One class against the rest. Batches take their influence from a grid of ranks, and exact values."""

    rows: Outcomes
    label: int
    by_rank: Array
    totals: Array

    @classmethod
    def of(cls, rows: Outcomes, label: int) -> "_Ranking":
        by_rank = rows.total(_by_rank, label)
        if not (totals := by_rank.sum(axis=1)).all():
            raise Undefined("it needs rows of the positive class and rows of another")
        return cls(rows, label, by_rank, totals)

    def values(self) -> Array:
        if self.rows.whole is None or self.rows.predicted.shape[1] > 2:  # Sorting every class would be slow.
            return _values([self.by_rank], self.totals)
        return self.rows.whole.once(_values_of_batches, self.label)

    def score(self, value: float, slopes: Array) -> Score:
        """`slopes` says how the value moves with the weight of another row, or of an own one, at each rank."""
        rows, side = self.rows, (self.rows.y == self.label).astype(np.intp)
        influence = rows.weights * slopes.take(side * slopes.shape[1] + rows.rank(self.label))
        fewer = float((self.totals**2 / rows.total(_squared_weights, self.label)).min())
        # The variance is at most that of a share of the smaller class, and typically a half or a third of that.
        most_rows = fewer if min(value, 1 - value) * fewer < 1 else 3 * fewer
        return Score(float(value), influence, rows.weights / self.totals[side], most_rows)


def auc(rows: Outcomes, label: int | None = None) -> Score:
    """The chance that a positive row outscores another row, with DeLong's placements as influence."""
    ranking = _Ranking.of(rows, rows.positive if label is None else label)
    shares, value = ranking.by_rank / ranking.totals[:, None], ranking.values()[0]
    below = shares.cumsum(axis=1) - shares / 2
    return ranking.score(value, (np.array([1 - below[1], below[0]]) - value) / ranking.totals[:, None])


def average_precision(rows: Outcomes) -> Score:
    """The mean, over the positive rows, of the precision among the rows that score at least as high."""
    ranking = _Ranking.of(rows, rows.positive)
    (others, own), value = _from_the_top(ranking.by_rank), ranking.values()[1]
    called = np.maximum(own + others, 1e-300)
    # A row also counts in the precision of every positive row beneath it.
    precision, pull = own / called, ranking.by_rank[1] / called
    lowered = (pull * precision).cumsum()
    slopes = np.array([-lowered, precision - value + pull.cumsum() - lowered])
    return ranking.score(value, slopes / ranking.totals[1])


def ks(rows: Outcomes) -> Score:
    """The widest gap between the shares of the two classes that any threshold flags."""
    ranking = _Ranking.of(rows, rows.positive)
    shares = _from_the_top(ranking.by_rank) / ranking.totals[:, None]
    gaps = shares[1] - shares[0]
    best = np.abs(gaps).argmax()
    slopes = ((np.arange(len(gaps)) >= best) - shares[:, [best]]) / ranking.totals[:, None]
    return ranking.score(ranking.values()[2], slopes * np.sign(gaps[best]) * [[-1], [1]])


def macro_auc(rows: Outcomes) -> Score:
    """The mean AUC of each class that occurs against the rest."""
    weights = rows.total(class_sums)[1]
    if np.count_nonzero(weights) < 2:
        raise Undefined("it needs rows of two classes")
    labels = np.flatnonzero(weights[1:]).tolist()
    value, influence, inverse_rows = 0.0, np.zeros(len(rows.y)), 0.0
    for score in (auc(rows, label) for label in labels):
        value, inverse_rows = value + score.value, inverse_rows + 1 / score.most_rows
        influence += score.influence
    n = len(labels)
    return Score(
        value / n, influence / n, rows.weights / weights[rows.y + 1].clip(1e-300), n**2 / inverse_rows
    )
