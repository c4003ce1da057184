"""How a label is read."""

import functools
import math
import unicodedata
from collections.abc import Callable
from typing import Any

from stream_logit.features.spelling import MISSING, NEVER_A_CATEGORY, as_text, show
from stream_logit.streams.contract import MAX_CLASS_LENGTH

_BINARY = dict.fromkeys(("true", "yes", "1", "+1"), 1.0) | dict.fromkeys(
    ("false", "no", "0", "-1"), 0.0
)
_NEGATIVES_KEPT = 10


def label_reader(
    positive: str | None, is_multiclass: bool, negatives: set[str]
) -> Callable[[Any], float | str | None]:
    """A function that turns a raw label into 1, 0 or NaN, or into a class or None.

    It adds the first few labels that are not `positive` to `negatives`.
    """
    positive = None if positive is None else _label_text(positive).lower()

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
        if text in NEVER_A_CATEGORY or text == "na":
            return math.nan
        if len(negatives) < _NEGATIVES_KEPT:
            negatives.add(show(_label_text(value)))
        return 0.0

    def multiclass(value: object) -> str | None:
        text = _label_text(value)
        if len(text) > MAX_CLASS_LENGTH:
            raise ValueError(f"a class may have at most {MAX_CLASS_LENGTH} characters")
        return None if text.lower() in NEVER_A_CATEGORY else text

    return functools.lru_cache(256, typed=True)(multiclass if is_multiclass else binary)


def _label_text(value: object) -> str:
    if value is None:
        return ""
    return as_text(unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else value)
