"""One event through a Bayesian learner."""

import math

import numpy as np

from stream_logit.arrays import Floats, Integers
from stream_logit.features import design, units
from stream_logit.models.kernels import (
    belief,
    block,
    forgetting,
    links,
    observing,
    rules,
    sampling,
    tempering,
    update,
    window,
)
from stream_logit.models.kernels.state import LOGITS, Bayes
from stream_logit.native import symmetric
from stream_logit.native.compiling import subroutine

_LARGEST_EXACT_BLOCK = 32  # Up to here a step costs less than the rest of an event.


@subroutine
def step(
    state: Bayes, inputs: Integers, values: Floats, target: int, weight: float, out: Floats
) -> None:
    """Score a row into `out`, unless that is empty. Then learn from it, unless `target` < 0."""
    core, row = state.core, state.scratch.row
    count = design.expand(core.scaler, core.terms, inputs, values, row)
    in_block = _moments(state, count, _unseen_variance(state, inputs, values), target >= 0)
    if len(out):
        _predict(state, target == LOGITS, out)
    if target < 0:
        return

    if _admit(state, count if in_block < count else 0, target):
        in_block = _moments(state, count, 0.0, True)
    weight = sampling.correct(state, target, weight)
    _solve(state, target, weight)
    if len(core.terms.factors):
        window.consider(state, count, target, weight)
    if state.belief[0].adaptive:
        forgetting.follow_trend(state)
    _update_block(state)
    if in_block < count:
        _update_outside(state, count)

    core.totals[0].learned += 1
    for i in range(count):
        if observing.observe(core, state.scratch, i):
            shift, ratio = units.refit(core.scaler, row.columns[i], core.totals[0].learned, True)
            block.reparameterize(state, row.columns[i], shift, ratio)
    forgetting.forget(state)
    tempering.review_if_due(state)


@subroutine
def _unseen_variance(state: Bayes, inputs: Integers, values: Floats) -> float:
    """What the weights of new names, still at their prior, add to the logit's variance."""
    variance = 0.0
    for i in range(design.count_unseen(inputs)):
        z = design.unseen_size(state.core.scaler, -inputs[i], values[i])
        variance += state.groups[-inputs[i]].prior * z * z
    return variance


@subroutine
def _moments(state: Bayes, count: int, unseen_variance: float, needs_u: bool) -> int:
    """Set each logit's mean and variance, and u. Return how many columns are in the block."""
    core, (row, logits, vectors) = state.core, state.scratch
    in_block, outside, block_z = np.uint64(0), False, belief.block_vectors(state, 0)[0]
    for slot in range(len(block_z)):
        block_z[slot] = 0.0
    for i in range(count):
        slot, z = core.columns[row.columns[i]].slot, row.z[i]
        outside |= slot < 0
        if slot >= 0 and z:
            vectors.slots[in_block], block_z[np.uint32(slot)] = slot, z
            in_block += np.uint64(1)

    for k in range(core.totals[0].outputs):
        if needs_u or 6 * in_block > len(block_z):
            c = update.project(state.covariance[k], block_z, vectors.u[k, : len(block_z)], vectors)
        else:
            c = symmetric.quadratic(state.covariance[k], vectors.slots[:in_block], block_z)
        for i in range(count if outside else 0):
            if core.columns[row.columns[i]].slot < 0:
                c += belief.outside_variance(state, k, row.columns[i]) * row.z[i] ** 2
        logits.means[k] = symmetric.dot(core.mean[k], row.columns[:count], row.z)
        logits.variances[k] = c + unseen_variance
    return int(np.int64(in_block))


@subroutine
def _predict(state: Bayes, as_logits: bool, out: Floats) -> None:
    """Fill `out` with the probabilities, or for one logit with p, the mean and the variance."""
    logits, totals = state.scratch.logits, state.core.totals[0]
    if as_logits:
        for k in range(totals.outputs):
            out[2 * k], out[2 * k + 1] = logits.means[k], logits.variances[k]
    elif totals.softmax:
        links.expected_softmax(logits, totals.outputs)
        for k in range(totals.outputs):
            out[k] = logits.probabilities[k]
    else:
        m, c = logits.means[0], logits.variances[0]
        p = rules.mackay(m, c) if state.belief[0].jaakkola else links.expected_sigmoid(m, c)[0]
        out[0], out[1], out[2] = links.bounded(p), m, c + state.window.search[0].misfit


@subroutine
def _admit(state: Bayes, count: int, target: int) -> bool:
    """Take in a new class, and columns that enter the block. Tell whether there were any."""
    totals, changed = state.core.totals[0], False
    if totals.softmax and target == totals.outputs:
        block.add_output(state)
        changed = True
    for j in state.scratch.row.columns[:count]:
        if state.core.columns[j].slot < 0:
            changed |= block.admit(state, j)
    return changed


@subroutine
def _solve(state: Bayes, target: int, weight: float) -> None:
    """Set each logit's gradient and shrink."""
    logits, totals = state.scratch.logits, state.core.totals[0]
    if totals.softmax:
        rules.match_softmax(logits, totals.outputs, target, weight)
        return
    m, c = logits.means[0], logits.variances[0]
    if state.belief[0].jaakkola:
        g, h = rules.jaakkola(m, c, target, weight, math.nan)
    else:
        g, h = rules.rvga(m, c, target, weight)
    logits.gradients[0], logits.shrinks[0] = g, update.shrink(h, c)


@subroutine
def _update_block(state: Bayes) -> None:
    core, logits, members = state.core, state.scratch.logits, belief.members(state)
    for k in range(core.totals[0].outputs):
        covariance, (z, u) = state.covariance[k], belief.block_vectors(state, k)
        g, s, c = logits.gradients[k], logits.shrinks[k], logits.variances[k]
        if core.scaler.header[0].raw:
            update.keep_definite(covariance, z[: len(members)], c * (1 - s * c))
        elif len(members) > _LARGEST_EXACT_BLOCK:
            chance = sampling.uniform(~core.totals[0].learned)  # Not the window's.
            s = update.sampled_shrink(s, symmetric.inner(z, u), chance)
        update.sherman_morrison(core.mean[k], members, covariance, u, g, s, state.scratch.block)


@subroutine
def _update_outside(state: Bayes, count: int) -> None:
    core, row, logits = state.core, state.scratch.row, state.scratch.logits
    for i in range(count):
        j, z = row.columns[i], row.z[i]
        column = core.columns[j]
        if column.slot >= 0:
            continue
        belief.catch_up(state, j)
        for k in range(core.totals[0].outputs):
            g, s = logits.gradients[k], logits.shrinks[k]
            move, kept = update.diagonal_step(column.prior * state.variance_ratio[k, j], z, g, s)
            # The event's own G and H for this weight.
            own_g, own_h = z * (g + s * z * core.mean[k, j]) / kept, s * z * z / kept
            column.own_score += own_g * own_g - own_h
            column.own_information += own_h * own_h
            core.mean[k, j] += move
            state.variance_ratio[k, j] *= kept
