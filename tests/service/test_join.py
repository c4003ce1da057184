"""The join by itself, against a slow and obvious one."""

import math
import struct
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression, Schema
from stream_logit.errors import StreamLogitError
from stream_logit.persistence import archive
from stream_logit.service.join import (
    buffer,
    clocks,
    decisions,
    entries,
    journal,
    packing,
    queues,
    row_file,
    table,
)
from stream_logit.service.join.row_file import RowFile
from stream_logit.service.join.warm_up import warm_up_join
from stream_logit.service.joining_intake import JoiningIntake
from stream_logit.service.settings import Settings
from stream_logit.streams import blobs
from stream_logit.streams.blobs import Blobs
from stream_logit.streams.contract import EventBatch

WAIT, CAPACITY, REMEMBERED = 5, 4, 3


def naive(records, negative):
    """The steps, each an offset and a label or None, and the outcomes. Times never fall."""
    waiting, early, settled, steps, outcomes = {}, {}, {}, [], Counter()

    def settle(id, entry):
        waiting.pop(id, None)
        settled.pop(id, None)
        settled[id] = entry
        if len(settled) > REMEMBERED:
            del settled[next(iter(settled))]

    def attach(id, entry, label, outcome):
        if entry.label is not None or id not in waiting:
            outcomes["late" if entry.label is None else "duplicate"] += 1
            return
        entry.label = label
        outcomes[outcome] += 1
        if not negative:
            steps.append((entry.offset, label))
            settle(id, entry)

    for offset, (id, label, now) in enumerate(records):
        for due, entry in [item for item in waiting.items() if item[1].deadline < now]:
            outcomes["negative" if negative else "expired"] += entry.label is None
            steps += [(entry.offset, entry.label or 0.0)] * negative
            settle(due, entry)
        for due in [due for due, entry in early.items() if entry.deadline < now]:
            outcomes["unmatched"] += bool(early.pop(due))
        new = SimpleNamespace(offset=offset, label=label, deadline=now + WAIT)
        known = waiting.get(id) or settled.get(id)
        if label is None:
            steps.append((offset, None))
            if known and now <= known.deadline:
                outcomes["repeated_event"] += 1
                continue
            settled.pop(id, None)
            waiting[id] = new
            if len(waiting) > CAPACITY:
                outcomes["over_capacity"] += 1
                settle(id, new)
            if id in early:
                attach(id, new, early.pop(id).label, "early")
        elif known := known or early.get(id):
            attach(id, known, label, "joined")
        else:
            early[id] = new
            if len(early) > CAPACITY:
                outcomes["over_capacity"] += bool(early.pop(next(iter(early))))
    return steps, +outcomes


class Run:
    """An intake that is given its batches by hand. An event's feature and score are its offset."""

    def __init__(self, saved=(), clock=None, model=None, **options):
        model = model or BayesianLogisticRegression()
        options = {"label_wait": WAIT, "max_waiting": CAPACITY} | options
        self.source = SimpleNamespace(schema=Schema(baseline="old"), problem=lambda: None)
        settings = Settings("-", model, {"time": "t"}, **options)
        self.intake = JoiningIntake(settings, self.source, None, saved, clock)
        self.join = self.intake.join

    def read(self, records, first=0, refuses=()):
        offsets = np.arange(first, first + len(records))
        ids, labels, times = zip(*records, strict=True)
        pairs = zip(offsets.tolist(), labels, strict=True)
        events = [{"x": offset} if label is None else {} for offset, label in pairs]
        labels = list(labels) if str in map(type, labels) else np.array(labels, float)
        columns = pl.Series(ids), offsets + 1.0, np.array(times, float), offsets / 1e3
        self.source.poll = lambda _: EventBatch("topic/0", offsets, events, labels, *columns)
        steps = self.intake.next_steps()
        x = np.array([event["x"] for event in steps.events], float)
        scores = np.column_stack([x, -x]) * steps.arrives[:, None]
        served = steps.keep_scores(SimpleNamespace(probabilities=scores, rejected=refuses))
        assert served.tolist() == np.column_stack([x, -x]).tolist()
        assert (steps.weights.tolist(), steps.baselines.tolist()) == ([*x + 1], [*x / 1e3])
        assert [steps.describe(i)[1] for i in range(len(x))[:20]] == [*x[:20]]
        labels = [None if label != label else label for label in steps.labels]
        return list(zip(x.tolist(), labels, strict=True)), steps.outcomes


