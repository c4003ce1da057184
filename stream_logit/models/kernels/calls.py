"""The kernels that a learner calls. Each is compiled for a family when it is first used."""

from typing import Any, NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.features.entries import NEEDS_ROOM, NO_GROWTH
from stream_logit.features.lexicon import FIRST_FIELD, Lexicon
from stream_logit.features.reading import Reader, read_event
from stream_logit.features.rows import Rows
from stream_logit.models.kernels import bayes, belief, observing, sgd
from stream_logit.models.kernels.state import LOGITS, UNLABELLED, Bayes, Core, Sgd
from stream_logit.native.compiling import batch_kernel, by_class, kernel, subroutine
from stream_logit.native.memory import prefetch
from stream_logit.native.objects import borrow
from stream_logit.native.pins import Pin, pinned

NOT_READY = NEEDS_ROOM - 1
"""One more reason why an event was not taken: its arguments are out of date."""

_COMMON_INPUTS = 1024
_step_for = by_class({Bayes: bayes.step, Sgd: sgd.step})


class Parts(NamedTuple):
    """All that an event needs of a learner."""

    state: Bayes | Sgd
    groups: int  # that it has room for
    reader: Pin[Reader]
    lexicon: Pin[Lexicon]
    is_ready: Mask  # False while another call has the learner, and for good once it has new parts


@kernel
def step_one(parts: Pin[Parts], x: Any, target: int, weight: float, out: Floats) -> float:
    """Read an event and step through it, whole or not at all.

    Returns a negative problem, if there is one. Otherwise it returns whether a search for terms is
    due after learning, or a binary learner's probability, or a softmax's number of classes.
    """
    state, groups, reader_at, lexicon_at, is_ready = pinned(parts)
    totals = state.core.totals[0]
    if not (is_ready[0] and _fits(state.core, target, out)):
        return NOT_READY
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    room = _room(state.core, groups, lexicon) if target >= 0 else NO_GROWTH
    size = read_event(reader, lexicon, borrow(x), room, reader.inputs, reader.values)
    if size < 0:
        return size
    observing.add_columns(state.core, lexicon)
    _step_for(state)(state, reader.inputs[:size], reader.values[:size], target, weight, out)
    if target >= 0:
        return 0 < totals.next_search <= totals.learned
    return totals.outputs if totals.softmax else out[0] if target == UNLABELLED else 0.0


@subroutine
def _fits(core: Core, target: int, out: Floats) -> bool:
    """Another thread may have changed a softmax's classes since the arguments were made."""
    outputs = core.totals[0].outputs
    if target >= 0:
        return not core.totals[0].softmax or target <= min(outputs, len(core.mean) - 1)
    return len(out) >= outputs * (2 if target == LOGITS else 1)


@subroutine
def _room(core: Core, groups: int, lexicon: Lexicon) -> int:
    """For how many new inputs, whatever their kind."""
    return min(
        len(core.columns) - core.totals[0].columns,
        len(core.scaler.centred) - core.scaler.header[0].numbers,
        groups - FIRST_FIELD - lexicon.fields.header[0].size,
    )


@batch_kernel
def step_many(
    parts: Pin[Parts], rows: Rows, targets: Integers, weights: Floats, out: Floats
) -> None:
    state, _, _, lexicon_at, _ = pinned(parts)
    observing.add_columns(state.core, pinned(lexicon_at))
    for i in range(len(targets)):
        start, stop = rows.starts[i], rows.starts[i + 1]
        inputs, values = rows.inputs[start:stop], rows.values[start:stop]
        if i + 1 < len(targets):
            _prefetch(state.core, rows.inputs[stop : rows.starts[i + 2]])
        _step_for(state)(state, inputs, values, np.int64(targets[i]), weights[i], out[i])


@subroutine
def _prefetch(core: Core, inputs: Integers) -> None:
    """The rare names of the next row, which come last in it, are in none of the caches."""
    for j in inputs[::-1]:
        if j < _COMMON_INPUTS:
            return
        prefetch(core.columns, j)
        prefetch(core.mean[0], j)
        prefetch(core.scaler.places, j)
        prefetch(core.terms.watched_places, j)


@kernel
def add_columns(parts: Pin[Parts]) -> None:
    state, _, _, lexicon_at, _ = pinned(parts)
    observing.add_columns(state.core, pinned(lexicon_at))


@kernel
def decayed_weights(state: Sgd, columns: Integers, out: Floats) -> None:
    for i in range(len(columns)):
        for k in range(out.shape[1]):
            out[i, k] = sgd.decayed(state, k, columns[i])


@kernel
def variances(state: Bayes, columns: Integers, out: Floats) -> None:
    for i in range(len(columns)):
        for k in range(out.shape[1]):
            out[i, k] = belief.variance(state, k, columns[i])
