"""A column as dates: one order of day, month and year for the whole column."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.table.cells import Cell, Coded, Numbers, evenly_spaced, shown
from eout.table.inference.ambiguities import settle
from eout.table.inference.missing import is_numeric_gap
from eout.table.inference.moments import Moment, moment_from_number, read_moment
from eout.table.inference.numbers import Reading
from eout.table.inference.numerals import read_numeral
from eout.table.table import Table

ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PLAIN_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
_NO_MOMENT = Moment(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class DateRule:
    """How the training rows wrote a column's dates."""

    order: str = ""  # A key of ORDER_WORDS, or "" if no cell needed one.
    guessed: bool = False


class _Readings:
    """Every distinct cell of a column, read in each order."""

    def __init__(self, cells: Coded) -> None:
        self.cells = cells
        self.seconds = _read_all(cells.distinct)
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

    def reading(self, order: str, notes: tuple[str, ...] = ()) -> Reading:
        """Read in this order. A cell that only another order can read is read that way."""
        seconds = self.seconds[:, Moment._fields.index(order or "dmy")]
        for other in self.seconds.T:
            seconds = np.where(np.isnan(seconds), other, seconds)
        if not order:
            seconds[self.differs()] = np.nan
        failed = np.isnan(seconds)
        failed[failed] = [not is_numeric_gap(self.cells.distinct[index]) for index in np.flatnonzero(failed)]
        unparseable = self.cells.spread(failed, bool) if failed.any() else None
        return Reading(self.cells.spread(seconds, np.float64), unparseable, notes)

    def example(self, table: Table, name: str, chosen: Array) -> str:
        return table.example(name, self.cells.spread(chosen, bool))


def learn_dates(table: Table, name: str) -> tuple[DateRule, Reading]:
    cells = table.column(name)
    if isinstance(cells, Numbers) and cells.given_as == "date":
        return DateRule(), Reading(cells.values)
    readings = _Readings(cells.coded())
    _refuse_mixed_orders(table, name, readings)
    orders = readings.best_orders()
    if len(orders) < 2:
        order = orders[0] if orders else ""
        return DateRule(order), readings.reading(order)
    if order := _customary_order(table, readings):
        return DateRule(order), readings.reading(order)
    # Monthly data falls on one day of the month, so the field that varies more is the month.
    days = (readings.seconds[readings.differs(), :2] // 86400).astype("M8[D]")
    n_days = [len(np.unique(column - column.astype("M8[M]"))) for column in days.T]
    order = "dmy" if n_days[0] == 1 < n_days[1] else "mdy"
    example = readings.example(table, name, readings.differs())
    note = f"no day is above 12, so {example} could be read two ways; it was read {ORDER_WORDS[order]}"
    return DateRule(order, guessed=True), readings.reading(order, (note,))


def parse_dates(table: Table, name: str, rule: DateRule) -> Reading:
    """Read dates in the training rows' order, unless only another order fits the whole column."""
    cells = table.column(name)
    if isinstance(cells, Numbers) and cells.given_as == "date":
        return Reading(cells.values)
    cells = cells.coded()
    if (
        table.n_rows == 1
        and (moment := read_moment(cells.distinct[0]))
        and moment.dmy == moment.mdy == moment.ymd
    ):
        return Reading(np.array([moment.dmy]))
    readings = _Readings(cells)
    if not readings.two_ways.any():
        return readings.reading(rule.order)
    order = settle(table, ("order", name, rule), lambda: _choose_order(table, name, rule, readings))
    if rule.order in ("", order):
        return readings.reading(order)
    note = f"dates were read {ORDER_WORDS[order]}, unlike in the training rows, since only that fits"
    return readings.reading(order, (note,))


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


def _read_all(cells: list[Cell]) -> Array:
    """Return a row of `Moment` for each cell."""
    seconds = np.empty((len(cells), 3))
    usual = np.array(
        [isinstance(cell, str) and _PLAIN_ISO.fullmatch(cell) is not None for cell in cells], bool
    )
    try:  # A million timestamps are all different, and NumPy reads them ten times as fast.
        stamps = np.array(list(itertools.compress(cells, usual.tolist())), "M8[us]")
        seconds[usual] = (stamps.astype(np.int64) / 1e6)[:, None]
    except ValueError:  # There is a 30 February among them.
        usual[:] = False
    others = itertools.chain.from_iterable(map(_read, itertools.compress(cells, (~usual).tolist())))
    seconds[~usual] = np.fromiter(others, np.float64).reshape(-1, 3)
    return seconds


def _read(cell: Cell) -> Moment:
    if moment := read_moment(cell):
        return moment
    numeral = read_numeral(cell)
    if numeral is None or numeral.unit:
        return _NO_MOMENT
    seconds = moment_from_number(numeral.value("."))
    return Moment(seconds, seconds, seconds)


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
