"""Events as the inputs that they hold."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers

INTERCEPT = 0
UNSEEN_NUMBER = -1


class Rows(NamedTuple):
    """Sparse rows: event i owns the entries from `starts[i]` up to `starts[i + 1]`.

    An input of 1 or more is an index in the learner's vocabulary. A name that the learner has not
    learned from has minus its group instead: see `Vocabulary.field_count`. Values are raw, NaN
    where missing and 1 for a category. Within a row the unseen come first, and the others ascend.
    """

    starts: NDArray[np.int64]
    inputs: Integers
    values: Floats

    @classmethod
    def blank(cls, size: int, room: int) -> Rows:
        return cls(np.zeros(size + 1, np.int64), np.empty(room, np.int32), np.empty(room))

    def trimmed(self) -> Rows:
        return Rows(self.starts, self.inputs[: self.starts[-1]], self.values[: self.starts[-1]])
