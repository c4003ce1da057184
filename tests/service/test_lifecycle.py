"""Freezing, amending and rolling back a lone state."""

import itertools
import os
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import load
from stream_logit.persistence import archive
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History, HistoryEntry, thinned
from tests.support.service import click_stream, consume, produce, read_lines, without, write_lines

LATE = ["--label-wait", "100s", "--time", "t"]


def leaking(size, seed=0):
    rng = np.random.default_rng(seed)
    events = click_stream(size, seed, intercept=-4.0)
    return [event | {"review": 5 + 4 * event["label"] + rng.normal() / 2} for event in events]


def with_late_labels(events, start, stop, delay=500):
    """The records from the arrival of one event up to that of another."""
    for i in range(start, stop):
        yield without(events[i], "label")
        if i >= delay:
            yield {"id": events[i - delay]["id"], "label": events[i - delay]["label"]}


def flipped(events):
    return [event | {"label": not event["label"]} for event in events]


@pytest.fixture
def run(cli):
    """Append records to one file, and run one state on it."""

    def call(records, *options, status=0):
        write_lines("in.jsonl", records, "ab")
        common = ["--state", "state", "--output", "out.jsonl", "--json"]
        return cli("run", "in.jsonl", *common, *options, status=status)

    return call


def history(cli):
    return cli("history", "state", "--json")["snapshots"]


def test_a_frozen_model_joins_labels_is_judged_and_never_changes(cli, run):
    events = click_stream(6000)
    cli("run", write_lines("old.jsonl", events[:3000]), "--state", "old", "--time", "t")
    options = ["--initial-model", "old", "--no-learn", *LATE]
    later = [event | {"new": "field"} for event in events[3000:]]
    run(with_late_labels(later, 0, 1500), *options)
    summary = run(with_late_labels(later, 1500, 3000), *options)
    assert archive.to_bytes(load("state").to_state()) == archive.to_bytes(load("old").to_state())

    scores = read_lines("out.jsonl")
    p = load("old").predict_proba_many(later)[:, 1]
    assert [score["probability"] for score in scores] == pytest.approx(p)
    assert {score["model_version"] for score in scores} == {3000}
    judged = summary["evaluated"]
    likelihoods = np.where([event["label"] for event in later], p, 1 - p)[:judged]
    assert (summary["learned"], judged + summary["waiting"]) == (0, 3000)
    assert summary["log_loss"] == pytest.approx(-np.log(likelihoods).mean())

    run([], *options, "--ignore", "b", status=1)  # It has scored, so it does not start afresh.
    assert run([], *LATE)["events"] == 3000
    assert "warning: amended to learning (was --no-learn)" in cli.log
    assert history(cli)[-1]["note"] == "amended to learning (was --no-learn)"


def test_a_frozen_state_serves_a_later_review_only_when_it_is_amended(cli, run):
    events = click_stream(600)
    for name, size in [("first", 200), ("second", 400)]:
        cli("run", write_lines(f"{name}.jsonl", events[:size]), "--state", name)
    run(events[400:500], "--no-learn", "--initial-model", "first")
    run(events[500:], "--no-learn", "--initial-model", "second", status=1)
    assert "has --initial-model of version 200" in cli.log
    assert run([], "--no-learn", "--initial-model", "second", "--amend")["events"] == 200
    assert load("state").weights == load("second").weights
    assert [score["model_version"] for score in read_lines("out.jsonl")] == [200] * 100 + [
        201
    ] * 100


def test_a_successor_does_not_learn_the_same_file_again(cli, run):
    events = click_stream(3000)
    run(with_late_labels(events, 0, 2000), *LATE)
    write_lines("in.jsonl", with_late_labels(events, 2000, 3000), "ab")
    options = [*LATE, "--initial-model", "state", "--json"]
    assert cli("run", "in.jsonl", *options, "--state", "next")["events"] == 1000
    assert load("next").n_learned == 2500
    assert cli("run", "in.jsonl", *options, "--no-state", "--start", "earliest")["events"] == 3000
    assert cli("run", "in.jsonl", *LATE, "--initial-model", "next", "--no-state", "--json")[
        "events"
    ]
    assert "has learned all of in.jsonl" in cli.log
    write_lines("in.jsonl", click_stream(100, seed=1))
    assert cli("run", "in.jsonl", *options, "--no-state")["events"] == 100


def test_only_no_learn_freezes_and_only_a_trained_model(cli, run):
    run(click_stream(50), "--ignore", "label", status=1)
    assert "pass --no-learn" in cli.log
    run([], "--no-learn", status=1)
    assert "--no-learn needs a model that has learned" in cli.log


