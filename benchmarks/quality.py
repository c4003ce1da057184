"""Prequential log loss beside river and Vowpal Wabbit: `python -m benchmarks.quality FOLDER`."""

import argparse
import math
from collections import deque
from statistics import fmean

from river import optim

from benchmarks.peers import River, VowpalWabbit
from benchmarks.streams import read_streams
from benchmarks.timing import print_header, print_row
from stream_logit.models.saving import LEARNERS

WARM_UP = 1_000
"""Rows that are not scored when labels are late."""


def prequential_loss(model, stream):
    losses, pending, seen = [], deque(), set()
    for row, (x, y) in enumerate(zip(stream.events, stream.labels, strict=True)):
        p = model.predict_proba_one(x).get(y, 0.0)
        if (y in seen or not stream.multiclass) and (row >= WARM_UP or not stream.label_delay):
            losses.append(-math.log(max(p, 1e-15)))
        seen.add(y)
        pending.append((x, y))
        if len(pending) > stream.label_delay:
            model.learn_one(*pending.popleft())
    return fmean(losses)


def peers(stream):
    """Each peer's default comes first, under its own name."""
    classes = sorted(set(stream.labels)) if stream.multiclass else None
    yield "river", River(stream.multiclass)
    yield "VW", VowpalWabbit("", classes)
    for kind, rates in [(optim.SGD, (0.003, 0.03, 0.1, 0.3)), (optim.AdaGrad, (0.03, 0.1, 0.3, 1))]:
        for rate in rates:
            yield f"river {kind.__name__} {rate}", River(stream.multiclass, optimizer=kind(rate))
    for options in (
        "-l 0.1",
        "-l 2",
        "-l 10",
        "-l 30",
        "--coin",
        "--ftrl",
        "--sgd --power_t 0 -l 0.01",
    ):
        yield f"VW {options}", VowpalWabbit(options, classes)


def main(folder):
    print_header("Stream", "Delay", "Bayesian", "SGD", "river", "VW", "Best tuned peer")
    for stream in read_streams(folder):
        ours = [LEARNERS[name + "-softmax" * stream.multiclass]() for name in ("bayes", "sgd")]
        bayes, sgd = (prequential_loss(model, stream) for model in ours)
        theirs = {name: prequential_loss(model, stream) for name, model in peers(stream)}
        best = min(theirs, key=theirs.get)
        losses = [f"{loss:.4f}" for loss in (bayes, sgd, theirs["river"], theirs["VW"])]
        print_row(stream.name, stream.label_delay, *losses, f"{theirs[best]:.4f} ({best})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    main(parser.parse_args().folder)
