"""The kernels behind `fit` and the original routine."""

import numpy as np

from stream_logit.arrays import Floats, Indices, Integers
from stream_logit.models.kernels import links, rules, sampling, update
from stream_logit.models.kernels.state import Bayes, Block, Logits
from stream_logit.native import symmetric
from stream_logit.native.compiling import batch_kernel
from stream_logit.native.pins import by_address


@batch_kernel
def offset(
    state: Bayes, targets: Integers, weights: Floats, means: Floats, variances: Floats
) -> None:
    """In place: each event's weight and the means of its logits, given that it was kept."""
    logits, totals = state.scratch.logits, state.core.totals[0]
    if state.belief[0].is_weighted or totals.log_negative_rate:
        for i in range(len(targets)):
            for k in range(totals.outputs):
                logits.means[k], logits.variances[k] = means[i, k], variances[i, k]
            weights[i] = sampling.offset_logits(state, targets[i], weights[i])
            for k in range(totals.outputs):
                means[i, k] = logits.means[k]


def expectations(
    means: Floats, variances: Floats | float, is_softmax: bool
) -> tuple[Floats, Floats]:
    """The means of σ and σ′ over normal logits, with a row for each event."""
    p, slopes = np.array(means, order="C"), np.full(means.shape, variances)
    _expect(by_address(Logits(*np.zeros((len(Logits._fields), p.shape[1])))), p, slopes)
    return p / p.sum(axis=1, keepdims=True) if is_softmax else p, slopes


@batch_kernel
def _expect(logits: Logits, means: Floats, variances: Floats) -> None:
    outputs = means.shape[1]
    for i in range(len(means)):
        for k in range(outputs):
            logits.means[k], logits.variances[k] = means[i, k], variances[i, k]
        if outputs > 1:
            links.set_rests(logits, outputs)
        for k in range(outputs):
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
