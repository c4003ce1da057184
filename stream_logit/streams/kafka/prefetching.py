"""Topics that a thread fetches and decodes while the model learns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from stream_logit.features.schema import Schema
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.kafka.source import Progress, TopicSource
from stream_logit.streams.read_ahead import ReadAhead


class _Polled(NamedTuple):
    batch: EventBatch | None
    progress: Progress
    schema: Schema


class PrefetchingSource(TopicSource):
    """All that it says of itself is as of the last batch returned."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._returned = self._with_progress(None)
        self._ahead: ReadAhead[_Polled] | None = None

    @property
    def schema(self) -> Schema:
        return self._returned.schema

    @property
    def progress(self) -> Progress:
        return self._returned.progress

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        self._ahead = self._ahead or ReadAhead(self._polls(self._returned.progress))
        if not (polled := self._ahead.next(seconds)):
            return None
        self._returned = polled._replace(batch=None)
        return polled.batch

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()
        super().close()

    def _polls(self, last: Progress) -> Iterator[_Polled | None]:
        """A source also moves without a batch, as when it passes transaction markers."""
        while True:
            polled = self._with_progress(super().poll())
            yield polled if polled.batch or polled.progress != last else None
            last = polled.progress

    def _with_progress(self, batch: EventBatch | None) -> _Polled:
        positions, topic_ids, skipped = super().progress
        return _Polled(
            batch, Progress(dict(positions), dict(topic_ids), skipped), self.decoder.schema
        )
