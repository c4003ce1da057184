"""The weights that predict best without some columns.

Setting a weight to zero is not enough. Its column's mean was part of the intercept, its spread
moved the mean probability, and correlated columns left it their share. So the other weights are
fitted to the whole model's own probabilities, on a sample of its events. Where the lost columns
added nothing, that changes nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from stream_logit.arrays import Floats, Integers, diagonals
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
_NODES, _NODE_WEIGHTS = special.roots_hermitenorm(15)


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


def marginalized(state: Bayes | Sgd, block: Block, lost: Integers, terms: list[Term]) -> Marginal:
    """Without the `lost` inputs, and with only these of the block's terms."""
    is_kept_input = np.isin(block.inputs, lost, invert=True)
    stays = np.array([*is_kept_input, *(term in terms for term in block.terms)], bool)
    if stays.all() and not len(lost):
        return Marginal(block)
    inputs = np.arange(1 + len(state.core.terms.factors), state.core.totals["columns"][0])
    others = np.setdiff1d(inputs, block.inputs).astype(np.int32)
    outside, gone = (Spread.of(state, c) for c in (others, others[np.isin(others, lost)]))
    events = population(state, block, outside)
    is_softmax, z = bool(state.core.totals["softmax"][0]), events.z[:, stays]

    logits = events.z @ block.mean.T + events.offsets
    offsets = _remaining_offsets(events, outside, gone)
    centre, prior, share = block.mean.T[stays], _widened_priors(state, block)[stays], 0.0
    start = z @ centre + offsets
    is_bayes = isinstance(state, Bayes)
    variances = _logit_variances(events.z, block.covariance) * is_bayes + outside.uncertainty
    if events.labels is None:
        logits += _level_error(state, events, logits, variances, logits - start)
    wanted = _expected(logits, gone.uncertainty, is_softmax)
    level = events.weights @ _expected(logits, variances, is_softmax)
    move = _fit(z, events, wanted, start, prior, is_softmax)
    if events.labels is not None:
        # As far as the lost columns gave the labels away, the labels are the better guide, and
        # the old weights a poor one.
        p = _expected(start + z @ move, 0.0, is_softmax)
        lost_error, error = (events.weights @ (y - p) ** 2 for y in (wanted, events.labels))
        share = min(lost_error.sum() / max(error.sum(), 1e-300), 1.0)
        wanted += share * (events.labels - wanted)
        level += share * (events.weights @ events.labels - level)
        centre = (1 - share) * centre
        start = z @ centre + offsets
        move = _fit(z, events, wanted, start, prior, is_softmax)

    fitted, mean = start + z @ move, (centre + move).T
    p = _expected(fitted, 0.0, is_softmax)
    covariance = _covariance(events, block, stays, prior, wanted, p, 1 - share)
    needed = (mean**2 + 2 * diagonals(covariance)).max(axis=0, initial=0)
    prior = np.clip(needed, block.prior[stays], prior)
    covariance = _within(covariance, prior)
    if is_bayes and INTERCEPT in block.inputs:
        # A wider posterior gives a rare class more probability, which the intercept takes back.
        variances = _logit_variances(z, covariance) + abs(outside.uncertainty - gone.uncertainty)
        mean[:, 0] += _shift_to(level, events, fitted, variances, is_softmax)
    result = Block(block.inputs[is_kept_input], terms, prior, mean, covariance)
    return Marginal(result, events._replace(offsets=offsets))


def _remaining_offsets(events: Population, outside: Spread, gone: Spread) -> Floats:
    """Only the sum of the weights outside the block is known for an event, so it is scaled down."""
    is_known = events.offsets > UNKNOWN_CLASS / 2
    w = events.weights[:, None] * is_known
    centre = (w * events.offsets).sum(axis=0) / np.maximum(w.sum(axis=0), 1e-300)
    share = 1 - gone.variance / np.maximum(outside.variance, 1e-300)
    scaled = centre - gone.mean + np.sqrt(share.clip(0)) * (events.offsets - centre)
    return np.where(is_known, scaled, events.offsets)


