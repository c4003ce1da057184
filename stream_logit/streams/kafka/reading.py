"""Reading partitions up to their present end."""

import time
from collections.abc import Iterator

from stream_logit.streams.contract import POLL_SECONDS
from stream_logit.streams.kafka.protocols import (
    TRANSACTION_SECONDS,
    Admin,
    Consumer,
    Fetched,
    KafkaError,
    Partition,
)

PATIENCE_SECONDS = 3 * TRANSACTION_SECONDS
"""Long enough for Kafka to abort a transaction that a dead worker left open."""


def read_up_to(admin: Admin, consumer: Consumer, starts: dict[Partition, int]) -> Iterator[Fetched]:
    """It waits for open transactions, as one may be committed already without its marker yet."""
    ends = admin.offsets(starts, end=True, committed=False)
    consumer.assign(starts)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while any((starts | consumer.positions())[part] < end for part, end in ends.items()):
        if fetched := consumer.poll(POLL_SECONDS):
            yield from fetched
            deadline = time.monotonic() + PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            raise KafkaError(f"Kafka does not deliver {', '.join(map(str, starts))}")
