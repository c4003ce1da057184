"""Rejected records as rows for a sink."""

import base64
import codecs
from collections.abc import Iterable

import polars as pl

from stream_logit.streams.contract import Reject

MAX_KEPT_BYTES = 64 << 10
"""Even with every byte escaped, a dead letter fits in a Kafka message."""

_SCHEMA = {
    "partition": pl.String,
    "offset": pl.Int64,
    "reason": pl.String,
    "detail": pl.String,
    "record": pl.String,
    "encoding": pl.String,
    "trimmed": pl.Boolean,
}


def dead_letters(rejects: Iterable[Reject]) -> pl.DataFrame:
    return pl.DataFrame([_row(reject) for reject in rejects], _SCHEMA, orient="row")


def _row(reject: Reject) -> tuple[str, int, str, str, str, str, bool]:
    kept, trimmed = reject.record[:MAX_KEPT_BYTES], len(reject.record) > MAX_KEPT_BYTES
    try:
        record, encoding = codecs.utf_8_decode(kept, "strict", not trimmed)[0], "utf-8"
    except UnicodeDecodeError:
        record, encoding = base64.b64encode(kept).decode(), "base64"
    detail = reject.detail[:1000].encode(errors="backslashreplace").decode()
    return reject.partition, reject.offset, reject.reason, detail, record, encoding, trimmed
