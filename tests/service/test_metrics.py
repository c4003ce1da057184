import contextlib
import http.server
import json
import math
import re
import subprocess
import threading
import time
from string import Template

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_logit import BayesianLogisticRegression
from stream_logit.monitoring.alarm import KINDS
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.service.http.metrics import CONTENT_TYPE, render
from tests.deploy.files import DASHBOARD
from tests.monitoring.streams import LEARNERS, Stream, watch
from tests.support.prometheus import prometheus
from tests.support.requirements import require

BUSY = Progress(
    "test",
    events=16_000,
    learned=15_000,
    rejected={"json": 2},
    label_outcomes={"joined": 5},
    waiting=3,
    lag={"clicks/0": 7},
    checkpointed_at=time.time(),
)
AWKWARD = ['say "hi"', "two\nlines", "<script>", "back\\slash", "lone\ud800", "1", 1, "long" * 60]


def scrape(snapshot):
    """Values by short name and label values, the labels in alphabetical order."""
    samples = [
        ((s.name.removeprefix("stream_logit_"), *map(s.labels.get, sorted(s.labels))), s.value)
        for family in text_string_to_metric_families(render(snapshot).decode())
        for s in family.samples
    ]
    assert len(dict(samples)) == len(samples)
    assert all(math.isfinite(value) for _, value in samples)
    return dict(samples)


def drifted(model=None):
    stream = Stream(0)
    return watch(stream.frame(), stream.labels_after_moving(3, 1), model=model)


def awkwardly_named():
    flags = np.random.default_rng(0).random((400, len(AWKWARD))) < 0.5
    events = [
        dict(zip(AWKWARD, row.tolist(), strict=True)) | {f"f{i}.{j}": 1 for j in range(25)}
        for i, row in enumerate(flags)
    ]
    return watch(events, flags.sum(axis=1) > 4)


@pytest.mark.parametrize("learner", LEARNERS)
def test_promtool_accepts_every_learner_before_and_after_events(learner):
    promtool = require("promtool", "Debian's prometheus package")
    for monitor in Monitor(learner()), drifted(learner()):
        text = render(monitor.snapshot(BUSY))
        result = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
        assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_values_are_those_of_the_model_and_the_loop():
    monitor = drifted()
    for seconds in 0.001, 0.003, 60:
        monitor.time_batch(seconds)
    series = scrape(monitor.snapshot(BUSY))
    expected = {
        ("ready",): 1,
        ("status", "drifting"): 1,
        ("status", "healthy"): 0,
        ("check_failing", "gain"): 0,
        ("gain_interval", "low"): monitor.recent.gain.low,
        ("recall", "0.5"): {row.threshold: row.recall for row in monitor.recent.thresholds}[0.5],
        ("events_total",): 16_000,
        ("learned_total",): 15_000,
        ("rejected_total", "json"): 2,
        ("label_outcomes_total", "joined"): 5,
        ("waiting_events",): 3,
        ("lag_records", "clicks/0"): 7,
        ("weight_mean", "", "x3"): monitor.model.weights["x3"],
        ("weight_std", "", "x3"): monitor.model.weights_std["x3"],
        ("evaluated_loss_total",): 16_000 * monitor.lifetime.log_loss,
        ("drift_alarms_total", "weight"): 1,
        ("drift_alarm_timestamp_seconds", "", "up", "x3", "weight"): monitor.alarms[0].time,
        ("batch_duration_seconds_bucket", "0.001"): 1,
        ("batch_duration_seconds_bucket", "10.0"): 2,
        ("batch_duration_seconds_count",): 3,
    }
    assert {key: series[key] for key in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("events", [0, 200])
def test_what_is_undefined_is_absent_and_alarm_counters_start_at_zero(learner, events):
    monitor = watch([{"flag": 1}] * events, [True] * events, model=learner())
    series = scrape(monitor.snapshot(Progress("test", problem="Connecting")))
    assert [series["drift_alarms_total", kind] for kind in KINDS] == [0] * len(KINDS)
    assert (series["ready",], series["check_failing", "ready"]) == (0, 1)
    assert series["check_failing_since_timestamp_seconds", "ready"] <= time.time()
    assert ("auc",) not in series
    assert (("log_loss",) in series) == bool(events)


def test_strong_weights_and_alarmed_ones_are_exported():
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 120))
    logit = 0.4 * x[:, 60:].sum(axis=1)
    x[6000:, 7] += 3
    monitor = watch(
        x, random.logistic(size=8000) < logit, model=BayesianLogisticRegression(max_terms=0)
    )
    names = [key[2] for key in scrape(monitor.snapshot(BUSY)) if key[0] == "weight_mean"]
    names.remove("(intercept)")
    names.remove("7")
    assert len(names) == 50
    assert min(map(int, names)) >= 60


def test_checkpoint_age_grows_while_the_loop_is_stuck(monkeypatch):
    snapshot = drifted().snapshot(BUSY)
    monkeypatch.setattr(time, "time", lambda: BUSY.checkpointed_at + 90)
    assert scrape(snapshot)["checkpoint_age_seconds",] == pytest.approx(90)


def test_ten_thousand_awkward_names_give_a_bounded_scrape():
    series = scrape(awkwardly_named().snapshot(BUSY))
    assert series["features",] > 10_000
    assert len(series) < 600
    for name in [*AWKWARD[:4], "lone\\ud800", "1"]:
        assert ("weight_mean", "", name) in series


@contextlib.contextmanager
def exporting(monitor):
    text = render(monitor.snapshot(BUSY))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(text)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_grafana_can_choose_and_show_a_weight_whatever_its_name():
    board, monitor = json.loads(DASHBOARD.read_text()), awkwardly_named()
    menu = board["templating"]["list"][-1]
    (panel,) = [panel for panel in board["panels"] if panel.get("repeat") == "feature"]
    pattern = menu["regex"].strip("/").replace("(?<", "(?P<")
    with exporting(monitor) as target, prometheus(target) as server:
        server.hold()

        def ask(query, **choices):
            return server.query(Template(query).substitute(choices, job="stream-logit", top=64))

        # As Grafana writes each result before it applies the pattern.
        texts = (
            ", ".join(f'{name}="{value}"' for name, value in sorted(labels.items()))
            for labels, _ in ask(menu["query"].removeprefix("query_result"))
        )
        keys = {
            found["text"][:-1]: found["value"] for found in map(re.compile(pattern).search, texts)
        }
        for name in AWKWARD[:4]:
            ((_, shown),) = ask(panel["targets"][1]["expr"], feature=keys[name])
            assert shown == pytest.approx(monitor.model.weights[name])


def test_prometheus_adds_up_workers_and_sees_a_first_alarm():
    one, other = drifted(), awkwardly_named()
    with exporting(one) as first, exporting(other) as second, prometheus(first, second) as server:
        server.hold()
        ((_, loss),) = server.query(
            "sum(stream_logit_evaluated_loss_total) / sum(stream_logit_evaluated_total)"
        )
        ((labels, _),) = server.query("time() - stream_logit_drift_alarm_timestamp_seconds < 900")
    assert loss == pytest.approx(
        (16_000 * one.lifetime.log_loss + 400 * other.lifetime.log_loss) / 16_400
    )
    assert (labels["feature"], labels["direction"]) == ("x3", "up")
