"""A first call of each of the join's kernels, so that none is compiled during a step."""

import functools
from pathlib import Path

import numpy as np
import polars as pl

from stream_logit.service.earlier_schemas import EarlierSchemas
from stream_logit.service.join.buffer import Join
from stream_logit.service.join.clocks import EventClock
from stream_logit.service.join.entries import Entry, by_columns
from stream_logit.service.join.steps import Arrivals, steps_of
from stream_logit.service.join.table import EARLY
from stream_logit.streams.contract import EventBatch


@functools.cache
def warm_up_join(folder: Path | None = None) -> None:
    join = Join(1.0, True, 1, folder)
    join.restore([(1, by_columns([Entry(EARLY, 1, 0.0, 0.0, "1", None, "", b"label", b"")]))])
    batch = EventBatch("", np.zeros(1, np.int64), [{"x": 1.0}], np.ones(1), pl.Series(["event"]))
    arrivals = Arrivals(join, batch)
    EventClock(1.0).stamp(arrivals.records)
    join.read_labels(arrivals.records[:0])
    plan = join.read_events(arrivals.records, 0.0, 0.0, is_lenient=False, has_labels=True)
    steps_of(join, plan, arrivals, EarlierSchemas(), is_multiclass=False, has_baselines=False)
    join.withdraw(plan.steps[0])
