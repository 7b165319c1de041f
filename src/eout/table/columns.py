"""Deciding what each column is, from the training rows alone."""

import math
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
from eout.table.inference.amounts import read_amount
from eout.table.inference.codes import holds_codes
from eout.table.inference.dates import ORDER_WORDS, DateRule, learn_dates
from eout.table.inference.ids import COUNTS_ROWS, is_sorted_measure, label_id, whole_number_id
from eout.table.inference.labels import Levels, learn_labels
from eout.table.inference.moments import read_timestamp
from eout.table.inference.numbers import Reading, all_whole, codes_note, learn_numbers, without_missing_codes
from eout.table.inference.numeric_times import time_spelling
from eout.table.inference.units import NumberRule
from eout.table.inference.unparseable import are_brackets, mostly_parsed, unparseable_note, worth_reading
from eout.table.inference.zones import ZONE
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
    bounds: tuple[float, ...] = ()  # A number beyond these two is taken to be at the nearer one.
    is_optional: bool = False  # New rows may lack it, and it then reads as missing.
    is_unused: bool = False  # No prediction depends on it, so nothing is said of its cells.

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
        require(ZONE.fullmatch(column.dates.zone) and 1 <= column.dates.first_year <= 9900, fault)
        require(len(column.bounds) in (0, 2) and all(np.diff(column.bounds) > 0), fault)
        check_number_rule(column.numbers, fault)
        return column


def check_number_rule(rule: NumberRule, fault: str) -> None:
    require(
        rule.decimal in (".", ",") and all(0 <= size < math.inf for size in (rule.size, rule.low, rule.high)),
        fault,
    )


def about(name: str, notes: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"In {shown(name)}, {note}." for note in notes)


def infer_columns(
    table: Table, names: Sequence[str], overrides: Mapping[str, str], target: Array | None = None
) -> list[Column]:
    """Return what each named column is. `overrides` gives the kinds that the user chose.

    `target` holds each row's value or class number. With it, a sorted measurement is told from a row number.
    """
    return [
        _chosen(table, name, overrides[name]) if name in overrides else _inferred(table, name, target)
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


def _inferred(table: Table, name: str, target: Array | None = None) -> Column:
    if holds_dates(table, name):
        dates, reading = learn_dates(table, name)
        if mostly_parsed(table, name, reading):
            return _measured(table, name, reading, "date", _date_reason(dates), dates=dates)
    if isinstance(table.columns[name], Numbers) or worth_reading(table, name, read_amount):
        numbers, reading = learn_numbers(table, name)
        if mostly_parsed(table, name, reading) and not _are_labels(table, name, numbers, reading):
            return _numeric(table, name, numbers, reading, target)
    labels = table.column(name).coded()
    if len(labels.distinct) > max(
        2 * _SAMPLE_ROWS, 0.99 * table.n_rows
    ):  # A sample tells ids from free text.
        sample = table.take(evenly_spaced(table.n_rows, _SAMPLE_ROWS))
        if (column := _labelled(sample, name, sample.column(name).coded())).kind != "category":
            return column
    return _labelled(table, name, labels)


def _are_labels(table: Table, name: str, rule: NumberRule, reading: Reading) -> bool:
    if are_brackets(reading) or (rule.whole and name in table.categorical):
        return True
    return holds_codes(table, name, reading.values, whole=rule.whole)


def _numeric(table: Table, name: str, rule: NumberRule, reading: Reading, target: Array | None) -> Column:
    if rule.whole and not rule.unit:
        values = reading.values
        if _could_be_json_dates(values):
            dates = DateRule(zone="UTC")
            return _measured(table, name, reading, "date", "dates, in milliseconds since 1970", dates=dates)
        why = whole_number_id(table, name, values)
        if why and not (
            why == COUNTS_ROWS and target is not None and is_sorted_measure(table, values, target)
        ):
            return Column(name, "id", why)
        if spelling := date_spelling(values):
            dates, reading = learn_dates(table, name)
            return _measured(table, name, reading, "date", f"dates, written as {spelling}", dates=dates)
    rule, reading = without_missing_codes(rule, reading)
    if rule.missing:
        note = f"{codes_note(rule)} (--type COLUMN=number keeps it)"
        reading = reading._replace(notes=(*reading.notes, note))
    return _measured(table, name, reading, "number", _number_reason(rule), numbers=rule)


def date_spelling(values: Array) -> str:
    """Return how whole numbers such as 20240131 spell dates, if too many of them do for it to be chance."""
    if (values[:64] < 1900_01).any() or not (spelling := time_spelling(values)).startswith("yyyymm"):
        return ""
    return spelling if len(np.unique(values[values == values])) >= (10 if spelling == "yyyymm" else 3) else ""


def holds_dates(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if isinstance(cells, Numbers):
        return cells.given_as == "date"
    if not worth_reading(table, name, read_timestamp):
        return False
    return any(map(read_timestamp, table.column(name).coded().distinct))


def _could_be_json_dates(values: Array) -> bool:
    """Say whether these are whole seconds from 1980 to 2040 in milliseconds, as pandas writes dates to JSON."""
    in_range = np.fmin.reduce(values) >= 3.15e11 and np.fmax.reduce(values) <= 2.24e12
    return bool(in_range and not np.nansum(values % 1000))


def _measured(table: Table, name: str, reading: Reading, kind: str, reason: str, **rule: Any) -> Column:
    values = reading.values
    low = values.min()  # NaN if a value is missing.
    if low == values[0] == values[-1] and low == values.max() and reason != _CHOSEN:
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
