"""`run` on files, beside Vowpal Wabbit, and at larger sizes.

`python -m benchmarks.files [start] [vw] [growth]`
"""

import compileall
import os
import sys
import tempfile
from pathlib import Path

import polars as pl

import stream_logit
from benchmarks import simulated
from benchmarks.processes import OURS, best_costs, cost_of, numeric_frame
from benchmarks.timing import print_header, print_row

VW = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--loss_function", "logistic", "-d"]


def write_vw(frame, path):
    features = [
        pl.format(f"{name}{'=' if kind == pl.String else ':'}{{}}", name)
        for name, kind in frame.drop("label").schema.items()
    ]
    line = pl.concat_str(pl.format("{} |", 2 * pl.col("label") - 1), *features, separator=" ")
    frame.select(line).write_csv(path, include_header=False, quote_style="never")


def fresh_run(path, *options):
    """With every default on, checkpoints included, and no state left from the last run."""
    script = 'state=$(mktemp -d); "$@" --state "$state"; status=$?; rm -r "$state"; exit $status'
    return ["sh", "-c", script, "sh", *OURS, "run", path, *options]


def beside_vw(folder):
    print_header("CSV", "Ours, s", "Vowpal Wabbit, s", "Speed-up", "Our peak, MB")
    events, labels = simulated.mixed(500_000)
    mixed = pl.DataFrame(events).with_columns(
        pl.col(pl.Float64).round(6), label=pl.Series(labels).cast(int)
    )
    for name, frame in [
        ("10,000 rows, 10 features", numeric_frame(10_000, 10)),
        ("5 million rows, 10 features", numeric_frame(5_000_000, 10)),
        ("500,000 rows, 100 features", numeric_frame(500_000, 100)),
        ("2 million rows, 5 numbers, 5 strings", pl.concat([mixed] * 4)),
    ]:
        frame.write_csv(folder / "rows.csv")
        write_vw(frame, folder / "rows.vw")
        ours, theirs = best_costs(fresh_run(folder / "rows.csv"), [*VW, folder / "rows.vw"])
        ratio = f"{theirs.seconds / ours.seconds:.1f}x"
        print_row(
            name,
            f"{ours.seconds:.2f}",
            f"{theirs.seconds:.2f}",
            ratio,
            f"{ours.peak_megabytes:.0f}",
        )


def growth(folder):
    print_header("CSV", "Seconds", "Peak, MB")
    path, softmax = folder / "rows.csv", ["--model", "bayes-softmax"]
    users = pl.format("u{}", pl.int_range(pl.len()))
    for name, make, options in [
        ("1 million rows, 10 features", lambda: numeric_frame(10**6, 10), []),
        ("10 million rows", lambda: numeric_frame(10**7, 10), []),
        ("10 million rows, with `--output`", None, ["--output", folder / "scores.csv"]),
        ("100,000 rows, 100 features", lambda: numeric_frame(10**5, 100), []),
        ("100,000 rows, 1,000 features", lambda: numeric_frame(10**5, 1000), []),
        ("200,000 rows, 10 classes", lambda: numeric_frame(200_000, 10, 10), softmax),
        ("200,000 rows, 100 classes", lambda: numeric_frame(200_000, 10, 100), softmax),
        ("1 million new categories", lambda: numeric_frame(10**6, 2).with_columns(user=users), []),
        ("10 million new categories", lambda: numeric_frame(10**7, 2).with_columns(user=users), []),
    ]:
        if make:
            make().write_csv(path)
        cost = cost_of(*fresh_run(path, *options))
        print_row(name, f"{cost.seconds:.1f}", f"{cost.peak_megabytes:.0f}")


def start_up():
    print_header("New process", "Seconds")
    first = "from {} import {} as Model; Model().predict_proba_one({{'a': 1}})"
    commands = {
        "`stream-logit --help`": [*OURS, "--help"],
        "Our first prediction": [
            sys.executable,
            "-c",
            first.format("stream_logit", "BayesianLogisticRegression"),
        ],
        "river's first prediction": [
            sys.executable,
            "-c",
            first.format("river.linear_model", "LogisticRegression"),
        ],
    }
    for name, cost in zip(commands, best_costs(*commands.values(), repeats=5), strict=True):
        print_row(name, f"{cost.seconds:.2f}")


def first_run(folder):
    print_header("With no kernel compiled", "Seconds", "CPU seconds")
    numeric_frame(10_000, 10).write_csv(folder / "rows.csv")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    for name, options in [("First run", []), ("Then other options", ["--model", "sgd-softmax"])]:
        cost = cost_of(*fresh_run(folder / "rows.csv", *options), env=environment)
        print_row(name, f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}")


def main(parts=("start", "vw", "growth")):
    compileall.compile_dir(Path(stream_logit.__file__).parent, quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as folder:
        if "start" in parts:
            start_up()
            first_run(Path(folder))
        if "vw" in parts:
            beside_vw(Path(folder))
        if "growth" in parts:
            growth(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else main()
