"""A batch in the making, whose rows may still turn out to be bad."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.streams.contract import MAX_ID_BYTES, MAX_RECORD_BYTES, EventBatch, Reason, Reject

TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"
NOT_UTF8 = "the record is not UTF-8"

_LARGEST_SECONDS = 1e11  # The year 5138. As milliseconds, it is 1973.


class BadRecordError(ValueError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class BatchBuilder:
    def __init__(self, partition: str, offsets: Sequence[int] | NDArray[np.int64]) -> None:
        self._partition = partition
        self._offsets = np.asarray(offsets, np.int64)
        self._faults: dict[int, tuple[Reason, str]] = {}
        self.ids: pl.Series | None = None
        self._weights: NDArray[np.float64] | None = None
        self._times: NDArray[np.float64] | None = None

    def reject(self, rows: Iterable[int], reason: Reason, detail: str) -> None:
        """The first fault found in a row is the one reported."""
        for row in rows:
            self._faults.setdefault(int(row), (reason, detail))

    def read_each(
        self,
        read: Callable[[Any], Any],
        cells: Iterable[tuple[int, Any]],
        reason: Reason,
        name: str,
    ) -> list[Any]:
        """Read (row, value) pairs of one field. One that fails gives None and rejects its row."""
        results = []
        for row, value in cells:
            try:
                results.append(read(value))
            except (ValueError, OverflowError) as error:
                results.append(None)
                self.reject([row], reason, about(name, error))
        return results

    def set_weights(self, weights: NDArray[np.float64]) -> None:
        negative = np.flatnonzero(weights < 0)
        self.reject(negative, Reason.BAD_WEIGHT, "a weight cannot be negative")
        self._weights = np.where(np.isnan(weights), 1.0, weights)

    def set_times(self, times: NDArray[np.float64]) -> None:
        """The magnitude tells seconds from milliseconds, microseconds and nanoseconds."""
        units = np.array([1, 1e3, 1e6, 1e9])
        unit = np.searchsorted(units[:-1] * _LARGEST_SECONDS, np.abs(times), side="right")
        self._times = times / units[unit]
        beyond = np.flatnonzero(np.abs(self._times) >= _LARGEST_SECONDS)
        self.reject(beyond, Reason.BAD_TIME, "the time is too large to be a Unix time")

    def finish(
        self,
        events: list[dict[str, Any]] | pl.DataFrame,
        labels: NDArray[np.float64] | list[str | None],
        record_of: Callable[[int], bytes],
    ) -> EventBatch:
        if self.ids is not None:
            too_long = (self.ids.str.len_bytes() > MAX_ID_BYTES).arg_true()
            self.reject(too_long, Reason.BAD_ID, f"the id is longer than {MAX_ID_BYTES >> 10} KiB")
        columns = [self._offsets, events, labels, self.ids, self._weights, self._times]
        rejects = [
            Reject(self._partition, int(self._offsets[row]), reason.value, detail, record_of(row))
            for row, (reason, detail) in sorted(self._faults.items())
        ]
        good = np.ones(len(self._offsets), np.bool_)
        good[list(self._faults)] = False
        kept: list[Any] = [_keep(column, good) for column in columns] if rejects else columns
        batch = EventBatch(self._partition, *kept)
        batch.rejects = rejects
        return batch


def about(name: str, problem: object) -> str:
    return f"field {name[:80]!r}: {problem}"


def _keep(column: Any, good: NDArray[np.bool_]) -> Any:
    if isinstance(column, pl.DataFrame | pl.Series):
        return column.filter(pl.Series(good))
    if isinstance(column, list):
        return list(compress(column, good))
    return None if column is None else column[good]
