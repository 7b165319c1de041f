"""From the training rows' cells to a `Problem`: the task, the column types and the folds."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed
from eout.model.inputs import Inputs, Schema
from eout.model.panel import SeriesLayout
from eout.study.data.duplicates import first_occurrences
from eout.study.data.layout import combined_codes, find_layout
from eout.study.data.memory import require_room
from eout.study.data.originals import find_originals
from eout.study.data.packed import PackedNumbers, pack
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.data.rates import as_rates
from eout.study.data.records import text_digests
from eout.study.data.roles import Roles, group_numbers, read_weights
from eout.study.data.schema import INPUT_KINDS, make_schema
from eout.study.data.synthetic import SYNTHETIC
from eout.study.objective import Objective, task_of
from eout.study.options import Options
from eout.study.split import Split, time_blocks
from eout.table.columns import Column, infer_columns
from eout.table.keys import time_axis, value_codes
from eout.table.parse import ParsedOnDemand, Parser
from eout.table.table import Table
from eout.table.target import Target, infer_target, parse_target

DEFAULT_FOLDS = 5
THOROUGH_FOLDS = 8
TIME_BLOCKS = 40
LARGEST_TARGET = 1e60  # Its fourth power must still be a number.


@dataclass(frozen=True)
class Training:
    """The training rows, each record once, and what was learned of their columns."""

    table: Table
    roles: Roles
    target: Target
    objective: Objective
    columns: list[Column]  # All but the target, used or not.
    left_out: dict[str, str]  # Why each unused column is unused.
    n_duplicates: int  # Rows that were left out of `table`, as are the synthetic ones.
    n_synthetic: int
    problem: Problem
    layout: SeriesLayout | None = None  # Where the rows are series.

    @property
    def first_occurrences(self) -> Array:
        return np.arange(self.table.n_rows)

    def exact_numbers(self) -> Iterator[Array]:
        """Yield the problem's numbers as they were read, which packing may have rounded, then its texts' digests."""
        problem, values = self.problem, ParsedOnDemand(Parser(self.columns), self.table)
        yield from problem.schema.number_columns(values) if problem.is_large else problem.inputs.numbers.T
        yield from text_digests(problem.schema, values)


def prepare(
    table: Table, roles: Roles, options: Options, context: Context, like: Training | None = None
) -> Training:
    """Learn what the cells mean. `table` holds the training rows and no others.

    To prepare them again with later rows, give the first result as `like`: its task and layout then hold.
    """
    context.report("Reading the columns")
    layout = like.layout if like else _layout(table, roles, options)
    if layout:  # Two series, or two periods, are different records however alike their values are.
        keys, originals = layout.keys, first_occurrences(table, [*layout.keys, layout.time, roles.target])
        types = roles.types | dict.fromkeys(keys, "category")
        roles = dataclasses.replace(roles, series=keys, kept=(*roles.kept, *keys, layout.time), types=types)
    else:
        originals = find_originals(table, roles)
    is_original, n_synthetic = originals == np.arange(table.n_rows), int(np.sum(originals == SYNTHETIC))
    table = table if is_original.all() else table.take(is_original)  # As in the test, a record counts once.
    target = infer_target(table, roles.target, like.target.task if like else options.task)
    y = parse_target(table, target)
    if not target.classes:
        _refuse_extremes(y, table)
    columns = _type_columns(table, roles, y, [name for name in table.names if name != roles.target])
    left_out = {column.name: reason for column in columns if (reason := _why_unused(column, roles))}
    values = ParsedOnDemand(Parser(columns), table)
    if layout:
        left_out = _of_no_use_to_series(table, columns, layout) | left_out
    schema = make_schema([column for column in columns if column.name not in left_out], values, table.n_rows)
    used = {column.name for column in schema.columns}
    for column in columns:
        if column.name not in used:
            left_out.setdefault(column.name, "no word recurs often enough")
    if not schema.columns:
        reasons = listed([f"{name!r} ({reason})" for name, reason in left_out.items()])
        raise InputError(
            f"There is no column to learn from in {table.title}{f': {reasons}' if reasons else ''}."
        )

    usual_folds = THOROUGH_FOLDS if options.prefer == "accurate" and roles.time is None else DEFAULT_FOLDS
    n_folds = options.folds or (usual_folds if len(y) <= LARGE_ROWS else 1)
    n_inputs = len(schema.sources) - len(schema.words) / 2  # A word is held in a single byte.
    require_room(len(y), n_inputs, context, n_classes=len(target.classes), n_folds=n_folds)
    split = _make_split(table, roles)
    problem = Problem(
        schema,
        _inputs(schema, values, table.n_rows),
        y,
        task_of(options, target, y),
        split,
        folds=[],
        seed=options.seed,
        trend_column=roles.time,
    )
    objective = Objective.of(options, target, y)
    if roles.exposure is not None:
        problem = as_rates(problem, table, roles.exposure)
    return Training(
        table,
        roles,
        target,
        objective,
        columns,
        left_out,
        len(originals) - table.n_rows - n_synthetic,
        n_synthetic,
        problem.refolded(problem.split, n_folds),
        layout
        and dataclasses.replace(
            layout, date_parts=tuple(p for p in layout.date_parts if (layout.time, p) in schema.numbers)
        ),
    )


def _layout(table: Table, roles: Roles, options: Options) -> SeriesLayout | None:
    if roles.time is None:
        return None
    time_axis(table, roles.time)  # Refuses times that are missing or unreadable.
    table = table.take(first_occurrences(table, table.names) == np.arange(table.n_rows))
    target = infer_target(table, roles.target, options.task)
    y = parse_target(table, target)
    [time] = _type_columns(table, roles, y, [roles.time])
    return find_layout(table, roles, options, time, None if target.classes else y)


def _of_no_use_to_series(table: Table, columns: list[Column], layout: SeriesLayout) -> dict[str, str]:
    _, firsts, series, _ = np.unique_all(
        combined_codes([value_codes(table, key) for key in layout.keys], table.n_rows)
    )
    reasons = {}
    for column in columns:
        if column.name not in (layout.time, *layout.keys):
            if column.kind == "date":
                reasons[column.name] = f"{layout.time!r} gives the time"
            elif ((codes := value_codes(table, column.name)) == codes[firsts[series]]).all():
                reasons[column.name] = "the same throughout each series"
    return reasons


def _inputs(schema: Schema, values: ParsedOnDemand, n_rows: int) -> Inputs:
    if n_rows <= LARGE_ROWS:
        return schema.inputs(values, n_rows)
    numbers = PackedNumbers(map(pack, schema.number_columns(values)), n_rows)
    return (
        dataclasses.replace(schema, numbers=()).inputs(values, n_rows)._replace(numbers=cast(Array, numbers))
    )


def _refuse_extremes(y: Array, table: Table) -> None:
    if np.abs(y).max() > LARGEST_TARGET:
        where = table.where(int(np.abs(y).argmax()))
        raise InputError(
            f"The target on {where} is past the limit of {LARGEST_TARGET:g}. Is it a mark for missing?"
        )
    if np.ptp(y) < 1 / LARGEST_TARGET:
        raise InputError(f"The target varies by less than the limit of {1 / LARGEST_TARGET:g}. Rescale it.")


def _type_columns(table: Table, roles: Roles, y: Array, names: list[str]) -> list[Column]:
    """Type these columns. One that the user asked for as an input or as the time is never an id."""
    columns = infer_columns(table, names, roles.types, y)
    for position, column in enumerate(columns):
        if (
            column.kind == "id"
            and column.name in (*roles.kept, roles.time)
            and column.name not in roles.types
        ):
            try:
                [columns[position]] = infer_columns(table, [column.name], {column.name: "number"})
            except InputError:
                [columns[position]] = infer_columns(table, [column.name], {column.name: "category"})
    return columns


def _why_unused(column: Column, roles: Roles) -> str | None:
    if column.name in roles.dropped:
        return "dropped on request"
    if column.name == roles.weight:
        return "the row weights"
    if column.name == roles.group and column.name not in roles.kept:
        return "the groups"
    return None if column.kind in INPUT_KINDS else column.reason


def _make_split(table: Table, roles: Roles) -> Split:
    times = None if roles.time is None else time_axis(table, roles.time)
    if roles.group is not None:
        units = group_numbers(table, roles.group)
    else:
        units = np.arange(table.n_rows) if times is None else time_blocks(times, TIME_BLOCKS)
    if roles.weight is None:
        return Split(np.broadcast_to(1.0, table.n_rows), units, times)
    weights = read_weights(table, roles.weight)
    return Split(weights / weights.mean(), units, times)
