"""A parser for Protobuf, from the descriptors that a registry serves."""

import base64
import binascii
import io
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Any

from confluent_kafka.schema_registry.protobuf import _init_pool, _is_builtin, protobuf_to_decimal
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from stream_logit.streams.registry.formats import Format

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_MEANINGS: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": lambda m: _EPOCH + timedelta(0, m.seconds, m.nanos // 1000),
    "google.protobuf.Duration": lambda m: m.seconds + m.nanos / 1e9,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.type.Date": lambda m: date(m.year, m.month, m.day) if m.year and m.day else None,
    "google.type.TimeOfDay": lambda m: 3600 * m.hours + 60 * m.minutes + m.seconds + m.nanos / 1e9,
    "google.type.Money": lambda m: {"amount": m.units + m.nanos / 1e9, "currency": m.currency_code},
    "confluent.type.Decimal": protobuf_to_decimal,
    **{f"google.protobuf.{name}Value": lambda m: m.value for name in _WRAPPED},
}
_FRAME = bytes(5)


def parser(texts: dict[str, str]) -> Format:
    """From serialized descriptors by their files' names, with that of the records last."""
    pool = descriptor_pool.DescriptorPool()
    _init_pool(pool)
    for name, text in texts.items():
        if not _is_builtin(name):
            file = _descriptor(text)
            file.name = name or "(record)"
            pool.Add(file)
    package = [file.package] if file.package else []

    def parse(data: bytes) -> Any:
        stream, frame = io.BytesIO(_FRAME + data), SchemaId("PROTOBUF")
        frame.from_bytes(stream)
        names, choices = list(package), file.message_type
        for index in frame.message_indexes or ():
            names.append(choices[index].name)
            choices = choices[index].nested_type
        kind = message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))
        return _plain(kind.FromString(stream.read()))

    return Format(parse)


def _descriptor(text: str) -> Any:
    try:
        return descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except binascii.Error:
        raise ValueError("the registry does not serve it with ?format=serialized") from None


def _plain(message: Any) -> Any:
    """A field that is not set is missing if Protobuf can tell, and otherwise has its default."""
    if meaning := _MEANINGS.get(message.DESCRIPTOR.full_name):
        return meaning(message)
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            fields[field.name] = {str(key): _value(inner, value[key]) for key in value}
        elif field.is_repeated:
            fields[field.name] = [_value(field, item) for item in value]
        elif field.has_presence and not message.HasField(field.name):
            fields[field.name] = None
        else:
            fields[field.name] = _value(field, value)
    return fields


def _value(field: Any, value: Any) -> Any:
    if field.enum_type:
        known = field.enum_type.values_by_number.get(value)
        return known.name if known else str(value)
    return _plain(value) if field.message_type else value
