"""Staying in a consumer group, on a thread that never stops polling."""

import threading
from dataclasses import dataclass
from typing import Any

from stream_logit.streams.kafka.protocols import KafkaError, Member, Partition

_POLL_SECONDS = 0.2


@dataclass(frozen=True, eq=False)
class Lease:
    """Partitions to read, and the token to commit with.

    Kafka gives their committed offsets only once no transaction of an earlier owner is pending.
    """

    offsets: dict[Partition, int | None]
    token: Any
    epoch: tuple[object, int]


class Membership:
    """Work done under one lease can commit only while that lease stands."""

    def __init__(self, member: Member) -> None:
        self.failure: str | None = None
        self._member = member
        self._lease: Lease | None = None
        self._renewals = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._stay, name="kafka-member", daemon=True)

    def join(self) -> None:
        """Until this is called, the other members keep all the partitions."""
        if self._thread.ident is None:
            self._thread.start()

    @property
    def lease(self) -> Lease | None:
        """None during a rebalance."""
        lease = self._lease
        return lease if lease and lease.epoch == self._epoch() else None

    def renew(self) -> None:
        """Ask for a new lease, with the offsets that are committed by then."""
        self._renewals += 1

    def close(self) -> None:
        self._closing.set()
        self.join()  # The thread closes the member.
        self._thread.join(3)

    def _epoch(self) -> tuple[object, int]:
        return self._member.generation, self._renewals

    def _stay(self) -> None:
        member = self._member
        while not self._closing.is_set():
            try:
                member.poll(_POLL_SECONDS)
                generation, _ = epoch = self._epoch()
                if generation and not self.lease:
                    token = member.token()
                    self._lease = Lease(member.committed(member.partitions()), token, epoch)
                self.failure = None
            except KafkaError as error:
                self.failure = str(error)
                self._closing.wait(_POLL_SECONDS)
            except Exception as error:  # The thread must outlive whatever a rebalance throws.
                self.failure = f"the Kafka client failed with {type(error).__name__}"
                self._closing.wait(_POLL_SECONDS)
        member.close()
