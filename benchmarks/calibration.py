"""Whether the learners are right on simulated streams: `python -m benchmarks.calibration`."""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.grid import CELLS, SIGNALS, simulate
from benchmarks.timing import print_header, print_row
from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    SGDSoftmaxRegression,
    merge,
)
from stream_logit.models.merge.absorbing import absorb
from stream_logit.models.merge.evidence import events_per_exchange, evidence_since, follower

WORKERS = 3


def streamed(model, stream):
    model.learn_many(stream.events, stream.labels, stream.weights)
    return model


def fitted(model, stream):
    return model.fit(stream.events, stream.labels, stream.weights)


def merged(model, stream):
    """Parts that start blank and meet once."""
    return merge(streamed(model.clone(), stream[i::WORKERS]) for i in range(WORKERS))


def grouped(model, stream):
    """Workers that exchange evidence as a group's do."""
    start = 0
    while start < len(stream.labels):
        stop = start + WORKERS * events_per_exchange(model.n_learned, WORKERS)
        shares = [stream[start + i : stop : WORKERS] for i in range(WORKERS)]
        parts = [streamed(follower(model), share) for share in shares if len(share.labels)]
        for evidence in [evidence_since(model, part) for part in parts]:
            absorb(model, evidence)
        start = stop
    return model


WAYS = {way.__name__: way for way in (streamed, fitted, merged, grouped)}
PARTS = (*WAYS, "others")


