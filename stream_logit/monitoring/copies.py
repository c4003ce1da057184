"""Keeps copies of recent events from the drift tests, which take events as independent."""

import dataclasses

import numpy as np

from stream_logit.arrays import Mask
from stream_logit.models.scores import Scores
from stream_logit.monitoring.kernels import copies
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name


class CopyFilter:
    def __init__(self) -> None:
        self._recent = np.zeros(copies.RECENT_ROWS, copies.RECENT)
        self._repeats = np.zeros(1, copies.REPEATS)

    def originals(self, scores: Scores, arrived: Mask) -> tuple[Scores, Mask]:
        """The same batch, in which a copy has no label, and a burst of them arrives once."""
        starts, columns, values = scores.rows
        arrived, targets = arrived.copy(), scores.targets.copy()
        copies.drop_copies(
            self._recent, self._repeats, scores.probabilities,
            starts, columns, values.view(np.uint64), arrived, targets,
        )  # fmt: skip
        return dataclasses.replace(scores, targets=targets), arrived

    def to_state(self) -> State:
        return {"recent": self._recent.copy(), "repeats": self._repeats.copy()}

    def restore(self, state: State | None) -> None:
        if state:
            self._recent = by_name(state["recent"], copies.RECENT)
            self._repeats = by_name(state["repeats"], copies.REPEATS)
