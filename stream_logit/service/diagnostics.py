"""Telling the operator about bad records and streams that teach nothing, without a flood."""

import logging
import time

import numpy as np

from stream_logit.service.counts import Counts
from stream_logit.service.intake import LABEL_WITHOUT_EVENT
from stream_logit.service.pipeline import Result
from stream_logit.service.settings import Settings
from stream_logit.streams.contract import Reason, Reject, Source

_BURST = 200
_LINES_PER_SECOND = 10
_PATIENCE_RECORDS = 100
_PATIENCE_SECONDS = 2.0

log = logging.getLogger(__name__)


class InputDiagnostics:
    def __init__(self, settings: Settings, source: Source) -> None:
        self._settings, self._source = settings, source
        self._allowance, self._checked_at = float(_BURST), time.monotonic()
        self._unlogged = 0
        self._seen = Counts()
        self._first_reject: Reject | None = None
        self._first_record_at: float | None = None
        self._has_judged = False
        self._positives_only: int | None = 0

    def note(self, result: Result) -> None:
        self._seen.add(result.counts)
        if self._first_record_at is None and (result.counts.events or result.rejects):
            self._first_record_at = time.monotonic()
        if result.rejects:
            self._first_reject = self._first_reject or result.rejects[0]
            self.log_rejects(result.rejects)
        self._note_labels(result.scores.targets)

    def _note_labels(self, targets: np.ndarray) -> None:
        """Warn if all labels are positive, as clicks are, and unlabelled events are dropped."""
        if self._positives_only is None:
            return
        self._positives_only += int(np.count_nonzero(targets == 1))
        if (targets == 0).any() or self._settings.fields.multiclass:
            self._positives_only = None
        elif self._positives_only >= _PATIENCE_RECORDS and self._seen.label_outcomes["expired"]:
            log.warning(
                "every label so far is positive; if silence means no, pass --unlabelled negative"
            )
            self._positives_only = None

    def review(self, *, at_end: bool = False) -> None:
        """Once there is enough to go by, say so if nothing can be learned."""
        if at_end:
            self._log_unlogged()
        if self._has_judged or self._first_record_at is None:
            return
        seen = self._seen
        has_waited = time.monotonic() - self._first_record_at > _PATIENCE_SECONDS
        if not (at_end or has_waited or seen.events + seen.rejected.total() >= _PATIENCE_RECORDS):
            return
        self._has_judged = True
        fields = ", ".join(self._source.fields_seen) or "none"
        has_stray_labels = seen.rejected[LABEL_WITHOUT_EVENT] or seen.rejected[Reason.BAD_LABEL]
        if not seen.events and self._first_reject:
            cause = self._first_reject.detail
            log.error("every record so far was rejected: %s. Fields seen: %s", cause, fields)
        elif self._settings.label_wait is None and not (seen.learned or has_stray_labels):
            log.warning(
                "no record so far has the label field %r, so events are only scored; name the "
                "field with --label. Fields seen: %s",
                self._settings.fields.label,
                fields,
            )
        elif seen.label_outcomes["no_id"] >= seen.events:
            log.warning(
                "no event so far has the id field %r, so no label can be joined; name the field "
                "with --id. Fields seen: %s",
                self._settings.fields.id,
                fields,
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