@dataclass
class Trial:
    """A model that learned four fifths of a stream, judged as it goes on through the rest."""

    model: object
    stream: object
    losses: np.ndarray
    base_losses: np.ndarray
    weights: np.ndarray
    rate_ratio: float
    outside: int

    @classmethod
    def run(cls, model, stream, way=streamed):
        cut = len(stream.labels) * 4 // 5
        model, rest = way(model, stream[:cut]), stream[cut:]
        taught = model.copy()
        scores = model.score_and_learn(rest.events, rest.labels, rest.weights)
        p, truth = np.zeros_like(rest.probabilities), rest.probabilities
        p[:, np.array(scores.classes, int)] = scores.probabilities
        rates = np.bincount(stream.labels, stream.weights, truth.shape[1]) / stream.weights.sum()
        known = p[np.arange(len(p)), rest.labels] > 0  # A class's first event is not scored.
        labels = rest.labels[known]
        losses, base_losses = -np.log(p[known, labels]), -np.log(rates[labels])
        # Of the positives, or of the rarer half of many classes.
        mean, true_mean = (rest.weights @ q[:, q.shape[1] // 2 :].sum(axis=1) for q in (p, truth))
        low, high = (0, 1) if scores.intervals() is None else scores.intervals().T
        outside = np.count_nonzero((p[:, -1] < low) | (p[:, -1] > high))
        weights = rest.weights[known]
        return cls(taught, stream, losses, base_losses, weights, mean / true_mean, outside)

    @property
    def loss(self):
        return np.average(self.losses, weights=self.weights)

    @property
    def excess(self):
        """How much worse than the base rate, in standard errors."""
        gaps = self.weights * (self.losses - self.base_losses)
        return gaps.mean() / gaps.std() * len(gaps) ** 0.5

    def estimates(self):
        """The signals' weights, their deviations and the truth, each per standard deviation."""
        table = self.model.weight_table()
        rows = [table.names.index(name) for name in SIGNALS]
        mean, std, truth = table.mean[rows], table.std[rows], self.stream.true_weights
        if truth.shape[1] > 1:
            truth = truth[:, self.model.classes]
            mean, truth = (a - a.mean(axis=1, keepdims=True) for a in (mean, truth))
            classes = truth.shape[1]  # Only differences count, so the mean's error is in each.
            std = np.sqrt(
                std**2 * (1 - 2 / classes) + (std**2).mean(axis=1, keepdims=True) / classes
            )
        return [a * self.stream.deviations[:, None] for a in (mean, std, truth)]


@dataclass
class Verdict:
    recovery: float
    """The slope of the weights against the true ones."""
    coverage: float
    rate_ratio: float
    outside: int
    useless_cost: float
    excess: float

    @property
    def misses(self):
        checks = {
            "recovery": abs(self.recovery - 1) <= 0.05,
            "coverage": self.coverage >= 0.9,
            "rate": abs(self.rate_ratio - 1) <= 0.1,
            "interval": not self.outside,
            "useless field": self.useless_cost < 0.01,
            "base rate": self.excess < 3,
        }
        return [name for name, holds in checks.items() if not holds]


def judge(cell, way, seeds):
    learner = BayesianLogisticRegression if cell.classes == 2 else BayesianSoftmaxRegression
    trials, costs = [], []
    for seed in seeds:
        stream = simulate(cell, seed)
        trials.append(Trial.run(learner(), stream, way))
        if cell.useless_fields:
            bare = replace(stream, events=stream.events.drop(cell.useless_fields))
            costs.append(trials[-1].loss / Trial.run(learner(), bare, way).loss - 1)
    mean, std, truth = np.concatenate([trial.estimates() for trial in trials], axis=2)
    return Verdict(
        recovery=np.vdot(mean, truth) / np.vdot(truth, truth),
        coverage=np.mean(np.abs(mean - truth) <= 1.96 * std),
        rate_ratio=np.mean([trial.rate_ratio for trial in trials]),
        outside=sum(trial.outside for trial in trials),
        useless_cost=np.mean(costs or 0),
        excess=max(trial.excess for trial in trials),
    )


def worst_excess(cell, seeds):
    """Of each learner that `judge` leaves out."""
    learners = [SGDSoftmaxRegression]
    if cell.classes == 2:
        learners += [SGDLogisticRegression, BayesianSoftmaxRegression]
    streams = (simulate(cell, seed) for seed in seeds)
    excesses = [[Trial.run(learner(), s).excess for learner in learners] for s in streams]
    return dict(zip((learner.name for learner in learners), np.max(excesses, axis=0), strict=True))


def _seeds_for(cell, seeds):
    """Wide cells are slow, and their many weights or noise features need fewer seeds."""
    return seeds[: -(-len(seeds) // 5)] if cell.classes >= 20 or cell.noise >= 100 else seeds


def print_verdicts(cells, way, seeds):
    print(f"\n### {way.__name__}")
    print_header(
        "Cell", "Weights / truth", "Coverage", "Mean score / rate", "Useless fields cost",
        "Worst seed over the base rate, s.e.", "Misses",
    )  # fmt: skip
    for cell in cells:
        v = judge(cell, way, _seeds_for(cell, seeds))
        cost = f"{v.useless_cost:.2%}" if cell.useless_fields else ""
        figures = f"{v.recovery:.3f}", f"{v.coverage:.0%}", f"{v.rate_ratio:.3f}", cost
        print_row(cell, *figures, f"{v.excess:.1f}", ", ".join(v.misses))


def print_other_learners(cells, seeds):
    print_header("Cell", "Worst seed over the base rate, s.e.")
    for cell in cells:
        worst = worst_excess(cell, _seeds_for(cell, seeds))
        print_row(cell, ", ".join(f"{name} {excess:.1f}" for name, excess in worst.items()))


def main(seeds=range(100, 120), parts=PARTS, match=""):
    cells = [cell for cell in CELLS if match in str(cell)]
    with threadpool_limits(1):
        for part in parts:
            if part in WAYS:
                print_verdicts(cells, WAYS[part], seeds)
            else:
                print_other_learners(cells, seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 120), metavar=("FROM", "TO"))
    parser.add_argument("--parts", nargs="*", default=PARTS, choices=PARTS)
    parser.add_argument("--match", default="", help="only cells whose description has this text")
    arguments = parser.parse_args()
    main(range(*arguments.seeds), arguments.parts, arguments.match)
