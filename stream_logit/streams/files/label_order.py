"""Notices a file that is sorted by its label, which one pass learns badly."""

import logging
from itertools import groupby

from stream_logit.streams.contract import EventBatch

_ROWS_TO_BE_SURE = 500
_ROWS_AT_THE_END = 10

log = logging.getLogger(__name__)


class LabelOrder:
    """Counts rows until a label comes back after another, and costs nothing from then on."""

    def __init__(self) -> None:
        self._runs: dict[object, int] = {}
        self._watching = True

    def add(self, batch: EventBatch) -> None:
        if not self._watching:
            return
        labels = batch.labels
        present = filter(None, labels) if isinstance(labels, list) else labels[labels == labels]
        for label, run in groupby(present):
            if label in self._runs and label != next(reversed(self._runs)):
                self._watching = False
                return
            self._runs[label] = self._runs.get(label, 0) + sum(1 for _ in run)
            if len(self._runs) > _ROWS_TO_BE_SURE:
                self._watching = False
                return
        self._warn_from(_ROWS_TO_BE_SURE)

    def finish(self) -> None:
        self._warn_from(_ROWS_AT_THE_END)

    def _warn_from(self, rows: int) -> None:
        """Warn once two labels each have a run this long."""
        if self._watching and sum(run >= rows for run in self._runs.values()) >= 2:
            self._watching = False
            log.warning(
                "the rows are sorted by label, so the model and its scores will be poor; "
                "shuffle them, or sort them by time"
            )
