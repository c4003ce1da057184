"""Parses JSON records into objects."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from stream_logit.features.events import TOO_DEEP
from stream_logit.streams.contract import DELETE, MAX_RECORD_BYTES, Reason
from stream_logit.streams.decoding.batch_builder import (
    NOT_UTF8,
    TOO_LARGE,
    BadRecordError,
    BatchBuilder,
)
from stream_logit.streams.decoding.raw_records import FRAME_BYTES, is_framed, schema_id

_parse_object = msgspec.json.Decoder(dict).decode
_parse_leniently = msgspec.json.Decoder(float_hook=float).decode
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\]|\\.)*+"?|NaN|Infinity')
_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]|(?P<lone_surrogate>ud[89a-f][\da-f]{2}))")
_CONSTANTS = {b"NaN": b"null", b"Infinity": b"1e999"}


def parse_json(text: bytes) -> Any:
    """Python writes NaN and Infinity, and JavaScript half of an emoji where it cuts a string."""
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    text = _ESCAPE.sub(lambda m: rb"\ufffd" if m["lone_surrogate"] else m[0], text)
    return _parse_leniently(
        _STRING_OR_CONSTANT.sub(lambda m: _CONSTANTS.get(m[0], m[0]), text).decode()
    )


def parse_records(
    records: Sequence[Any],
    rows: Sequence[int],
    builder: BatchBuilder,
    parse_framed: Callable[[bytes], Any] | None = None,
    *,
    has_deletes: bool = False,
) -> list[dict[str, Any]]:
    """One object for each record. A rejected record leaves an empty one."""
    with contextlib.suppress(msgspec.DecodeError, ValueError, TypeError, RecursionError):
        if max(map(len, records)) <= MAX_RECORD_BYTES:
            return list(map(_parse_object, records))
    objects = []
    for row, record in zip(rows, records, strict=True):
        value = None
        try:
            value = _parse_record(record, parse_framed or _parse_framed_json)
        except BadRecordError as error:
            builder.reject([row], error.reason, str(error))
        else:
            if value is None:
                reason = DELETE if has_deletes else Reason.NOT_AN_OBJECT
                builder.reject([row], reason, "the record has no value (a tombstone)")
        objects.append(value or {})
    return objects


def _parse_record(
    record: bytes | None, parse_framed: Callable[[bytes], Any]
) -> dict[str, Any] | None:
    """None for a tombstone, which console consumers write as `null`."""
    if record is None:
        return None
    if len(record) > MAX_RECORD_BYTES:
        raise BadRecordError(Reason.TOO_LARGE, TOO_LARGE)
    try:
        value = parse_framed(record) if is_framed(record) else parse_json(record)
    except RecursionError:
        raise BadRecordError(Reason.TOO_DEEP, TOO_DEEP) from None
    except msgspec.ValidationError as error:
        raise BadRecordError(Reason.BAD_VALUE, str(error)[:200]) from None
    except UnicodeDecodeError:
        raise BadRecordError(Reason.NOT_UTF8, NOT_UTF8) from None
    except msgspec.DecodeError as error:
        raise BadRecordError(Reason.MALFORMED, f"not JSON: {error}") from None
    if not isinstance(value, dict | None):
        raise BadRecordError(Reason.NOT_AN_OBJECT, "the record is not an object")
    return value


def _parse_framed_json(record: bytes) -> Any:
    with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
        if isinstance(value := parse_json(record[FRAME_BYTES:]), dict):
            return value
    detail = f"the record looks like Avro or Protobuf, with the schema id {schema_id(record)}"
    raise BadRecordError(Reason.MALFORMED, f"{detail}; pass --schema-registry")
