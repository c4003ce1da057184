"""One schema in the model, and a run that says what it has understood."""

import json
import random
import re
import subprocess
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.special import expit

from stream_logit import BayesianLogisticRegression, Schema, load
from stream_logit.service.http.predict import predict
from tests.support.service import Service, produce, read_lines, until, write_lines

START = datetime(2024, 3, 1, tzinfo=UTC)
SCHEMA = Schema(
    time="at", categorical="zip", text="note", ignore="leak", cross=["zip:plan", "plan:amount"]
)
OPTIONS = ["--time", "at", "--categorical", "zip", "--text", "note", "--ignore", "leak"]
OPTIONS += ["--cross", "zip:plan", "--cross", "plan:amount"]
VALUES = {
    "amount": [1.5, 20.0, 300.25, None, float("inf")],
    "quoted": ["12.5", "$3", "NA", None, "7"],
    "zip": [1001, 94107, None],
    "size": ["12", "XL", "M", "3.0", "N/A"],
    "plan": ["gold", " gold", "caf\u00e9", "cafe\u0301", "", None],
    "note": ["Win a prize", "see you, win", None],
    "flag": [True, False, None],
    "pay": [{"fee": 1.0, "card": "visa"}, {"fee": 90.0, "card": None}, None],
    "born": [START, START + timedelta(hours=31), None],
    "at": [START + timedelta(hours=hours) for hours in (0, 5, 100)],
    "leak": [0, 1],
}
LISTS = {
    "vector": [[0.5, 1.0], [2.0, None], None],
    "items": [[], [{"sku": "a", "n": 2}, {"sku": "b", "n": 1}], [{"sku": "a", "n": 5}]],
}


def events_of(values, size):
    choose = random.Random(0).choice
    events = [{name: choose(own) for name, own in values.items()} for _ in range(size)]
    return [x | {"label": choose([x["zip"] == 1001, x["plan"] == "gold"])} for x in events]


def as_json(event):
    return json.dumps(event, default=datetime.isoformat).encode()


def save(events, name):
    table = pl.DataFrame(events, infer_schema_length=None)
    if name.endswith("parquet"):
        table.write_parquet(name)
    elif name.endswith("csv"):
        (
            table.unnest("pay", separator=".") if table["pay"].dtype == pl.Struct else table
        ).write_csv(name)
    else:
        write_lines(name, map(as_json, events))
    return name


@pytest.mark.parametrize("values", [VALUES, VALUES | LISTS], ids=["flat", "lists"])
def test_a_raw_event_has_one_score_everywhere(cli, values):
    history = events_of(values, 400)
    cli("run", save(history, "history.jsonl"), "--state", "state", *OPTIONS)
    model, twin = load("state"), BayesianLogisticRegression(schema=SCHEMA)
    for event in history:
        twin.learn_one(event, event["label"])
    assert twin.weights == model.weights
    assert not any(name.startswith(("leak", "label")) for name in model.weights)

    event = st.fixed_dictionaries({name: st.sampled_from(own) for name, own in values.items()})

    @settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=HealthCheck)
    @given(st.lists(event, min_size=1, max_size=20))
    def check(events):
        expected = pytest.approx([model.predict_proba_one(x)[True] for x in events], abs=1e-12)
        answers = json.loads(predict(model, b"[%b]" % b",".join(map(as_json, events)), False))
        assert [answer["probability"] for answer in answers] == expected
        for frame in (
            pl.DataFrame(events),
            pd.DataFrame(events),
            pd.DataFrame(events).astype({"zip": "category"}),
        ):
            assert model.predict_proba_many(frame).to_numpy()[:, 1] == expected
        for name in ["a.jsonl", "a.parquet"] + ["a.csv"] * (values is VALUES):
            options = ["--initial-model", "state", "--no-state", "--output", "-"]
            scores = map(json.loads, cli("run", save(events, name), *options).splitlines())
            assert [score["probability"] for score in scores] == expected, name

    check()


def test_a_model_without_a_schema_has_its_fields_read_as_it_knows_them(cli):
    model, event = BayesianLogisticRegression(), {"zip": "1001", "country": " NO", "age": 30}
    for n in range(50):
        model.learn_one(event if n % 2 else {"zip": "2002", "country": "SE", "age": n}, n % 2)
    model.save("model")
    score = cli("run", write_lines("a.jsonl", [event]), "--initial-model", "model", "--output", "-")
    assert json.loads(score)["probability"] == model.predict_proba_one(event)[True]


