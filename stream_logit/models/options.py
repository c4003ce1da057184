"""Checks on a learner's options, with messages that name the option."""

import math
import numbers
from typing import Any


def check_choice(name: str, value: object, choices: list[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
) -> None:
    if (
        isinstance(value, numbers.Real)
        and above < float(value) < below
        and float(value) >= at_least
    ):
        return
    low = f"above {above:g}" if above >= at_least else f"at least {at_least:g}"
    high = f" and below {below:g}" if below < math.inf else ""
    raise ValueError(f"{name} must be a finite number {low}{high}, not {value!r}")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}")
