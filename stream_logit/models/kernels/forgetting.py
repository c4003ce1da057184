"""Forgetting: variances relax towards the prior's, and so can never pass them.

An adaptive rate asks whether the weights keep moving the way that they moved a while ago. At the
right rate their moves are unrelated. Too little forgetting leaves them trailing the truth in one
direction, and too much has them undo their own noise. Comparing periods that lie apart ignores
swings that are over before a late label could arrive.
"""

import math

from stream_logit.models.kernels import belief
from stream_logit.models.kernels.state import Bayes
from stream_logit.native import symmetric
from stream_logit.native.compiling import shared_subroutine, subroutine

PERIOD = 256
_FASTEST = 3e-5
_CALM = 6.0  # A drift score up to here is chance, and nothing is forgotten.
_DOUBLINGS = 10.0  # From the slowest rate to the fastest, one for each unit of the score.
_CHANGED = _CALM + _DOUBLINGS / 2  # Events from before this score would mislead a search for terms.
_DECAY = 0.3  # Of the score in each period, and twice that while nothing is forgotten.
_LARGEST_Z = 4.0
_OVERSHOOT = -1.8  # A period's z below this counts double, so that too fast a rate ends soon.


@subroutine
def forget(state: Bayes) -> None:
    """Let one event's time pass."""
    totals, drift = state.core.totals[0], state.belief[0]
    totals.clock += drift.rate
    owed = totals.clock - drift.block_clock
    if owed and (totals.learned % 32 == 0 or owed > 1e-3):
        relax_block(state)
    if drift.adaptive and totals.learned % PERIOD == 0:
        adapt(state)


@shared_subroutine
def relax_block(state: Bayes) -> None:
    """V ← (1 − ε)·V + ε·prior, for all the forgetting that the block has missed."""
    totals, members = state.core.totals[0], belief.members(state)
    share = -math.expm1(state.belief[0].block_clock - totals.clock)
    state.belief[0].block_clock = totals.clock
    for k in range(totals.outputs):
        covariance = state.covariance[k]
        for slot, j in enumerate(members):
            before = symmetric.entry(covariance, slot, slot)
            after = state.scratch.block.spare[slot] = before + share * (
                belief.prior(state, j) - before
            )
            state.core.columns[j].forgotten += max(1 / before - 1 / after, 0.0) / totals.outputs
        symmetric.scale(covariance, len(members), 1 - share)
        for slot in range(len(members)):
            symmetric.set_entry(covariance, slot, slot, state.scratch.block.spare[slot])


@subroutine
def follow_trend(state: Bayes) -> None:
    """Add the event's gradient along the direction in which the weights moved earlier."""
    logits, drift, gradient = state.scratch.logits, state.belief[0], 0.0
    for k in range(state.core.totals[0].outputs):
        along = symmetric.inner(belief.block_vectors(state, k)[0], state.trend[k])
        gradient += logits.gradients[k] * along
        drift.trend_variance += logits.shrinks[k] * along * along
    drift.trend_gradient += gradient
    drift.trend_squares += gradient * gradient


@shared_subroutine
def adapt(state: Bayes) -> None:
    drift = state.belief[0]
    variance = max(drift.trend_variance, drift.trend_squares)
    z = drift.trend_gradient / math.sqrt(variance) if variance else 0.0
    drift.trend_gradient = drift.trend_squares = drift.trend_variance = 0.0
    z = min(z, _LARGEST_Z) - _DECAY
    if not drift.rate:
        z -= _DECAY
    elif z < _OVERSHOOT:
        z *= 2
    if drift.drift_score <= _CHANGED < drift.drift_score + z:
        state.window.search[0].kept_before_drift = state.window.search[0].kept
    drift.drift_score = min(max(drift.drift_score + z, 0.0), _CALM + _DOUBLINGS)
    is_drifting = drift.drift_score > _CALM
    drift.rate = _FASTEST * 2 ** (drift.drift_score - _CALM - _DOUBLINGS) if is_drifting else 0.0

    last, before = state.waypoints[0], state.waypoints[1]
    for k in range(state.core.totals[0].outputs):
        for slot, j in enumerate(belief.members(state)):
            state.trend[k, slot] = last[k, slot] - before[k, slot]
            before[k, slot], last[k, slot] = last[k, slot], state.core.mean[k, j]
