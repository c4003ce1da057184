"""The messages of a worker's next transaction, and how many it may hold."""

import polars as pl

from stream_logit.persistence.archive import State
from stream_logit.streams.kafka.protocols import TRANSACTION_SECONDS, Message
from stream_logit.streams.kafka.sink import encode_rows
from stream_logit.streams.kafka.topics import OutputTopic

MOST_MESSAGES = 20_000
_FEWEST_MESSAGES = 40
_BYTES_PER_MESSAGE = 1000
_STEPS_PER_TRANSACTION = 4


class Transaction:
    """It has to end well within Kafka's timeout, so its size follows the time that others took."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._bytes, self._limit = 0, MOST_MESSAGES

    @property
    def step_size(self) -> int:
        """The most records, and the most ends of waits, in one step."""
        return self._limit // _STEPS_PER_TRANSACTION

    def is_full(self, more_messages: int) -> bool:
        is_long = len(self.messages) + more_messages >= self._limit
        return is_long or self._bytes >= self._limit * _BYTES_PER_MESSAGE

    def add(self, messages: list[Message]) -> None:
        self.messages += messages
        self._bytes += sum([len(message.value or b"") for message in messages])

    def clear(self) -> None:
        self.messages, self._bytes = [], 0

    def note_duration(self, seconds: float) -> None:
        """Call it before `clear`, whether the transaction was committed or not."""
        if seconds > TRANSACTION_SECONDS / 3:
            self._limit = max(min(self._limit, len(self.messages)) // 2, _FEWEST_MESSAGES)
        elif seconds < TRANSACTION_SECONDS / 10:
            self._limit = min(self._limit * 3 // 2, MOST_MESSAGES)


class TransactionSink:
    """A topic whose rows go out with the next transaction."""

    def __init__(self, topic: OutputTopic, transaction: Transaction) -> None:
        self.max_row_bytes = topic.room()
        self.topic, self._transaction = topic, transaction

    def write(self, records: pl.DataFrame) -> list[int]:
        messages, too_large = encode_rows(records, self.topic)
        self._transaction.add([Message(self.topic.name, key, value) for key, value in messages])
        return too_large

    def commit(self) -> State:
        return {}

    def release(self) -> None:
        """It holds no claim on its topic."""

    def close(self) -> None:
        """It holds nothing open."""
