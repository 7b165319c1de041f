"""Whole numbers that stand for times: years, dates such as 20240131, and Unix times."""

import numpy as np

from eout.core.arrays import Array

# The first and last value of each spelling.
_CALENDAR = {
    "yyyy": (1500, 2100),
    "yyyymm": (1900_01, 2100_12),
    "yyyymmdd": (1900_01_01, 2100_12_31),
    "yyyymmddhhmm": (1900_01_01_0000, 2100_12_31_2359),
    "yyyymmddhhmmss": (1900_01_01_000000, 2100_12_31_235959),
}
_PER_SECOND = {"unix s": 1.0, "unix ms": 1e3, "unix us": 1e6, "unix ns": 1e9}
TIME_SPELLINGS = (*_CALENDAR, *_PER_SECOND)


def time_spelling(values: Array) -> str:
    """Return which of `TIME_SPELLINGS` fits every value but NaN, or "" if none does.

    >>> [time_spelling(np.array(values)) for values in ([1999, 2024], [20240131], [20240132], [1.7e12])]
    ['yyyy', 'yyyymmdd', '', 'unix ms']
    """
    if not len(values):
        return ""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    for spelling, (first, last) in _CALENDAR.items():
        if first <= low and high <= last:
            parts = (part[part == part] for part in (values[:64], values))
            return "" if any(np.isnan(to_seconds(part, spelling)).any() for part in parts) else spelling
    return next((name for name, unit in _PER_SECOND.items() if 6e8 <= low / unit <= high / unit <= 2.3e9), "")


def to_seconds(values: Array, spelling: str) -> Array:
    """Return seconds since 1970, with NaN where a value is no time in this spelling."""
    if spelling in _PER_SECOND:
        return values / _PER_SECOND[spelling]
    valid = (values >= 0) & (values < 10.0 ** len(spelling)) & (values == np.floor(values))
    padding = "0101000000"[len(spelling) - 4 :]
    stamps = np.where(valid, values, 0).astype(np.int64) * 10 ** len(padding) + int(padding or 0)
    month, day, hour, minute, second = (stamps // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = ((stamps // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    valid &= (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    return np.where(valid, days.astype(np.int64) * 86400.0 + hour * 3600 + minute * 60 + second, np.nan)
