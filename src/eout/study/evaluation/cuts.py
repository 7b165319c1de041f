"""Cutting a column into segments: its labels, ranges of its numbers, or periods of its dates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import Inputs, Schema
from eout.table.columns import Column, infer_columns
from eout.table.inference.ids import named_as_id
from eout.table.parse import Parser
from eout.table.table import Table

LEAST_ROWS = 10  # A smaller segment could point to a person, so it is never named.
MOST_LABELS = 100
MOST_VALUES = 24  # A number with more values is cut into ranges.
RANGES = 5
MOST_PERIODS = 24
PERIOD_ROWS = 30  # On average, at least.
OTHERS, MISSING = "(others)", "(missing)"
_DAY = 86_400


@dataclass(frozen=True)
class Cut:
    """Segment i holds the values from `starts[i]` up or, if `is_exact`, that one alone. Labels are positions."""

    column: Column
    starts: Array
    labels: Sequence[str]
    is_exact: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.labels, OTHERS, MISSING]

    @property
    def mark(self) -> str:
        """Under which scored rows hold their codes."""
        return f"by {self.column.name}"

    def codes(self, values: Array) -> Array:
        """Return each value's position among the `names`."""
        n_labels = len(self.labels)
        codes = np.maximum(self.starts.searchsorted(values, "right") - 1, 0)
        if self.is_exact and n_labels:
            codes[self.starts[codes] != values] = n_labels
        codes[values == -1 if self.column.kind == "category" else np.isnan(values)] = n_labels + 1
        return codes.astype(np.uint8)

    def read(self, table: Table) -> Array:
        return self.codes(column_values(table, self.column))

    @classmethod
    def of(cls, column: Column, values: Array, most_values: int = MOST_VALUES) -> "Cut":
        known = values[values >= 0] if column.kind == "category" else values[~np.isnan(values)]
        distinct, counts = np.unique(known, return_counts=True)
        if column.kind == "date" and len(known):
            return cls(column, *_periods(distinct, len(known)))
        if column.kind != "category" and len(distinct) > most_values:
            return cls(column, *_ranges(known))
        commonest = np.argsort(-counts, kind="stable")[:MOST_LABELS]
        starts = distinct[np.sort(commonest[counts[commonest] >= LEAST_ROWS])]
        labels = [column.levels[at] if column.kind == "category" else f"{at:.12g}" for at in starts.tolist()]
        return cls(column, starts, labels, is_exact=True)


def column_values(table: Table, column: Column) -> Array:
    parser = Parser([column])
    return parser.parse(table, column.name, parser.find(table)[column.name])


def named_cuts(table: Table, names: Sequence[str], known: Sequence[Column] = ()) -> list[Cut]:
    """Return the cuts of the `--by` columns. `known` says how a model reads some of them."""
    cuts = []
    for name in dict.fromkeys(table.find(name, "--by") for name in names):
        column = next((column for column in known if column.name == name), None)
        column = column or infer_columns(table, [name], {})[0]
        if column.kind not in ("number", "date") or (column.kind == "number" and named_as_id(name)):
            column = infer_columns(table, [name], {name: "category"})[0]  # With the labels that are new, too.
        if column.kind != "constant":
            cuts.append(Cut.of(column, column_values(table, replace(column, bounds=()))))
    return cuts


def input_cuts(schema: Schema, inputs: Inputs) -> Iterator[tuple[Cut, Array]]:
    """Yield the cut of each number, date and category, with the rows' codes."""
    columns = {column.name: column for column in schema.columns}
    numbers = [(columns.get(name), at) for at, (name, part) in enumerate(schema.numbers) if not part]
    pairs = [(column, inputs.numbers[:, at]) for column, at in numbers if column is not None]
    for column, values in [*pairs, *zip(schema.categories, inputs.codes.T, strict=True)]:
        yield (cut := Cut.of(column, values, 2 * RANGES)), cut.codes(values)


def _ranges(values: Array) -> tuple[Array, list[str]]:
    """Cut near the quantiles, at round numbers, which are easier to read and are no one row's value."""
    edges = np.quantile(values, np.arange(1, RANGES) / RANGES, method="higher")
    edges = np.unique(np.maximum(edges, values[values > values.min()].min()))
    step = np.diff(edges).min() if len(edges) > 1 else edges[0] - values.min()
    edges = np.unique(edges.round(-int(np.floor(np.log10(step / 2)))))
    ends = [f"{edge:,.12g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(ends)]
    return np.append(-np.inf, edges), [f"under {ends[0]}", *between, f"{ends[-1]} or more"]


def _periods(seconds: Array, n_rows: int) -> tuple[Array, list[str]]:
    """Return the starts and names of the shortest calendar periods of which there are not too many."""
    days = np.unique(seconds // _DAY).astype(np.int64)
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    mondays = days - (days + 3) % 7
    choices = [("{}", days, "D"), ("week of {}", mondays, "D"), ("{}", months, "M")]
    choices += [("quarter from {}", months // 3 * 3, "M"), ("{}", months // 12, "Y")]
    choices += [(f"{n} years from {{}}", (months // 12 + 1970) // n * n - 1970, "Y") for n in (10, 100, 1000)]
    for wording, numbers, unit in choices:
        starts = np.unique(numbers).astype(f"M8[{unit}]")
        labels = [wording.format(start) for start in starts]
        # Months are what people report by, so they need fewer rows than days and weeks do.
        if len(starts) <= min(MOST_PERIODS, max(2, n_rows // (PERIOD_ROWS * (5 if unit == "D" else 1)))):
            break
    return starts.astype("M8[s]").astype(np.float64), labels