def _level_error(
    state: Bayes | Sgd, events: Population, logits: Floats, variances: Floats, lost: Floats
) -> Floats:
    """How far a simulation misses the classes' true shares, as far as the lost columns are why."""
    if (shares := class_shares(state)) is None:
        return np.zeros(logits.shape[1])
    error = _shift_to(shares, events, logits, variances, bool(state.core.totals["softmax"][0]))
    return error * min(4 * lost.var(axis=0).sum() / max(logits.var(axis=0).sum(), 1e-300), 1.0)


def _widened_priors(state: Bayes | Sgd, block: Block) -> Floats:
    """A column that was idle beside a lost one may matter now."""
    if not isinstance(state, Bayes):
        return block.prior
    guesses = state.groups["guess"][state.core.columns["group"][block.inputs]]
    return np.maximum(block.prior, np.pad(guesses, (0, len(block.terms))))


def _fit(
    z: Floats, events: Population, wanted: Floats, start: Floats, prior: Floats, is_softmax: bool
) -> Floats:
    """How far each weight moves. `Objective` takes its first column for the intercept."""
    padded = np.column_stack([np.zeros(len(z)), z]) if not (z[:, :1] == 1).all() else z
    extra = padded.shape[1] - z.shape[1]
    size = events.worth if events.rows is not None else len(z)
    penalty = 1 / (size * np.pad(prior, (extra, 0), constant_values=1.0))
    outputs = wanted.shape[1] if is_softmax else None
    objective = Objective(sparse.csr_array(padded), wanted, events.weights, outputs, penalty, start)
    return minimize(objective, "newton")[extra:]


def _covariance(
    events: Population,
    block: Block,
    stays: np.ndarray,
    prior: Floats,
    wanted: Floats,
    p: Floats,
    trust: float,
) -> Floats:
    """The old covariance as the fit passes it on, and the fit's own error from sampling.

    `trust` is the share of the old weights that the fit was centred on.
    """
    w, z = events.weights * events.worth, events.z[:, stays]
    scatter = w**2 if events.rows is not None else w
    results = []
    for V, q, fitted in zip(block.covariance, wanted.T, p.T, strict=True):
        solve = inverse((z.T * (w * fitted * (1 - fitted))) @ z + np.diag(1 / prior))
        follows = (z.T * (w * q * (1 - q))) @ events.z + trust * np.eye(len(V))[stays] / prior[
            :, None
        ]
        noise = (z.T * (scatter * (q - fitted) ** 2)) @ z + np.diag((1 - trust**2) / prior)
        results.append(solve @ (follows @ V @ follows.T + noise) @ solve)
    return np.array(results).reshape(len(results), len(prior), len(prior))


def _within(covariance: Floats, prior: Floats) -> Floats:
    """Positive definite, and in no direction wider than the prior."""
    scale = np.sqrt(np.outer(prior, prior))
    values, vectors = np.linalg.eigh(covariance / scale)
    return (vectors * np.clip(abs(values), 1e-14, 1.0)[:, None]) @ vectors.mT * scale


def _logit_variances(z: Floats, covariance: Floats) -> Floats:
    return np.column_stack([((z @ V) * z).sum(axis=1).clip(0) for V in covariance])


def _expected(logits: Floats, variances: Floats | float, is_softmax: bool) -> Floats:
    """Mean probabilities under Gaussian noise. A softmax sets each class against the rest."""
    if is_softmax:
        logits = special.logit(special.softmax(logits, axis=1).clip(1e-300, 1 - 1e-15))
    p = np.zeros_like(logits)
    shares = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
    for node, share in zip(_NODES, shares, strict=True) if np.any(variances) else [(0.0, 1.0)]:
        p += share * special.expit(logits + node * np.sqrt(variances))
    return p / p.sum(axis=1, keepdims=True) if is_softmax else p


def _shift_to(
    level: Floats, events: Population, logits: Floats, variances: Floats | float, is_softmax: bool
) -> Floats:
    """What to add to each logit for these mean probabilities."""
    shift = np.zeros(len(level))
    for _ in range(_LEVEL_STEPS):
        p = _expected(logits + shift, variances, is_softmax)
        mean, slope = events.weights @ p, events.weights @ (p * (1 - p))
        step = np.clip((level - mean) / np.maximum(slope, 1e-300), -1, 1) / (1 + is_softmax)
        if abs(step).max(initial=0) < 1e-3:
            break
        shift += step
    return shift
