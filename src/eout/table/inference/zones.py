"""The time zone that a column's clocks follow: "UTC", an offset such as "+05:30", or a name."""

import datetime
import re
import zoneinfo

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.table.cells import evenly_spaced, shown

ZONE = re.compile(r"|UTC|[+-]\d{2,3}:\d\d|[A-Za-z]+(/[\w+-]+)+", re.ASCII)


def learn_zone(local: Array, offsets: Array) -> str:
    """Return the one zone that gives these local times their offsets, or "" if there is none."""
    zoned = ~np.isnan(local + offsets)
    distinct = np.unique(offsets[zoned])
    if len(distinct) == 1:
        hours, minutes = divmod(round(abs(distinct[0]) / 60), 60)
        return f"{'-' if distinct[0] < 0 else '+'}{hours:02}:{minutes:02}" if distinct[0] else "UTC"
    if len(distinct) != 2 or np.ptp(distinct) > 3600:
        return ""
    sample = np.flatnonzero(zoned)[evenly_spaced(int(zoned.sum()), 2000)]
    pairs = list(zip((local - offsets)[sample].tolist(), offsets[sample].tolist(), strict=True))
    for name in sorted(name for name in zoneinfo.available_timezones() if ZONE.fullmatch(name)):
        zone = zoneinfo.ZoneInfo(name)
        if all(_offset(zone, instant) == offset for instant, offset in pairs):
            return name
    return ""


def to_local(seconds: Array, offsets: Array, zone: str) -> Array:
    """Return the times by the column's clock, given each by its own. `offsets` is NaN for no zone."""
    zoned = ~np.isnan(seconds + offsets)
    if not zone or not zoned.any():
        return seconds
    own = offsets[zoned]
    shifts = _offsets(zone, seconds[zoned] - own) - own
    if zone[0] in "+-":  # Training may have seen only winter, and an hour more or less is then summer time.
        shifts[(np.abs(shifts) <= 3600) & (own != 0)] = 0
    local = seconds.copy()
    local[zoned] += shifts
    return local


def to_utc(seconds: Array, offsets: Array, zone: str) -> Array:
    """Return the moments themselves. A time that names no zone is in the column's."""
    bare, offsets = np.isnan(offsets) & ~np.isnan(seconds), np.nan_to_num(offsets)
    if zone and bare.any():
        offsets[bare] = _offsets(zone, seconds[bare] - _offsets(zone, seconds[bare]))
    return seconds - offsets


def _offsets(zone: str, instants: Array) -> Array:
    if "/" not in zone:
        hours, minutes = (0, 0) if zone == "UTC" else (int(zone[0] + part) for part in zone[1:].split(":"))
        return np.full(len(instants), 3600.0 * hours + 60 * minutes)
    try:
        rules = zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, OSError, ValueError):
        raise InputError(f"The model's time zone {shown(zone)} is unknown here. Install tzdata.") from None
    quarters, codes = np.unique(
        instants // 900 * 900, return_inverse=True
    )  # Clocks change on the quarter hour.
    return np.array([_offset(rules, instant) for instant in quarters.tolist()])[codes]


def _offset(zone: zoneinfo.ZoneInfo, instant: float) -> float:
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(
        seconds=min(max(instant, -6e10), 2.5e11)
    )
    return (moment.astimezone(zone).utcoffset() or datetime.timedelta()).total_seconds()
