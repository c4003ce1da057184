"""Labels that come after their events, or before, twice or never."""

import functools
import heapq
import itertools
import json
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from stream_logit import BayesianLogisticRegression, Schema, load
from stream_logit.service import joining_intake, worker
from stream_logit.service.join import clocks
from stream_logit.streams.files import text
from tests.support.service import (
    Service,
    click_stream,
    produce,
    read_lines,
    without,
    write_lines,
)

WAIT = ["--label-wait", "1m", "--time", "t", "--state", "state", "--json"]
STREAM = click_stream(4000)
EVENTS = [without(event, "label") for event in STREAM]
LABELS = sorted(
    (
        {"id": event["id"], "t": event["t"] + delay, "label": event["label"]}
        for event, delay in zip(STREAM, np.random.default_rng(0).uniform(0, 50, 4000), strict=True)
    ),
    key=lambda label: label["t"],
)
INTERLEAVED = list(heapq.merge(EVENTS, LABELS, key=lambda record: record["t"]))


@functools.cache
def by_hand():
    """Score each event when it comes, and learn it when its label does."""
    model, served = BayesianLogisticRegression(schema=Schema(time="t")), {}
    features = {event["id"]: event for event in EVENTS}
    for record in INTERLEAVED:
        if "label" in record:
            model.learn_one(features[record["id"]], record["label"])
        else:
            served[record["id"]] = model.predict_proba_one(features[record["id"]])[True]
    return model, list(served.values())


@pytest.mark.parametrize("layout", ["one file", "one table", "two files", "in pieces"])
def test_a_replay_on_event_time_matches_the_live_order(cli, layout):
    options = [*WAIT, "--output", "scores.jsonl"]
    if layout == "one file":
        summary = cli("run", write_lines("all.jsonl", INTERLEAVED), *options)
    elif layout == "one table":
        pl.DataFrame(INTERLEAVED, infer_schema_length=None).write_csv("all.csv")
        summary = cli("run", "all.csv", *options)
    elif layout == "two files":
        labels = write_lines("labels.jsonl", LABELS)
        summary = cli("run", write_lines("events.jsonl", EVENTS), "--labels", labels, *options)
    else:
        for start in range(0, 8000, 1100):
            piece = INTERLEAVED[start : start + 1100]
            summary = cli("run", write_lines("all.jsonl", piece, "ab"), *options)

    model, served = by_hand()
    assert (summary["events"], summary["learned"], summary["waiting"]) == (4000, 4000, 0)
    assert summary["label_outcomes"] == {"joined": 4000}
    assert load("state").weights == model.weights
    assert [score["probability"] for score in read_lines("scores.jsonl")] == pytest.approx(served)
    assert summary["log_loss"] == pytest.approx(log_loss([e["label"] for e in STREAM], served))


def test_a_label_may_come_first_twice_or_too_late(cli):
    def event(id, t):
        return {"id": id, "t": t, "x": t, "huge": 10**30}

    def label(id, t):
        return {"id": id, "t": t, "label": 1}

    records = [label("first", 0), label("stray", 0), event("first", 1), event("twice", 2)]
    records += [event("twice", 2), label("twice", 3), label("twice", 4), event("late", 5)]
    records += [{"t": 6, "x": 1}, label("late", 100), event("waits", 101)]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT)
    assert (summary["events"], summary["learned"], summary["waiting"]) == (6, 2, 1)
    cases = ["early", "joined", "repeated_event", "duplicate", "no_id", "unmatched", "late"]
    assert summary["label_outcomes"] == dict.fromkeys([*cases, "expired"], 1)


@pytest.mark.parametrize(
    ("places", "shift"), [([500], 7200), ([0], 3e7), ([500, 501, 502], 1e9), ([500], -1e9)]
)
def test_a_wrong_time_ends_no_other_wait(cli, places, shift):
    records = [r | {"t": r["t"] + shift} if i in places else r for i, r in enumerate(INTERLEAVED)]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT)
    assert summary["learned"] >= 4000 - len(places)


