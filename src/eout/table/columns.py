"""Deciding what each column is, from the training rows alone."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.stored import require
from eout.core.text import counted, listed
from eout.table.cells import Coded, Numbers, evenly_spaced, shown
from eout.table.inference.dates import ORDER_WORDS, DateRule, learn_dates
from eout.table.inference.ids import label_id, whole_number_id
from eout.table.inference.labels import Levels, learn_labels
from eout.table.inference.moments import read_moment
from eout.table.inference.numbers import NumberRule, Reading, all_whole, learn_numbers
from eout.table.inference.numerals import read_numeral
from eout.table.inference.unparseable import mostly_parsed, unparseable_note, worth_reading
from eout.table.stored import from_plain, to_plain
from eout.table.table import Table

KINDS = ("number", "category", "date", "text", "id", "constant")
_KIND_SYNONYMS = {"numeric": "number", "categorical": "category", "datetime": "date"}
_SAMPLE_ROWS = 2000
_CHOSEN = "set by --type"


@dataclass(frozen=True)
class Column:
    """What a column holds, and the rule by which its cells are read."""

    name: str
    kind: str
    reason: str = ""
    levels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # Sentences for the user, each naming the column.
    had_gaps: bool = False
    numbers: NumberRule = NumberRule()  # noqa: RUF009
    dates: DateRule = DateRule()  # noqa: RUF009

    @cached_property
    def lookup(self) -> Levels:
        return Levels(self.levels, had_gaps=self.had_gaps)

    def to_json(self) -> dict[str, Any]:
        return to_plain(self)

    @classmethod
    def from_json(cls, stored: Any) -> "Column":
        column = from_plain(cls, stored)
        fault = f"the description of column {shown(column.name)} is not valid"
        require(column.kind in KINDS and column.dates.order in ("", *ORDER_WORDS), fault)
        require(len(set(column.levels)) == len(column.levels), fault)
        require(bool(column.levels) == (column.kind == "category"), fault)
        check_number_rule(column.numbers, fault)
        return column


def check_number_rule(rule: NumberRule, fault: str) -> None:
    require(rule.decimal in (".", ",") and 0 <= rule.size < math.inf, fault)


def about(name: str, notes: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"In {shown(name)}, {note}." for note in notes)


def infer_columns(table: Table, names: Sequence[str], overrides: Mapping[str, str]) -> list[Column]:
    """Return what each named column is. `overrides` gives the kinds that the user chose."""
    return [
        _chosen(table, name, overrides[name]) if name in overrides else _inferred(table, name)
        for name in names
    ]


def find_ids(table: Table, names: Sequence[str]) -> list[str]:
    """Return the columns that `infer_columns` would call ids, without the cost of typing the others."""

    head = table.take(np.arange(min(64, table.n_rows)))

    def is_id(name: str) -> bool:
        if isinstance(cells := head.column(name), Numbers):
            if cells.given_as == "date" or not (all_whole(cells.values) or table.semicolons):
                return False
        elif len(table.column(name).coded().distinct) < 0.05 * table.n_rows or holds_dates(table, name):
            return False
        return _inferred(table, name).kind == "id"

    return list(filter(is_id, names))


def _inferred(table: Table, name: str) -> Column:
    cells = table.columns[name]
    if holds_dates(table, name):
        dates, reading = learn_dates(table, name)
        if mostly_parsed(table, name, reading):
            return _measured(table, name, reading, "date", _date_reason(dates), dates=dates)
    if isinstance(cells, Numbers) or worth_reading(table, name, read_numeral):
        numbers, reading = learn_numbers(table, name)
        if mostly_parsed(table, name, reading) and not (numbers.whole and _holds_codes(table, name)):
            if numbers.whole and _could_be_json_dates(reading.values):
                return _measured(table, name, reading, "date", "dates, in milliseconds since 1970")
            if numbers.whole and not numbers.unit and (why := whole_number_id(table, name, reading.values)):
                return Column(name, "id", why)
            return _measured(table, name, reading, "number", _number_reason(numbers), numbers=numbers)
    labels = table.column(name).coded()
    if len(labels.distinct) > max(
        2 * _SAMPLE_ROWS, 0.99 * table.n_rows
    ):  # A sample tells ids from free text.
        sample = table.take(evenly_spaced(table.n_rows, _SAMPLE_ROWS))
        if (column := _labelled(sample, name, sample.column(name).coded())).kind != "category":
            return column
    return _labelled(table, name, labels)


def holds_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if isinstance(cells, Numbers):
        return cells.given_as == "date"
    if not worth_reading(table, name, read_moment):
        return False
    return any(map(read_moment, table.column(name).coded().distinct))


def _could_be_json_dates(values: Array) -> bool:
    """Say whether these are whole seconds from 1980 to 2040 in milliseconds, as pandas writes dates to JSON."""
    in_range = np.fmin.reduce(values) >= 3.15e11 and np.fmax.reduce(values) <= 2.24e12
    return bool(in_range and not np.nansum(values % 1000))


def _holds_codes(table: Table, name: str) -> bool:
    """Say whether a column's whole numbers are labels rather than amounts."""
    return name in table.categorical or has_leading_zeros(table, name)


