"""Arrays that grow with the vocabulary and the classes."""

import numpy as np
from numpy.typing import NDArray

from stream_logit.models.learner import Learner

WATCHED_CLASSES = 32
"""Weight drift and AUC cover the classes that appeared first, up to this many."""


def watched_outputs(model: Learner) -> int:
    return min(len(model.classes), WATCHED_CLASSES) if model.multiclass else 1


def grown(table: NDArray, *shape: int) -> NDArray:
    """The table itself if it is at least this large, or else a copy padded with zeros."""
    if all(have >= need for have, need in zip(table.shape, shape, strict=True)):
        return table
    larger = np.zeros(np.maximum(table.shape, shape), table.dtype)
    larger[tuple(map(slice, table.shape))] = table
    return larger


def room_for(count: int) -> int:
    """The next power of two, so that a table is seldom copied."""
    return 1 << count.bit_length()