def test_a_null_object_leaves_the_weights_of_its_fields_whole(cli):
    rng = np.random.default_rng(0)
    amounts, is_null = rng.normal(90, 10, 4000), rng.random(4000) < 0.1
    labels = rng.random(4000) < expit(np.where(is_null, 0, amounts - 90) / 10)
    rows = zip(amounts.tolist(), is_null, labels.tolist(), strict=True)
    events = [{"pay": None if null else {"amount": x}, "label": y} for x, null, y in rows]
    cli("run", write_lines("a.jsonl", events), "--state", "state")
    assert load("state").weights["pay.amount"] == pytest.approx(0.1, abs=0.01)


def postcodes(start, stop):
    codes = [(1001 + n % 4 * 900, n % 4 > 1) for n in range(start, stop)]
    events = [{"zip": code, "label": label} for code, label in codes]
    return [
        x | {"zip": "3091EW"} if n >= 200 and n % 3 == 0 else x for n, x in enumerate(events, start)
    ]


def test_odd_values_are_counted_and_shown_and_the_advice_works(cli):
    command = ["run", write_lines("a.jsonl", postcodes(0, 500)), "--state", "state", "--json"]
    summary = cli(*command)
    assert (summary["learned"], summary["rejected"]) == (500, 0)
    assert summary["odd_values"] == {"zip": {"count": 100, "example": "'3091EW' is not a number"}}
    assert "100 in zip, read as missing: '3091EW'" in cli("inspect", "state")
    cli(*command[:2], "--no-state")
    advice = re.search(r"a.jsonl:202: '3091EW'.* pass (.*), with a new --state", cli.log)[1].split()

    cli(*command, "--categorical", "other", status=1)
    cli(*command, *advice)
    assert re.search("\nzip +categories\n", cli("inspect", "state"))
    write_lines("a.jsonl", postcodes(500, 900), "ab")
    assert cli(*command, *advice, "--output", "s.jsonl")["odd_values"] == summary["odd_values"]
    assert 0.3 < read_lines("s.jsonl")[0]["probability"] < 0.7
    model = load("state")
    assert "zip=3091EW" in model.weights
    assert model.predict_proba_one({"zip": 3701})[True] > 0.8


def test_the_advice_works_in_a_group(cli, broker, group):
    topic = broker.create_topic()
    command = ["run", broker.url(topic), *group, "--exit-at-end", "--state", "state"]
    produce(broker, topic, postcodes(0, 500))
    assert cli(*command)["odd_values"]["zip"]["count"] == 100
    produce(broker, topic, postcodes(500, 900))
    assert cli(*command, "--categorical", "zip")["odd_values"]["zip"]["count"] == 100
    model = load("state")
    assert (model.n_learned, model.schema.categorical) == (900, ("zip",))
    assert [model.predict_one({"zip": code}) for code in (1001, 3701)] == [False, True]


ROWS = [{"user_id": f"u{n}", "amount": n % 7, "clicked": n % 2} for n in range(1500)]
CHANGES = [{"before": None, "after": row, "op": "c"} for row in ROWS]
POSITIVES = [{"amount": 140, "label": True}, {"amount": 60}] * 200
VERDICTS = [{"amount": 140, "label": "fraud"}, {"amount": 60, "label": "ok"}] * 200


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ROWS, [], "no record has the label field 'label'"),
        (ROWS, ["--label", "clickd"], "the nearest is 'clicked'"),
        (ROWS, ["--label", "clickd", "--label-wait", "1h"], "the nearest is 'clicked'"),
        (ROWS, ["--label", "clicked", "--ignore", "userid"], "--ignore names 'userid'.*'user_id'"),
        (ROWS, ["--label", "clicked", "--cross", "amount:shop"], "--cross names 'shop'"),
        (ROWS, ["--label", "clicked", "--positive", "yes"], "only one class.*--positive"),
        (ROWS, ["--cross", "label:amount"], "'label' cannot be crossed"),
        (ROWS, ["--cross", "amount,user_id"], "as in A:B, not 'amount,user_id'"),
        (CHANGES, ["--label", "clicked"], "pass --root after"),
        (CHANGES, ["--label", "clicked", "--root", "aftr"], "--root names 'aftr'.*'after'"),
        (
            [{"payload": x} for x in CHANGES],
            ["--label", "clicked", "--root", "payload"],
            "--root payload.after if",
        ),
        (
            "payload.after.label,payload.op\n1,c\n0,c\n",
            ["--root", "payload"],
            "--root payload.after if",
        ),
        (VERDICTS, [], "400 of the labels cannot be read.*'fraud'.*--positive"),
        ("a,label\n1,fraud\n2,ok\n", [], "2 of the labels cannot be read"),
        ("a,label\n" + "1,fraud\n2,no\n" * 20, [], "20 of the labels cannot be read"),
        (VERDICTS, ["--positive", "Fruad"], "only one class.*Labels seen: 'fraud', 'ok'"),
        (POSITIVES, [], "only one class.*--unlabelled negative"),
        ("39,clerk,0\n50,cook,1\n", [], "no header.*--columns"),
        ("red,clerk,no\nblue,cook,yes\n", [], "label field 'label'.*--columns"),
        ("a,label\n1,\n2,\n", [], "no record has the label field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_what_was_meant_stops_before_anything_is_done(
    cli, content, options, message
):
    if isinstance(content, str):
        Path("events").write_text(content)
    else:
        write_lines("events", content)
    cli("run", "events", *options, "--output", "scores.csv", status=1)
    (line,) = cli.log.splitlines()
    assert re.search(message, line)
    assert [path.name for path in Path().iterdir()] == ["events"]


