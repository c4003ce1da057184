"""From a batch to the join's records, and from the join's plan to the steps of the model."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Records
from stream_logit.features.packed import PackedEvents
from stream_logit.models.scores import Scores
from stream_logit.service.earlier_schemas import EarlierSchemas
from stream_logit.service.intake import Steps, as_record, describe_record, is_featureless
from stream_logit.service.join import packing
from stream_logit.service.join.buffer import Join
from stream_logit.service.join.decisions import OUTCOMES, RECORD, Plan
from stream_logit.service.join.entries import DETAILS, Events, texts_of
from stream_logit.service.join.queues import NONE
from stream_logit.streams.blobs import Blobs, joined
from stream_logit.streams.contract import EventBatch


class Arrivals:
    """A batch, in the forms that the join needs."""

    def __init__(self, join: Join, batch: EventBatch) -> None:
        size = len(batch.offsets)
        ids = pl.Series(dtype=pl.String).clear(size) if batch.ids is None else batch.ids
        self.batch, self.ids, self.events = batch, Blobs.of_texts(ids), packing.pack(batch)

        self.details = details = np.zeros(size, DETAILS)
        details["offset"] = batch.offsets
        details["weight"] = 1.0 if batch.weights is None else batch.weights
        details["baseline"] = math.nan if batch.baselines is None else batch.baselines

        self.records = records = np.zeros(size, RECORD)
        records["key"], records["id_size"] = join.keys(self.ids), self.ids.sizes
        records["has_id"], records["is_bare"] = ids.is_not_null().to_numpy(), is_featureless(batch)
        records["event_time"] = math.nan if batch.times is None else batch.times
        partitions = [batch.partition] if isinstance(batch.partition, str) else batch.partition
        records["partition"] = join.partitions.of(partitions)
        if isinstance(batch.labels, list):
            records["label"] = join.codes.of(batch.labels)
        else:
            records["label"] = np.where(np.isnan(batch.labels), NONE, batch.labels)
        records["slot"] = records["labelled_fields"] = NONE
        labelled = np.flatnonzero((records["label"] != NONE) & ~records["is_bare"])
        if len(labelled):
            fields = packing.first_fields(self.events[labelled])
            records["labelled_fields"][labelled] = join.codes.of(fields)


@dataclass(kw_only=True)
class JoinedSteps(Steps):
    """Each step's event is one of a batch, or is recalled from the join's file."""

    join: Join
    arrivals: Arrivals
    recalled: Events
    planned: Records
    origins: NDArray[np.intp]
    """Each step's place among the batch's records and then the recalled events."""

    def keep_scores(self, scores: Scores) -> Floats:
        arrivals, join, arrives = self.arrivals, self.join, self.planned["arrives"]
        classes = scores.probabilities.shape[1]
        served = np.zeros((len(arrivals.records), classes), "<f8")
        served[self.origins[arrives]] = scores.probabilities[arrives]
        arrivals.details["classes"] = classes

        waiting, others = join.unstored(arrivals.records)
        events = Events(
            arrivals.ids.select(waiting),
            arrivals.details.take(waiting),
            Blobs.of_rows(served).select(waiting),
            packing.as_blobs(arrivals.events[waiting]),
        )
        join.store(arrivals.records["slot"][waiting], events.to_rows())
        join.store(arrivals.records["slot"][others], joined(arrivals.ids.select(others)))
        for step in scores.rejected:
            join.withdraw(self.planned[step])
        return np.concatenate([served, self.recalled.probabilities(classes)])[self.origins]

    def describe(self, step: int) -> tuple[str, int, bytes]:
        batch, origin = self.arrivals.batch, int(self.origins[step])
        if self.planned[step]["arrives"]:
            return describe_record(batch, origin)
        label, place = self.labels[step], origin - len(batch.offsets)
        if place < 0:
            return describe_record(batch, origin, label)
        id = self.recalled.ids.text_at(place)
        record = as_record(packing.as_events(self.recalled.features)[place], id, label)
        partition = self.join.partitions.texts[self.planned[step]["partition"]]
        return partition, int(self.recalled.details[place]["offset"]), record


def steps_of(
    join: Join,
    plan: Plan,
    arrivals: Arrivals,
    earlier: EarlierSchemas,
    *,
    is_multiclass: bool,
    has_baselines: bool,
) -> JoinedSteps:
    planned, origins = plan.steps, ~plan.steps["row"]
    is_stored = origins < 0
    stored = planned.compress(is_stored)
    if len(stored):
        join.rows.keep_recent()
    recalled = Events.from_rows(join.rows.read(stored["row"], stored["size"]), stored["id_size"])
    origins[is_stored] = len(arrivals.records) + np.arange(len(stored))

    waited = earlier.reread(
        packing.as_events(recalled.features),
        join.partitions.texts,
        stored["partition"],
        recalled.details["offset"],
    )
    events = PackedEvents.concatenate([arrivals.events, waited])
    details = np.concatenate([arrivals.details, recalled.details])
    codes, arrives = planned["label"], planned["arrives"].copy()
    labels = np.where(codes == NONE, math.nan, codes)
    return JoinedSteps(
        arrivals.batch.select(origins[arrives]),
        events[origins],
        texts_of(codes, join.codes.texts) if is_multiclass else labels,
        details["weight"][origins],
        arrives,
        +Counter(dict(zip(OUTCOMES, plan.outcomes.item(), strict=True))),
        details["baseline"][origins] if has_baselines else None,
        join=join,
        arrivals=arrivals,
        recalled=recalled,
        planned=planned,
        origins=origins,
    )
