"""What the reader of one file format gives to the source that runs it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from stream_logit.persistence.archive import State
from stream_logit.streams.contract import Batch


class Step(NamedTuple):
    batch: Batch
    state: State
    """Where to go on after this batch."""
    fraction_done: float | None


class Reader(Protocol):
    def steps(self) -> Iterator[Step | None]:
        """Ends with the file. It yields None rather than wait long."""

    def state(self) -> State: ...

    def close(self) -> None: ...
