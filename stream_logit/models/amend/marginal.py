"""The weights that predict best without some columns.

Setting a weight to zero is not enough. Its column's mean was part of the intercept, its spread
moved the mean probability, and correlated columns left it their share. So the other weights are
fitted to the whole model's own probabilities, on a sample of its events. Where the lost columns
added nothing, that changes nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_logit.arrays import Floats, Integers, Mask, diagonals
from stream_logit.features.rows import INTERCEPT
from stream_logit.models import weights
from stream_logit.models.amend.population import Population, Spread, class_shares, population
from stream_logit.models.fit.objective import Objective, minimize
from stream_logit.models.kernels.priors import INTERCEPT_PRIOR, NUMBER_GUESS
from stream_logit.models.kernels.state import Bayes, Sgd
from stream_logit.models.kernels.window import UNKNOWN_CLASS
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.definitions import Term
from stream_logit.models.terms.linearisation import inverse

_FREE_SGD_WEIGHTS = 128
_LEVEL_STEPS = 30


class Marginal(NamedTuple):
    block: Block
    events: Population | None = None
    """What it was fitted on, with offsets that lack the lost columns. None if nothing was lost."""


def free_weights(state: Bayes | Sgd) -> Block:
    """Those that may take over: the block, or SGD's commonest, each as if it were unknown."""
    if isinstance(state, Bayes):
        return Block.of(state)
    core = state.core
    counts = core.columns["count"][1 : core.totals["columns"][0]]
    common = 1 + np.argsort(-counts, kind="stable")[:_FREE_SGD_WEIGHTS]
    inputs = np.array([*[INTERCEPT] * core.scaler.header["intercept"][0], *common], np.int32)
    mean, prior = weights.means(state, inputs).T, np.where(inputs, NUMBER_GUESS, INTERCEPT_PRIOR)
    return Block(inputs, [], prior, mean, np.tile(np.diag(prior), (len(mean), 1, 1)))


class _Target(NamedTuple):
    """What the weights that stay are fitted to."""

    probabilities: Floats
    level: Floats
    """The mean score that the new model is to give."""
    trust: float = 1.0
    """The share of the old weights that the fit is centred on."""


def marginalized(state: Bayes | Sgd, block: Block, lost: Integers, terms: list[Term]) -> Marginal:
    """Without the `lost` inputs, and with only these of the block's terms."""
    is_kept_input = np.isin(block.inputs, lost, invert=True)
    stays = np.array([*is_kept_input, *(term in terms for term in block.terms)], bool)
    if stays.all() and not len(lost):
        return Marginal(block)
    inputs = np.arange(1 + len(state.core.terms.factors), state.core.totals["columns"][0])
    others = np.setdiff1d(inputs, block.inputs).astype(np.int32)
    outside, gone = (Spread.of(state, c) for c in (others, others[np.isin(others, lost)]))
    whole = population(state, block, outside)
    rest = whole._replace(z=whole.z[:, stays], offsets=_remaining_offsets(whole, outside, gone))
    old_mean, prior = block.mean[:, stays], _widened_priors(state, block)[stays]

    target = _old_scores(state, block, whole, outside, gone, rest.logits(old_mean))
    mean = _fit(rest, target, old_mean, prior)
    if rest.labels is not None:
        target = _towards_labels(target, rest, rest.labels, mean)
        mean = _fit(rest, target, old_mean, prior)

    fitted = rest.logits(mean)
    covariance = _covariance(whole, block, stays, prior, target, rest.probabilities(fitted))
    needed = (mean**2 + 2 * diagonals(covariance)).max(axis=0, initial=0)
    prior = np.clip(needed, block.prior[stays], prior)
    covariance = _within(covariance, prior)
    if isinstance(state, Bayes) and INTERCEPT in block.inputs:
        # A wider posterior gives a rare class more probability, which the intercept takes back.
        variances = rest.variances(covariance) + abs(outside.uncertainty - gone.uncertainty)
        mean[:, 0] += _shift_to(target.level, rest, fitted, variances)
    return Marginal(Block(block.inputs[is_kept_input], terms, prior, mean, covariance), rest)


def _old_scores(
    state: Bayes | Sgd,
    block: Block,
    events: Population,
    outside: Spread,
    gone: Spread,
    kept: Floats,
) -> _Target:
    """`kept` are the old logits without the lost columns."""
    logits = events.logits(block.mean)
    variances = events.variances(block.covariance) * isinstance(state, Bayes) + outside.uncertainty
    if events.labels is None and (shares := class_shares(state)) is not None:
        # A simulation misses the classes' true shares. Undo that as far as lost columns are why.
        lost = (logits - kept).var(axis=0).sum() / max(logits.var(axis=0).sum(), 1e-300)
        logits += _shift_to(shares, events, logits, variances) * min(4 * lost, 1.0)
    level = events.weights @ events.probabilities(logits, variances)
    return _Target(events.probabilities(logits, gone.uncertainty), level)


