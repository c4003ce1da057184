"""A topic of raw payments, with no option but the label."""

from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.service import Service, consume, produce
from tests.support.simulation import raw_payments

SIZE = 60_000


@pytest.mark.parametrize("workers", [1, 2], ids=["alone", "group"])
def test_scores_beat_the_base_rate_and_are_calibrated(broker, workers, tmp_path):
    events, labels, truth = raw_payments(SIZE)
    topic, scores = broker.create_topic(workers), broker.create_topic()
    records = [x | {"id": str(i), "fraud": bool(labels[i])} for i, x in enumerate(events)]
    produce(broker, topic, records)
    options = ["run", broker.url(topic), "--label", "fraud", "--output", broker.url(scores)]
    options += ["--exit-at-end", "--json", "--port", 0] + ["--group", topic] * (workers > 1)
    with ExitStack() as running:
        states = (["--state", tmp_path / str(n)] for n in range(workers))
        services = [running.enter_context(Service(*options, *state)) for state in states]
        assert {service.finish()["learned"] for service in services} == {SIZE}

    late = [score for score in consume(broker, scores) if score["model_version"] >= SIZE // 2]
    p, low, high = (
        np.array([score[key] for score in late]) for key in ("probability", "low", "high")
    )
    truth = truth[[int(score["id"]) for score in late]]

    def loss(q):
        return -np.mean(truth * np.log(q) + (1 - truth) * np.log1p(-q))

    assert loss(p) < 0.92 * loss(truth.mean())
    assert p.mean() == pytest.approx(truth.mean(), rel=0.15)
    assert ((low <= p) & (p <= high)).all()
    assert np.mean((low <= truth) & (truth <= high)) > 0.9
