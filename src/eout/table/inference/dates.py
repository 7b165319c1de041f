"""A column as dates: one order of day, month and year for the whole column."""

import datetime
import itertools
import math
import re
from dataclasses import dataclass, replace

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.table.cells import Cell, Cells, Coded, Numbers, evenly_spaced, shown
from eout.table.inference.ambiguities import settle
from eout.table.inference.missing import is_missing_number
from eout.table.inference.moments import (
    FIRST_YEAR,
    Moment,
    Timestamp,
    moment_from_number,
    read_moment,
    read_timestamp,
)
from eout.table.inference.numbers import Reading
from eout.table.inference.numerals import read_numeral
from eout.table.inference.numeric_times import time_spelling, to_seconds
from eout.table.inference.zones import learn_zone, to_local, to_utc
from eout.table.names import words_of
from eout.table.table import Table

ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_NO_TIME = Timestamp(math.nan, math.nan, math.nan)
_BIRTH_WORD = re.compile(r"birth\w*|born|dob|bday|geb\w*|naissance|nacimiento|nascita|nascimento")


@dataclass(frozen=True)
class DateRule:
    """How the training rows wrote a column's dates."""

    order: str = ""  # A key of ORDER_WORDS, or "" if no cell needed one.
    guessed: bool = False
    zone: str = ""  # The zone whose clock is read, or "" for each cell's own.
    first_year: int = FIRST_YEAR  # Of the hundred that two digits stand for.


class _Readings:
    """Every distinct cell of a column, read in each order."""

    def __init__(self, cells: Coded, first_year: int = FIRST_YEAR) -> None:
        self.cells = cells
        stamps = _read_all(cells.distinct, first_year)
        self.seconds, self.offsets, self.short_years = stamps[:, :3], stamps[:, 3], stamps[:, 4] > 0
        earliest, latest = np.fmin.reduce(self.seconds, axis=1), np.fmax.reduce(self.seconds, axis=1)
        self.two_ways = earliest < latest
        # How many rows each order cannot read, although another can.
        self.failures = cells.counts() @ (np.isnan(self.seconds) & ~np.isnan(earliest)[:, None])

    def best_orders(self) -> list[str]:
        """Return the orders that read the most rows, leaving out any that agrees with an earlier one."""
        best = [index for index in range(3) if self.failures[index] == self.failures.min()]
        if len(best) > 1 and best[-1] == 2:  # Two digits are seldom a leading year.
            best.pop()
        if len(best) == 2 and not self.differs().any():
            return []
        return [Moment._fields[index] for index in best]

    def differs(self) -> Array:
        return np.abs(self.seconds[:, 0] - self.seconds[:, 1]) > 0

    def in_order(self, order: str) -> Array:
        """Read in this order. A cell that only another order can read is read that way."""
        seconds = self.seconds[:, Moment._fields.index(order or "dmy")]
        for other in self.seconds.T:
            seconds = np.where(np.isnan(seconds), other, seconds)
        if not order:
            seconds[self.differs()] = np.nan
        return seconds

    def reading(self, rule: DateRule, utc: bool, notes: tuple[str, ...] = ()) -> Reading:
        seconds = (to_utc if utc else to_local)(self.in_order(rule.order), self.offsets, rule.zone)
        failed = np.isnan(seconds)
        failed[failed] = [
            not is_missing_number(self.cells.distinct[index]) for index in np.flatnonzero(failed)
        ]
        unparseable = self.cells.spread(failed, bool) if failed.any() else None
        return Reading(self.cells.spread(seconds, np.float64), unparseable, notes)

    def example(self, table: Table, name: str, chosen: Array) -> str:
        return table.example(name, self.cells.spread(chosen, bool))


def learn_dates(table: Table, name: str, *, utc: bool = False) -> tuple[DateRule, Reading]:
    """Return the rule, and the local times or the moments in UTC."""
    cells = table.column(name)
    if (seconds := _from_numbers(cells)) is not None:
        return DateRule(first_year=_first_year(name, seconds, short=False)), Reading(seconds)
    readings = _Readings(cells.coded())
    rule, notes = _learn_order(table, name, readings)
    seconds = readings.in_order(rule.order)
    short = 2 * readings.short_years.sum() > np.count_nonzero(seconds == seconds)
    first_year = _first_year(name, seconds[readings.short_years == short], short=bool(short))
    years = _years(seconds[readings.short_years & (seconds == seconds)])
    if ((years < first_year) | (years >= first_year + 100)).any():
        readings = _Readings(readings.cells, first_year)
        seconds = readings.in_order(rule.order)
        notes += (f"two-digit years were read as {first_year} to {first_year + 99}",)
    rule = replace(rule, zone=learn_zone(seconds, readings.offsets), first_year=first_year)
    return rule, readings.reading(rule, utc, notes)


