"""A time that a user names, such as that of a snapshot."""

from datetime import datetime

from stream_logit.errors import StreamLogitError
from stream_logit.features.dates import read_date, seconds_of

Moment = str | float | datetime

_UNIX_SECONDS = (1e9, 1e10)


def read_moment(moment: Moment) -> float:
    """Unix seconds. A time without a zone is in UTC.

    >>> read_moment("2024-01-01 01:00+01:00"), read_moment("1704067200000")
    (1704067200.0, 1704067200.0)
    """
    if isinstance(moment, datetime):
        return seconds_of(moment)
    text, (low, high) = str(moment).strip(), _UNIX_SECONDS
    if text.replace(".", "", 1).isdecimal():
        for seconds in (float(text), float(text) / 1000):
            if low <= seconds < high:
                return seconds
    readings = set(read_date(text.removesuffix("UTC")) or ()) - {None}
    if len(readings) > 1:
        raise StreamLogitError(f"in {text!r} the day or the month may come first; use YYYY-MM-DD")
    if not readings:
        raise StreamLogitError(f"{text!r} is not a time such as 2026-03-01T14:30Z")
    return readings.pop() or 0.0
