"""The KL divergence between two posteriors of one model."""

import math

import numpy as np

from stream_logit.models.posterior import Posterior


def kl_divergence(now: Posterior, before: Posterior) -> float:
    """KL(now ‖ before) over the weights that both hold, or NaN if rounding defeats it.

    With before = N(m, LLᵀ) and now = N(μ, CCᵀ) in d dimensions, it is

        ½(‖L⁻¹C‖² + ‖L⁻¹(μ − m)‖² − d) − log det L⁻¹C

    It is the same in any units, so it is taken in the standard units of `now`: in raw ones a
    feature such as a Unix time makes the covariance singular to rounding.
    """
    places = {name: i for i, name in enumerate(before.names)}
    ours = [i for i, name in enumerate(now.names) if name in places]
    theirs = [places[now.names[i]] for i in ours]

    ratio = before.scale[theirs] / now.scale[ours]
    restate = np.diag(ratio)
    restate[:1] += before.shift[theirs] - now.shift[ours] * ratio
    try:
        root = np.linalg.cholesky(now.standard_covariance[np.ix_(ours, ours)])
        old_root = np.linalg.cholesky(before.standard_covariance[np.ix_(theirs, theirs)])
        gap = now.standard_mean[ours] - restate @ before.standard_mean[theirs]
        whitened = np.linalg.solve(restate @ old_root, np.column_stack([root, gap]))
    except np.linalg.LinAlgError:
        return math.nan
    logdet = np.log(np.diag(root) / np.diag(old_root) / ratio).sum()
    return max(float((np.square(whitened).sum() - len(ours)) / 2 - logdet), 0.0)
