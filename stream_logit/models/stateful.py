"""A learner's vocabulary, classes and arrays: kept in step, copied and saved."""

import abc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from river import base

from stream_logit.models import archive, storage
from stream_logit.models.archive import State
from stream_logit.models.binding import Pin, call, entry_point
from stream_logit.models.encoder import Encoder
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.entries import NEEDS_WEIGHTS
from stream_logit.models.kernels.state import FIRST_FIELD, Bayes, Floats, Sgd
from stream_logit.models.scores import Label
from stream_logit.models.storage import Capacity
from stream_logit.models.values import Features
from stream_logit.models.vocabulary import Vocabulary

Family = TypeVar("Family", Bayes, Sgd)

NO_SCORE = np.empty(0)


class Stateful(base.Classifier, Generic[Family]):
    name: ClassVar[str]
    """What `--model` and saved files call it."""
    _softmax: ClassVar[bool]
    _step: ClassVar[Callable[..., float]]
    """`calls.step_one`, once `_bind` has run."""
    _state: Family

    def __init__(self, *, raw: bool, fit_intercept: bool) -> None:
        self.fit_intercept = fit_intercept
        self._raw = raw
        self._encoder = Encoder(Vocabulary(), raw)
        self._targets: dict[Label, int] = {} if self._softmax else {False: 0, True: 1}
        self._capacity = self._needed()
        self._parts: Pin[calls.Parts] | None = None
        self._state = self._allocate(self._capacity)
        self._state.core.totals[["outputs", "softmax", "intercept", "raw"]] = (
            not self._softmax,
            self._softmax,
            fit_intercept,
            raw,
        )

    @abc.abstractmethod
    def _allocate(self, capacity: Capacity) -> Family: ...

    @property
    def classes(self) -> list[Label]:
        return list(self._targets)

    @property
    def n_learned(self) -> int:
        """How many events the model has learned from, which also serves as its version."""
        return int(self._state.core.totals["learned"][0])

    @property
    def vocabulary(self) -> Vocabulary:
        return self._encoder.vocabulary

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, in one step. `stream_logit.load` reads it."""
        archive.write(Path(path), {"model": self.to_state()})

    def copy(self) -> Self:
        """An independent model that knows what this one does. river's `clone` gives a blank one."""
        twin = self.clone()
        twin._become(self)
        return twin

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        if new_params and include_attributes:
            raise ValueError("what a learner knows cannot be carried over to other options")
        return self.copy() if include_attributes else super().clone(new_params)

    def _become(self, other: Self) -> None:
        arrays = storage.lasting_arrays(other._state)
        self._take_over(other.vocabulary.copy(), other.classes, arrays)

    def to_state(self) -> State:
        used = self._allocate(self._needed())
        storage.fill(used, storage.lasting_arrays(self._state))
        return {
            "learner": self.name,
            "options": self._get_params(),
            "vocabulary": self.vocabulary.to_state(),
            "classes": self.classes,
            "arrays": storage.lasting_arrays(used),
        }

    def __getstate__(self) -> State:
        return self.to_state()

    def __setstate__(self, state: State) -> None:
        type(self).__init__(self, **state["options"])
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        self._take_over(vocabulary, state["classes"], state["arrays"])

    def _take_over(
        self, vocabulary: Vocabulary, classes: list[Label], arrays: storage.Arrays
    ) -> None:
        self._encoder = Encoder(vocabulary, self._raw)
        self._targets = {label: place for place, label in enumerate(classes)}
        self._resize(self._needed().with_room(), arrays)
        core = self._state.core
        core.centred[: core.totals["centred"][0]].sort()  # A saved state may have any order.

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

    def _private_state(self) -> Family:
        """The same arrays with scratch space of their own, so that threads may score at once."""
        event = self._state.event
        return self._state._replace(event=storage.new_event(len(event.z), *event.u.shape))

    @property
    def _outputs(self) -> int:
        return len(self._targets) if self._softmax else 1

    def _needed(self) -> Capacity:
        vocabulary = self.vocabulary
        windows, groups = 1 if self._raw else 1 + vocabulary.numbers, vocabulary.field_count
        return Capacity(len(vocabulary), windows, FIRST_FIELD + groups, max(self._outputs, 1))

    def _make_room(self) -> None:
        """Bring the arrays up to date with the vocabulary and the classes."""
        while self._outputs > self._capacity.outputs or not call(
            calls.admit, self.vocabulary.lexicon, self._state.core, self._capacity.groups
        ):
            self._resize(self._needed().with_room(), storage.lasting_arrays(self._state))

    def _resize(self, capacity: Capacity, arrays: storage.Arrays) -> None:
        state = self._allocate(capacity)
        storage.fill(state, arrays)
        self._state, self._capacity, self._parts = state, capacity, None
