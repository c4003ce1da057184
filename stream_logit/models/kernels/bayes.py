"""One event through a Bayesian learner."""

import math

import numpy as np

from stream_logit.compiling import subroutine
from stream_logit.models.kernels import block, gaussian, links, priors, rules
from stream_logit.models.kernels.forgetting import (
    follow_trend,
    forget,
    outside_variance,
    prior,
    width,
)
from stream_logit.models.kernels.state import UNSEEN_NUMBER, Bayes, Columns, Floats
from stream_logit.models.kernels.units import LIMIT, count_unseen, gather, observe, review

LOGITS = -2
"""In place of a target: score a row as each logit's mean and variance."""


@subroutine
def step(
    state: Bayes, columns: Columns, values: Floats, target: int, weight: float, out: Floats
) -> None:
    """Score a row into `out`, unless that is empty. Then learn from it, unless `target` < 0."""
    core, event, totals = state.core, state.event, state.core.totals[0]
    count = gather(core, event, columns, values)
    in_block = _moments(state, count, _unseen_variance(state, columns, values), target >= 0)
    if target == LOGITS:
        for k in range(totals.outputs):
            out[2 * k], out[2 * k + 1] = event.logits[k], event.variances[k]
    elif len(out):
        _predict(state, out)
    if target < 0:
        return

    if _make_room(state, count if in_block < count else 0, target):
        in_block = _moments(state, count, 0.0, True)
    _solve(state, target, weight)
    if state.belief[0].adaptive:
        follow_trend(state)
    _update(state, count, in_block)

    totals.learned += 1
    for i in range(count):
        if observe(core, event.columns[i], event.values[i], event.z[i]):
            shift, ratio = review(core, event.columns[i])
            block.restate(state, event.columns[i], shift, ratio)
    forget(state)
    priors.tune_if_due(state)


@subroutine
def _unseen_variance(state: Bayes, columns: Columns, values: Floats) -> float:
    """What the weights of new names, still at their prior, add to the logit's variance."""
    variance = 0.0
    for i in range(count_unseen(columns)):
        z = abs(values[i])
        if not state.core.totals[0].raw:
            z = np.sign(z) if columns[i] == UNSEEN_NUMBER else min(z, LIMIT)
        variance += state.groups[-columns[i]].prior * z * z
    return variance


@subroutine
def _moments(state: Bayes, count: int, unseen_variance: float, needs_u: bool) -> int:
    """Set each logit's mean and variance, and u. Return how many columns are in the block."""
    core, event = state.core, state.event
    in_block, outside, block_z = np.uint64(0), False, event.block_z[: width(state)]
    for slot in range(len(block_z)):
        block_z[slot] = 0.0
    for i in range(count):
        slot, z = core.columns[event.columns[i]].slot, event.z[i]
        outside |= slot < 0
        if slot >= 0 and z:
            event.slots[in_block], block_z[np.uint32(slot)] = slot, z
            in_block += np.uint64(1)

    for k in range(core.totals[0].outputs):
        logit = gaussian.dot(core.mean[k], event.columns[:count], event.z)
        if needs_u or 6 * in_block > len(block_z):
            u = event.u[k, : len(block_z)]
            variance = gaussian.project(state.covariance[k], block_z, u, event.bands)
        else:
            variance = gaussian.quadratic(state.covariance[k], event.slots[:in_block], block_z)
        for i in range(count if outside else 0):
            if core.columns[event.columns[i]].slot < 0:
                variance += outside_variance(state, k, event.columns[i]) * event.z[i] ** 2
        event.logits[k], event.variances[k] = logit, variance + unseen_variance
    return int(np.int64(in_block))


@subroutine
def _predict(state: Bayes, out: Floats) -> None:
    """Fill `out` with the probabilities, or for one logit with p, the mean and the variance."""
    event, totals = state.event, state.core.totals[0]
    if totals.softmax:
        top = 0
        for k in range(totals.outputs):
            top = k if event.logits[k] > event.logits[top] else top
        links.moderated_softmax(event.logits, event.variances, top, out[: totals.outputs])
    else:
        out[0] = links.probability(event.logits[0] * links.moderation(event.variances[0]))
        out[1], out[2] = event.logits[0], event.variances[0]


@subroutine
def _make_room(state: Bayes, count: int, target: int) -> bool:
    """Take in a new class and new columns, and tell whether there were any."""
    totals, changed = state.core.totals[0], False
    if totals.softmax and target == totals.outputs:
        block.add_output(state)
        changed = True
    for j in state.event.columns[:count]:
        if state.core.columns[j].slot < 0:
            changed |= block.seat(state, j)
    return changed


@subroutine
def _solve(state: Bayes, target: int, weight: float) -> None:
    """Set each logit's gradient and shrink."""
    event, totals = state.event, state.core.totals[0]
    if totals.softmax:
        rules.match_softmax(event, totals.outputs, target, weight)
        return
    m, c = event.logits[0], event.variances[0]
    if state.belief[0].jaakkola:
        g, h = rules.jaakkola(m, c, target, weight, math.nan)
    else:
        g, h = rules.rvga(m, c, target, weight)
    event.gradients[0], event.shrinks[0] = g, h / (1 + h * c)


@subroutine
def _update(state: Bayes, count: int, in_block: int) -> None:
    """μ ← μ + g·u and V ← V − shrink·u uᵀ. Outside the block only V's diagonal is kept."""
    core, event, totals = state.core, state.event, state.core.totals[0]
    size = state.belief[0].members
    for k in range(totals.outputs):
        g, shrink, u = event.gradients[k], event.shrinks[k], state.event.u[k, : width(state)]
        for slot in range(size):
            core.mean[k, state.members[slot]] += g * u[slot]
        if state.core.totals[0].raw:
            after = event.variances[k] * (1 - shrink * event.variances[k])
            gaussian.keep_definite(state.covariance[k], event.block_z[:size], after)
        gaussian.downdate(state.covariance[k], u, shrink, event.spare)

    for i in range(count if in_block < count else 0):
        j, z = event.columns[i], event.z[i]
        column = core.columns[j]
        if column.slot < 0:
            for k in range(totals.outputs):
                variance = outside_variance(state, k, j)
                core.mean[k, j] += event.gradients[k] * variance * z
                kept = max(1 - event.shrinks[k] * variance * z * z, 1e-12)
                state.doubt[k, j] = kept * variance / prior(state, j)
            column.clock = totals.clock
