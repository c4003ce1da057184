"""Empirical Bayes: the numbers share a prior variance, as do the categories of each field.

Each is re-estimated from the weights that it governs, ever less often. A field of meaningless ids
earns a narrow prior, and a field of telling words a wide one.
"""

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.forgetting import outside_variance
from stream_logit.models.kernels.gaussian import downdate
from stream_logit.models.kernels.state import NUMBERS, Bayes

# Variances of the weights on standard values. The data soon adjusts the second.
INTERCEPT_PRIOR = 9.0
WEIGHT_PRIOR = 1.0

_SPACING = 1.2
_STUBBORNNESS = 3.0  # How many well-known weights the first guess counts for.
_NARROW_EVENT = 16  # With more features than this, they share the first guess between them.
_OVERSTEP = 0.5
_LARGEST_STEP = 2.0
_RANGE = 16.0  # How far from the first guess a prior may go, either way.
_MOST_FORGOTTEN = 0.1  # Past this, variances no longer tell how much evidence is in the means.


@subroutine
def tune_if_due(state: Bayes) -> None:
    belief, totals = state.belief[0], state.core.totals[0]
    if totals.learned >= belief.next_tuning and not totals.raw and totals.clock < _MOST_FORGOTTEN:
        belief.next_tuning = totals.learned * _SPACING + 16
        estimate(state)
        apply_proposals(state)


@subroutine
def estimate(state: Bayes) -> None:
    """MacKay's rule: the sum of squared weights, over how many of them the data has settled."""
    core, groups = state.core, state.groups
    for group in groups:
        group.squares = group.settled = 0.0
    entries = 0
    for j in range(1, len(core.columns)):
        entries += core.columns[j].count
    narrowness = min(_NARROW_EVENT * core.totals[0].learned / max(entries, 1), 1.0)
    # Under a very unsure logit, updates move weights further than they settle them. Left
    # uncorrected, that widens the prior, which makes the logit more unsure still.
    overstep = _OVERSTEP * (1 - narrowness)

    for j in range(1, len(core.columns)):
        column = core.columns[j]
        group = groups[column.group]
        for k in range(core.totals[0].outputs if column.count else 0):
            doubt = min(variance(state, k, j) / group.prior, 1 - 1e-9)
            group.squares += core.mean[k, j] ** 2
            group.settled += (1 - doubt) * (1 + overstep * doubt)

    guess = WEIGHT_PRIOR * narrowness
    for group in groups[NUMBERS:]:
        if group.settled:
            prior = (group.squares + _STUBBORNNESS * guess) / (group.settled + _STUBBORNNESS)
            ceiling = min(group.prior * _LARGEST_STEP, WEIGHT_PRIOR * _RANGE)
            group.proposal = min(max(prior, guess / _RANGE), ceiling)


@subroutine
def variance(state: Bayes, k: int, j: int) -> float:
    slot = state.core.columns[j].slot
    return state.covariance[k, slot, slot] if slot >= 0 else outside_variance(state, k, j)


@subroutine
def apply_proposals(state: Bayes) -> None:
    """Swap each group's prior for its proposal, leaving the evidence as it is."""
    core = state.core
    for j in range(1, len(core.columns)):
        column = core.columns[j]
        group = state.groups[column.group]
        if group.proposal == group.prior or not (column.count or column.slot >= 0):
            continue
        precision = 1 / group.proposal - 1 / group.prior
        for k in range(core.totals[0].outputs):
            if column.slot >= 0:
                add_precision(state, k, j, precision, 1.0)
            else:
                d = 1 + precision * group.prior * state.doubt[k, j]
                core.mean[k, j] /= d
                state.doubt[k, j] *= group.prior / group.proposal / d
    for group in state.groups:
        group.prior = group.proposal


@subroutine
def add_precision(state: Bayes, k: int, j: int, precision: float, ratio: float) -> None:
    """Add to the prior precision of a weight in the block, and multiply that weight by `ratio`."""
    covariance, mean, slot = state.covariance[k], state.core.mean[k], state.core.columns[j].slot
    size = state.belief[0].members
    u, weight, before = state.event.u[k, :size], mean[j], covariance[slot, slot]
    d = 1 + precision * before
    for a in range(size):
        u[a] = covariance[slot, a]
        mean[state.members[a]] -= precision / d * weight * u[a]
        covariance[slot, a] = covariance[a, slot] = u[a] * ratio / d
    mean[j] = weight * ratio / d
    covariance[slot, slot] = before * ratio * ratio / d
    u[slot] = 0.0  # Its row is set above, free of the cancellation that the step would bring.
    downdate(covariance, size, u, precision / d)
