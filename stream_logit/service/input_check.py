"""Whether a stream can be what the user meant."""

import logging
import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.errors import StreamLogitError
from stream_logit.features.events import EventReader
from stream_logit.features.schema import Role, folded, lineage
from stream_logit.service.intake import LABEL_WITHOUT_EVENT, with_default
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import EventBatch, Reason
from stream_logit.streams.decoding.missing_fields import never_seen, no_label, suggestion

_FEWEST_LABELS = 20
"""Fewer may be of one class by chance."""
_FEWEST_NEGATIVES = 5000
"""The same while more may come, as positives may be rare."""
_QUIET_SECONDS = 2.0

log = logging.getLogger(__name__)


class InputCheck:
    def __init__(self, settings: Settings, reader: EventReader, is_trained: bool) -> None:
        self._settings, self._reader = settings, reader
        self._is_trained, self._needs_label = is_trained, settings.needs_label(is_trained)
        self._named_fields = [
            (option, name)
            for option, name in settings.named_fields
            if option != "label" and Role.IGNORE not in map(reader.roles.of, lineage(name)[1:])
        ]
        self._events = self._labels = self._bad_labels = self._late_labels = 0
        self._label_fault = ""
        self._classes: set[Any] = set()

    def note(self, batch: EventBatch, labels: Floats | list[Any]) -> None:
        """`labels` are those that get learned, which with a wait are not the batch's."""
        self._events += len(batch.offsets)
        if faults := [r.detail for r in batch.rejects if r.reason == Reason.BAD_LABEL]:
            self._bad_labels += len(faults)
            self._label_fault = self._label_fault or faults[0]
        self._late_labels += sum(r.reason == LABEL_WITHOUT_EVENT for r in batch.rejects)
        if len(self._classes) < 2:
            given = labels if isinstance(labels, list) else labels[~np.isnan(labels)].tolist()
            self._classes |= set(given) - {None}
            self._labels += len(given) - given.count(None)

    @property
    def _is_satisfied(self) -> bool:
        """Nothing that is still to come can raise a doubt."""
        has_classes = self._is_trained or self._waits or len(self._classes) > 1
        return has_classes and bool(self._events) and not self.problem(is_final=True)

    def look_ahead(self, batches: Iterable[EventBatch]) -> None:
        """Read a file as far as it takes to be sure, and raise if it is not what was meant."""
        notice_at = time.monotonic() + _QUIET_SECONDS
        for batch in batches:
            self.note(batch, with_default(batch.labels, self._settings.unlabelled))
            if self._is_satisfied:
                return
            if time.monotonic() > notice_at and (doubt := self.problem(is_final=False)):
                log.info("reading ahead, as %s", doubt)
                notice_at = math.inf
        if problem := self.problem(is_final=True):
            raise StreamLogitError(problem)

    def problem(self, *, is_final: bool) -> str | None:
        return self._missing_field(is_final) or self._lack_of_labels(is_final)

    def _missing_field(self, is_final: bool) -> str | None:
        reader = self._reader
        for option, name in self._named_fields:
            if folded(name) not in reader.named_seen and (self._events or reader.names_seen):
                finding = f"no record{_so_far(is_final)} has that field"
                return never_seen(option, name, reader.fields_seen, finding, reader.root_seen)
        return None

    @property
    def only_scores(self) -> bool:
        return bool(self._events) and not (self._waits or self._has_labels)

    @property
    def _has_labels(self) -> bool:
        is_named = folded(self._settings.schema.label) in self._reader.named_seen
        return is_named and bool(self._classes or self._bad_labels)

    @property
    def _waits(self) -> bool:
        return self._settings.label_wait is not None

    @property
    def _waits_in_vain(self) -> bool:
        """Late labels may be yet to come, but not if the records have nearly that field."""
        settings, reader = self._settings, self._reader
        if not self._waits or settings.labels or "label" not in settings.fields:
            return False
        label = settings.schema.label
        return folded(label) not in reader.named_seen and bool(
            suggestion(label, reader.fields_seen)
        )

    def _lack_of_labels(self, is_final: bool) -> str | None:
        settings = self._settings
        fewest_late = _FEWEST_LABELS if self._classes else 1
        if self._needs_label and self._late_labels >= fewest_late and len(self._classes) < 2:
            return (
                f"records with an id and a label but no features ({self._late_labels:,}) look "
                "like late labels; to join them to their events, pass --label-wait"
            )
        if self._needs_label and (self.only_scores or self._waits_in_vain):
            return self.no_label(is_final)
        fewest_bad = 1 if is_final and not self._events else _FEWEST_LABELS
        if len(self._classes) < 2 and self._bad_labels >= fewest_bad:
            return f"{self._bad_labels:,} of the labels cannot be read: {self._label_fault}"
        if len(self._classes) != 1 or self._bad_labels:
            return None
        if self._waits and is_final:  # The other class may still be waiting.
            return None
        (only,) = self._classes
        is_negative = not (settings.model.multiclass or only)
        if self._labels < (_FEWEST_NEGATIVES if is_negative and not is_final else _FEWEST_LABELS):
            return None
        # A trained model may be given one class on purpose, unless there is a likelier cause.
        is_inherited = settings.schema.positive is not None and "positive" not in settings.fields
        has_cause = is_inherited if is_negative else self._events > self._labels
        if self._is_trained and (settings.model.multiclass or not has_cause):
            return None
        seen = f"only one class was seen in {self._labels:,} labels"
        if settings.model.multiclass:
            return f"{seen}: {only!r}; check --label"
        if is_negative:
            labels = ", ".join(sorted(self._reader.negatives_seen))
            listed = f". Labels seen: {labels}" if labels else ""
            return f"{seen}, the negative one; check --label and --positive{listed}"
        if settings.unlabelled == "negative":
            return None if self._waits else f"{seen}, the positive one; check --label"
        return f"{seen}, the positive one; if no label means no, pass --unlabelled negative"

    def no_label(self, is_final: bool) -> str:
        label, names = self._settings.schema.label, self._reader.fields_seen
        return no_label(label, names, f"no record{_so_far(is_final)} has", self._reader.root_seen)


def _so_far(is_final: bool) -> str:
    return "" if is_final else " so far"
