"""The ids and events of the entries, in a file, so that memory does not depend on their size."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.errors import StreamLogitError
from stream_logit.service.join.blobs import Blobs, Places

_WIDEST_GAP = 1024
"""Rows that are no more bytes apart are read by one call."""


class RowFile:
    """It has no name, and is gone when the process is. What must last is in the journal."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.size = folder, 0
        with self._explaining():
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: Blobs) -> Places:
        """Write rows that lie end to end, and return where they start."""
        start, rest = self.size, rows.data
        with self._explaining():
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        self.size += len(rows.data)
        return start + rows.starts

    def read(self, starts: NDArray[Any], sizes: NDArray[Any]) -> Blobs:
        order = np.argsort(starts)
        firsts, ends = starts[order], (starts + sizes)[order]
        ends = np.maximum.accumulate(ends)
        is_new_run = firsts - np.append(-2 * _WIDEST_GAP, ends[:-1]) > _WIDEST_GAP
        offsets = firsts[is_new_run]
        lengths = ends[np.roll(is_new_run, -1)] - offsets
        with self._explaining():
            pieces = map(os.pread, repeat(self._file.fileno()), lengths.tolist(), offsets.tolist())
            runs = Blobs.end_to_end(bytearray().join(pieces), lengths)
        places = np.empty(len(starts), np.int64)
        places[order] = firsts + (runs.starts - offsets)[np.cumsum(is_new_run) - 1]
        return Blobs(runs.data, places, sizes.astype(np.int64))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = self.folder or "the temporary folder (TMPDIR)"
            raise StreamLogitError(
                f"cannot keep waiting events in {where}: {error.strerror}; the last commit stands"
            ) from None
