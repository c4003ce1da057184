"""Keeps the quality of the served scores: over the model's life, and over its latest labels."""

import math

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.capacity import WATCHED_CLASSES, grown
from stream_logit.monitoring.kernels import scoring
from stream_logit.monitoring.quality import Quality
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

_ROWS = scoring.CLOSED + 1
_NO_INCUMBENT = np.empty(0)


class Scorecard:
    def __init__(self, model: Learner) -> None:
        self._binary = not model.multiclass
        classes = len(model.classes)
        self._clock = np.zeros(1, scoring.CLOCK)
        self._clock["classes"] = classes
        self._base_rates = np.zeros(classes, scoring.BASE_RATE)
        self._base_rates["loss"] = math.log(max(classes, 1))
        self._blocks = np.zeros(_ROWS, scoring.SUMS)
        self._ranks = np.zeros((_ROWS, 1, 2, scoring.RANKS))

    @property
    def events(self) -> int:
        return int(self._clock["scored"][0])

    def add(self, scores: Scores, served: Floats, incumbents: Floats | None) -> None:
        classes = served.shape[1]
        self._base_rates = grown(self._base_rates, classes)
        if not self._binary:
            self._hold_histograms(min(classes, WATCHED_CLASSES))
        elif incumbents is not None:
            self._hold_histograms(scoring.INCUMBENT + 1)
        scoring.add_scores(
            self._clock, self._base_rates, self._blocks, self._ranks,
            self._flat_blocks, self._ranks.reshape(_ROWS, -1), self._binary,
            served, _NO_INCUMBENT if incumbents is None else incumbents,
            scores.targets, scores.weights,
        )  # fmt: skip

    def start_window(self) -> None:
        """The base rates start afresh too, as labels may have been bad."""
        for table in (self._flat_blocks, self._ranks):
            table[scoring.CLOSED] += table[self._clock["open_block"][0]]
            table[: scoring.CLOSED] = 0.0
        self._base_rates["weight"] = 0.0
        self._base_rates["loss"] = math.log(max(self._clock["classes"][0], 1))

    def lifetime(self) -> Quality:
        return self._sum([scoring.CLOSED, self._clock["open_block"][0]])

    def recent(self) -> Quality:
        return self._sum(slice(scoring.CLOSED))

    def tails(self) -> list[Quality]:
        """The window's newest block, its newest two, and so on to all of it. They have no ranks."""
        newest_first = (self._clock["open_block"][0] - np.arange(scoring.CLOSED)) % scoring.CLOSED
        return [Quality(self._binary, sums) for sums in self._flat_blocks[newest_first].cumsum(0)]

    def to_state(self) -> State:
        return {
            "clock": self._clock.copy(),
            "base_rates": self._base_rates.copy(),
            "blocks": [self._sum([row]).to_state() for row in range(_ROWS)],
        }

    def restore(self, state: State) -> None:
        self._clock = by_name(state["clock"], scoring.CLOCK)
        self._base_rates = by_name(state["base_rates"], scoring.BASE_RATE)
        for row, block in enumerate(map(Quality.from_state, state["blocks"])):
            self._hold_histograms(len(block.ranks))
            self._flat_blocks[row], self._ranks[row, : len(block.ranks)] = block.sums, block.ranks

    @property
    def _flat_blocks(self) -> Floats:
        return self._blocks.view(np.float64).reshape(_ROWS, -1)

    def _sum(self, rows: list[int] | slice) -> Quality:
        sums, ranks = self._flat_blocks[rows].sum(axis=0), self._ranks[rows].sum(axis=0)
        return Quality(self._binary, sums, ranks)

    def _hold_histograms(self, count: int) -> None:
        if count > self._ranks.shape[1]:
            self._ranks = grown(self._ranks, _ROWS, count, 2, scoring.RANKS)
