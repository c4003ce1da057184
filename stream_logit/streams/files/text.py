"""Reads CSV or JSON Lines from a file or a pipe."""

import codecs
import re
import time
from collections.abc import Iterator

import numpy as np

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import MAX_RECORD_BYTES, EventBatch, Reason, Reject
from stream_logit.streams.decoding.batch_builder import TOO_LARGE
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.raw_records import RawRecords
from stream_logit.streams.decoding.table_decoder import PREVIEW_ROWS
from stream_logit.streams.files import splitting
from stream_logit.streams.files.chunks import Chunk
from stream_logit.streams.files.csv_layout import Layout, find_decimal, find_layout
from stream_logit.streams.files.csv_rows import CsvRows
from stream_logit.streams.files.formats import Format, detect_format, ends_lines_with_cr, not_utf8
from stream_logit.streams.files.inputs import FileInput, Input, replaced
from stream_logit.streams.files.splitting import Records, split
from stream_logit.streams.options import SourceOptions

CSV_BYTES, CSV_ROWS = 4 << 20, 50_000
JSON_BYTES, JSON_ROWS = 3 << 20, 10_000
SAMPLE_BYTES = 1 << 20
_SAMPLE_SECONDS = 0.1
_STRAY_RECORDS = 2
"""So many records of JSON that are not UTF-8, or a hundredth, are damaged. More are encoded."""

_FLAWS = {
    splitting.WRONG_WIDTH: (Reason.MALFORMED, "the row does not have as many cells as the header"),
    splitting.BAD_QUOTES: (Reason.MALFORMED, "a quote is not closed at the end of its cell"),
    splitting.TOO_LARGE: (Reason.TOO_LARGE, TOO_LARGE),
}
_EXTENDED = (Reason.MALFORMED, "this was added to a line that an earlier run had already used")


