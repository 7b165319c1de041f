"""A column as numbers: learning how the training rows write them, and reading any rows by that rule."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import Cell, Cells, Coded, Numbers, evenly_spaced, shown
from eout.table.inference.ambiguities import settle
from eout.table.inference.missing import is_numeric_gap
from eout.table.inference.numerals import CLOCK_UNIT, Numeral, is_known_unit, read_numeral
from eout.table.table import Table

_MARK_WORDS = {".": "point", ",": "comma"}
_COMMA_DECIMALS = re.compile(r"(?:(?:-?[0-9]{1,15}+(?:,[0-9]++)?+)?+;)*+")


@dataclass(frozen=True)
class NumberRule:
    """How the training rows wrote a column's numbers."""

    decimal: str = "."
    unit: str = ""
    size: float = 0.0  # The typical size of a value. The two readings of a cell differ 100 or 1,000 times.
    whole: bool = False


class Reading(NamedTuple):
    """A column's values, NaN where a cell is missing or unparseable."""

    values: Array
    unparseable: Array | None = None  # A mask of rows, if there are any.
    notes: tuple[str, ...] = ()


def learn_numbers(table: Table, name: str) -> tuple[NumberRule, Reading]:
    cells = _spelled_if_ambiguous(table, name, NumberRule())
    if isinstance(cells, Numbers):
        has_points = cells.spelling and cells.given_as == "float"
        rule = NumberRule("." if has_points else _learn_decimal(table, [], [])[0])
        reading = _plain_reading(cells)
    else:
        numerals = list(map(read_numeral, cells.distinct))
        counts = cells.counts().tolist()
        decimal, sure = _learn_decimal(table, numerals, counts)
        rule = NumberRule(decimal, _learn_unit(numerals, counts))
        values = _values(numerals, rule)
        size = _typical_size(cells.spread(values, float)[cells.spread(_in_unit(numerals, rule.unit), bool)])
        notes = [] if sure else [_two_ways_note(table, cells, numerals, decimal)]
        reading = _coded_reading(table, name, cells, numerals, values, replace(rule, size=size), notes)
    whole = (isinstance(cells, Numbers) and cells.given_as == "int") or all_whole(reading.values)
    return replace(rule, size=_typical_size(reading.values), whole=whole), reading


def parse_numbers(table: Table, name: str, rule: NumberRule) -> Reading:
    cells = _spelled_if_ambiguous(table, name, rule)
    if isinstance(cells, Numbers):
        return _plain_reading(cells)
    if table.n_rows == 1 and (value := plain_number(cells.distinct[0], rule)) is not None:
        return Reading(np.array([value]))
    if (values := _comma_decimals(table, name, cells, rule)) is not None:
        return Reading(values)
    numerals = [read_numeral(_TRUTH.get(cell, cell)) for cell in cells.distinct]
    notes = []
    if any(numeral and numeral.mark == "?" for numeral in numerals):
        decimal = _settled_decimal(table, name, cells, rule)
        if decimal != rule.decimal:
            notes.append(_two_ways_note(table, cells, numerals, decimal) + ", unlike in the training rows")
            rule = replace(rule, decimal=decimal)
    return _coded_reading(table, name, cells, numerals, _values(numerals, rule), rule, notes)


def _comma_decimals(table: Table, name: str, cells: Coded, rule: NumberRule) -> Array | None:
    """Read many cells such as -12,5 at once, unless some need a closer look or a note."""
    if rule.unit or len(cells.distinct) < 100 or set(map(type, cells.distinct)) != {str}:
        return None
    text = ";".join(cells.distinct) + ";"
    if text.count(";") != len(cells.distinct) or not _COMMA_DECIMALS.fullmatch(text):
        return None
    if re.search(",[0-9]{3};", text) and not rule.decimal == "," == _settled_decimal(
        table, name, cells, rule
    ):
        return None
    return cells.spread([float(cell or "nan") for cell in text.replace(",", ".").split(";")[:-1]], np.float64)


def _settled_decimal(table: Table, name: str, cells: Coded, rule: NumberRule) -> str:
    return settle(table, ("decimal", name, rule), lambda: _choose_decimal(table, cells, rule))


