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
    at_most: float = math.inf,
) -> None:
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if above < number < below and at_least <= number <= at_most:
        return
    bounds = {"above": above, "at least": at_least, "below": below, "at most": at_most}
    said = " and ".join(
        f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound)
    )
    raise ValueError(f"{name} must be a finite number {said}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        span = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}")
