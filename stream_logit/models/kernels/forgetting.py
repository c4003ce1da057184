"""Forgetting: variances relax towards the prior's, and so can never pass them.

An adaptive rate asks whether the weights keep moving the way that they moved a while ago. At the
right rate their moves are unrelated. Too little forgetting leaves them trailing the truth in one
direction, and too much has them undo their own noise. Comparing periods that lie apart ignores
swings that are over before a late label could arrive.
"""

import math

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.gaussian import cell, downdate, inner, padded, project
from stream_logit.models.kernels.links import moderation
from stream_logit.models.kernels.state import Bayes

PERIOD = 256
_FASTEST = 5e-5
_CALM = 6.0  # Unrest up to here is chance, and nothing is forgotten.
_DOUBLINGS = 10.0  # From the slowest rate to the fastest, one for each unit of unrest.
_SETTLING = 0.3  # Unrest lost in each period, and twice that while calm.
_LARGEST_SCORE = 4.0
_RECOIL = -1.8  # A score below this counts double, so that overshooting ends soon.


@subroutine
def prior(state: Bayes, j: int) -> float:
    column = state.core.columns[j]
    return column.prior if column.prior else state.groups[column.group].prior


@subroutine
def width(state: Bayes) -> int:
    """The size of the block, with the padding that `gaussian` needs."""
    return padded(state.belief[0].members)


@subroutine
def outside_variance(state: Bayes, k: int, j: int) -> float:
    """The variance of a weight outside the block, with the forgetting that it has missed."""
    column, doubt = state.core.columns[j], state.doubt[k, j]
    missed = state.core.totals[0].clock - column.clock
    if missed:
        doubt -= (1 - doubt) * math.expm1(-missed)
    return prior(state, j) * doubt


@subroutine
def forget(state: Bayes) -> None:
    """Let one event's time pass."""
    totals, belief = state.core.totals[0], state.belief[0]
    totals.clock += belief.rate
    owed = totals.clock - belief.block_clock
    if owed and (totals.learned % 32 == 0 or owed > 1e-3):
        relax_block(state)
    if belief.adaptive and totals.learned % PERIOD == 0:
        adapt(state)


@subroutine
def relax_block(state: Bayes) -> None:
    """V ← (1 − ε)·V + ε·prior, for all the forgetting that the block has missed."""
    totals, belief = state.core.totals[0], state.belief[0]
    share = -math.expm1(belief.block_clock - totals.clock)
    belief.block_clock = totals.clock
    for k in range(totals.outputs):
        covariance = state.covariance[k]
        for i in range(cell(width(state), 0)):
            covariance[i] *= 1 - share
        for a in range(belief.members):
            covariance[cell(a, a)] += share * prior(state, state.members[a])


@subroutine
def temper(state: Bayes) -> None:
    """Doubt the scale of the weights again, by as much as the signal has grown.

    Evidence that was taken while the weights were small overstates what it says about their scale,
    as the curvature along them falls with the cube of their size.
    """
    core, belief, totals = state.core, state.belief[0], state.core.totals[0]
    spread = 0.0
    for j in state.members[totals.intercept : belief.members]:
        for k in range(totals.outputs):
            spread += core.mean[k, j] ** 2 * core.columns[j].count / totals.learned / totals.outputs
    strength = 1 / moderation(spread)
    growth = min((strength / belief.strength) ** 3, 2.0) if belief.strength else 1.0
    belief.strength = max(belief.strength, strength)
    for k in range(totals.outputs if growth > 1 else 0):
        _relax_scale(state, k, growth)


@subroutine
def _relax_scale(state: Bayes, k: int, growth: float) -> None:
    """Go part of the way back to the prior P, but only along d = P⁻¹μ."""
    size, first, mean = state.belief[0].members, state.core.totals[0].intercept, state.core.mean[k]
    d, u = state.event.block_z[: width(state)], state.event.u[k, : width(state)]
    for slot in range(len(d)):
        j = state.members[slot]
        d[slot] = mean[j] / prior(state, j) if first <= slot < size else 0.0
    variance = project(state.covariance[k], d, u, state.event.bands)
    for slot in range(size):
        u[slot] = mean[state.members[slot]] - u[slot]  # (P − V)·d
    room = inner(u, d)
    if room > 0:
        widening = min((growth - 1) * variance / room, 0.5) / room
        downdate(state.covariance[k], u, -widening, state.event.spare)


@subroutine
def follow_trend(state: Bayes) -> None:
    """Add the event's gradient along the direction in which the weights moved earlier."""
    event, belief = state.event, state.belief[0]
    pull = 0.0
    for k in range(state.core.totals[0].outputs):
        along = inner(event.block_z[: width(state)], state.trend[k])
        pull += event.gradients[k] * along
        belief.pull_variance += event.shrinks[k] * along * along
    belief.pull += pull
    belief.pull_squares += pull * pull


@subroutine
def adapt(state: Bayes) -> None:
    belief = state.belief[0]
    variance = max(belief.pull_variance, belief.pull_squares)
    score = belief.pull / math.sqrt(variance) if variance else 0.0
    belief.pull = belief.pull_squares = belief.pull_variance = 0.0
    score = min(score, _LARGEST_SCORE) - _SETTLING
    if not belief.rate:
        score -= _SETTLING
    elif score < _RECOIL:
        score *= 2
    belief.unrest = min(max(belief.unrest + score, 0.0), _CALM + _DOUBLINGS)
    restless = belief.unrest > _CALM
    belief.rate = _FASTEST * 2 ** (belief.unrest - _CALM - _DOUBLINGS) if restless else 0.0

    last, before = state.waypoints[0], state.waypoints[1]
    for k in range(state.core.totals[0].outputs):
        for a in range(belief.members):
            state.trend[k, a] = last[k, a] - before[k, a]
            before[k, a] = last[k, a]
            last[k, a] = state.core.mean[k, state.members[a]]