def _towards_labels(target: _Target, events: Population, labels: Floats, mean: Floats) -> _Target:
    """As far as the lost columns gave the labels away, those guide better than the old weights."""
    wanted, level, p = target.probabilities, target.level, events.probabilities(events.logits(mean))
    lost_error, error = (events.weights @ (y - p) ** 2 for y in (wanted, labels))
    share = min(lost_error.sum() / max(error.sum(), 1e-300), 1.0)
    level = level + share * (events.weights @ labels - level)
    return _Target(wanted + share * (labels - wanted), level, 1 - share)


def _remaining_offsets(events: Population, outside: Spread, gone: Spread) -> Floats:
    """Only the sum of the weights outside the block is known for an event, so it is scaled down."""
    is_known = events.offsets > UNKNOWN_CLASS / 2
    w = events.weights[:, None] * is_known
    centre = (w * events.offsets).sum(axis=0) / np.maximum(w.sum(axis=0), 1e-300)
    share = 1 - gone.variance / np.maximum(outside.variance, 1e-300)
    scaled = centre - gone.mean + np.sqrt(share.clip(0)) * (events.offsets - centre)
    return np.where(is_known, scaled, events.offsets)


def _widened_priors(state: Bayes | Sgd, block: Block) -> Floats:
    """A column that was idle beside a lost one may matter now."""
    if not isinstance(state, Bayes):
        return block.prior
    guesses = state.groups["guess"][state.core.columns["group"][block.inputs]]
    return np.maximum(block.prior, np.pad(guesses, (0, len(block.terms))))


def _fit(events: Population, target: _Target, old_mean: Floats, prior: Floats) -> Floats:
    """The new mean. `Objective` takes its first column for the intercept."""
    z, wanted, centre = events.z, target.probabilities, target.trust * old_mean
    extra = int(not (z[:, :1] == 1).all())
    padded = sparse.csr_array(np.pad(z, [(0, 0), (extra, 0)]))
    size = events.worth if events.rows is not None else len(z)
    penalty = 1 / (size * np.pad(prior, (extra, 0), constant_values=1.0))
    outputs = wanted.shape[1] if events.is_softmax else None
    objective = Objective(padded, wanted, events.weights, outputs, penalty, events.logits(centre))
    return centre + minimize(objective, "newton")[extra:].T


def _covariance(
    events: Population, block: Block, stays: Mask, prior: Floats, target: _Target, p: Floats
) -> Floats:
    """The old covariance as the fit passes it on, and the fit's own error from sampling."""
    w, z = events.weights * events.worth, events.z[:, stays]
    scatter = w**2 if events.rows is not None else w
    centring = target.trust * np.eye(len(stays))[stays] / prior[:, None]
    results = []
    for V, q, fitted in zip(block.covariance, target.probabilities.T, p.T, strict=True):
        solve = inverse((z.T * (w * fitted * (1 - fitted))) @ z + np.diag(1 / prior))
        follows = (z.T * (w * q * (1 - q))) @ events.z + centring
        noise = (z.T * (scatter * (q - fitted) ** 2)) @ z + np.diag((1 - target.trust**2) / prior)
        results.append(solve @ (follows @ V @ follows.T + noise) @ solve)
    return np.array(results).reshape(len(results), len(prior), len(prior))


def _within(covariance: Floats, prior: Floats) -> Floats:
    """Positive definite, and in no direction wider than the prior."""
    scale = np.sqrt(np.outer(prior, prior))
    values, vectors = np.linalg.eigh(covariance / scale)
    return (vectors * np.clip(abs(values), 1e-14, 1.0)[:, None]) @ vectors.mT * scale


def _shift_to(level: Floats, events: Population, logits: Floats, variances: Floats) -> Floats:
    """What to add to each logit for these mean probabilities."""
    shift = np.zeros(len(level))
    for _ in range(_LEVEL_STEPS):
        p = events.probabilities(logits + shift, variances)
        mean, slope = events.weights @ p, events.weights @ (p * (1 - p))
        step = np.clip((level - mean) / np.maximum(slope, 1e-300), -1, 1) / (1 + events.is_softmax)
        if abs(step).max(initial=0) < 1e-3:
            break
        shift += step
    return shift
