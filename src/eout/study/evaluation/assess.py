"""Scores with intervals that suit how the rows were drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.text import counted
from eout.model.inputs import Inputs
from eout.study.evaluation.backtest import Backtest
from eout.study.split import enough_units, spread_of
from eout.tasks import METRICS, Task
from eout.tasks.decision import Decision
from eout.tasks.metrics import (
    Metric,
    Outcomes,
    Score,
    Undefined,
    class_sums,
    false_alarms,
    misses,
    precision,
    recall,
)
from eout.theory.intervals import (
    Spread,
    binomial_interval,
    difference_interval,
    loss_interval,
    share_interval,
    tail_index,
)

DELTA = 0.05
UNUSUAL_GROUP = 3.0  # Times the mean loss.
SHARED_TRAINING = (
    1.5  # Folds share their training groups, so their errors are correlated (Nadeau and Bengio, 2003).
)
HEAVY_TAIL = 0.6
HEAVY_SHARE = 0.3  # Of the loss, held by the worst 1% of the rows. Normal errors give 0.08.

Json = dict[str, Any]


@dataclass(frozen=True)
class Assessment:
    """Scored rows, and what their intervals may assume."""

    task: Task
    inputs: Inputs
    outcomes: Outcomes
    units: Array | None  # None where every row is independent.
    times: Array | None
    may_be_exact: bool = False
    delta: float = DELTA
    backtest: Backtest | None = None  # With one, the intervals are for the next period.
    larger_sample: "Assessment | None" = None
    is_for_new_units: bool = False  # Otherwise a few units may be taken as given, with a caveat.

    def measure(self, metric: Metric) -> Json:
        """Return the estimate and its interval, or nulls and the reason."""
        try:
            score = metric.score(self.outcomes)
        except Undefined as reason:
            return {"estimate": None, "low": None, "high": None, "exact": False, "reason": str(reason)}
        is_binomial = metric.counts_rows and self.units is None and self._weigh_alike
        bounds: tuple[float, float] | None = self._interval(metric, score, is_binomial)
        if self.backtest is not None and not metric.is_signed:
            error = self._spread(metric, score).standard_error
            ahead = self.backtest.interval(metric, score.value, error, score.most_rows, self.delta)
            bounds = ahead and bounds and (min(ahead[0], bounds[0]), max(ahead[1], bounds[1]))
        if bounds is None or (
            self.is_for_new_units and self._has_few_units and (self.backtest is None or metric.is_signed)
        ):
            why = (
                f"the rows cover too few {'periods' if bounds is None else 'groups'} to show how those differ"
            )
            return {"estimate": score.value, "low": None, "high": None, "exact": False, "reason": why}
        exact = bool(is_binomial and self.may_be_exact)
        return {"estimate": score.value, "low": bounds[0], "high": bounds[1], "exact": exact}

    def _interval(self, metric: Metric, score: Score, is_binomial: bool) -> tuple[float, float]:
        if is_binomial:
            n_rows = round(score.most_rows)
            return binomial_interval(round(score.value * n_rows), n_rows, self.delta)
        if metric.is_share:
            return share_interval(
                min(score.value, 1.0), self._spread(metric, score), score.most_rows, self.delta
            )
        if metric.is_signed:
            low, high = difference_interval(score.value, self._spread(metric, score), self.delta)
            return low, min(high, 1.0) if metric.higher_is_better else high
        if metric is METRICS["cost"]:
            return self._cost_interval(score.value)
        larger = self.larger_sample
        tail = self._tail(metric, score) if larger is None and self.backtest is None else 0.0
        low, high = loss_interval(score.value, self._spread(metric, score), self.delta, tail)
        if larger is not None and self.backtest is None:
            theirs = metric.score(larger.outcomes)
            if (
                larger._tail(metric, theirs) > HEAVY_TAIL
            ):  # These rows may simply have missed the large losses.
                high = max(high, replace(larger, delta=self.delta)._interval(metric, theirs, False)[1])
        return low, high

    def _tail(self, metric: Metric, score: Score) -> float:
        """Return the tail index of the units' losses."""
        influence, weights = _influence(self.outcomes, metric, score)
        sizes = influence + metric.power * score.value * weights / weights.sum()
        return tail_index(
            sizes if self.units is None or self._has_few_units else np.bincount(self.units, sizes)
        )

    @cached_property
    def _has_few_units(self) -> bool:
        return self.units is not None and enough_units(self.units) is None

    @cached_property
    def _weigh_alike(self) -> bool:
        return not self.outcomes.total(_count_unlike, float(self.outcomes.weights[0]))

    def _spread(self, metric: Metric, score: Score) -> Spread:
        influence, weights = _influence(self.outcomes, metric, score)
        spread = spread_of(influence, weights, self.units)
        if not self.is_for_new_units or self.units is None or self.backtest is not None:
            return spread
        # A few groups may all happen to be ordinary, so one more is imagined that is not.
        unseen = (
            UNUSUAL_GROUP * metric.power * abs(metric.as_loss(score.value)) / (spread.degrees_of_freedom + 1)
        )
        error = spread.standard_error * (1.0 if self.larger_sample else SHARED_TRAINING)
        return spread._replace(standard_error=float(np.hypot(error, unseen)))

    def _cost_interval(self, cost: float) -> tuple[float, float]:
        """Combine the intervals of the two mistakes' rates, so that one too rare to be seen still counts."""
        plain = replace(self, backtest=None, is_for_new_units=False)
        rates = [
            plain.measure(Metric(share, is_share=True, counts_rows=True)) for share in (misses, false_alarms)
        ]
        prices = np.array(self.outcomes.costs or (1.0, 1.0))
        down, up = (prices * [rate[end] - rate["estimate"] for rate in rates] for end in ("low", "high"))
        return max(0.0, cost - float(np.hypot(*down))), cost + float(np.hypot(*up))

    def paired(self, other: Outcomes, metric: Metric) -> tuple[float, Spread, float]:
        """Return this score less the others' on the same rows, its spread, and the most rows that it is worth."""
        ours, theirs = metric.score(self.outcomes), metric.score(other)
        influence, weights = _influence(self.outcomes, metric, ours)
        spread = spread_of(influence - _influence(other, metric, theirs)[0], weights, self.units)
        return ours.value - theirs.value, spread, ours.most_rows

    def gain_over(self, other: Outcomes, metric: Metric) -> Json | None:
        """Return by how much these outcomes beat the others on the same rows."""
        try:
            lead, spread, _ = self.paired(other, metric)
        except Undefined:
            return None
        gain = lead if metric.higher_is_better else 0.0 - lead
        low, high = difference_interval(gain, spread, self.delta)
        reach = 1.0 if metric.is_share else np.finfo(np.float64).max
        return {"estimate": gain, "low": max(low, -reach), "high": min(high, reach), "exact": False}

    @property
    def n_rows(self) -> int:
        return int(self.outcomes.total(_count_rows))

    def summary(
        self, metric: str, constant: Array, labels: tuple[Any, ...], others: Sequence[str] = ()
    ) -> Json:
        """Return the headline metric beside the constant's, and the `others` or all that suit the task.

        `constant` is its one prediction, or its prediction for each row.
        """
        outcomes = self.outcomes
        always_yes = Decision(outcomes.positive, threshold=0.0)  # The best that a constant can do for F1.
        baseline = outcomes.guessing(constant, always_yes if metric == "f1" else outcomes.decision)
        summary = {
            "metric": metric,
            **self.measure(METRICS[metric]),
            "level": 1 - self.delta,
            "rows": self.n_rows,
            "constant": replace(self, outcomes=baseline, backtest=None, larger_sample=None).measure(
                METRICS[metric]
            ),
            "gain": self.gain_over(baseline, METRICS[metric]),
            "metrics": {
                name: self.measure(METRICS[name])
                for name in dict.fromkeys([*(others or self.task.reported_metrics()), metric])
            },
            "caveats": [] if METRICS[metric].is_share else _heavy_tail_caveats(self.task, outcomes, metric),
        }
        if self._has_few_units and not self.is_for_new_units:
            summary["caveats"].append(
                "These rows cover too few groups or periods to show how those differ, so the interval "
                "allows only for the luck of the rows."
            )
        if self.task.power:
            weight, *sums = outcomes.total(_weighted_totals)
            predicted, actual = np.array(sums) * summary["rows"] / weight
            summary["totals"] = {"predicted": float(predicted), "actual": float(actual)}
        if labels:
            counts = outcomes.total(class_sums)[0, 1:]
            summary["classes"] = [
                {
                    "label": label,
                    "rows": int(counts[position]),
                    "recall": self._measure_class(recall, position),
                    "precision": self._measure_class(precision, position),
                }
                for position, label in enumerate(labels)
            ]
        return summary

    def _measure_class(self, share: Callable[[Outcomes, int], Score], label: int) -> Json:
        return self.measure(Metric(lambda rows: share(rows, label), is_share=True, counts_rows=True))


