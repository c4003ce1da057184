"""Streams in which some classes were thinned out.

Weights that depend on the class only move the intercept. Learning them as they are would treat one
kept negative as a hundred events of the same user. So each class's typical weight is divided out,
and the logits are offset as if the class had been kept at that rate, as for `negative_rate`.
"""

import math

import numpy as np

from stream_logit.models.kernels import links
from stream_logit.models.kernels.state import Bayes
from stream_logit.native.compiling import shared_subroutine, subroutine

HEAVIEST = 30.0
"""In the dispersion, no event counts for more times its class's typical weight."""


@subroutine
def uniform(number: int) -> float:
    """A hash, so that a sample of the events depends on nothing but the stream."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(bits >> np.uint64(11)) / 2.0**53


@subroutine
def correct(state: Bayes, target: int, weight: float) -> float:
    """Offset the event's logits to those of the kept events, and return its weight among them."""
    is_weighted, kept_weight = state.belief[0].is_weighted, weight
    if is_weighted or state.core.totals[0].log_negative_rate:
        kept_weight = offset_logits(state, target, weight)
    seen, relative = state.classes[target], 1.0
    seen.events += 1
    if (is_weighted or weight != 1) and not state.core.scaler.header[0].raw:
        seen.log_weights += math.log(weight)
        relative = min(weight * math.exp(-seen.log_weights / seen.events), HEAVIEST)
        state.belief[0].is_weighted = True
    seen.weights, seen.squares = seen.weights + relative, seen.squares + relative * relative
    return kept_weight


@shared_subroutine
def dispersion(state: Bayes) -> float:
    """How many times more a gradient varies than the curvature says, because of heavy events."""
    weights = squares = 0.0
    for seen in state.classes:
        weights, squares = weights + seen.weights, squares + seen.squares
    return max(math.exp(_lightest(state)) * squares / weights, 1.0) if weights else 1.0


@subroutine
def _lightest(state: Bayes) -> float:
    """The log of the smallest typical weight of a class."""
    lightest = math.inf
    for seen in state.classes[: max(state.core.totals[0].outputs, 2)]:
        lightest = min(lightest, seen.log_weights / seen.events) if seen.events else lightest
    return lightest


@shared_subroutine
def offset_logits(state: Bayes, target: int, weight: float) -> float:
    """Events with a high logit are likelier to be kept, which moves its mean by c·(p̃ − p) more."""
    logits, totals = state.scratch.logits, state.core.totals[0]
    lightest = _lightest(state)
    if totals.softmax:
        links.expected_softmax(logits, totals.outputs)
        kept = 0.0
        for k in range(totals.outputs):
            kept += logits.probabilities[k] * math.exp(_log_rate(state, k, lightest))
        for k in range(totals.outputs):
            offset, p = _log_rate(state, k, lightest), logits.probabilities[k]
            logits.means[k] += offset + logits.variances[k] * p * (math.exp(offset) / kept - 1)
    else:
        offset = _log_rate(state, 1, lightest) - _log_rate(state, 0, lightest)
        offset -= totals.log_negative_rate
        p = links.expected_sigmoid(logits.means[0], logits.variances[0])[0]
        kept_p = p / (p + (1 - p) * math.exp(-offset))
        logits.means[0] += offset + logits.variances[0] * (kept_p - p)
    return weight * math.exp(_log_rate(state, target, lightest))


@subroutine
def _log_rate(state: Bayes, k: int, lightest: float) -> float:
    """From the geometric mean of the class's weights, which one huge weight hardly moves."""
    seen = state.classes[k]
    return lightest - seen.log_weights / seen.events if seen.events else 0.0
