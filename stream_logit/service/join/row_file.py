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
from stream_logit.service.join.blobs import Blobs, Bytes, Places

_WIDEST_GAP, _RUN_BYTES = 2048, 128 << 10
"""Rows that are no more bytes apart are read by one call, which takes up to so many."""


class RowFile:
    """It has no name, and is gone when the process is. What must last is in the journal."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.size = folder, 0
        try:
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error.strerror) from None
        weakref.finalize(self, self._file.close)

    def append(self, rows: Blobs) -> Places:
        """Write rows that lie end to end, and return where they start."""
        start, rest = self.size, rows.data
        try:
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        except OSError as error:
            raise self._failure(error.strerror) from None
        self.size += len(rows.data)
        return start + rows.starts

    def read(self, starts: NDArray[Any], sizes: NDArray[Any]) -> Blobs:
        """The rows lie end to end."""
        rows = Blobs.end_to_end(np.empty(sizes.sum(), np.uint8), sizes)
        spare = np.empty(sizes.max(initial=_RUN_BYTES), np.uint8)
        if not _read(self._file.fileno(), starts.astype(np.int64), np.argsort(starts), spare, rows):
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
