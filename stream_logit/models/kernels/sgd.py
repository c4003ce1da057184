"""One event through an SGD learner."""

import math
from typing import Any

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels import links
from stream_logit.models.kernels.gaussian import dot
from stream_logit.models.kernels.state import (
    ADAGRAD,
    INTERCEPT,
    INVERSE_SQRT,
    Columns,
    Floats,
    Indices,
    Sgd,
)
from stream_logit.models.kernels.units import gather, observe, review

_ADAGRAD_START = 0.25  # About one event's worth, so that a first step is not a full stride.
_MATURE = 256  # Values, after which a weight is worth keeping when its unit doubles.


@subroutine
def step(
    state: Sgd, columns: Columns, values: Floats, target: int, weight: float, out: Floats
) -> None:
    """Score a row into `out`, unless that is empty. Then learn from it, unless `target` is -1."""
    core, event, totals = state.core, state.event, state.core.totals[0]
    count = gather(core, event, columns, values)
    is_new_class = totals.softmax and target == totals.outputs
    for k in range(totals.outputs + is_new_class):
        event.logits[k] = _logit(state, k, count)
    _predict(state, event.probabilities)
    for k in range(totals.outputs if len(out) else 0):
        out[k] = event.probabilities[k]
    if target < 0:
        return

    if is_new_class:
        totals.outputs += 1
        _predict(state, event.probabilities)
    for k in range(totals.outputs):
        label = target == k if totals.softmax else target == 1
        event.gradients[k] = weight * (label - event.probabilities[k])
    if state.descent[0].batch_size == 1:
        _descend_at_once(state, count)
    else:
        _descend_in_batches(state, count)

    totals.learned += 1
    if totals.raw:  # There are no units to review.
        for i in range(count):
            core.columns[event.columns[i]].count += event.z[i] != 0
        return
    for i in range(count):
        j = event.columns[i]
        if observe(core, j, event.values[i], event.z[i]):
            _restate(state, j, *review(core, j))


@subroutine
def _restate(state: Sgd, j: int, shift: float, ratio: float) -> None:
    """Keep the raw weight, unless its unit grew so much that this would only magnify its noise."""
    core = state.core
    for k in range(core.totals[0].outputs):
        core.mean[k, INTERCEPT] += shift * decayed(state, k, j)
        core.mean[k, j] *= min(ratio, 2.0 if core.columns[j].count >= _MATURE else 1.0)
        state.squares[k, j] /= max(ratio, 1.0) ** 2


@subroutine
def _logit(state: Sgd, k: int, count: int) -> float:
    if not state.descent[0].l2:
        return dot(state.core.mean[k], state.event.columns[:count], state.event.z)
    logit = 0.0
    for i in range(count):
        logit += decayed(state, k, state.event.columns[i]) * state.event.z[i]
    return logit


@subroutine
def _predict(state: Sgd, out: Floats) -> None:
    totals = state.core.totals[0]
    if totals.softmax:
        for k in range(totals.outputs):
            out[k] = state.event.logits[k]
        links.softmax(out[: totals.outputs])
    else:
        out[0] = links.probability(state.event.logits[0])


@subroutine
def decayed(state: Sgd, k: int, j: int) -> float:
    """A weight with the L2 decay that it has missed. The intercept has none."""
    missed = state.core.totals[0].clock - state.core.columns[j].clock
    if not missed or j == INTERCEPT:
        return state.core.mean[k, j]
    if state.descent[0].schedule == ADAGRAD:
        missed /= math.sqrt(_ADAGRAD_START + state.squares[k, j])
    return state.core.mean[k, j] * math.exp(-missed)


@subroutine
def _start_step(state: Sgd, columns: Any) -> float:
    """Apply this step's L2 decay to the columns that will move, and return its rate."""
    descent, totals = state.descent[0], state.core.totals[0]
    descent.steps += 1
    rate = descent.learning_rate
    if descent.schedule == INVERSE_SQRT:
        rate /= math.sqrt(descent.steps)
    if descent.l2:
        totals.clock -= math.log1p(-min(rate * descent.l2, 1 - 1e-9))
        for j in columns:
            for k in range(totals.outputs):
                state.core.mean[k, j] = decayed(state, k, j)
            state.core.columns[j].clock = totals.clock
    return rate


@subroutine
def _adagrad(state: Sgd, k: int, j: Any, gradient: float) -> float:
    state.squares[k, j] += gradient * gradient
    return gradient / math.sqrt(_ADAGRAD_START + state.squares[k, j])


@subroutine
def _descend(state: Sgd, k: int, columns: Indices, z: Floats, gradient: float, rate: float) -> None:
    """Step along gradient · z."""
    mean, adagrad = state.core.mean[k], state.descent[0].schedule == ADAGRAD
    is_run = len(columns) > 0 and columns[-1] - columns[0] == len(columns) - 1
    first = np.uint64(columns[0] if is_run else 0)
    for i in range(len(columns)):
        j = first + np.uint64(i) if is_run else np.uint64(columns[i])  # A run is vectorized.
        mean[j] += rate * (_adagrad(state, k, j, gradient * z[i]) if adagrad else gradient * z[i])


@subroutine
def _descend_at_once(state: Sgd, count: int) -> None:
    event = state.event
    rate = _start_step(state, event.columns[:count])
    for k in range(state.core.totals[0].outputs):
        _descend(state, k, event.columns[:count], event.z, event.gradients[k], rate)


@subroutine
def _descend_in_batches(state: Sgd, count: int) -> None:
    event, descent, outputs = state.event, state.descent[0], state.core.totals[0].outputs
    for i in range(count):
        j = event.columns[i]
        if not state.is_touched[j]:
            state.is_touched[j], state.touched[descent.touched] = True, j
            descent.touched += 1
        for k in range(outputs):
            state.pending[k, j] += event.gradients[k] * event.z[i] / descent.batch_size
    descent.batched += 1
    if descent.batched < descent.batch_size:
        return

    touched = state.touched[: descent.touched]
    rate = _start_step(state, touched)
    for i in range(len(touched)):
        j = touched[i]
        state.is_touched[j] = False
        for k in range(outputs):
            _descend(state, k, touched[i : i + 1], state.pending[k, j:], 1.0, rate)
            state.pending[k, j] = 0.0
    descent.batched = descent.touched = 0