def test_a_leak_is_dropped_with_no_event_lost_and_scores_calibrated_at_once(cli, run):
    events = leaking(24_000)
    before = run(with_late_labels(events, 0, 20_000), *LATE)
    run(with_late_labels(events, 20_000, 24_000), *LATE, "--ignore", "review", status=1)
    assert "pass --amend" in cli.log
    after = run([], *LATE, "--ignore", "review", "--amend")

    assert before["waiting"] == 500
    assert after["learned"] + after["waiting"] == after["events"] == 24_000
    assert load("state").n_learned == after["learned"]
    assert not any("review" in name for name in load("state").weights)
    scores = read_lines("out.jsonl")
    assert [score["id"] for score in scores] == [event["id"] for event in events]
    first = np.mean([score["probability"] for score in scores[20_000:21_000]])
    assert first == pytest.approx(np.mean([event["label"] for event in events]), rel=0.25)
    assert run([], *LATE, "--ignore", "review")["model_version"] == after["learned"] + 1


def test_an_initial_model_without_its_leak_is_calibrated(cli, run):
    events = leaking(22_000)
    cli("run", write_lines("old.jsonl", events[:20_000]), "--state", "old")
    run(events[20_000:], "--initial-model", "old", "--ignore", "review", "--no-learn")
    mean = np.mean([score["probability"] for score in read_lines("out.jsonl")])
    assert mean == pytest.approx(np.mean([event["label"] for event in events]), rel=0.25)


