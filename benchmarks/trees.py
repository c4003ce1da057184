"""Terms beside retrained LightGBM and river's forests: `python -m benchmarks.trees FOLDER`."""

import argparse
import time
from functools import partial
from statistics import geometric_mean

import lightgbm
import numpy as np
import pandas as pd
from river import forest
from threadpoolctl import threadpool_limits

from benchmarks.peers import River, on_off
from benchmarks.quality import WARM_UP, prequential_loss
from benchmarks.streams import read_streams
from benchmarks.timing import best_seconds, print_header, print_row
from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression


class Forest:
    """A river forest on one-hot categories. A share of 1/t goes evenly to the classes."""

    def __init__(self, model, stream):
        self.model, self.learned, self.classes = model, 0, set(stream.labels)
        self.blank = dict.fromkeys((name for x in stream.events for name in self.flat(x)), 0.0)

    @staticmethod
    def flat(event):
        numbers, flags = on_off(event)
        return numbers | flags

    def predict_proba_one(self, event):
        p, share = (
            self.model.predict_proba_one(self.blank | self.flat(event)),
            1 / (self.learned + 2),
        )
        return {c: (1 - share) * p.get(c, 0.0) + share / len(self.classes) for c in self.classes}

    def learn_one(self, event, label):
        self.model.learn_one(self.blank | self.flat(event), label)
        self.learned += 1


def retrained_loss(stream):
    """LightGBM on all labelled history, each time that has grown by a tenth."""
    X = pd.DataFrame(stream.events)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X.columns = range(X.shape[1])
    classes, first, y = np.unique(stream.labels, return_index=True, return_inverse=True)
    options = {"objective": "binary", "lambda_l2": 1, "verbose": -1, "num_threads": 1}
    if stream.multiclass:
        options |= {"objective": "multiclass", "num_class": len(classes)}
    p, rng = np.full((len(y), len(classes)), 1 / len(classes)), np.random.default_rng(0)
    size = 100
    while (start := size + stream.label_delay) < len(y):
        held, stop = rng.random(size) < 0.2, start + size // 10
        train, test = (lightgbm.Dataset(X[:size][rows], y[:size][rows]) for rows in (~held, held))
        patience = lightgbm.early_stopping(10, verbose=False)
        trees = lightgbm.train(options, train, 300, [test], callbacks=[patience])
        scores = trees.predict(X[start:stop])
        scores = scores if stream.multiclass else np.column_stack([1 - scores, scores])
        rates = (np.bincount(y[:size], minlength=len(classes)) + 1) / (size + len(classes))
        p[start:stop], size = scores + (rates - scores) / size, size + size // 10
    losses = -np.log(p[np.arange(len(y)), y])
    losses = np.delete(losses, first if stream.multiclass else [])
    return losses[WARM_UP if stream.label_delay else 0 :].mean()


def learner_for(stream, **options):
    return (BayesianSoftmaxRegression if stream.multiclass else BayesianLogisticRegression)(
        **options
    )


def predict_and_learn(make_model, stream):
    model = make_model(stream)
    for x, y in zip(stream.events, stream.labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)


def longest_pause(stream):
    model, longest = learner_for(stream), 0.0
    for x, y in zip(stream.events, stream.labels, strict=True):
        start = time.perf_counter()
        model.learn_one(x, y)
        longest = max(longest, time.perf_counter() - start)
    return longest


def print_terms(streams):
    print_header(
        "Stream", "Loss", "With `max_terms=0`", "LightGBM", "Terms",
        "µs an event", "With `max_terms=0`", "Speed-up over river", "Longest pause, ms",
    )  # fmt: skip
    ratios = {False: [], True: []}
    for stream in streams:
        model, linear = learner_for(stream), partial(learner_for, max_terms=0)
        loss, linear_loss = (
            prequential_loss(model, stream),
            prequential_loss(linear(stream), stream),
        )
        makers = learner_for, linear, lambda stream: River(stream.multiclass)
        runs = (partial(predict_and_learn, make, stream) for make in makers)
        ours, plain, river = (s / len(stream.labels) * 1e6 for s in best_seconds(*runs, repeats=2))
        print_row(
            stream.name, f"{loss:.4f}", f"{linear_loss:.4f}", stream.boosted or "",
            len(model.terms), f"{ours:.1f}", f"{plain:.1f}", f"{river / ours:.1f}x",
            f"{longest_pause(stream) * 1e3:.0f}",
        )  # fmt: skip
        ratios[stream.multiclass] += [loss / stream.boosted] if stream.boosted else []
    for kind, found in zip(["binary", "multiclass"], ratios.values(), strict=True):
        if found:
            print(f"\nGeometric mean over LightGBM's loss, {kind}: {geometric_mean(found):.3f}")


def print_trees(streams):
    print_header("Stream", "Learner", "Loss", "CPU seconds", "Times ours")
    for stream in streams:
        runs = {
            "Ours": partial(prequential_loss, learner_for(stream)),
            "LightGBM, retrained": retrained_loss,
            "`ARFClassifier`": partial(
                prequential_loss, Forest(forest.ARFClassifier(seed=0), stream)
            ),
            "`AMFClassifier`": partial(
                prequential_loss, Forest(forest.AMFClassifier(seed=0), stream)
            ),
        }
        prequential_loss(learner_for(stream), stream)  # It loads the kernels.
        seconds = {}
        for name, run in runs.items():
            start = time.process_time()
            loss, seconds[name] = run(stream), time.process_time() - start
            times = seconds[name] / seconds["Ours"]
            print_row(stream.name, name, f"{loss:.4f}", f"{seconds[name]:.2f}", f"{times:.0f}x")


def main(folder, with_trees=("magic", "mammography", "pendigits")):
    streams = list(read_streams(folder))
    with threadpool_limits(1):
        print_terms(streams)
        print_trees([stream for stream in streams if stream.name in with_trees])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--trees", nargs="*", default=main.__defaults__[0], metavar="STREAM")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.trees)
