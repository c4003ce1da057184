"""Sums of quality, kept for each of the latest blocks of labelled events and for all before."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Record
from stream_logit.monitoring.kernels import record
from stream_logit.monitoring.kernels.statistics import fading
from stream_logit.native.compiling import batch_kernel, subroutine

BLOCKS = 8
"""The window is this many full blocks, and the open one."""
BLOCK_EVENTS, BLOCK_RARE_EVENTS, LONGEST_BLOCK = 256, 50, 2**17
"""An event is rare unless it is of the commonest class."""
CLOSED = BLOCKS + 1
"""The row that adds up every block that was ever closed."""

TENTHS = 10
EDGES = np.array(
    [0.0]
    + [float(f"{digits}e{power}") for power in range(-5, -1) for digits in (1, 1.5, 2, 3, 5, 7)]
    + [0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999]
)
"""The lowest score of each bin, for calibration and thresholds."""

RANKS, _RANKS_PER_LOGIT = 512, 16
"""For the AUC and average precision, scores are ranked in equal steps of their logit."""
OURS, OURS_BESIDE_INCUMBENT, INCUMBENT = range(3)
"""The histograms of ranks that a binary model has. A multinomial one has one for each class."""

MOMENTS = 3
"""Against a rival, an event has v = (1, the loss saved, its loss). Sums are of w·v and w²·vvᵀ."""

SUMS = record(
    floats="events positives rare_events weight loss correct baseline_correct "
    "incumbent_events loss_beside_incumbent",
    baseline_sums=MOMENTS,
    baseline_products=MOMENTS**2,
    incumbent_sums=MOMENTS,
    incumbent_products=MOMENTS**2,
    # Of v = (1, our rank, the incumbent's), for each class.
    negative_rank_products=MOMENTS**2,
    positive_rank_products=MOMENTS**2,
    tenth_weight=TENTHS,
    tenth_predicted=TENTHS,
    tenth_observed=TENTHS,
    bin_weight=len(EDGES),
    bin_predicted=len(EDGES),
    bin_observed=len(EDGES),
    bin_positive_squares=len(EDGES),
    bin_negative_squares=len(EDGES),
)
CLOCK = record(integers="scored rare_events classes commonest open_block")
BASE_RATE = record(floats="weight loss")

_FLOOR, _BLANK = 1e-15, 1e-4
_REFRESH_EVENTS = 64
_BASE_RATE_EVENTS, _BASE_RATE_RARE_EVENTS = 4000.0, 400.0
"""The base rate's memory holds both. A noisier one would lose to a model that knows nothing."""


@batch_kernel
def add_scores(
    clocks: NDArray,
    base_rates: NDArray,
    blocks: NDArray,
    ranks: Floats,
    flat_blocks: Floats,
    flat_ranks: Floats,
    binary: bool,
    probabilities: Floats,
    incumbents: Floats,
    targets: NDArray[np.int32],
    weights: Floats,
) -> None:
    """The flat arrays are `blocks` and `ranks` again, as rows of numbers."""
    clock = clocks[0]
    for event in range(len(targets)):
        target, weight = targets[event], weights[event]
        if target < 0 or weight <= 0:
            continue
        row, base_rate = probabilities[event], base_rates[target]
        if binary or row[target] > 0:  # Otherwise the class had not appeared.
            sums, histograms = blocks[clock.open_block], ranks[clock.open_block]
            loss = _loss(row[target])
            _count(sums, clock, target, weight, loss)
            # Until the first late label a model can only say a half, and so could a base rate.
            theirs = loss if binary and abs(row[1] - 0.5) < _BLANK else base_rate.loss
            _compare(sums.baseline_sums, sums.baseline_products, weight, loss, theirs)
            if binary:
                incumbent = incumbents[event] if len(incumbents) else math.nan
                _add_binary(sums, histograms, row[1], incumbent, target, weight, loss)
            else:
                _add_multinomial(sums, histograms, row, target, weight)
            if _is_full(sums):
                following = (clock.open_block + 1) % CLOSED
                _close(flat_blocks, clock.open_block, following)
                _close(flat_ranks, clock.open_block, following)
                clock.open_block = following
        base_rate.weight += weight
        if base_rate.weight < _REFRESH_EVENTS * weight or clock.scored % _REFRESH_EVENTS == 0:
            clock.classes = max(clock.classes, target + 1)
            _refresh(base_rates, clock, blocks[CLOSED].weight + blocks[clock.open_block].weight)


@subroutine
def _loss(probability: float) -> float:
    return -math.log(max(probability, _FLOOR))


