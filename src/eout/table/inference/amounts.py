"""Numbers that only a column of numbers vouches for: bounds, abbreviated money and durations.

Alone, such a cell is as likely to be a column's name or a group's key, so `read_numeral` leaves it be.
"""

import math
import re

from eout.table.cells import Cell
from eout.table.inference.numerals import FULL_CLOCK, SHORT_CLOCK, Numeral, is_currency, read_numeral
from eout.table.names import folded


def _by_word(table: dict[str, float]) -> dict[str, float]:
    return {word: value for words, value in table.items() for word in words.split()}


MULTIPLIERS = _by_word(
    {"k thousand": 1e3, "lakh lakhs": 1e5, "m mn mln mio million": 1e6, "crore": 1e7, "b bn billion": 1e9}
    | {"tn trillion": 1e12}
)
SECONDS = _by_word(
    {"ms": 1e-3, "s sec second": 1, "m min minute": 60, "d day": 86400, "w week": 604800}
    | {f"h hr hour {SHORT_CLOCK} {FULL_CLOCK}": 3600}
)
_MONEY_MULTIPLIERS = MULTIPLIERS | {"mm": 1e6, "cr": 1e7, "t": 1e12}

_BOUND = re.compile(
    r"(?:[<>]=?|[≤≥]|under|over|below|above|up to|at least|(?:less|more) than) ?(.+)"
    r"|(.+?) ?(?:\+|(?:or|and) (?:more|less|fewer|over|under|above|below|older))"
)
_MULTIPLIED = re.compile(r"(.*\d) ?(" + "|".join(_MONEY_MULTIPLIERS) + r")(?![a-z])\.?(.*)", re.IGNORECASE)
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)\.?,? ?")
_DOTTED_CLOCK = re.compile(r"([01]\d|2[0-3])\.([0-5]\d)\.([0-5]\d)")


def read_amount(cell: Cell, usual_unit: str = "") -> Numeral | None:
    """Return what a cell says, given that its column holds numbers, or None.

    >>> [read_amount(cell).value(".") for cell in ("€1.2M", "<0.5", "65+", "2h 30m")]
    [1200000.0, 0.5, 65.0, 2.5]
    """
    numeral = read_numeral(cell)
    if numeral and (" " not in numeral.unit or numeral.unit == usual_unit):
        return numeral
    if not isinstance(cell, str) or len(cell) > 64 or not re.search(r"\d", cell):
        return None
    text = " ".join(cell.split())
    if bound := _BOUND.fullmatch(lowered := text.lower()):
        inner = text[slice(*bound.span(bound.lastindex or 0))] if len(lowered) == len(text) else ""
        limit = read_numeral(inner) or _money(inner)
        return limit._replace(bound=True) if limit else numeral
    return _money(text) or _duration(folded(text)) or numeral


def times(value: float, factor: float) -> float:
    """Multiply as decimals do, so that 4.1M is 4,100,000 exactly. An overflow gives NaN."""
    product = float(f"{value * factor:.15g}")
    return product if math.isfinite(product) else math.nan


def _money(text: str) -> Numeral | None:
    match = _MULTIPLIED.fullmatch(text)
    numeral = match and read_numeral(match[1] + match[3])
    if not match or not numeral or not is_currency(numeral.unit):
        return None
    factor = _MONEY_MULTIPLIERS.get(match[2].lower(), math.nan)
    money = Numeral(times(numeral.point, factor), times(numeral.comma, factor), numeral.unit)
    return None if math.isnan(money.value(".")) else money


def _duration(text: str) -> Numeral | None:
    if clock := _DOTTED_CLOCK.fullmatch(text):
        return read_numeral(":".join(clock.groups()))
    if re.fullmatch(r"\d{1,3}:[0-5]\d\.\d+", text):  # Only seconds have a fraction.
        minutes, seconds = map(float, text.split(":"))
        return Numeral(hours := (60 * minutes + seconds) / 3600, hours, FULL_CLOCK)
    if iso := re.fullmatch(r"p(\d+[wd])?t(.+)", text):
        text = "".join(iso.groups(""))
    text = re.sub(r"(?<=\dh)(\d\d)$", r"\1m", text)
    parts = _DURATION_PART.findall(text)
    units = [SECONDS.get(word) or SECONDS.get(word.removesuffix("s"), 0) for _, word in parts]
    if not parts or _DURATION_PART.sub("", text) or 0 in units or units != sorted(set(units), reverse=True):
        return None
    hours = sum(float(count) * unit for (count, _), unit in zip(parts, units, strict=True)) / 3600
    return Numeral(hours, hours, "h")
