"""Parsers for Avro and JSON Schema. Each is made from schemas by name, with its own last."""

import contextlib
import io
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import fastavro

from stream_logit.features.packed import PackedEvents
from stream_logit.streams.decoding.json_packing import pack_json
from stream_logit.streams.decoding.json_records import parse_json
from stream_logit.streams.decoding.raw_records import RawRecords
from stream_logit.streams.registry.avro_packing import AvroPacker

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CONNECT_UNITS = {
    "org.apache.kafka.connect.data.Timestamp": timedelta(milliseconds=1),
    "org.apache.kafka.connect.data.Date": timedelta(days=1),
}


class Format(NamedTuple):
    parse: Callable[[bytes], Any]
    pack: Callable[[RawRecords], PackedEvents] | None = None
    """For many records with their frames, if a kernel can read them."""


def avro(texts: dict[str, str]) -> Format:
    named: dict[str, Any] = {}
    *_, schema = [fastavro.parse_schema(json.loads(text), named) for text in texts.values()]

    def parse(data: bytes) -> Any:
        stream = io.BytesIO(data)
        record = fastavro.schemaless_reader(stream, schema)
        if stream.tell() < len(data):
            raise ValueError("bytes are left over")
        return record

    return Format(parse, AvroPacker(schema, named))


def json_schema(texts: dict[str, str]) -> Format:
    """JSON shows every type but that of dates. Those are found by their properties' names."""
    dates: dict[str, timedelta | None] = {}

    def find_dates(node: dict[str, Any]) -> dict[str, Any]:
        properties = node.get("properties")
        for name, own in properties.items() if isinstance(properties, dict) else ():
            for choice in _choices(own):
                if choice.get("format") in ("date", "date-time"):
                    dates[name] = None
                elif unit := _CONNECT_UNITS.get(str(choice.get("title"))):
                    dates[name] = unit
        return node

    def read_dates(node: dict[str, Any]) -> dict[str, Any]:
        for name in dates.keys() & node.keys():
            value, unit = node[name], dates[name]
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                node[name] = _EPOCH + value * unit if unit else datetime.fromisoformat(value)
        return node

    def parse(data: bytes) -> Any:
        event = parse_json(data)  # It refuses what is no Unicode, which Python's own lets through.
        return json.loads(data, object_hook=read_dates) if dates else event

    for text in texts.values():
        json.loads(text, object_hook=find_dates)
    return Format(parse, None if dates else pack_json)


def _choices(schema: Any) -> list[dict[str, Any]]:
    """A property's schema, and those that it offers, as one that may be null does."""
    if not isinstance(schema, dict):
        return []
    inner = [schema.get(key) for key in ("oneOf", "anyOf", "allOf")]
    return [
        schema,
        *(c for many in inner if isinstance(many, list) for s in many for c in _choices(s)),
    ]
