"""`run` on raw events in a file, beside a loop with river: `python -m benchmarks.events [SIZE]`."""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.files import fresh_run
from benchmarks.payments import payments, write_json_lines
from benchmarks.processes import best_costs
from benchmarks.timing import best_seconds, print_header, print_row
from stream_logit import BayesianLogisticRegression, Schema

RIVER_LOOP = [sys.executable, "-m", "benchmarks.river_loops"]
COLUMNS = "Events", "Ours, s", "The loop, s", "Speed-up", "In CPU time", "Our peak, MB"


def messages(size, seed=0):
    """About 15 words each, of 30,000 by Zipf's law, with capitals, punctuation and a few emoji."""
    rng = np.random.default_rng(seed)
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    words = np.array(["".join(rng.choice(letters, 2 + len(str(n)))) for n in range(30_000)], object)
    effects = rng.normal(0, 1, len(words)) * (rng.random(len(words)) < 0.1)
    bounds = np.cumsum([0, *rng.integers(4, 27, size)])
    chosen = (len(words) ** rng.random(bounds[-1])).astype(int)
    labels = rng.logistic(size=size) < np.add.reduceat(effects[chosen], bounds[:-1]) - 3
    endings = rng.choice([".", "!", "?", " \N{THUMBS UP SIGN}"], size, p=[0.6, 0.2, 0.15, 0.05])
    for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
        text = " ".join(words[chosen[start:stop]]).capitalize() + endings[number]
        yield {"id": f"m{number}", "text": text, "label": bool(labels[number])}


def print_costs(*case, size, ours, theirs):
    seconds = [f"{cost.seconds:.1f}" for cost in (ours, theirs)]
    ratios = [theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds]
    cells = [f"{size:,}", *seconds, *(f"{ratio:.1f}x" for ratio in ratios)]
    print_row(*case, *cells, f"{ours.peak_megabytes:.0f}")


def beside_river(folder, size):
    print_header("JSON Lines", *COLUMNS)
    path, scores = folder / "events.jsonl", folder / "scores.jsonl"
    for name, events, options in [
        ("Payments", payments, []),
        ("Messages, with `--text`", messages, ["--text", "text"]),
    ]:
        write_json_lines(events(size), path)
        ours, theirs = best_costs(
            fresh_run(path, "--output", scores, *options),
            [*RIVER_LOOP, events.__name__, path, scores],
            ["rm", scores],
            repeats=2,
        )[:2]
        print_costs(name, size=size, ours=ours, theirs=theirs)


def single_events():
    print_header("A raw payment in the library", "µs")
    events = list(payments(25_000))
    model = BayesianLogisticRegression(schema=Schema())
    model.learn_many(events[5000:], [event["label"] for event in events[5000:]])
    events = events[:5000]
    for name, run in {
        "`predict_proba_one`": lambda: [*map(model.predict_proba_one, events)],
        "`learn_one`": lambda: [model.learn_one(event, event["label"]) for event in events],
        "`predict_proba_many`, for each": lambda: model.predict_proba_many(events),
    }.items():
        print_row(name, f"{best_seconds(run)[0] / len(events) * 1e6:.1f}")


def main(size=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        beside_river(Path(folder), size)
    single_events()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
