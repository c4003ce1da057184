"""The parts of a Bayesian learner's belief: a block with a full covariance, and the rest."""

import math

from stream_logit.arrays import Floats, Indices
from stream_logit.models.kernels import update
from stream_logit.models.kernels.state import Bayes
from stream_logit.native import symmetric
from stream_logit.native.compiling import shared_subroutine, subroutine, view_subroutine


@view_subroutine
def members(state: Bayes) -> Indices:
    return state.members[: state.belief[0].members]


@view_subroutine
def block_vectors(state: Bayes, k: int) -> tuple[Floats, Floats]:
    """Scratch space for z and u."""
    block, width = state.scratch.block, symmetric.padded(state.belief[0].members)
    return block.z[:width], block.u[k, :width]


@subroutine
def prior(state: Bayes, j: int) -> float:
    column = state.core.columns[j]
    return column.prior if column.prior else state.groups[column.group].prior


@subroutine
def variance(state: Bayes, k: int, j: int) -> float:
    slot = state.core.columns[j].slot
    if slot < 0:
        return outside_variance(state, k, j)
    return symmetric.entry(state.covariance[k], slot, slot)


@subroutine
def outside_variance(state: Bayes, k: int, j: int) -> float:
    """The variance of a weight outside the block, with the forgetting that it has missed."""
    ratio = state.variance_ratio[k, j]
    missed = state.core.totals[0].clock - state.core.columns[j].clock
    if missed:
        ratio -= (1 - ratio) * math.expm1(-missed)
    return prior(state, j) * ratio


@subroutine
def catch_up(state: Bayes, j: int) -> None:
    """Store that forgetting."""
    column, totals = state.core.columns[j], state.core.totals[0]
    if column.clock != totals.clock:
        for k in range(totals.outputs):
            before, now = (
                prior(state, j) * state.variance_ratio[k, j],
                outside_variance(state, k, j),
            )
            column.forgotten += (1 / before - 1 / now) / totals.outputs
            state.variance_ratio[k, j] = now / prior(state, j)
        column.clock = totals.clock


@shared_subroutine
def project(state: Bayes, k: int) -> float:
    """`update.project` on the block's z, for the callers that are not an event."""
    z, u = block_vectors(state, k)
    return update.project(state.covariance[k], z, u, state.scratch.block)


@shared_subroutine
def step(state: Bayes, k: int, g: float, s: float) -> None:
    """`update.sherman_morrison` on the block's u, for the same."""
    mean, u = state.core.mean[k], block_vectors(state, k)[1]
    update.sherman_morrison(mean, members(state), state.covariance[k], u, g, s, state.scratch.block)


@shared_subroutine
def add_precision(state: Bayes, k: int, j: int, precision: float) -> None:
    """Add to the prior precision of one weight: an observation that it is zero."""
    column, mean, before = state.core.columns[j], state.core.mean[k], variance(state, k, j)
    # Forgetting widens a variance and leaves the mean, which still rests on all the evidence.
    kept = 1 / (1 + precision * before)
    mean_kept = 1 / (1 + precision * before / (1 + column.forgotten * before))
    weight = mean[j]
    if column.slot < 0:
        state.variance_ratio[k, j] *= kept
    else:
        # Its own row is set apart, free of the cancellation that a huge precision would bring.
        covariance, u = state.covariance[k], block_vectors(state, k)[1]
        u[:] = 0.0
        for a in range(state.belief[0].members):
            u[a] = symmetric.entry(covariance, column.slot, a)
            symmetric.set_entry(covariance, column.slot, a, u[a] * kept)
        u[column.slot] = 0.0
        step(state, k, (mean_kept - 1) * weight / before, precision * kept)
    mean[j] = weight * mean_kept


@subroutine
def set_prior(state: Bayes, j: int, new: float) -> None:
    """Swap a column's prior, and keep its evidence."""
    column, old = state.core.columns[j], prior(state, j)
    if column.slot < 0:
        catch_up(state, j)
    for k in range(state.core.totals[0].outputs if new != old else 0):
        add_precision(state, k, j, 1 / new - 1 / max(old, variance(state, k, j)))
        if column.slot < 0:
            state.variance_ratio[k, j] *= old / new
    column.prior = new


@shared_subroutine
def centre(state: Bayes) -> None:
    """Make each weight of a softmax add up to zero over the classes, as an exact posterior's does.

    No score sees that sum, so nothing else holds it, and the priors would take it for an effect.
    The intercepts keep theirs, which is how far a new class starts below the others.
    """
    totals, mean = state.core.totals[0], state.core.mean
    for j in range(1, totals.columns if totals.softmax else 0):
        total = 0.0
        for k in range(totals.outputs):
            total += mean[k, j]
        for k in range(totals.outputs):
            mean[k, j] -= total / totals.outputs
