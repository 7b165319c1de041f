"""The usual marks for a missing value."""

import re
from collections.abc import Iterable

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


def is_gap(cell: object) -> bool:
    """Say whether a cell is missing, whatever its column holds."""
    if not isinstance(cell, str):
        return cell is None
    if len(cell) > 20 and len(cell.strip("\0 ")) > 20:
        return cell.isspace()
    text = tidy(cell)
    return text.lower() in MISSING_MARKS or text in _CASED_MISSING_MARKS


def is_numeric_gap(cell: object) -> bool:
    """Say whether a cell is missing, given that its column holds numbers or dates."""
    return is_gap(cell) or (isinstance(cell, str) and tidy(cell).lower() in SOFT_MISSING_MARKS)


def na_is_a_code(labels: Iterable[str]) -> bool:
    """Say whether "NA" stands among codes like itself, as in NA, EU and APAC."""
    others = set(labels) - {"NA"}
    codes = {label for label in others - {"YES", "NO", "TRUE", "FALSE"} if re.fullmatch("[A-Z]{2,5}", label)}
    return bool(codes) and 2 * len(codes) >= len(others)
