"""SIGINT and SIGTERM. A thread answers them, as the main one may be deep in a library."""

import logging
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STOP_SECONDS = 20.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = logging.getLogger(__name__)


class StopRequest(threading.Event):
    """Set by the first signal. Until `start_work`, nothing is unsaved and that ends the process."""

    def __init__(self) -> None:
        super().__init__()
        self.is_working = False
        self.before_early_exit: Callable[[], None] = lambda: None

    def start_work(self) -> None:
        self.is_working = True
        for number in _SIGNALS:  # Importing Polars has put a handler of its own in front.
            signal.signal(number, _leave_to_thread)


@contextmanager
def stop_request() -> Iterator[StopRequest]:
    """The first signal lets the batch in hand finish, for up to STOP_SECONDS. A second does not."""
    stop, (reader, writer) = StopRequest(), os.pipe()
    os.set_blocking(writer, False)
    threading.Thread(target=_answer, args=[reader, stop], name="signals", daemon=True).start()
    with ExitStack() as undo:
        undo.callback(os.close, writer)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
        for number in _SIGNALS:
            undo.callback(signal.signal, number, signal.signal(number, _leave_to_thread))
        yield stop


def _leave_to_thread(*_: object) -> None:
    """Python writes a signal to the pipe only if it has a handler, and process 1 needs one too."""


def _answer(reader: int, stop: StopRequest) -> None:
    with open(reader, "rb", buffering=0) as pipe:
        while (received := pipe.read(1)) and received[0] not in _SIGNALS:
            pass
        if not received:
            return
        stop.set()
        if not stop.is_working:
            log.info("stopped while starting")
            stop.before_early_exit()
            os._exit(0)
        if not select.select([pipe], [], [], STOP_SECONDS)[0]:
            log.error("could not finish in %d seconds; the last commit stands", STOP_SECONDS)
            os._exit(1)
        if received := pipe.read(1):
            os._exit(128 + received[0])
