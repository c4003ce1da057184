"""What the reader of one file format gives to the source that runs it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import EventBatch


class Chunk(NamedTuple):
    batch: EventBatch
    state: State
    """Where to go on after this batch."""
    schema: Schema
    fraction_done: float | None


class FormatReader(Protocol):
    def chunks(self) -> Iterator[Chunk | None]:
        """Ends with the file. It yields None rather than wait long."""

    def state(self) -> State: ...

    def close(self) -> None: ...
