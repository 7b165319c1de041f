"""A column as numbers: learning how the training rows write them, and reading any rows by that rule."""

import math
import re
from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.text import listed
from eout.table.cells import Cell, Cells, Coded, Numbers, evenly_spaced, shown
from eout.table.inference.ambiguities import settle
from eout.table.inference.amounts import MULTIPLIERS, read_amount
from eout.table.inference.labels import TRUTH_WORDS
from eout.table.inference.missing import is_missing_number, missing_codes
from eout.table.inference.numerals import Numeral, is_currency, read_numeral
from eout.table.inference.units import NumberRule, converted, could_be_fraction, learn_unit
from eout.table.table import Table

# What new rows show of their decimal mark, as against the training rows'.
Evidence = Literal["same", "other", "hint of other", "none"]

_MARK_WORDS = {".": "point", ",": "comma"}
_OTHER_MARK = {".": ",", ",": "."}
_COMMA_DECIMALS = re.compile(r"(?:(?:-?[0-9]{1,15}+(?:,[0-9]++)?+)?+;)*+")


class Reading(NamedTuple):
    """A column's values, NaN where a cell is missing or unparseable."""

    values: Array
    unparseable: Array | None = None  # A mask of rows, if there are any.
    notes: tuple[str, ...] = ()
    bounds: Array | None = None  # Likewise for cells such as <0.5.


def learn_numbers(table: Table, name: str) -> tuple[NumberRule, Reading]:
    cells = _spelled_if_ambiguous(table, name, NumberRule())
    if isinstance(cells, Numbers):
        has_points = cells.spelling and cells.given_as == "float"
        decimal = "." if has_points else _learn_decimal(table, [], [])[0]
        reading = _plain_reading(cells)
        whole = cells.given_as == "int" or all_whole(reading.values)
        return _sized(
            NumberRule(decimal, whole=whole, decimals=cells.given_as != "int"), reading.values
        ), reading
    numerals = list(map(read_amount, cells.distinct))
    counts = cells.counts().tolist()
    decimal, sure = _learn_decimal(table, numerals, counts)
    unit, abbreviated = learn_unit(numerals, counts)
    own_units = (unit,) if unit == "%" else (unit, "")
    sample = (numerals[code] for code in cells.codes[evenly_spaced(table.n_rows, 2000)].tolist())
    own = [numeral.value(decimal) for numeral in sample if numeral and numeral.unit in own_units]
    rule = _sized(NumberRule(decimal, unit, abbreviated=abbreviated), np.array(own))
    notes = [] if sure else [_two_ways_note(table, cells, numerals, _marked(numerals), decimal)]
    reading = _coded_reading(table, name, cells, numerals, rule, notes)
    whole, fraction = all_whole(reading.values), re.compile(re.escape(decimal) + r"\d")
    decimals = not whole or any(
        isinstance(cell, float) or fraction.search(str(cell)) for cell in cells.distinct
    )
    rule = replace(rule, whole=whole, decimals=decimals)
    return _sized(rule, reading.values) if abbreviated else rule, reading


def without_missing_codes(rule: NumberRule, reading: Reading) -> tuple[NumberRule, Reading]:
    """Find codes such as -999 among learned numbers, and make them missing."""
    if not (codes := missing_codes(reading.values)):
        return rule, reading
    reading = _blank_codes(reading, codes)
    return _sized(replace(rule, missing=codes), reading.values), reading


def codes_note(rule: NumberRule) -> str:
    codes = listed([f"{code:.12g}" for code in rule.missing])
    return f"{codes}, repeated and far from the other values, counted as missing"


def parse_numbers(table: Table, name: str, rule: NumberRule) -> Reading:
    return _blank_codes(_parse(table, name, rule), rule.missing)


def _blank_codes(reading: Reading, codes: tuple[float, ...]) -> Reading:
    if not codes:
        return reading
    return reading._replace(values=np.where(np.isin(reading.values, codes), np.nan, reading.values))


