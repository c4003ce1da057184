"""The options and commands of a model's life, as whole processes, on few payments and on many."""

import tempfile
import time
from pathlib import Path

from benchmarks.payments import payments, write_json_lines
from benchmarks.processes import OURS, cost_of
from benchmarks.timing import print_header, print_row

SIZES = (50_000, 500_000)


def costs(folder, size):
    write_json_lines((event | {"old": 0.01} for event in payments(size)), folder / "in.jsonl")

    def run(state, *options):
        common = ["--time", "time", "--state", state, "--output", f"{state}.jsonl"]
        return cost_of(*OURS, "run", "in.jsonl", *common, *options, cwd=folder)

    def command(*arguments):
        return cost_of(*OURS, *arguments, cwd=folder)

    yield "`run` with `--output`", run("plain")
    then = str(time.time())
    yield "The same with `--history-size 0`", run("bare", "--history-size", "0")
    yield "With `--keep` of two fields", run("kept", "--keep", "user.id,amount")
    yield "With `--baseline`", run("compared", "--baseline", "old")
    yield "With `--no-learn`", run("frozen", "--no-learn", "--initial-model", "plain")
    yield "A restart, with nothing to read", run("plain")
    yield "The same with `--amend --ignore amount`", run("plain", "--amend", "--ignore", "amount")
    yield "`history`", command("history", "plain")
    yield "`inspect --since`", command("inspect", "plain", "--since", then)
    yield "`rollback`", command("rollback", "plain", "--to", then)


def main():
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(dict(costs(Path(folder), size)))
    print_header("Command", *(f"{size:,} events" for size in SIZES))
    for name in columns[0]:
        cells = (f"{c[name].seconds:.1f} s, {c[name].peak_megabytes:.0f} MB" for c in columns)
        print_row(name, *cells)
