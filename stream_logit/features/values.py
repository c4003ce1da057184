"""Any event as one of the few types that kernels read, or the reason why it is refused."""

import math
import numbers
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from stream_logit.features import dates
from stream_logit.features.names import Name, spell
from stream_logit.features.reading import DEEPEST_NESTING

Features = Mapping[Any, Any]

PLAIN_TYPES = frozenset({type(None), bool, int, float, str, datetime, list, dict})

_BAGS = (list, tuple, set, frozenset, np.ndarray)


class Spelled(bytes):
    """A name or a category as kernels spell it. As keys, two with the same bytes stay apart."""

    __eq__, __hash__ = object.__eq__, object.__hash__


def plain(x: Features, limit: float) -> Features:
    """Raises ValueError or TypeError naming the feature at fault."""
    if not isinstance(x, Mapping):
        raise TypeError(f"an event is a dict of features, not {type(x).__name__}")
    return _plain_object(x, "", limit, depth=1)


def as_plain(value: Any) -> Any:
    """As one of `PLAIN_TYPES`, if it means the same as any. NaN is None."""
    if type(value) in PLAIN_TYPES:
        return value if value == value else None
    if isinstance(value, np.ndarray) and not value.ndim:
        return None if value is np.ma.masked else as_plain(value[()])
    if is_missing(value):
        return None
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    return value


def _from_decimal(value: Decimal) -> float:
    """A long id keeps its digits."""
    is_whole = value.is_finite() and value.adjusted() < 40 and value == int(value)
    return int(value) if is_whole else float(value)


def _from_numpy_time(value: np.datetime64 | np.timedelta64) -> Any:
    return as_plain(value.astype(f"{value.dtype.kind}8[us]").item())


_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (np.datetime64 | np.timedelta64, _from_numpy_time),
    (np.bool_, bool),
    (numbers.Integral, int),
    (Decimal, _from_decimal),
    (numbers.Real, float),
    (datetime, lambda moment: datetime.combine(moment.date(), moment.timetz())),
    (date, lambda day: datetime.combine(day, time())),
    (time, lambda at: 3600 * at.hour + 60 * at.minute + at.second + at.microsecond / 1e6),
    (timedelta, timedelta.total_seconds),
    (Mapping, dict),
    (_BAGS, list),
    (bytes, bytes.hex),
    (UUID, str),
]


def as_name(key: object) -> Name:
    """Integers stay integers, and any other key goes by text that is the same in every process."""
    if isinstance(key, (int, np.integer)):
        return int(key)
    if isinstance(key, str):
        return str.__str__(key)  # `str` would spell out an enum's class.
    if isinstance(key, (tuple, frozenset)):
        parts = [str(as_name(part)) for part in key]
        return ".".join(parts if isinstance(key, tuple) else sorted(parts))
    return str(key)


def readable(word: Name) -> str | Spelled:
    return word if type(word) is str and word.isascii() else Spelled(spell(word))


def _plain_object(x: Features, prefix: str, limit: float, depth: int) -> Features:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"feature {prefix[:-1]!r} is nested more than {DEEPEST_NESTING} deep")
    result: dict[Any, Any] = {}
    for key, value in x.items():
        name = key if type(key) is str else as_name(key)
        if isinstance(value, date | np.datetime64):
            moment = as_plain(value)
            value = None if moment is None else dates.seconds_of(moment)
            for part in dates.CALENDAR if moment else ():
                (category,) = dates.calendar(part, np.array([value]))
                result[Spelled(spell(f"{name}.{part}"))] = category
        elif type(value) is not float or not abs(value) <= limit:
            value = _plain_value(f"{prefix}{name}" if prefix else name, value, limit, depth)
        result[readable(name) if name is key else Spelled(spell(name))] = value
    return result


def _plain_value(name: Name, value: Any, limit: float, depth: int) -> Any:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = None if value is np.ma.masked else value[()]
    if isinstance(value, str):
        return readable(value)
    if isinstance(value, _BAGS):
        return [_category(name, item) for item in value if not is_missing(item)]
    if isinstance(value, Mapping):
        return _plain_object(value, f"{name}.", limit, depth + 1)
    return None if is_missing(value) else _as_number(name, value, limit)


def _category(field: Name, item: object) -> str | Spelled:
    if not isinstance(item, str):
        raise TypeError(
            f"feature {field!r} is a list with a {type(item).__name__} in it; "
            "a list must hold strings, unless the learner has a schema"
        )
    return readable(item)


def is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own


def _as_number(name: Name, value: object, limit: float) -> float:
    if isinstance(value, np.timedelta64) or not isinstance(
        value, numbers.Real | Decimal | np.bool_
    ):
        fix = "use a number, a string, a date, a list of strings, a dict or None"
        raise TypeError(f"feature {name!r} is a {type(value).__name__}; {fix}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise ValueError(f"feature {name!r} is infinite; use None for a missing value")
    if abs(number) > limit:
        raise ValueError(
            f"feature {name!r} is {number:g}, and a learner that takes values unscaled "
            f"accepts up to {limit:g}"
        )
    return number