def test_waiting_events_are_read_by_the_new_options(cli, run):
    events = [event | {"zip": 1000 + i % 3} for i, event in enumerate(click_stream(3000))]
    run(with_late_labels(events, 0, 1500), *LATE, "--ignore", "price")
    run(with_late_labels(events, 1500, 3000), *LATE, "--categorical", "zip", "--amend")
    counts = dict(zip((table := load("state").weight_table()).names, table.counts, strict=True))
    assert "zip" not in counts
    assert sum(counts[f"zip={zip}"] for zip in (1000, 1001, 1002)) == 1500
    assert load("state").weights["price"] == pytest.approx(1 / 20, rel=0.4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([*LATE, "--model", "sgd"], "one kind of learner"),
        ([*LATE, "--positive", "false"], "about the label as it was"),
        ([*LATE, "--model-option", "fit_intercept=false"], "fit_intercept cannot change"),
        ([*LATE, "--id", "site"], "events wait for their labels by the old --id"),
        (["--time", "t"], "would be lost"),
        ([*LATE, "--ignore", "pirce"], "no field 'pirce'; the nearest is 'price'"),
        ([*LATE, "--root", "site"], "every feature would get another name"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_and_changes_nothing(cli, run, options, reason):
    run(with_late_labels(click_stream(1500), 0, 1500), *LATE)
    saved = Path("state/checkpoint").read_bytes()
    run([], *options, "--amend", status=1)
    assert reason in cli.log
    assert Path("state/checkpoint").read_bytes() == saved


def test_an_incumbents_score_never_becomes_a_feature_by_omission(cli, run):
    run([event | {"p": 0.3} for event in click_stream(200)], "--baseline", "p")
    run([], "--amend", status=1)
    assert "'p' would become a feature" in cli.log
    assert run([], "--amend", "--ignore", "p")["learned"] == 200


def test_bad_labels_are_unlearned_and_the_rollback_can_be_undone(cli, run):
    events = click_stream(9000)
    run(events[:3000])
    good, good_time = load("state"), time.time()
    run(flipped(events[3000:6000]))
    bad = load("state")
    losses = [snapshot["log_loss"] for snapshot in history(cli)]
    assert losses[-1] > losses[-2] + 0.1

    report = cli("rollback", "state", "--to", good_time, "--json")
    assert run([])["recent"]["evaluated"] == 0
    assert load("state").weights == good.weights == load("state", at=report["restored"]).weights
    summary = run(events[6000:])
    assert summary["events"] == 9000
    rate = summary["recent"]["positive_rate"]
    entropy = -rate * np.log(rate) - (1 - rate) * np.log(1 - rate)
    assert summary["recent"]["baseline_log_loss"] == pytest.approx(entropy, rel=0.01)
    assert load("state").n_learned == 6000
    scores = read_lines("out.jsonl")
    assert [score["id"] for score in scores] == [event["id"] for event in events]
    assert all(a["model_version"] < b["model_version"] for a, b in itertools.pairwise(scores))
    (entry,) = [s for s in history(cli) if s["model_version"] == scores[6000]["model_version"]]
    assert entry["note"] == f"rolled back to {report['restored']}, which was version 3000"

    assert cli("rollback", "state", "--to", report["undo"], "--json")["model_version"] == 9002
    assert load("state").weights == bad.weights == load(history(cli)[-1]["path"]).weights


def test_a_rollback_keeps_waiting_events_and_drops_classes_that_came_later(cli, run):
    events = [e | {"label": e["site"]} for e in click_stream(6000)]
    events[2000:2500] = [event | {"label": "junk"} for event in events[2000:2500]]
    options = [*LATE, "--model", "bayes-softmax"]
    run(with_late_labels(events, 0, 2000), *options)
    good_time = time.time()
    waiting = run(with_late_labels(events, 2000, 4000), *options)["waiting"]
    cli("rollback", "state", "--to", good_time)
    assert cli("inspect", "state", "--json")["waiting"] == waiting > 0
    summary = run(with_late_labels(events, 4000, 6000), *options)
    assert summary["learned"] + summary["waiting"] == 6000
    assert "junk" not in load("state").classes


def test_rolling_back_an_amendment_restores_its_options_and_inspect_shows_the_change(cli, run):
    run(click_stream(2000))
    old, then = load("state"), time.time()
    run([], "--ignore", "price", "--amend")
    changes = cli("inspect", "state", "--since", then, "--json")
    assert changes["changed_options"] == ["--ignore price (was no --ignore)"]
    assert changes["weights"][0]["feature"] in ("price", "(intercept)")
    assert "none  price" in cli("inspect", "state", "--since", then)
    assert "price" in cli("inspect", "state", "--at", then)
    assert "start it with no --ignore (was --ignore price)" in cli(
        "rollback", "state", "--to", then
    )
    assert load("state").weights == old.weights
    run([], "--ignore", "price", status=1)


def test_a_rollback_names_what_is_in_its_way(cli, run):
    cli("rollback", "nowhere", "--to", "1h", status=1)
    assert not Path("nowhere").exists()
    run(click_stream(100))
    oldest = history(cli)[0]["time"]
    cli("rollback", "state", "--to", "1h", status=1)
    assert f"the oldest is from {oldest}" in cli.log
    cli("rollback", "state", "--to", time.time() + 3600, status=1)
    assert "has not come yet" in cli.log
    cli("rollback", "state", "--to", "03/04/2026", status=2)
    assert "the day or the month may come first" in cli.log
    with closing(StateFolder(Path("state"))):
        cli("rollback", "state", "--to", time.time(), status=1)
    assert "stop it" in cli.log


@pytest.mark.parametrize("command", ["amend", "rollback"])
def test_a_kill_at_any_rename_leaves_the_old_state_or_the_new(cli, run, monkeypatch, command):
    events, replace = click_stream(600), os.replace
    run(events[:300])
    then = time.time()
    run(events[300:])
    old, outcomes = load("state"), []
    change = {
        "amend": lambda: run([], "--ignore", "b", "--amend"),
        "rollback": lambda: cli("rollback", "state", "--to", then),
    }[command]
    saved = {path: path.read_bytes() for path in Path("state").rglob("*") if path.is_file()}
    for last in itertools.count():
        renames = itertools.count()

        def replace_or_die(*paths, renames=renames, last=last):
            if next(renames) >= last:
                raise MemoryError
            replace(*paths)

        shutil.rmtree("state/history")
        Path("state/history").mkdir()
        for path, data in saved.items():
            path.write_bytes(data)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_die)
            try:
                change()
                break
            except MemoryError:
                pass
        outcomes.append(load("state").weights == old.weights)
        assert load("state").version == 600 + (not outcomes[-1])
        assert all(load(snapshot["path"]).n_learned for snapshot in history(cli))
        if not outcomes[-1]:
            run([], *(["--ignore", "b"] if command == "amend" else []))
            assert history(cli)[-1]["note"].startswith(("amended to", "rolled back to"))
    assert outcomes == sorted(outcomes, reverse=True)
    assert set(outcomes) == {False, True}


def test_a_new_output_of_a_finished_file_is_explained(cli, run):
    run(click_stream(100))
    run([])
    assert "got no score" not in cli.log
    cli("run", "in.jsonl", "--state", "state", "--output", "again.jsonl")
    assert "again.jsonl got no score, as the state in state had read all" in cli.log


def test_history_stays_within_its_size(cli, run):
    run(click_stream(200))
    most = 2.5 * Path("state/checkpoint").stat().st_size
    for seed in range(1, 4):
        run(click_stream(5, seed), "--history-size", f"{most / 1000}kB")
    assert [snapshot["events"] for snapshot in history(cli)][-1] == 215
    assert 0 < sum(path.stat().st_size for path in Path("state/history").iterdir()) <= most


def test_a_freeze_offers_no_rollback_as_that_would_not_undo_it(cli, run):
    run(click_stream(100))
    run([], "--no-learn")
    assert ("amended to" in cli.log, "roll back to" in cli.log) == (True, False)
    assert "no event is new to the state" in cli.log


@pytest.mark.parametrize(("size", "is_offered"), [("1GB", True), ("0", False)])
def test_an_amendment_offers_its_undoing_only_if_a_snapshot_is_kept(cli, run, size, is_offered):
    run(click_stream(100), "--history-size", size)
    run([], "--history-size", size, "--ignore", "price", "--amend")
    assert ("amended to" in cli.log, "roll back to" in cli.log) == (True, is_offered)


def test_a_rollback_offers_no_undoing_that_its_history_has_no_room_for(cli, run):
    run(click_stream(200))
    most = 1.5 * Path("state/checkpoint").stat().st_size
    run([], "--history-size", f"{most / 1000}kB")
    assert cli("rollback", "state", "--to", "0s", "--json")["undo"] is None


def test_a_month_of_snapshots_thins_to_minutes_hours_and_days():
    entries, minute = [], 60_000
    times = [*range(0, 40 * 1440, 60), *range(40 * 1440, 40 * 1440 + 200)]
    for now in times:
        entry = HistoryEntry(now * minute, now, 0, 0, 0, 0, "amended" * (now == 20 * 1440))
        entries = thinned(dict.fromkeys([*entries, entry], 1), now * minute, 10**9)
    ages = [times[-1] - entry.milliseconds // minute for entry in reversed(entries)]
    assert len(ages) <= 100
    assert 20 * 1440 < ages[-1] <= 30 * 1440
    assert ages[:5] == [0, 1, 2, 3, 4]
    assert all(
        older - age <= max(age / 3, 60 if older > 199 else 2)
        for age, older in itertools.pairwise(ages)
    )
    assert any(entry.note for entry in entries)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 10**8), st.integers(1, 50), st.booleans()), min_size=1))
