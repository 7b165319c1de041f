"""Scores of predictions, each with every row's influence on it, from which its uncertainty follows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.model.output import Decision
from eout.study.split import enough_units
from eout.theory.intervals import Spread, clustered_spread

LEAST_PROBABILITY = 1e-6  # What a class that training never saw is taken to have been given.


class Undefined(Exception):
    """A metric has no value on these rows. The message says why."""


@dataclass(frozen=True)
class Outcomes:
    """True targets beside predictions: values, or class positions beside probabilities."""

    y: Array  # -1 is a class that training never saw.
    predicted: Array
    weights: Array
    decision: Decision | None = None
    costs: tuple[float, float] | None = None  # Of a miss and of a false alarm.

    @cached_property
    def decided(self) -> Array:
        return (
            self.predicted.argmax(axis=1) if self.decision is None else self.decision.decide(self.predicted)
        )

    @property
    def positive(self) -> int:
        return 1 if self.decision is None else self.decision.positive


class Score(NamedTuple):
    value: float
    influence: Array  # To first order, the value's error is the sum of these.
    weights: Array  # How much each row counts towards it.
    most_rows: float  # For a share: the most independent trials that it can be worth.


def effective_rows(weights: Array) -> float:
    """Return how many equally weighted rows these are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def mean_of(values: Array, weights: Array, if_empty: str = "there are no rows") -> Score:
    total = weights.sum()
    if not total > 0:
        raise Undefined(if_empty)
    mean = float((weights * values).sum() / total)
    return Score(mean, weights * (values - mean) / total, weights, effective_rows(weights))


def ranks(values: Array) -> Array:
    """Return each value's rank as a share of the rows; equal values share theirs."""
    _, distinct, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[distinct] / len(values)


def row_losses(y: Array, predicted: Array) -> Array:
    """Return each row's log loss or squared error."""
    if predicted.ndim == 1:
        return (y - predicted) ** 2
    return -np.log(np.maximum(np.where(y >= 0, predicted[np.arange(len(y)), y], 0), LEAST_PROBABILITY))


def log_loss(rows: Outcomes) -> Score:
    return mean_of(row_losses(rows.y, rows.predicted), rows.weights)


def rmse(rows: Outcomes) -> Score:
    squared = mean_of(row_losses(rows.y, rows.predicted), rows.weights)
    root = squared.value**0.5
    return squared._replace(value=root, influence=squared.influence / (2 * root or 1))


def mae(rows: Outcomes) -> Score:
    return mean_of(np.abs(rows.y - rows.predicted), rows.weights)


def error_rate(rows: Outcomes) -> Score:
    return mean_of(rows.decided != rows.y, rows.weights)


def recall(rows: Outcomes, label: int) -> Score:
    return mean_of(rows.decided == label, rows.weights * (rows.y == label), "no row is of this class")


def precision(rows: Outcomes, label: int) -> Score:
    return mean_of(rows.y == label, rows.weights * (rows.decided == label), "this class was never predicted")


def balanced_error(rows: Outcomes) -> Score:
    labels, totals = rows.y + 1, np.bincount(rows.y + 1, rows.weights)
    weights = rows.weights / np.maximum(totals[labels], 1e-300) / np.count_nonzero(totals)
    wrong = rows.decided != rows.y
    rates = np.bincount(labels, rows.weights * wrong) / np.maximum(totals, 1e-300)
    return Score(float(weights @ wrong), weights * (wrong - rates[labels]), weights, effective_rows(weights))


def f1(rows: Outcomes) -> Score:
    actual, called = rows.y == rows.positive, rows.decided == rows.positive
    weights = rows.weights * (actual.astype(float) + called)
    return mean_of(actual & called, weights, "no row is of the positive class or was predicted to be")


def misses(rows: Outcomes) -> Score:
    return mean_of((rows.y == rows.positive) & (rows.decided != rows.positive), rows.weights)


def false_alarms(rows: Outcomes) -> Score:
    return mean_of((rows.y != rows.positive) & (rows.decided == rows.positive), rows.weights)


def cost(rows: Outcomes) -> Score:
    (miss, false_alarm), missed, alarmed = rows.costs or (1.0, 1.0), misses(rows), false_alarms(rows)
    influence = miss * missed.influence + false_alarm * alarmed.influence
    return missed._replace(value=miss * missed.value + false_alarm * alarmed.value, influence=influence)


def auc(rows: Outcomes) -> Score:
    """The chance that a positive row outscores another row, with DeLong's placements as influence."""
    actual = rows.y == rows.positive
    positives, negatives = rows.weights * actual, rows.weights * ~actual
    if not (positives.any() and negatives.any()):
        raise Undefined("it needs rows of the positive class and rows of another")
    rank = np.unique(rows.predicted[:, rows.positive], return_inverse=True)[1]

    def share_below(weights: Array) -> Array:
        at = np.bincount(rank, weights) / weights.sum()
        return (at.cumsum() - at / 2)[rank]

    high, low = mean_of(share_below(negatives), positives), mean_of(1 - share_below(positives), negatives)
    value, fewer = min(1.0, max(0.0, high.value)), min(high.most_rows, low.most_rows)
    # Its variance is at most that of a share of the smaller class, and is typically a half or a third of that.
    most_rows = fewer if min(value, 1 - value) * fewer < 1 else 3 * fewer
    weights = positives / positives.sum() + negatives / negatives.sum()
    return Score(value, high.influence + low.influence, weights, most_rows)


def spread_of(influence: Array, weights: Array, units: Array | None) -> Spread:
    """Return the uncertainty that follows from the rows' influence. Without `units`, rows are independent."""
    units = None if units is None else enough_units(units)
    return clustered_spread(influence, weights, np.arange(len(weights)) if units is None else units)


class Metric(NamedTuple):
    score: Callable[[Outcomes], Score]
    is_share: bool
    higher_is_better: bool = False
    counts_rows: bool = False  # It is some rows out of some others, so a binomial interval is exact.

    def as_loss(self, value: float) -> float:
        return 1 - value if self.higher_is_better else value


METRICS = {
    "error_rate": Metric(error_rate, is_share=True, counts_rows=True),
    "balanced_error": Metric(balanced_error, is_share=True),
    "auc": Metric(auc, is_share=True, higher_is_better=True),
    "f1": Metric(f1, is_share=True, higher_is_better=True),
    "log_loss": Metric(log_loss, is_share=False),
    "cost": Metric(cost, is_share=False),
    "rmse": Metric(rmse, is_share=False),
    "mae": Metric(mae, is_share=False),
}
