"""Topics that a thread fetches and decodes while the model learns."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

from stream_logit.features.schema import Schema
from stream_logit.streams.contract import POLL_SECONDS, EventBatch
from stream_logit.streams.kafka.source import Progress, TopicSource

_FEWEST_TO_READ_AHEAD = 1000
"""After a smaller batch we have caught up, and a thread would only make records wait."""


class _Polled(NamedTuple):
    batch: EventBatch | None
    progress: Progress
    schema: Schema


class PrefetchingSource(TopicSource):
    """All that it says of itself is as of the last batch returned."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._returned = self._with_progress(None)
        self._thread = ThreadPoolExecutor(1, "read")
        self._next: Future[_Polled] | None = None

    @property
    def schema(self) -> Schema:
        return self._returned.schema

    @property
    def progress(self) -> Progress:
        return self._returned.progress

    def poll(self, seconds: float = POLL_SECONDS) -> EventBatch | None:
        if self._next and not wait([self._next], seconds).done:
            return None
        polled = self._next.result() if self._next else self._poll(seconds)
        self._returned, self._next = polled._replace(batch=None), None
        if polled.batch and len(polled.batch.offsets) >= _FEWEST_TO_READ_AHEAD:
            self._next = self._thread.submit(self._poll, POLL_SECONDS)
        return polled.batch

    def close(self) -> None:
        self._thread.shutdown()
        super().close()

    def _poll(self, seconds: float) -> _Polled:
        return self._with_progress(super().poll(seconds))

    def _with_progress(self, batch: EventBatch | None) -> _Polled:
        positions, topic_ids, skipped = super().progress
        return _Polled(
            batch, Progress(dict(positions), dict(topic_ids), skipped), self.decoder.schema
        )
