"""Text that a spreadsheet would run as a formula gets a leading apostrophe in CSV, and loses it again."""

import re

# Leading apostrophes count too, so that text which already has one survives the round trip.
_RISKY = re.compile(r"'*(?:[\t\r]|\s*[=@+-])")
_HARMLESS = re.compile(r"[+-](?:[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?)?")


def _is_risky(text: str) -> bool:
    return _RISKY.match(text) is not None and not (len(text) < 400 and _HARMLESS.fullmatch(text.lstrip("'")))


def protect(text: str) -> str:
    return "'" + text if _is_risky(text) else text


def restore(text: str) -> str:
    return text[1:] if text[:1] == "'" and _is_risky(text) else text