def test_a_last_event_far_ahead_ends_every_wait(cli):
    records = [*EVENTS[:100], EVENTS[100] | {"t": 1.8e9}]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT, "--unlabelled", "negative")
    assert (summary["learned"], summary["waiting"]) == (100, 1)


def test_a_label_may_bring_other_fields_and_only_positives_are_called_out(cli):
    records = [r | {"via": "app"} if "label" in r else r for r in INTERLEAVED if r.get("label", 1)]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT)
    assert (summary["events"], summary["learned"]) == (4000, len(records) - 4000)
    assert "--unlabelled negative" in cli.log


def test_the_wall_clock_makes_up_for_an_outage_only_by_degrees():
    clock = clocks.WallClock({"now": time.time() - 3600})
    clock.catch_up(is_final=False)
    assert clock.now < time.time() - 3590


@pytest.mark.parametrize("has_times", [True, False])
def test_silence_as_a_negative_keeps_probabilities_calibrated(cli, has_times):
    stream = click_stream(30_000, intercept=-3.5)
    clicks = [{"id": e["id"], "t": e["t"] + 5, "label": 1} for e in stream if e["label"]]
    write_lines("views.jsonl", [without(event, "label") for event in stream])
    write_lines("clicks.jsonl", [click if has_times else without(click, "t") for click in clicks])
    options = ["--labels", "clicks.jsonl", "--unlabelled", "negative", "--output", "s.jsonl"]
    summary = cli("run", "views.jsonl", *options, *WAIT)
    assert summary["learned"] + summary["waiting"] == 30_000

    in_order = BayesianLogisticRegression(schema=Schema(time="t"))
    learned = pl.DataFrame(stream[: summary["learned"]])
    in_order.learn_many(learned, learned["label"])
    assert load("state").weights == in_order.weights
    served = np.mean([score["probability"] for score in read_lines("s.jsonl")][3000:])
    assert served == pytest.approx(np.mean([event["label"] for event in stream[3000:]]), rel=0.1)


def test_without_event_time_a_quiet_stream_still_ends_its_waits():
    options = ["--label-wait", "300ms", "--unlabelled", "negative", "--port", 0]
    with Service("run", "-", *options, stdin=subprocess.PIPE) as service:
        service.process.stdin.write(json.dumps(EVENTS[0]).encode() + b"\n")
        service.process.stdin.flush()
        service.wait_for("learned_total", 1)
        assert service.metric("waiting_events") == 0


def test_downtime_does_not_expire_events_whose_labels_are_unread(cli, monkeypatch):
    options = ["--label-wait", "1m", "--json"]
    assert cli("run", write_lines("all.jsonl", EVENTS[:10]), *options)["waiting"] == 10
    later = SimpleNamespace(time=lambda: time.time() + 61, monotonic=time.monotonic)
    monkeypatch.setattr(clocks, "time", later)
    labels = [{"id": event["id"], "label": 1} for event in EVENTS[:9]]
    summary = cli("run", write_lines("all.jsonl", labels, "ab"), *options)
    assert summary["label_outcomes"] == {"joined": 9, "expired": 1}


def test_at_the_cap_new_events_are_scored_but_do_not_wait(cli):
    summary = cli("run", write_lines("events.jsonl", EVENTS[:100]), "--max-waiting", 30, *WAIT)
    assert (summary["events"], summary["waiting"]) == (100, 30)
    assert summary["label_outcomes"] == {"over_capacity": 70}


def test_a_state_cannot_stop_waiting(cli):
    cli("run", write_lines("events.jsonl", EVENTS[:10]), *WAIT)
    cli("run", "events.jsonl", *WAIT[2:], status=1)
    assert "no --label-wait" in cli.log


def test_classes_can_come_late_too(cli):
    named = [r | {"label": f"c{r['label']}"} if "label" in r else r for r in INTERLEAVED]
    summary = cli(
        "run",
        write_lines("all.jsonl", named),
        "--model",
        "bayes-softmax",
        *WAIT,
        "--output",
        "s.csv",
    )
    assert (summary["learned"], sorted(load("state").classes)) == (4000, ["cFalse", "cTrue"])
    assert summary["log_loss"] < 0.55


