"""Why a member of a group cannot do its work."""

import time

from stream_logit.streams.kafka.hanging import HangingTransactions
from stream_logit.streams.kafka.membership import Membership
from stream_logit.streams.kafka.protocols import KafkaError

REBALANCE_SECONDS = 15.0
_TROUBLING_FAILURES = 3
"""Every rebalance makes a commit fail, so only a run of failures is news."""


class Readiness:
    def __init__(self, membership: Membership, hanging: HangingTransactions) -> None:
        self._membership, self._hanging = membership, hanging
        self._failures, self._failure = 0, ""
        self._rebalancing_since: float | None = None

    def note_failure(self, error: KafkaError) -> None:
        self._failures, self._failure = self._failures + 1, f"commits fail: {error}"

    def note_success(self) -> None:
        self._failures = 0

    def problem(self, *, has_lease: bool) -> str | None:
        """Call it regularly, from when the worker joins."""
        now = time.monotonic()
        since = self._rebalancing_since = None if has_lease else self._rebalancing_since or now
        is_overdue = since and now - since > REBALANCE_SECONDS
        return (
            self._hanging.problem()
            or (self._failure if self._failures >= _TROUBLING_FAILURES else None)
            or self._membership.failure
            or ("the group has not finished rebalancing" if is_overdue else None)
        )
