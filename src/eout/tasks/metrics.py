"""Scores of predictions, each with every row's influence on it, from which its uncertainty follows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, Protocol

import numpy as np

from eout.core.arrays import Array
from eout.tasks.decision import Decision

LEAST_PROBABILITY = 1e-6  # What a class that training never saw is taken to have been given.
LEAST_MEAN = 1e-30
RANK_BINS, MOST_RANK_CELLS, WIDEST_LOG_ODDS = 2**17, 2**21, 40.0
_NO_ROWS = "there are no rows"

Terms = tuple[Array, Array]


class Undefined(Exception):
    """A metric has no value on these rows. The message says why."""


class PooledRows(Protocol):
    """Scored rows that are too many to hold at once. Their units are dealt into pools."""

    @property
    def weights(self) -> Array: ...
    def total(self, sums: Callable[..., Array], *arguments: Any) -> Array: ...
    def once(self, work: Callable[..., Array], *arguments: Any) -> Array: ...
    def ranked(self, label: int) -> Iterator[Array]: ...
    def guessing(self, constant: Array, decision: Decision | None) -> "Outcomes": ...
    def influence(self, metric: "Metric") -> Array: ...


@dataclass(frozen=True)
class Outcomes:
    """True targets beside predictions: values, or class positions beside probabilities.

    If they are one batch of a `whole`, a metric gives the whole's value, and these rows' influence on it.
    """

    y: Array  # -1 is a class that training never saw.
    predicted: Array
    weights: Array
    decision: Decision | None = None
    costs: tuple[float, float] | None = None  # Of a miss and of a false alarm.
    whole: PooledRows | None = None
    exposures: Array | None = None  # A constant is a rate, and is multiplied by these.

    @cached_property
    def decided(self) -> Array:
        return (
            self.predicted.argmax(axis=1) if self.decision is None else self.decision.decide(self.predicted)
        )

    @property
    def positive(self) -> int:
        return 1 if self.decision is None else self.decision.positive

    def rank(self, label: int) -> Array:
        """Order the rows by a class's probability. Batches share a fine grid of log odds."""
        if (known := vars(self).get("last_rank")) and known[0] == label:
            return known[1]
        scores = self.predicted[:, label]
        if self.whole is None:
            rank = np.unique(scores, return_inverse=True)[1]
        else:
            with np.errstate(divide="ignore"):
                places = np.clip(np.log(scores / (1 - scores)) / WIDEST_LOG_ODDS, -1, 1)
            rank = ((places + 1) / 2 * (self.n_rank_bins - 1)).astype(np.intp)
        vars(self)["last_rank"] = label, rank
        return rank

    @property
    def n_rank_bins(self) -> int:
        return 0 if self.whole is None else min(RANK_BINS, MOST_RANK_CELLS // self.predicted.shape[1])

    def total(self, sums: Callable[..., Array], *arguments: Any) -> Array:
        """Return `sums(rows, *arguments)`, added over all the batches."""
        return sums(self, *arguments) if self.whole is None else self.whole.total(sums, *arguments)

    def guessing(self, constant: Array, decision: Decision | None) -> "Outcomes":
        """Return the outcomes of a constant: one prediction, or one for each row."""
        if self.whole is not None:
            return self.whole.guessing(constant, decision)
        return replace(
            self, predicted=guesses(constant, self.predicted.shape, self.exposures), decision=decision
        )


def guesses(constant: Array, shape: tuple[int, ...], exposures: Array | None) -> Array:
    return np.broadcast_to(constant, shape) if exposures is None else constant * exposures


class Score(NamedTuple):
    value: float
    influence: Array  # To first order, the value's error is the sum of these.
    weights: Array  # How much each row counts towards it.
    most_rows: float  # For a share: the most independent trials that it can be worth.


def effective_rows(weights: Array) -> float:
    """Return how many equally weighted rows these are worth (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))


def mean_of(values: Array, weights: Array, if_empty: str = _NO_ROWS, sums: Array | None = None) -> Score:
    """Return a weighted mean. `sums` are those of all the rows, if these are only a batch."""
    total, weighted, squares = _sums(values, weights) if sums is None else sums
    if not total > 0:
        raise Undefined(if_empty)
    mean = float(weighted / total)
    return Score(mean, weights * (values - mean) / total, weights, float(total**2 / squares))


def _sums(values: Array, weights: Array) -> Array:
    return np.array([weights.sum(), (weights * values).sum(), weights @ weights])


def averaged(if_empty: str = _NO_ROWS) -> Callable[[Callable[..., Terms]], Callable[..., Score]]:
    """Make a metric of a function that gives each row's value and weight."""

    def decorate(terms: Callable[..., Terms]) -> Callable[..., Score]:
        def sums(rows: Outcomes, *arguments: Any) -> Array:
            return _sums(*terms(rows, *arguments))

        @wraps(terms)
        def score(rows: Outcomes, *arguments: Any) -> Score:
            totals = None if rows.whole is None else rows.total(sums, *arguments)
            return mean_of(*terms(rows, *arguments), if_empty, totals)

        return score

    return decorate


def ranks(values: Array) -> Array:
    """Return each value's rank as a share of the rows; equal values share theirs."""
    _, distinct, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[distinct] / len(values)


def _given_to_truth(y: Array, probabilities: Array) -> Array:
    return np.where(y >= 0, probabilities[np.arange(len(y)), y], LEAST_PROBABILITY)


def log_losses(y: Array, probabilities: Array, least: float = LEAST_PROBABILITY) -> Array:
    return -np.log(np.maximum(_given_to_truth(y, probabilities), least))


@averaged()
def log_loss(rows: Outcomes) -> Terms:
    return log_losses(rows.y, rows.predicted, least=2.0**-52), rows.weights  # As scikit-learn clips.


@averaged()
def brier(rows: Outcomes) -> Terms:
    """The squared error of the probabilities: of one class if there are two, or else summed over them all."""
    squares = np.einsum("ij,ij->i", rows.predicted, rows.predicted)
    errors = np.maximum(squares - 2 * _given_to_truth(rows.y, rows.predicted) + 1, 0)
    return errors / (2 if rows.predicted.shape[1] == 2 else 1), rows.weights


def claims(rows: Outcomes) -> Terms:
    """Return a probability and whether it came true: of the positive class, or of the likeliest of many."""
    if rows.predicted.shape[1] == 2:
        return rows.predicted[:, rows.positive], rows.y == rows.positive
    return rows.predicted.max(axis=1), rows.y == rows.predicted.argmax(axis=1)


@averaged()
def calibration_gap(rows: Outcomes) -> Terms:
    claimed, came_true = claims(rows)
    return claimed - came_true, rows.weights


@averaged()
def flagged(rows: Outcomes) -> Terms:
    return rows.decided == rows.positive, rows.weights


@averaged()
def squared_error(rows: Outcomes) -> Terms:
    return (rows.y - rows.predicted) ** 2, rows.weights


def rmse(rows: Outcomes) -> Score:
    squared = squared_error(rows)
    root = squared.value**0.5
    return squared._replace(value=root, influence=squared.influence / (2 * root or 1))


@averaged()
def mae(rows: Outcomes) -> Terms:
    return np.abs(rows.y - rows.predicted), rows.weights


@averaged()
def bias(rows: Outcomes) -> Terms:
    return rows.predicted - rows.y, rows.weights


@averaged()
def _moment(rows: Outcomes, center: float, power: int | None) -> Terms:
    return rows.y if power is None else np.abs(rows.y - center) ** power, rows.weights


def _ratio(top: Score, bottom: Score, if_zero: str) -> Score:
    if not bottom.value > 0:
        raise Undefined(if_zero)
    value = top.value / bottom.value
    return top._replace(value=value, influence=(top.influence - value * bottom.influence) / bottom.value)


def wape(rows: Outcomes) -> Score:
    return _ratio(mae(rows), _moment(rows, 0.0, 1), "every true value is zero")


def r2(rows: Outcomes) -> Score:
    variance = _moment(rows, _moment(rows, 0.0, None).value, 2)
    left = _ratio(squared_error(rows), variance, "every true value is the same")
    return left._replace(value=1 - left.value, influence=-left.influence)


def deviances(y: Array, predicted: Array, power: float) -> Array:
    """Return each row's Tweedie deviance, for a `power` from 1 (Poisson) up to, but not including, 2."""
    y, mean = np.maximum(y, 0), np.maximum(predicted, LEAST_MEAN)
    if power == 1:
        return np.maximum(2 * (y * np.log(np.maximum(y, LEAST_MEAN) / mean) - y + mean), 0)
    a, b = 1 - power, 2 - power
    return np.maximum(2 * (y**b / (a * b) - y * mean**a / a + mean**b / b), 0)


@averaged()
def deviance(rows: Outcomes, power: float) -> Terms:
    return deviances(rows.y, rows.predicted, power), rows.weights


def pinball_losses(y: Array, predicted: Array, level: float) -> Array:
    return (y - predicted) * (level - (y < predicted))


@averaged()
def pinball(rows: Outcomes, level: float) -> Terms:
    return pinball_losses(rows.y, rows.predicted, level), rows.weights


@averaged()
def share_at_most(rows: Outcomes) -> Terms:
    return rows.y <= rows.predicted, rows.weights


@averaged()
def error_rate(rows: Outcomes) -> Terms:
    return rows.decided != rows.y, rows.weights


@averaged("no row is of this class")
def recall(rows: Outcomes, label: int) -> Terms:
    return rows.decided == label, rows.weights * (rows.y == label)


@averaged("this class was never predicted")
def precision(rows: Outcomes, label: int) -> Terms:
    return rows.y == label, rows.weights * (rows.decided == label)


def class_sums(rows: Outcomes) -> Array:
    """Return each class's rows, weight, weight of errors and sum of squared weights. Unseen ones come first."""
    terms = None, rows.weights, rows.weights * (rows.decided != rows.y), rows.weights**2
    return np.array([np.bincount(rows.y + 1, each, rows.predicted.shape[1] + 1) for each in terms])


def balanced_error(rows: Outcomes) -> Score:
    labels, (_, totals, errors, squares) = rows.y + 1, rows.total(class_sums)
    n_classes, totals = np.count_nonzero(totals), np.maximum(totals, 1e-300)
    weights, rates = rows.weights / totals[labels] / n_classes, errors / totals
    influence = weights * ((rows.decided != rows.y) - rates[labels])
    most_rows = n_classes**2 / float((squares / totals / totals).sum())
    return Score(float(rates.sum() / n_classes), influence, weights, most_rows)


@averaged("no row is of the positive class or was predicted to be")
def f1(rows: Outcomes) -> Terms:
    actual, called = rows.y == rows.positive, rows.decided == rows.positive
    return actual & called, rows.weights * (actual.astype(float) + called)


def _called_weights(rows: Outcomes) -> Array:
    return np.bincount(rows.decided + 1, rows.weights, rows.predicted.shape[1] + 1)


def macro_f1(rows: Outcomes) -> Score:
    """The mean F1 of the classes that occur or are predicted."""
    _, actual, errors, squares = rows.total(class_sums)
    both = actual + rows.total(_called_weights)
    n_classes, both = np.count_nonzero(both), np.maximum(both, 1e-300)
    each, truth, call = 2 * (actual - errors) / both, rows.y + 1, rows.decided + 1
    slopes = (2 * (truth == call) - each[truth]) / both[truth] - each[call] / both[call]
    occurs = actual > 0
    most_rows = 2 * occurs.sum() ** 2 / float((squares[occurs] / actual[occurs] ** 2).sum())
    influence = rows.weights * slopes / n_classes
    return Score(
        float(each.sum() / n_classes), influence, rows.weights / actual[truth].clip(1e-300), most_rows
    )


@averaged()
def misses(rows: Outcomes) -> Terms:
    return (rows.y == rows.positive) & (rows.decided != rows.positive), rows.weights


@averaged()
def false_alarms(rows: Outcomes) -> Terms:
    return (rows.y != rows.positive) & (rows.decided == rows.positive), rows.weights


def cost(rows: Outcomes) -> Score:
    (miss, false_alarm), missed, alarmed = rows.costs or (1.0, 1.0), misses(rows), false_alarms(rows)
    influence = miss * missed.influence + false_alarm * alarmed.influence
    return missed._replace(value=miss * missed.value + false_alarm * alarmed.value, influence=influence)


class Metric(NamedTuple):
    score: Callable[[Outcomes], Score]
    label: str = ""
    is_share: bool = False
    higher_is_better: bool = False
    counts_rows: bool = False  # It is some rows out of some others, so a binomial interval is exact.
    power: float = 1.0  # To which a mean over the rows is raised.
    is_signed: bool = False  # It may be negative.
    is_a_goal: bool = True  # `--metric` may name it.

    def as_loss(self, value: float) -> float:
        return 1 - value if self.higher_is_better else value
