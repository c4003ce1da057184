"""What a learner hands to the monitor and the service."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.features.rows import Rows
from stream_logit.models.intervals import probability_interval

Label = bool | int | str


@dataclass(frozen=True)
class Scores:
    """Each event of a batch as the learner saw it just before learning from it."""

    classes: list[Label]
    probabilities: Floats
    """One column per class. A class that had not appeared by then has probability 0."""
    logits: Floats | None
    """Mean and variance of each logit; only the binary Bayesian learner has them."""
    versions: NDArray[np.int64]
    """The learner's `version`."""
    targets: NDArray[np.int32]
    """Each label's place in `classes`, or -1 if the event was not learned from."""
    weights: Floats
    """How many events of the whole stream each stands for."""
    rows: Rows
    rejected: dict[int, Exception]
    """Events that the learner refused, by place. Their rows are empty, their scores meaningless."""

    def intervals(self, level: float = 0.95) -> Floats | None:
        """Low and high ends of the credible interval on each positive probability."""
        if self.logits is None:
            return None
        mean, variance = self.logits.T
        ends = probability_interval(self.probabilities[:, 1], mean, np.sqrt(variance), level)
        return np.column_stack(ends)


@dataclass(frozen=True)
class WeightTable:
    """Every weight in the user's units. Row 0 is the intercept.

    There is one column for a binary learner, and otherwise one per class.
    """

    names: list[str | int]
    columns: Integers
    mean: Floats
    std: Floats | None
    scale: Floats
    """A typical change in the feature, so that `mean * scale` compares across features."""
    counts: NDArray[np.int64]
    """How many learned events had the feature."""

    @property
    def importance(self) -> Floats:
        return importance(self.mean * self.scale[:, None], self.counts)


def importance(standard_weights: Floats, counts: NDArray[np.int64]) -> Floats:
    """A feature matters by how far it moves a logit, and how often."""
    return np.abs(standard_weights).max(axis=1, initial=0.0) * np.sqrt(counts)
