"""Empirical Bayes: the numbers share a prior variance, as do the categories of each field.

Each is re-estimated from the weights that it governs, ever less often. A field of meaningless ids
earns a narrow prior, and a field of telling words a wide one. A weight far too large for its
group's prior gets one of its own.
"""

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.forgetting import outside_variance, prior, temper, width
from stream_logit.models.kernels.gaussian import downdate, entry, set_entry
from stream_logit.models.kernels.state import NUMBERS, Bayes

# Variances of the weights on standard values. The data soon adjusts the second.
INTERCEPT_PRIOR = 9.0
WEIGHT_PRIOR = 1.0

_SPACING = 1.2
_STUBBORNNESS = 3.0  # How many well-known weights the first guess counts for.
_NARROW_EVENT = 16  # With more features than this, they share the first guess between them.
_OVERSTEP = 0.5
_STANDS_OUT = 9.0  # Three of its group's standard deviations, squared.
_LARGEST_STEP = 2.0
_NARROWEST = 1 / 16  # Of the first guess.
_WIDEST = 64.0
_MOST_FORGOTTEN = 0.1  # Past this, variances no longer tell how much evidence is in the means.


@subroutine
def tune_if_due(state: Bayes) -> None:
    belief, totals = state.belief[0], state.core.totals[0]
    if totals.learned >= belief.next_tuning and not totals.raw and totals.clock < _MOST_FORGOTTEN:
        belief.next_tuning = totals.learned * _SPACING + 16
        tune(state)
        temper(state)


@subroutine
def tune(state: Bayes) -> None:
    """MacKay's rule: the sum of squared weights, over how many of them the data has settled."""
    core, entries = state.core, 0
    for j in range(1, len(core.columns)):
        entries += core.columns[j].count
    narrowness = min(_NARROW_EVENT * core.totals[0].learned / max(entries, 1), 1.0)
    # Under a very unsure logit, updates move weights further than they settle them. Left
    # uncorrected, that widens the prior, which makes the logit more unsure still.
    _sum_by_group(state, _OVERSTEP * (1 - narrowness))

    guess = WEIGHT_PRIOR * narrowness
    for group in state.groups[NUMBERS:]:
        if group.settled:
            estimate = (group.squares + _STUBBORNNESS * guess) / (group.settled + _STUBBORNNESS)
            group.prior = _towards(group.prior, max(estimate, _NARROWEST * guess))
    for j in range(1, len(core.columns)):
        if core.columns[j].prior:
            shared = state.groups[core.columns[j].group].prior
            wanted = _mean_square(state, j) if _stands_out(state, j) else shared
            set_prior(state, j, _towards(core.columns[j].prior, wanted))


@subroutine
def _sum_by_group(state: Bayes, overstep: float) -> None:
    core = state.core
    for group in state.groups:
        group.squares = group.settled = 0.0
    for j in range(1, len(core.columns)):
        if core.columns[j].count:
            group = state.groups[core.columns[j].group]
            for k in range(core.totals[0].outputs):
                doubt = min(variance(state, k, j) / prior(state, j), 1 - 1e-9)
                group.squares += min(core.mean[k, j] ** 2, _STANDS_OUT * group.prior)
                group.settled += (1 - doubt) * (1 + overstep * doubt)


@subroutine
def _mean_square(state: Bayes, j: int) -> float:
    outputs, total = state.core.totals[0].outputs, 0.0
    for k in range(outputs):
        total += state.core.mean[k, j] ** 2
    return total / outputs


@subroutine
def _stands_out(state: Bayes, j: int) -> bool:
    return _mean_square(state, j) > _STANDS_OUT * state.groups[state.core.columns[j].group].prior


@subroutine
def _towards(current: float, wanted: float) -> float:
    return min(wanted, current * _LARGEST_STEP, _WIDEST)


@subroutine
def variance(state: Bayes, k: int, j: int) -> float:
    slot = state.core.columns[j].slot
    return entry(state.covariance[k], slot, slot) if slot >= 0 else outside_variance(state, k, j)


@subroutine
def set_prior(state: Bayes, j: int, new: float) -> None:
    """Swap a column's prior, leaving the evidence as it is."""
    column, old = state.core.columns[j], prior(state, j)
    precision = 1 / new - 1 / old
    for k in range(state.core.totals[0].outputs if precision else 0):
        if column.slot >= 0:
            add_precision(state, k, j, precision, 1.0)
        else:
            d = 1 + precision * old * state.doubt[k, j]
            state.core.mean[k, j] /= d
            state.doubt[k, j] *= old / new / d
    column.prior = new


@subroutine
def add_precision(state: Bayes, k: int, j: int, precision: float, ratio: float) -> None:
    """Add to the prior precision of a weight in the block, and multiply that weight by `ratio`."""
    covariance, mean, slot = state.covariance[k], state.core.mean[k], state.core.columns[j].slot
    size = state.belief[0].members
    u, weight, before = state.event.u[k, : width(state)], mean[j], entry(covariance, slot, slot)
    d = 1 + precision * before
    u[size:] = 0.0
    for a in range(size):
        u[a] = entry(covariance, slot, a)
        mean[state.members[a]] -= precision / d * weight * u[a]
        set_entry(covariance, slot, a, u[a] * ratio / d)
    mean[j] = weight * ratio / d
    set_entry(covariance, slot, slot, before * ratio * ratio / d)
    u[slot] = 0.0  # Its row is set above, free of the cancellation that the step would bring.
    downdate(covariance, u, precision / d, state.event.spare)
