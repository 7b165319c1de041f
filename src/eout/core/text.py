"""Users' text, and numbers, as they appear in messages."""

import math
import re
from collections.abc import Sequence

# Control codes, and the marks that reorder or break a line of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return one line of text with its control codes spelled out, so that a terminal only shows them."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def listed(items: Sequence[object], most: int = 6) -> str:
    """Return "a, b and c", or "a, b and 7 more"."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(value: float, digits: int = 4) -> str:
    """Return `value` to about `digits` significant digits, without an exponent if it is of everyday size."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float) -> str:
    """Return a share as a percentage, with more digits where it would otherwise read as none or all."""
    return f"{share:.{3 if 0 < min(share, 1 - share) < 0.001 else 1}%}"
