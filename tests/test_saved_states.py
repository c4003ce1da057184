"""State that a release has saved opens in every later one. Never write these files again."""

import json
import lzma
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from scipy.special import softmax

from stream_logit import BayesianLogisticRegression, DriftMonitor, load
from stream_logit.errors import NewerFormatError, StateError
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels.state import LOGITS
from stream_logit.models.saving import LEARNERS, learner_from_state
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from stream_logit.persistence import archive, checkpoints, migrations
from stream_logit.persistence.history import History
from stream_logit.service.group.ledger import Increment, Ledger
from stream_logit.service.rollback import roll_back
from stream_logit.streams.options import ClientSettings
from tests.saved import write as samples
from tests.saved.write import LATER_EVENTS, SAVED_EVENTS, with_replaced
from tests.support.service import consume, failure, produce, read_lines, run, until, write_lines

SAVED = Path(__file__).with_name("saved") / "1"
SCORE_TOLERANCE = 0.04
"""Version 1 approximated the mean probability. `released_scores` shows that nothing else moved."""
MODELS = [*LEARNERS, "bayes-small-block", "bayes-jaakkola"]
MONITORS = [f"monitor-{name}" for name in MODELS[1:5]]
ALL_EVENTS = SAVED_EVENTS + LATER_EVENTS


def released_scores(model, x):
    """By version 1's formula, from the means and variances that the model has now."""
    model = getattr(model, "model", model)
    if not isinstance(model, BayesianLearner):
        return {str(label): p for label, p in model.predict_proba_one(x).items()}
    moments = model._score_one(x, LOGITS)
    m, c = moments.reshape(-1, 2).T if model.multiclass else np.outer(moments[:2], [0, 1])
    top = m.argmax()
    p = softmax((m - m[top]) / np.sqrt(1 + np.pi / 8 * (c + c[top])))
    return dict(zip(map(str, model.classes), p, strict=True))


class Whole:
    """What `tests.saved.write` saved, unpacked."""

    def __init__(self, folder, version):
        self.version = version
        with tarfile.open(SAVED.with_name(str(version)) / "whole.tar.xz") as tar:
            tar.extractall(folder)
        self.folder = folder
        self.events = read_lines(folder / "events.jsonl")
        expected = json.loads((folder / "expected.json").read_text())
        self.learners, self.runs = expected["learners"], expected["runs"]

    def assert_scores(self, model, expected):
        probes = map(samples.features, self.events[-samples.PROBES :])
        for x, given, saved in zip(
            probes, samples.scores(model, self.events), expected, strict=True
        ):
            assert given == pytest.approx(saved, abs=SCORE_TOLERANCE)
            exact = released_scores(model, x) if self.version == 1 else given
            assert exact == pytest.approx(saved, abs=1e-9)

    def assert_has_learned(self, name, model, before):
        """On events that it never saw, it beats the base rate and is no worse than it was."""
        labels = [str(samples.target(name, event)) for event in self.events[-samples.PROBES :]]
        old, new = (
            -np.log([score[label] for score, label in zip(scores, labels, strict=True)]).mean()
            for scores in (before, samples.scores(model, self.events))
        )
        base_rate = -np.log([labels.count(label) / len(labels) for label in labels]).mean()
        assert new < min(base_rate, 1.05 * old)

    def later_records(self, name):
        return samples.records(name, self.events, SAVED_EVENTS, ALL_EVENTS)

    def assert_resumes(self, state, source, *options):
        name, saved = state.partition("-")[2], self.runs[state]
        self.assert_scores(load(self.folder / state), saved["scores"])
        summary = run(source, "--state", state, *samples.RUNS[name], *options, cwd=self.folder)
        waiting = saved["summary"]["waiting"]
        assert waiting == (samples.LABEL_DELAY if name == "late" else 0)
        counts = [summary[count] for count in ("events", "learned", "waiting", "rejected")]
        assert counts == [ALL_EVENTS, ALL_EVENTS - waiting, waiting, 0]
        model = load(self.folder / state)
        assert model.n_learned == ALL_EVENTS - waiting
        self.assert_has_learned(name, model, saved["scores"])


