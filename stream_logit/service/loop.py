"""The one loop behind files, pipes, topics and groups."""

import gc
import sys
import threading
from collections.abc import Callable

from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.persistence.archive import State
from stream_logit.service.pacer import Pacer
from stream_logit.service.published import PublishedState
from stream_logit.service.worker import Worker

REPORT_SECONDS = 0.5

Display = Callable[[Snapshot, float | None], None]
"""Gets each snapshot, and how much of the source is read."""


def run(
    worker: Worker, stop: threading.Event, published: PublishedState | None, display: Display | None
) -> State:
    """Work until the source ends or `stop` is set. Return the closing summary.

    A failure leaves the last commit as it is, and the next run goes on from there.
    """
    reports = Pacer(REPORT_SECONDS, share=0.05 if published or display else 0.01)
    _tune_interpreter()
    while not (stop.is_set() or worker.finished):
        if reports.is_due:
            with reports.doing():
                _report(worker, published, display)
        worker.work()
        worker.diagnostics.review()
        worker.checkpoint_if_due()
        if published:
            published.heartbeat()
    worker.stop()
    return worker.summary()


def _tune_interpreter() -> None:
    # By default a thread that is back from a kernel or a socket waits 5 ms for its turn.
    sys.setswitchinterval(0.0002)
    gc.freeze()  # The collector need not scan what has been imported.
    # Once it has freed a block this large, glibc reuses smaller ones instead of mapping each anew.
    bytes(24 << 20)


def _report(worker: Worker, published: PublishedState | None, display: Display | None) -> None:
    snapshot = worker.snapshot()
    if published:
        published.publish(snapshot, worker.model)
    if display:
        display(snapshot, worker.intake.source.fraction_done())
