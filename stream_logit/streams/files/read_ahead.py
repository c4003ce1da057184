"""A thread that reads and decodes while the model learns."""

import contextlib
import queue
import threading
from collections.abc import Iterator

from stream_logit.streams.contract import POLL_SECONDS


class ReadAhead[Item]:
    """Each item must carry the position after it, as the reader's own is further on."""

    def __init__(self, items: Iterator[Item | None]) -> None:
        """`items` yields None rather than wait long."""
        self.has_ended = False
        self._ready: queue.Queue[Item | BaseException | None] = queue.Queue(maxsize=1)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, args=[items], name="read", daemon=True)
        self._thread.start()

    def next(self, seconds: float) -> Item | None:
        """None at the end, or after this long. An error comes after all that was read before it."""
        try:
            item = self._ready.get(timeout=seconds)
        except queue.Empty:
            return None
        if isinstance(item, BaseException):
            self._ready.put(item)
            raise item
        self.has_ended = item is None
        return item

    def close(self) -> None:
        self._closing.set()
        with contextlib.suppress(queue.Empty):
            self._ready.get_nowait()
        self._thread.join()

    def _read(self, items: Iterator[Item | None]) -> None:
        try:
            for item in items:
                if item is not None:
                    self._hand_over(item)
                if self._closing.is_set():
                    return
            self._hand_over(None)
        except BaseException as error:  # A panic in Polars is no Exception.
            self._hand_over(error)

    def _hand_over(self, item: Item | BaseException | None) -> None:
        while not self._closing.is_set():
            with contextlib.suppress(queue.Full):
                return self._ready.put(item, timeout=POLL_SECONDS)
        return None
