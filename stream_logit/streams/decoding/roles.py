"""Which fields are not plain features, and how a label is read."""

import functools
import math
from collections.abc import Callable
from enum import Enum
from typing import Any

from stream_logit.errors import StreamLogitError
from stream_logit.streams.contract import MAX_CLASS_LENGTH, Fields
from stream_logit.streams.decoding.spelling import MISSING, NEVER_A_CATEGORY, as_text, show

_BINARY = dict.fromkeys(("true", "yes", "1", "+1"), 1.0) | dict.fromkeys(
    ("false", "no", "0", "-1"), 0.0
)


class Role(Enum):
    """Each value is the name of the option that assigns the role."""

    CATEGORICAL = "categorical"
    IGNORE = "ignore"
    ID = "id"
    TIME = "time"
    WEIGHT = "weight"
    LABEL = "label"


class Roles:
    """Names match whatever their letter case and surrounding spaces."""

    def __init__(self, fields: Fields) -> None:
        self._roles = {_plain(name): role for name, role in _assignments(fields)}
        defaults = _assignments(Fields())
        self._asked_for = [pair for pair in _assignments(fields) if pair not in defaults]

    def of(self, name: str) -> Role | None:
        return self._roles.get(_plain(name))

    def check_columns(self, columns: list[str], origin: str) -> None:
        present = [_plain(column) for column in columns]
        for name, role in self._asked_for:
            if _plain(name) not in present:
                raise StreamLogitError(
                    f"--{role.value} names {name!r}, but {origin} has no such column; "
                    f"it has {', '.join(map(repr, columns[:30]))}"
                )
        for name, role in self._roles.items():
            if present.count(name) > 1 and role not in (Role.IGNORE, Role.CATEGORICAL):
                raise StreamLogitError(f"{origin} has two columns named {name!r}; rename one")


def label_reader(fields: Fields) -> Callable[[Any], float | str | None]:
    """A function that turns a raw label into 1, 0 or NaN, or into a class or None."""
    positive = None if fields.positive is None else _label_text(fields.positive).lower()

    def binary(value: object) -> float:
        text = _label_text(value).lower()
        if positive is None:
            if text in _BINARY or text in MISSING:
                return _BINARY.get(text, math.nan)
            raise ValueError(
                f"{show(value)} is not a binary label; name the positive one with --positive, "
                "or use --model bayes-softmax"
            )
        if text == positive:
            return 1.0
        return math.nan if text in NEVER_A_CATEGORY or text == "na" else 0.0

    def multiclass(value: object) -> str | None:
        text = _label_text(value)
        if len(text) > MAX_CLASS_LENGTH:
            raise ValueError(f"a class may have at most {MAX_CLASS_LENGTH} characters")
        return None if text.lower() in NEVER_A_CATEGORY else text

    return functools.lru_cache(256, typed=True)(multiclass if fields.multiclass else binary)


def _label_text(value: object) -> str:
    if value is None:
        return ""
    return as_text(value.strip() if isinstance(value, str) else value)


def _assignments(fields: Fields) -> list[tuple[str, Role]]:
    """Weakest first, so that `--time id` overrides the default id."""
    names = {role: getattr(fields, role.value) for role in Role}
    return [
        (name, role)
        for role, named in names.items()
        for name in ([named] if isinstance(named, str) else named or ())
    ]


def _plain(name: str) -> str:
    return name.strip().casefold()
