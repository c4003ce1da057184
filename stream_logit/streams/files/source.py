"""A file or standard input as a source. A thread reads ahead while the model learns."""

import contextlib
import itertools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.chunks import FormatReader
from stream_logit.streams.files.formats import STANDARD_STREAM, Format, format_of
from stream_logit.streams.files.inputs import FileInput, Input, PipeInput
from stream_logit.streams.files.label_order import LabelOrder
from stream_logit.streams.files.parquet import ParquetReader
from stream_logit.streams.files.read_ahead import ReadAhead
from stream_logit.streams.files.text import TextReader
from stream_logit.streams.options import SourceOptions


class FileSource:
    skipped = 0

    def __init__(
        self, address: str, decoder: EventDecoder, resume: State | None, options: SourceOptions
    ) -> None:
        path = Path(address)
        is_pipe = address == STANDARD_STREAM or path.is_fifo() or path.is_char_device()
        is_parquet = format_of(path) is Format.PARQUET
        self._kind = "pipe" if is_pipe else "Parquet file" if is_parquet else "text file"
        if resume and resume["kind"] != self._kind:
            raise StateError(
                f"this state has read a {resume['kind']}, and {address} is a {self._kind}; "
                "use another --state folder"
            )
        self.decoder, self.schema = decoder, decoder.schema
        self._path, self._options = path, options
        self.finished = False
        self._name = "stdin" if address == STANDARD_STREAM else path.name
        self._fraction_done = None if is_pipe else 0.0
        self._label_order = LabelOrder()
        with contextlib.ExitStack() as on_failure:
            try:
                reader = self._open(decoder, resume, on_failure)
            except OSError as error:
                raise StreamLogitError(f"cannot read {address}: {error.strerror}") from None
            self._state = reader.state()
            chunks = reader.chunks()
            # Read the first chunk now, so that a bad header fails at once.
            self._first = None if is_pipe else next(filter(None, chunks), None)
            self._close_reader = on_failure.pop_all().close
        self._ahead = ReadAhead(itertools.chain([self._first], chunks))

    def look_ahead(self) -> Iterator[EventBatch]:
        """The batches that `poll` is about to return. A pipe has none to show."""
        if not (first := self._first):
            return
        yield first.batch
        with contextlib.ExitStack() as opened:
            reader = self._open(self.decoder.fork(first.schema), first.state, opened)
            yield from (chunk.batch for chunk in reader.chunks() if chunk)

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        if self.finished:
            return None
        if not (chunk := self._ahead.next(seconds)):
            if self._ahead.has_ended:
                self.finished, self._fraction_done = True, 1.0
                self._label_order.finish()
            return None
        batch, self._state, self.schema, self._fraction_done = chunk
        self._first = None
        self._label_order.add(batch)
        return batch

    def state(self) -> State:
        return {"kind": self._kind, **self._state}

    def positions(self) -> dict[str, int]:
        return {
            self._name: self._state["line"] if "line" in self._state else self._state["row"] + 1
        }

    def lag(self) -> dict[str, int]:
        return {}

    def backlog(self) -> float:
        return 0 if self.finished or self._kind == "pipe" else math.inf

    def fraction_done(self) -> float | None:
        return self._fraction_done

    def problem(self) -> str | None:
        return None

    def close(self) -> None:
        self._ahead.close()
        self._close_reader()

    def _open(
        self, decoder: EventDecoder, resume: State | None, on_failure: contextlib.ExitStack
    ) -> FormatReader:
        path, encoding = self._path, self._options.encoding
        if self._kind == "Parquet file":
            reader = ParquetReader(path, decoder, resume, self._options.batch_bytes)
            on_failure.callback(reader.close)
            return reader
        source: Input
        if str(path) == STANDARD_STREAM:
            source = PipeInput("stdin", os.dup(sys.stdin.fileno()), encoding)
        elif self._kind == "pipe":
            source = PipeInput(path.name, os.open(path, os.O_RDONLY), encoding)
        else:
            source = FileInput(path, encoding)
        on_failure.callback(source.close)
        return TextReader(source, decoder, resume, self._options)
