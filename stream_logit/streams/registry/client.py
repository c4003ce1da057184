"""Fetches the schemas that records name, and parses the records by them."""

import time
from collections.abc import Iterable
from operator import itemgetter
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_logit.arrays import Mask
from stream_logit.errors import StreamLogitError
from stream_logit.features.events import AS_GIVEN, DECLARATIONS
from stream_logit.features.packed import PackedEvents
from stream_logit.streams.contract import Reason
from stream_logit.streams.decoding.batch_builder import BadRecordError
from stream_logit.streams.decoding.json_packing import pack_json
from stream_logit.streams.decoding.raw_records import (
    FRAME_BYTES,
    UNFRAMED,
    RawRecords,
    is_framed,
    schema_id,
)
from stream_logit.streams.registry import formats, protobuf
from stream_logit.streams.registry.formats import Format

_FORMATS = {"AVRO": formats.avro, "JSON": formats.json_schema, "PROTOBUF": protobuf.parser}
_SCHEMA_NOT_FOUND = 40403
_TIMEOUT_SECONDS = 3.0
_RETRY_SECONDS = 1.0
_UNKNOWN_SECONDS = 10.0
"""For how long an id that the registry lacks is not asked for again."""


class Registry:
    def __init__(self, url: str) -> None:
        """A user and password in the URL go no further than the client."""
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        settings: dict[str, Any] = {"url": self._url, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if parts.username:
            settings["basic.auth.user.info"] = unquote(f"{parts.username}:{parts.password or ''}")
        self._client = SchemaRegistryClient(settings)
        self.problem: str | None = None
        self._formats: dict[int, Format] = {}
        self._unknown: dict[int, float] = {}
        self._retry_at, self._was_ready = 0.0, True

    def prepare(self, records: Iterable[bytes | None]) -> bool:
        """Tell whether `parse` is ready for these records. If not, ask again later."""
        start = time.monotonic()
        if self._was_ready:
            self._unknown = {id: at for id, at in self._unknown.items() if at > start}
        self._was_ready = False
        frames = set(map(itemgetter(slice(FRAME_BYTES)), filter(None, records)))
        for id in set(map(schema_id, filter(is_framed, frames))) - self._formats.keys():
            if id not in self._unknown:
                if not self._retry_at <= time.monotonic() < start + _RETRY_SECONDS:
                    return False
                if not self._load(id):
                    self._retry_at = time.monotonic() + _RETRY_SECONDS
                    return False
        self._was_ready = True
        return True

    def pack(self, records: RawRecords) -> tuple[PackedEvents, Mask]:
        """Those that a kernel can read, and which of all are framed."""
        ids, parts = records.schema_ids(), [PackedEvents.joined([b""])]
        places, size = np.zeros(len(ids), np.int64), 1
        for id in np.unique(ids).tolist():
            format = self._formats.get(id)
            if pack := format.pack if format else pack_json if id == UNFRAMED else None:
                rows = np.flatnonzero(ids == id)
                parts.append(pack(records.select(rows)))
                places[rows], size = size + np.arange(len(rows)), size + len(rows)
        return PackedEvents.concatenate(parts)[places], ids != UNFRAMED

    def parse(self, record: bytes) -> Any:
        if not (format := self._formats.get(id := schema_id(record))):
            raise BadRecordError(Reason.MALFORMED, f"the schema registry has no schema {id}")
        try:
            event = format.parse(record[FRAME_BYTES:])
        except RecursionError:
            raise
        except Exception as error:  # Each library has its own for bytes that it cannot read.
            detail = f"the record does not fit its schema {id}: {error or type(error).__name__}"
            raise BadRecordError(Reason.MALFORMED, detail[:300]) from None
        if isinstance(event, dict):
            event[DECLARATIONS] = AS_GIVEN
        return event

    def _load(self, id: int) -> bool:
        try:
            schema = self._client.get_schema(id)
            form = "serialized" if schema.schema_type == "PROTOBUF" else None
            if form:  # The client keeps one form of each schema.
                self._client.clear_caches()
                schema = self._client.get_schema(id, fmt=form)
            texts = self._references(schema, form, {}) | {"": schema.schema_str or ""}
        except SchemaRegistryError as error:
            if error.http_status_code in (401, 403):
                raise StreamLogitError(
                    f"the schema registry at {self._url} refuses access; give a user and password "
                    "in STREAM_LOGIT_SCHEMA_REGISTRY, as in https://user:password@host"
                ) from None
            if error.error_code != _SCHEMA_NOT_FOUND:
                return self._note_outage(f"answers with the status {error.http_status_code}")
            self._unknown[id] = time.monotonic() + _UNKNOWN_SECONDS
        except Exception as error:  # That of the client's HTTP library, or of an answer's JSON.
            return self._note_outage(f"cannot be read ({type(error).__name__}: {error})")
        else:
            self._formats[id] = _format(id, schema.schema_type or "AVRO", texts)
        self.problem = None
        return True

    def _references(
        self, schema: Schema, form: str | None, found: dict[str, str]
    ) -> dict[str, str]:
        """The text of each schema that this one needs, by name, after those that it needs."""
        for reference in schema.references or ():
            name, subject, version = reference.name, reference.subject, reference.version
            if name and subject and version and name not in found:
                inner = self._client.get_version(subject, version, deleted=True, fmt=form).schema
                self._references(inner, form, found)[name] = inner.schema_str or ""
        return found

    def _note_outage(self, cause: str) -> bool:
        self.problem = f"the schema registry at {self._url} {cause}"
        return False


def _format(id: int, kind: str, texts: dict[str, str]) -> Format:
    try:
        return _FORMATS[kind](texts)
    except Exception as error:
        raise StreamLogitError(f"cannot use the {kind} schema {id}: {error}") from None
