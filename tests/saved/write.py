"""Saves whole states with the installed release: `python -m tests.saved.write FILE.tar.xz`.

Run it once for a release that changes a format. It uses only what users can call, and a broker.
"""

import contextlib
import hashlib
import json
import pickle
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, TopicPartition
from scipy.special import expit

import stream_logit as sl
from tests.support.broker import Broker
from tests.support.service import produce, run, without, write_lines

SAVED_EVENTS, LATER_EVENTS, PROBES, LABEL_DELAY = 2000, 1500, 100, 200
LATE = ["--label-wait", "1h", "--time", "t"]
SMALL_BLOCK = ["--model-option", "block_size=12"]
SOFTMAX = ["--label", "kind", "--ignore", "label,t"]
RUNS = {
    "bayes": ["--ignore", "kind,t"],
    "late": [*LATE, *SMALL_BLOCK, "--ignore", "kind"],
    "softmax": ["--model", "bayes-softmax", *SMALL_BLOCK, *SOFTMAX],
    "sgd": ["--model", "sgd", "--ignore", "kind,t"],
}
"""Each is saved as a state folder, and those in GROUPS as a group too."""
GROUPS = ("late", "softmax")
_HEADER = struct.Struct("<12sI32sQ")


def payments(size):
    """With many shops, missing values, and a unique `request` in every fifth."""
    rng = np.random.default_rng(0)
    effects, events = rng.normal(0, 0.7, 200), []
    for i in range(size):
        amount, age, shop = rng.normal(), rng.normal(), int(200 * rng.random() ** 2)
        country = int(rng.integers(4))
        logit = 1.2 * amount - 0.8 * age + effects[shop] + 0.5 * country - 1.5
        kind = np.argmax(rng.gumbel([1.5 * amount, 1.5 * age, country - 1.5]))
        event = {
            "id": f"e{i}",
            "t": 1.7e9 + i,
            "amount": round(200 + 50 * amount, 1),
            "age": None if rng.random() < 0.1 else round(40 + 10 * age),
            "country": ["NO", "ZA", "BR", "JP"][country],
            "shop": f"s{shop}",
            "label": bool(rng.random() < expit(logit)),
            "kind": ["card", "bank", "cash"][kind],
        }
        events.append(event if i % 5 else event | {"request": f"r{i}"})
    return events


def features(event):
    return without(event, "id", "t", "label", "kind")


def target(name, event):
    return event["kind" if "softmax" in name else "label"]


def records(name, events, start, stop):
    """What the run `name` reads while these events happen. Late labels trail their events."""
    if name != "late":
        return events[start:stop]
    lines = []
    for i in range(start, stop):
        lines.append(without(events[i], "label"))
        if i >= LABEL_DELAY:
            lines.append({key: events[i - LABEL_DELAY][key] for key in ("id", "label")})
    return lines


def scores(model, events):
    probes = map(features, events[-PROBES:])
    return [{str(k): p for k, p in model.predict_proba_one(x).items()} for x in probes]


def with_replaced(data, replacements):
    """An archive with some bytes replaced by as many others, and a checksum to match."""
    signature, version, _, size = _HEADER.unpack_from(data)
    body = data[_HEADER.size :]
    for old, new in replacements.items():
        assert len(old) == len(new)
        body = body.replace(old.encode(), new.encode())
    return _HEADER.pack(signature, version, hashlib.sha256(body).digest(), size) + body


def _save_learners(events):
    learners = {
        "bayes": sl.BayesianLogisticRegression(),
        "bayes-small-block": sl.BayesianLogisticRegression(block_size=12),
        "bayes-jaakkola": sl.BayesianLogisticRegression(prior_variance=0.5, update="jaakkola"),
        "bayes-softmax": sl.BayesianSoftmaxRegression(block_size=12),
        "sgd": sl.SGDLogisticRegression(),
        "sgd-softmax": sl.SGDSoftmaxRegression(),
    }
    watched = ("bayes-small-block", "bayes-softmax", "sgd", "sgd-softmax")
    learners |= {f"monitor-{name}": sl.DriftMonitor(learners[name].clone()) for name in watched}
    for name, model in learners.items():
        for event in events[:SAVED_EVENTS]:
            model.learn_one(features(event), target(name, event))
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        if not isinstance(model, sl.DriftMonitor):
            model.save(f"{name}.model")
    return {name: scores(model, events) for name, model in learners.items()}


def _save_run(source, state, options, events):
    summary = run(source, "--state", state, *options)
    return {"summary": summary, "scores": scores(sl.load(state), events)}


def _save_topics(broker, events):
    expected = {}
    for name in GROUPS:
        produce(broker, broker.create_topic(2, name=name), records(name, events, 0, SAVED_EVENTS))
        options = [*RUNS[name], "--exit-at-end", "--port", 0]
        url = broker.url(name)
        if name == "late":
            expected[f"topic-{name}"] = _save_run(url, f"topic-{name}", options, events)
        expected[f"group-{name}"] = _save_run(
            url, f"group-{name}", [*options, "--group", name], events
        )
    consumer = KafkaConsumer(
        bootstrap_servers=broker.address, isolation_level="read_committed", consumer_timeout_ms=3000
    )
    with broker.admin() as admin:
        names = [name for name in admin.list_topics() if not name.startswith("__")]
        topics = {topic["name"]: topic for topic in admin.describe_topics(names)}
    ids = {name: str(topics[name]["topic_id"]).replace("-", "") for name in GROUPS}
    logs = {name: [[] for _ in topic["partitions"]] for name, topic in topics.items()}
    consumer.assign([TopicPartition(name, n) for name in logs for n in range(len(logs[name]))])
    consumer.seek_to_beginning()
    for record in consumer:
        logs[record.topic][record.partition].append((record.key, record.value))
    consumer.close()
    offsets = {}
    for name in GROUPS:
        consumer = KafkaConsumer(bootstrap_servers=broker.address, group_id=name)
        offsets[name] = [consumer.committed(TopicPartition(name, n)) for n in range(2)]
        consumer.close(autocommit=False)
    Path("kafka.pickle").write_bytes(pickle.dumps({"logs": logs, "ids": ids, "offsets": offsets}))
    return expected


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    events = payments(SAVED_EVENTS + LATER_EVENTS + PROBES)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_lines("events.jsonl", events)
        expected = {"learners": _save_learners(events), "runs": {}}
        for name, options in RUNS.items():
            source = write_lines(f"{name}.jsonl", records(name, events, 0, SAVED_EVENTS))
            options = [*options, "--output", f"{name}-scores.csv"]
            expected["runs"][f"file-{name}"] = _save_run(source, f"file-{name}", options, events)
        with tempfile.TemporaryDirectory() as data, Broker(data) as broker:
            expected["runs"] |= _save_topics(broker, events)
        here = str(Path.cwd())
        for path in Path().glob("*/checkpoint*"):  # They name the output file.
            path.write_bytes(with_replaced(path.read_bytes(), {here: "/".ljust(len(here), "x")}))
        Path("expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(Path().iterdir()):
                tar.add(path, filter=_anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
