"""What the values of an event mean, and which are refused."""

import math
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from stream_logit.models.vocabulary import Name, category_name

Features = Mapping[Any, Any]

DEEPEST_NESTING = 32
MOST_FEATURES = 100_000
LARGEST_RAW_VALUE = 1e15
"""Without standardizing, nothing bounds a value's influence, so absurd ones are refused."""

_BAGS = (list, tuple, set, frozenset, np.ndarray)


class Flat:
    """An event as named amounts."""

    __slots__ = ("amounts", "fields", "missing", "replica")

    def __init__(self, amounts: dict[Any, float]) -> None:
        self.amounts = amounts
        self.fields: dict[str, Any] = {}
        """The field of each name that is a category."""
        self.missing: list[Name] = []
        self.replica: dict[Any, Any] | None = amounts
        """Equal to the event for as long as that is not changed, or None if it is nested."""


def flatten(x: Features, limit: float) -> Flat:
    """Raises ValueError or TypeError naming the feature at fault."""
    if type(x) is not dict and not isinstance(x, Mapping):
        raise TypeError(f"an event is a dict of features, not {type(x).__name__}")
    try:
        has_only_numbers = math.hypot(*x.values()) < limit  # Also false for NaN.
    except (TypeError, ValueError, OverflowError):
        has_only_numbers = False
    if has_only_numbers:
        flat = Flat({**x})
    else:
        flat = Flat({})
        flat.replica = {**x}
        _add_object(flat, x, "", limit, depth=1)
    if len(flat.amounts) > MOST_FEATURES:
        raise ValueError(f"an event may have {MOST_FEATURES:,} features, not {len(flat.amounts):,}")
    return flat


def as_name(key: object) -> Name:
    """Integers stay integers, and any other key goes by text that is the same in every process."""
    if isinstance(key, (int, np.integer)):
        return int(key)
    if isinstance(key, (tuple, frozenset)):
        parts = [str(as_name(part)) for part in key]
        return ".".join(parts if isinstance(key, tuple) else sorted(parts))
    return str(key)


def _add_object(flat: Flat, x: Features, prefix: str, limit: float, depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"feature {prefix[:-1]!r} is nested more than {DEEPEST_NESTING} deep")
    amounts, fields = flat.amounts, flat.fields
    for key, value in x.items():
        name, kind = key if type(key) is str else as_name(key), type(value)
        name = f"{prefix}{name}" if prefix else name
        if (kind is float or kind is int) and -limit < value < limit:
            amounts[name] = amounts.get(name, 0.0) + value
        elif isinstance(value, str):
            category = category_name(name, value)
            amounts[category], fields[category] = amounts.get(category, 0.0) + 1.0, name
        elif isinstance(value, _BAGS):
            _add_categories(flat, name, value)
            if kind is list and flat.replica:
                flat.replica[key] = list(value)
            else:
                flat.replica = None
        elif _is_missing(value):
            flat.missing.append(name)
        elif isinstance(value, dict | Mapping):
            flat.replica = None
            _add_object(flat, value, f"{name}.", limit, depth + 1)
        else:
            amounts[name] = amounts.get(name, 0.0) + _as_number(name, value, limit)


def _add_categories(flat: Flat, field: Name, values: Any) -> None:
    amounts, fields, prefix = flat.amounts, flat.fields, category_name(field, "")
    for value in values:
        if isinstance(value, str):
            name = prefix + value
            amounts[name], fields[name] = amounts.get(name, 0.0) + 1.0, field
        elif not _is_missing(value):
            raise TypeError(
                f"feature {field!r} is a list with a {type(value).__name__} in it; "
                "a list must hold strings"
            )


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating | Decimal):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own


def _as_number(name: Name, value: object, limit: float) -> float:
    if isinstance(value, np.timedelta64) or not isinstance(
        value, numbers.Real | Decimal | np.bool_
    ):
        raise TypeError(
            f"feature {name!r} is a {type(value).__name__}; "
            "use a number, a string, a list of strings, a dict or None"
        )
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise ValueError(f"feature {name!r} is infinite; use None for a missing value")
    if abs(number) > LARGEST_RAW_VALUE >= limit:
        raise ValueError(
            f"feature {name!r} is {number:g}, and a learner that takes values unscaled "
            f"accepts up to {LARGEST_RAW_VALUE:g}"
        )
    return number