def has_leading_zeros(table: Table, name: str) -> bool:
    """Say whether a column's whole numbers are codes such as 007, rather than one oddly typed number."""
    if isinstance(table.columns[name], Numbers):
        return False
    cells = table.column(name).coded()
    padded = [
        isinstance(cell, str) and re.fullmatch(r"\s*0[0-9]+\s*", cell) is not None for cell in cells.distinct
    ]
    if not any(padded) or any(
        re.fullmatch(r"[-+\d]*[.eE][-+.\deE]*\d", str(cell)) for cell in cells.distinct
    ):
        return False
    widths = {len(text) for cell in cells.distinct if (text := str(cell).strip()).isdigit()}
    return len(widths) == 1 or cells.counts() @ np.array(padded) > max(1, 0.02 * table.n_rows)


def _measured(table: Table, name: str, reading: Reading, kind: str, reason: str, **rule: Any) -> Column:
    values = reading.values
    low, high = values.min(), values.max()  # NaN if there is a missing value.
    if low == high and reason != _CHOSEN:
        return Column(name, "constant", "the same in every row")
    notes = about(name, [*reading.notes, *unparseable_note(table, name, reading, kind)])
    return Column(name, kind, reason, notes=notes, had_gaps=bool(low != low), **rule)


def _labelled(table: Table, name: str, cells: Coded, *, chosen: bool = False) -> Column:
    labels, notes = learn_labels(cells)
    had_gaps = sum(labels.values()) < table.n_rows
    if len(labels) + had_gaps < 2 and not (chosen and labels):
        return Column(name, "constant", "the same in every row" if labels else "empty")
    if not chosen:
        kind, why = label_id(table, name, cells, labels)
        if kind != "id" and _is_free_text(labels):
            kind, why = "text", "free text"
        if kind:
            return Column(name, kind, why, had_gaps=had_gaps)
    reason = _CHOSEN if chosen else counted(len(labels), "label")
    return Column(name, "category", reason, tuple(labels), about(name, notes), had_gaps)


def _is_free_text(labels: dict[str, int]) -> bool:
    if len(labels) < 20:
        return False
    spellings = list(labels)
    words = np.mean([spellings[index].count(" ") + 1 for index in evenly_spaced(len(spellings), 500)])
    unrepeated = sum(count == 1 for count in labels.values()) / sum(labels.values())
    return bool((words >= 4 and unrepeated >= 0.3) or (words >= 8 and len(labels) >= 100))


def _number_reason(rule: NumberRule) -> str:
    words = "whole numbers" if rule.whole else "numbers" + " with a decimal comma" * (rule.decimal == ",")
    return f"{words}, in {rule.unit}" if rule.unit else words


def _date_reason(rule: DateRule) -> str:
    return f"dates, {ORDER_WORDS[rule.order]}" if rule.order else "dates"


def _chosen(table: Table, name: str, typed: str) -> Column:
    kind = _KIND_SYNONYMS.get(typed.strip().lower(), typed.strip().lower())
    if kind not in KINDS[:-1]:
        raise InputError(
            f"{shown(typed)} is not a type for {shown(name)}. The types are {listed(KINDS[:-1])}."
        )
    if kind == "category":
        return _labelled(table, name, table.column(name).coded(), chosen=True)
    if kind in ("text", "id"):
        return Column(name, kind, _CHOSEN, had_gaps=True)
    rule, reading = learn_dates(table, name) if kind == "date" else learn_numbers(table, name)
    if np.isnan(reading.values).all():
        example = (
            "it is empty"
            if reading.unparseable is None
            else f"it has {table.example(name, reading.unparseable)}"
        )
        raise InputError(f"No cell in column {shown(name)} can be read as a {kind}: {example}.")
    return _measured(table, name, reading, kind, _CHOSEN, **{f"{kind}s": rule})
