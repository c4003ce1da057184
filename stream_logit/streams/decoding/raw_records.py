"""Records as the bytes that they came in, and Confluent's framing of them."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from stream_logit.features.packed import Places

FRAME_BYTES = 5
"""A zero byte, and the id of a schema."""
UNFRAMED = -1


class RawRecords(Sequence[Any]):
    """Record i is `data[starts[i] : stops[i]]`. These are lines, which may have their endings."""

    def __init__(self, text: bytes, starts: Places, stops: Places) -> None:
        self.data, self.starts, self.stops = np.frombuffer(text, np.uint8), starts, stops
        self._text = text
        self._given: Sequence[bytes | None] | None = None

    @classmethod
    def of(cls, records: Sequence[bytes | None]) -> Self:
        """None stands for a tombstone."""
        if isinstance(records, cls):
            return records
        parts: Any = records if all(records) else [record or b"" for record in records]
        bounds = np.zeros(len(parts) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, parts), np.int64, len(parts)), out=bounds[1:])
        self = cls(b"".join(parts), bounds[:-1], bounds[1:])
        self._given = records
        return self

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        if self._given is not None:
            return self._given[row]
        return self._text[self.starts[row] : self.stops[row]].rstrip(b"\r\n")

    def select(self, rows: Places) -> RawRecords:
        return RawRecords(self._text, self.starts[rows], self.stops[rows])

    @property
    def n_bytes(self) -> int:
        return int((self.stops - self.starts).sum())

    def schema_ids(self) -> Places:
        """`schema_id` of each record that is framed."""
        ids = np.full(len(self), UNFRAMED)
        rows = np.flatnonzero(self.stops - self.starts >= FRAME_BYTES)
        frames = self.data[self.starts[rows, None] + np.arange(FRAME_BYTES)]
        ids[rows] = np.where(frames[:, 0], UNFRAMED, frames @ 256 ** np.arange(FRAME_BYTES)[::-1])
        return ids


def is_framed(record: bytes | None) -> bool:
    return record is not None and len(record) >= FRAME_BYTES and record[0] == 0


def schema_id(record: bytes) -> int:
    return int.from_bytes(record[1:FRAME_BYTES])
