"""One cell as a number: signs, decimal and thousands marks, currencies and units."""

import math
import re
from typing import NamedTuple

from eout.table.cells import Cell


class Numeral(NamedTuple):
    """A cell's value under each decimal mark. NaN says that it cannot be read that way."""

    point: float
    comma: float
    unit: str = ""
    bound: bool = False  # The cell gives a limit, as <0.5 and 65+ do.

    @property
    def mark(self) -> str:
        """The decimal mark that this cell proves, "?" if it reads two ways, or "" if it has none."""
        if self.point == self.comma:
            return ""
        return "," if self.point != self.point else "." if self.comma != self.comma else "?"

    def value(self, decimal: str) -> float:
        first, second = (self.point, self.comma) if decimal == "." else (self.comma, self.point)
        return first if first == first else second


SHORT_CLOCK, FULL_CLOCK = "h:mm", "h:mm:ss"  # Both are read in hours.
_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₴₦₱"
_CODES = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "円": "¥", "元": "¥"}
_CURRENCY = (
    rf"[A-Z]{{0,2}}\$|[{_SYMBOLS}]|USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?"
)
# Words that cannot be a multiplier (k, M, bn) or part of a code (12A), so a number is safe without them.
_UNITS = re.compile(
    f"(?i:{_CURRENCY})|%|‰|°[cf]?|zł|kč|[km]?g|lbs?|oz|[kcm]m|mi|ft|in|[mdc]l|[kmg]b|k?wh?|kcal|mph|km/h|m[²³23]"
    "|sq ?ft|ms|secs?|mins?|hrs?|yrs?|(?:second|minute|hour|day|week|month|year|mile|unit|piece)s?|pcs"
)

_PLAIN = re.compile(r" *[+-]?(?:([0-9]+)(\.[0-9]*)?|(\.[0-9]+))([eE][+-]?[0-9]+)? *")
_DRESSED = re.compile(
    rf"([+-]?) ?({_CURRENCY}|%)? ?([+-]?)([.,]?\d(?:[\d.,' ]*\d)?)([eE][+-]?\d+)?"
    r" ?((?:[^\W\d_]|[%‰°" + _SYMBOLS + r"])(?:[^\W\d_]|[/.°$ ]){0,14}(?:(?<=m)[23])?)?(-?)"
)
_CLOCK = re.compile(
    r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?"
)
_WITH_POINT = re.compile(r"(?:(?!0)\d{1,3}(?:(?:,\d\d)*(?:,\d{3})+|(?:[ ']\d{3})+)|\d*)(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:(?!0)\d{1,3}(?:(?:\.\d{3})+|(?:[ ']\d{3})+)|\d*)(?:,\d+)?")
_DROP_THOUSANDS = str.maketrans("", "", ", '")
_COMMA_TO_POINT = str.maketrans(",", ".", ". '")
_TYPOGRAPHY = str.maketrans(
    "\u2212\u2013\uff0d\uff0b\uff0e\uff0c\uff05\u2019\uffe5\uff04\u066b\u066c",
    "---+.,%'¥$.,",
    "\x00\u200b\u200e\u200f",
)


def is_known_unit(unit: str) -> bool:
    return _UNITS.fullmatch(unit) is not None


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit, re.IGNORECASE) is not None


def read_numeral(cell: Cell) -> Numeral | None:
    """Return what a cell says as a finite number, or None.

    >>> read_numeral("(1.234,50 €)").value(".")
    -1234.5
    >>> read_numeral("1,234")
    Numeral(point=1234.0, comma=1.234, unit='', bound=False)
    """
    if not isinstance(cell, str):
        if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < 1.79e308:
            return Numeral(float(cell), float(cell))
        return None
    plain = _PLAIN.fullmatch(cell)
    if plain is None:
        return _read_dressed(cell) if len(cell) <= 64 else None
    value = float(cell)
    if math.isinf(value):
        return None
    whole, fraction, only_fraction, exponent = plain.groups()
    if not fraction and not only_fraction:
        return Numeral(value, value)
    if fraction and len(fraction) == 4 and len(whole) <= 3 and whole[0] != "0" and not exponent:
        return Numeral(value, float(cell.replace(".", "")))
    return Numeral(value, math.nan)


def _read_dressed(text: str) -> Numeral | None:
    text = " ".join(text.translate(_TYPOGRAPHY).split())
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = map(float, clock.groups("0")[:4])
        if clock[5]:
            hours = hours % 12 + 12 * (clock[5] in "Pp")
        hours = (((24 * days + hours) * 60 + minutes) * 60 + seconds) / 3600
        return Numeral(hours, hours, FULL_CLOCK if clock[1] or clock[4] or clock[5] else SHORT_CLOCK)
    bracketed = text.startswith("(") and text.endswith(")")  # An accountant's minus.
    match = _DRESSED.fullmatch(text[1:-1].strip() if bracketed else text)
    if match is None:
        return None
    outer_sign, before, inner_sign, digits, exponent, after, trailing_sign = match.groups("")
    sign = "-" * bracketed + outer_sign + inner_sign + trailing_sign
    if len(sign) > 1 or (before and after) or (after and (trailing_sign or after[0].isnumeric())):
        return None
    point = comma = math.nan
    if _WITH_POINT.fullmatch(digits):
        point = float(sign + digits.translate(_DROP_THOUSANDS) + exponent)
    if _WITH_COMMA.fullmatch(digits):
        comma = float(sign + digits.translate(_COMMA_TO_POINT) + exponent)
    if exponent and point == point and comma == comma:  # Nobody groups thousands before an exponent.
        point, comma = (math.nan, comma) if "," in digits else (point, math.nan if "." in digits else comma)
    if math.isinf(point) or math.isinf(comma) or (point != point and comma != comma):
        return None
    unit = (before or after).lower()
    unit = unit.removesuffix("s") if len(unit) > 2 and is_known_unit(unit) else unit
    return Numeral(point, comma, _CODES.get(unit, unit))
