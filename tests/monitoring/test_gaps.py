import numpy as np
import pytest

from stream_logit import BayesianLogisticRegression
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.persistence import archive


def feed(monitor, random, count, lost=(), share=1.0, as_null=True):
    """Returns the share of each gap by its field. `sparse` is always null in half of the events."""
    events = []
    for a, b, chance, other in random.random((count, 4)).tolist():
        event = {"a": a, "b": b, "shop": f"s{int(3 * a)}", "sparse": b if other < 0.5 else None}
        for field in lost if chance < share else ():
            event[field] = None
        events.append({k: v for k, v in event.items() if as_null or v is not None or k == "sparse"})
    monitor.observe(monitor.model.score_and_learn(events, random.random(count) < 0.3))
    return {gap.field: gap.share for gap in monitor.snapshot(Progress("test")).gaps}


@pytest.mark.parametrize("as_null", [True, False])
@pytest.mark.parametrize(
    ("lost", "share"), [(["a"], 1), (["shop"], 1), (["a", "b", "shop"], 1), (["b"], 0.6)]
)
def test_a_gap_lasts_through_a_restart_until_the_values_are_back(lost, share, as_null):
    random, monitor = np.random.default_rng(0), Monitor(BayesianLogisticRegression(max_terms=0))
    assert feed(monitor, random, 2000) == {}
    expected = pytest.approx(dict.fromkeys(lost, share), abs=0.05)
    assert feed(monitor, random, 6000, lost, share, as_null) == expected
    saved = archive.from_bytes(archive.to_bytes(monitor.to_state()), "test")
    monitor = Monitor.from_state(monitor.model, saved)
    assert feed(monitor, random, 1000, lost, share, as_null) == expected
    assert feed(monitor, random, 5000) == {}
