"""Watching a model without labels: what has changed since training, and the error to expect.

The *reference* is the few means over the training rows that this needs. It is stored with the study's result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from eout.core.arrays import Array
from eout.model.inputs import Inputs, Schema, Source
from eout.model.model import Model
from eout.model.profile import Profile
from eout.model.texts import texts_of
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.evaluation.cuts import LEAST_ROWS
from eout.study.evaluation.drift import Change, change_in_mean, changes_in_cells, significant, strongest
from eout.study.evaluation.sampling import sample_size
from eout.study.split import spread_of, time_blocks
from eout.tasks.metrics import effective_rows, mean_of

PREDICTIONS = "\0predictions"  # Stands among the columns' names.
MOST_WORDS, MOST_CLASSES = 50, 30
SEASON_BLOCKS = (3, 12, 48)
SEASONAL = 0.01  # The chance that a steady column is taken for one that changes with time.
REFIT_NOISE = (
    0.25  # Of the errors' spread: a weak model's predictions hardly vary, yet move when it is refitted.
)
UNIMPORTANT = 0.02  # A smaller share of the importance raises no alert, unless most columns have as little.
ASSUMPTION = "the rule from inputs to target has not changed, and the probabilities hold for rows like these"


class Watched(NamedTuple):
    """New rows, and the model's predictions of them."""

    inputs: Inputs
    predicted: Array
    weights: Array
    groups: Array | None
    times: Array | None  # Of the reference's time column.

    def take(self, rows: Array) -> "Watched":
        return Watched(self.inputs.take(rows), *(None if each is None else each[rows] for each in self[1:]))  # type: ignore[arg-type]

    @property
    def independent_share(self) -> float:
        if self.groups is None:
            return 1.0
        return effective_rows(np.unique(self.groups, return_counts=True)[1].astype(float)) / len(self.groups)


def reference_of(
    model: Model, problem: Problem, rows: Array, validation: Assessment, is_grouped: bool
) -> Json:
    """Return the reference. `rows` are the problem's rows that `validation` holds, in its order."""
    outcomes, schema = validation.outcomes, problem.schema
    some = np.random.default_rng(0).permutation(len(problem))[: sample_size(len(schema.sources))]
    position = np.full(len(problem), -1)
    position[rows] = np.arange(len(rows))
    predicted = outcomes.predicted[position[some]].astype(np.float64)
    predicted[position[some] < 0] = np.nan
    inputs = problem.inputs.take(some)
    time = _time_column(schema, inputs, problem.trend_column)
    times = None if time is None else inputs.numbers[:, schema.numbers.index(Source(time))]
    training = Watched(
        inputs, predicted, np.ones(len(some)), problem.split.units[some] if is_grouped else None, times
    )

    # The saved model may have been refitted on other rows or fewer columns.
    model = replace(model, schema=schema, profile=Profile.of(inputs, np.empty(0, dtype=np.uint64)))
    share, means = training.independent_share, defaultdict[str, Json](dict)
    for name, what, values in _statistics(model, training):
        if len(values := values[~np.isnan(values)]) >= LEAST_ROWS:
            with np.errstate(over="ignore", invalid="ignore"):
                mean, deviation = float(values.mean()), float(values.std())
            if name == PREDICTIONS:
                noise = np.std(outcomes.y) if model.decision is None else (mean * (1 - mean)) ** 0.5
                deviation = max(deviation, REFIT_NOISE * float(noise))
            if 0 < deviation < np.inf:
                digits = 2 - int(np.floor(np.log10(deviation)))
                means[name][what] = [
                    round(mean, digits),
                    round(deviation, digits - 1),
                    round(len(values) * share, 1),
                ]
    n_units = effective_rows(np.bincount(problem.split.units).astype(float))
    reference = {
        "independent_share": n_units / len(problem) if is_grouped else 1.0,
        "predictions": means.pop(PREDICTIONS, {}),
        "columns": dict(means),
        "time": time,
        "errors": model.decision and _errors_against_claims(validation),
    }
    return reference | {"seasons": list(_seasons(Monitor(model, reference, {}), training))}


