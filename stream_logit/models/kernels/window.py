"""The window: a sample of recent events, in which a search looks for terms.

It is a local case-control sample (Fithian and Hastie, 2014). An event of the class that the model
expected is kept the less often, the surer the model was, and an offset on that class's logit makes
up for it. So the window holds the events that say most, and rare positives stay long.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Integers
from stream_logit.features import terms
from stream_logit.features.rows import INTERCEPT
from stream_logit.features.units import standardize, unit_of
from stream_logit.models.kernels.sampling import uniform
from stream_logit.models.kernels.state import Bayes, Core
from stream_logit.native.compiling import shared_subroutine, subroutine

ROWS = 4096
UNKNOWN_CLASS = -100.0
"""The offset that keeps an event from counting against a class that had not appeared yet."""
_UNTHINNED = 1024  # Events. A young model's expectations say little.
_EXPECTED_PER_SURPRISE = 4.0
_LEAST_KEPT = 1 / 512


def latest(state: Bayes, count: int) -> NDArray[np.int64]:
    """The rows of at most so many of the latest events, oldest first."""
    kept = state.window.search["kept"][0]
    return np.arange(kept - min(count, kept, ROWS), kept) % ROWS


def watch_only(core: Core, columns: Integers) -> None:
    """Give places to these inputs, in a learner that watches none yet."""
    inputs = columns[columns != INTERCEPT]
    core.terms.watched[1 : 1 + len(inputs)], core.terms.term_header["watched"] = inputs, len(inputs)
    core.terms.watched_places[inputs] = 1 + np.arange(len(inputs))


@subroutine
def consider(state: Bayes, count: int, target: int, weight: float) -> None:
    """Keep the event in hand, or not. Its logits must be those that it is learned at."""
    search, logits, totals = state.window.search[0], state.scratch.logits, state.core.totals[0]
    chance = uniform(totals.learned)
    if chance >= search.rate:
        return
    expected, margin = int(logits.means[0] > 0), abs(logits.means[0])
    if totals.softmax:
        expected = int(np.argmax(logits.means[: totals.outputs]))
        margin = logits.means[expected] - logits.rest_means[expected] if totals.outputs > 1 else 0.0
    least = max(_UNTHINNED / (totals.learned + 1), _LEAST_KEPT)
    # A rare class gets its share of the window even if a field gives it away, and is then dropped.
    even_share = totals.learned / max(totals.outputs, 2)
    least *= max(even_share / (state.classes[expected].events + 1), 1.0)
    kept = min(max(_EXPECTED_PER_SURPRISE * math.exp(-margin), least), 1.0)
    if target != expected or chance < search.rate * kept:
        _keep(state, count, target, weight, expected, math.log(kept))


@shared_subroutine
def _keep(
    state: Bayes, count: int, target: int, weight: float, expected: int, log_kept: float
) -> None:
    core, window, (row, logits, _) = state.core, state.window, state.scratch
    at = window.search[0].kept % ROWS
    window.search[0].kept += 1
    kept = window.window_rows[at]
    kept.target, kept.expected, kept.log_kept, kept.weight = target, expected, log_kept, weight
    kept.stands_for = weight / window.search[0].rate / math.exp(log_kept * (target == expected))
    terms.gather(core.terms, row.columns[:count], row.values, window.window_values[at])
    offsets = window.window_offsets[at]
    for k in range(core.totals[0].outputs):
        offsets[k] = logits.means[k]
        for i in range(count):
            if core.columns[row.columns[i]].slot >= 0:
                offsets[k] -= core.mean[k, row.columns[i]] * row.z[i]
    if core.totals[0].softmax:
        offsets[expected] += log_kept
    else:
        offsets[0] += log_kept if expected else -log_kept


@subroutine
def add_output(state: Bayes) -> None:
    for at in range(min(state.window.search[0].kept, ROWS)):
        state.window.window_offsets[at, state.core.totals[0].outputs] = UNKNOWN_CLASS


@subroutine
def watch(state: Bayes, j: int, instead_of: int) -> None:
    """Give an input that enters the block a place: a new one, or that of the one that has left."""
    held = state.core.terms
    if not len(held.factors):
        return
    if instead_of:
        place, held.watched_places[instead_of] = held.watched_places[instead_of], 0
        _move_to_offsets(state, instead_of, place)
    else:
        held.term_header[0].watched += 1
        place = held.term_header[0].watched
    held.watched[place], held.watched_places[j] = j, place


@subroutine
def _move_to_offsets(state: Bayes, j: int, place: int) -> None:
    core, window = state.core, state.window
    for at in range(min(window.search[0].kept, ROWS)):
        z = standardize(unit_of(core.scaler, j), window.window_values[at, place])
        for k in range(core.totals[0].outputs if z else 0):
            window.window_offsets[at, k] += core.mean[k, j] * z
        window.window_values[at, place] = math.nan
