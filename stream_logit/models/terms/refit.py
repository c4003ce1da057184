"""The posterior with more terms.

Old evidence is about the old columns. With F ≈ AᵀZ, weights θ and β act on those as θ + Aβ does,
so it holds for that sum. The window's share of it is taken out, and the window is learned afresh.
"""

import numpy as np

from stream_logit.arrays import Floats, diagonals, times
from stream_logit.models.kernels.priors import TERM_PRIOR
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.definitions import Term
from stream_logit.models.terms.linearisation import Linearisation, inverse
from stream_logit.models.terms.sample import Sample, grams

_STEPS = 4
_SETTLED = 0.5  # Twice the nats that a step may still gain.


def bordered(block: Block, A: Floats, kept: Floats) -> tuple[Floats, Floats, Floats]:
    """The priors with a share of the old evidence: precision, gradient at (μ, 0), and priors."""
    identity, added = np.broadcast_to(np.eye(len(block.prior)), block.covariance.shape), A.shape[2]
    M = np.concatenate([identity, A], axis=2)
    evidence = inverse(block.covariance) - np.diag(1 / block.prior)
    prior, pull = np.append(block.prior, [TERM_PRIOR] * added), block.mean / block.prior
    precision = M.mT @ evidence @ M * kept[:, None, None] + np.diag(1 / prior)
    gradient = times(M.mT, pull) * kept[:, None] - np.pad(pull, [(0, 0), (0, added)])
    return precision, gradient, prior


def refit(
    at: Linearisation, terms: list[Term], F: Floats, A: Floats, cross: Floats, gram: Floats
) -> Block:
    """A and `cross` are from `at.regress(F)`, and `gram` is Σ h·f fᵀ."""
    block, X = at.block, np.concatenate([at.Z, F])
    # How many weights' worth all the evidence has settled, and the window's share of that.
    settled = (1 - diagonals(block.covariance) / block.prior).sum(axis=1)
    share = (block.covariance * at.H).sum(axis=(1, 2)) / np.maximum(settled, 1e-9)
    precision, gradient, prior = bordered(block, A, 1 - share.clip(0, 1))
    curvature = np.block([[at.H, cross], [cross.mT, gram]])
    move, h = _maximise(at, X, precision, gradient, inverse(precision + curvature))
    mean = np.pad(block.mean, [(0, 0), (0, len(terms))]) + move
    covariance = inverse(precision + grams(X, X, h))
    return block.extended(terms, F, prior, mean, covariance)


def _maximise(
    at: Linearisation, X: Floats, precision: Floats, pull: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    """A few conjugate gradient steps on the window's log-likelihood plus that quadratic."""
    move = direction = last = np.zeros_like(pull)
    logits, r, h, last_gain = at.logits, at.r, at.h, np.inf
    for _ in range(_STEPS):
        quadratic = pull - times(precision, move)
        gradient = r @ X.T + quadratic
        newton = times(covariance, gradient)
        if (gain := float(np.vdot(gradient, newton))) < _SETTLED:
            break
        direction = newton + max(np.vdot(newton, gradient - last) / last_gain, 0.0) * direction
        last, last_gain = gradient, gain
        along, stiffness = direction @ X, np.vdot(direction, times(precision, direction))
        slope = np.vdot(gradient, direction)
        length = slope / (_curvature(at.sample, r, h, along) + stiffness)
        for _ in range(8):  # Go back while the slope shows that the step is far past the top.
            r, h = at.sample.errors(logits + length * along)
            left = (np.vdot(r, along) + np.vdot(quadratic, direction) - length * stiffness) / slope
            if left > -0.5:
                break
            length *= max(1 / (1 - left), 0.3)
        move, logits = move + length * direction, logits + length * along
    return move, h


def _curvature(sample: Sample, r: Floats, h: Floats, along: Floats) -> float:
    if not sample.is_softmax:
        return float(np.vdot(h * along, along))
    p = sample.labels - r / sample.weights
    return float(np.vdot(sample.weights * p, (along - (p * along).sum(axis=0)) ** 2))
