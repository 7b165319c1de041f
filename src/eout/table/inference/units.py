"""A column's unit and scale: learned from the training rows, and applied to each cell by itself."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from eout.table.inference.amounts import MULTIPLIERS, SECONDS, times
from eout.table.inference.numerals import FULL_CLOCK, SHORT_CLOCK, Numeral, is_currency, is_known_unit

_LARGEST_FRACTION = 1.5  # Bare numbers that stay below this are shares of 1, in which 12% is 0.12.


@dataclass(frozen=True)
class NumberRule:
    """How the training rows wrote a column's numbers."""

    decimal: str = "."
    unit: str = ""
    size: float = 0.0  # The median size of the values that are not 0.
    whole: bool = False
    low: float = 0.0  # Half the least of those sizes, roughly.
    high: float = 0.0  # The size that 95% of them do not pass.
    decimals: bool = True  # Some cell had a decimal mark, as 12.0 has.
    abbreviated: bool = False  # K, M and the like stand for thousands and millions.
    missing: tuple[float, ...] = ()  # Codes for a missing value, such as -999.


def learn_unit(numerals: list[Numeral | None], counts: list[int]) -> tuple[str, bool]:
    """Return a column's unit, and whether its amounts are abbreviated."""
    rows: Counter[str] = Counter()
    for numeral, count in zip(numerals, counts, strict=True):
        if numeral:
            rows[numeral.unit] += count
    if not any(rows):
        return "", False

    def sizes(*units: str) -> list[float]:
        return [abs(numeral.value(".")) for numeral in numerals if numeral and numeral.unit in units]

    suffixes = rows.keys() & MULTIPLIERS.keys()
    others = rows.keys() - suffixes
    # A lone M may be metres, and a B among A and C is part of a code. Millions stand among large numbers.
    abbreviated = bool(
        suffixes and all(not unit or is_currency(unit) for unit in others) and len(rows) > 1
    ) and (bool(suffixes - {"m", "b"}) or len(suffixes) > 1 or bool(np.median(sizes(*others)) >= 1000))
    if full := rows.pop(FULL_CLOCK, 0):
        clock = FULL_CLOCK if _counts_minutes(sizes(SHORT_CLOCK), sizes(FULL_CLOCK)) else SHORT_CLOCK
        rows[clock] = full + rows.pop(SHORT_CLOCK, 0)
    durations = rows.keys() & SECONDS.keys()

    def is_unit(unit: str) -> bool:
        if not unit or (abbreviated and unit in suffixes) or (unit == "%" and rows[""] > rows[unit]):
            return False
        if len(durations) > 1 and unit in durations:
            return unit != "m"
        return is_known_unit(unit) or rows[unit] >= 0.9 * rows.total()

    return max(filter(is_unit, sorted(rows)), key=rows.__getitem__, default=""), abbreviated


def _counts_minutes(short: list[float], full: list[float]) -> bool:
    """Say whether 50:00 is minutes and seconds, given both kinds of clock as hours."""
    if short:
        return bool(np.median(full) < np.median(short) / 2)
    return bool(np.median(full) < 6) and any(round(hours * 3600) % 60 for hours in full if hours < 1e9)


def could_be_fraction(value: float, rule: NumberRule) -> bool:
    """Say whether a bare number, as a share of 1, would be a percentage such as training had."""
    return rule.unit == "%" and abs(value) <= min(rule.high / 50, max(1, rule.high / 100))


def converted(value: float, unit: str, rule: NumberRule) -> float:
    """Return a value in another unit than the column's on the column's scale, or NaN if it has none there."""
    if not unit:  # 12% is saved as 12 or as 0.12.
        return times(value, 100) if could_be_fraction(value, rule) else value
    if unit in SECONDS and rule.unit in SECONDS and rule.unit != "m":
        if unit == SHORT_CLOCK and (rule.unit == FULL_CLOCK or SECONDS[rule.unit] < 3600):
            return value / 60 if rule.unit == FULL_CLOCK else math.nan
        return (
            value if SECONDS[unit] == SECONDS[rule.unit] else times(value, SECONDS[unit] / SECONDS[rule.unit])
        )
    if unit in MULTIPLIERS:
        amount = times(value, MULTIPLIERS[unit] / MULTIPLIERS.get(rule.unit, 1))
        plausible = abs(amount) <= 100 * rule.high and (not rule.unit or is_currency(rule.unit))
        return amount if rule.abbreviated or rule.unit in MULTIPLIERS or plausible else math.nan
    if rule.unit or not (unit in (SHORT_CLOCK, FULL_CLOCK) or is_known_unit(unit)):
        return math.nan
    return times(value, 0.01) if unit == "%" and rule.high <= _LARGEST_FRACTION else value
