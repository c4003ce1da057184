"""Payments whose labels come late, as whole processes: `python -m benchmarks.late_labels`."""

import itertools
import shutil
import tempfile
from pathlib import Path

from benchmarks.payments import payments, with_late_labels, write_json_lines
from benchmarks.processes import OURS, cost_of
from benchmarks.timing import print_header, print_row

EVENTS = 1_000_000


def write_streams(folder):
    write_json_lines(payments(EVENTS), folder / "labelled.jsonl")
    write_json_lines(with_late_labels(payments(EVENTS)), folder / "late.jsonl")
    for name, has_label in (("events", False), ("labels", True)):
        with (folder / "late.jsonl").open("rb") as lines:
            wanted = (line for line in lines if (b'"label"' in line) == has_label)
            write_lines(wanted, folder / f"{name}.jsonl")


def write_lines(lines, path, mode="wb"):
    with path.open(mode) as file:
        file.writelines(lines)


def run(folder, *options, is_fresh=True):
    if is_fresh:
        shutil.rmtree(folder / "state", ignore_errors=True)
        (folder / "scores.jsonl").unlink(missing_ok=True)
    common = ["--time", "time", "--state", "state", "--output", "scores.jsonl"]
    return cost_of(*OURS, "run", *options, *common, cwd=folder)


def beside_labels_in_the_events(folder):
    print_header("Labels", "Seconds", "CPU seconds", "Time / first row's", "Peak, MB")
    wait = ["--label-wait", "1h"]
    cases = {
        "In the events": ["labelled.jsonl"],
        "Up to 30 minutes late, in the same file": ["late.jsonl", *wait],
        "In a file of their own": ["events.jsonl", "--labels", "labels.jsonl", *wait],
    }
    rounds = [[run(folder, *options) for options in cases.values()] for _ in range(2)]
    costs = [min(each) for each in zip(*rounds, strict=True)]
    for name, (seconds, cpu, peak) in zip(cases, costs, strict=True):
        ratio = f"{seconds / costs[0].seconds:.2f}x"
        print_row(name, f"{seconds:.1f}", f"{cpu:.1f}", ratio, f"{peak:.0f}")


def many_waiting(folder):
    print_header("Events that wait", "Run", "Seconds", "Peak, MB", "State, MB")

    def measure(size, case, **options):
        cost = run(folder, "growing.jsonl", "--label-wait", "30d", **options)
        saved = sum(path.stat().st_size for path in (folder / "state").iterdir()) / 2**20
        cells = f"{cost.seconds:.1f}", f"{cost.peak_megabytes:.0f}", f"{saved:.0f}"
        print_row(f"{size:,}", case, *cells)

    def copy(name, size, mode):
        with (folder / name).open("rb") as lines:
            write_lines(itertools.islice(lines, size), folder / "growing.jsonl", mode)

    for size in (EVENTS // 10, EVENTS):
        copy("events.jsonl", size, "wb")
        measure(size, "They arrive")
        measure(size, "A restart", is_fresh=False)
        copy("labels.jsonl", size, "ab")
        measure(size, "A restart, and as many labels", is_fresh=False)


def main():
    with tempfile.TemporaryDirectory() as name:
        write_streams(folder := Path(name))
        beside_labels_in_the_events(folder)
        many_waiting(folder)


if __name__ == "__main__":
    main()