@subroutine
def _count(sums: Record, clock: Record, target: int, weight: float, loss: float) -> None:
    is_rare = target != clock.commonest
    clock.scored += 1
    clock.rare_events += is_rare
    sums.events += 1
    sums.rare_events += is_rare
    sums.weight += weight
    sums.loss += weight * loss
    sums.baseline_correct += weight * (not is_rare)


@subroutine
def _compare(sums: Floats, products: Floats, weight: float, ours: float, theirs: float) -> None:
    v = (weight, weight * (theirs - ours), weight * theirs)
    for i in range(MOMENTS):
        sums[i] += v[i]
    _add_products(products, v)


@subroutine
def _add_products(products: Floats, v: tuple[float, float, float]) -> None:
    for i in range(MOMENTS):
        for j in range(MOMENTS):
            products[MOMENTS * i + j] += v[i] * v[j]


@subroutine
def _add_binary(
    sums: Record, ranks: Floats, p: float, incumbent: float, y: int, weight: float, loss: float
) -> None:
    rank = _rank(p)
    sums.positives += y
    sums.correct += weight * ((p > 0.5) == (y == 1))
    _calibrate(sums, p, y == 1, weight)
    ranks[OURS, y, rank] += weight
    if not math.isnan(incumbent):
        their_loss = _loss(incumbent if y else 1 - incumbent)
        sums.incumbent_events += 1
        sums.loss_beside_incumbent += weight * loss
        _compare(sums.incumbent_sums, sums.incumbent_products, weight, loss, their_loss)
        ranks[OURS_BESIDE_INCUMBENT, y, rank] += weight
        their_rank = _rank(incumbent)
        ranks[INCUMBENT, y, their_rank] += weight
        products = sums.positive_rank_products if y else sums.negative_rank_products
        _add_products(products, (weight, weight * rank, weight * their_rank))


@subroutine
def _add_multinomial(sums: Record, ranks: Floats, row: Floats, target: int, weight: float) -> None:
    """Calibration is that of the likeliest class."""
    best = 0
    for k in range(len(row)):
        if row[k] > row[best]:
            best = k
        if k < len(ranks) and row[k] > 0:
            ranks[k, int(k == target), _rank(row[k])] += weight
    sums.correct += weight * (best == target)
    _calibrate(sums, row[best], best == target, weight)


@subroutine
def _rank(p: float) -> int:
    logit = math.log(max(p, _FLOOR) / max(1 - p, _FLOOR))
    return max(min(int(logit * _RANKS_PER_LOGIT + RANKS // 2), RANKS - 1), 0)


@subroutine
def _calibrate(sums: Record, p: float, happened: bool, weight: float) -> None:
    tenth, place = max(min(int(p * TENTHS), TENTHS - 1), 0), 0
    for i in range(1, len(EDGES)):
        place += p >= EDGES[i]
    sums.tenth_weight[tenth] += weight
    sums.tenth_predicted[tenth] += weight * p
    sums.tenth_observed[tenth] += weight * happened
    sums.bin_weight[place] += weight
    sums.bin_predicted[place] += weight * p
    sums.bin_observed[place] += weight * happened
    sums.bin_positive_squares[place] += weight * weight * happened
    sums.bin_negative_squares[place] += weight * weight * (not happened)


@subroutine
def _is_full(sums: Record) -> bool:
    has_enough = sums.events >= BLOCK_EVENTS and sums.rare_events >= BLOCK_RARE_EVENTS
    return has_enough or sums.events >= LONGEST_BLOCK


@subroutine
def _close(table: Floats, block: int, following: int) -> None:
    closed, full, blank = table[CLOSED], table[block], table[following]
    for i in range(len(full)):
        closed[i] += full[i]
    for i in range(len(blank)):
        blank[i] = 0.0


@subroutine
def _refresh(base_rates: NDArray, clock: Record, total_weight: float) -> None:
    """Set the loss of a model that knows only how common each class has lately been."""
    events_per_rare = (clock.scored + 1) / (clock.rare_events + 1)
    memory = max(_BASE_RATE_EVENTS, _BASE_RATE_RARE_EVENTS * events_per_rare)
    fades = clock.scored > _REFRESH_EVENTS and clock.scored % _REFRESH_EVENTS == 0
    keep = fading(_REFRESH_EVENTS, clock.scored, memory) if fades else 1.0
    prior = 0.5 * total_weight / clock.scored if clock.scored else 0.5
    total = 0.0
    for k in range(clock.classes):
        total += base_rates[k].weight + prior
        if base_rates[k].weight > base_rates[clock.commonest].weight:
            clock.commonest = k
    for k in range(clock.classes):
        base_rates[k].loss = math.log(total / (base_rates[k].weight + prior))
        base_rates[k].weight *= keep
