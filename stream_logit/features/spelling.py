"""Numbers, missing values, categories and words as people spell them."""

import contextlib
import re
import reprlib
import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime

NEVER_A_CATEGORY = frozenset({"", "n/a", "#n/a", "<na>", "nan", "nat", "null", r"\n"})
MISSING = NEVER_A_CATEGORY | {
    *("na", "n.a.", "none", "nil", "unknown", "missing", "+nan", "-nan"),
    *("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"),
}
"""In lower case. Where a number belongs, any of these means that there is none."""

WHOLE_NUMBER = r"^(-?[0-9]+)[.,]0+$"
"""How a program that holds integers as floats writes them."""
ZERO_DECIMALS = [".0", ",0"]
"""Text without either of these cannot match WHOLE_NUMBER."""

NOT_A_NUMBER = "is not a number"

_WORDS = {"true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)")
_DRESSED = re.compile(
    r"(?P<sign>[+(-]?)[$€£¥]? ?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9]{1,3}(?:[.,' ][0-9]{3})+(?:[.,][0-9]+)?|[0-9]*[.,]?[0-9]+)"
    r"(?P<exponent>e[+-]?[0-9]+)? ?(?P<unit>[%$€£¥]?)(?P<bracket>\)?)"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{other}' ][0-9]{{3}})+)(?:[{mark}][0-9]+)?",
    )
    for mark, other in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
_SURELY_A_POINT = re.compile(r"-?[0-9]+\.(?:[0-9]{4,}|[0-9][0-9]?)")
_WORD = re.compile(r"\w+")
_MARKED_WORD = re.compile(r"\w\S*")
_SIGN = re.compile(r"[^\w\s]")
SPECIAL = NEVER_A_CATEGORY | set(_WORDS)
_UNTIDY_SIGNS = [*ZERO_DECIMALS, " |", "| ", *(f"|{word}|" for word in SPECIAL)]
_CODE = re.compile(r"0[0-9]+")
_WHOLE_NUMBER = re.compile(WHOLE_NUMBER)


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING


def is_code(text: str) -> bool:
    """Whether a leading zero marks these digits as a name, as in a postal code."""
    return bool(_CODE.fullmatch(text.strip()))


def decimal_marks(text: str) -> str:
    """The decimal marks under which this is a number.

    >>> [decimal_marks(text) for text in ("1.5", "1.234,5", "1,234", "12", "A1")]
    ['.', ',', '.,', '.,', '']
    """
    if _SURELY_A_POINT.fullmatch(text):  # The fast path for most cells.
        return "."
    return "".join(mark for mark in ".," if _number(text, mark) is not None)


def read_number(text: str, decimal: str | None) -> float:
    """Without a known decimal mark, a point is taken for one and a lone comma is in doubt.

    >>> read_number("1.234,5 €", ","), read_number("12%", None), read_number("TRUE", None)
    (1234.5, 0.12, 1.0)
    """
    number = _number(text, decimal or ".")
    if number is not None and (decimal or "," not in text or _number(text, ",") is None):
        return number
    if decimal_marks(text):
        raise ValueError(f"the decimal mark of {show(text)} is in doubt; name it with --decimal")
    raise ValueError(f"{show(text)} {NOT_A_NUMBER}")


def as_text(value: object) -> str:
    """One spelling for a class, an id or a category.

    >>> [as_text(value) for value in (3, 3.0, "3.0", "007", True)]
    ['3', '3', '3', '007', 'true']
    """
    if isinstance(value, str):
        whole = value.endswith("0") and _WHOLE_NUMBER.fullmatch(value)
        return whole[1] if whole else value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, datetime):
        with contextlib.suppress(OverflowError):
            value = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return value.isoformat().removesuffix("T00:00:00")
    raise ValueError(f"{show(value)} is neither text nor a number")


def as_category(text: str) -> str | None:
    """One spelling for a category, or None where the text stands for none.

    >>> [as_category(text) for text in (" NO", "3.0", "TRUE", "N/A", "NA")]
    ['NO', '3', 'true', None, 'NA']
    """
    text = unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))
    if (lower := text.lower()) in SPECIAL:
        return lower if lower in _WORDS else None
    return as_text(text)


def respelled(texts: Collection[str]) -> dict[str, str | None]:
    """The category of each text that is not spelled as one. It is quick if none is."""
    joined = f"|{'|'.join(texts)}|"
    lower = joined.lower()
    if (
        joined.isprintable()  # Of all white space, only the plain space is.
        and unicodedata.is_normalized("NFC", joined)
        and not any(all(c in lower for c in sign) and sign in lower for sign in _UNTIDY_SIGNS)
    ):
        return {}
    return {text: category for text in texts if (category := as_category(text)) != text}


def words(text: str) -> list[str]:
    """
    >>> words("Win a prize! WIN 500")
    ['500', 'a', 'prize', 'win']
    """
    # The lower case of a dotted I has a combining dot, which the same word in lower case lacks.
    text = (as_category(text) or "").replace("İ", "i").lower()
    found = _WORD.findall(text) if text.isascii() else _MARKED_WORD.findall(_SIGN.sub(_mark, text))
    return sorted(set(found))


def show(value: object) -> str:
    """A value for a message: quoted, on one line and short."""
    return reprlib.repr(value)


def _mark(sign: re.Match[str]) -> str:
    """A combining mark is part of its word, and any other sign ends it."""
    return sign[0] if unicodedata.category(sign[0]).startswith("M") else " "


def _number(text: str, mark: str) -> float | None:
    text = text.strip().lower()
    if _PLAIN.fullmatch(text) and (mark == "." or "." not in text):
        return float(text)
    if text in _WORDS:
        return _WORDS[text]
    parts = len(text) < 64 and _DRESSED.fullmatch(text.translate(_TYPOGRAPHY))
    if not parts or not _DIGITS[mark].fullmatch(parts["digits"]):
        return None
    if (parts["sign"] == "(") != bool(parts["bracket"]):
        return None
    digits = re.sub(f"[^0-9{mark}]", "", parts["digits"]).replace(mark, ".")
    number = float(digits + (parts["exponent"] or ("e-2" if parts["unit"] == "%" else "")))
    return -number if parts["sign"] in ("-", "(") or parts["inner_sign"] else number
