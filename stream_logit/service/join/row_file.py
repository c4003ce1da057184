"""The ids and events of the entries, in a file, so that memory does not depend on their size."""

import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.errors import StreamLogitError
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel
from stream_logit.native.files import read_at
from stream_logit.service.join import pages
from stream_logit.streams.blobs import Blobs, Bytes, Places

_WIDEST_GAP, _RUN_BYTES = 2048, 128 << 10
"""Rows that are no more bytes apart are read by one call, which takes up to so many."""
_RECENT_BYTES = 32 << 20


class RowFile:
    """It has no name, and is gone when the process is. What must last is in the journal."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.size = folder, 0
        self._recent, self._recent_from = np.empty(0, np.uint8), 0
        """A ring with a copy of what was written from that place on."""
        try:
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error.strerror) from None
        weakref.finalize(self, self._file.close)

    def keep_recent(self) -> None:
        """Spend some memory to spare a call of the system for each row that is read soon."""
        if not len(self._recent):
            self._recent, self._recent_from = pages.zeros(_RECENT_BYTES, np.uint8), self.size

    def append(self, rows: Blobs) -> Places:
        """Write rows that lie end to end, and return where they start."""
        start, rest = self.size, rows.data
        try:
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        except OSError as error:
            raise self._failure(error.strerror) from None
        self.size += len(rows.data)
        if len(self._recent):
            tail = rows.data[-len(self._recent) :]
            at = (self.size - len(tail)) % len(self._recent)
            first, wrapped = np.split(tail, [len(self._recent) - at])
            self._recent[at : at + len(first)], self._recent[: len(wrapped)] = first, wrapped
        return start + rows.starts

    def read(self, starts: NDArray[Any], sizes: NDArray[Any]) -> Blobs:
        """The rows lie end to end."""
        rows = Blobs.end_to_end(np.empty(sizes.sum(), np.uint8), sizes)
        spare = np.empty(sizes.max(initial=_RUN_BYTES), np.uint8)
        places = starts % max(len(self._recent), 1)
        is_recent = starts >= max(self._recent_from, self.size - len(self._recent))
        is_recent &= places + sizes <= len(self._recent)
        recent = Blobs(self._recent, places, rows.sizes).select(is_recent)
        recent.copy_to(rows.data, rows.starts[is_recent])
        others = np.flatnonzero(~is_recent)
        order = others[np.argsort(starts[others])]
        if not _read(self._file.fileno(), starts.astype(np.int64), order, spare, rows):
            raise self._failure("they cannot be read back")
        return rows

    def _failure(self, cause: str | None) -> StreamLogitError:
        where = self.folder or "the temporary folder (TMPDIR)"
        return StreamLogitError(f"cannot keep waiting events in {where}: {cause}")


@batch_kernel
def _read(descriptor: int, starts: Places, order: Places, spare: Bytes, rows: Blobs) -> bool:
    first = 0
    while first < len(order):
        start = end = starts[order[first]]
        stop = first
        while stop < len(order) and starts[order[stop]] <= end + _WIDEST_GAP:
            row_end = starts[order[stop]] + rows.sizes[order[stop]]
            if row_end > start + len(spare):
                break
            end, stop = max(end, row_end), stop + 1
        if not read_at(descriptor, start, spare[: end - start]):
            return False
        for i in order[first:stop]:
            strings.copy(spare[starts[i] - start :][: rows.sizes[i]], rows.data, rows.starts[i])
        first = stop
    return True
