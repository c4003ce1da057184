"""The weights that a snapshot holds and the history records, out of any number."""

import time
from collections.abc import Iterable

import numpy as np

from stream_logit.models.learner import Learner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.capacity import watched_outputs

MOST_WEIGHTS = 1000
_FEWEST_FEATURES = 40
_MOST_ALARMED = 10

_RANK_ALWAYS = 5000
_SECONDS_PER_COLUMN = 2e-5


class Shortlist:
    """Ranking reads every weight, so a wide model is ranked only now and then."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._top: list[int] = []
        self._stale_at = 0.0

    def columns(self) -> list[int]:
        """Those that matter most, and then the commonest, as they are the likeliest to drift."""
        model, now = self._model, time.monotonic()
        if len(model.vocabulary) <= _RANK_ALWAYS or now >= self._stale_at:
            limit = max(MOST_WEIGHTS // max(watched_outputs(model), 1), _FEWEST_FEATURES)
            counts = model.feature_counts
            commonest = np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]
            strongest = model.weight_table(limit // 2).columns[1:]
            self._top = [*dict.fromkeys([*strongest.tolist(), *commonest.tolist()])][: limit + 1]
            self._stale_at = now + len(model.vocabulary) * _SECONDS_PER_COLUMN
        return self._top


def latest_alarmed(alarms: Iterable[Alarm]) -> list[int]:
    return [alarm.column for alarm in alarms if alarm.feature is not None][-_MOST_ALARMED:]