def _from_numbers(cells: Cells) -> Array | None:
    """Return a column's seconds if they can be had without reading each cell."""
    if not isinstance(cells, Numbers):
        return None
    if cells.given_as == "date":
        return cells.values
    spelling = time_spelling(cells.values)
    return to_seconds(cells.values, spelling) if spelling.startswith("yyyy") else None


def _learn_order(table: Table, name: str, readings: _Readings) -> tuple[DateRule, tuple[str, ...]]:
    _refuse_mixed_orders(table, name, readings)
    orders = readings.best_orders()
    if len(orders) < 2:
        return DateRule(orders[0] if orders else ""), ()
    if order := _customary_order(table, readings):
        return DateRule(order), ()
    # Monthly data falls on one day of the month, so the field that varies more is the month.
    days = (readings.seconds[readings.differs(), :2] // 86400).astype("M8[D]")
    n_days = [len(np.unique(column - column.astype("M8[M]"))) for column in days.T]
    order = "dmy" if n_days[0] == 1 < n_days[1] else "mdy"
    example = readings.example(table, name, readings.differs())
    note = f"no day is above 12, so {example} could be read two ways; it was read {ORDER_WORDS[order]}"
    return DateRule(order, guessed=True), (note,)


def _years(seconds: Array) -> Array:
    return (seconds // 86400).astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970


def _first_year(name: str, seconds: Array, *, short: bool) -> int:
    """Return the first of the hundred years that two digits stand for, given the column's dates."""
    seconds = seconds[evenly_spaced(len(seconds), 2000)]
    years = np.unique(_years(seconds[seconds == seconds]))
    if any(map(_BIRTH_WORD.fullmatch, words_of(name))):
        return datetime.date.today().year - 99
    if not len(years):
        return FIRST_YEAR
    if not short:
        middle = int(np.median(_years(seconds[seconds == seconds])))
        return int(np.clip(min(middle - 50, max(years[0], middle - 99)), 1, 9900))
    # If the years run on from 49 to 50, the century turns elsewhere: in their widest empty stretch.
    steps = np.diff(years)
    if min(np.count_nonzero(years < FIRST_YEAR + 10), np.count_nonzero(years >= FIRST_YEAR + 90)) < 3:
        return FIRST_YEAR
    if steps.max() < 3 * (years[0] + 100 - years[-1]):
        return FIRST_YEAR
    start = years[steps.argmax() + 1]  # Of the run, as read so far: 2030 in births from '30 to '05.
    return int(1900 + start % 100 - steps.max() // 2)


def parse_dates(table: Table, name: str, rule: DateRule, *, utc: bool = False) -> Reading:
    """Read dates in the training rows' order, unless only another order fits the whole column."""
    cells = table.column(name)
    if (seconds := _from_numbers(cells)) is not None:
        return Reading(to_utc(seconds, np.full(len(seconds), np.nan), rule.zone) if utc else seconds)
    cells = cells.coded()
    if table.n_rows == 1 and not utc and (value := plain_date(cells.distinct[0], rule)) is not None:
        return Reading(np.array([value]))
    readings = _Readings(cells, rule.first_year)
    if not readings.two_ways.any():
        return readings.reading(rule, utc)
    order = settle(table, ("order", name, rule), lambda: _choose_order(table, name, rule, readings))
    if rule.order in ("", order):
        return readings.reading(replace(rule, order=order), utc)
    note = f"dates were read {ORDER_WORDS[order]}, unlike in the training rows, since only that fits"
    return readings.reading(replace(rule, order=order), utc, (note,))


def plain_date(cell: Cell, rule: DateRule) -> float | None:
    """Return a lone cell's value, or None unless it reads one way and names no zone."""
    stamp = read_timestamp(cell, rule.first_year)
    return stamp.dmy if stamp and stamp.dmy == stamp.mdy == stamp.ymd and math.isnan(stamp.offset) else None


def _choose_order(table: Table, name: str, rule: DateRule, readings: _Readings) -> str:
    orders = readings.best_orders()
    if rule.order:
        own_failures = readings.failures[Moment._fields.index(rule.order)]
        keeps = not own_failures or readings.failures.min() > 0.1 * own_failures or len(orders) != 1
        return rule.order if keeps else orders[0]
    _refuse_mixed_orders(table, name, readings)
    order = orders[0] if len(orders) == 1 else _customary_order(table, readings)
    if not order and readings.cells.counts() @ readings.differs() > 0.05 * table.n_rows:
        raise ambiguous_dates(table, name)
    return order


def date_kinds(cells: Coded) -> list[int]:
    """Number the distinct cells by which orders can read them, and whether those agree."""
    readings = _Readings(cells)
    return (np.isnan(readings.seconds) @ [1, 2, 4] + 8 * readings.two_ways).tolist()


def ambiguous_dates(table: Table, name: str) -> InputError:
    readings = _Readings(table.column(name).coded())
    example = readings.example(table, name, readings.differs())
    return InputError(
        f"In column {shown(name)} of {table.title}, {example} could "
        "be day first or month first, and no other date settles it. Write the dates like 2024-01-31."
    )


def _read_all(cells: list[Cell], first_year: int) -> Array:
    """Return a row of `Timestamp` for each cell."""
    stamps = np.empty((len(cells), len(_NO_TIME)), order="F")
    stamps[:, 3:] = _NO_TIME[3:]
    usual = np.array(
        [isinstance(cell, str) and _PLAIN_ISO.fullmatch(cell) is not None for cell in cells], bool
    )
    try:  # A million timestamps are all different, and NumPy reads them ten times as fast.
        times = np.array(list(itertools.compress(cells, usual.tolist())), "M8[us]")
        stamps[usual, :3] = (times.astype(np.int64) / 1e6)[:, None]
    except ValueError:  # There is a 30 February among them.
        usual[:] = False
    others = (_read(cell, first_year) for cell in itertools.compress(cells, (~usual).tolist()))
    stamps[~usual] = np.fromiter(itertools.chain.from_iterable(others), np.float64).reshape(-1, len(_NO_TIME))
    return stamps


def _read(cell: Cell, first_year: int) -> Timestamp:
    is_digits = isinstance(cell, str) and cell.isdigit()
    if not is_digits and (stamp := read_timestamp(cell, first_year)):
        return stamp
    numeral = read_numeral(cell)
    if numeral is None or numeral.unit:
        return _NO_TIME
    seconds = moment_from_number(value := numeral.value("."))
    is_unix = value >= 1e8 and not (1900e8 <= value < 2101e8 or 1900e10 <= value < 2101e10)
    return Timestamp(seconds, seconds, seconds, 0.0 if is_unix else math.nan)


def _refuse_mixed_orders(table: Table, name: str, readings: _Readings) -> None:
    """Refuse a column in which both orders are common, since its ambiguous cells could then be either."""
    unread = np.isnan(readings.seconds)
    common = readings.failures.min() > max(1, 0.05 * readings.failures[:2].sum())
    # Codes such as 20-45-11 fit one order or the other by chance, but many fit none.
    if common and readings.differs().any() and unread.all(axis=1).mean() < 0.1:
        examples = [readings.example(table, name, unread[:, 1 - own] & ~unread[:, own]) for own in (0, 1)]
        raise InputError(
            f"Column {shown(name)} of {table.title} mixes date formats: {examples[0]} is day first "
            f"and {examples[1]} is month first. Write the dates like 2024-01-31."
        )


def _customary_order(table: Table, readings: _Readings) -> str:
    """Return the order that dots imply, or else the one that the table's other dates prove."""
    if all(readings.cells.distinct[index].count(".") >= 2 for index in np.flatnonzero(readings.differs())):
        return "dmy"
    sample = table.take(evenly_spaced(table.n_rows, 200))
    proven = set()
    for name, cells in table.columns.items():
        if isinstance(cells, Coded):
            for moment in filter(None, map(read_moment, sample.column(name).coded().distinct)):
                if math.isnan(moment.dmy) != math.isnan(moment.mdy):
                    proven.add("mdy" if math.isnan(moment.dmy) else "dmy")
    return proven.pop() if len(proven) == 1 else ""