def plain_number(cell: Cell, rule: NumberRule) -> float | None:
    """Return a lone cell's value, NaN for a missing value, or None if the rest of its row might change the reading."""
    if type(cell) in (int, float) and abs(cell) < 1e308 and rule.unit != "%":  # type: ignore[arg-type]
        return float(cell)  # type: ignore[arg-type]
    if (numeral := read_numeral(cell)) is None:
        return math.nan if is_numeric_gap(cell) else None
    if numeral.unit != rule.unit:
        return None
    value = numeral.value(rule.decimal)
    if numeral.mark == "?" and rule.size:  # The other reading can win only if it is nearer the usual size.
        other = numeral.value("," if rule.decimal == "." else ".")
        if abs(math.log(abs(other) / rule.size)) < abs(math.log(abs(value) / rule.size)):
            return None
    return value


# A column of 0 and 1 may come back as booleans. True and False look up 1 and 0, which they equal.
_TRUTH: dict[object, int] = {1: 1, 0: 0, "True": 1, "TRUE": 1, "true": 1, "False": 0, "FALSE": 0, "false": 0}


def all_whole(values: Array) -> bool:
    """Say whether every value is a whole number or NaN."""
    return not any((part != np.rint(part))[part == part].any() for part in (values[:64], values))


def _spelled_if_ambiguous(table: Table, name: str, rule: NumberRule) -> Cells:
    """Return a column's cells, as text if its plain numbers might hold thousands points or percentages."""
    cells = table.column(name)
    if isinstance(cells, Coded) or rule.unit == "%":
        return cells.coded()
    if not cells.spelling or cells.given_as != "float":
        return cells
    hints = rule.decimal == "," or ((table.semicolons or _writes(table, ",")) and not _writes(table, "."))
    if not hints and not (rule.whole and not all_whole(cells.values)):
        return cells
    return (
        cells if settle(table, ("plain", name, rule), lambda: _proves_points(cells.values)) else cells.coded()
    )


def _proves_points(values: Array) -> bool:
    sizes = np.abs(values)
    ambiguous = (sizes >= 1) & (sizes < 1000) & (np.round(np.fmin(sizes, 1000), 3) == sizes)
    sure = ~ambiguous & (sizes > np.floor(sizes))
    return bool(sure.sum() > ambiguous.sum())


def _plain_reading(cells: Numbers) -> Reading:
    values = cells.values.astype(np.float64, copy=False)
    if cells.given_as == "int":
        return Reading(values)
    unparseable = values == values if cells.given_as == "date" else np.isinf(values)
    return (
        Reading(np.where(unparseable, np.nan, values), unparseable) if unparseable.any() else Reading(values)
    )


def _values(numerals: list[Numeral | None], rule: NumberRule) -> list[float]:
    """Return each distinct cell's value. A number in another unit than the column's has none."""

    def fits(unit: str) -> bool:
        return unit in ("", rule.unit) or (not rule.unit and (unit == CLOCK_UNIT or is_known_unit(unit)))

    return [
        numeral.value(rule.decimal) if numeral and fits(numeral.unit) else math.nan for numeral in numerals
    ]


def _in_unit(numerals: list[Numeral | None], unit: str) -> list[bool]:
    return [numeral is not None and numeral.unit == unit for numeral in numerals]


def _coded_reading(
    table: Table,
    name: str,
    cells: Coded,
    numerals: list[Numeral | None],
    values: list[float],
    rule: NumberRule,
    notes: list[str],
) -> Reading:
    by_row = cells.spread(values, np.float64)
    if rule.unit == "%" or any(numeral and numeral.unit == "%" for numeral in numerals):
        # 12% is saved as 12 or as 0.12. Cells written the other way than the rule's are brought to its scale.
        others = cells.spread(_in_unit(numerals, "" if rule.unit else "%"), bool)
        with np.errstate(over="ignore"):
            rescaled = np.round(by_row[others] * 100, 12) if rule.unit else by_row[others] / 100
        if (
            others.any()
            and np.isfinite(rescaled).all()
            and settle(
                table,
                ("percent", name, rule),
                lambda: _distance(rescaled, rule) < _distance(by_row[others], rule),
            )
        ):
            by_row[others] = rescaled
            notes.append("0.12 and 12% were taken to mean the same")
    unparseable = [
        value != value and not is_numeric_gap(cell)
        for value, cell in zip(values, cells.distinct, strict=True)
    ]
    return Reading(by_row, cells.spread(unparseable, bool) if any(unparseable) else None, tuple(notes))


