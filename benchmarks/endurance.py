"""Long streams: `python -m benchmarks.endurance`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.processes import OURS, cost_of, numeric_frame
from benchmarks.timing import print_header, print_row
from stream_logit import BayesianLogisticRegression

NEW_CATEGORIES = """
from stream_logit import BayesianLogisticRegression
model = BayesianLogisticRegression()
for i in range({}):
    model.learn_one({{"user": f"u{{i}}", "x": i % 7}}, i % 7 > 3)
"""


def covariance_after_100_million_events():
    """Twin columns, a near twin, a clock, and units from 1e-9 to 1e9."""
    rng, model, size = np.random.default_rng(0), BayesianLogisticRegression(forgetting=None), 10**6
    for start in range(0, 10**8, size):
        a, b, noise = rng.normal(size=(3, size))
        clock = 1.7e12 + np.arange(start, start + size)
        X = np.column_stack(
            [a * 1e-9, a * 1e9, a + 1e-7 * noise, b + 1e6, clock, clock + (noise > 0)]
        )
        model.learn_many(X, rng.random(size) < expit(a - b))
    smallest = np.linalg.eigvalsh(model.posterior.standard_covariance)[0]
    print_row(
        "100 million collinear, badly scaled events",
        f"smallest eigenvalue {smallest:.1e}; a true weight of -1 is {model.weights[3]:.4f}",
    )


def new_categories():
    for size in (10**6, 10**7):
        cost = cost_of(sys.executable, "-c", NEW_CATEGORIES.format(size))
        micros = cost.seconds / size * 1e6
        print_row(
            f"`learn_one` on {size:,} new categories",
            f"{cost.peak_megabytes:.0f} MB, {micros:.1f} µs each",
        )


def slow_sink(folder):
    """The reader of the scores takes a megabyte at a time, and rests."""
    reader = "import sys, time\nwhile sys.stdin.buffer.read(1 << 20): time.sleep(0.02)"
    for size in (10**6, 10**7):
        numeric_frame(size, 10).write_csv(folder / "rows.csv")
        script = f'"$@" run rows.csv --no-state --output - | "$1" -c "{reader}"'
        cost = cost_of("sh", "-c", script, "sh", *OURS, cwd=folder)
        print_row(f"{size:,} events into a slow sink", f"{cost.peak_megabytes:.0f} MB")


def main():
    print_header("Case", "Result")
    covariance_after_100_million_events()
    new_categories()
    with tempfile.TemporaryDirectory() as folder:
        slow_sink(Path(folder))


if __name__ == "__main__":
    main()
