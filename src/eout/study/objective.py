"""What the user wants to be good at: the metric, the class of interest and the costs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import listed
from eout.study.options import Options
from eout.table.target import Target
from eout.tasks import TASKS, Task
from eout.tasks.count import Count
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes

MANY_ZEROS = 0.4
OF_ONE_CLASS = ("auc", "f1", "average_precision", "ks")


@dataclass(frozen=True)
class Objective:
    metric: str  # What the test reports.
    ladder_metric: str  # What the choice is made on.
    positive: int | None  # None in regression.
    positive_reason: str
    costs: tuple[float, float] | None

    @classmethod
    def of(cls, options: Options, target: Target, y: Array) -> Self:
        """Check the options against the task, which is known only now."""
        task = task_of(options, target, y)
        _refuse_other_tasks_options(options, target, task)
        # An amount is still reported in its own units, unless it was given an exposure.
        is_amount = target.task == "regression" and options.exposure is None
        ladder_metric, usual = (
            options.metric or task.loss_metric,
            "rmse" if is_amount else task.headline_metric,
        )
        if not target.classes:
            return cls(options.metric or usual, ladder_metric, None, "", None)
        if options.positive is not None:
            positive, reason = _find_class(options.positive, target), "as asked"
        elif len(target.classes) > 2 and (options.cost or options.metric in OF_ONE_CLASS):
            asked = "--cost" if options.cost else f"--metric {options.metric}"
            raise InputError(f"{asked} sets one class against the rest. Name it with --positive.")
        elif target.natural_positive is not None:
            positive, reason = target.natural_positive, "it means yes"
        else:
            counts = np.bincount(y, minlength=len(target.classes))
            positive = len(counts) - 1 - int(counts[::-1].argmin())
            reason = "the rarer class" if len(counts) == 2 else "the rarest class"
        metric = options.metric or ("cost" if options.cost else usual)
        return cls(metric, ladder_metric, positive, reason, options.cost)

    def outcomes(self, y: Array, predicted: Array, weights: Array) -> Outcomes:
        """Pair out-of-fold predictions with the truth, under the decision rule that suits them."""
        return Outcomes(y, predicted, weights, self.decision(y, predicted, weights), self.costs)

    def decision(self, y: Array, probabilities: Array, weights: Array) -> Decision | None:
        """Return the rule that does best by the metric.

        For calibrated probabilities it has a closed form, which is steadier than a search over thresholds.
        """
        if self.positive is None:
            return None
        if self.costs is not None:
            miss, false_alarm = self.costs
            return Decision(self.positive, threshold=false_alarm / (miss + false_alarm))
        if self.metric == "f1":
            best = _best_f1(y == self.positive, probabilities[:, self.positive], weights)
            return Decision(self.positive, threshold=best / 2)  # Lipton, Elkan and Naryanaswamy, 2014.
        if self.metric == "balanced_error":
            totals = np.maximum(np.bincount(y, weights, probabilities.shape[1]), weights.mean())
            if len(totals) == 2:
                return Decision(self.positive, threshold=float(totals[self.positive] / totals.sum()))
            return Decision(self.positive, boosts=tuple((totals.sum() / totals).tolist()))
        return Decision(self.positive)


def _best_f1(actual: Array, probability: Array, weights: Array) -> float:
    order = np.argsort(-probability, kind="stable")
    hits, called = (weights * actual)[order].cumsum(), weights[order].cumsum()
    cuts = np.append(np.diff(probability[order]) < 0, True)
    return float((2 * hits / (called + hits[-1]))[cuts].max())


def task_of(options: Options, target: Target, y: Array) -> Task:
    """Return the target's own task, except that an amount that is mostly zero gets the care that counts get."""
    is_asked = options.exposure is not None or options.metric == "tweedie_deviance"
    is_mostly_zero = options.task is None and options.metric is None and np.mean(y == 0) >= MANY_ZEROS
    if target.task == "regression" and y.min() >= 0 and (is_asked or is_mostly_zero):
        return Count.of_amounts(y)
    return TASKS[target.task].of(y, len(target.classes), options.metric)


def _refuse_other_tasks_options(options: Options, target: Target, own: Task) -> None:
    if options.quantiles and target.classes:
        raise InputError(
            f"--quantiles is for numbers, but {target.name!r} was read as classes. Add --task regression."
        )
    if options.exposure is not None and not own.power:
        raise InputError(
            f"--exposure is for counts and amounts, which are never negative, and {target.name!r} is neither."
        )
    if options.metric is not None and options.metric not in own.metrics:
        other = next(task for task in TASKS.values() if options.metric in task.metrics)
        raise InputError(
            f"--metric {options.metric} is for {other.noun}, but {target.name!r} was read as {own.noun}. "
            f"Add --task {other.name}, or choose from {listed(list(own.metrics), 20)}."
        )
    for option, value in ("--cost", options.cost), ("--positive", options.positive):
        if value is not None and not target.classes:
            raise InputError(
                f"{option} is for classes, but {target.name!r} was read as {own.noun}. "
                "Leave it out, or add --task classification."
            )


def _find_class(label: Any, target: Target) -> int:
    """Return the position of a class that the user named, exactly or but for letter case."""
    typed = str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()
    for fold_case in (str, str.casefold):
        spellings = [{fold_case(str(c)), fold_case(str(c)).removesuffix(".0")} for c in target.classes]
        for position in (i for i, spelling in enumerate(spellings) if fold_case(typed) in spelling):
            return position
    classes = listed([repr(label) for label in target.classes], 10)
    raise InputError(f"--positive {label!r} is not a class of {target.name!r}. Its classes are {classes}.")
