"""One event through a learner, in a single call of a kernel unless something is in its way."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from stream_logit.models.binding import Pin, entry_point
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.entries import NEEDS_WEIGHTS
from stream_logit.models.kernels.state import Floats
from stream_logit.models.stateful import Family, Stateful
from stream_logit.models.values import Features

NO_SCORE = np.empty(0)


class Stepping(Stateful[Family]):
    _step: ClassVar[Callable[..., float]]
    """`calls.step_one`, once `_bind` has run. On an instance, river would count Numba's memory."""

    def _bind(self) -> Pin[calls.Parts]:
        """Left until the first single event, as a learner of batches never needs it compiled."""
        pins = self._encoder.reader, self.vocabulary.lexicon
        parts = Pin(calls.Parts(self._state, self._capacity.groups, *pins))
        type(self)._step = entry_point(calls.step_one, parts, 0, 0, 1.0, NO_SCORE)
        self._parts = parts
        return parts

    def _step_one(self, x: Features, target: int, weight: float, out: Floats) -> None:
        parts = self._parts or self._bind()
        if (problem := self._step(parts, id(x), target, weight, out)) < 0:
            self._retry(problem, x, target, weight, out)

    def _retry(self, result: float, x: Features, target: int, weight: float, out: Floats) -> float:
        """Clear each problem that stops an event, and return its first probability."""
        while result < 0:
            x = self._encoder.overcome(int(result), x)
            self._make_room()
            source = calls.ALREADY_READ if result == NEEDS_WEIGHTS and target >= 0 else id(x)
            parts = self._parts or self._bind()
            result = self._step(parts, source, target, weight, out)
        return result
