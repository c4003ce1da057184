"""A batch in the making, whose rows may still turn out to be bad."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.features.batch_reading import Reading
from stream_logit.features.packed import PackedEvents
from stream_logit.streams.contract import (
    MAX_ID_BYTES,
    MAX_RECORD_BYTES,
    EventBatch,
    OddValue,
    Reason,
    Reject,
)

TOO_LARGE = f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB"
NOT_UTF8 = "the record is not UTF-8"


class BadRecordError(ValueError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class BatchBuilder(Reading):
    def __init__(self, partition: str, offsets: Sequence[int] | NDArray[np.int64]) -> None:
        super().__init__(len(offsets))
        self._partition = partition
        self._offsets = np.asarray(offsets, np.int64)
        self.ids: pl.Series | None = None
        self.kept: pl.DataFrame | None = None
        self.keys: Sequence[bytes | None] = ()
        self._weights: NDArray[np.float64] | None = None
        self._baselines: NDArray[np.float64] | None = None

    def reject(self, rows: Iterable[int], reason: str, detail: str) -> None:
        for row in rows:
            self.refuse(reason, "", int(row), detail)

    def read_each(
        self, read: Callable[[Any], Any], values: list[Any], reason: Reason, name: str
    ) -> list[Any]:
        """Read one field of every row. A value that fails gives None and rejects its row."""
        results = []
        for row, value in enumerate(values):
            try:
                results.append(read(value))
            except ValueError as error:
                results.append(None)
                self.refuse(reason, name, row, error)
        return results

    def set_weights(self, weights: NDArray[np.float64]) -> None:
        negative = np.flatnonzero(weights < 0)
        self.reject(negative, Reason.BAD_WEIGHT, "a weight cannot be negative")
        self._weights = np.where(np.isnan(weights), 1.0, weights)

    def set_baselines(self, name: str, probabilities: NDArray[np.float64]) -> None:
        is_odd = (probabilities < 0) | (probabilities > 1)
        for row in np.flatnonzero(is_odd).tolist():
            self.odd(name, row, f"{probabilities[row]:g} is not a probability from 0 to 1")
        self._baselines = np.where(is_odd, np.nan, probabilities)

    def finish(
        self,
        events: PackedEvents | list[dict[str, Any]] | pl.DataFrame,
        labels: NDArray[np.float64] | list[str | None],
        record_of: Callable[[int], bytes],
    ) -> EventBatch:
        if self.ids is not None:
            too_long = np.flatnonzero(self.ids.str.len_bytes().to_numpy() > MAX_ID_BYTES)
            self.reject(too_long, Reason.BAD_ID, f"the id is longer than {MAX_ID_BYTES >> 10} KiB")
        columns = [self._offsets, events, labels, self.ids, self._weights, self.times]
        columns += [self._baselines, self.kept]
        good = np.ones(self.size, np.bool_)
        good[list(self.errors)] = False
        kept: list[Any] = [_keep(column, good) for column in columns] if self.errors else columns
        batch = EventBatch(self._partition, *kept)
        batch.rejects = [
            Reject(self._partition, int(self._offsets[row]), str(reason), detail, record_of(row))
            for row, (reason, detail) in sorted(self.errors.items())
        ]
        batch.odd_values = [
            OddValue(self._partition, int(self._offsets[row]), name, detail)
            for row, name, detail in sorted(self.odd_values)
            if good[row]
        ]
        return batch


def _keep(column: Any, good: NDArray[np.bool_]) -> Any:
    if isinstance(column, pl.DataFrame | pl.Series):
        return column.filter(pl.Series(good))
    if isinstance(column, list):
        return list(compress(column, good))
    return None if column is None else column[good]
