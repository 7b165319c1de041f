"""From typed columns to a model's numbers and codes."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from eout.model.export.symbols import Backend, Matrix, joined, where
from eout.model.inputs import DAY
from eout.model.model import Model
from eout.table.columns import Column
from eout.table.inference.labels import MISSING, UNSEEN

LARGEST = 1e290  # Anything larger is taken for infinite, and so for missing.
USUAL_MARKS = ("?", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan")
TRUTHS = ("true", "false", "True", "False", "1", "0")


def read_inputs(model: Model, backend: Backend) -> tuple[Matrix, Matrix]:
    """Return the numbers and the codes."""
    numbers, codes = {}, []
    needed = input_columns(model)
    for column in model.schema.columns:
        if column not in needed:
            codes += [backend.constant(np.array([MISSING], float))] * (column.kind == "category")
        elif column.kind == "category":
            codes.append(backend.category(column, spellings(column, model.missing)))
        elif column.kind == "number":
            numbers[column.name, ""] = _believed(backend.number(column), column, model.missing)
        else:
            parts = backend.date(column)
            days = np.floor((seconds := parts[""]) / DAY)
            parts |= {
                "weekday": days + 3 - 7 * np.floor((days + 3) / 7),
                "hour": (seconds - DAY * days) / 3600,
            }
            numbers |= {(column.name, part): values for part, values in parts.items()}
    nothing = backend.constant(np.empty(0))
    missing = backend.constant(np.array([np.nan]))
    sources = [
        numbers.get(source, missing).named(" ".join(source).strip()) for source in model.schema.numbers
    ]
    return joined([nothing, *sources]), joined([nothing, *codes])


def input_columns(model: Model) -> list[Column]:
    """A graph needs at least one, to know the number of rows."""
    return [column for column in model.schema.columns if not column.is_unused] or [*model.schema.columns[:1]]


def spellings(column: Column, missing: tuple[str, ...]) -> dict[str, int]:
    """Return the codes of the labels, and of the commonest other spellings that the model would recognise."""
    forms: tuple[Callable[[str], str], ...] = (
        str,
        str.lower,
        str.upper,
        str.title,
        " {}".format,
        "{} ".format,
        "{}.0".format,
    )
    # A table may hold the label 007 as a number, and a day as a timestamp.
    forms += (partial(re.sub, "^0+(?=[0-9])", ""), without_trailing_zeros, "{} 00:00:00".format)
    variants = [form(label) for form in forms for label in column.levels]
    found = {text: column.lookup.position(text) for text in (*variants, "", *USUAL_MARKS, *TRUTHS)}
    found |= dict.fromkeys(missing, found.get("", MISSING))
    return {text: code for text, code in found.items() if code != UNSEEN}


def without_trailing_zeros(label: str) -> str:
    return label.rstrip("0").rstrip(".") if "." in label else label


def _believed(values: Matrix, column: Column, missing: tuple[str, ...]) -> Matrix:
    is_known = abs(values) < LARGEST
    for mark in (*map(str, column.numbers.missing), *missing):
        with suppress(ValueError):
            is_known &= values != float(mark)
    return where(is_known, values.clip(*column.bounds) if column.bounds else values, np.nan)