RECORDS = st.tuples(
    st.sampled_from("abcdefgé"),
    st.sampled_from([None, None, None, 0.0, 1.0]),
    st.sampled_from([0, 0, 1, 1, 2, 5]),
    st.sampled_from(["", "", "", "", "", "cut", "save", "restart"]),
)


@pytest.mark.parametrize("store", ["journal", "messages"])
@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(RECORDS, min_size=20, max_size=60), st.sampled_from(["drop", "negative"]))
def test_batches_and_restarts_change_nothing(store, records, unlabelled):
    ids, labels, pauses, breaks = zip(*records, strict=True)
    records = list(zip(ids, labels, np.cumsum(pauses).tolist(), strict=True))
    steps, outcomes, start, messages, files = [], Counter(), 0, [], {}
    with pytest.MonkeyPatch.context() as patch:
        small = {"REMEMBERED_IDS": REMEMBERED, "PIECE_BYTES": 900, "_SPARE_BYTES": 0}
        for name, value in small.items():
            patch.setattr(buffer, name, value)
        patch.setattr(journal, "_SLACK", 0)
        patch.setattr(archive, "write", lambda to, x: files.update({to: archive.to_bytes(x)}))
        patch.setattr(archive, "read", lambda path: archive.from_bytes(files[path], path))
        run, book = Run(unlabelled=unlabelled), journal.Journal(Path(), None)
        for stop, kind in enumerate([*breaks[:-1], "cut"], 1):
            if kind:
                news = run.read(records[start:stop], start)
                steps, outcomes, start = steps + news[0], outcomes + news[1], stop
            if kind in ("save", "restart") and store == "journal":
                book = journal.Journal(Path(), book.append(run.join.take_changes(), run.join))
                saved = book.read()
            elif kind in ("save", "restart"):
                changed = entries.one_by_one(run.join.save(run.join.take_changes(), 1))
                messages += map(entries.entry_to_bytes, changed)
                saved = [(1, entries.by_columns(map(entries.entry_from_bytes, messages)))]
            if kind == "restart":
                run = Run(saved, run.intake.clock.to_state(), unlabelled=unlabelled)
    assert (steps, outcomes) == naive(records, unlabelled == "negative")


def test_the_journal_writes_only_changes_and_all_stays_small(monkeypatch):
    monkeypatch.setattr(buffer, "REMEMBERED_IDS", 100)
    monkeypatch.setattr(buffer, "_SPARE_BYTES", 0)
    monkeypatch.setattr(journal, "_SLACK", 0)
    monkeypatch.setattr(journal, "_MOST_SEGMENTS", 20)
    options = {"label_wait": 10, "max_waiting": 10**6, "unlabelled": "negative"}
    book, run = journal.Journal(Path(), None), Run(**options)
    run.read([("first", None, 0), ("second", None, 0), ("patient", None, 1e9)])
    for step in range(200):
        run.read([(f"{step}.{i}", None, step) for i in range(50)], 3 + 50 * step)
        state = book.append(run.join.take_changes(), run.join)
        book.sweep()
        assert state["segments"][-1][1] < 200
    assert len(list(Path().glob("waiting.*"))) <= 23
    assert run.join.rows.size < 5 * 70 * len(run.join)

    resumed = Run(journal.Journal(Path(), state).read(), run.intake.clock.to_state(), **options)
    assert len(resumed.join) == len(run.join) == 651
    last = [(f"{step}.0", 1.0, 199) for step in range(200)] + [("end", None, 1.5e9)] * 2
    steps, outcomes = resumed.read(last)
    assert (steps, outcomes) == run.read(last)
    assert steps[-2] == (2, 0)


def test_an_event_that_the_model_refuses_does_not_wait():
    run = Run()
    run.read([("good", None, 0), ("bad", None, 0)], refuses=[1])
    assert run.read([("good", 1.0, 1), ("bad", 1.0, 1)], 2) == ([(0, 1)], {"joined": 1})
    assert (run.join.waiting, run.join.early) == (0, 1)


