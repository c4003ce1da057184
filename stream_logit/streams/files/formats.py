"""Tells a file's format from its name and its first bytes."""

import codecs
import re
from enum import StrEnum
from pathlib import Path

from stream_logit.errors import StreamLogitError

STANDARD_STREAM = "-"


class Format(StrEnum):
    CSV = "CSV"
    JSON_LINES = "JSON Lines"
    PARQUET = "Parquet"


_JSON_ARRAY = re.compile(rb"\s*\[\s*\{(?!.*\]\r?\n\{)")  # Unless JSON Lines follow that line.
_FRAMED_JSON = re.compile(rb"\0.{4}\{")
_EXTENSIONS = {
    **dict.fromkeys((".csv", ".tsv"), Format.CSV),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON_LINES),
    **dict.fromkeys((".parquet", ".pq"), Format.PARQUET),
}


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """In lower case, and without any `.gz`."""
    return (path.with_suffix("") if is_gzipped(path) else path).suffix.lower()


def format_of(path: Path) -> Format | None:
    return _EXTENSIONS.get(extension(path))


def not_utf8(name: str, line: int) -> str:
    return f"line {line} of {name} is not UTF-8; pass the file's --encoding, such as cp1252"


def ends_lines_with_cr(head: bytes) -> bool:
    """Any LF is then within a quoted cell."""
    return bool(re.match(rb"[^\n]*\r[^\r\n]", head)) and head.count(b"\r") > 2 * head.count(b"\n")


def detect_format(head: bytes, name: str) -> Format:
    """Go by the extension where there is one that we know, else by the first character."""
    path, first_line = Path(name), head.partition(b"\n")[0]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise StreamLogitError(f"{name} is UTF-16; pass --encoding utf-16")
    if _FRAMED_JSON.match(head):
        return Format.JSON_LINES
    if b"\0" in first_line or head.startswith(b"\x1f\x8b"):
        raise StreamLogitError(f"{name} is not UTF-8 text; unpack it, or pass its --encoding")
    named = format_of(path)
    if named is not Format.CSV and _JSON_ARRAY.match(head):
        raise StreamLogitError(
            f"{name} is one JSON array; put one object on each line, as jq -c '.[]' does"
        )
    return named or (Format.JSON_LINES if head.lstrip().startswith(b"{") else Format.CSV)
