"""The feed as a `Source`. Its payments go through JSON, as a topic's would."""

import msgspec

from stream_logit.demo.feed import Feed
from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.decoding.events import EventDecoder

NAME = "simulated payments"


class SimulatedSource:
    skipped = 0

    def __init__(self, feed: Feed) -> None:
        self.decoder = EventDecoder(Schema())
        self._feed = feed

    @property
    def schema(self) -> Schema:
        return self.decoder.schema

    @property
    def finished(self) -> bool:
        return self._feed.finished

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        first = self._feed.taken
        records = list(map(msgspec.json.encode, self._feed.take()))
        offsets = range(first, self._feed.taken)
        return self.decoder.decode(NAME, offsets, records) if records else None

    def state(self) -> State:
        return {}

    def positions(self) -> dict[str, int]:
        return {NAME: self._feed.taken}

    def lag(self) -> dict[str, int]:
        return {NAME: self._feed.backlog}

    def backlog(self) -> float:
        return self._feed.backlog

    def fraction_done(self) -> float | None:
        return self._feed.fraction_done()

    def problem(self) -> str | None:
        return None

    def close(self) -> None:
        """It holds nothing open."""
