"""The one loop behind files, pipes, topics and groups."""

import gc
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.persistence.archive import State
from stream_logit.service.pacer import Pacer
from stream_logit.service.published import PublishedState
from stream_logit.service.warm_up import warm_up
from stream_logit.service.worker import Worker

REPORT_SECONDS = 0.5

Display = Callable[[Snapshot, float | None], None]
"""Gets each snapshot, and how much of the source is read."""

log = logging.getLogger(__name__)


def run(
    worker: Worker, published: PublishedState | None = None, display: Display | None = None
) -> State:
    """Work until the source ends or a signal asks to stop. Return the closing summary.

    A failure leaves the last checkpoint as it is, and the next run goes on from there.
    """
    reports, problem = Pacer(REPORT_SECONDS, share=0.05), None
    with stop_request() as stop:
        warm_up(
            worker.model, explains=published is not None, merges=worker.settings.group is not None
        )
        _tune_memory()
        while not (stop.is_set() or worker.finished):
            if reports.is_due:
                with reports.doing():
                    problem = _log_change(
                        problem, _report(worker, published, display).progress.problem
                    )
            worker.work()
            worker.diagnostics.review()
            worker.checkpoint_if_due()
            if published:
                published.heartbeat()
        worker.stop()
    return worker.summary()


def _tune_memory() -> None:
    # Batches make many short-lived objects, which would have the collector scan all the rest.
    gc.freeze()
    gc.set_threshold(50_000)
    # Once it has freed a block this large, glibc reuses smaller ones instead of mapping each anew.
    bytes(24 << 20)


def _report(worker: Worker, published: PublishedState | None, display: Display | None) -> Snapshot:
    snapshot = worker.monitor.snapshot(worker.progress())
    if published:
        published.publish(snapshot, worker.model, worker.intake.source.decoder)
    if display:
        display(snapshot, worker.intake.source.fraction_done())
    return snapshot


def _log_change(before: str | None, problem: str | None) -> str | None:
    if problem and not before:
        log.warning("%s; waiting", problem)
    elif before and not problem:
        log.info("reading again")
    return problem


@contextmanager
def stop_request() -> Iterator[threading.Event]:
    """The first SIGINT or SIGTERM lets the batch in hand finish. A second ends the process."""
    stop = threading.Event()

    def request(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, number, signal.signal(number, request))
        yield stop