def test_classes_that_no_entry_has_any_more_are_forgotten(monkeypatch):
    monkeypatch.setattr(buffer, "REMEMBERED_IDS", 3)
    monkeypatch.setattr(buffer, "_SPARE_TEXTS", 0)
    run = Run(model=BayesianSoftmaxRegression())
    run.read([("0", "class 0", 0)])
    for i in range(100):
        steps, _ = run.read([(f"{i}", None, i), (f"{i + 1}", f"class {i + 1}", i)], 2 * i)
        assert steps == [(2 * i, None), (2 * i, f"class {i}")]
    assert len(run.join.codes.texts) < 40


def test_a_message_of_version_2_keeps_every_part():
    waiting = {"i": "é", "s": 0, "p": "topic/0", "o": 7, "t": 1, "d": 5.0, "w": 8.0, "b": 0.007}
    waiting |= {"n": ["x"], "v": msgspec.msgpack.encode([7]), "pr": struct.pack("<2d", 7, -7)}
    learned = {"i": "b", "s": 2, "p": "topic/0", "o": 6, "t": 2, "d": 5.0, "l": 1.0, "lf": ["via"]}
    messages = [b"\2" + msgspec.msgpack.encode([entry]) for entry in (waiting, learned)]
    run = Run([(1, entries.by_columns(map(entries.entry_from_bytes, messages)))])
    steps, outcomes = run.read([("é", 1.0, 1), ("b", None, 1), ("b", 0.0, 1)])
    assert steps == [(7, 1), (1, None)]
    assert outcomes == {"joined": 1, "ambiguous": 1, "duplicate": 1}


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.none() | st.floats(allow_nan=False), st.none() | st.text())))
def test_a_tables_rows_wait_as_they_are(rows):
    frame = pl.DataFrame(rows, {"número": pl.Float64, "": pl.String}, orient="row")
    bags = pl.Series("words", [text and text.split() for _, text in rows], pl.Object)
    frame = frame.with_columns(bags, whole=pl.int_range(pl.len()))
    batch = EventBatch("", np.arange(len(rows)), frame, np.full(len(rows), math.nan))
    assert packing.pack(batch).to_dicts() == frame.to_dicts()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 30, 2048, 2049, 70_000, 200_000]), min_size=1), st.data())
def test_rows_are_read_in_any_order(sizes, data):
    rows = [np.random.default_rng(i).bytes(size) for i, size in enumerate(sizes)]
    file = RowFile(None)
    starts = file.append(Blobs.of_bytes(rows))
    wanted = data.draw(st.lists(st.sampled_from(range(len(rows)))))
    read = file.read(starts[wanted], np.array(sizes)[wanted])
    assert read.to_list() == [rows[i] for i in wanted]


def test_recent_rows_are_read_as_the_file_has_them(monkeypatch):
    monkeypatch.setattr("stream_logit.service.join.row_file._RECENT_BYTES", 1000)
    rng, file, rows, starts = np.random.default_rng(0), RowFile(None), [], []
    for turn in range(60):
        if turn > 2:
            file.keep_recent()
        new = [rng.bytes(size) for size in rng.integers(120, size=rng.choice([0, 1, 5, 30]))]
        rows, starts = rows + new, starts + file.append(Blobs.of_bytes(new)).tolist()
        sizes = np.array([*map(len, rows)], np.int32)
        assert file.read(np.array(starts, np.int64), sizes).to_list() == rows


def test_ids_that_differ_little_have_keys_that_differ_in_both_halves():
    ids = [
        b"%b%d%b" % (a, n, b) for n in range(5000) for a in (b"", b"x" * 7) for b in (b"", b"\0")
    ]
    keys = buffer.Join(1.0, False, 1).keys(Blobs.of_bytes([*ids, b"", ids[0]]))
    assert len(np.unique(keys)) == 2 * (len(ids) + 1)
    assert (keys[-1] == keys[0]).all()


def test_warming_up_calls_each_kernel_as_a_run_does():
    warm_up_join()
    kernels = [
        value
        for module in (blobs, clocks, decisions, packing, queues, row_file, table)
        for value in vars(module).values()
        if type(value) is type(decisions.read_events)
    ]
    assert {len(kernel.overloads) for kernel in kernels} == {1}
    Run().read([("a", None, 0), ("a", 1.0, 1)])
    assert {len(kernel.overloads) for kernel in kernels} == {1}


def test_a_folder_that_cannot_be_written_is_named():
    with pytest.raises(StreamLogitError, match="cannot keep waiting events in nowhere: No such"):
        RowFile(Path("nowhere"))
