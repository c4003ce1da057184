"""Reviews, which refit the priors and discount old evidence as a stream grows.

An event's evidence is a quadratic around the weights of its day. Early weights were too small, so
early evidence is too sure of their scale, and would hold them back for good. So the block's
evidence from event t counts for a power of t/n, and for less still about scale and level.
"""

import math

from stream_logit.features.units import unit_of
from stream_logit.models.kernels import belief, priors
from stream_logit.models.kernels.state import Bayes
from stream_logit.native import symmetric
from stream_logit.native.compiling import shared_subroutine, subroutine

# Those powers. A softmax drops the covariances between classes, and so is slower to correct itself.
_AGEING, _SOFTMAX_AGEING, _SCALE_AGEING, _LEVEL_AGEING = 0.2, 0.5, 0.6, 0.6
_SPACING, _SHORTEST_GAP = 0.2, 16
_LONGEST_GAP, _GAP_PER_COLUMN = 16_384, 4


@subroutine
def review_if_due(state: Bayes) -> None:
    is_due = state.core.totals[0].learned >= state.belief[0].next_review
    if is_due and not state.core.scaler.header[0].raw:
        _review(state)


@shared_subroutine
def _review(state: Bayes) -> None:
    totals, schedule = state.core.totals[0], state.belief[0]
    belief.centre(state)
    priors.choose(state)
    temper(state, math.log(totals.learned / schedule.reviewed) if schedule.reviewed else 0.0)
    longest = float(_LONGEST_GAP)
    for group in state.groups:
        longest += _GAP_PER_COLUMN * (group.values - group.repeats)
    schedule.reviewed = totals.learned
    schedule.next_review = totals.learned + min(_SPACING * totals.learned + _SHORTEST_GAP, longest)


@shared_subroutine
def temper(state: Bayes, log_growth: float) -> None:
    """Discount the block's evidence for a stream's growth, and apply the priors that are chosen."""
    state.belief[0].log_growth += log_growth
    ageing = _SOFTMAX_AGEING if state.core.totals[0].softmax else _AGEING
    _widen(state, math.exp(ageing * log_growth))
    priors.apply(state)  # This takes the widening back off the priors.
    for k in range(state.core.totals[0].outputs if log_growth else 0):
        _point_along_mean(state, k)
        _inflate(state, k, math.expm1(_SCALE_AGEING * log_growth))
    if log_growth and not state.core.totals[0].softmax:
        _point_along_level(state)
        _inflate(state, 0, math.expm1(_LEVEL_AGEING * log_growth))


@subroutine
def _widen(state: Bayes, factor: float) -> None:
    members = belief.members(state)
    for k in range(state.core.totals[0].outputs):
        symmetric.scale(state.covariance[k], len(members), factor)
    for j in members:
        column = state.core.columns[j]
        column.prior, column.forgotten = belief.prior(state, j) * factor, column.forgotten / factor
        column.own_score /= factor * factor
        column.own_information /= factor * factor


@subroutine
def _point_along_mean(state: Bayes, k: int) -> None:
    """A weight says as much about the scale as the data has settled it."""
    direction = belief.block_vectors(state, k)[0]
    direction[:] = 0.0
    for slot, j in enumerate(belief.members(state)):
        prior = belief.prior(state, j)
        settled = max(1 - belief.variance(state, k, j) / prior, 0.0)
        direction[slot] = settled * state.core.mean[k, j] / prior


@subroutine
def _point_along_level(state: Bayes) -> None:
    """About the mean of z."""
    core, direction = state.core, belief.block_vectors(state, 0)[0]
    for slot, j in enumerate(belief.members(state)):
        is_centred = unit_of(core.scaler, j).origin != 0
        direction[slot] = 0.0 if is_centred else core.columns[j].count / core.totals[0].learned


@subroutine
def _inflate(state: Bayes, k: int, share: float) -> None:
    """Add a share to the variance of d·θ, where d is the block's z, by going back to the prior P.

    The step is along (P − V)d, and goes at most half of the way, so V never passes P.
    """
    variance = belief.project(state, k)
    direction, u = belief.block_vectors(state, k)
    for slot, j in enumerate(belief.members(state)):
        u[slot] = belief.prior(state, j) * direction[slot] - u[slot]
    room = symmetric.inner(u, direction)
    if room > 1e-6 * variance:
        belief.step(state, k, 0.0, -min(share * variance / room, 0.5) / room)
