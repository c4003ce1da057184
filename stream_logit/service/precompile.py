"""Compiles the kernels of every option, by calling each. `native/first_run.py` starts it."""

import fcntl
import gc
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from stream_logit.features.frames import Prepared
from stream_logit.features.packed import PackedEvents
from stream_logit.models.bayesian import BayesianLogisticRegression
from stream_logit.models.fit.original import vb_logit_fit_iter
from stream_logit.models.learner import Learner
from stream_logit.models.merge.absorbing import merge
from stream_logit.models.sgd import SGDLogisticRegression
from stream_logit.native import caching
from stream_logit.native.first_run import FillingCache
from stream_logit.service.join.warm_up import warm_up_join
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.settings import Settings
from stream_logit.service.warm_up import EVENTS, LABELS, warm_up
from stream_logit.streams.decoding.iso_times import read_iso_times
from stream_logit.streams.decoding.raw_records import RawRecords
from stream_logit.streams.files.csv_numbers import take_numbers
from stream_logit.streams.registry.avro_packing import AvroPacker


def _learn_many(model: Learner) -> None:
    model.learn_many(EVENTS, LABELS)
    model.weight_table()


def _learn_one(model: Learner) -> None:
    model.learn_one(EVENTS[0], True)


def _merge() -> None:
    model = BayesianLogisticRegression()
    model.learn_many(EVENTS, LABELS)
    merge([model, model])


def _read_batches() -> None:
    model = SGDLogisticRegression()
    for events in (np.ones((len(LABELS), 1)), Prepared(PackedEvents.of(EVENTS))):
        model.learn_many(events, LABELS)
    model.explain_one({})


def _read_json() -> None:
    lines = (json.dumps(x | {"label": y}) + "\n" for x, y in zip(EVENTS, LABELS, strict=True))
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        (path := Path(folder, "events.jsonl")).write_text("".join(lines) * 10)
        source = LoneWorker(Settings(str(path), SGDLogisticRegression()), resources).intake.source
        while not source.finished:
            source.poll(1.0)


def _read_other_formats() -> None:
    take_numbers(b"1\n", 1, ",", np.ones(1, np.bool_))
    read_iso_times(pl.Series([""]))
    AvroPacker({"type": "record", "fields": []}, {})(RawRecords.of([bytes(5)]))


def _fit() -> None:
    BayesianLogisticRegression().fit(EVENTS, LABELS)
    vb_logit_fit_iter([[1.0]], [1])


# Each step has its percent of all the time. Kernels that share subroutines are in one part.
STEPS: dict[str, list[tuple[int, Callable[[], None]]]] = {
    "learners": [
        (30, lambda: _learn_many(BayesianLogisticRegression())),
        (8, lambda: _learn_one(BayesianLogisticRegression())),
        (10, _merge),
        (2, _fit),
    ],
    "streams": [
        (6, lambda: _learn_many(SGDLogisticRegression())),
        (7, lambda: _learn_one(SGDLogisticRegression())),
        (5, _read_batches),
        (12, _read_json),
        (4, _read_other_formats),
        (9, warm_up_join),
        (7, lambda: warm_up(SGDLogisticRegression(), explains=False, merges=False)),
    ],
}


def main(part: str) -> None:
    FillingCache.is_filling = True
    threading.Thread(target=_end_with_input, daemon=True).start()
    gc.set_threshold(200_000)
    with open(f"{caching.writable_folder()}/{part}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Workers that start together compile only once.
        for percent, step in STEPS[part]:
            step()
            print(percent, flush=True)
    os._exit(0)


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
