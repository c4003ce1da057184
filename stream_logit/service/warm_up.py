"""Kernels load at their first call. Those calls come before the service is ready."""

from typing import Any

from stream_logit.features.frames import Prepared
from stream_logit.models.learner import Learner
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress

EVENTS = [{"number": float(i), "category": str(i % 2)} for i in range(300)]
LABELS = [0, 1] * 150  # Enough for a search for terms.


def warm_up(model: Learner[Any], *, explains: bool, merges: bool) -> None:
    blank = model.clone()
    monitor = Monitor(blank)
    monitor.observe(blank.score_and_learn(Prepared(EVENTS), LABELS))
    monitor.snapshot(Progress(""))
    if explains:
        blank.explain_one({})
    if merges:
        from stream_logit.models.merge.absorbing import merge

        merge([blank, blank])  # type: ignore[type-var]
        blank.predict_proba_one({})  # As the ledger does, to check each increment.
