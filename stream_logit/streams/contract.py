"""What the service asks of a source or a sink, whether it is a file or a topic."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.features.events import EventReader
from stream_logit.features.frames import Table
from stream_logit.features.packed import PackedEvents
from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State

MAX_RECORD_BYTES = 1 << 20
MAX_ID_BYTES = 8 << 10
MAX_CLASS_LENGTH = 256
"""Ids and classes are repeated in scores, which must fit in a message."""

POLL_SECONDS = 0.1
"""How long a source waits for records before it gives way."""


class Reason(StrEnum):
    """Why a source rejects a record."""

    MALFORMED = "malformed"
    NOT_UTF8 = "not_utf8"
    NOT_AN_OBJECT = "not_an_object"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    BAD_VALUE = "bad_value"
    BAD_LABEL = "bad_label"
    BAD_ID = "bad_id"
    BAD_WEIGHT = "bad_weight"
    BAD_TIME = "bad_time"


DELETE = "delete"
"""In place of a reason: the record says that a row is gone. It is counted, and no dead letter."""


@dataclass(frozen=True)
class Reject:
    """A record that could not become an event."""

    partition: str
    offset: int
    reason: str
    """One of a few fixed words, fit for a metric's label."""
    detail: str
    record: bytes


@dataclass(frozen=True)
class OddValue:
    """A value that does not fit its field, and was read as missing."""

    partition: str
    offset: int
    field: str
    detail: str


@dataclass
class EventBatch:
    """Events in the order of reading. Every sequence has one entry per event."""

    partition: str | list[str]
    """`topic/3`, or a file's name: one for all events, or one for each."""
    offsets: NDArray[np.int64]
    """Kafka offsets, or line numbers."""
    events: PackedEvents | list[dict[str, Any]] | pl.DataFrame
    """Features only."""
    labels: NDArray[np.float64] | list[str | None]
    """Binary: 1, 0, or NaN for none. Multiclass: the class as text, or None."""
    ids: pl.Series | None = None
    """As text, null where an event has none."""
    weights: NDArray[np.float64] | None = None
    times: NDArray[np.float64] | None = None
    """Unix seconds from the time field; NaN where a record has none."""
    baselines: NDArray[np.float64] | None = None
    """Another model's probabilities; NaN where an event has none."""
    kept: pl.DataFrame | None = None
    """The fields to copy to the scores, as `kept.py` holds them."""
    rejects: list[Reject] = field(default_factory=list)
    odd_values: list[OddValue] = field(default_factory=list)
    table: Table | None = None
    """A frame of `events` as a learner takes it, made by the thread that reads ahead."""

    @classmethod
    def empty(cls) -> EventBatch:
        return cls("", np.empty(0, np.int64), [], np.empty(0))

    def partition_of(self, place: int) -> str:
        return self.partition if isinstance(self.partition, str) else self.partition[place]

    def partitions(self) -> list[str]:
        is_one = isinstance(self.partition, str)
        return [str(self.partition)] * len(self.offsets) if is_one else list(self.partition)

    def select(self, places: NDArray[np.intp]) -> EventBatch:
        """Some of the events, and all of the rejects and odd values."""

        def pick(values: Any) -> Any:
            if isinstance(values, list):
                return [values[place] for place in places.tolist()]
            is_void = values is None or (isinstance(values, pl.DataFrame) and not values.width)
            return values if is_void or isinstance(values, str) else values[places]

        whole: dict[str, Any] = {"rejects": self.rejects, "odd_values": self.odd_values}
        whole["table"] = None
        parts = {name: pick(part) for name, part in vars(self).items() if name not in whole}
        return EventBatch(**parts | whole)


class Source(Protocol):
    @property
    def decoder(self) -> EventReader:
        """It may be ahead of the last batch returned."""

    @property
    def schema(self) -> Schema:
        """With the types that the batches so far have shown."""

    @property
    def skipped(self) -> int:
        """Offsets passed over by `skip_gaps`, over the life of the state."""

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        """The next records, or None after this long without any."""

    @property
    def finished(self) -> bool:
        """Whether the end of a file was returned, or that of a topic read with `exit_at_end`."""

    def state(self) -> State:
        """What a new source needs to go on after the last batch returned."""

    def positions(self) -> dict[str, int]:
        """For people: the offset that each partition or file goes on from."""

    def lag(self) -> dict[str, int]:
        """Records not yet returned, by partition, where known. Any thread may call it."""

    def backlog(self) -> float:
        """How many records could be read without waiting for a writer. A file's are countless."""

    def fraction_done(self) -> float | None:
        """For a progress display; None where there is no known end."""

    def problem(self) -> str | None:
        """Why the source cannot be read just now, such as a broker outage."""

    def close(self) -> None: ...


class Sink(Protocol):
    max_row_bytes: int

    def write(self, records: pl.DataFrame) -> list[int]:
        """Send one record per row, and return the places of any that are too large to send.

        It blocks rather than buffer without bound.
        """

    def commit(self) -> State:
        """Make all that was written durable, or raise. A new sink goes on from the result."""

    def release(self) -> None:
        """A checkpoint covers all that was written, and no more will be."""

    def close(self) -> None: ...
