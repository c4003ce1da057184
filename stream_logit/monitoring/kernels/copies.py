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
RECENT = np.dtype([("arrived", np.uint32), ("labelled", np.uint32), ("target", np.int32)])
"""The hashes of the latest rows that fell in one place, and the label of the labelled one."""
REPEATS = record(floats="share expected_conflicts conflicts")
"""The share of labelled rows that repeat one, and how many of those should and do differ."""

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MOST_REPEATS = 0.98
"""A stream with more has run out of distinct rows, and its tests would have nothing to go on."""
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
    """Clear each copy's place in `arrived`, and set its target to -1."""
    repeats = totals[0]
    for event in range(len(targets)):
        mixed = np.uint64(1)
        for entry in range(np.uint64(starts[event]), np.uint64(starts[event + 1])):
            bits = _folded(value_bits[entry] + np.uint64(columns[entry])) * _MULTIPLIER
            mixed += _folded(bits)
        mixed *= _MULTIPLIER
        row, hashed = recent[mixed >> np.uint64(64 - _BITS)], np.uint32(mixed >> np.uint64(20))
        if arrived[event]:
            if row.arrived == hashed and _are_copies(repeats):
                arrived[event] = False
            row.arrived = hashed
        target = targets[event]
        if target >= 0:
            is_repeat = row.labelled == hashed
            repeats.share += (is_repeat - repeats.share) * (1 / _SHARE_MEMORY)
            if is_repeat:
                _compare(repeats, 1 - probabilities[event, row.target], row.target != target)
                if row.target == target and _are_copies(repeats):
                    targets[event] = -1
            row.labelled, row.target = hashed, target


@subroutine
def _folded(bits: np.uint64) -> np.uint64:
    return bits ^ (bits >> np.uint64(32))


@subroutine
def _compare(repeats: Record, chance_of_conflict: float, is_conflict: bool) -> None:
    keep = 1 - chance_of_conflict * (1 / _CONFLICT_MEMORY)
    repeats.expected_conflicts = keep * repeats.expected_conflicts + chance_of_conflict
    repeats.conflicts = keep * repeats.conflicts + is_conflict


@subroutine
def _are_copies(repeats: Record) -> bool:
    return repeats.expected_conflicts > 2 + 4 * repeats.conflicts and repeats.share < _MOST_REPEATS