def test_a_trained_model_brings_its_roles_and_may_only_score(cli):
    mail = [{"size": n % 2, "w": 2, "kind": ["ham", "spam"][n % 2]} for n in range(100)]
    roles = ["--label", "kind", "--positive", "spam", "--weight", "w"]
    cli("run", write_lines("a.jsonl", mail), *roles, "--state", "state")
    start = ["--initial-model", "state", "--no-state", "--json"]
    assert cli("run", "a.jsonl", *start)["learned"] == 100
    Path("new.csv").write_text("size\n1\n0\n")
    for options in ([], roles):
        assert cli("run", "new.csv", *start, *options)["events"] == 2
    cli("run", "a.jsonl", *start, "--label", "knd", status=1)
    write_lines("b.jsonl", [event | {"kind": event["size"]} for event in mail])
    cli("run", "b.jsonl", *start, status=1)
    assert "only one class" in cli.log
    assert cli("run", "b.jsonl", *start, "--positive", "1")["log_loss"] < 0.2


def test_what_comes_late_in_a_file_is_not_taken_for_absent(cli):
    events = [{"a": n, "label": 0} for n in range(15_000)] + [{"rare": 1, "a": 1, "label": 1}]
    summary = cli("run", write_lines("a.jsonl", events), "--ignore", "rare", "--json")
    assert (summary["learned"], "warning: only" in cli.log) == (15_001, False)


def test_no_label_may_mean_no_without_a_wait(cli):
    cli("run", write_lines("a.jsonl", POSITIVES), "--unlabelled", "negative", "--state", "state")
    model = load("state")
    assert [model.predict_one({"amount": amount}) for amount in (140, 60)] == [True, False]


def test_an_envelope_is_learned_and_scored_as_its_event(cli):
    deletes = [{"before": ROWS[0], "after": None, "op": "d"}] * 3
    options = ["--label", "clicked", "--json", "--state"]
    summary = cli(
        "run", write_lines("a.jsonl", CHANGES + deletes), "--root", "after", *options, "a"
    )
    assert [summary[key] for key in ("learned", "deletes", "rejected")] == [1500, 3, 0]
    cli("run", write_lines("b.jsonl", ROWS), *options, "b")
    (flat := pd.json_normalize(CHANGES)).to_csv("c.csv", index=False)
    cli("run", "c.csv", "--root", "after", *options, "c")
    assert load("a").weights == load("b").weights == load("c").weights
    scores = [load("a").predict_proba_one(x) for x in (CHANGES[1], ROWS[1], dict(flat.iloc[1]))]
    assert scores == [load("b").predict_proba_one(ROWS[1])] * 3


def test_cloud_events_keep_their_id_and_time_without_a_root(cli):
    envelope = {"specversion": "1.0", "type": "order", "source": "/shop", "time": "2024-01-01"}
    events = [envelope | {"id": f"e{n}", "data": {"fee": n, "fraud": n % 2}} for n in range(40)]
    options = ["--label", "data.fraud", "--time", "time", "--ignore", "specversion,type,source"]
    cli(
        "run",
        write_lines("a.jsonl", events),
        *options,
        "--cross",
        "time.hour:data.fee",
        "--state",
        "state",
        "--output",
        "s.jsonl",
    )
    assert {"data.fee", "time.weekday=Mon", "time.hour:data.fee=0:1"} <= set(load("state").weights)
    assert (read_lines("s.jsonl")[0]["id"], "--root" in cli.log) == ("e0", False)


def test_a_pipe_of_one_class_fails_at_its_end():
    with Service("run", "-", "--no-state", stdin=subprocess.PIPE) as service:
        service.process.communicate(write_lines(Path("a"), POSITIVES).read_bytes(), 90)
        assert service.process.returncode == 1
        assert "error: only one class was seen" in service.log


