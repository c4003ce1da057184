"""Kernels load or compile at their first call. Those calls come before the service is ready."""

import logging
import threading
from typing import Any

from stream_logit.features.frames import Prepared
from stream_logit.models.learner import Learner
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress

_PATIENCE_SECONDS = 2.0
_EVENTS = [{"number": float(i), "category": str(i % 2)} for i in range(300)]
_LABELS = [0, 1] * 150  # Enough for a search for terms.

log = logging.getLogger(__name__)


def warm_up(model: Learner[Any], *, explains: bool, merges: bool) -> None:
    message = "compiling the kernels, which takes about 20 seconds on the first run only"
    notice = threading.Timer(_PATIENCE_SECONDS, log.info, [message])
    notice.start()
    try:
        blank = model.clone()
        monitor = Monitor(blank)
        monitor.observe(blank.score_and_learn(Prepared(_EVENTS), _LABELS))
        monitor.snapshot(Progress(""))
        if explains:
            blank.explain_one({})
        if merges:
            from stream_logit.models.merge.absorbing import merge

            merge([blank, blank])  # type: ignore[type-var]
            blank.predict_proba_one({})  # As the ledger does, to check each increment.
    finally:
        notice.cancel()
