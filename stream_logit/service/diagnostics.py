"""Telling the operator what was understood and what was not, without a flood."""

import logging
import re
import time
from typing import Any

import polars as pl

from stream_logit.features.schema import Role, folded
from stream_logit.features.spelling import NOT_A_NUMBER
from stream_logit.persistence.archive import State
from stream_logit.service import label_check
from stream_logit.service.counts import Counts
from stream_logit.service.field_table import (
    describe_fields,
    envelope_root,
    table_lines,
)
from stream_logit.service.input_check import InputCheck
from stream_logit.service.intake import Intake, Steps
from stream_logit.service.pacer import Pacer
from stream_logit.service.pipeline import Result
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import OddValue, Reject
from stream_logit.streams.decoding.missing_fields import clues

_BURST = 200
_LINES_PER_SECOND = 10
_PATIENCE_RECORDS = 100
_PATIENCE_SECONDS = 2.0
_REVIEW_SECONDS = 0.25
_SAMPLE_EVENTS = 1000
_MOST_ODD_FIELDS = 20

log = logging.getLogger(__name__)


class InputDiagnostics:
    def __init__(
        self, settings: Settings, intake: Intake, is_trained: bool, fields: list[State]
    ) -> None:
        self.fields = fields
        """How each field is read, as of the start of the latest run."""
        self.doubt: str | None = None
        """Why the stream so far cannot be what the user meant."""
        self._settings, self._source, self._labels = settings, intake.source, intake.labels
        self._check = InputCheck(settings, intake.source.decoder, is_trained)
        self._allowance, self._checked_at = float(_BURST), time.monotonic()
        self._is_file, self._reviews = settings.is_file, Pacer(_REVIEW_SECONDS, share=0.01)
        self._unlogged = 0
        self._seen = Counts()
        self._first_reject: Reject | None = None
        self._first_record_at: float | None = None
        self._has_judged = False
        self._sample: list[Any] | None = []
        self._odd_fields: set[str] = set()
        self._warned: set[str] = set()

    def look_at(self, steps: Steps) -> None:
        self._check.note(steps.batch, steps.labels)
        if self._sample is not None:
            events = steps.batch.events[: _SAMPLE_EVENTS - len(self._sample)]
            self._sample += events.to_dicts() if isinstance(events, pl.DataFrame) else events
        for odd in steps.batch.odd_values:
            if odd.field not in self._odd_fields and len(self._odd_fields) < _MOST_ODD_FIELDS:
                self._log_odd_value(odd)

    def note(self, result: Result) -> None:
        self._seen.add(result.counts)
        if self._first_record_at is None and (result.counts.events or result.rejects):
            self._first_record_at = time.monotonic()
        if result.rejects:
            self._first_reject = self._first_reject or result.rejects[0]
            self.log_rejects(result.rejects)

    def review(self, *, at_end: bool = False) -> None:
        """Once there is enough to go by, say what was understood, and what looks wrong."""
        if at_end:
            self._log_unlogged()
        if self._first_record_at is None:
            return
        has_waited = at_end or time.monotonic() - self._first_record_at > _PATIENCE_SECONDS
        if self._sample and (has_waited or len(self._sample) >= _SAMPLE_EVENTS):
            self._describe_fields(self._sample, at_end)
        if not (has_waited or self._seen.events + self._seen.rejected.total() >= _PATIENCE_RECORDS):
            return
        if not self._has_judged:
            self._judge()
        # A file was checked before it was read, but for the labels that it waits for.
        is_open = not self._is_file or self._settings.label_wait is not None
        if is_open and (at_end or self._reviews.is_due):
            with self._reviews.doing():
                self.doubt = self._find_doubt()
            outcomes = self._seen.label_outcomes
            self._warn_once(self.doubt or label_check.absent_labels(outcomes))
            self._warn_once(label_check.short_wait(self._settings, outcomes))

    def verdict(self) -> str | None:
        """The same as `doubt`, for a source that has ended."""
        return self._check.problem(is_final=True)

    def _describe_fields(self, sample: list[Any], at_end: bool) -> None:
        """A slow stream gets its table at once, and its hints when there is enough to go by."""
        is_whole = at_end or len(sample) >= _SAMPLE_EVENTS
        is_first = "table" not in self._warned
        if not (is_first or is_whole):
            return
        schema = self._source.schema
        rows = describe_fields(
            schema, sample, has_ids=folded(schema.id) in self._source.decoder.named_seen
        )
        news = rows if is_first else [row for row in rows if row["hint"] and row not in self.fields]
        for line in table_lines(news) if news else ():
            log.info("%s", line)
        if len(sample) >= _PATIENCE_RECORDS or not any(row["hint"] for row in self.fields):
            self.fields = rows
        self._warned.add("table")
        self._sample = None if is_whole else sample

    def _judge(self) -> None:
        seen, schema, names = self._seen, self._settings.schema, self._source.decoder.fields_seen
        self._has_judged = True
        used = (name for name in names if schema.roles.of(name) is not Role.IGNORE)
        if not schema.root and (root := envelope_root(used)):
            log.warning("the records look like envelopes; to read the event, pass --root %s", root)
        if not seen.events and self._first_reject:
            cause = self._first_reject.detail
            log.error("every record so far was rejected: %s%s", cause, clues("", names))
        elif 0 < seen.events <= seen.label_outcomes["no_id"] and not self._fault_of_labels():
            log.warning(
                "no event so far has the id field %r, so no label can be joined; name the field "
                "with --id%s",
                *(schema.id, clues(schema.id, names, self._source.decoder.root_seen)),
            )
        elif self._check.only_scores and not self._settings.no_learn:
            self._warn_once(self._check.no_label(is_final=False))

    def _fault_of_labels(self) -> str | None:
        labels = self._labels
        return label_check.missing_field(self._settings, labels.decoder) if labels else None

    def _find_doubt(self) -> str | None:
        return (
            self._fault_of_labels()
            or label_check.unmatched_ids(self._settings, self._seen.label_outcomes)
            or self._check.problem(is_final=False)
        )

    def _warn_once(self, doubt: str | None) -> None:
        if (
            doubt
            and (cause := re.sub(r"[\d,]+|(Fields|Labels) seen.*", "", doubt)) not in self._warned
        ):
            self._warned.add(cause)
            log.warning("%s", doubt)

    def _log_odd_value(self, odd: OddValue) -> None:
        self._odd_fields.add(odd.field)
        advice = (
            f"; if the field holds categories, pass --categorical {odd.field[:80]}, "
            "with a new --state to learn the earlier records again"
        )
        log.warning(
            "an odd value in %.80r is read as missing, at %s:%d: %.300s%s",
            *(odd.field, odd.partition, odd.offset, odd.detail),
            advice * odd.detail.endswith(NOT_A_NUMBER),
            extra={
                "fields": {"partition": odd.partition, "offset": odd.offset, "field": odd.field}
            },
        )

    def log_rejects(self, rejects: list[Reject]) -> None:
        now = time.monotonic()
        earned = (now - self._checked_at) * _LINES_PER_SECOND
        self._allowance, self._checked_at = min(self._allowance + earned, _BURST), now
        logged = rejects[: int(self._allowance)]
        self._allowance -= len(logged)
        if logged:
            self._log_unlogged()
        for reject in logged:
            position = {"partition": reject.partition, "offset": reject.offset}
            log.warning(
                "rejected %s at %d (%s): %.300s",
                *position.values(),
                reject.reason,
                reject.detail,
                extra={"fields": position | {"reason": reject.reason}},
            )
        self._unlogged += len(rejects) - len(logged)

    def _log_unlogged(self) -> None:
        if self._unlogged:
            log.warning("rejected %d more; --dead-letter keeps them all", self._unlogged)
            self._unlogged = 0