def test_thinning_keeps_the_latest_and_the_marked_as_long_as_they_fit(rows):
    times = itertools.accumulate(gap for gap, _, _ in rows)
    sizes = {
        HistoryEntry(time, 0, 0, 0, 0, 0, "marked" * is_marked): size
        for time, (_, size, is_marked) in zip(times, rows, strict=True)
    }
    *_, latest = sizes
    kept = thinned(sizes, next(iter(sizes)).milliseconds + 10**9, 100)
    assert kept[-1] == latest
    assert sum(map(sizes.get, kept)) <= 100
    assert all(e.note for e in kept[:-1]) or all(e in kept for e in sizes if e.note)


def test_a_snapshot_that_a_later_one_has_displaced_reads_as_none(tmp_path):
    history = History(tmp_path, most_bytes=5)
    own, fetched = (HistoryEntry(time, 0, 0, 0, 0, 0, "") for time in (1000, 2000))
    history.insert(own, b"own")
    assert history.read(own) == b"own"
    history.insert(fetched, b"peer")
    assert (history.read(own), history.read(fetched)) == (None, b"peer")


@pytest.mark.parametrize("start", [[], ["--start", "latest"]])
def test_a_successor_on_the_same_topic_goes_on_with_positions_and_waiting_events(
    cli, broker, start
):
    topic, scores, events = broker.create_topic(), broker.create_topic(), leaking(4000)
    options = [broker.url(topic), *LATE, "--exit-at-end", "--port", 0, "--json"]
    options += ["--output", broker.url(scores)]
    produce(broker, topic, with_late_labels(events, 0, 2000))
    assert cli("run", *options, "--state", "old")["waiting"] == 500
    produce(broker, topic, with_late_labels(events, 2000, 4000))
    options += ["--initial-model", "old", "--ignore", "review"]
    summary = cli("run", *options, *start, "--state", "new")
    assert load("new").n_learned + summary["waiting"] == 4000
    assert "review" not in load("new").weights
    assert [score["id"] for score in consume(broker, scores)] == [event["id"] for event in events]
    assert cli("run", *options, "--start", "1h", "--state", "again")["events"] == 4000
