"""One event through an SGD learner."""

import math
from typing import Any

import numpy as np

from stream_logit.arrays import Floats, Indices, Integers
from stream_logit.features import design, units
from stream_logit.features.rows import INTERCEPT
from stream_logit.models.kernels import links, observing
from stream_logit.models.kernels.state import ADAGRAD, INVERSE_SQRT, Sgd
from stream_logit.native.compiling import subroutine
from stream_logit.native.symmetric import dot

_ADAGRAD_START = 0.25  # About one event's worth, so that a first step is not a full stride.
_NARROW_EVENT = 16  # Features. The noise of a step grows with their number.


@subroutine
def step(
    state: Sgd, inputs: Integers, values: Floats, target: int, weight: float, out: Floats
) -> None:
    """Score a row into `out`, unless that is empty. Then learn from it, unless `target` is -1."""
    core, (row, logits, _), totals = state.core, state.scratch, state.core.totals[0]
    count = design.expand(core.scaler, core.terms, inputs, values, row)
    is_new_class = totals.softmax and target == totals.outputs
    for k in range(totals.outputs + is_new_class):
        logits.means[k] = _logit(state, k, count)
    _predict(state)
    for k in range(totals.outputs if len(out) else 0):
        out[k] = logits.probabilities[k]
    if target < 0:
        return

    if is_new_class or totals.log_negative_rate:
        totals.outputs += is_new_class
        logits.means[0] -= totals.log_negative_rate
        _predict(state)
    for k in range(totals.outputs):
        label, p = target == k if totals.softmax else target == 1, logits.probabilities[k]
        logits.gradients[k], logits.shrinks[k] = weight * (label - p), weight * p * (1 - p)
    if state.descent[0].batch_size == 1:
        _descend_at_once(state, count)
    else:
        _descend_in_batches(state, count)

    totals.learned += 1
    state.class_weights[target] += weight
    if core.scaler.header[0].raw:
        for i in range(count):
            core.columns[row.columns[i]].count += row.z[i] != 0
        return
    for i in range(count):
        if observing.observe(core, state.scratch, i):
            j = row.columns[i]
            _reparameterize(state, j, *units.refit(core.scaler, j, totals.learned, False))


@subroutine
def _reparameterize(state: Sgd, j: int, shift: float, ratio: float) -> None:
    """Keep the logit at the new origin. Under a larger unit the raw weight shrinks.

    A clock's unit grows for ever, and would otherwise magnify the noise in its weight.
    """
    core = state.core
    for k in range(core.totals[0].outputs):
        core.mean[k, INTERCEPT] += shift * decayed(state, k, j)
        core.mean[k, j] *= min(ratio, 1.0)
        state.squares[k, j] /= max(ratio, 1.0) ** 2


@subroutine
def _logit(state: Sgd, k: int, count: int) -> float:
    if not state.descent[0].l2:
        return dot(state.core.mean[k], state.scratch.row.columns[:count], state.scratch.row.z)
    logit = 0.0
    for i in range(count):
        logit += decayed(state, k, state.scratch.row.columns[i]) * state.scratch.row.z[i]
    return logit


@subroutine
def _predict(state: Sgd) -> None:
    totals, logits = state.core.totals[0], state.scratch.logits
    if totals.softmax:
        for k in range(totals.outputs):
            logits.probabilities[k] = logits.means[k]
        links.softmax(logits.probabilities[: totals.outputs])
    else:
        logits.probabilities[0] = links.bounded(links.sigmoid(logits.means[0]))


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
    columns, z = state.scratch.row.columns[:count], state.scratch.row.z
    rate, first = _start_step(state, columns), 0
    slowing = _slowing(state, count)
    if slowing < 1:
        first = state.core.scaler.header[0].intercept
    for k in range(state.core.totals[0].outputs):
        gradient = state.scratch.logits.gradients[k]
        if first:
            _descend(state, k, columns[:first], z, gradient, rate)
        _descend(state, k, columns[first:], z[first:], gradient, rate * slowing)


@subroutine
def _slowing(state: Sgd, count: int) -> float:
    """The share of the rate that a wide event's weights take. The intercept takes it all."""
    is_slowed = state.descent[0].slows_when_wide and count > _NARROW_EVENT
    return math.sqrt(_NARROW_EVENT / count) if is_slowed else 1.0


@subroutine
def _descend_in_batches(state: Sgd, count: int) -> None:
    (row, logits, _), descent, outputs = (
        state.scratch,
        state.descent[0],
        state.core.totals[0].outputs,
    )
    for i in range(count):
        j = row.columns[i]
        if not state.is_touched[j]:
            state.is_touched[j], state.touched[descent.touched] = True, j
            descent.touched += 1
        for k in range(outputs):
            state.pending[k, j] += logits.gradients[k] * row.z[i] / descent.batch_size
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
