"""The few weights that a snapshot shows, out of any number."""

import time
from collections.abc import Iterable

from stream_logit.models.learner import Learner
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.capacity import watched_outputs
from stream_logit.monitoring.names import printable
from stream_logit.monitoring.posterior_drift import PosteriorDrift
from stream_logit.monitoring.snapshot import Weight

MOST_FEATURES = 50
MOST_WEIGHTS = 300
MOST_ALARMED = 10

_RANK_ALWAYS = 5000
_SECONDS_PER_COLUMN = 2e-5


class Shortlist:
    """Ranking reads every weight, so a wide model is ranked only now and then."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._top: list[int] = []
        self._stale_at = 0.0

    def weights(self, alarms: Iterable[Alarm], drift: PosteriorDrift) -> tuple[Weight, ...]:
        model, outputs = self._model, watched_outputs(self._model)
        self._rank(min(MOST_FEATURES, MOST_WEIGHTS // max(outputs, 1)))
        is_numeric = model.vocabulary.is_numeric
        named = [a.column for a in alarms if a.kind == "weight" or is_numeric(a.column)]
        alarmed = set(named[-MOST_ALARMED:])
        table = model.weight_table(columns=sorted(alarmed.union(self._top)))
        movement = drift.movement(table)
        return tuple(
            Weight(
                feature=printable(table.names[i]),
                label=printable(model.classes[k]) if model.multiclass else None,
                mean=float(table.mean[i, k]),
                std=None if table.std is None else float(table.std[i, k]),
                scale=float(table.scale[i]),
                movement=None if movement is None else float(movement[i, k]),
                is_intercept=column == 0,
                alarmed=column in alarmed,
            )
            for i, column in enumerate(table.columns.tolist())
            for k in range(outputs)
        )

    def _rank(self, limit: int) -> None:
        columns, now = len(self._model.vocabulary), time.monotonic()
        if columns <= _RANK_ALWAYS or now >= self._stale_at:
            self._top = self._model.weight_table(limit).columns[1:].tolist()
            self._stale_at = now + columns * _SECONDS_PER_COLUMN
