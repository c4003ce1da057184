"""A batch of events, checked and encoded beside its labels and weights."""

from typing import Any, NamedTuple

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features import frames
from stream_logit.features.batches import BatchEncoder
from stream_logit.features.encoder import Encoder
from stream_logit.features.rows import Rows
from stream_logit.models import labels
from stream_logit.models.labels import Targets
from stream_logit.models.scores import Label


class LabelledRows(NamedTuple):
    chunks: list[Rows]
    targets: Targets
    weights: Floats
    rejected: dict[int, Exception]
    classes: list[Label] | None
    """With those that the batch adds. None if binary."""


def encode(
    encoder: Encoder,
    classes: list[Label] | None,
    X: frames.Events,
    y: Any,
    w: Any,
    strict: bool,
) -> LabelledRows:
    """New names of labelled rows join the vocabulary. `strict` raises for a refused row."""
    events = frames.read_batch(X, encoder.vocabulary)
    size = len(events)
    rejected = dict(X.errors) if isinstance(X, frames.Prepared) else {}
    weights = labels.read_weights(w, size, rejected)
    given = np.full(size, np.nan) if y is None else labels.read_labels(y, size)
    wanted = weights > 0
    wanted[list(rejected)] = False
    if y is None or not strict:
        wanted &= ~labels.is_absent(given)

    def read(rows: np.ndarray) -> tuple[Targets, list[Label] | None]:
        places = None if classes is None else labels.places(classes)
        targets = labels.read_targets(given, rows, places, rejected)
        return targets, None if places is None else list(places)

    if strict and y is not None and not wanted.all():  # A weight of 0 excuses no bad label.
        read(~wanted)
    targets, all_classes = read(wanted)
    chunks = list(BatchEncoder(encoder, targets >= 0, rejected).chunks(events))
    if rejected and strict:
        place = min(rejected)
        where = f"row {place}: " if size > 1 else ""
        raise type(rejected[place])(f"{where}{rejected[place]}")
    if rejected:  # Read the labels again, as a refused row must not add its class.
        wanted[list(rejected)] = False
        targets, all_classes = read(wanted)
    return LabelledRows(chunks, targets, weights, rejected, all_classes)
