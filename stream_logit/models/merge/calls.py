"""The kernels behind merging: what `bayes.step` does for one event, done for many at once."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Record, Records
from stream_logit.features import units
from stream_logit.features.units import unit_of
from stream_logit.models.kernels import belief, block, forgetting, tempering, update
from stream_logit.models.kernels.state import Bayes, Block
from stream_logit.native import symmetric
from stream_logit.native.compiling import kernel, shared_subroutine, subroutine

_WIDEST_POOLED_LIMIT = 24.0


@kernel
def forget(state: Bayes, amount: float) -> None:
    state.core.totals[0].clock += amount
    forgetting.relax_block(state)


@kernel
def add_outputs(state: Bayes, outputs: int) -> None:
    while state.core.totals[0].outputs < outputs:
        block.add_output(state)


@kernel
def copy_settings(
    state: Bayes, columns: Integers, priors: Floats, theirs: Records, log_growth: float
) -> None:
    """Take on another learner's tempering, priors and units."""
    chosen = state.scratch.row.z
    for j in range(state.core.totals[0].columns):
        chosen[j] = state.core.columns[j].prior
    for i, j in enumerate(columns):
        chosen[j] = priors[i]
    if log_growth:
        belief.centre(state)
    tempering.temper(state, log_growth if state.core.totals[0].learned else 0.0)
    for i in range(len(theirs)):
        if state.core.scaler.places[columns[i]] and _is_fitted(theirs[i]):
            _move(state, columns[i], theirs[i].origin, 1 / theirs[i].per_unit, theirs[i].limit)


@subroutine
def _is_fitted(unit: Record) -> bool:
    return unit.length > 0 and unit.limit > 1


@shared_subroutine
def _move(state: Bayes, j: int, origin: float, size: float, limit: float) -> None:
    unit = unit_of(state.core.scaler, j)
    # Earlier events had this number at zero, and only a blank model has none of those.
    has_history = _is_fitted(unit) or state.core.totals[0].learned > 0
    if not _is_fitted(unit):
        unit.per_unit, unit.limit = 1 / size, limit
    shift, ratio = units.adopt(state.core.scaler, j, origin, size)
    if has_history:
        block.reparameterize(state, j, shift, ratio)
    unit.limit = limit


@kernel
def pool_columns(
    state: Bayes,
    columns: Integers,
    counts: NDArray[np.int64],
    base_counts: NDArray[np.int64],
    theirs: Records,
    events: int,
) -> None:
    """Add up counts, and settle on units for the values that either side has met since the base."""
    learned, scaler = state.core.totals[0].learned, state.core.scaler
    for i, j in enumerate(columns):
        column, unit, other = state.core.columns[j], unit_of(scaler, j), theirs[i]
        our_gain, their_gain = column.count - base_counts[i], counts[i] - base_counts[i]
        if not column.count:
            column.born, column.prior = learned, belief.prior(state, j)
        column.count += their_gain
        if not (scaler.places[j] and _is_fitted(other)):
            continue

        ratio = unit.per_unit / other.per_unit
        is_alike = other.origin == unit.origin and abs(ratio - 1) < 1e-12
        is_ahead = (other.length, other.n_off_origin) > (unit.length, unit.n_off_origin)
        if our_gain <= 0 or not _is_fitted(unit) or (is_alike and is_ahead):
            limit = max(other.limit, unit.limit) if is_alike else other.limit
            _move(state, j, other.origin, 1 / other.per_unit, limit)
            scaler.units[scaler.places[j]] = other
            unit.start, unit.limit = unit.start + learned + events, limit
        elif is_alike:
            unit.start, unit.limit = unit.start + events, max(other.limit, unit.limit)
        else:
            _pool_units(state, j, other, their_gain / (our_gain + their_gain))
            is_near = 1 / units.WRONG_UNIT < ratio < units.WRONG_UNIT
            lengths = unit.length, other.length
            units.open_window(unit, learned + events, max(lengths) if is_near else min(lengths))


@subroutine
def _pool_units(state: Bayes, j: int, other: Record, share: float) -> None:
    unit = unit_of(state.core.scaler, j)
    origin = other.origin if share > 0.5 else unit.origin
    ours, theirs = 1 / unit.per_unit, 1 / other.per_unit
    our_gap, their_gap = abs(unit.origin - origin), abs(other.origin - origin)
    size = math.sqrt((1 - share) * (ours**2 + our_gap**2) + share * (theirs**2 + their_gap**2))
    if 1 / units.SAME_UNIT < size / ours < units.SAME_UNIT:
        size = ours
    reach = max(our_gap + unit.limit * ours, their_gap + other.limit * theirs) / size
    widest = max(_WIDEST_POOLED_LIMIT, unit.limit)
    _move(state, j, origin, size, min(max(reach, units.FIRST_LIMIT), widest))


@kernel
def offer_slots(state: Bayes, columns: Integers) -> None:
    """Columns that were in another learner's block may enter this one."""
    for j in columns:
        if state.core.columns[j].slot < 0:
            block.admit_or_evict(state, j)


@kernel
def add_curvature(covariances: Floats, rows: Floats, matrix: Floats, vectors: Block) -> None:
    """Update each covariance by its rows, each an event with no gradient and a curvature of 1."""
    size, z, u = covariances.shape[1], vectors.z, vectors.u[0]
    for i in range(len(covariances)):
        for a in range(size):
            for b in range(a + 1):
                symmetric.set_entry(matrix, a, b, covariances[i, a, b])
        for row in rows[i]:
            for a in range(size):
                z[a] = row[a]
            c = update.project(matrix, z, u, vectors)
            update.keep_definite(matrix, z[:size], c / (1 + c))
            s = update.shrink(1.0, c)
            update.sherman_morrison(z, vectors.slots[:0], matrix, u, 0.0, s, vectors)
        for a in range(size):
            for b in range(size):
                covariances[i, a, b] = symmetric.entry(matrix, a, b)


@kernel
def set_belief(
    state: Bayes, pieces: Integers, outputs: Integers, mean: Floats, covariance: Floats
) -> None:
    """Store a belief over each row of columns, without the covariances that have no place."""
    for piece in range(len(pieces)):
        for a, j in enumerate(pieces[piece]):
            if state.core.columns[j].slot < 0:
                belief.catch_up(state, j)
            for i, k in enumerate(outputs):
                state.core.mean[k, j] = mean[i, piece, a]
                _set_covariances(state, k, pieces[piece], a, covariance[i, piece, a])


@subroutine
def _set_covariances(state: Bayes, k: int, columns: Integers, a: int, row: Floats) -> None:
    slot = state.core.columns[columns[a]].slot
    if slot < 0:
        state.variance_ratio[k, columns[a]] = row[a] / belief.prior(state, columns[a])
        return
    for b in range(len(columns)):
        other = state.core.columns[columns[b]].slot
        if other >= 0:
            symmetric.set_entry(state.covariance[k], slot, other, row[b])


@kernel
def count_events(state: Bayes, events: int) -> None:
    totals, schedule = state.core.totals[0], state.belief[0]
    before = totals.learned
    totals.learned += events
    if schedule.adaptive and totals.learned // forgetting.PERIOD > before // forgetting.PERIOD:
        forgetting.adapt(state)
    # Evidence from a long stretch was tempered as it grew. Only a doubling is answered for here.
    schedule.reviewed *= max(totals.learned / max(before, 1) / 2, 1.0)
    tempering.review_if_due(state)