def test_a_topic_says_at_once_what_is_wrong_until_it_is_right(broker):
    topic = broker.create_topic()
    produce(broker, topic, ROWS[:200])
    with Service(
        "run", broker.url(topic), "--label", "clicked", "--ignore", "userid", "--port", 0
    ) as service:

        def reason():
            status, text = service.request("/dashboard/view.json")
            return json.loads(text).get("reason", "") if status == 200 else ""

        until(lambda: "--ignore names 'userid'" in reason(), "the dashboard to say so")
        assert service.log.count("--ignore names 'userid'") == 1
        produce(broker, topic, [{"userid": 1, "amount": "lots"}])
        service.wait_for("odd_values_total", 1)
        until(lambda: "userid" not in reason(), "the dashboard to recover")


def test_the_log_and_inspect_show_how_each_field_is_read(cli):
    rng = random.Random(0)
    events = [
        {
            "request": str(uuid.UUID(int=rng.getrandbits(128))),
            "store": rng.choice([10234, 48811, 90417, 55502]),
            "age": rng.randrange(18, 80),
            "message": " ".join(
                rng.sample(["a", "quick", "brown", "fox", "jumps", "over", "dogs"], 4)
            ),
            "price": rng.choice(["AJiWfw==", "MDk=", "BNI="]),
            "country": rng.choice(["NO", "SE"]),
            "at": (START + timedelta(minutes=n)).isoformat(),
            "vector": [rng.random() for _ in range(50)],
            "label": n % 2,
        }
        for n in range(300)
    ]
    cli("run", write_lines("a.jsonl", events), "--state", "state")
    lines = [line.partition(" info: ")[2] for line in cli.log.splitlines()]
    assert {row[0]: row[1:] for row in (re.split("  +", line) for line in lines)} == {
        "Field": ["Read as"],
        "label": ["label"],
        "request": ["categories", "looks like an id; pass --id or --ignore request"],
        "store": ["number", "looks like integer codes; if so, pass --categorical store"],
        "age": ["number"],
        "message": ["categories", "looks like free text; pass --text message"],
        "price": [
            "categories",
            "looks encoded, as base64 or JSON; have the producer send it plainly",
        ],
        "country": ["categories"],
        "at": ["date, hour, weekday"],
        "vector.*": ["numbers by position"],
    }
    assert "\n".join(lines) in cli("inspect", "state")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_small_time_has_no_hour_or_weekday(cli, name):
    events = [{"ts": 45292 + n * 0.13, "pay": n % 3, "label": n % 2} for n in range(40)]
    cli("run", save(events, name), "--time", "ts", "--state", "state")
    assert list(load("state").weights) == ["pay"]
    assert re.search("ts +time +has no dates", cli.log)


def test_an_empty_list_is_no_field(cli):
    events = [{"items": [{"sku": "a"}], "label": 1}, {"items": [], "label": 0}]
    cli("run", write_lines("a.jsonl", events), "--state", "state")
    fields = cli("inspect", "state", "--json")["fields"]
    assert [row["field"] for row in fields] == ["label", "items.sku"]


def test_a_group_has_one_schema(broker, group):
    topic = broker.create_topic(2)
    with ExitStack() as running:
        workers = [
            running.enter_context(Service("run", broker.url(topic), *group, "--state", n))
            for n in "ab"
        ]
        shares = [f"reading {topic}/0\n", f"reading {topic}/1\n"]
        until(lambda: all(any(s in w.log for w in workers) for s in shares), "a partition each")
        for partition, codes in enumerate([(1001, 2002), ("A1", "B2")]):
            events = [{"zip": codes[n % 2], "label": n % 2} for n in range(300)]
            produce(broker, topic, events, partition=partition)
        until(lambda: sum(w.metric("learned_total") for w in workers) == 600, "all to be learned")

        def answers():
            found = {w.request("/predict", [{"zip": 2002}, {"zip": "B2"}])[1] for w in workers}
            return len(found) == 1 and json.loads(found.pop())[0]["model_version"] == 600

        until(answers, "the workers to agree")
        for worker in workers:
            worker.stop()
    assert load("a").schema.types == load("b").schema.types
    assert load("a").schema.types["zip"].settled


def test_help_has_headings(cli):
    assert re.search(r"\nFields:\n  --root.*\nReading a file:\n", cli("run", "--help"), re.DOTALL)


def test_help_says_how_to_name_several_fields(cli):
    assert re.search(
        r"--ignore FIELDS .*?Comma-separated.*--cross A:B .*Repeat", cli("run", "--help"), re.DOTALL
    )
