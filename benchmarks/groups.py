"""What a group costs beside one process: `python -m benchmarks.groups`."""

import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.processes import cost_of
from benchmarks.timing import print_header, print_row
from benchmarks.topics import draining, filled_topic, flat_lines
from stream_logit.streams.options import LIBRARIES
from tests.support.broker import Broker


def group_cost(broker, lines):
    """Start-up is taken off. Once warm means after the first 300,000 of 2 million events."""
    print_header("Client", "Stage", "One process, µs of CPU an event", "Three workers", "Ratio")
    sizes = 0, 300_000, 2 * len(lines)
    topics = [filled_topic(broker, (2 * lines)[:size], 6) for size in sizes]

    def cpu(topic, library, workers):
        group = ["--group", uuid.uuid4().hex] if workers > 1 else []
        with ThreadPoolExecutor(workers) as pool:
            runs = [
                pool.submit(cost_of, *draining(broker, topic, library, *group))
                for _ in range(workers)
            ]
        return sum(run.result().cpu_seconds for run in runs)

    for library in LIBRARIES:
        costs = np.array([[cpu(topic, library, workers) for workers in (1, 3)] for topic in topics])
        for stage, first in {"From a cold start": 0, "Once warm": 1}.items():
            alone, together = (costs[-1] - costs[first]) / (sizes[-1] - sizes[first]) * 1e6
            print_row(library, stage, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        group_cost(broker, flat_lines(1_000_000))


if __name__ == "__main__":
    main()