@pytest.fixture(params=[1, 2])
def whole(tmp_path, request):
    return Whole(tmp_path, request.param)


first_version = pytest.mark.parametrize("whole", [1], indirect=True)


@pytest.mark.parametrize(
    "file", [f"{name}.model" for name in MODELS] + [f"{name}.pickle" for name in MODELS + MONITORS]
)
def test_a_whole_learner_scores_as_it_did_and_goes_on_learning(whole, file):
    path = whole.folder / file
    model = load(path) if path.suffix == ".model" else pickle.loads(path.read_bytes())
    whole.assert_scores(model, whole.learners[path.stem])
    for event in whole.events[SAVED_EVENTS:ALL_EVENTS]:
        model.learn_one(samples.features(event), samples.target(file, event))
    model = pickle.loads(pickle.dumps(model))
    whole.assert_has_learned(file, model, whole.learners[path.stem])
    if isinstance(model, DriftMonitor):
        assert model.alarms == []
        model = model.model
    assert model.n_learned == ALL_EVENTS


@pytest.mark.parametrize("name", samples.RUNS)
def test_a_whole_state_folder_resumes_its_file(whole, name):
    write_lines(whole.folder / f"{name}.jsonl", whole.later_records(name), "ab")
    whole.assert_resumes(f"file-{name}", f"{name}.jsonl", "--output", f"{name}-scores.csv")
    rows = (whole.folder / f"{name}-scores.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == [f"e{i}" for i in range(ALL_EVENTS)]


@pytest.mark.parametrize("name", samples.RUNS)
def test_a_released_monitor_keeps_its_totals_and_its_history(whole, name):
    state = archive.read(whole.folder / f"file-{name}" / checkpoints.CHECKPOINT)
    monitor = Monitor.from_state(load(whole.folder / f"file-{name}"), state["monitor"])
    snapshot, summary = monitor.snapshot(Progress("")), state["summary"]
    quality = snapshot.lifetime
    assert (quality.log_loss, quality.accuracy) == (summary["log_loss"], summary["accuracy"])
    assert quality.gain.value == pytest.approx(1 - quality.log_loss / quality.baseline_log_loss)
    assert [point.events for point in snapshot.history[:-1]] == [
        point[1] for point in state["monitor"]["history"]
    ]


def replay(broker, whole, name):
    """Put a saved topic and its group's topics on this broker. Only the id of the topic is new."""
    saved = pickle.loads((whole.folder / "kafka.pickle").read_bytes())
    kept = {"retention.ms": "-1", "retention.bytes": "-1"}
    own = {"model": kept, "waiting": {"cleanup.policy": "compact"}}
    topics = {name: {}} | {f"stream-logit.{name}.{role}": own[role] for role in own}
    topics = {topic: configs for topic, configs in topics.items() if topic in saved["logs"]}
    with broker.admin() as admin:  # The other version has had the same names.
        own_names = (name, *(f"stream-logit.{name}.{role}" for role in (*own, "history")))
        if used := [topic for topic in admin.list_topics() if topic in own_names]:
            admin.delete_topics(used)
        until(lambda: set(used).isdisjoint(admin.list_topics()), "the topics to go")
    for topic, configs in topics.items():
        broker.create_topic(len(saved["logs"][topic]), configs, topic)
    with broker.admin() as admin:
        (described,) = admin.describe_topics([name])
    ids = {saved["ids"][name]: str(described["topic_id"]).replace("-", "")}
    for path in whole.folder.glob(f"topic-{name}/checkpoint*"):
        path.write_bytes(with_replaced(path.read_bytes(), ids))

    producer = KafkaProducer(bootstrap_servers=broker.address, linger_ms=20)
    for topic in topics:
        for number, records in enumerate(saved["logs"][topic]):
            for key, value in records:
                if topic.endswith(".model"):
                    start = value.index(b"stream_logit")
                    value = value[:start] + with_replaced(value[start:], ids)
                producer.send(topic, value, key, partition=number)
    producer.close()
    offsets = enumerate(saved["offsets"][name])
    return {TopicPartition(name, n): OffsetAndMetadata(at, "", -1) for n, at in offsets}


@pytest.mark.parametrize(("name", "client"), [("late", "kafka-python"), ("softmax", "confluent")])
def test_a_whole_group_and_a_lone_reader_resume_their_topic(broker, whole, name, client):
    offsets = replay(broker, whole, name)
    produce(broker, name, whole.later_records(name))
    options = [broker.url(name), "--exit-at-end", "--port", 0, "--kafka-client", client]
    if f"topic-{name}" in whole.runs:
        whole.assert_resumes(f"topic-{name}", *options)
    if whole.version == 1:
        line = failure("run", *options, *samples.RUNS[name], "--group", name, "--no-state")
        assert f"Kafka has dropped the offsets of the group '{name}'" in line
        with broker.admin() as admin:

            def restore_offsets():
                admin.alter_group_offsets(name, offsets)
                return admin.list_group_offsets(name)[name]

            until(restore_offsets, "the group to be empty")
    scores = broker.create_topic()
    whole.assert_resumes(f"group-{name}", *options, "--group", name, "--output", broker.url(scores))
    ids = sorted(int(score["id"][1:]) for score in consume(broker, scores))
    assert ids == list(range(SAVED_EVENTS, ALL_EVENTS))


def assert_as_saved(model, name, tolerance=1e-9):
    expected = json.loads((SAVED / "expected.json").read_text())
    probability = model.predict_proba_one(expected["event"])[True]
    assert probability == pytest.approx(expected["probabilities"][name], abs=SCORE_TOLERANCE)
    released = released_scores(model, expected["event"])["True"]
    assert released == pytest.approx(expected["probabilities"][name], abs=tolerance)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_young_model_predicts_as_it_did_and_goes_on_learning(name):
    model = load(SAVED / f"{name}.model")
    assert_as_saved(model, name)
    model.learn_one({"amount": 1.0, "new": "name"}, True)
    assert model.n_learned == 101


def test_weights_that_ids_had_inflated_come_back_to_size_and_score_as_they_did(tmp_path):
    """Its 2,000 events had three unique ids, and a weight of 1.5 on x and an intercept of -3."""
    (tmp_path / "model").write_bytes(lzma.decompress((SAVED / "inflated.model.xz").read_bytes()))
    model = load(tmp_path / "model")
    assert model.weights["x"] == pytest.approx(1.5, abs=0.25)
    events = [{"x": x, "a": "new", "b": "new", "c": "new"} for x in (-1.0, 0.0, 2.0)]
    assert model.predict_proba_many(events)[:, 1] == pytest.approx(
        [0.0096, 0.0443, 0.524], rel=0.15
    )


def test_a_groups_log_adds_up_as_it_did():
    ledger = Ledger.from_state(archive.read(SAVED / "group.snapshot"))
    ledger.apply(Increment.from_state(archive.read(SAVED / "group.increment")))
    assert_as_saved(ledger.model, "group", tolerance=0.01)  # The priors are refitted on the way.


def test_a_state_folder_goes_on_with_its_waiting_events(tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "saved")
    labels = [{"id": f"e{i}", "label": 1} for i in range(19, 30)]
    write_lines(folder / "events.jsonl", labels, "ab")
    options = ["--state", "state", "--label-wait", "1h", "--time", "t"]
    summary = run("events.jsonl", *options, cwd=folder)
    assert (summary["events"], summary["learned"], summary["waiting"]) == (30, 30, 0)
    assert summary["label_outcomes"] == {"joined": 30, "duplicate": 1}


def with_fields(node, choose):
    """A state in which each structured array has the fields that `choose` picks from its own."""
    if isinstance(node, dict):
        return {key: with_fields(value, choose) for key, value in node.items()}
    if isinstance(node, np.ndarray) and node.dtype.names:
        names = list(choose(node.dtype.names))
        return node[names].astype([(name, node.dtype[name]) for name in names])
    return node


@first_version
@pytest.mark.parametrize("name", ["monitor-bayes-softmax", "monitor-sgd"])
def test_records_are_read_by_name(whole, name):
    monitor = pickle.loads((whole.folder / f"{name}.pickle").read_bytes())
    model_state, state = monitor.model.to_state(), monitor.__getstate__()
    twin = DriftMonitor.__new__(DriftMonitor)
    model = learner_from_state(with_fields(model_state, reversed))
    twin.__setstate__(with_fields(state, reversed) | {"model": model})
    assert archive.to_bytes(model.to_state()) == archive.to_bytes(model_state)
    assert archive.to_bytes(twin._monitor.to_state()) == archive.to_bytes(state["_monitor"])
    with pytest.raises(StateError, match="lacks the field"):
        learner_from_state(with_fields(model_state, lambda names: names[1:]))


def test_a_part_passes_through_each_later_step_in_order(monkeypatch):
    steps = [lambda state, n=n: {"steps": [*state["steps"], n]} for n in (2, 3)]
    monkeypatch.setitem(migrations.MIGRATIONS, "model", steps)
    assert migrations.migrated("model", {"steps": []}) == {"steps": [2, 3]}
    assert migrations.migrated("model", {"steps": [], "version": 2}) == {"steps": [3]}
    assert migrations.versioned("model", {}) == {"version": 3}


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(migrations.MIGRATIONS, "model", [*migrations.MIGRATIONS["model"], dict])
        data = pickle.dumps(BayesianLogisticRegression())
    with pytest.raises(NewerFormatError, match="needs a newer stream_logit"):
        pickle.loads(data)


@first_version
@pytest.mark.parametrize("part", ["archive", "checkpoint", "model", "monitor", "waiting"])
def test_a_worker_stops_at_a_newer_format_and_does_not_fall_back(whole, monkeypatch, part):
    folder = whole.folder / "file-late"
    path = max(folder.glob("waiting.*")) if part == "waiting" else folder / checkpoints.CHECKPOINT
    state = archive.read(path)
    if part == "archive":
        monkeypatch.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
    else:
        state.get(part, state)["version"] = migrations.current_version(part) + 1
    archive.write(path, state)
    written = path.read_bytes()
    options = ["--state", folder, *samples.RUNS["late"]]
    assert "needs a newer stream_logit" in failure("run", "late.jsonl", *options, cwd=whole.folder)
    assert path.read_bytes() == written


@pytest.mark.parametrize("name", ["bayes", "late"])
def test_a_whole_state_folder_can_be_amended_and_rolled_back(whole, name):
    state, options = whole.folder / f"file-{name}", [*samples.RUNS[name], "--ignore", "amount"]
    before, probes = load(state), whole.events[-samples.PROBES :]
    run(f"{name}.jsonl", "--state", state, *options, "--amend", cwd=whole.folder)
    old, new = (model.predict_proba_many(probes)[:, 1].mean() for model in (before, load(state)))
    assert "amount" not in load(state).weights
    assert new == pytest.approx(old, rel=0.15)
    roll_back(state, History(state).entries[0].milliseconds / 1000, ClientSettings())
    assert load(state).weights == before.weights


@first_version
def test_a_released_state_brings_its_schema_and_gains_no_calendar(whole):
    model, event = load(whole.folder / "file-late"), whole.events[-1]
    raw = event | {"amount": str(event["amount"])}
    assert model.predict_proba_one(raw) == model.predict_proba_one(samples.features(event))
    model.learn_one(raw, True)
    assert not any(name.startswith(("t.", "kind", "label", "id")) for name in model.weights)
