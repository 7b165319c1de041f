"""One cell as a moment in time, in seconds since 1970."""

import datetime
import math
import re
from typing import NamedTuple

from eout.table.cells import Cell
from eout.table.inference.date_spellings import respelled
from eout.table.names import folded


class Moment(NamedTuple):
    """A cell's value under each order of day, month and year. NaN says that it cannot be read that way."""

    dmy: float
    mdy: float
    ymd: float


class Timestamp(NamedTuple):
    """A `Moment` by the clock that the cell itself shows."""

    dmy: float
    mdy: float
    ymd: float
    offset: float = math.nan  # Seconds ahead of UTC, if the cell names a zone.
    short_year: bool = False


FIRST_YEAR = 1950  # Of the hundred that two digits stand for, where nothing shows another.
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_SPREADSHEET_EPOCH_DAY = 25569  # 1970-01-01, counted from 1899-12-30.
_MONTH_NAMES = (  # English, German, French, Spanish, Italian, Portuguese and Dutch.
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    spelling: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3], name[:4])
    if spelling != "jui"
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?", re.ASCII)
_CLOCK = re.compile(
    r"(?:,? |t| at )(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:([-/.])(\d\d?)\2(\d\d?)|[-/](\d\d)|[年년] ?(\d\d?)[月월](?: ?(\d\d?)[日일])?)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_MONTH_YEAR = re.compile(r"(\d\d?)/(\d{4})")
_QUARTER = re.compile(r"(\d{4})[- ]?q([1-4])|q([1-4])[- /](\d{4})")
_FULL_YEAR = re.compile(r"\d{4}")
_WORDS = re.compile(r"(\d+)(?:st|nd|rd|th|er)?|([^\W\d_]+)")


def read_moment(cell: Cell) -> Moment | None:
    """Return what a cell says as a date, with or without a time of day, or None. No zone means UTC.

    >>> read_moment("2 Jan 1970")
    Moment(dmy=86400.0, mdy=86400.0, ymd=86400.0)
    >>> read_moment("1/13/1970 00:01")
    Moment(dmy=nan, mdy=1036860.0, ymd=nan)
    """
    if (stamp := _read_usual(cell, FIRST_YEAR)) is None:
        return None
    offset = stamp.offset if stamp.offset == stamp.offset else 0.0
    return Moment(stamp.dmy - offset, stamp.mdy - offset, stamp.ymd - offset)


def read_timestamp(cell: Cell, first_year: int = FIRST_YEAR) -> Timestamp | None:
    """Return what a cell says, given that its column holds dates, or None.

    This also reads spellings such as Jun-22, which alone are as likely to be a column's name or a group's key.
    """
    stamp = _read_usual(cell, first_year)
    if (
        stamp is None
        and isinstance(cell, str)
        and 6 <= len(cell) <= 100
        and (text := respelled(folded(cell)))
    ):
        return _read_text(text, first_year)
    return stamp


def _read_usual(cell: Cell, first_year: int) -> Timestamp | None:
    if isinstance(cell, str):
        if not 6 <= len(cell) <= 64:
            return None
        if not _ISO.fullmatch(cell):
            return _read_text(folded(cell), first_year)
        try:
            cell = datetime.datetime.fromisoformat(cell)
        except ValueError:
            return None
    if isinstance(cell, datetime.datetime):
        if (offset := cell.utcoffset()) is not None:
            seconds = cell.timestamp() + offset.total_seconds()
            return Timestamp(seconds, seconds, seconds, offset.total_seconds())
        seconds = (cell - _EPOCH).total_seconds()
    elif isinstance(cell, datetime.date):
        seconds = (cell.toordinal() - _EPOCH_DAY) * 86400.0
    else:
        return None
    return Timestamp(seconds, seconds, seconds)


def moment_from_number(value: float) -> float:
    """Read a number in a column of dates: a year, a spreadsheet's day count, 20240131 or Unix time."""
    if 1500 <= value <= 2500 and value % 1 == 0:
        return _midnight(int(value), 1, 1)
    if 2500 < value < 110_000:
        return float(round((value - _SPREADSHEET_EPOCH_DAY) * 86400))
    if 150_001 <= value <= 250_012 and value % 1 == 0:
        return _midnight(int(value) // 100, int(value) % 100, 1)
    if 15_000_101 <= value <= 25_001_231 and value % 1 == 0:
        return _midnight(int(value) // 10000, int(value) // 100 % 100, int(value) % 100)
    if 1900e8 <= value < 2101e8 and value % 1 == 0:
        return moment_from_number(100 * value)
    if 1900e10 <= value < 2101e10 and value % 1 == 0:
        day, clock = divmod(int(value), 10**6)
        return moment_from_number(day) + _seconds_into_day(
            str(clock // 10**4), str(clock // 100 % 100), str(clock % 100), ""
        )
    return next(
        (value / per_second for per_second in (1, 1e3, 1e6, 1e9) if 1e8 <= value / per_second < 1e10),
        math.nan,
    )


def _midnight(year: int, month: int, day: int) -> float:
    try:
        return (datetime.date(year, month, day).toordinal() - _EPOCH_DAY) * 86400.0
    except ValueError:
        return math.nan


def _year(digits: str, first_year: int) -> int:
    return int(digits) if len(digits) == 4 else first_year + (int(digits) - first_year) % 100


def _read_text(text: str, first_year: int) -> Timestamp | None:
    seconds, offset = 0.0, math.nan
    if clock := _CLOCK.search(text):
        *time, utc, sign, hours, minutes = clock.groups("")
        text, seconds = text[: clock.start()], _seconds_into_day(*time)
        if utc or sign:
            offset = int(sign + (hours or "0")) * 3600 + int(sign + (minutes or "0")) * 60
    if match := _YEAR_LAST.fullmatch(text):
        first, separator, second, last = match.groups()
        if separator == "." and len(first + second + last) < 6:  # A version, such as 1.2.10.
            return None
        year = _year(last, first_year)
        dmy, mdy = _midnight(year, int(second), int(first)), _midnight(year, int(first), int(second))
        ymd = (
            _midnight(_year(first, first_year), int(second), int(last))
            if len(first) == len(last)
            else math.nan
        )
    else:
        dmy = mdy = ymd = _unambiguous_day(text, first_year)
    if seconds != seconds or (dmy != dmy and mdy != mdy and ymd != ymd):
        return None
    return Timestamp(dmy + seconds, mdy + seconds, ymd + seconds, offset, not _FULL_YEAR.search(text))


def _seconds_into_day(hour: str, minute: str, second: str, half: str) -> float:
    hours, seconds = int(hour), float(second.replace(",", ".") or 0)
    if hours > (12 if half else 24) or int(minute) > 59 or seconds >= 61:
        return math.nan
    if half:
        hours = hours % 12 + 12 * (half == "p")
    return hours * 3600 + int(minute) * 60 + seconds


def _unambiguous_day(text: str, first_year: int) -> float:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = int(match[1]), match[3] or match[5] or match[6], match[4] or match[7]
        return _midnight(year, int(month), int(day or 1)) if 1500 <= year <= 2500 or day else math.nan
    if match := _MONTH_YEAR.fullmatch(text):
        return _midnight(int(match[2]), int(match[1]), 1) if 1500 <= int(match[2]) <= 2500 else math.nan
    if match := _QUARTER.fullmatch(text):
        return _midnight(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    parts = _WORDS.findall(text)
    words = [word for _, word in parts if word and word not in ("of", "de")]
    numbers = [number for number, _ in parts if number]
    if len(words) != 1 or words[0] not in _MONTHS:
        return math.nan
    month_number, widths = _MONTHS[words[0]], [len(number) for number in numbers]
    if widths == [4]:
        return _midnight(int(numbers[0]), month_number, 1)
    if widths in ([4, 1], [4, 2]):
        return _midnight(int(numbers[0]), month_number, int(numbers[1]))
    if widths in ([1, 2], [2, 2], [1, 4], [2, 4]):
        return _midnight(_year(numbers[1], first_year), month_number, int(numbers[0]))
    return math.nan
