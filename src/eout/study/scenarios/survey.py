"""The rows and columns in which groups and time order are looked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eout.core.arrays import Array
from eout.study.data.prepare import Training
from eout.table.inference.numeric_times import time_spelling
from eout.table.keys import value_codes

MOST_ROWS = 20_000
RUNS = 20  # A sample is made of this many runs of rows, so that neighbours in the file stay neighbours.
MOST_COLUMNS = 300
MOST_REGRESSORS = 30
LEAST_TIMES = 4
MOST_MISSING_TIMES = 0.05


class Variable(NamedTuple):
    name: str
    codes: Array  # From 0, equal where the values are. A number's codes are in its order.
    values: Array | None  # Of a number or a date, with NaN where it is missing.
    is_date: bool

    @property
    def n_levels(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def can_order_rows(self) -> bool:
        return (
            self.values is not None
            and self.n_levels >= LEAST_TIMES
            and np.isnan(self.values).mean() < MOST_MISSING_TIMES
        )

    @property
    def reads_as_time(self) -> bool:
        return self.is_date or (self.values is not None and bool(time_spelling(self.values)))


@dataclass(frozen=True)
class Survey:
    training: Training
    rows: Array  # In the file's order.

    @classmethod
    def of(cls, training: Training) -> Self:
        rows = np.arange(len(training.problem))
        if len(rows) > MOST_ROWS:
            starts = np.arange(RUNS) * (len(rows) // RUNS)
            rows = rows[np.add.outer(starts, np.arange(MOST_ROWS // RUNS)).ravel()]
        return cls(training, rows)

    @cached_property
    def y(self) -> Array:
        return self.training.problem.y[self.rows]

    @cached_property
    def targets(self) -> Array:
        """Some numeric views of the target, as rows x views. A few huge values do not swamp them."""
        task = self.training.problem.task
        y = self.y if task.n_classes else as_codes(self.y).astype(np.float64)
        return np.column_stack(list(task.centred_targets(y, np.ones(len(y)))))

    @cached_property
    def unexplained_targets(self) -> Array:
        """What a line through the numbers leaves of them. A strong trend within groups would hide the groups."""
        numbers = [each.codes for each in self.variables if each.values is not None][: len(self.rows) // 20]
        X = np.column_stack([np.ones(len(self.rows)), *numbers[:MOST_REGRESSORS]])
        return residuals(X, self.targets)

    def labels(self, name: str) -> tuple[str, ...]:
        return next(column.levels for column in self.training.columns if column.name == name)

    @cached_property
    def variables(self) -> list[Variable]:
        """Every column that is an input, an id or a set of labels. A dropped column may still be the key."""
        roles = self.training.roles
        columns = [
            column
            for column in self.training.columns
            if column.kind in ("number", "date", "category", "id")
            and column.name not in (roles.group, roles.weight)
            and (column.name in self._positions or column.kind in ("category", "id"))
        ]
        columns.sort(key=lambda column: column.kind == "number")
        return [self._variable(column.name, column.kind == "date") for column in columns[:MOST_COLUMNS]]

    @property
    def inputs(self) -> list[Variable]:
        used = {column.name for column in self.training.problem.schema.columns}
        return [each for each in self.variables if each.name in used and each.n_levels > 1]

    @cached_property
    def _positions(self) -> dict[str, int]:
        numbers = self.training.problem.schema.numbers
        return {name: position for position, (name, part) in enumerate(numbers) if not part}

    def numbers(self, name: str) -> Array | None:
        """Return a number or a date for all the training rows, or None if the column is neither."""
        position = self._positions.get(name)
        return None if position is None else self.training.problem.inputs.numbers[:, position]

    def codes(self, names: tuple[str, ...]) -> Array:
        """Number all the training rows by their values of these columns."""
        codes = np.zeros(len(self.training.problem), dtype=np.int64)
        for name in names:
            values = self.numbers(name)
            codes = joint(
                codes, as_codes(value_codes(self.training.table, name) if values is None else values)
            )
        return codes

    def _variable(self, name: str, is_date: bool) -> Variable:
        if (values := self.numbers(name)) is None:
            return Variable(
                name, as_codes(value_codes(self.training.table.take(self.rows), name)), None, False
            )
        return Variable(name, as_codes(values[self.rows]), values[self.rows], is_date)


def as_codes(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def joint(some: Array, others: Array) -> Array:
    return as_codes(some * (others.max() + 1) + others)


def equal_pairs(codes: Array) -> float:
    counts = np.bincount(codes).astype(np.float64)
    return float(counts @ (counts - 1)) / 2


def roughness(values: Array) -> float:
    """Return how much consecutive rows differ, relative to any two rows (von Neumann's ratio, halved)."""
    variance = values.var(axis=0).sum()
    return float((np.diff(values, axis=0) ** 2).mean(axis=0).sum() / (2 * variance)) if variance else 1.0


def residuals(X: Array, Y: Array) -> Array:
    """Return what a least-squares fit on X leaves of each column of Y."""
    X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
    return Y - X @ np.linalg.lstsq(X.T @ X, X.T @ Y)[0]


def level_means(codes: Array, values: Array) -> Array:
    return np.column_stack([np.bincount(codes, view) for view in values.T]) / np.bincount(codes)[:, None]
