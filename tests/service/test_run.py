"""`stream-logit run` on files and pipes."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from scipy.special import logit
from sklearn.metrics import log_loss

from stream_logit import BayesianLogisticRegression, load
from stream_logit.models.saving import LEARNERS
from tests.support.service import (
    COMMAND,
    Service,
    click_stream,
    failure,
    read_lines,
    without,
    write_lines,
)

EVENTS = [without(event, "t") for event in click_stream(1500)]


@pytest.fixture
def events():
    return write_lines("events.jsonl", EVENTS)


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl", "events.parquet"])
@pytest.mark.parametrize("model", LEARNERS)
def test_each_event_is_scored_and_then_learned_as_in_the_library(cli, model, name):
    writer = name.split(".")[1].replace("jsonl", "ndjson")
    getattr(pl.DataFrame(EVENTS), f"write_{writer}")(name)
    summary = cli("run", name, "--model", model, "--output", "scores.jsonl", "--json")

    twin, expected = LEARNERS[model](), []
    for event in EVENTS:
        x, y = without(event, "id", "label"), event["label"]
        expected.append(twin.predict_proba_one(x))
        twin.learn_one(x, str(y).lower() if twin.multiclass else y)
    scores = read_lines("scores.jsonl")
    assert load(summary["state"]).weights == twin.weights
    assert [(s["id"], s["model_version"]) for s in scores] == [(f"e{i}", i) for i in range(1500)]
    if twin.multiclass:
        assert scores[-1]["probabilities"] == pytest.approx(expected[-1])
    else:
        probabilities = [p[True] for p in expected]
        assert [s["probability"] for s in scores] == pytest.approx(probabilities)
        labels = [event["label"] for event in EVENTS]
        assert summary["log_loss"] == pytest.approx(log_loss(labels, probabilities))


def test_a_mistyped_variable_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_LOGIT_LABLE", "clicked")
    monkeypatch.setenv("STREAM_LOGIT_SERVICE_HOST", "set by Kubernetes")
    write_lines(tmp_path / "events.jsonl", click_stream(5))
    with Service("run", "events.jsonl", "--json", cwd=tmp_path) as service:
        service.finish()
    (line,) = [line for line in service.log.splitlines() if "ignored" in line]
    assert line.endswith("STREAM_LOGIT_LABLE is ignored; did you mean STREAM_LOGIT_LABEL?")


def test_an_event_without_a_label_is_scored_with_its_interval(cli):
    write_lines("one.jsonl", [{"a": 3}])
    model = BayesianLogisticRegression(prior_variance=4, fit_intercept=False, forgetting=None)
    model.learn_one({"b": 1}, True)
    model.save("model")
    options = ["--initial-model", "model"]
    (score,) = map(json.loads, cli("run", "one.jsonl", "--output", "-", *options).splitlines())
    assert logit(score["high"]) == pytest.approx(6 * 1.959964)
    assert "no record so far has the label field 'label'" in cli.log
    assert "Fields seen: a\n" in cli.log


def test_bad_records_go_to_the_dead_letters_and_their_neighbours_count(cli):
    bad = [b'{"a": 1', b'{"a": "\xff"}', b"null", b"[1]"]
    bad += [{"a": 1, "label": "maybe"}, {"id": "late", "label": 1}, {"id": [1]}, {"label": {}}]
    write_lines("events.jsonl", [EVENTS[0], *bad, EVENTS[1]])
    summary = cli(
        "run", "events.jsonl", "--dead-letter", "dead.jsonl", "--output", "s.jsonl", "--json"
    )
    assert (summary["events"], summary["learned"], summary["rejected"]) == (2, 2, 8)
    letters = {letter["offset"]: letter["reason"] for letter in read_lines("dead.jsonl")}
    assert sorted(letters) == list(range(2, 10))
    assert letters[7] == "label_without_event"
    assert [score["offset"] for score in read_lines("s.jsonl")] == [1, 10]
    assert all(f"events.jsonl at {line} " in cli.log for line in letters)


@pytest.mark.parametrize("more", [[], ["--label-wait", "1h"]])
def test_an_event_that_the_model_refuses_is_rejected_once(cli, more):
    huge = {"id": "x", "price": 1e20, "label": 1}
    write_lines("events.jsonl", [EVENTS[0], huge, EVENTS[1]])
    options = ["--model-option", "prior_variance=1", "--dead-letter", "dead.jsonl", *more]
    summary = cli("run", "events.jsonl", *options, "--output", "s.jsonl", "--json")
    assert [summary[key] for key in ("events", "learned", "rejected", "waiting")] == [2, 2, 1, 0]
    (letter,) = read_lines("dead.jsonl")
    assert (letter["offset"], json.loads(letter["record"])) == (2, huge)
    assert [score["id"] for score in read_lines("s.jsonl")] == ["e0", "e1"]


def test_a_run_that_rejects_everything_says_why_and_can_be_mended(cli):
    write_lines("events.jsonl", [{"a": i, "at": "noon", "label": i % 2} for i in range(1000)])
    cli("run", "events.jsonl", "--time", "at", status=1)
    assert "every record so far was rejected" in cli.log
    assert len(cli.log.splitlines()) < 300
    assert cli("run", "events.jsonl", "--json")["learned"] == 1000


def test_a_finished_file_adds_nothing_a_grown_one_goes_on_and_a_replaced_one_is_noticed(cli):
    command = ["run", write_lines("events.jsonl", EVENTS[:700]), "--output", "s.jsonl", "--json"]
    assert cli(*command) == cli(*command)
    write_lines("events.jsonl", EVENTS[700:], "ab")
    summary, straight = cli(*command), cli("run", "events.jsonl", "--state", "straight", "--json")
    assert summary | {"state": "straight"} == straight
    assert load(summary["state"]).weights == load("straight").weights
    assert len(read_lines("s.jsonl")) == 1500

    write_lines("events.jsonl", EVENTS[::-1])
    cli(*command, status=1)
    assert "replaced" in cli.log


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--model", "sgd"], "--model bayes, and this run has --model sgd"),
        (["--model-option", "forgetting=none"], "forgetting=auto"),
        (["--ignore", "b,c"], "no --ignore, and this run has --ignore b,c"),
    ],
)
def test_a_state_with_other_options_is_refused(cli, events, options, named):
    cli("run", events)
    cli("run", events, *options, status=1)
    assert named in cli.log


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "absent.csv"], "absent.csv: No such file"),
        (["run", "events.jsonl", "--output", "./events.jsonl"], "must all differ"),
        (["run", "events.jsonl", "--output", "no/such.csv"], "no/such.csv"),
        (["run", "events.jsonl", "--state", "events.jsonl"], "cannot use events.jsonl for state"),
        (["run", "events.jsonl", "--labels", "other.jsonl"], "--label-wait"),
        (["run", "events.jsonl", "--model-option", "colour=red"], "colour"),
        (["run", "events.jsonl", "--group", "g"], "must be Kafka topics"),
        (["run", "kafka://user:hunter2@host/topic"], "cannot hold credentials"),
        (["inspect", "absent"], "absent: No such file"),
        (["inspect", "events.jsonl"], "not a stream_logit file"),
    ],
)
def test_a_mistake_gets_one_clear_line(cli, events, arguments, named):
    cli(*arguments, status=1)
    (line,) = cli.log.splitlines()
    assert named in line
    assert "hunter2" not in line
    assert not Path(".stream-logit").exists()


def test_a_busy_port_gets_one_clear_line(events):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in failure("run", events, "--port", taken.getsockname()[1])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_and_one_folder_serves_one_process(cli, number):
    arguments = ["run", "-", "--state", "state", "--port", 0, "--checkpoint-every", "1h", "--json"]
    with Service(*arguments, stdin=subprocess.PIPE) as service:
        service.process.stdin.write(write_lines(Path("few"), EVENTS[:50]).read_bytes())
        service.process.stdin.flush()
        service.wait_for("learned_total", 50)
        cli("run", "few", "--state", "state", status=1)
        assert "another process is using the state" in cli.log
        service.process.send_signal(number)
        assert service.process.wait(60) == 0
    assert load("state").n_learned == 50


def test_a_new_state_can_start_from_a_fitted_model(cli, events):
    history = pl.DataFrame(EVENTS)
    BayesianLogisticRegression().fit(history.drop("id", "label"), history["label"]).save("fitted")
    summary = cli("run", events, "--initial-model", "fitted", "--json")
    assert load(summary["state"]).n_learned == 3000
    assert summary["log_loss"] < cli("run", events, "--no-state", "--json")["log_loss"]


def test_options_beat_the_environment_which_beats_the_file(cli, events, monkeypatch):
    Path("run.toml").write_text(
        'source = "events.jsonl"\nstate = "file"\nignore = "b"\nrate = 5\n'
        "[model-option]\nforgetting = 0.001\n"
    )
    assert cli("run", "--config", "run.toml", "--json")["state"] == "file"
    assert (load("file").forgetting, "b" in load("file").weights) == (0.001, False)
    monkeypatch.setenv("STREAM_LOGIT_STATE", "environment")
    assert cli("run", "--config", "run.toml", "--json")["state"] == "environment"
    assert cli("run", "--config", "run.toml", "--state", "option", "--json")["state"] == "option"

    Path("run.toml").write_text("lable = 'y'")
    cli("run", events, "--config", "run.toml", status=2)
    assert "'lable', which is not an option" in cli.log


def test_logs_keep_users_text_on_one_line_or_are_json(cli):
    write_lines("events.jsonl", [{"a\n\x1b[2J": 1, "label": 1}, b"{"])
    cli("run", "events.jsonl", "--no-state")
    assert "a\\x0a\\x1b[2J" in cli.log
    cli("run", "events.jsonl", "--no-state", "--log-format", "json")
    assert json.loads(cli.log.splitlines()[0])["offset"] == 2


def test_inspect_shows_weights_totals_and_positions(cli):
    write_lines("events.jsonl", [event | {"[red]x": i % 2} for i, event in enumerate(EVENTS)])
    cli("run", "events.jsonl", "--state", "state")
    report, model = cli("inspect", "state", "--json"), load("state")
    (price,) = [row for row in report["weights"] if row["feature"] == "price"]
    assert price["high"] == pytest.approx(model.weights["price"] + 1.96 * price["std"], rel=1e-4)
    assert price["low"] < 0.05 < price["high"]
    assert (report["learned"], report["positions"]) == (1500, {"events.jsonl": 1501})
    assert all(text in cli("inspect", "state") for text in ("1,500", "site=s4", "[red]x"))
    assert all(text in cli("inspect", "state") for text in ("Gain", "Precision", "Observed"))
    counts = {row["feature"]: row["events"] for row in report["weights"]}
    in_s4 = sum(event["site"] == "s4" for event in EVENTS)
    assert [counts[name] for name in ("price", "[red]x", "site=s4")] == [1500, 750, in_s4]
    model.save("model")
    bare = cli("inspect", "model", "--json")["weights"]
    assert [row | {"events": counts[row["feature"]]} for row in bare] == report["weights"]
    assert {row["events"] for row in bare if row["feature"] in ("price", "site=s4")} == {
        None,
        in_s4,
    }


def test_a_terminal_gets_a_progress_display(events):
    screen, terminal = pty.openpty()
    subprocess.run(
        [*COMMAND, "run", events],
        stderr=terminal,
        stdout=terminal,
        check=True,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = os.read(screen, 1 << 16).decode()
    assert " events · " in shown
    assert "Learned   1,500" in shown


def test_help_imports_neither_numba_nor_river():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--label-wait" in result.stdout
    assert not any(name in result.stderr for name in ("numba", "river", "polars"))