class TextReader:
    def __init__(
        self, source: Input, decoder: EventDecoder, resume: State | None, options: SourceOptions
    ) -> None:
        self._input = source
        self._decoder = decoder
        self._options = options
        self._csv: CsvRows | None = None
        self._line = 1
        self._open_line: State | None = None
        """The last record read, if no line ending followed it: the file may still add to it."""
        if resume and isinstance(source, FileInput):
            self._resume(source, resume)
        elif resume:
            self._line = resume["line"] + bool(resume["open_line"])

    def state(self) -> State:
        return {
            "position": self._input.position,
            "checksum": self._input.checksum,
            "line": self._line,
            "open_line": self._open_line,
            "layout": dict(vars(self._csv.layout)) if self._csv else None,
            "cr_endings": self._input.has_cr_endings,
        }

    def chunks(self) -> Iterator[Chunk | None]:
        source = self._input
        preview = source.position == 0
        if preview:
            yield from self._await_sample()
            if not self._read_head():
                return
        elif self._open_line:
            yield from self._settle_open_line(self._open_line)
        while source.buffer or not source.at_end:
            records = self._next_records(preview)
            if len(records):
                yield self._decode(records, preview)
            elif len(source.buffer) > MAX_RECORD_BYTES:
                yield from self._reject_line(*_FLAWS[splitting.TOO_LARGE], used=False)
            else:
                yield None
                continue
            preview = False

    def close(self) -> None:
        self._input.close()

    def _resume(self, source: FileInput, state: State) -> None:
        source.has_cr_endings = state["cr_endings"]
        source.seek(state["position"])
        if (source.position, source.checksum) != (state["position"], state["checksum"]):
            raise replaced(source.name)
        self._line, self._open_line = state["line"], state["open_line"]
        if state["layout"]:
            self._csv = CsvRows(Layout(**state["layout"]), source.name, self._decoder)
            layout, given = self._csv.layout, self._options
            is_other = given.separator not in (None, layout.separator)
            if is_other or list(given.columns) not in ([], layout.header):
                raise StateError(
                    f"this state has read {source.name} with another --separator or --columns; "
                    "start afresh with another --state folder"
                )

    def _await_sample(self) -> Iterator[None]:
        """Buffer the start of the input. A slow pipe is not kept waiting for all of it."""
        source, deadline = self._input, None
        while len(source.buffer) < SAMPLE_BYTES and not source.at_end:
            source.fill(SAMPLE_BYTES - len(source.buffer))
            if re.match(rb"\s*(\{|\S.*[\r\n]\s*\S.*[\r\n])", source.buffer):
                deadline = deadline or time.monotonic() + _SAMPLE_SECONDS
                if time.monotonic() > deadline:
                    return
            yield None

    def _read_head(self) -> bool:
        """Consume what comes before the first record. False if there is nothing else."""
        source, given, schema = self._input, self._options, self._decoder.schema
        if source.buffer.startswith(codecs.BOM_UTF8):
            source.consume(len(codecs.BOM_UTF8))
        if ends_lines_with_cr(source.buffer):
            source.take_cr_for_endings()
        if detect_format(source.buffer, source.name) is Format.JSON_LINES:
            return True
        found = find_layout(source.buffer, source.name, schema, given.separator, given.columns)
        if not found:
            return False
        layout, lines = found
        self._csv = CsvRows(layout, source.name, self._decoder)
        *_, body = source.buffer.split(b"\n", lines)
        if source.buffer.count(b"\n") < lines:
            return False
        source.consume(len(source.buffer) - len(body))
        self._line += lines
        self._decoder.types.decimal = given.decimal or find_decimal(
            body, layout, source.name, schema
        )
        return True

    def _settle_open_line(self, line: State) -> Iterator[Chunk | None]:
        """If the last line has grown, read it again, unless it already became an event."""
        source = self._input
        source.fill(SAMPLE_BYTES)
        if not source.buffer.partition(b"\n")[0].strip():
            return
        if line["used"]:
            yield from self._reject_line(*_EXTENDED, used=True)
        elif isinstance(source, FileInput):
            source.seek(line["position"])
            self._line, self._open_line = line["line"], None

    def _next_records(self, preview: bool) -> Records:
        source, csv = self._input, self._csv
        size, limit = (CSV_BYTES, CSV_ROWS) if csv else (JSON_BYTES, JSON_ROWS)
        size = min(size, self._options.batch_bytes)
        separator, width = (csv.layout.separator, len(csv.layout.header)) if csv else (None, 1)
        if preview:
            limit = PREVIEW_ROWS
        elif len(source.buffer) < size and not source.at_end:
            source.fill(size - len(source.buffer))
        while True:
            final = source.at_end
            records = split(source.buffer, self._line, separator, width, limit=limit, final=final)
            buffered = len(source.buffer)
            if len(records) or final or buffered > MAX_RECORD_BYTES:
                return records
            source.fill(size)
            if len(source.buffer) == buffered:
                return records

    def _decode(self, records: Records, preview: bool) -> Chunk:
        source = self._input
        if self._csv:
            _require_utf8(records, source.name)
            batch = self._csv.decode(records, preview=preview)
        else:
            rows = np.flatnonzero(records.flaws == splitting.GOOD)
            raw = RawRecords(records.data, records.bounds[rows], records.bounds[rows + 1])
            batch = self._decoder.decode(source.name, records.lines[rows], raw)
            lines = [reject.offset for reject in batch.rejects if reject.reason == Reason.NOT_UTF8]
            if len(lines) > max(_STRAY_RECORDS, len(rows) // 100):
                raise StreamLogitError(not_utf8(source.name, lines[0]))
        batch.rejects += [
            Reject(source.name, int(records.lines[row]), reason.value, detail, records[row])
            for row in np.flatnonzero(records.flaws > splitting.BLANK)
            for reason, detail in [_FLAWS[records.flaws[row]]]
        ]
        batch.rejects.sort(key=lambda reject: reject.offset)
        start, end = records.bounds[-2:].tolist()
        last_line, self._line = records.lines[-2:].tolist()
        if records.data[end - 1 : end] == b"\n":
            self._open_line = None
        elif not (self._open_line and start == 0):
            used = bool(last_line in batch.offsets[-1:])
            self._open_line = {"position": source.position + start, "line": last_line, "used": used}
        source.consume(end)
        return self._step(batch)

    def _reject_line(self, reason: Reason, detail: str, *, used: bool) -> Iterator[Chunk | None]:
        """Reject the rest of the current line, without holding all of it in memory."""
        source = self._input
        batch = self._decoder.decode(source.name, [], [])
        record = source.buffer[: MAX_RECORD_BYTES + 1].partition(b"\n")[0]
        batch.rejects.append(Reject(source.name, self._line, reason.value, detail, record))
        self._open_line = {"position": source.position, "line": self._line, "used": used}
        while (end := source.buffer.find(b"\n")) < 0 and not source.at_end:
            source.consume(len(source.buffer))
            source.fill(JSON_BYTES)
            yield None
        source.consume(len(source.buffer) if end < 0 else end + 1)
        if end >= 0:
            self._line, self._open_line = self._line + 1, None
        yield self._step(batch)

    def _step(self, batch: EventBatch) -> Chunk:
        return Chunk(batch, self.state(), self._decoder.schema, self._input.fraction_done())


def _require_utf8(records: Records, name: str) -> None:
    try:
        if not records.data.isascii():
            records.data[: records.bounds[-1]].decode()
    except UnicodeDecodeError as error:
        line = records.lines[0] + records.data.count(b"\n", 0, error.start)
        raise StreamLogitError(not_utf8(name, line)) from None