def _influence(outcomes: Outcomes, metric: Metric, score: Score) -> Sequence[Array]:
    """Return the influence on a score of each row, or of each pool of rows, and their weights in it."""
    return (
        (score.influence, score.weights)
        if outcomes.whole is None
        else tuple(outcomes.whole.influence(metric))
    )


def _count_rows(rows: Outcomes) -> Array:
    return np.array(len(rows.y))


def _weighted_totals(rows: Outcomes) -> Array:
    return np.array([rows.weights.sum(), rows.weights @ rows.predicted, rows.weights @ rows.y])


def _count_unlike(rows: Outcomes, weight: float) -> Array:
    return np.array(np.count_nonzero(rows.weights != weight))


def _heavy_tail_caveats(task: Task, outcomes: Outcomes, metric: str) -> list[str]:
    if metric in ("cost", "brier"):  # These losses are bounded.
        return []
    counts, sums = outcomes.total(_losses_by_size, replace(task, absolute=metric in ("mae", "wape")))[:, ::-1]
    n_rows = int(counts.sum())
    n_worst = max(1, n_rows // 100)
    taken = np.clip(n_worst - (counts.cumsum() - counts), 0, counts)
    share = sums @ (taken / np.maximum(counts, 1)) / (sums.sum() or 1)
    if share <= HEAVY_SHARE + 4 / n_rows:
        return []
    return [
        f"A few rows carry the loss: {n_worst:,} of {counted(n_rows, 'row')} hold {share:.0%} of it. "
        "Rarer and larger errors may be missing from this sample, so the interval reaches far up."
    ]


def _losses_by_size(rows: Outcomes, task: Task) -> Array:
    """Return the number and the sum of the losses in each of some rising bins, 64 to each doubling."""
    losses = np.abs(task.row_losses(rows.y, rows.predicted) * rows.weights, dtype=np.float64)
    bins = losses.view(np.int64) >> 46  # A float's exponent and its first six bits.
    return np.array([np.bincount(bins, each, 2**17) for each in (None, losses)])
