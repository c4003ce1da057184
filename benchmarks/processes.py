"""Timing whole processes."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

import polars as pl

from benchmarks import simulated

OURS = [sys.executable, "-m", "stream_logit"]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def cost_of(*command, **options):
    # A child's peak would start at that of this process, so a small one stands between.
    meter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-S", "-c", meter, *map(os.fspath, command)],
        capture_output=True,
        text=True,
        **options,
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    cpu, kilobytes = map(float, result.stdout.split())
    return Cost(time.perf_counter() - start, cpu, kilobytes / 1024)


def best_costs(*commands, repeats=3):
    """The quickest run of each command. They take turns."""
    rounds = [[cost_of(*command) for command in commands] for _ in range(repeats)]
    return [min(costs) for costs in zip(*rounds, strict=True)]


def numeric_frame(size, width, classes=2):
    X, y = simulated.numeric(size, width, classes)
    return pl.DataFrame(X.round(6), [f"x{i}" for i in range(width)]).with_columns(label=1 * y)
