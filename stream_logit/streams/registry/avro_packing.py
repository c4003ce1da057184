"""Avro records to MessagePack. A schema becomes a list of steps, which a kernel follows.

It gives up on a record that is invalid or unusual, and leaves it to fastavro to read or refuse.
"""

from typing import Any

import msgspec
import numpy as np

from stream_logit.features import messagepack
from stream_logit.features.messagepack import ARRAY_32, DEEPEST, HEAD_BYTES, MAP_32
from stream_logit.features.packed import PackedEvents, Places
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel, shared_subroutine, subroutine
from stream_logit.native.strings import Text
from stream_logit.streams.contract import MAX_RECORD_BYTES
from stream_logit.streams.decoding.raw_records import FRAME_BYTES, RawRecords

# Each step has two arguments. Those from _LONG on start by reading a long.
_GIVE_UP, _COPY, _JUMP, _OPEN, _NEXT, _BOOLEAN, _REAL = range(7)
_LONG, _TIME, _CHOOSE, _STRING, _UUID, _BYTES, _DECIMAL = range(7, 14)

_MICROSECONDS = {"timestamp-millis": 1000, "timestamp-micros": 1, "date": 86_400_000_000}
_PRIMITIVES = {
    "boolean": (_BOOLEAN, 0, 0),
    "float": (_REAL, 4, 0),
    "double": (_REAL, 8, 0),
    "int": (_LONG, 0, 0),
    "long": (_LONG, 0, 0),
    "string": (_STRING, 0, 0),
    "bytes": (_BYTES, 0, 0),
}
_MOST_STEPS = 100_000
_MOST_DIGITS = 15
"""Of a decimal, so that it is exact as a float."""
_UUID_SHAPE = np.frombuffer(b"00000000-0000-0000-0000-000000000000", np.uint8)
_SHAPES = np.zeros(256, np.uint8)
_SHAPES[list(b"0123456789abcdef-")] = list(b"0000000000000000-")
_SPARE_BYTES = 32
_FAILED = -1


class AvroPacker:
    def __init__(self, schema: Any, named: dict[str, Any]) -> None:
        """Both as fastavro has parsed them."""
        self._named = named
        self._steps: list[tuple[int, int, int]] = []
        self._constants = bytearray()
        self._add(schema, 0)
        self._program = np.array(self._steps), np.frombuffer(self._constants, np.uint8)

    def __call__(self, records: RawRecords) -> PackedEvents:
        """A record that the kernel gives up on has no bytes."""
        out = np.empty(16 * records.n_bytes + 4096, np.uint8)
        bounds, blocks = np.zeros(len(records) + 1, np.int64), np.empty((DEEPEST, 3), np.int64)
        steps, constants = self._program
        _pack_records(
            steps, constants, records.data, records.starts, records.stops, out, bounds, blocks
        )
        return PackedEvents(out, bounds[:-1], bounds[1:])

    def _add(self, schema: Any, depth: int) -> None:
        steps = self._steps
        if isinstance(schema, list):
            return self._add_choice(schema, depth)
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind, logical = schema["type"], str(schema.get("logicalType", ""))
        if depth == DEEPEST or len(steps) > _MOST_STEPS or not isinstance(kind, str):
            steps.append((_GIVE_UP, 0, 0))
        elif logical:
            steps.append(_logical_step(schema, kind, logical))
        elif kind in ("null", "symbol"):
            self._add_constant(msgspec.msgpack.encode(schema[kind] if kind == "symbol" else None))
        elif kind == "enum":
            self._add_choice([{"type": "symbol", "symbol": s} for s in schema["symbols"]], depth)
        elif kind == "record":
            self._add_constant(bytes([MAP_32]) + len(schema["fields"]).to_bytes(4))
            for field in schema["fields"]:
                self._add_constant(msgspec.msgpack.encode(field["name"]))
                self._add(field["type"], depth + 1)
        elif kind in ("array", "map"):
            steps += [(_OPEN, depth, ARRAY_32 if kind == "array" else MAP_32), (_NEXT, 0, 0)]
            loop = len(steps) - 1
            for part in [schema["items"]] if kind == "array" else ["string", schema["values"]]:
                self._add(part, depth + 1)
            steps.append((_JUMP, loop, 0))
            steps[loop] = _NEXT, depth, len(steps)
        else:
            steps.append(_PRIMITIVES.get(kind, (_GIVE_UP, 0, 0)))
        return None

    def _add_choice(self, choices: list[Any], depth: int) -> None:
        """A jump to each choice, and then the choices, each of which jumps past the others."""
        steps, exits = self._steps, []
        first = len(steps) + 1
        steps += [(_CHOOSE, len(choices), 0)] + [(_JUMP, 0, 0)] * len(choices)
        for place, choice in enumerate(choices, first):
            steps[place] = _JUMP, len(steps), 0
            self._add(choice, depth)
            exits.append(len(steps))
            steps.append((_JUMP, 0, 0))
        for place in exits:
            steps[place] = _JUMP, len(steps), 0

    def _add_constant(self, packed: bytes) -> None:
        self._steps.append((_COPY, len(self._constants), len(self._constants) + len(packed)))
        self._constants += packed