def test_events_that_bring_their_labels_are_scored_as_without_a_wait(cli):
    command = ["run", write_lines("events.jsonl", click_stream(500)), "--no-state", "--json"]
    plain, waiting = cli(*command), cli(*command, "--label-wait", "30m")
    assert waiting["log_loss"] == plain["log_loss"]


def test_a_label_with_fields_that_comes_before_its_event_is_called_ambiguous(cli):
    records = [{"id": 7, "t": 0, "label": 1, "reviewer": "r2"}, {"id": 7, "t": 1, "amount": 5}]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT)
    assert summary["label_outcomes"]["ambiguous"] == 1
    assert "the id '7' is ambiguous: a record with a label and the fields reviewer" in cli.log
    summary = cli("run", "all.jsonl", *WAIT, "--ignore", "reviewer,t", "--state", "advised")
    assert (summary["label_outcomes"], list(load("advised").weights)) == ({"early": 1}, ["amount"])


@pytest.mark.parametrize(("orphans", "capacity"), [(6000, 10_000), (30_000, 10_000), (6000, 1000)])
@pytest.mark.parametrize("layout", ["first", "spread", "with the events"])
def test_labels_without_events_never_cost_a_real_one(cli, monkeypatch, layout, orphans, capacity):
    monkeypatch.setattr(text, "JSON_ROWS", capacity // 4)
    stream = click_stream(24_000, intercept=0)
    events = [without(event, "label") for event in stream]
    real = [{"id": event["id"], "label": 1} for event in stream if event["label"]]
    stray = [{"id": f"gone{i}", "label": 1} for i in range(orphans)]
    options = [*WAIT, "--unlabelled", "negative", "--max-waiting", capacity]
    if layout == "with the events":
        labelled = (
            [{"id": e["id"], "label": 1}] * e["label"] + [without(e, "label")] for e in stream
        )
        events = [*stray, *itertools.chain(*labelled)]
    else:
        ranked = [(i / len(part), r) for part in (stray, real) for i, r in enumerate(part)]
        spread = [record for _, record in sorted(ranked, key=lambda pair: pair[0])]
        options += [
            "--labels",
            write_lines("labels.jsonl", spread if layout == "spread" else stray + real),
        ]
    outcomes = cli("run", write_lines("events.jsonl", events), *options)["label_outcomes"]
    assert outcomes.get("early", 0) + outcomes.get("joined", 0) == len(real)


def test_waits_that_end_at_once_are_learned_in_bounded_steps(cli, monkeypatch):
    sizes, process = [], worker.process
    monkeypatch.setattr(text, "JSON_ROWS", 100)
    monkeypatch.setattr(joining_intake, "WAITS_PER_STEP", 50)
    monkeypatch.setattr(
        worker, "process", lambda *a, **k: sizes.append(len(a[1].events)) or process(*a, **k)
    )
    records = EVENTS[:1500] + [event | {"t": event["t"] + 1e5} for event in EVENTS[1500:1800]]
    summary = cli("run", write_lines("all.jsonl", records), *WAIT, "--unlabelled", "negative")
    assert (summary["learned"], summary["waiting"], max(sizes[1:])) == (1500, 300, 250)


@pytest.mark.parametrize("layout", ["one topic", "two topics"])
def test_a_replay_over_several_partitions_matches_the_live_order(broker, cli, library, layout):
    views, clicks = broker.create_topic(4), broker.create_topic(3)
    options = [*WAIT, "--output", "scores.jsonl", "--kafka-client", library, "--exit-at-end"]
    if layout == "one topic":
        produce(broker, views, INTERLEAVED)
    else:
        produce(broker, views, EVENTS)
        produce(broker, clicks, LABELS)
        options += ["--labels", broker.url(clicks)]
    assert cli("run", broker.url(views), *options, "--port", 0)["label_outcomes"] == {
        "joined": 4000
    }
    model, served = by_hand()
    assert load("state").weights == model.weights
    assert [score["probability"] for score in read_lines("scores.jsonl")] == pytest.approx(served)


def test_scores_from_before_the_first_label_count_neither_for_nor_against_the_model(cli):
    stream = click_stream(4000, intercept=-4)
    events = write_lines("events.jsonl", [without(event, "label") for event in stream])
    clicks = [{"id": e["id"], "t": e["t"] + 1, "label": 1} for e in stream if e["label"]]
    options = ["--labels", write_lines("clicks.jsonl", clicks), "--unlabelled", "negative"]
    summary = cli("run", events, *WAIT, *options)
    assert summary["log_loss"] > 600 * np.log(2) / summary["learned"]
    assert (
        0.02
        < summary["gain"]
        == pytest.approx(1 - summary["log_loss"] / summary["baseline_log_loss"])
    )


def test_a_file_of_late_labels_is_not_used_up_without_a_wait(cli):
    source = write_lines("late.jsonl", INTERLEAVED)
    cli("run", source, "--time", "t", "--state", "state", status=1)
    assert "(4,000) look like late labels" in cli.log
    assert cli("run", source, *WAIT)["learned"] == 4000


def test_a_table_of_labels_needs_no_times(cli):
    pl.DataFrame(LABELS).drop("t").write_csv("labels.csv")
    events = write_lines("events.jsonl", EVENTS)
    assert cli("run", events, "--labels", "labels.csv", *WAIT)["learned"] == 4000
    assert "is their time" not in cli.log


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson])
def test_a_time_of_labels_under_another_name_is_pointed_out(cli, write):
    name = "labels.csv" if write is pl.DataFrame.write_csv else "labels.jsonl"
    write(pl.DataFrame(LABELS).select("id", "label", clicked=pl.lit("2024-01-31T10:00:00Z")), name)
    cli("run", write_lines("events.jsonl", EVENTS), "--labels", name, *WAIT)
    assert "the labels have no time in 't'" in cli.log
    assert "if 'clicked' is their time" in cli.log


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
@pytest.mark.parametrize("field", ["label", "id"])
def test_a_file_of_labels_that_lacks_a_field_stops_the_run_before_it_starts(cli, name, field):
    labels, events = pl.DataFrame(LABELS).rename({field: "other"}), write_lines("e.jsonl", EVENTS)
    labels.write_csv(name) if name.endswith("csv") else labels.write_ndjson(name)
    cli("run", events, "--labels", name, *WAIT, status=1)
    assert f"no record of --labels has the {field} field '{field}'" in cli.log
    assert (
        cli("run", events, "--labels", write_lines("right.jsonl", LABELS), *WAIT)["learned"] == 4000
    )


