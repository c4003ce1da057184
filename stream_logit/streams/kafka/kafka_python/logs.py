"""Silences kafka-python's log, but hears why it cannot connect: it says so nowhere else."""

import contextlib
import logging
from collections.abc import Iterator

from kafka import errors


class _Listener(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.causes: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection"):
            self.causes.extend(arg for arg in record.args or () if isinstance(arg, BaseException))


@contextlib.contextmanager
def connection_failures() -> Iterator[list[BaseException]]:
    logger, listener = logging.getLogger("kafka"), _Listener()
    logger.propagate = False
    logger.setLevel(logging.WARNING)  # Below this it logs its settings, password and all.
    logger.addHandler(listener)
    try:
        yield listener.causes
    finally:
        logger.removeHandler(listener)


def most_telling(causes: list[BaseException]) -> BaseException:
    """Attempts fail differently: a refused password may show as no more than a disconnection."""
    timeouts = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
    return min(causes, key=lambda cause: (isinstance(cause, timeouts), "disconnect" in str(cause)))
