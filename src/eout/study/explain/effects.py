"""Partial dependence: the mean prediction when every row is given each of some values of one input."""

import calendar
from collections.abc import Iterator

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.coarse import LEAST_SHOWN_ROWS, SHARED_ROWS, coarsened
from eout.model.ensemble import Ensemble
from eout.model.inputs import DATE_PARTS, DAY, Inputs, Schema, Source
from eout.study.evaluation.assess import Json
from eout.study.explain.shuffling import BATCH_CELLS
from eout.table.columns import Column

EFFECT_ROWS = 60
POINTS = 16
MOST_VALUES = 24  # A number with no more values than this is shown at each.
MOST_LEVELS = 12
MOST_DATE_PARTS = 2
# The days in a step of each input that says where in the calendar a date is. None can move without the others.
CALENDAR_STEPS = {"": 1 / DAY, "month": 30.44, "day of year": 1.0, "day of month": 1.0}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def effects_of(
    column: Column, schema: Schema, model: Ensemble, inputs: Inputs, positive: int | None, context: Context
) -> list[Json]:
    """Return the column's effect or, for a date, those of its strongest parts. `inputs` are in random order."""
    few, effects = inputs.take(slice(EFFECT_ROWS)), []
    usual = np.atleast_1d(model.predict(few, context).mean(axis=0))
    for effect, matrix, position, grid in _grids(column, schema, inputs):
        if len(grid) < 2:
            continue
        means = _mean_predictions(model, few, matrix, position, grid, schema, context)
        label = positive if len(usual) == 2 and positive is not None else int(np.ptp(means, axis=0).argmax())
        shown = {"predictions": means[:, label].tolist(), "mean": float(usual[label])}
        effects.append({"column": column.name, **effect, "class": label if len(usual) > 1 else None, **shown})
    return sorted(effects, key=lambda effect: -np.ptp(effect["predictions"]))[:MOST_DATE_PARTS]


def _grids(column: Column, schema: Schema, inputs: Inputs) -> Iterator[tuple[Json, int, int, Array]]:
    """Yield what to say of each of a column's inputs, its matrix and position there, and the values to try."""
    if column.kind == "category":
        position = schema.categories.index(column)
        codes = _shown_levels(column, inputs.codes[:, position])
        labels = [column.levels[code] if code >= 0 else "(missing)" for code in codes]
        n_cut = len(column.levels) - np.count_nonzero(codes >= 0)
        yield {"type": "category", "values": labels, "levels_cut": int(n_cut)}, 1, position, codes
    for position, (name, part) in enumerate(schema.numbers):
        if name != column.name or (part == "day of year" and Source(name, "month") in schema.numbers):
            continue
        points = _shown_numbers(inputs.numbers[:, position])
        effect: Json = {"type": "number" if part else column.kind, "values": points.tolist()}
        if part in ("weekday", "month"):
            names = WEEKDAYS if part == "weekday" else ("", *MONTHS)
            effect = {"type": "category", "values": [names[round(point)] for point in points]}
        yield effect | ({"part": part} if part else {}), 0, position, points


def _shown_levels(column: Column, codes: Array) -> Array:
    """Return the commonest levels, in the calendar's order if they are weekdays or months."""
    counts = np.bincount(codes + 2, minlength=2)[1:]
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    shown = commonest[counts[commonest] >= LEAST_SHOWN_ROWS] - 1
    labels = [column.levels[code].casefold().rstrip(".") if code >= 0 else None for code in shown]
    for names in WEEKDAYS, MONTHS, calendar.day_name, calendar.month_name[1:]:
        places = {name.casefold()[:end]: k for k, name in enumerate(names) for end in range(2, len(name) + 1)}
        if all(label is None or label in places for label in labels):
            return shown[np.argsort([places.get(label or "", len(names)) for label in labels], kind="stable")]
    return shown


def _shown_numbers(values: Array) -> Array:
    ordered = np.sort(values[~np.isnan(values)])
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(distinct) <= MOST_VALUES and (is_shared := counts >= SHARED_ROWS).sum() >= 0.75 * len(distinct):
        return distinct[is_shared]
    ends = min(LEAST_SHOWN_ROWS // 2, len(ordered) // 4)
    rounded = coarsened(ordered)[ends : len(ordered) - ends]
    points = np.unique(rounded[(np.linspace(0.02, 0.98, POINTS) * len(rounded)).astype(int)])
    return points if len(points) > 1 else np.unique(rounded[[0, -1]])


def _mean_predictions(
    model: Ensemble, inputs: Inputs, matrix: int, position: int, grid: Array, schema: Schema, context: Context
) -> Array:
    n_rows, means = len(inputs.numbers), []
    step = max(1, BATCH_CELLS // (n_rows * sum(own.shape[1] for own in inputs)))
    for values in np.split(grid, range(step, len(grid), step)):
        copies = inputs.take(np.tile(np.arange(n_rows), len(values)))
        if matrix == 0:
            _move_calendar(copies.numbers, schema, position, values.repeat(n_rows))
        copies[matrix][:, position] = values.repeat(n_rows)
        means.append(model.predict(copies, context).reshape(len(values), n_rows, -1).mean(axis=1))
    return np.concatenate(means)


def _move_calendar(numbers: Array, schema: Schema, position: int, values: Array) -> None:
    """Move each row's date to where this part has the value. In a January of day 300, weights would not cancel."""
    name, part = schema.numbers[position]
    own = {s.part: at for at, s in enumerate(schema.numbers) if s.column == name and s.part in CALENDAR_STEPS}
    if part not in own or len(own) < 2 or own.keys().isdisjoint(["", "day of year"]):
        return
    seconds = numbers[:, own[""]].copy() if "" in own else (numbers[:, own["day of year"]] - 1) * DAY
    days = (values - numbers[:, position]) * CALENDAR_STEPS[part]
    if part == "month":
        days += 15 - DATE_PARTS["day of month"](seconds)
    moved = seconds + days * DAY
    if part:  # A date that would leave the rows' span goes to the next year or the one before.
        first, last = np.fmin.reduce(seconds) - 31 * DAY, np.fmax.reduce(seconds) + 31 * DAY
        moved += 365 * DAY * ((moved < first).astype(float) - (moved > last))
    for each, at in own.items():
        numbers[:, at] = DATE_PARTS[each](moved) if each else moved