@pytest.mark.parametrize(("wait", "is_short"), [("20s", True), ("48s", False)])
def test_a_wait_that_many_labels_miss_is_pointed_out(cli, wait, is_short):
    source = write_lines("late.jsonl", INTERLEAVED)
    cli("run", source, "--time", "t", "--label-wait", wait, "--unlabelled", "negative")
    assert ("makes scores too low; lengthen --label-wait" in cli.log) == is_short


def test_waits_that_all_end_without_a_label_are_pointed_out(cli):
    events = [without(event, "label") for event in click_stream(6000)]
    cli("run", write_lines("events.jsonl", events), *WAIT)
    assert "events has met a label within its wait; check --labels" in cli.log


def test_labels_that_are_sent_again_after_a_restart_show_that_ids_match(cli):
    cli("run", write_lines("late.jsonl", INTERLEAVED), *WAIT)
    end = INTERLEAVED[-1]["t"]
    strays = [{"id": f"stray-{n}", "t": end + n, "label": n % 2} for n in range(400)]
    more = [EVENTS[-1] | {"id": "new", "t": end}, LABELS[-1], *strays]
    summary = cli("run", write_lines("late.jsonl", more, "ab"), *WAIT)
    assert summary["label_outcomes"]["unmatched"] > 100
    assert "has met an event" not in cli.log


def test_labels_that_never_meet_an_event_are_pointed_out(cli):
    labels = write_lines("labels.jsonl", [label | {"id": label["id"].upper()} for label in LABELS])
    cli("run", write_lines("events.jsonl", EVENTS), "--labels", labels, *WAIT)
    assert "labels has met an event; check that both spell their 'id' alike" in cli.log
