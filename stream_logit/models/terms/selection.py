"""Which terms earn their place, by the log of the Bayes factor against a weight of zero."""

import math
from itertools import pairwise

import numpy as np

from stream_logit.arrays import Floats, diagonals
from stream_logit.models.kernels.priors import TERM_PRIOR
from stream_logit.models.terms.block import Block

# In nats. The first term must stand out among thousands of candidates. Each one that has makes it
# likelier that the next is real.
_FIRST_BAR, _BAR_FALL, _LAST_BAR = 8.0, 4.0, 1.0
_PER_FACTOR = 1.0  # More for three factors, and less for one.
_MOST_ADDED = 12
_CLASS_SHARE = 0.5  # The chance that a term matters to any one of many classes.

_STRETCHES = 16
_FEWEST_STRETCHES = 5
_CHANCE_DEPENDENCE = 1.3


def noise(G: Floats, r: Floats, h: Floats) -> tuple[float, Floats]:
    """How many times too large a z² is by chance: on this stream, and for each candidate in G.

    Where patterns come and go, scores differ between stretches of the window by more than their
    single events explain. That ratio counts squared, as such a pattern also misleads afterwards.
    """
    moments = np.stack([h.sum(axis=0), (r * r).sum(axis=0)], axis=1)
    so_far = moments[:, 0].cumsum()  # The stretches hold equal information.
    ends = np.searchsorted(so_far, np.linspace(0, so_far[-1], _STRETCHES + 1), "right").tolist()
    stretches = [slice(start, stop) for start, stop in pairwise(ends)]
    scores = np.array([G[:, at] @ r[:, at].T for at in stretches])
    sums = np.array([G[:, at] ** 2 @ moments[at] for at in stretches]) + 1e-300
    information, squares = sums.sum(axis=0).T
    shares = sums[..., :1] / information[:, None]
    between = ((scores - shares * scores.sum(axis=0)) ** 2).sum(axis=(0, 2))
    dependence = max(float(np.median(between / squares)) / _CHANCE_DEPENDENCE, 1.0) ** 2
    # A few surprising or heavy events make a score vary more than its information says.
    each = dependence * np.maximum(squares / information, 1.0)
    is_episode = (shares * shares).sum(axis=(0, 2)) > 1 / _FEWEST_STRETCHES
    return dependence, np.where(is_episode, math.inf, each)


def pick(
    scores: Floats, information: Floats, noise: Floats, factors: Floats, held: int, penalty: float
) -> list[int]:
    """Greedily, each candidate given those before it."""
    picked: list[int] = []
    precision = information + np.eye(len(noise)) / TERM_PRIOR
    while len(picked) < min(_MOST_ADDED, len(noise)):
        own = np.maximum(diagonals(precision), 1 / TERM_PRIOR)
        gains = _log_bayes_factors(scores * scores / own / noise, own * TERM_PRIOR)
        gains -= _PER_FACTOR * (factors - 2)
        gains[picked] = -math.inf
        best = int(gains.argmax())
        if gains[best] < _bar(held + len(picked), penalty):
            break
        picked.append(best)
        slopes = precision[:, :, best] / own[:, best, None]
        scores = scores - slopes * scores[:, best, None]
        precision = precision - slopes[:, :, None] * precision[:, None, best]
    return picked


def _bar(held: int, penalty: float) -> float:
    return max(_FIRST_BAR - _BAR_FALL * math.log1p(held), _LAST_BAR + penalty)


def prune(block: Block, noise: float, most: int) -> Block:
    """Drop the weakest term, for as long as it is weak or there are too many."""
    while block.terms:
        terms = slice(len(block.inputs), None)
        variances = diagonals(block.covariance)[:, terms]
        gains = _log_bayes_factors(
            block.mean[:, terms] ** 2 / variances / noise, block.prior[terms] / variances
        )
        if gains.min() >= 0 and len(block.terms) <= most:
            break
        block = block.without(block.terms[gains.argmin()])
    return block


def _log_bayes_factors(z_squared: Floats, narrowing: Floats) -> Floats:
    by_output = (z_squared - np.log(narrowing)) / 2
    if (outputs := len(by_output)) == 1:
        return by_output[0]
    by_output = np.logaddexp(by_output + math.log(_CLASS_SHARE), math.log1p(-_CLASS_SHARE))
    return by_output.sum(axis=0) * (outputs - 1) / outputs  # The classes' scores add up to zero.
