"""Parses JSON records into objects."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_logit.streams.contract import MAX_RECORD_BYTES, Reason
from stream_logit.streams.decoding.batch_builder import (
    NOT_UTF8,
    TOO_LARGE,
    BadRecordError,
    BatchBuilder,
)

MAX_DEPTH = 32
TOO_DEEP = f"the record is nested more than {MAX_DEPTH} deep"

_parse_object = msgspec.json.Decoder(dict).decode
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN')


def parse_records(records: Sequence[Any], builder: BatchBuilder) -> list[dict[str, Any]]:
    """One object for each record. A rejected record leaves an empty one."""
    with contextlib.suppress(msgspec.DecodeError, ValueError, TypeError, RecursionError):
        if max(map(len, records)) <= MAX_RECORD_BYTES:
            return list(map(_parse_object, records))
    objects = []
    for row, record in enumerate(records):
        try:
            objects.append(_parse_record(record))
        except BadRecordError as error:
            objects.append({})
            builder.reject([row], error.reason, str(error))
    return objects


def _parse_record(record: bytes | None) -> dict[str, Any]:
    if record is None:
        raise BadRecordError(Reason.NOT_AN_OBJECT, "the record has no value (a tombstone)")
    if len(record) > MAX_RECORD_BYTES:
        raise BadRecordError(Reason.TOO_LARGE, TOO_LARGE)
    if b"NaN" in record:  # Not JSON, but Python's json module writes it.
        record = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", record)
    try:
        value = msgspec.json.decode(record.decode())
    except UnicodeDecodeError:
        raise BadRecordError(Reason.NOT_UTF8, NOT_UTF8) from None
    except RecursionError:
        raise BadRecordError(Reason.TOO_DEEP, TOO_DEEP) from None
    except msgspec.ValidationError as error:
        raise BadRecordError(Reason.BAD_VALUE, str(error)[:200]) from None
    except msgspec.DecodeError as error:
        raise BadRecordError(Reason.MALFORMED, f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise BadRecordError(Reason.NOT_AN_OBJECT, "the record is not a JSON object")
    return value