def _time_column(schema: Schema, inputs: Inputs, chosen: str | None) -> str | None:
    """Of several dates, the latest is likeliest to say when a row came to be."""
    if chosen is not None:
        return chosen if Source(chosen) in schema.numbers else None
    dates = [column.name for column in schema.columns if column.kind == "date"]
    values = {name: inputs.numbers[:, schema.numbers.index(Source(name))] for name in dates}
    return max(dates, key=lambda name: np.median(np.nan_to_num(values[name], nan=-1e18)), default=None)


def _statistics(model: Model, rows: Watched) -> Iterator[tuple[str, str, Array]]:
    """Yield a column, what a mean over the rows would say of it, and the rows' values."""
    schema, inputs = model.schema, rows.inputs
    numbers = {column.name for column in schema.columns if column.kind == "number"}
    for (name, part), values in zip(schema.numbers, inputs.numbers.T, strict=True):
        if name in numbers and not part:
            yield name, "mean", values
    for name, texts in zip(schema.texts, texts_of(inputs.words).T, strict=False):
        yield name, "mean length", (lengths := np.fromiter(map(len, texts), float, len(texts)))
        yield name, "share that is empty", (lengths == 0) * 1.0
    n_words = Counter[str]()
    for (name, word), flags in zip(schema.words, np.asarray(inputs.words).T, strict=True):
        n_words[name] += 1
        if n_words[name] <= MOST_WORDS:  # The commonest come first.
            yield name, f"share with the word {word!r}", flags * 1.0
    if model.decision is None:
        yield PREDICTIONS, "mean", rows.predicted
        return
    classes = model.target.classes
    for at in [model.decision.positive] if len(classes) == 2 else range(min(len(classes), MOST_CLASSES)):
        yield PREDICTIONS, f"mean probability of {classes[at]!r}", rows.predicted[:, at]


def _seasons(monitor: "Monitor", training: Watched) -> Iterator[Json]:
    """Yield, for periods of a few lengths, how far from the whole each column strayed within training."""
    if training.times is None:
        return
    training = training.take(np.flatnonzero(~np.isnan(training.times)))
    assert training.times is not None
    for n_blocks in (n for n in SEASON_BLOCKS if len(training.times) >= n * LEAST_ROWS):
        blocks, sizes, is_seasonal = (
            time_blocks(training.times, n_blocks),
            defaultdict[str, float](float),
            set(),
        )
        for block in np.unique(blocks):
            for name, change in monitor.changes(training.take(np.flatnonzero(blocks == block))).items():
                sizes[name] = max(sizes[name], change.size)
                is_seasonal |= {name} if change.p_value * n_blocks < SEASONAL else set()
        usual = {name: round(size, 2) for name, size in sizes.items() if name in is_seasonal}
        length = float(f"{np.ptp(training.times) / n_blocks:.2g}")
        yield {"length": length, "predictions": usual.pop(PREDICTIONS, 0.0), "columns": usual}


def _doubts(predicted: Array, decided: Array) -> Array:
    return 1 - predicted[np.arange(len(decided)), decided]


def _errors_against_claims(validation: Assessment) -> Json:
    """Return how many errors there were for each that the probabilities foretold."""
    rows = validation.outcomes
    doubts = _doubts(rows.predicted, rows.decided)
    foretold = float(np.average(doubts, weights=rows.weights))
    gap = mean_of((rows.decided != rows.y) - doubts, rows.weights)
    error = min(1.0, spread_of(gap.influence, gap.weights, validation.units).standard_error)
    sure = (
        max(0.0, 1 - (2 * error / gap.value) ** 2) if abs(gap.value) > 1e-9 else 0.0
    )  # Luck is not corrected for.
    return {"ratio": 1 + sure * gap.value / max(foretold, 1e-6), "standard_error": error}


