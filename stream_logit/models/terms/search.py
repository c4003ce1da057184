"""A search: propose terms, add those that earn their place, and drop those that no longer do."""

from itertools import compress

import numpy as np

from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models.kernels import window
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.terms import candidates, schedule, selection
from stream_logit.models.terms.block import Block, set_misfit
from stream_logit.models.terms.definitions import Term, as_factors
from stream_logit.models.terms.linearisation import Linearisation
from stream_logit.models.terms.refit import refit
from stream_logit.models.terms.sample import Sample, grams

_FEWEST_EVENTS = 64
_SUPPORT = 10  # Events that a term is on, and events that it is off.
_MOST_WORK = 8e7  # Outputs times the cube of the block, which is what its inverses cost.


def search(state: Bayes, vocabulary: Vocabulary) -> tuple[Block | None, bool]:
    """The block's new posterior if its terms change, and whether any is new."""
    totals, terms, progress = state.core.totals[0], state.core.terms, state.window.search[0]
    largest = int((_MOST_WORK / max(totals["outputs"], 1)) ** (1 / 3))
    # Across a change, two straight effects would look like one that bends.
    usable = progress["kept"] - progress["kept_before_drift"]
    if (
        usable < _FEWEST_EVENTS
        or totals["outputs"] <= totals["softmax"]
        or state.belief["members"][0] > largest
    ):
        return None, False

    generator = np.random.default_rng(progress["searches"])
    try:
        with np.errstate(invalid="raise", over="ignore"):
            at = Linearisation(state, Sample.of(state, usable))
            is_whole = usable >= min(progress["kept"], window.ROWS)
            progress["information"] = max(at.h.sum(), 0.0 if is_whole else progress["information"])
            set_misfit(state, len(at.block.terms))
            proposed = candidates.propose(at, vocabulary, generator)
            block, dependence = _add_best(at, proposed, schedule.penalty(state))
            room = min(len(terms.factors), largest - len(block.inputs))
            block = selection.prune(block, dependence, room)
        if block.terms == at.block.terms or not np.isfinite(block.mean).all():
            return None, False
        np.linalg.cholesky(block.covariance)
    except np.linalg.LinAlgError, FloatingPointError:
        return None, False  # Extreme sample weights can take all of a matrix's digits.
    return block, not set(block.terms) <= set(at.block.terms)


def _add_best(at: Linearisation, proposed: list[Term], penalty: float) -> tuple[Block, float]:
    """Judge each by what is left of it once the block's columns are taken out."""
    F = at.sample.heights(as_factors(proposed))
    on = F.sum(axis=1)
    is_supported = np.minimum(on, len(at.sample) - on) >= _SUPPORT
    if not is_supported.any():
        return at.block, 1.0
    proposed, F = [*compress(proposed, is_supported)], F[is_supported]
    A, cross = at.regress(F)
    left = F - np.average(A, axis=0, weights=at.h.sum(axis=1)).T @ at.Z
    dependence, noise = selection.noise(left, at.residuals, at.h)
    gram, factors = grams(F, F, at.h), np.array([*map(len, proposed)])
    information = gram - cross.mT @ A
    scores, held = at.residuals @ F.T, len(at.block.terms)
    picked = selection.pick(scores, information, noise, factors, held, penalty)
    if not picked:
        return at.block, dependence
    sums = (matrix[..., picked] for matrix in (A, cross, gram[:, picked]))
    return refit(at, [proposed[i] for i in picked], F[picked], *sums), dependence
