"""Sums of quality over a model's life, and a ring of the latest scored events."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.statistics import fading
from stream_logit.native.compiling import batch_kernel, subroutine

BINS = 10
WINDOW = 2048

SUMS = record(
    floats="weight loss baseline_loss correct",
    integers="scored classes",
    bin_weight=BINS,
    bin_predicted=BINS,
    bin_observed=BINS,
)
BASE_RATE = record(floats="weight loss")
SCORED = record(
    floats="weight loss baseline_loss correct predicted observed", integers="target bin"
)

_FLOOR = 1e-15
_BLOCK = 64


@batch_kernel
def add_scores(
    totals: NDArray,
    base_rates: NDArray,
    ring: NDArray,
    ring_probabilities: Floats,
    binary: bool,
    probabilities: Floats,
    targets: NDArray[np.int32],
    weights: Floats,
) -> None:
    sums = totals[0]
    for event in range(len(targets)):
        target, weight = targets[event], weights[event]
        if target < 0 or weight <= 0:
            continue
        row = probabilities[event]
        base_rate = base_rates[target]
        if binary or row[target] > 0:  # Otherwise the class had not appeared.
            place = sums.scored & (WINDOW - 1)
            scored = ring[place]
            scored.target, scored.weight = target, weight
            scored.loss = -math.log(max(row[target], _FLOOR))
            scored.baseline_loss = base_rate.loss
            _judge(scored, row, binary)
            for k in range(min(len(row), ring_probabilities.shape[1])):
                ring_probabilities[place, k] = row[k]
            _add(sums, scored)
        base_rate.weight += weight
        if target >= sums.classes or sums.scored < _BLOCK or sums.scored % _BLOCK == 0:
            sums.classes = max(sums.classes, target + 1)
            _refresh(base_rates, sums)


@subroutine
def _judge(scored: Record, row: Floats, binary: bool) -> None:
    """Calibration is that of the positive class, or among several that of the likeliest."""
    if binary:
        scored.correct = (row[1] > row[0]) == (scored.target == 1)
        scored.predicted, scored.observed = row[1], scored.target
    else:
        best = 0
        for k in range(1, len(row)):
            if row[k] > row[best]:
                best = k
        scored.correct = scored.observed = best == scored.target
        scored.predicted = row[best]
    scored.bin = max(min(int(scored.predicted * BINS), BINS - 1), 0)


@subroutine
def _add(sums: Record, scored: Record) -> None:
    weight = scored.weight
    sums.scored += 1
    sums.weight += weight
    sums.loss += weight * scored.loss
    sums.baseline_loss += weight * scored.baseline_loss
    sums.correct += weight * scored.correct
    sums.bin_weight[scored.bin] += weight
    sums.bin_predicted[scored.bin] += weight * scored.predicted
    sums.bin_observed[scored.bin] += weight * scored.observed


@subroutine
def _refresh(base_rates: NDArray, sums: Record) -> None:
    """Set the loss of a model that knows only how common each class has lately been."""
    keep = fading(_BLOCK, sums.scored) if sums.scored > _BLOCK else 1.0
    prior = 0.5 * sums.weight / sums.scored if sums.scored else 0.5
    total = 0.0
    for k in range(sums.classes):
        total += base_rates[k].weight + prior
    for k in range(sums.classes):
        base_rates[k].loss = math.log(total / (base_rates[k].weight + prior))
        base_rates[k].weight *= keep
