"""Finds events that are copies of recent ones, which tell the drift tests nothing new.

Equal rows also come by chance, where features have few values. Those differ in their labels as
often as the model expects, and copies never do. So the labels decide which kind a stream has.
"""

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Mask, Record
from stream_logit.monitoring.kernels import record
from stream_logit.native.compiling import batch_kernel, subroutine

_BITS = 12
RECENT_ROWS = 2**_BITS
RECENT = np.dtype([("arrived", "u4"), ("labelled", "u4"), ("target", "i8"), ("first_at", "i8")])
"""The hashes of the latest rows that fell in one place. The rest is of the labelled one."""
REPEATS = record(floats="share expected_conflicts conflicts", integers="labels last_arrived burst")
"""The share of labelled rows that repeat one, and how many of those should and do differ.
`burst` counts the arrivals in a row of a row that was new."""

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPAN = 2048
"""A row that still comes this many events after it was new is common, and no copy."""
_LONGEST_BURST = 512
"""After this many, the stream is stuck, and its input tests should say so."""
_SHARE_MEMORY = 1024
_CONFLICT_MEMORY = 200.0


@batch_kernel
def drop_copies(
    recent: NDArray,
    totals: NDArray,
    probabilities: Floats,
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    value_bits: NDArray[np.uint64],
    arrived: Mask,
    targets: NDArray[np.int32],
) -> None:
    """Set each copy's target to -1. In a burst of them, also clear their places in `arrived`."""
    repeats = totals[0]
    for event in range(len(targets)):
        mixed = np.uint64(1)
        for entry in range(np.uint64(starts[event]), np.uint64(starts[event + 1])):
            bits = _folded(value_bits[entry] + np.uint64(columns[entry])) * _MULTIPLIER
            mixed += _folded(bits)
        mixed *= _MULTIPLIER
        row, hashed = recent[mixed >> np.uint64(64 - _BITS)], np.uint32(mixed >> np.uint64(20))
        if arrived[event] and _continues_burst(repeats, row, hashed):
            arrived[event] = False
        if targets[event] >= 0:
            chance = probabilities[event, row.target]
            if _is_copy(repeats, row, hashed, targets[event], chance):
                targets[event] = -1


@subroutine
def _folded(bits: np.uint64) -> np.uint64:
    return bits ^ (bits >> np.uint64(32))


@subroutine
def _continues_burst(repeats: Record, row: Record, hashed: np.uint32) -> bool:
    """To leave out other repeats would change the inputs' means, should the rows be just common."""
    if hashed != repeats.last_arrived:
        repeats.burst = row.arrived != hashed
    elif repeats.burst:
        repeats.burst += 1
    repeats.last_arrived = row.arrived = hashed
    # With rare positives, proof would come late, and the inputs would seem to change when it did.
    may_be_copies = repeats.expected_conflicts >= 4 * repeats.conflicts
    return 1 < repeats.burst < _LONGEST_BURST and (repeats.share < 0.5 or may_be_copies)


@subroutine
def _is_copy(repeats: Record, row: Record, hashed: np.uint32, target: int, chance: float) -> bool:
    """`chance` is the probability of the label that the row had last."""
    is_repeat, is_conflict = row.labelled == hashed, row.target != target
    row.labelled, row.target = hashed, target
    repeats.labels += 1
    repeats.share += (is_repeat - repeats.share) * (1 / _SHARE_MEMORY)
    if not is_repeat:
        row.first_at = repeats.labels
        return False
    keep = 1 - (1 - chance) * (1 / _CONFLICT_MEMORY)
    repeats.expected_conflicts = keep * repeats.expected_conflicts + 1 - chance
    repeats.conflicts = keep * repeats.conflicts + is_conflict
    return not is_conflict and repeats.labels - row.first_at < _SPAN and _are_copies(repeats)


@subroutine
def _are_copies(repeats: Record) -> bool:
    return repeats.expected_conflicts > 2 + 4 * repeats.conflicts
