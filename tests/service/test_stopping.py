"""Signals. Process 1 ignores any that it has no handler for, and so do the processes here."""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import Service, until


def ignore_signals():
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def test_a_signal_ends_a_start_that_is_blocked():
    os.mkfifo("events.jsonl")
    with Service("run", "events.jsonl", "--state", "state", preexec_fn=ignore_signals) as service:
        until(Path("state/lock").exists, "the start")
        service.process.terminate()
        assert service.process.wait(60) == 0
        assert "stopped while starting" in service.log


def test_a_signal_ends_the_first_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with Service("run", "-", "--json", env=environment, preexec_fn=ignore_signals) as service:
        locks = lambda: list(tmp_path.glob("empty/*/*.lock"))  # noqa: E731
        until(lambda: "compiling" in service.log and len(locks()) == 2, "the compilers")
        service.process.terminate()
        assert service.finish(20)["events"] == 0
        assert "stopped while starting" in service.log
    for path in locks():
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Which a compiler holds until it ends.
    assert not list(tmp_path.glob("empty/*/step_one*"))


STUCK = """
import sys, threading
from stream_logit.service import stopping

stopping.STOP_SECONDS = float(sys.argv[1])
with stopping.stop_request() as stop:
    stop.start_work()
    print(flush=True)
    stop.wait()
    print(flush=True)
    threading.Event().wait()
"""


@pytest.mark.parametrize(("seconds", "signals", "status"), [(0.1, 1, 1), (600, 2, 143)])
def test_a_stop_that_hangs_ends_at_its_deadline_or_a_second_signal(seconds, signals, status):
    command = [sys.executable, "-c", STUCK, str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=ignore_signals) as process:
        try:
            for _ in range(signals):
                process.stdout.readline()
                process.terminate()
            assert process.wait(60) == status
        finally:
            process.kill()
