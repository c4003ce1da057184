"""Dates as people spell them, read as Unix seconds. One without a zone is in UTC."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from stream_logit.arrays import Floats

CALENDAR = {
    "hour": (3600, [*map(str, range(24))]),
    "weekday": (86400, ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"]),
}
"""The seconds in each part, and its names from the start of 1970 on."""
LARGEST_SECONDS = 1e11
"""The year 5138. As milliseconds, it is 1973."""

_UNITS = np.array([1, 1e3, 1e6, 1e9])
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?P<month>{_MONTHS.replace(' ', '|')})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T\d{4}")
_ZONE_NAME = re.compile(r"(?:(?<=Z)|(?<=[+-]\d\d:\d\d))\[[\w/:+-]+\]$")
"""Java writes one after the offset."""
_SPELLINGS = [
    re.compile(date + _CLOCK, re.ASCII)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"(?P<day>\d\d?)(?P<either_way>[-/])(?P<month>\d\d?)[-/]{_YEAR}",
        rf"{_WEEKDAY}{_DAY}[- ]{_MONTH},?[- ]{_YEAR}",
        rf"{_WEEKDAY}{_MONTH} {_DAY},? {_YEAR}",
    )
]


class Readings(NamedTuple):
    """They differ only for a spelling such as 01/02/2024. None where there is no such date."""

    day_first: float | None
    month_first: float | None


def read_date(text: str) -> Readings | None:
    """
    >>> read_date("2 Jan 1970"), read_date("1/13/1970"), read_date("1.2.3")
    (Readings(day_first=86400.0, month_first=86400.0), \
Readings(day_first=None, month_first=1036800.0), None)
    """
    text = text.strip()
    if _ISO.match(text) and (seconds := _iso_seconds(_ZONE_NAME.sub("", text))) is not None:
        return Readings(seconds, seconds)
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text.lower()):
            parts = match.groupdict()
            day, month = int(parts["day"]), _month_number(parts["month"])
            seconds = _seconds(parts, month, day)
            swapped = _seconds(parts, day, month) if "either_way" in parts else seconds
            return None if seconds is None and swapped is None else Readings(seconds, swapped)
    return None


def read_compact_date(number: float) -> float | None:
    """
    >>> read_compact_date(19700102), read_compact_date(19700102000005), read_compact_date(19701301)
    (86400.0, 86405.0, None)
    """
    if not (19e6 < number < 21e6 or 19e12 < number < 21e12) or number % 1:
        return None
    digits = str(int(number))
    return _iso_seconds(f"{digits[:8]}T{digits[8:] or '00'}")


def seconds_of(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def in_seconds(time: Any) -> Any:
    """Of one Unix time or an array. Size tells seconds from milli-, micro- and nanoseconds."""
    size, bound = np.abs(time), LARGEST_SECONDS
    return time / _UNITS[1 * (size >= bound) + (size >= 1e3 * bound) + (size >= 1e6 * bound)]


def place_in_cycle(seconds: Any, length: int, count: int) -> Any:
    return np.floor(seconds / length) % count


def calendar(part: str, seconds: Floats) -> list[str | None]:
    """
    >>> calendar("weekday", np.array([0, np.nan, -1])), calendar("hour", np.array([7200.0]))
    (['Thu', None, 'Wed'], ['2'])
    """
    length, names = CALENDAR[part]
    places = np.fmin(place_in_cycle(seconds, length, len(names)), len(names))
    return np.array([*names, None], object)[places.astype(np.intp)].tolist()


def _month_number(month: str) -> int:
    return int(month) if month.isdigit() else _MONTHS.split().index(month) + 1


def _seconds(parts: dict[str, str], month: int, day: int) -> float | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if year < 100:
        year += 2000 if year < 69 else 1900  # As in POSIX.
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    clock = f"{hour:02}{parts['rest'] or ':00'}{parts['zone'] or ''}"
    return _iso_seconds(f"{year:04}-{month:02}-{day:02}T{clock}")


def _iso_seconds(text: str) -> float | None:
    try:
        return seconds_of(datetime.fromisoformat(text))
    except ValueError:
        return None
