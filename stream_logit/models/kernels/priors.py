"""Empirical Bayes: the numbers share a prior variance v, as do the categories of each field.

Dividing a weight's posterior by its prior leaves its evidence, exp(Gθ − Hθ²/2). The derivative of
its marginal likelihood in v, and the information in that, are half of

    (G² − H − vH²)/(1 + vH)²        H²/(1 + vH)²

One event cannot tell a category's effect from chance, so what single events add to G² − H and H²
is left out. A variance is earned from repeats alone. Nor is a heavy event that many repeats of an
id, so a field that is mostly outside the block allows for the dispersion of the sample weights.
"""

import math

from stream_logit.features.lexicon import FIRST_FIELD, NUMBERS
from stream_logit.features.rows import INTERCEPT
from stream_logit.models.kernels import belief, sampling
from stream_logit.models.kernels.state import Bayes
from stream_logit.native.compiling import shared_subroutine, subroutine

# Variances of weights on standard values.
INTERCEPT_PRIOR = 9.0
NUMBER_GUESS, CATEGORY_GUESS = 1.0, 0.6
NEW_FIELD_PRIOR = 0.05
TERM_PRIOR = 4.0
_LOGIT_GUESS = 12.0  # The most that an event's features get between them.
_NARROWEST, _WIDEST = 1e-4, 25.0

_REPEAT_POWER = 0.7
_LARGEST_STEP = 4.0  # As a ratio.
_NOTABLE_CHANGE = 0.1
_STANDS_OUT, _STANDS_OUT_OF_MANY = 3.0, 6.0  # Standard errors.
_MEASURED = 3.5  # |G| or 2H, which are both about a count of rare positives.
_POOLING = 4.0  # How many well-known weights a group's variance counts for in a column's own.


@shared_subroutine
def choose(state: Bayes) -> None:
    """Leave a new prior for each column in the scratch row, for `apply`. 0 keeps the old."""
    _guess(state)
    _improve_groups(state)
    chosen = state.scratch.row.z
    chosen[INTERCEPT] = INTERCEPT_PRIOR
    for j in range(1, state.core.totals[0].columns):
        column = state.core.columns[j]
        prior = _column_prior(state, j) if column.prior else 0.0
        is_notable = abs(prior - column.prior) > _NOTABLE_CHANGE * column.prior
        chosen[j] = prior if column.slot >= 0 or is_notable else 0.0


@shared_subroutine
def apply(state: Bayes) -> None:
    for j in range(state.core.totals[0].columns):
        if state.scratch.row.z[j]:
            belief.set_prior(state, j, state.scratch.row.z[j])


@subroutine
def _guess(state: Bayes) -> None:
    """A group is expected to matter as far as its names repeat, and events are narrow."""
    core, learned, groups = state.core, state.core.totals[0].learned, state.groups[NUMBERS:]
    for group in groups:
        group.values = group.repeats = group.in_block = 0.0
    for column in core.columns[1 : core.totals[0].columns]:
        state.groups[column.group].values += column.count
        state.groups[column.group].repeats += max(column.count - 1, 0)
        state.groups[column.group].in_block += column.count * (column.slot >= 0)
    width, dispersion = 0.0, sampling.dispersion(state)
    for group in groups:
        if group.values:  # One event's worth of repeats is granted, to start with.
            group.guess = min(group.repeats / group.values + 1 / learned, 1.0) ** _REPEAT_POWER
            width += group.guess * group.values / learned
    for i, group in enumerate(groups, NUMBERS):
        # The first field has the names that share weights, whose repeats are mostly collisions.
        usual = CATEGORY_GUESS if i > FIRST_FIELD else NEW_FIELD_PRIOR
        group.dispersion = dispersion if i > NUMBERS and 2 * group.in_block < group.values else 1.0
        if group.values:
            group.guess *= NUMBER_GUESS if i == NUMBERS else usual
            group.guess *= min(_LOGIT_GUESS / width, 1.0) / group.dispersion
        if group.values and not group.repeats:
            group.prior = max(group.guess, _NARROWEST / group.dispersion)


