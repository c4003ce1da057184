"""The fields that `--keep` copies from an event to its score.

A field may hold any JSON value, and another kind in each event. So its column is binary, and each
cell is the value as JSON.
"""

import io
from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from stream_logit.features.columns import Event
from stream_logit.features.schema import folded

KEY = "$key"
"""Names the key of a Kafka record, which is kept as the bytes that it is."""

_encode = msgspec.json.Encoder(enc_hook=str).encode


def kept_columns(events: list[Event], names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(name, list(map(_encode, _values_at(events, folded(name)))), pl.Binary)
        for name in names
    )


def json_lines(rows: pl.DataFrame) -> bytes:
    kept = [column for column in rows if column.dtype == pl.Binary]
    if not kept:
        rows.write_ndjson(text := io.BytesIO())
        return text.getvalue()
    own = pl.struct(pl.exclude(pl.Binary)).struct.json_encode().str.head(-1)
    names = (pl.lit(f",{_encode(column.name).decode()}:") for column in kept)
    pairs = (name + _as_json(column) for name, column in zip(names, kept, strict=True))
    lines = rows.select(pl.concat_str(own, *pairs, pl.lit("}\n")).str.join())
    return lines.item().encode()


def as_text(column: pl.Series) -> pl.Series:
    """Text without its quotes, nothing for null, and any other value as JSON."""
    cells = _as_json(column)
    is_text = cells.str.starts_with('"')
    text = cells.set(~is_text, None).str.json_decode(pl.String)
    return text.zip_with(is_text, cells.set(cells == "null", None))


def _as_json(column: pl.Series) -> pl.Series:
    if column.name != KEY:
        return column.cast(pl.String)
    keys = (None if key is None else key.decode(errors="backslashreplace") for key in column)
    return pl.Series(KEY, [_encode(key).decode() for key in keys], pl.String)


def _values_at(objects: list[Event], path: str) -> list[Any]:
    """A name may have dots of its own, as the columns of a flattened object do."""
    values: list[Any] = [None] * len(objects)
    for key in sorted(set().union(*objects)):
        name = folded(key)
        if name == path:
            found = [each.get(key) for each in objects]
        elif path.startswith(f"{name}."):
            inner = [x if isinstance(x := each.get(key), dict) else {} for each in objects]
            found = _values_at(inner, path[len(name) + 1 :])
        elif name.startswith(f"{path}."):
            part = key.split(".", path.count(".") + 1)[-1]
            found = [
                (old or {}) | {part: each[key]}
                if key in each and isinstance(old, dict | None)
                else None
                for old, each in zip(values, objects, strict=True)
            ]
        else:
            continue
        values = [old if new is None else new for old, new in zip(values, found, strict=True)]
    return values
