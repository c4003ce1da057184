"""The status and figures at 0.5% positives, and the dashboard's cost with 250,000 names."""

import time
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import polars as pl

from stream_logit import BayesianLogisticRegression
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.snapshot import Snapshot
from stream_logit.service.http import metrics
from stream_logit.service.http.dashboard.view import view
from stream_logit.service.http.dashboard.weights_view import Query, WeightsView

SEEDS, EVENTS, STEP = 10, 300_000, 2000
SETTLED = 50
"""Steps, after which the window is full."""
NAMES = 250_000


def snapshots(seed: int, weight: float) -> Iterator[Snapshot]:
    random, monitor = np.random.default_rng(seed), Monitor(BayesianLogisticRegression())
    for _ in range(EVENTS // STEP):
        x = random.normal(size=(STEP, 5))
        y = random.logistic(size=STEP) < weight * x[:, 0] - 5.3 - weight**2 / 2
        monitor.observe(monitor.model.score_and_learn(x, y))
        yield monitor.snapshot(Progress("", monitor.events))


def rare_positives() -> None:
    print("| Labels | Healthy, from the start | Once settled | AUC's range, worst seed |")
    print("|---|--:|--:|--:|")
    for name, weight in ("Noise", 0.0), ("A signal", 1.3):
        healthy, ranges = [], []
        for seed in range(SEEDS):
            run = [(s.health.status, s.recent.auc) for s in snapshots(seed, weight)]
            healthy.append([status == "healthy" for status, _ in run])
            ranges.append(np.ptp([auc.value for _, auc in run[SETTLED:] if auc]))
        shares = np.mean(healthy), np.mean(np.array(healthy)[:, SETTLED:])
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} | {max(ranges):.3f} |")


def many_names() -> None:
    random, monitor = np.random.default_rng(0), Monitor(BayesianLogisticRegression())
    for users in np.array_split(np.arange(NAMES), 300):
        x = random.normal(size=(len(users), 5))
        events = pl.DataFrame(x).with_columns(user=pl.Series([f"user-{u:012}" for u in users]))
        labels = random.logistic(size=len(x)) < x[:, 0]
        monitor.observe(monitor.model.score_and_learn(events, labels))
        snapshot = monitor.snapshot(Progress("", monitor.events))
    model = monitor.model

    def poll(query: Query) -> bytes:
        weights = WeightsView(snapshot, model, query).as_json()
        return msgspec.json.encode(view(snapshot) | {"weights": weights})

    jobs: dict[str, Callable[[], object]] = {
        "Take a snapshot": lambda: monitor.snapshot(Progress("")),
        "Answer the page": lambda: poll(Query()),
        "Search for one name": lambda: poll(Query(search="000000123456")),
        "Search that matches all": lambda: poll(Query(search="user")),
        "Open a category": lambda: poll(Query(opened=200_000)),
        "Answer a scrape": lambda: metrics.render(snapshot),
    }
    print(f"\n| With {model.n_features:,} features | CPU time |\n|---|--:|")
    for name, job in jobs.items():
        start = time.process_time()
        for _ in range(10):
            job()
        print(f"| {name} | {(time.process_time() - start) * 100:.0f} ms |")


def main() -> None:
    rare_positives()
    many_names()


if __name__ == "__main__":
    main()
