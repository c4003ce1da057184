"""How good the served scores were: over the model's life, and over its latest events."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.capacity import WATCHED_CLASSES, grown
from stream_logit.monitoring.kernels import scoring
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name


class CalibrationBin(NamedTuple):
    """Events whose probability was from `low` to `high`.

    That is the positive class's probability, or for a multinomial model the likeliest class's.
    """

    low: float
    high: float
    weight: float
    predicted_sum: float
    observed_sum: float

    @property
    def predicted(self) -> float | None:
        return _mean(self.predicted_sum, self.weight)

    @property
    def observed(self) -> float | None:
        return _mean(self.observed_sum, self.weight)


@dataclass(frozen=True)
class Quality:
    """Sums over scored events, by sample weight. They add across workers. Means need an event."""

    events: int
    weight: float
    loss_sum: float
    baseline_loss_sum: float
    """The loss of always predicting the recent base rate."""
    correct_sum: float
    calibration: tuple[CalibrationBin, ...]

    @property
    def log_loss(self) -> float | None:
        return _mean(self.loss_sum, self.weight)

    @property
    def baseline_log_loss(self) -> float | None:
        return _mean(self.baseline_loss_sum, self.weight)

    @property
    def accuracy(self) -> float | None:
        return _mean(self.correct_sum, self.weight)


class Scorecard:
    def __init__(self, model: Learner) -> None:
        self._binary = not model.multiclass
        classes = len(model.classes)
        self._totals = np.zeros(1, scoring.SUMS)
        self._totals["classes"] = classes
        self._base_rates = np.zeros(classes, scoring.BASE_RATE)
        self._base_rates["loss"] = math.log(max(classes, 1))
        self._ring = np.zeros(scoring.WINDOW, scoring.SCORED)
        self._ring_probabilities = np.zeros((scoring.WINDOW, min(classes, WATCHED_CLASSES)))

    def add(self, scores: Scores, served: Floats) -> None:
        classes = served.shape[1]
        if classes > len(self._base_rates):
            self._base_rates = grown(self._base_rates, classes)
            watched = min(classes, WATCHED_CLASSES)
            self._ring_probabilities = grown(self._ring_probabilities, scoring.WINDOW, watched)
        scoring.add_scores(
            self._totals, self._base_rates, self._ring, self._ring_probabilities, self._binary,
            served, scores.targets, scores.weights,
        )  # fmt: skip

    def lifetime(self) -> Quality:
        sums = self._totals[0]
        return Quality(
            events=int(sums["scored"]),
            weight=float(sums["weight"]),
            loss_sum=float(sums["loss"]),
            baseline_loss_sum=float(sums["baseline_loss"]),
            correct_sum=float(sums["correct"]),
            calibration=_bins(sums["bin_weight"], sums["bin_predicted"], sums["bin_observed"]),
        )

    def recent(self) -> Quality:
        ring = self._filled_ring()
        weight = ring["weight"]
        by_bin = (
            np.bincount(ring["bin"], weight * values, scoring.BINS)
            for values in (1.0, ring["predicted"], ring["observed"])
        )
        return Quality(
            events=len(ring),
            weight=float(weight.sum()),
            loss_sum=float(weight @ ring["loss"]),
            baseline_loss_sum=float(weight @ ring["baseline_loss"]),
            correct_sum=float(weight @ ring["correct"]),
            calibration=_bins(*by_bin),
        )

    def recent_auc(self) -> float | None:
        """For several classes, the mean of each one's AUC against the rest."""
        ring = self._filled_ring()
        probabilities = self._ring_probabilities[: len(ring)]
        areas = [
            _auc(probabilities[:, k], ring["target"] == k, ring["weight"])
            for k in range(int(self._binary), probabilities.shape[1])
        ]
        defined = [area for area in areas if area is not None]
        return _mean(sum(defined), len(defined))

    def recently_worse_than_baseline(self) -> bool:
        """Whether the loss exceeds the baseline's by over 2%, and by more than chance would."""
        ring = self._filled_ring()
        excess = ring["weight"] * (ring["loss"] - 1.02 * ring["baseline_loss"])
        return bool(excess.sum() > 3 * np.linalg.norm(excess))

    def to_state(self) -> State:
        return {
            "totals": self._totals.copy(),
            "base_rates": self._base_rates.copy(),
            "ring": self._ring.copy(),
            "ring_probabilities": self._ring_probabilities.copy(),
        }

    def restore(self, state: State) -> None:
        self._totals = by_name(state["totals"], scoring.SUMS)
        self._base_rates = by_name(state["base_rates"], scoring.BASE_RATE)
        self._ring = by_name(state["ring"], scoring.SCORED)
        self._ring_probabilities = state["ring_probabilities"].copy()

    def _filled_ring(self) -> NDArray:
        return self._ring[: self._totals["scored"][0]]


def _bins(*sums: NDArray) -> tuple[CalibrationBin, ...]:
    return tuple(
        CalibrationBin(i / scoring.BINS, (i + 1) / scoring.BINS, *row)
        for i, row in enumerate(np.column_stack(sums).astype(float).tolist())
    )


def _auc(scores: Floats, positive: NDArray[np.bool_], weight: Floats) -> float | None:
    """The chance that a positive outranks a negative, with ties counting half."""
    if positive.all() or not positive.any():
        return None
    _, rank = np.unique(scores, return_inverse=True)
    positives = np.bincount(rank, weight * positive)
    negatives = np.bincount(rank, weight * ~positive)
    outranked = negatives.cumsum() - negatives / 2
    return float((positives / positives.sum()) @ (outranked / negatives.sum()))


def _mean(total: float, weight: float) -> float | None:
    return total / weight if weight > 0 else None
