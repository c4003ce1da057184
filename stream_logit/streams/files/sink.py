"""Files and standard output as sinks. A file gets each row exactly once."""

import contextlib
import fcntl
import gzip
import logging
import os
import re
import sys
import zlib
from collections.abc import Collection
from pathlib import Path

import polars as pl

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.persistence.archive import State, sync_folder
from stream_logit.streams.contract import MAX_RECORD_BYTES, Sink
from stream_logit.streams.failure_latch import FailureLatch
from stream_logit.streams.files.claim import Claim
from stream_logit.streams.files.formats import STANDARD_STREAM, is_gzipped
from stream_logit.streams.files.writing import encoding_for

_FINGERPRINT_BYTES = 64 << 10
_SYNC_BYTES = 16 << 20

log = logging.getLogger(__name__)


def open_file_sink(address: str, resume: State | None, partitions: Collection[str]) -> Sink:
    path = Path(address)
    if address == STANDARD_STREAM or path.is_fifo() or path.is_char_device():
        return StreamSink(path)
    return FileSink(path, resume, partitions)


class StreamSink:
    """Writes straight through, to something that cannot be cut back."""

    max_row_bytes = sys.maxsize

    def __init__(self, path: Path, mode: str = "wb") -> None:
        self._path = path
        self._encoding = encoding_for(path)
        self._columns: list[str] | None = None
        self._latch = FailureLatch(f"cannot write {path}", OSError, EOFError, zlib.error)
        with self._latch.guard():
            target = os.dup(sys.stdout.fileno()) if str(path) == STANDARD_STREAM else path
            self._file = open(target, mode, buffering=0)  # noqa: SIM115

    def write(self, records: pl.DataFrame) -> list[int]:
        if records.height:
            with self._latch.guard():
                self._write(records)
        return []

    def commit(self) -> State:
        with self._latch.guard():
            return self._commit()

    def release(self) -> None:
        """A stream holds no claim."""

    def close(self) -> None:
        self._file.close()

    def _write(self, records: pl.DataFrame) -> None:
        first = self._columns is None
        self._columns = self._columns or records.columns
        if self._encoding.has_header:
            self._check_columns(self._columns, records)
        self._append(self._encoding.encode(records, first=first))

    def _commit(self) -> State:
        return {}

    def _append(self, data: bytes) -> None:
        # Each write is a gzip member of its own, so the file can be cut after any write.
        rest = memoryview(gzip.compress(data, 1, mtime=0) if is_gzipped(self._path) else data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def _check_columns(self, columns: list[str], records: pl.DataFrame) -> None:
        if columns != records.columns:
            raise StreamLogitError(
                f"{self._path} holds other columns than {', '.join(records.columns)}; "
                "move it away, or write to another file"
            )


class FileSink(StreamSink):
    """Appends, after cutting off what an earlier run of this state wrote but did not commit."""

    def __init__(self, path: Path, resume: State | None, partitions: Collection[str]) -> None:
        """`partitions` are those that the state has read."""
        super().__init__(path, "a+b")
        self._synced = 0
        self._all_uncommitted = False
        """The file was empty at the last commit. It is emptied once its rows prove to be ours."""
        try:
            self._lock()
            with self._latch.guard():
                sync_folder(path.resolve().parent)
                self._claim = Claim(path.resolve(), (resume or {}).get("claim"))
                if resume and "length" in resume:
                    self._resume(resume, partitions)
                self._claim.take()
        except BaseException:
            self.close()
            raise

    def release(self) -> None:
        self._claim.release()

    def _lock(self) -> None:
        with contextlib.suppress(OSError):  # Not every file system has locks.
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StreamLogitError(
                    f"{self._path} is already being written; give each output its own file"
                ) from None

    def _resume(self, state: State, partitions: Collection[str]) -> None:
        status = os.fstat(self._file.fileno())
        same_path = state["path"] == str(self._path.resolve())
        if state["length"] == 0:
            self._all_uncommitted = (
                same_path and state["inode"] == status.st_ino and self._owns_tail(state, partitions)
            )
        elif self._fingerprint(state["length"]) == state["fingerprint"]:
            if self._owns_tail(state, partitions):
                self._file.truncate(state["length"])
                self._columns = state["columns"]
        elif same_path and status.st_size:
            raise StateError(
                f"{self._path} is not the file that this state has written: it was replaced or "
                "edited. Restore it, move it away, or write to another file"
            )
        else:
            log.warning("earlier rows went to %s; this run adds only new ones", state["path"])

    def _owns_tail(self, state: State, partitions: Collection[str]) -> bool:
        """Whether no other writer has added to the file since the state's last commit."""
        if self._claim.is_ours or self._size() == state["length"]:
            return True
        # A state that could take no claim knows its rows by their partitions.
        is_unclaimed = state["claim"] is None and self._claim.holder is None
        if is_unclaimed and self._tail_names(state["length"], partitions):
            return True
        log.info("%s has rows of another run after this state's; they stay", self._path)
        return False

    def _tail_names(self, start: int, partitions: Collection[str]) -> bool:
        """Whether each whole row from `start` on has one of these partitions in a cell."""
        names = b"|".join(
            [*(re.escape(name.encode()) for name in partitions), rb"partition[,\t]offset"]
        )
        cell = re.compile(rb'(^|[",\t])(%s)[",\t]' % names)
        with self._path.open("rb") as file, contextlib.suppress(EOFError, gzip.BadGzipFile):
            file.seek(start)
            lines = gzip.open(file) if is_gzipped(self._path) else file  # noqa: SIM115
            return all(cell.search(line) for line in lines if line.endswith(b"\n"))
        return True

    def _write(self, records: pl.DataFrame) -> None:
        if self._columns is None and self._size():
            self._take_over(records)
        self._all_uncommitted = False
        super()._write(records)
        if self._size() > self._synced + _SYNC_BYTES:  # The model need not wait for these later.
            self._sync()

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced = self._size()

    def _take_over(self, records: pl.DataFrame) -> None:
        """Prepare to write to a file that has rows already."""
        if self._all_uncommitted and self._holds_start_of(records):
            self._file.truncate(0)
            return
        with gzip.open(self._path) if is_gzipped(self._path) else self._path.open("rb") as file:
            self._check_columns(self._encoding.columns(file.readline(MAX_RECORD_BYTES)), records)
            if self._all_uncommitted:
                self._file.truncate(0)
                return
            file.seek(file.seek(0, os.SEEK_END) - 1)
            if file.read(1) != b"\n":
                self._append(b"\n")
        self._columns = records.columns

    def _holds_start_of(self, records: pl.DataFrame) -> bool:
        """Whether a crash tore off the file's first write before one line was whole."""
        start = os.pread(self._file.fileno(), MAX_RECORD_BYTES, 0)
        if is_gzipped(self._path):
            start = zlib.decompressobj(wbits=31).decompress(start, MAX_RECORD_BYTES)
        return self._encoding.encode(records.head(1), first=True).startswith(start)

    def _commit(self) -> State:
        self._sync()
        length = 0 if self._all_uncommitted else self._size()
        return {
            "path": str(self._path.resolve()),
            "inode": os.fstat(self._file.fileno()).st_ino,
            "length": length,
            "fingerprint": self._fingerprint(length),
            "columns": self._columns,
            "claim": self._claim.token,
        }

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _fingerprint(self, length: int) -> int | None:
        """A checksum of both ends of the first `length` bytes."""
        if length > self._size():
            return None
        size, file = min(length, _FINGERPRINT_BYTES), self._file.fileno()
        return zlib.crc32(os.pread(file, size, 0) + os.pread(file, size, length - size))
