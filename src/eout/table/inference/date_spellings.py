"""The spellings of dates that other programs write, rewritten as usual ones."""

import datetime
import re
from collections.abc import Callable

# Where an abbreviation has several meanings, the choice moves the moment but never the local time.
_ZONES = {
    name: offset
    for offset, names in {
        "-1000": "hst", "-0900": "akst", "-0800": "pst akdt", "-0700": "mst pdt", "-0600": "cst mdt",
        "-0500": "est cdt", "-0400": "edt ast", "-0300": "adt brt", "+0000": "utc gmt wet",
        "+0100": "cet bst west mez wat", "+0200": "cest eet mesz sast", "+0300": "eest msk eat", "+0530": "ist",
        "+0800": "awst hkt sgt", "+0900": "jst kst", "+0930": "acst", "+1000": "aest", "+1030": "acdt",
        "+1100": "aedt", "+1200": "nzst", "+1300": "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip


def _iso_week(match: re.Match[str]) -> str:
    try:
        return datetime.date.fromisocalendar(*map(int, match.groups("1"))).isoformat()
    except ValueError:
        return match[0]


_REWRITES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"([+-]\d\d:?\d\d) ?(?:\[.*\]|\(.*\)|[a-z]{3,4})$", r"\1"),  # Java, JavaScript and Go name the zone too.
    (r"^(\D+ \d\d?) (\d\d?:\d\d(?::[\d.]+)?(?: \S+)?) (\d{4})$", r"\1 \3 \2"),  # Wed Jun 29 22:28:00 2022
    (
        r"^((?:19|20)\d\d)(\d\d)(\d\d)[t _-](\d\d):?(\d\d)(?::?(\d\d))?",
        lambda m: "{}-{}-{} {}:{}:{}".format(*m.groups("00")),
    ),
    (r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 "),  # Cameras.
    (r"^((?:19|20)\d\d)(?:\. ?| )(\d\d?)(?:\. ?| )(\d\d?)\b\.?", r"\1-\2-\3"),
    (r"^(\d{4}-\d\d-\d\d)[t _](\d\d)-(\d\d)-(\d\d)", r"\1 \2:\3:\4"),  # File names.
    (r"^(\d{4}-\d\d-\d\d[t ]\d\d)$", r"\1:00"),
    (r"(:\d\d) [a-z]+/[a-z_/-]+$", r"\1"),  # Europe/Berlin: the time is local already.
    (r"^(\d\d?\W?[a-z]{3}\W?\d{2,4}):(?=\d\d?:\d\d)", r"\1 "),  # SAS and web servers: 29Jun2022:22:28:00
    (r"(?<=\d\d)[ t_-](\d\d?)\.(\d\d)\.(\d\d)", r" \1:\2:\3"),  # Oracle and DB2: 10.28.00 PM
    (r"(?<=\d\d) (\d\d?)[.h](\d\d)$", r" \1:\2"),
    (r"(?<=\d\d)(,? \d\d?) ?([ap]m)\b", r"\1:00 \2"),
    (r"(?<=[\dm]) (" + "|".join(_ZONES) + ")$", lambda match: _ZONES[match[1]]),
    (r"^([^\W\d_]{3,9})(?:-| ?')(\d\d)$", r"1 \1 \2"),  # Excel: Jun-22
    (r"^(0[1-9]|1[0-2])-((?:19|20)\d\d)$", r"\2-\1"),
    (r"^(\d{4})[- ]?m(\d\d?)$", r"\1-\2-1"),  # Eurostat: 2022M06
    (r"^((?:19|20)\d\d)[- ]?w(\d\d?)(?:-?([1-7]))?$", _iso_week),
]
_PATTERNS = [(re.compile(pattern), rewrite) for pattern, rewrite in _REWRITES]


def respelled(text: str) -> str:
    """Return a case-folded date in a usual spelling, or "" if no rule applies to it.

    >>> respelled("wed jun 29 22:28:00 est 2022"), respelled("2022-w26")
    ('wed jun 29 2022 22:28:00-0500', '2022-06-27')
    """
    if not re.search(r"\d\d", text):
        return ""
    rewritten = text
    for pattern, rewrite in _PATTERNS:
        rewritten = pattern.sub(rewrite, rewritten)
    return rewritten if rewritten != text else ""
