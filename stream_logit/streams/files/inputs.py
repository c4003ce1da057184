"""The text of a file or a pipe as UTF-8, with a buffer of those not yet consumed."""

import codecs
import gzip
import os
import select
import time
import zlib
from abc import ABC, abstractmethod
from pathlib import Path

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.files.formats import is_gzipped

_GATHER_SECONDS = 0.01


class Input(ABC):
    def __init__(self, name: str, encoding: str | None) -> None:
        self.name = name
        self.has_cr_endings = False
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self.buffer = b""
        self.at_end = False
        self.position = 0
        self.checksum = 0
        """Covers all the bytes consumed, so that a change to any of them is noticed."""

    @abstractmethod
    def fill(self, size: int) -> None:
        """Add up to `size` bytes to the buffer. A quiet pipe adds none."""

    @abstractmethod
    def close(self) -> None: ...

    def fraction_done(self) -> float | None:
        return None

    def consume(self, size: int) -> None:
        self.checksum = zlib.crc32(memoryview(self.buffer)[:size], self.checksum)
        self.position += size
        self.buffer = self.buffer[size:]

    def take_cr_for_endings(self) -> None:
        self.has_cr_endings, self.buffer = True, self.buffer.replace(b"\r", b"\n")

    def _append(self, data: bytes) -> None:
        try:
            data = self._decoder.decode(data, self.at_end).encode() if self._decoder else data
        except UnicodeError as error:
            raise StreamLogitError(f"{self.name} does not fit its --encoding: {error}") from None
        self.buffer += data.replace(b"\r", b"\n") if self.has_cr_endings else data


class FileInput(Input):
    def __init__(self, path: Path, encoding: str | None) -> None:
        super().__init__(path.name, encoding)
        self._path = path
        self._file = path.open("rb")
        self._content = gzip.GzipFile(fileobj=self._file) if is_gzipped(path) else self._file

    def fill(self, size: int) -> None:
        try:
            data = self._content.read(size)
        except (OSError, EOFError, zlib.error) as error:
            raise StreamLogitError(f"{self._path} is damaged or cut short: {error}") from None
        self.at_end = len(data) < size
        self._append(data)

    def seek(self, position: int) -> None:
        """Consume the first `position` bytes, or as many as there are."""
        self._content.seek(0)
        self.buffer, self.at_end, self.position, self.checksum = b"", False, 0, 0
        if self._decoder:
            self._decoder.reset()
        while self.position < position and not self.at_end:
            self.fill(min(position - self.position, 1 << 22))
            self.consume(min(len(self.buffer), position - self.position))

    def fraction_done(self) -> float | None:
        return min(1.0, self._file.tell() / max(1, os.fstat(self._file.fileno()).st_size))

    def close(self) -> None:
        self._content.close()
        self._file.close()


class PipeInput(Input):
    """Takes ownership of the descriptor."""

    def __init__(self, name: str, descriptor: int, encoding: str | None) -> None:
        super().__init__(name, encoding)
        self._descriptor = descriptor

    def fill(self, size: int) -> None:
        parts, wait = [b""], POLL_SECONDS
        deadline = None
        while size > 0 and wait > 0 and select.select([self._descriptor], [], [], wait)[0]:
            parts.append(os.read(self._descriptor, min(size, 1 << 20)))
            if not parts[-1]:
                self.at_end = True
                break
            size -= len(parts[-1])
            deadline = deadline or time.monotonic() + _GATHER_SECONDS
            wait = deadline - time.monotonic()
        self._append(b"".join(parts))

    def close(self) -> None:
        os.close(self._descriptor)


def replaced(path: object) -> StateError:
    return StateError(
        f"{path} is not the file that this state has read: it was replaced or edited, or has "
        "another --encoding. Restore the file, or start afresh with another --state folder"
    )
