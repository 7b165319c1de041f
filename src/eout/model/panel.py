"""How a table's inputs are read as series: which one a row belongs to, its period, and its other columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.stored import require, stored_array
from eout.model.calendar import PERIOD_NAMES, Calendar
from eout.model.inputs import Inputs, Schema, Source
from eout.model.states import FEATURES, RULES, States
from eout.table.columns import Column
from eout.table.inference.labels import MISSING
from eout.table.inference.numeric_times import TIME_SPELLINGS
from eout.table.stored import from_plain, to_plain

MOST_INDICATORS = 8  # A category with more levels goes to the learners as it is.
MOST_DRIVERS = 32  # As do any further numbers.


@dataclass(frozen=True)
class SeriesLayout:
    """What makes a table a set of series."""

    time: str
    keys: tuple[str, ...]  # None for a single series.
    calendar: Calendar
    horizon: int
    date_parts: tuple[str, ...]  # Those whose cycle came round often enough to learn from.


@dataclass(frozen=True, eq=False)
class Panel:
    """*Drivers* are the other columns as numbers. Each series has its own linear effect of them."""

    layout: SeriesLayout
    schema: Schema
    ids: Array  # Sorted: a number for the keys of each series that has a history.

    @classmethod
    def of(cls, layout: SeriesLayout, schema: Schema, inputs: Inputs) -> Self:
        return cls(layout, schema, np.unique(cls(layout, schema, np.empty(0))._ids_of(inputs)))

    def _ids_of(self, inputs: Inputs) -> Array:
        ids = np.zeros(len(inputs.numbers), dtype=np.uint64)
        for position, column in enumerate(self.schema.categories):
            if column.name in self.layout.keys:
                codes = (inputs.codes[:, position] + 2).astype(np.uint64)
                ids = ids * np.uint64(len(column.levels) + 2) + codes
        return ids

    def series(self, inputs: Inputs) -> Array:
        """Return each row's position among `ids`, or their number if its series is new."""
        ids = self._ids_of(inputs)
        positions = self.ids.searchsorted(ids)
        return np.where(self.ids.take(positions, mode="clip") == ids, positions, len(self.ids))

    def periods(self, inputs: Inputs) -> Array:
        times = inputs.numbers[:, self.schema.numbers.index(Source(self.layout.time))]
        if np.isnan(times).any():
            raise InputError(
                f"{self.layout.time!r} is empty or no time in some row, which can then have no forecast."
            )
        return self.layout.calendar.periods(times)

    @cached_property
    def _numbers(self) -> list[int]:
        plain = {column.name for column in self.schema.columns if column.kind == "number"}
        return [k for k, (name, _) in enumerate(self.schema.numbers) if name in plain - {self.layout.time}]

    @cached_property
    def _categories(self) -> dict[int, Column]:
        return {k: c for k, c in enumerate(self.schema.categories) if c.name not in self.layout.keys}

    @cached_property
    def _indicators(self) -> list[tuple[int, int]]:
        """A category and a level for each. Being empty is a level where training had that, as for holidays."""
        return [
            (position, level)
            for position, column in self._categories.items()
            for level in (
                *[MISSING] * column.had_gaps,
                *range(1, len(column.levels) if len(column.levels) <= MOST_INDICATORS else 0),
            )
        ]

    @cached_property
    def _passed_on(self) -> tuple[list[int], list[int]]:
        """The date parts and the categories that the learners see as they are."""
        return (
            [self.schema.numbers.index(Source(self.layout.time, part)) for part in self.layout.date_parts],
            [k for k, column in self._categories.items() if len(column.levels) > MOST_INDICATORS],
        )

    @property
    def has_other_columns(self) -> bool:
        return len(self.schema.columns) > len(self.layout.keys) + 1

    @property
    def _counts_working_days(self) -> bool:
        """A month's trade depends on how its weekends fall."""
        return self.layout.calendar.period_name == "month"

    @property
    def _n_others(self) -> int:
        return len(self._numbers) + len(self._indicators) + self._counts_working_days

    @property
    def n_drivers(self) -> int:
        return min(MOST_DRIVERS, self._n_others)

    def others(self, inputs: Inputs) -> Array:
        """Return the other columns as numbers, the drivers first. What is not known is NaN."""
        columns = [inputs.numbers[:, self._numbers]]
        for position, level in self._indicators:
            codes = inputs.codes[:, position]
            is_known = (codes >= 0) | self._categories[position].had_gaps
            columns.append(np.where(is_known, codes == level, np.nan))
        if self._counts_working_days:
            columns.append(self.layout.calendar.spare_working_days(self.periods(inputs)))
        return np.column_stack(columns)

    def features(self, states: States, inputs: Inputs, lowest: float) -> tuple[Array, Array, Inputs]:
        """Return the smoothed forecast, its usual error, and the inputs of `feature_schema`."""
        series, others, (parts, categories) = self.series(inputs), self.others(inputs), self._passed_on
        drivers = others[:, : self.n_drivers]
        offset, scale, features, rules = states.features(
            series, self.periods(inputs), drivers, self.layout.horizon, lowest
        )
        np.copyto(drivers, states.usual[series], where=np.isnan(drivers))
        numbers = np.column_stack([features, others, inputs.numbers[:, parts], rules])
        return offset, scale, Inputs(numbers, inputs.codes[:, categories], inputs.words)

    @cached_property
    def feature_schema(self) -> Schema:
        """What the members read. The rules come last, so that a learner can be shown all but them."""
        names = [*FEATURES, *(f"other {k}" for k in range(self.n_drivers + self._n_others))]
        parts, categories = self._passed_on
        # The tab keeps these names apart from those of the table's own columns.
        numbers = [*(Source(f"\t{name}") for name in names), *(self.schema.numbers[k] for k in parts)]
        numbers += [Source(f"\t{rule} rule") for rule in RULES]
        columns = [Column(name, "number") for name, part in numbers if not part]
        columns += [self.schema.categories[k] for k in categories]
        columns += [column for column in self.schema.columns if column.kind == "text"]
        return Schema(tuple(columns), tuple(numbers), self.schema.words)

    @property
    def _plain(self) -> slice:
        return slice(len(FEATURES) + self.n_drivers, -len(RULES))

    @cached_property
    def direct_schema(self) -> Schema:
        """What a member reads that predicts the target itself: the smoothed forecast, the period and the row."""
        schema = self.feature_schema
        return Schema(schema.columns, (*schema.numbers[:2], *schema.numbers[self._plain]), schema.words)

    def direct_numbers(self, offset: Array, periods: Array, ahead: Array, numbers: Array) -> Array:
        """Return those of `direct_schema`, given those of `feature_schema`. The clock stops at the horizon."""
        periods = periods - np.maximum(ahead - self.layout.horizon, 0)
        return np.column_stack([offset, periods, numbers[:, self._plain]])

    def to_json(self) -> dict[str, Any]:
        return to_plain(self.layout)

    @classmethod
    def from_stored(cls, stored: Any, arrays: Mapping[str, Array], schema: Schema) -> Self:
        layout = from_plain(SeriesLayout, stored)
        calendar = layout.calendar
        require(
            calendar.unit in PERIOD_NAMES
            and calendar.spelling in ("", *TIME_SPELLINGS)
            and np.isfinite(calendar.start + calendar.step)
            and min(calendar.step, calendar.season, layout.horizon) > 0,
            "its calendar is not valid",
        )
        require(
            {Source(layout.time, part) for part in ("", *layout.date_parts)} <= set(schema.numbers)
            and set(layout.keys) <= {column.name for column in schema.categories},
            "its series are named by columns that it lacks",
        )
        ids = stored_array(arrays, "ids", np.uint64, (None,))
        require(len(ids), "it has no series")
        return cls(layout, schema, ids)
