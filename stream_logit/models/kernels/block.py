"""Which columns have a full covariance, and how a posterior is restated in new units."""

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.forgetting import outside_variance, prior
from stream_logit.models.kernels.gaussian import entry, set_entry
from stream_logit.models.kernels.priors import add_precision
from stream_logit.models.kernels.state import INTERCEPT, Bayes

_FIRST_CHALLENGE = 8
_LARGEST_RATIO = 1e6


@subroutine
def seat(state: Bayes, j: int) -> bool:
    """A column outside the block tries for a slot while any is free, and as its count doubles."""
    belief, column = state.belief[0], state.core.columns[j]
    if not column.count:
        column.born, column.prior = state.core.totals[0].learned, prior(state, j)
    has_doubled = column.count >= _FIRST_CHALLENGE and not column.count & (column.count - 1)
    return (has_doubled or belief.members < belief.block_size) and challenge(state, j)


@subroutine
def challenge(state: Bayes, j: int) -> bool:
    """Give a column a slot, if one is free or its holder is far rarer."""
    belief = state.belief[0]
    if belief.members < belief.block_size:
        belief.members += 1
        _admit(state, j, belief.members - 1)
        return True
    rarest, bar = -1, _frequency(state, j) / 2
    for slot in range(state.core.totals[0].intercept, belief.members):
        frequency = _frequency(state, state.members[slot])
        if frequency < bar:
            rarest, bar = slot, frequency
    if rarest >= 0:
        _evict(state, rarest)
        _admit(state, j, rarest)
    return rarest >= 0


@subroutine
def _frequency(state: Bayes, j: int) -> float:
    column = state.core.columns[j]
    return column.count / (state.core.totals[0].learned - column.born + 100)


@subroutine
def _admit(state: Bayes, j: int, slot: int) -> None:
    state.members[slot], state.core.columns[j].slot = j, slot
    for k in range(state.core.totals[0].outputs):
        set_entry(state.covariance[k], slot, slot, outside_variance(state, k, j))
        state.waypoints[0, k, slot] = state.waypoints[1, k, slot] = state.core.mean[k, j]
        state.trend[k, slot] = 0.0


@subroutine
def _evict(state: Bayes, slot: int) -> None:
    """The column keeps its mean and variance, and loses its covariances."""
    j, totals = state.members[slot], state.core.totals[0]
    column = state.core.columns[j]
    column.slot, column.clock = -1, totals.clock
    for k in range(totals.outputs):
        state.doubt[k, j] = entry(state.covariance[k], slot, slot) / prior(state, j)
        for a in range(state.belief[0].members):
            set_entry(state.covariance[k], slot, a, 0.0)


@subroutine
def add_output(state: Bayes) -> None:
    """A new class starts at the prior."""
    totals = state.core.totals[0]
    for slot in range(state.belief[0].members):
        set_entry(state.covariance[totals.outputs], slot, slot, prior(state, state.members[slot]))
    totals.outputs += 1


@subroutine
def restate(state: Bayes, j: int, shift: float, ratio: float) -> None:
    """Follow a column whose origin moved by `shift` old units and whose unit grew by `ratio`.

    A new origin only changes coordinates. A larger unit also tightens the prior on the raw weight,
    which is one Sherman–Morrison step. After a smaller one the weight is as unsure in the new unit
    as it was in the old, so that an outlier cannot freeze it.
    """
    if not shift and ratio == 1:
        return
    column, mean = state.core.columns[j], state.core.mean
    ratio = min(ratio, _LARGEST_RATIO)
    precision = max(ratio * ratio - 1, 0.0) / prior(state, j)
    for k in range(state.core.totals[0].outputs):
        mean[k, INTERCEPT] += shift * mean[k, j]
        if column.slot >= 0:
            covariance, slot = state.covariance[k], column.slot
            before = entry(covariance, slot, slot)
            if shift:  # The intercept has the first slot.
                gain = shift * (2 * entry(covariance, slot, 0) + shift * before)
                set_entry(covariance, 0, 0, entry(covariance, 0, 0) + gain)
                for a in range(1, state.belief[0].members):
                    moved = entry(covariance, a, 0) + shift * entry(covariance, a, slot)
                    set_entry(covariance, a, 0, moved)
            add_precision(state, k, j, precision, ratio)
            if ratio < 1:
                set_entry(covariance, slot, slot, before)
        else:
            d = 1 + precision * prior(state, j) * state.doubt[k, j]
            mean[k, j] *= ratio / d
            state.doubt[k, j] *= max(ratio * ratio, 1.0) / d