def _typical_size(values: Array) -> float:
    sizes = np.abs(values[evenly_spaced(len(values), 2000)])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[len(sizes) // 2]) if len(sizes) else 0.0


def _distance(values: Array, rule: NumberRule) -> float:
    """Return how many orders of magnitude lie between these values and the training rows'."""
    size = _typical_size(values)
    return abs(math.log10(size) - math.log10(rule.size)) if size and rule.size else 0.0


def _learn_unit(numerals: list[Numeral | None], counts: list[int]) -> str:
    rows: Counter[str] = Counter()
    for numeral, count in zip(numerals, counts, strict=True):
        if numeral:
            rows[numeral.unit] += count
    units = [
        unit for unit in sorted(rows) if unit and (is_known_unit(unit) or rows[unit] >= 0.9 * rows.total())
    ]
    return max(units, key=rows.__getitem__, default="")


def _marks(numerals: list[Numeral | None], counts: list[int]) -> Counter[str]:
    rows: Counter[str] = Counter()
    for numeral, count in zip(numerals, counts, strict=True):
        if numeral:
            rows[numeral.mark] += count
    return rows


def _learn_decimal(table: Table, numerals: list[Numeral | None], counts: list[int]) -> tuple[str, bool]:
    """Return the training rows' decimal mark, and whether it goes without saying."""
    rows = _marks(numerals, counts)
    if rows["."] or rows[","]:
        return "." if rows["."] >= rows[","] else ",", True
    european = _writes(table, ",") or (table.semicolons and rows["?"] > 0)
    if european and not _writes(table, "."):
        return ",", not rows["?"]
    return ".", True


def _choose_decimal(table: Table, cells: Coded, rule: NumberRule) -> str:
    """Return the mark for cells that read two ways: the training rows', unless these rows show otherwise."""
    other, numerals = "," if rule.decimal == "." else ".", list(map(read_numeral, cells.distinct))
    rows = _marks(numerals, cells.counts().tolist())
    if rows[rule.decimal] >= max(1, rows[other]):
        return rule.decimal
    if rows[other] > rows["?"]:
        return other
    ambiguous = [numeral for numeral in numerals if numeral and numeral.mark == "?"]
    usual, swapped = (
        np.array([numeral.value(mark) for numeral in ambiguous]) for mark in (rule.decimal, other)
    )
    hinted = (
        rows[other]
        or (rule.whole and not all_whole(usual))
        or (_writes(table, other) and not _writes(table, rule.decimal))
    )
    # One odd cell must not rescale a column, so thin evidence counts only if the sizes agree with it.
    return other if hinted and _distance(swapped, rule) < _distance(usual, rule) else rule.decimal


def _writes(table: Table, mark: str) -> bool:
    """Say whether some column of numbers proves this decimal mark."""
    if mark not in table.memo:
        sample = table.take(evenly_spaced(table.n_rows, 200))
        table.memo[mark] = any(_proves(sample.column(name), mark) for name in table.columns)
    return table.memo[mark]


def _proves(cells: Cells, mark: str) -> bool:
    if isinstance(cells, Numbers) and (mark == "," or cells.given_as != "float" or not cells.spelling):
        return False
    distinct = cells.coded().distinct
    if not any(isinstance(cell, str) and ("," in cell or mark in cell) for cell in distinct):
        return False
    numerals = [read_numeral(cell) for cell in distinct if not is_numeric_gap(cell)]
    marks = Counter(numeral and numeral.mark for numeral in numerals)
    return marks[mark] > marks["," if mark == "." else "."] and marks[None] <= 0.1 * len(numerals)


def _two_ways_note(table: Table, cells: Coded, numerals: list[Numeral | None], decimal: str) -> str:
    ambiguous = cells.spread([numeral is not None and numeral.mark == "?" for numeral in numerals], bool)
    row = int(ambiguous.argmax())
    numeral = numerals[cells.codes[row]]
    assert numeral
    reading = f"{numeral.value(decimal):.12g}, with a decimal {_MARK_WORDS[decimal]}"
    return f"{shown(cells.at(row))} on {table.where(row)} could be read two ways; it was read as {reading}"
