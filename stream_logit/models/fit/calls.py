"""The kernels behind `fit` and the original routine."""

import numpy as np

from stream_logit.arrays import Floats, Indices, Integers
from stream_logit.models.kernels import links, rules, sampling, update
from stream_logit.models.kernels.state import Bayes, Block
from stream_logit.native import symmetric
from stream_logit.native.compiling import batch_kernel


@batch_kernel
def expect(
    state: Bayes, targets: Integers, weights: Floats, means: Floats, variances: Floats
) -> None:
    """In place: each kept event's weight, and the means of σ and σ′ for each of its logits."""
    logits, totals = state.scratch.logits, state.core.totals[0]
    for i in range(len(targets)):
        for k in range(totals.outputs):
            logits.means[k], logits.variances[k] = means[i, k], variances[i, k]
        if state.belief[0].is_weighted or totals.log_negative_rate:
            weights[i] = sampling.offset_logits(state, targets[i], weights[i])
        if totals.outputs > 1:
            links.set_rests(logits, totals.outputs)
        for k in range(totals.outputs):
            p, slope, _ = links.expected_sigmoid(*links.against_rest(logits, k))
            means[i, k], variances[i, k] = links.bounded(p), slope


@batch_kernel
def drugowitsch(
    rows: Floats,
    labels: np.ndarray,
    past: float,
    mean: Floats,
    members: Indices,
    covariance: Floats,
    curvatures: Floats,
    block: Block,
) -> None:
    """The learners' update under the original routine's stopping rule, from `past` = logdet V."""
    for i in range(len(rows)):
        z, u = rows[i], block.u[0]
        m, c = symmetric.inner(z, mean), update.project(covariance, z, u, block)
        g, h = rules.jaakkola(m, c, labels[i], 1.0, past)
        update.keep_definite(covariance, z, c / (1 + h * c))
        update.sherman_morrison(mean, members, covariance, u, g, update.shrink(h, c), block)
        past += rules.evidence_gain(m, c, labels[i] - 0.5, h)
        curvatures[i] = h