@subroutine
def _improve_groups(state: Bayes) -> None:
    """A step of Fisher scoring on each log v, whose hyperprior is N(log guess, 1).

    One step is all that a review takes. Correlated weights outside the block each answer a change
    as if they were alone, and so overshoot together.
    """
    for group in state.groups:
        group.score = group.information = 0.0
    for j in range(1, state.core.totals[0].columns):
        if state.core.columns[j].count > 1:
            group = state.groups[state.core.columns[j].group]
            score, information, error = _score(state, j, group.prior)
            group.score += min(score, _STANDS_OUT * error)
            group.information += information
    for i, group in enumerate(state.groups[NUMBERS:], NUMBERS):
        if group.repeats:
            v = group.prior
            step = v * group.score / 2 - math.log(v / group.guess) * group.dispersion**2
            step /= v * v * group.information / 2 + group.dispersion**2
            wanted = v * (1 + step if step > 0 else math.exp(step))
            # A field that comes late in a stream has few reviews in which to catch up.
            highest = max(v * _LARGEST_STEP, group.guess if i > NUMBERS else 0.0)
            lowest = max(min(v / _LARGEST_STEP, group.guess), _NARROWEST / group.dispersion)
            group.prior = max(min(wanted, highest, _WIDEST), lowest)


@subroutine
def _column_prior(state: Bayes, j: int) -> float:
    """Its group's, moved towards what its own weights say, and further if they stand out."""
    column = state.core.columns[j]
    group = state.groups[column.group]
    v = wanted = group.prior if column.group else TERM_PRIOR
    score, information, error = _score(state, j, v) if column.count > 1 else (0.0, 0.0, 0.0)
    is_category = column.group > NUMBERS
    if information:
        if column.slot >= 0 or column.group == NUMBERS:
            pooled = information + _POOLING * (group.dispersion / v) ** 2
            wanted = max(v + score / pooled, _NARROWEST / group.dispersion)
        bar = _STANDS_OUT_OF_MANY if is_category and column.slot < 0 else _STANDS_OUT
        wanted = max(wanted, v + (score - bar * error) / information)
        if is_category and column.slot >= 0 and not _is_measured(state, j):
            wanted = min(wanted, 3 * v)
    wanted = min(wanted, max(column.prior * _LARGEST_STEP, v), _WIDEST)
    # While weights drift, an idle one may come to matter.
    return max(wanted, group.guess) if state.belief[0].rate and column.slot >= 0 else wanted


@subroutine
def _is_measured(state: Bayes, j: int) -> bool:
    """The block has no sums over single events, so this tells that a few of those are not all."""
    column, size = state.core.columns[j], 0.0
    for k in range(state.core.totals[0].outputs):
        precision = 1 / belief.variance(state, k, j) + column.forgotten
        size += max(abs(state.core.mean[k, j]) * precision, 2 * (precision - 1 / column.prior))
    return size > _MEASURED * state.groups[column.group].dispersion


@subroutine
def _score(state: Bayes, j: int, v: float) -> tuple[float, float, float]:
    """Twice a column's derivative in v, twice the information, and the former's standard error."""
    column, outputs = state.core.columns[j], state.core.totals[0].outputs
    if column.slot < 0:
        belief.catch_up(state, j)
    excess = information = total = weighted = squares = 0.0
    for k in range(outputs):
        variance = belief.variance(state, k, j)
        precision = 1 / variance + column.forgotten
        G, H = state.core.mean[k, j] * precision, max(precision - 1 / column.prior, 0.0)
        w = 1 / (1 + v * H) ** 2
        jitter = variance * column.forgotten * precision  # What forgetting lets a mean wander.
        excess, information = excess + w * (G * G - H - jitter), information + w * H * H
        total, weighted, squares = total + H, weighted + w * H, squares + H * H
    if not squares:
        return 0.0, 0.0, 0.0
    own = weighted / total * column.own_score
    information *= max(1 - column.own_information / squares, 0.0)
    # A few rare positives make G far from normal. Their own squares then measure its spread.
    dispersion = state.groups[column.group].dispersion
    spread = max(information * dispersion**2, (weighted + own) ** 2 / outputs if own > 0 else 0.0)
    score = excess - own - v * information
    return score, information, math.sqrt(2 * spread)
