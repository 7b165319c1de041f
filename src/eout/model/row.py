"""One row, given as a dict. Making a table of it would cost more than the prediction."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from eout.model.inputs import Inputs, Schema
from eout.table.cells import from_objects, plain_cell
from eout.table.columns import Column
from eout.table.inference.dates import plain_date
from eout.table.inference.labels import MISSING, label_text
from eout.table.inference.numbers import plain_number
from eout.table.limits import MAX_CELL_CHARACTERS
from eout.table.names import match_names
from eout.table.parse import parse_columns
from eout.table.readers.frames import is_column
from eout.table.readers.joining import LazyColumns
from eout.table.table import Table


def read_row(
    schema: Schema, row: Mapping[Any, Any], training_names: tuple[str, ...]
) -> tuple[Inputs, list[str]] | None:
    """Return the row's inputs and notes, or None unless it has one cell for each of the model's columns."""
    keys = {key for key in row if isinstance(key, str)}
    if "0" in keys and "1" in training_names:  # Positions from 0, for a table whose own count from 1.
        return None
    found = match_names([column.name for column in schema.columns], keys, training_names)
    if not found or len(found) < len(schema.columns):
        return None
    values, others = {}, []
    for column in schema.columns:
        cell = row[found[column.name]]
        if type(cell) not in (str, int):
            if is_column(cell):
                return None
            cell = plain_cell(cell)
        elif type(cell) is str and len(cell) > MAX_CELL_CHARACTERS:
            return None
        values[column.name] = value = _plain_value(column, cell)
        if value is None:
            others.append(column)
    if not others:
        return schema.inputs(values, 1), []
    cells = {str(name): partial(from_objects, [cell]) for name, cell in row.items()}
    parsed = parse_columns(Table(LazyColumns(cells), 1, training_names=training_names), others)
    return schema.inputs(values | parsed.values, 1), parsed.notes


def _plain_value(column: Column, cell: Any) -> Any:
    """Return a cell's value, or None if it needs a note or a look at the other cells."""
    if column.kind == "category":
        position = column.lookup.position(cell)
        return position if position >= 0 or (position == MISSING and column.had_gaps) else None
    if column.kind == "text":
        return [label_text(cell)]
    if column.kind == "number":
        value = plain_number(cell, column.numbers)
        if value is None or value != value:
            return value if column.had_gaps else None
        return None if column.bounds and not column.bounds[0] <= value <= column.bounds[1] else value
    seconds = plain_date(cell, column.dates)
    return None if seconds is None else np.array([seconds])
