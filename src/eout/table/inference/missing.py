"""The usual marks for a missing value."""

import re
from collections.abc import Iterable

import numpy as np

from eout.core.arrays import Array
from eout.table.names import tidy

# Missing in every column.
MISSING_MARKS = frozenset(
    {"", "?", "n/a", "#n/a", "#na", "<na>", "null", "(null)", "\\n", "-nan", "(blank)"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#name!", "#num!", "#null!", "#error!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!"}
)
_CASED_MISSING_MARKS = frozenset({"nan", "NaN", "NAN", "NaT"})  # Nan and Nat are names.

# Missing among numbers and dates, but a label like any other among labels.
SOFT_MISSING_MARKS = frozenset(
    {"na", "n.a.", "n.a", "nan", "none", "nil", "missing", "unknown", "undefined", "not available"}
    | {"nd", "n.d.", "k.a.", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "??", "???"}
)

# Numbers that are written for a missing value: -999, 9998, 999.9, 888, the ends of number types, and the
# fill values of well logs, climate models and NetCDF.
_CODE = re.compile(
    r"-9|-?(9+[6-9]|99+\.9+|888+|777+|3276[78]|65535|214748364[78]"
    r"|999\.25|1e\+(20|3\d)|9\.969\d*e\+36|3\.4\d*e\+38|1\.797\d*e\+308)"
)


def missing_codes(values: Array) -> tuple[float, ...]:
    """Return the numbers that are spelled like a code, repeat, and lie far outside all other values."""
    ends = [np.fmin.reduce(values), np.fmax.reduce(values)] if len(values) else []
    if not any(map(_is_code, ends)):
        return ()
    head = np.unique([*values[:200][values[:200] == values[:200]], *ends])
    if len(rest := _between_codes(head)) > 1 and not _far(head, rest).any():  # More rows only widen the rest.
        return ()
    distinct, counts = np.unique(values[values == values], return_counts=True)
    rest = _between_codes(distinct)
    sample = rest[:: len(rest) // 50 + 1].tolist()
    if len(rest) < 2 or 2 * sum(f"{value:.12g}".endswith("9") for value in sample) > len(sample):  # Prices.
        return ()
    return tuple(distinct[_far(distinct, rest) & (counts > 1)].tolist())


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(f"{value:.12g}") is not None


def _between_codes(distinct: Array) -> Array:
    start, stop = 0, len(distinct)
    while start < stop and distinct[start] < 0 and _is_code(distinct[start]):
        start += 1
    while start < stop and distinct[stop - 1] > 0 and _is_code(distinct[stop - 1]):
        stop -= 1
    return distinct[start:stop]


def _far(distinct: Array, rest: Array) -> Array:
    low, high = float(rest[0]), float(rest[-1])
    # Long tails and caps lie above the rest, so a high code must lie farther out than a negative one.
    far = (distinct > high + 3 * (high - low)) | (distinct < low - (high - low))
    return far | ((distinct <= -99) & (low >= 0))


def is_missing(cell: object) -> bool:
    """Say whether a cell is missing, whatever its column holds."""
    if not isinstance(cell, str):
        return cell is None
    if len(cell) > 20 and len(cell.strip("\0 ")) > 20:
        return cell.isspace()
    text = tidy(cell)
    return text.lower() in MISSING_MARKS or text in _CASED_MISSING_MARKS


def is_missing_number(cell: object) -> bool:
    """Say whether a cell is missing, given that its column holds numbers or dates."""
    return is_missing(cell) or (isinstance(cell, str) and tidy(cell).lower() in SOFT_MISSING_MARKS)


def na_is_a_code(labels: Iterable[str]) -> bool:
    """Say whether "NA" stands among codes like itself, as in NA, EU and APAC."""
    others = set(labels) - {"NA"}
    codes = {label for label in others - {"YES", "NO", "TRUE", "FALSE"} if re.fullmatch("[A-Z]{2,5}", label)}
    return bool(codes) and 2 * len(codes) >= len(others)
