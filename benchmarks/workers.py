"""Many workers simulated over the real merge code: `python -m benchmarks.workers`."""

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_header, print_row
from stream_logit import BayesianLogisticRegression
from stream_logit.models.merge.absorbing import absorb
from stream_logit.models.merge.evidence import events_per_exchange, evidence_since, follower
from stream_logit.persistence import archive


def log_losses(scores):
    return -np.log(scores.probabilities[np.arange(len(scores.targets)), scores.targets])


def simulate(blank, X, y, workers, longest_exchange=2_000):
    """In each round, every worker learns its share before any hears of the others'."""
    shared, losses, traffic, start = blank.clone(), [], 0, 0
    while start < len(y):
        size = min(events_per_exchange(shared.n_learned, workers), longest_exchange)
        stop, pieces = min(start + size * workers, len(y)), []
        for first in range(start, min(start + workers, stop)):
            worker, rows = follower(shared), slice(first, stop, workers)
            losses.append(log_losses(worker.score_and_learn(X[rows], y[rows])))
            pieces.append(evidence_since(shared, worker))
        for evidence in pieces:
            absorb(shared, evidence)
        start, traffic = stop, len(archive.to_bytes(pieces[0].to_state()))
    return shared, np.concatenate(losses), traffic


def stream(size, width, intercept, flips=False, seed=0):
    """Features in units from thousandths to thousands, with offsets."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(size, width))
    logits = Z @ rng.normal(size=width) * (2 / width) ** 0.5
    logits[size // 2 :] *= -1 if flips else 1
    X = (Z + rng.normal(size=width) * 10) * 10 ** rng.uniform(-3, 3, width)
    return X, rng.random(size) < expit(logits + intercept)


def main():
    print_header(
        "Stream", "Positives", "Workers", "Loss / one learner's", "Farthest weight, in its std",
        "Interval width / one learner's", "Bytes per exchange",
    )  # fmt: skip
    for name, (X, y) in {
        "200,000 events, 10 features": stream(200_000, 10, 0.0),
        "200,000 events, 10 features ": stream(200_000, 10, -5.3, seed=1),
        "200,000 events, 100 features": stream(200_000, 100, -5.3, seed=2),
        "1,000,000 events, weights flip halfway": stream(1_000_000, 10, 0.0, flips=True),
    }.items():
        single = BayesianLogisticRegression(max_terms=0)  # So that the weights compare.
        loss, alone = log_losses(single.score_and_learn(X, y)).mean(), single.weight_table()
        for workers in (3, 64):
            with threadpool_limits(1):
                shared, losses, traffic = simulate(single, X, y, workers)
            together = shared.weight_table()
            print_row(
                name.strip(),
                f"{y.mean():.1%}",
                workers,
                f"{losses.mean() / loss:.3f}",
                f"{np.max(np.abs(together.mean - alone.mean)[1:] / alone.std[1:]):.1f}",
                f"{np.median(together.std / alone.std):.2f}",
                f"{traffic:,}",
            )


if __name__ == "__main__":
    main()
