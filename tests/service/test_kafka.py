"""One process on a real broker, scraped by a real Prometheus."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from stream_logit import BayesianLogisticRegression, load
from stream_logit.streams.options import LIBRARIES
from tests.support.broker import PASSWORD, USERNAME, free_ports
from tests.support.prometheus import prometheus
from tests.support.service import (
    Service,
    click_stream,
    consume,
    failure,
    produce,
    until,
    without,
)

EVENTS = [without(event, "t") for event in click_stream(6000)]


def test_a_stop_and_restart_halfway_gives_the_librarys_posterior(broker, cli, library):
    frame, url = pl.DataFrame(EVENTS), broker.url(broker.create_topic())
    command = ["run", url, "--kafka-client", library, "--port", 0, "--json"]
    frame[:3000].write_csv("first.csv")
    frame[3000:].write_csv("second.csv")
    assert cli("send", "first.csv", url, "--json") == {"events": 3000, "rejected": 0}
    with Service(*command) as service:
        service.wait_for("learned_total", 3000)
        assert service.stop()["learned"] == 3000
    cli("send", "second.csv", url)

    model = BayesianLogisticRegression()
    model.learn_many(frame.drop("id", "label"), frame["label"])
    with Service(*command) as service, prometheus(service.url.removeprefix("http://")) as scraper:
        scraper.wait_for("stream_logit_learned_total == 6000")
        for query in (
            "stream_logit_lag_records == 0",
            "stream_logit_log_loss < stream_logit_baseline_log_loss",
            "stream_logit_accuracy > 0.7",
            'stream_logit_rejected_total{reason="malformed"} == 0',
            f'abs(stream_logit_weight_mean{{feature="price"}} - {model.weights["price"]}) < 1e-12',
            'stream_logit_weight_std{feature="price"} > 0',
        ):
            assert scraper.wait_for(query)
        posterior = load(service.stop()["state"]).posterior
    np.testing.assert_array_equal(posterior.mean, model.posterior.mean)
    np.testing.assert_array_equal(posterior.covariance, model.posterior.covariance)


def test_every_event_counts_once_through_a_kill_an_outage_and_new_partitions(broker):
    """Both clients share the one outage."""
    topic, commands, outputs = broker.create_topic(3), [], []
    for library in LIBRARIES:
        scores, dead = broker.create_topic(), broker.create_topic()
        command = ["run", broker.url(topic), "--kafka-client", library, "--port", 0, "--json"]
        command += ["--output", broker.url(scores), "--dead-letter", broker.url(dead)]
        commands.append([*command, "--state", library])
        outputs.append((scores, dead))
    produce(broker, topic, [*EVENTS[:2000], b"not JSON"])
    for command in commands:
        with Service(*command, "--checkpoint-every", "1h") as service:
            service.wait_for("learned_total", 2000)

    def statuses(path, body=None):
        return {service.request(path, body)[0] for service in services}

    with Service(*commands[0]) as first, Service(*commands[1]) as second:
        for service in (services := [first, second]):
            service.wait_for("learned_total", 2000)
        broker.kill()
        try:
            until(lambda: statuses("/readyz") == {503}, "the outage to show")
            assert statuses("/healthz") == statuses("/predict", {}) == {200}
        finally:
            broker.start()
        until(lambda: statuses("/readyz") == {200}, "the outage to end")
        broker.add_partitions(topic, 5)
        produce(broker, topic, EVENTS[2000:])
        for service in services:
            service.wait_for("learned_total", 6000)
            summary = service.stop()
            assert (summary["events"], summary["learned"], summary["rejected"]) == (6000, 6000, 1)

    for scores, dead in outputs:
        sent = Counter((s["id"], s["partition"], s["offset"]) for s in consume(broker, scores))
        assert sorted(id for id, _, _ in sent) == sorted(event["id"] for event in EVENTS)
        assert {letter["record"] for letter in consume(broker, dead)} == {"not JSON"}


def test_labels_on_their_own_topic_are_joined_across_partitions(broker, cli):
    stream, views, clicks = click_stream(6000), broker.create_topic(3), broker.create_topic(2)
    produce(broker, views, [without(event, "label") for event in stream])
    produce(broker, clicks, [{"id": e["id"], "t": e["t"] + 3, "label": e["label"]} for e in stream])
    options = ["--labels", broker.url(clicks), "--label-wait", "5s", "--time", "t", "--port", 0]
    summary = cli("run", broker.url(views), *options, "--exit-at-end", "--json")
    assert (summary["learned"], summary["label_outcomes"]) == (6000, {"joined": 6000})


def test_a_secret_reaches_no_log_checkpoint_metric_or_page(broker):
    topic = broker.create_topic()
    produce(broker, topic, EVENTS[:10])
    options = ["--tls-ca", broker.certificate, "--sasl-username", USERNAME, "--port", 0, "--json"]
    environment = os.environ | {"STREAM_LOGIT_SASL_PASSWORD": PASSWORD}
    with Service("run", broker.url(topic, "SASLTLS"), *options, env=environment) as service:
        service.wait_for("learned_total", 10)
        texts = [service.request(path)[1] for path in ("/", "/metrics", "/readyz")]
        saved = filter(Path.is_file, Path(service.stop()["state"]).rglob("*"))
        texts += [path.read_text("latin-1") for path in saved]
        assert not any(PASSWORD in text for text in [*texts, service.log])


def test_an_unknown_topic_or_absent_broker_gets_one_clear_line(broker):
    assert "does not exist" in failure("run", broker.url("no-such-topic"), "--port", 0)
    nowhere = f"kafka://127.0.0.1:{free_ports(1)[0]}/events"
    impatient = ["--kafka-setting", "bootstrap_timeout_ms=500"]
    assert "cannot connect" in failure("run", nowhere, "--port", 0, *impatient)
