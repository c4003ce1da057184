"""Rejected records as rows for a sink."""

import base64
import codecs
import sys
from collections.abc import Iterable

import polars as pl

from stream_logit.streams.contract import Reject

MAX_KEPT_BYTES = 64 << 10

_FIXED_BYTES = 700
"""A row without its record and detail, and a key for it, if its topic has the longest name."""
_MOST_ESCAPED = 6
"""The bytes that JSON may need for one."""

_SCHEMA = {
    "partition": pl.String,
    "offset": pl.Int64,
    "reason": pl.String,
    "detail": pl.String,
    "record": pl.String,
    "encoding": pl.String,
    "trimmed": pl.Boolean,
}


def dead_letters(rejects: Iterable[Reject], max_row_bytes: int = sys.maxsize) -> pl.DataFrame:
    """Records and details are trimmed, so that each row fits."""
    room = (max_row_bytes - _FIXED_BYTES) // _MOST_ESCAPED
    return pl.DataFrame([_row(reject, room) for reject in rejects], _SCHEMA, orient="row")


def _row(reject: Reject, room: int) -> tuple[str, int, str, str, str, str, bool]:
    detail = reject.detail.encode(errors="backslashreplace").decode()[: min(1000, room // 2)]
    size = min(MAX_KEPT_BYTES, room - len(detail))
    kept, trimmed = reject.record[:size], len(reject.record) > size
    try:
        record, encoding = codecs.utf_8_decode(kept, "strict", not trimmed)[0], "utf-8"
    except UnicodeDecodeError:
        record, encoding = base64.b64encode(kept).decode(), "base64"
    return reject.partition, reject.offset, reject.reason, detail, record, encoding, trimmed
