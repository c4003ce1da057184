"""Deadlines of our own. When a broker goes away, calls of both libraries can outlast theirs.

kafka-python's commit does, and so does librdkafka's `send_offsets_to_transaction`.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

from stream_logit.streams.kafka.protocols import TRANSACTION_SECONDS, KafkaError

_CLOSE_SECONDS = 2.0


def start(call: Callable[[], object]) -> Future[None]:
    """On a thread that does not keep the process alive, unlike an executor's."""
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            call()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name="kafka-call", daemon=True).start()
    return outcome


def await_transaction(outcome: Future[None]) -> None:
    try:
        outcome.result(TRANSACTION_SECONDS + 1)
    except TimeoutError:
        raise KafkaError("Kafka did not answer a transaction in time") from None


def close_soon(close: Callable[[], object]) -> None:
    """Closing waits for any request that hangs, so after a moment it is left to go on alone."""
    wait([start(close)], _CLOSE_SECONDS)