def _logical_step(schema: dict[str, Any], kind: str, logical: str) -> tuple[int, int, int]:
    unit = _MICROSECONDS.get(logical.replace("local-timestamp", "timestamp"))
    if unit and kind == ("int" if logical == "date" else "long"):
        return _TIME, unit, 0
    if (kind, logical) == ("bytes", "decimal") and schema.get("scale", 0) <= _MOST_DIGITS:
        digits = min(schema.get("precision") or 0, _MOST_DIGITS)
        return _DECIMAL, 10**digits, 10 ** schema.get("scale", 0)
    return _UUID if (kind, logical) == ("string", "uuid") else _GIVE_UP, 0, 0


@batch_kernel
def _pack_records(
    steps: Places,
    constants: Text,
    data: Text,
    starts: Places,
    stops: Places,
    out: Text,
    bounds: Places,
    blocks: Places,
) -> None:
    for i in range(len(starts)):
        record, end = data[starts[i] : stops[i]], _FAILED
        if len(record) <= MAX_RECORD_BYTES:
            room = out[: bounds[i] + 64 * len(record) + 256]  # Nulls in an array take no bytes.
            end = _pack_record(steps, constants, record, room, bounds[i], blocks)
        bounds[i + 1] = max(end, bounds[i])


@subroutine
def _pack_record(
    steps: Places, constants: Text, record: Text, out: Text, end: int, blocks: Places
) -> int:
    """`blocks` has, for each open array or map: its head's place, its size, and the items left."""
    at, k = FRAME_BYTES, 0
    while k < len(steps):
        step, a, b = steps[k, 0], steps[k, 1], steps[k, 2]
        k, value = k + 1, 0
        if step >= _LONG:
            at, value = _long(record, at)
        size = value if step >= _STRING else a if step == _REAL else int(step == _BOOLEAN)
        if not 0 <= size <= len(record) - at or step == _GIVE_UP:
            return _FAILED
        if end + (b - a if step == _COPY else size) + _SPARE_BYTES > len(out):
            return _FAILED
        content, at = record[at : at + size], at + size
        if step == _COPY:
            end = strings.copy(constants[a:b], out, end)
        elif step == _JUMP:
            k = a
        elif step == _CHOOSE:
            if not 0 <= value < a:
                return _FAILED
            k += value
        elif step == _OPEN:
            blocks[a, 0], blocks[a, 1], blocks[a, 2] = end, 0, 0
            out[end], end = b, end + HEAD_BYTES
        elif step == _NEXT:
            if not blocks[a, 2]:
                at, blocks[a, 2] = _long(record, at)
            if blocks[a, 2] < 0:  # The block's size in bytes follows.
                at, blocks[a, 2] = _long(record, at)[0], -blocks[a, 2]
            if not blocks[a, 2]:
                messagepack.write_head(out, blocks[a, 0], out[blocks[a, 0]], blocks[a, 1])
                k = b
            blocks[a, 1], blocks[a, 2] = blocks[a, 1] + 1, blocks[a, 2] - 1
        else:
            end = _pack_scalar(step, a, b, value, content, out, end)
            if end == _FAILED:
                return _FAILED
    return end if at == len(record) else _FAILED


@subroutine
def _pack_scalar(step: int, a: int, b: int, value: int, content: Text, out: Text, end: int) -> int:
    if step == _LONG:
        return messagepack.write_integer(out, end, value)
    if step == _TIME and -(2**53) // a < value < 2**53 // a:
        return messagepack.write_timestamp(out, end, a * value)
    if step == _BOOLEAN and content[0] < 2:
        out[end] = messagepack.TRUE if content[0] else messagepack.FALSE
        return end + 1
    if step == _REAL:
        for i in range(a):
            value |= int(np.int64(content[i])) << 8 * i
        if a == 4:
            return messagepack.write_real(out, end, float(np.int32(value).view(np.float32)))
        return messagepack.write_real(out, end, np.int64(value).view(np.float64))
    if step == _BYTES:
        return messagepack.write_binary(out, end, content)
    if (step == _STRING and messagepack.is_utf8(content)) or (step == _UUID and _is_uuid(content)):
        return messagepack.write_string(out, end, content)
    if step == _DECIMAL and 0 < len(content) < 8:
        value = -1 if content[0] > 127 else 0
        for byte in content:
            value = value << 8 | byte
        if abs(value) < a and value % b:
            return messagepack.write_real(out, end, value / b)
        if abs(value) < a:
            return messagepack.write_integer(out, end, value // b)
    return _FAILED


@shared_subroutine
def _long(record: Text, at: int) -> tuple[int, int]:
    """Where it ends, which is past the record if it is cut off or takes over nine bytes."""
    bits = 0
    for i in range(min(9, len(record) - at)):
        byte = int(np.int64(record[at + i]))
        bits |= (byte & 127) << 7 * i
        if byte < 128:
            return at + i + 1, bits >> 1 ^ -(bits & 1)
    return len(record) + 1, 0


@subroutine
def _is_uuid(text: Text) -> bool:
    """In the spelling that Python gives it."""
    same = 0
    while same < min(len(text), len(_UUID_SHAPE)) and _SHAPES[text[same]] == _UUID_SHAPE[same]:
        same += 1
    return same == len(text) == len(_UUID_SHAPE)