def _parse(table: Table, name: str, rule: NumberRule) -> Reading:
    cells = _spelled_if_ambiguous(table, name, rule)
    if isinstance(cells, Numbers):
        return _plain_reading(cells)
    if table.n_rows == 1 and (value := plain_number(cells.distinct[0], rule)) is not None:
        return Reading(np.array([value]))
    if (values := _comma_decimals(table, name, cells, rule)) is not None:
        return Reading(values)
    numerals = [read_amount(cell, rule.unit) or _truth(cell, rule) for cell in cells.distinct]
    notes = []
    if ambiguous := _marked(numerals):
        evidence, other = _settled_evidence(table, name, cells, rule), _OTHER_MARK[rule.decimal]
        if swapped := [index for index in ambiguous if _swaps(numerals[index], rule, evidence)]:
            notes.append(
                _two_ways_note(table, cells, numerals, swapped, other) + ", unlike in the training rows"
            )
        for index in swapped:
            numeral = numerals[index]
            assert numeral
            numerals[index] = numeral._replace(point=numeral.value(other), comma=numeral.value(other))
    return _coded_reading(table, name, cells, numerals, rule, notes)


def _truth(cell: Cell, rule: NumberRule) -> Numeral | None:
    """Read true and false as 1 and 0, and also yes and no if training had nothing but 1 and 0."""
    word = str(cell).strip().lower()
    if word in ("true", "false") or (word in TRUTH_WORDS and rule.whole and rule.high <= 1):
        return Numeral(TRUTH_WORDS[word], TRUTH_WORDS[word])
    return None


def _comma_decimals(table: Table, name: str, cells: Coded, rule: NumberRule) -> Array | None:
    """Read many cells such as -12,5 at once, unless some need a closer look or a note."""
    if rule.unit or len(cells.distinct) < 100 or set(map(type, cells.distinct)) != {str}:
        return None
    text = ";".join(cells.distinct) + ";"
    if text.count(";") != len(cells.distinct) or not _COMMA_DECIMALS.fullmatch(text):
        return None
    if re.search(",[0-9]{3};", text) and (
        rule.decimal != "," or _settled_evidence(table, name, cells, rule) != "same"
    ):
        return None
    return cells.spread([float(cell or "nan") for cell in text.replace(",", ".").split(";")[:-1]], np.float64)


def _settled_evidence(table: Table, name: str, cells: Coded, rule: NumberRule) -> Evidence:
    return settle(table, ("decimal", name, rule), lambda: _evidence(table, cells, rule))


def plain_number(cell: Cell, rule: NumberRule) -> float | None:
    """Return a lone cell's value, NaN if it is missing, or None if it needs a note or the rest of its row."""
    if type(cell) in (int, float) and abs(cell) < 1e308 and rule.unit != "%":  # type: ignore[arg-type]
        value = float(cell)  # type: ignore[arg-type]
    elif (numeral := read_numeral(cell)) is None:
        return math.nan if is_missing_number(cell) else None
    elif numeral.unit != rule.unit or (numeral.mark == "?" and _swaps(numeral, rule, "hint of other")):
        return None
    else:
        value = numeral.value(rule.decimal)
    return math.nan if value in rule.missing else value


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
    if not hints and not (
        rule.whole and rule.high >= 500 and (not rule.decimals or not all_whole(cells.values))
    ):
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


def _coded_reading(
    table: Table, name: str, cells: Coded, numerals: list[Numeral | None], rule: NumberRule, notes: list[str]
) -> Reading:
    values = [numeral.value(rule.decimal) if numeral else math.nan for numeral in numerals]
    percents, foreign, bounds = [], [], []
    for index, numeral in enumerate(numerals):
        if numeral and numeral.unit != rule.unit:
            written, unit = values[index], numeral.unit
            if (
                not unit
                and could_be_fraction(written, rule)
                and abs(written) >= rule.low
                and settle(
                    table, ("percent", name, rule), lambda: _dropped_percent_signs(cells, numerals, rule)
                )
            ):
                continue
            values[index] = value = converted(written, unit, rule)
            if "%" in (unit, rule.unit) and abs(value - written) > 0:
                percents.append(index)
            elif value == written and unit and not (rule.unit or unit in MULTIPLIERS or is_currency(unit)):
                foreign.append(index)
        if numeral and numeral.bound and values[index] == values[index]:
            bounds.append(index)
    for chosen, ending in (
        (percents, "on the scale of the column's other numbers"),
        (foreign, "although the training rows named no unit"),
        (bounds, "as each bound is read as its limit"),
    ):
        if chosen:
            example, index = _first(table, cells, chosen)
            notes.append(f"{example} was read as {values[index]:.12g}, {ending}")
    failed = [
        value != value and not is_missing_number(cell)
        for value, cell in zip(values, cells.distinct, strict=True)
    ]
    return Reading(
        cells.spread(values, np.float64),
        cells.spread(failed, bool) if any(failed) else None,
        tuple(notes),
        np.isin(cells.codes, bounds) if bounds else None,
    )


