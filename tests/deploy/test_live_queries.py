"""The dashboard and the alerts, on a real Prometheus that scrapes real workers of a real topic."""

import itertools
import json
import math
import re
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import pytest
from kafka import KafkaProducer

from stream_logit.demo.payments import FIRST_CHANGE, payments
from tests.deploy.files import ALERTS, DASHBOARD, alert_rules
from tests.support.broker import HOST, free_ports
from tests.support.prometheus import prometheus

BOARD = json.loads(DASHBOARD.read_text())
PANELS = {panel["title"]: panel for panel in BOARD["panels"] if panel["type"] != "row"}
VARIABLES = {variable["name"]: variable for variable in BOARD["templating"]["list"]}
CHOICES = {
    "job": "stream-logit",
    "top": "2",
    "__rate_interval": "5m",
    "__range": "900s",
    "__from": "0",
}
PARTITIONS = 2
STRETCH = 3000
UNLABELLED = 25


@pytest.fixture(scope="module", params=[1, 2], ids=["one process", "group of two"])
def workers(request):
    return request.param


@pytest.fixture(scope="module")
def server(workers, broker, tmp_path_factory):
    """Prometheus, after a stream with late labels, a bad record and a change in `amount`."""
    topic, ports = broker.create_topic(PARTITIONS), free_ports(workers)
    options = [
        broker.url(topic),
        "--label-wait=1h",
        "--baseline=old",
        *([f"--group={topic}"] if workers > 1 else []),
    ]
    with ExitStack() as stack:
        for port in ports:
            stack.enter_context(worker(tmp_path_factory.mktemp("worker"), port, options))
        targets = [f"{HOST}:{port}" for port in ports]
        server = stack.enter_context(prometheus(*targets, rule_files=[ALERTS]))
        producer = stack.enter_context(closing(KafkaProducer(bootstrap_servers=broker.address)))
        server.wait_for(f"count(count by (instance) (stream_logit_lag_records)) == {workers}", 120)

        def send(message):
            producer.send(topic, json.dumps(message).encode(), message["id"].encode())

        # Each stretch is learned before the next is sent, as partitions are read in no fixed order.
        stream, learned = itertools.islice(payments(), FIRST_CHANGE - 2 * STRETCH, None), 0
        for _ in range(3):
            for event in itertools.islice(stream, STRETCH):
                label = event.pop("label")
                send(event | {"old": 0.1})
                send({"id": event["id"], "label": label})
            learned += STRETCH
            server.wait_for(f"sum(stream_logit_learned_total) == {learned}", 120)
        for event in itertools.islice(stream, UNLABELLED):
            send(event | {"label": None})
        producer.send(topic, b"not JSON")

        server.wait_for(f"sum(stream_logit_events_total) == {learned + UNLABELLED}")
        server.wait_for("sum(stream_logit_rejected_total) == 1")
        server.wait_for(f"count(stream_logit_drift_alarm_timestamp_seconds) >= {workers}")
        server.hold()
        (labels, _), *_ = server.query('stream_logit_weight_info{feature="amount"}')
        CHOICES["feature"] = labels["key"]
        yield server


@contextmanager
def worker(folder, port, options):
    command = [sys.executable, "-m", "stream_logit", "run", f"--port={port}", *options]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def ask(server, expression):
    return server.query(re.sub(r"\$(\w+)", lambda found: CHOICES[found[1]], expression))


def shown(server, title):
    """Each value in a panel, query by query."""
    answers = (ask(server, target["expr"]) for target in PANELS[title]["targets"])
    return [[value for _, value in answer] for answer in answers]


def test_every_query_of_every_panel_has_data(server):
    blank = [
        title
        for title in PANELS
        if not all(values and all(map(math.isfinite, values)) for values in shown(server, title))
    ]
    assert blank == []


def test_shares_of_the_stream_add_up(server):
    assert shown(server, "Waiting for labels") == [[UNLABELLED]]
    assert shown(server, "Workers ready") == [[1]]
    assert [len(values) for values in shown(server, "Lag")] == [PARTITIONS]


@pytest.mark.parametrize(
    ("title", "metric"),
    [
        ("Uncertainty", "posterior_uncertainty"),
        ("KL divergence from the reference", "posterior_kl_nats"),
    ],
)
def test_the_shared_posterior_is_not_added_up(server, title, metric):
    each = [value for _, value in server.query(f"stream_logit_{metric}")]
    [[value]] = shown(server, title)
    assert min(each) <= value <= max(each)


def test_the_band_is_a_95_percent_interval_round_the_weight(server):
    (_, mean), *_ = server.query('stream_logit_weight_mean{feature="amount"}')
    (_, std), *_ = server.query('stream_logit_weight_std{feature="amount"}')
    band = [value for (value,) in shown(server, "$feature")]
    assert band == pytest.approx([mean + 1.96 * std, mean, mean - 1.96 * std])


def test_one_change_shows_once_and_names_its_feature(server):
    (annotation,) = BOARD["annotations"]["list"]
    for expression in (PANELS["Alarms"]["targets"][0]["expr"], annotation["expr"]):
        named = [labels for labels, _ in ask(server, expression)]
        assert named == [{"kind": "weight", "feature": "amount", "direction": "down"}]
    assert shown(server, "Recent alarms") == [[1]]


def test_one_change_raises_one_alert(server):
    firing = server.wait_for('ALERTS{alertstate="firing"}')
    assert [(labels["alertname"], labels.get("feature")) for labels, _ in firing] == [
        ("StreamLogitDrift", "amount")
    ]


def test_the_feature_menu_offers_the_largest_weights_and_the_alarmed_one(server):
    query = VARIABLES["feature"]["query"].removeprefix("query_result")
    offered = [labels["name"].strip() for labels, _ in ask(server, query)]
    assert "amount" in offered
    assert len(offered) == len(set(offered)) == int(CHOICES["top"]) + 1


def test_rules_and_menus_use_metrics_that_exist(server):
    queries = [rule["expr"] for rule in alert_rules()] + [v["query"] for v in VARIABLES.values()]
    used = set(re.findall(r"stream_logit_\w+", " ".join(queries)))
    assert used
    assert [metric for metric in used if not server.query(metric)] == []
