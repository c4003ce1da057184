"""From the sources' batches to the steps that the model takes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.arrays import Floats
from stream_logit.features.frames import Table
from stream_logit.features.packed import PackedEvents
from stream_logit.models.scores import Scores
from stream_logit.persistence.archive import State
from stream_logit.service.join.entries import Changes
from stream_logit.streams.contract import POLL_SECONDS, EventBatch, Reject, Source

LABEL_WITHOUT_EVENT = "label_without_event"


@dataclass
class Steps:
    """Events in the order that the model gets them. With late labels, each passes it twice."""

    batch: EventBatch
    """The events that arrive in these steps, and the records that were rejected."""
    events: PackedEvents | Table | list[dict[str, Any]] | pl.DataFrame
    labels: Floats | list[Any]
    weights: Floats | None
    arrives: NDArray[np.bool_] | None = None
    """Which steps are arrivals. None for all."""
    outcomes: Counter[str] = field(default_factory=Counter)
    baselines: Floats | None = None

    def keep_scores(self, scores: Scores) -> Floats | None:
        """With late labels: let events wait with their scores, and return each step's first."""
        return None

    def describe(self, step: int) -> tuple[str, int, bytes]:
        """A step's partition and offset, and its event as JSON."""
        return describe_record(self.batch, step)


class Intake:
    """Each event brings its own label, or else is only scored or a negative."""

    def __init__(
        self, source: Source, unlabelled: str = "drop", has_seen_unlabelled: bool = False
    ) -> None:
        self._unlabelled = unlabelled
        self.source = source
        self.labels: Source | None = None
        self.sources = [source]
        self.has_seen_unlabelled = has_seen_unlabelled

    @property
    def waiting(self) -> int:
        return 0

    @property
    def change_count(self) -> int:
        """How many entries `take_changes` would give."""
        return 0

    @property
    def finished(self) -> bool:
        return self.source.finished

    def next_steps(self) -> Steps | None:
        batch = self.source.poll(POLL_SECONDS)
        if batch is None:
            return None
        batch = self.without_late_labels(batch)
        labels = with_default(batch.labels, self._unlabelled)
        events = batch.table or batch.events
        return Steps(batch, events, labels, batch.weights, baselines=batch.baselines)

    def state(self) -> State:
        return {"intake": {"has_seen_unlabelled": self.has_seen_unlabelled}}

    def take_changes(self) -> Changes:
        """What has changed among the waiting events since the last call."""
        return np.empty(0, np.int32)

    def without_late_labels(self, batch: EventBatch) -> EventBatch:
        """Learning a label that came without its event would drag the intercept towards it."""
        if batch.ids is None:
            return batch
        labelled = is_labelled(batch)
        is_late = labelled & is_featureless(batch) & batch.ids.is_not_null().to_numpy()
        if isinstance(batch.events, pl.DataFrame):
            # A row may just have nothing filled in, unless some event has been left unlabelled.
            is_late &= np.logical_or.accumulate(~labelled) | self.has_seen_unlabelled
        self.has_seen_unlabelled |= not labelled.all()
        if not is_late.any():
            return batch
        detail = "it has an id and a label but no features; to join late labels, pass --label-wait"
        rest = batch.select(np.flatnonzero(~is_late))
        rest.rejects = [*batch.rejects]
        for i in np.flatnonzero(is_late).tolist():
            partition, offset, record = describe_record(batch, i)
            rest.rejects.append(Reject(partition, offset, LABEL_WITHOUT_EVENT, detail, record))
        return rest


def describe_record(batch: EventBatch, place: int, label: Any = None) -> tuple[str, int, bytes]:
    """Its partition and offset, and its event as JSON, with this label or else its own."""
    events, id = batch.events, None if batch.ids is None else batch.ids[place]
    x = events.row(place, named=True) if isinstance(events, pl.DataFrame) else events[place]
    record = as_record(x, id, batch.labels[place] if label is None else label)
    return batch.partition_of(place), int(batch.offsets[place]), record


def as_record(x: dict[str, Any], id: str | None, label: Any) -> bytes:
    if isinstance(label, np.floating):
        label = None if np.isnan(label) else float(label)
    roles = {"id": id, "label": label}
    return msgspec.json.encode(x | {name: role for name, role in roles.items() if role is not None})


def with_default(labels: Floats | list[Any], unlabelled: str) -> Floats | list[Any]:
    return np.nan_to_num(labels) if unlabelled == "negative" else labels


def is_labelled(batch: EventBatch) -> NDArray[np.bool_]:
    if isinstance(batch.labels, list):
        return np.array([label is not None for label in batch.labels], bool)
    return ~np.isnan(batch.labels)


def is_featureless(batch: EventBatch) -> NDArray[np.bool_]:
    events = batch.events
    if isinstance(events, PackedEvents):
        return events.is_empty()
    if isinstance(events, list):
        return ~np.fromiter(map(bool, events), bool, len(events))
    if not events.width:
        return np.ones(len(batch.offsets), bool)
    return events.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
