"""Which columns have a full covariance, and how a posterior follows a change of units."""

from stream_logit.features import terms
from stream_logit.features.rows import INTERCEPT
from stream_logit.models.kernels import belief, update, window
from stream_logit.models.kernels.state import Bayes
from stream_logit.native.compiling import shared_subroutine, subroutine
from stream_logit.native.symmetric import entry, set_entry

_FIRST_RETRY = 8
_LARGEST_RATIO = 1e6


@subroutine
def admit(state: Bayes, j: int) -> bool:
    """Give a column a slot if one is free. Otherwise retry whenever its count doubles."""
    column = state.core.columns[j]
    if not column.count:
        column.born, column.prior = state.core.totals[0].learned, belief.prior(state, j)
    has_doubled = column.count >= _FIRST_RETRY and not column.count & (column.count - 1)
    is_free = state.belief[0].members < state.belief[0].block_size
    return (has_doubled or is_free) and admit_or_evict(state, j)


@shared_subroutine
def admit_or_evict(state: Bayes, j: int) -> bool:
    """Give a column a slot, if one is free or its holder is less than half as frequent."""
    size = state.belief[0].members
    if size < state.belief[0].block_size:
        state.belief[0].members += 1
        _enter(state, j, size)
        window.watch(state, j, 0)
        return True
    rarest, bar = -1, _frequency(state, j) / 2
    for slot in range(state.core.scaler.header[0].intercept, size):
        frequency = _frequency(state, state.members[slot])
        if frequency < bar and not _is_held(state, state.members[slot]):
            rarest, bar = slot, frequency
    if rarest >= 0:
        window.watch(state, j, state.members[rarest])
        _evict(state, rarest)
        _enter(state, j, rarest)
    return rarest >= 0


@subroutine
def _is_held(state: Bayes, j: int) -> bool:
    """Terms stay in the block, and so do their factors."""
    return j <= len(state.core.terms.factors) or terms.is_factor(state.core.terms, j)


@subroutine
def _frequency(state: Bayes, j: int) -> float:
    column = state.core.columns[j]
    return column.count / (state.core.totals[0].learned - column.born + 100)


@subroutine
def _enter(state: Bayes, j: int, slot: int) -> None:
    belief.catch_up(state, j)
    state.members[slot], state.core.columns[j].slot = j, slot
    for k in range(state.core.totals[0].outputs):
        set_entry(state.covariance[k], slot, slot, belief.outside_variance(state, k, j))
        state.waypoints[0, k, slot] = state.waypoints[1, k, slot] = state.core.mean[k, j]
        state.trend[k, slot] = 0.0


@subroutine
def _evict(state: Bayes, slot: int) -> None:
    """The column keeps its mean and variance, and loses its covariances."""
    j, totals = state.members[slot], state.core.totals[0]
    for k in range(totals.outputs):
        state.variance_ratio[k, j] = belief.variance(state, k, j) / belief.prior(state, j)
        for a in range(state.belief[0].members):
            set_entry(state.covariance[k], slot, a, 0.0)
    state.core.columns[j].slot, state.core.columns[j].clock = -1, totals.clock


@subroutine
def add_output(state: Bayes) -> None:
    """A new class starts at the prior."""
    totals = state.core.totals[0]
    for slot, j in enumerate(belief.members(state)):
        set_entry(state.covariance[totals.outputs], slot, slot, belief.prior(state, j))
    window.add_output(state)
    totals.outputs += 1


@shared_subroutine
def reparameterize(state: Bayes, j: int, shift: float, ratio: float) -> None:
    """Follow a number whose origin moved by `shift` old units and whose unit grew by `ratio`.

    The evidence stays, and the priors are those of the new units. After a smaller unit the weight
    is as unsure in the new unit as it was in the old, so that an outlier cannot freeze it.
    """
    column, ratio = state.core.columns[j], min(ratio, _LARGEST_RATIO)
    if column.slot < 0:
        belief.catch_up(state, j)
    for k in range(state.core.totals[0].outputs):
        if shift:
            _move_origin(state, k, j, shift)
        if ratio > 1:
            belief.add_precision(state, k, j, (ratio * ratio - 1) / belief.prior(state, j))
        if ratio != 1:
            _rescale(state, k, j, ratio)
    growth = max(ratio, 1.0) ** 2
    column.forgotten /= growth
    column.own_score /= growth
    column.own_information /= growth * growth


@subroutine
def _move_origin(state: Bayes, k: int, j: int, shift: float) -> None:
    """The intercept, which has the first slot, becomes the logit at the new origin."""
    mean, covariance, slot = state.core.mean[k], state.covariance[k], state.core.columns[j].slot
    mean[INTERCEPT] += shift * mean[j]
    if slot < 0:
        return
    gain = shift * (2 * entry(covariance, slot, 0) + shift * entry(covariance, slot, slot))
    set_entry(covariance, 0, 0, entry(covariance, 0, 0) + gain)
    for a in range(1, state.belief[0].members):
        set_entry(covariance, a, 0, entry(covariance, a, 0) + shift * entry(covariance, a, slot))

    # Put the intercept's prior on the new one, and take it off the old.
    precision, z = 1 / belief.prior(state, INTERCEPT), belief.block_vectors(state, k)[0]
    belief.add_precision(state, k, INTERCEPT, precision)
    old_intercept = mean[INTERCEPT] - shift * mean[j]
    z[:] = 0.0
    z[0], z[slot] = 1.0, -shift
    c = min(belief.project(state, k), 0.99 / precision)
    # As in `add_precision`, the mean still rests on what forgetting took from the variance.
    firmer = 1 + state.core.columns[INTERCEPT].forgotten * c
    g = -update.shrink(-precision, c / firmer) * old_intercept / firmer
    belief.step(state, k, g, update.shrink(-precision, c))


@subroutine
def _rescale(state: Bayes, k: int, j: int, ratio: float) -> None:
    covariance, slot = state.covariance[k], state.core.columns[j].slot
    state.core.mean[k, j] *= ratio
    if slot < 0:
        state.variance_ratio[k, j] *= max(ratio, 1.0) ** 2
        return
    for a in range(state.belief[0].members):
        factor = max(ratio, 1.0) ** 2 if a == slot else ratio
        set_entry(covariance, slot, a, entry(covariance, slot, a) * factor)