def _first(table: Table, cells: Coded, chosen: list[int]) -> tuple[str, int]:
    """Quote the first row that holds one of the chosen distinct cells, and say which one it holds."""
    row = int(np.isin(cells.codes, chosen).argmax())
    return f"{shown(cells.at(row))} on {table.where(row)}", cells.codes[row]


def _sized(rule: NumberRule, values: Array) -> NumberRule:
    sizes = np.abs(values[evenly_spaced(len(values), 2000)])
    sizes = np.sort(sizes[sizes > 0])
    if not len(sizes):
        return rule
    low, high = (float(f"{min(size, 1e300):.2g}") for size in (sizes[0] / 2, sizes[len(sizes) * 19 // 20]))
    return replace(rule, size=float(sizes[len(sizes) // 2]), low=low, high=high)


def _dropped_percent_signs(cells: Coded, numerals: list[Numeral | None], rule: NumberRule) -> bool:
    """Say whether most bare numbers cannot be shares of 1, which proves that 0.5 stands for 0.5%."""
    bare = np.array(
        [numeral.value(rule.decimal) if numeral and not numeral.unit else 0 for numeral in numerals]
    )
    rows = cells.counts() * (bare != 0)
    return bool(2 * (rows @ [could_be_fraction(value, rule) for value in bare.tolist()]) < rows.sum())


def _marked(numerals: list[Numeral | None]) -> list[int]:
    """Return the positions of the cells that read two ways."""
    return [index for index, numeral in enumerate(numerals) if numeral and numeral.mark == "?"]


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


def _evidence(table: Table, cells: Coded, rule: NumberRule) -> Evidence:
    other = _OTHER_MARK[rule.decimal]
    rows = _marks(list(map(read_amount, cells.distinct)), cells.counts().tolist())
    if rows[rule.decimal] >= max(1, rows[other]):
        return "same"
    if rows[other] > rows["?"]:
        return "other"
    hinted = rows[other] or (_writes(table, other) and not _writes(table, rule.decimal))
    return "hint of other" if hinted else "none"


def _swaps(numeral: Numeral | None, rule: NumberRule, evidence: Evidence) -> bool:
    """Say whether a cell such as 1,234 is read by the other mark than the training rows'."""
    if not numeral or evidence in ("same", "other"):
        return evidence == "other"
    usual, swapped = numeral.value(rule.decimal), numeral.value(_OTHER_MARK[rule.decimal])
    reaches_thousands = rule.high >= 500
    if rule.whole and reaches_thousands and abs(swapped) > abs(usual) and (usual % 1 or not rule.decimals):
        return True
    # One odd cell must not rescale a column, so a hint counts only if training had such numbers.
    plausible = reaches_thousands if abs(swapped) > abs(usual) else rule.size < 1000
    return evidence == "hint of other" and plausible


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
    numerals = [read_numeral(cell) for cell in distinct if not is_missing_number(cell)]
    marks = Counter(numeral and numeral.mark for numeral in numerals)
    return marks[mark] > marks["," if mark == "." else "."] and marks[None] <= 0.1 * len(numerals)


def _two_ways_note(
    table: Table, cells: Coded, numerals: list[Numeral | None], chosen: list[int], decimal: str
) -> str:
    example, index = _first(table, cells, chosen)
    numeral = numerals[index]
    assert numeral
    reading = f"{numeral.value(decimal):.12g}, with a decimal {_MARK_WORDS[decimal]}"
    return f"{example} could be read two ways; it was read as {reading}"
