"""The kernels behind merging: what `bayes.step` does for one event, done for many at once."""

import math
from collections.abc import Iterable

import numpy as np

from stream_logit.compiling import kernel, subroutine
from stream_logit.models.kernels import block, forgetting, gaussian, priors, units
from stream_logit.models.kernels.state import Bayes, Floats, Record, Records


@kernel
def forget(state: Bayes, amount: float) -> None:
    state.core.totals[0].clock += amount
    forgetting.relax_block(state)


@kernel
def add_outputs(state: Bayes, outputs: int) -> None:
    while state.core.totals[0].outputs < outputs:
        block.add_output(state)


@kernel
def copy_settings(state: Bayes, columns: np.ndarray, theirs: Records) -> None:
    """Take on another learner's priors and units."""
    for i in range(len(columns)):
        if theirs[i].prior:
            priors.set_prior(state, columns[i], theirs[i].prior)
        if state.core.columns[columns[i]].window and _has_unit(theirs[i]):
            _move(state, columns[i], theirs[i].origin, 1 / theirs[i].per_unit, theirs[i].limit)


@subroutine
def _has_unit(column: Record) -> bool:
    return column.window > 0 and column.limit >= units.LIMIT


@subroutine
def _move(state: Bayes, j: int, origin: float, unit: float, limit: float) -> None:
    column = state.core.columns[j]
    # Earlier events had this column at zero, and only a blank model has none of those.
    has_history = _has_unit(column) or state.core.totals[0].learned > 0
    if not _has_unit(column):
        column.per_unit, column.limit = 1 / unit, limit
    if origin != column.origin or abs(unit * column.per_unit - 1) > 1e-12:
        shift, ratio = units.adopt(state.core, j, origin, unit)
        if has_history:
            block.restate(state, j, shift, ratio)
    column.limit = limit


@kernel
def pool_columns(
    state: Bayes,
    columns: np.ndarray,
    theirs: Records,
    windows: Records,
    base_counts: np.ndarray,
    events: int,
) -> None:
    """Add up counts, and settle on units for the values that either side has met since the base."""
    learned = state.core.totals[0].learned
    for i in range(len(columns)):
        column, other = state.core.columns[columns[i]], theirs[i]
        our_gain, their_gain = column.count - base_counts[i], other.count - base_counts[i]
        if not column.count:
            column.born, column.prior = learned, forgetting.prior(state, columns[i])
        column.count += their_gain
        if not (column.window and _has_unit(other)):
            continue

        window = state.core.windows[column.window]
        ratio = column.per_unit / other.per_unit
        is_alike = other.origin == column.origin and abs(ratio - 1) < 1e-12
        is_ahead = (windows[i].length, windows[i].moves) > (window.length, window.moves)
        if our_gain <= 0 or not _has_unit(column) or (is_alike and is_ahead):
            _move(state, columns[i], other.origin, 1 / other.per_unit, other.limit)
            state.core.windows[column.window] = windows[i]
            window.start += learned + events
        elif is_alike:
            window.start += events
        else:
            _pool_units(state, columns[i], other, their_gain / (our_gain + their_gain))
            is_near = 1 / units.FAR_OFF < ratio < units.FAR_OFF
            lengths = window.length, windows[i].length
            units.open_window(window, learned + events, max(lengths) if is_near else min(lengths))


@subroutine
def _pool_units(state: Bayes, j: int, other: Record, share: float) -> None:
    column = state.core.columns[j]
    origin = other.origin if share > 0.5 else column.origin
    ours, theirs = 1 / column.per_unit, 1 / other.per_unit
    our_gap, their_gap = abs(column.origin - origin), abs(other.origin - origin)
    unit = math.sqrt((1 - share) * (ours**2 + our_gap**2) + share * (theirs**2 + their_gap**2))
    if 1 / units.CLOSE_ENOUGH < unit / ours < units.CLOSE_ENOUGH:
        unit = ours
    reach = max(our_gap + column.limit * ours, their_gap + other.limit * theirs) / unit
    _move(state, j, origin, unit, min(max(reach, units.LIMIT), max(4 * units.LIMIT, column.limit)))


@kernel
def offer_seats(state: Bayes, seated: Iterable[int]) -> None:
    """Columns that earned a slot in another learner's block try for one here."""
    for j in seated:
        if state.core.columns[j].slot < 0:
            block.challenge(state, j)


@kernel
def set_belief(
    state: Bayes, pieces: np.ndarray, outputs: np.ndarray, mean: Floats, covariance: Floats
) -> None:
    """Store a belief over each row of columns, without the covariances that have no place."""
    for piece in range(len(pieces)):
        for a in range(pieces.shape[1]):
            j = pieces[piece, a]
            _catch_up(state, j)
            for i in range(len(outputs)):
                state.core.mean[outputs[i], j] = mean[i, piece, a]
                _set_covariances(state, outputs[i], pieces[piece], a, covariance[i, piece, a])


@subroutine
def _catch_up(state: Bayes, j: int) -> None:
    for k in range(state.core.totals[0].outputs):
        state.doubt[k, j] = forgetting.outside_variance(state, k, j) / forgetting.prior(state, j)
    state.core.columns[j].clock = state.core.totals[0].clock


@subroutine
def _set_covariances(state: Bayes, k: int, columns: np.ndarray, a: int, row: Floats) -> None:
    slot = state.core.columns[columns[a]].slot
    if slot < 0:
        state.doubt[k, columns[a]] = row[a] / forgetting.prior(state, columns[a])
        return
    for b in range(len(columns)):
        other = state.core.columns[columns[b]].slot
        if other >= 0:
            gaussian.set_entry(state.covariance[k], slot, other, row[b])


@kernel
def count_events(state: Bayes, events: int) -> None:
    totals = state.core.totals[0]
    period = totals.learned // forgetting.PERIOD
    totals.learned += events
    if state.belief[0].adaptive and totals.learned // forgetting.PERIOD > period:
        forgetting.adapt(state)
    priors.tune_if_due(state)
