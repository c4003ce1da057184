"""Categories' weights against the mean of their field.

Where nearly every event has a category of a field, all of them trade off against the intercept.
Each weight then stays uncertain, however well the differences between them are known.
"""

from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import weights
from stream_logit.models.kernels.state import Bayes, Sgd

_NEARLY_ALL = 0.9


class Contrasts(NamedTuple):
    applies: Mask
    """Whether each column is a category of such a field. The others have no row below."""
    mean: Floats
    std: Floats | None


def contrasts(state: Bayes | Sgd, vocabulary: Vocabulary, columns: Integers) -> Contrasts:
    """The mean is over the learned events, so common categories count for more."""
    fields = vocabulary.field_numbers(slice(len(vocabulary))).astype(np.intp)
    counts = state.core.columns["count"][: len(fields)].astype(float)
    totals = np.bincount(fields, counts)
    is_centred = totals >= max(_NEARLY_ALL * state.core.totals["learned"][0], 1)
    is_centred &= np.bincount(fields) > 1
    is_centred[0] = False
    applies = is_centred[fields[columns]]
    peers = np.flatnonzero(is_centred[fields]).astype(np.int32)
    fields, at = fields[peers], np.searchsorted(peers, columns[applies])
    shares = counts[peers] / totals[fields]

    def field_means(table: Floats) -> Floats:
        sums = [np.bincount(fields, shares * column)[fields[at]] for column in table.T]
        return np.array(sums, float).reshape(table.shape[1], len(at)).T

    means = weights.means(state, peers)
    if isinstance(state, Sgd):
        return Contrasts(applies, means[at] - field_means(means), None)
    # With s the shares, Var(w − sᵀw) = V − 2·Vs + sᵀVs.
    variances = weights.variances(state, peers)
    Vs, inside = variances * shares[:, None], state.core.columns["slot"][peers] >= 0
    same_field = fields[inside, None] == fields[inside]
    block = weights.covariances(state, peers[None, inside])[:, 0]
    Vs[inside] = ((block * same_field) @ shares[inside]).T
    std = np.sqrt((variances[at] - 2 * Vs[at] + field_means(Vs)).clip(0))
    return Contrasts(applies, means[at] - field_means(means), std)