@dataclass(frozen=True)
class Monitor:
    model: Model
    reference: (
        Json  # Empty for a model that was saved without one. Its deciles and labels are still compared.
    )
    importance: dict[str, float]
    absent: frozenset[str] = frozenset()  # Columns that a forecast may do without, and these rows lack.

    def changes(self, rows: Watched) -> dict[str, Change]:
        model, share, views = self.model, rows.independent_share, defaultdict[str, list[Change]](list)
        means = self.reference.get("columns", {}) | {PREDICTIONS: self.reference.get("predictions", {})}
        old_share = self.reference.get("independent_share", share)
        for name, change in changes_in_cells(model.schema, model.profile, rows.inputs, old_share, share):
            views[name].append(change)
        for name, what, values in _statistics(model, rows):
            # A flag that is never raised here is left to its cells, which allow for a rare value's absence.
            is_flat = name != PREDICTIONS and what == "mean" and not np.ptp(values)
            if what in means.get(name, {}) and not is_flat:
                views[name].append(change_in_mean(what, means[name][what], values, share))
        return {
            name: strongest(changes)
            for name, changes in views.items()
            if name not in (self.reference.get("time"), *self.absent)
        }

    def report(self, rows: Watched, false_alarm: float) -> Json:
        """Return the columns that drifted, those that matter most first, and what became of the predictions."""
        changes = self.changes(rows)
        drifted = significant(changes, false_alarm, self._usual(rows.times))
        least = min(UNIMPORTANT, 0.2 / len(changes or [0])) if any(self.importance.values()) else 0.0
        columns = [
            {
                "column": name,
                **changes[name].to_json(),
                "importance": self.importance.get(name),
                "matters": self.importance.get(name, least) >= least,
            }
            for name in drifted
            if name != PREDICTIONS
        ]
        columns.sort(key=lambda each: (-each["shift"] * (each["importance"] or 0), -each["shift"]))
        # A model that follows a trend moves its predictions by design, as the dates go by.
        predictions, is_dated = changes.get(PREDICTIONS), self.reference.get("time") is not None
        return {
            "rows": len(rows.weights),
            "drift": columns,
            "prediction_drift": predictions
            and {"drifted": PREDICTIONS in drifted, "matters": not is_dated, **predictions.to_json()},
            **self.outlook(rows),
        }

    def _usual(self, times: Array | None) -> dict[str, float]:
        """A month is set beside training's months, so that a season is not taken for drift."""
        seasons = self.reference.get("seasons")
        if not seasons or times is None or np.isnan(times).all():
            return {}
        span = np.nanmax(times) - np.nanmin(times)
        season = next((each for each in seasons if each["length"] <= span), seasons[-1])
        return season["columns"] | {PREDICTIONS: season["predictions"]}

    def outlook(self, rows: Watched) -> Json:
        """Return the mean prediction and, for classes, the error rate that the probabilities foretell."""
        decision, weights = self.model.decision, rows.weights / rows.weights.sum()
        if decision is None:
            return {"mean_prediction": float(weights @ rows.predicted), "expected": None}
        errors = self.reference.get("errors") or {"ratio": 1.0, "standard_error": 0.0}
        chances = np.clip(errors["ratio"] * _doubts(rows.predicted, decision.decide(rows.predicted)), 0, 1)
        estimate, luck = float(weights @ chances), float(weights**2 @ (chances * (1 - chances)))
        reach = (
            float(ndtri(1 - DELTA / 2))
            * (luck / rows.independent_share + errors["standard_error"] ** 2) ** 0.5
        )
        bounds = {"low": max(0.0, estimate - reach), "high": min(1.0, estimate + reach), "exact": False}
        is_binary = len(self.model.target.classes) == 2
        return {
            "mean_prediction": float(weights @ rows.predicted[:, decision.positive]) if is_binary else None,
            "expected": {"metric": "error_rate", "estimate": estimate, **bounds, "assumption": ASSUMPTION},
        }
