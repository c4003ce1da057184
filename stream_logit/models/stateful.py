"""A learner's vocabulary, classes and arrays: kept in step, copied and saved."""

import abc
import os
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from river import base

from stream_logit.models import storage
from stream_logit.models.binding import Pin, call
from stream_logit.models.encoder import Encoder
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import FIRST_FIELD, Bayes, Sgd
from stream_logit.models.scores import Label
from stream_logit.models.storage import Capacity
from stream_logit.models.vocabulary import Vocabulary
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned

Family = TypeVar("Family", Bayes, Sgd)


class Stateful(base.Classifier, Generic[Family]):
    name: ClassVar[str]
    """What `--model` and saved files call it."""
    _softmax: ClassVar[bool]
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
        state = {
            "learner": self.name,
            "options": self._get_params(),
            "vocabulary": self.vocabulary.to_state(),
            "classes": self.classes,
            "arrays": storage.lasting_arrays(used),
        }
        return versioned("model", state)

    def __getstate__(self) -> State:
        return self.to_state()

    def __setstate__(self, state: State) -> None:
        self._restore(migrated("model", state))

    def _restore(self, state: State) -> None:
        type(self).__init__(self, **state["options"])
        vocabulary = Vocabulary.from_state(state["vocabulary"])
        self._take_over(vocabulary, state["classes"], state["arrays"])
        core = self._state.core
        core.centred[: core.totals["centred"][0]].sort()  # A saved state may have any order.

    def _take_over(
        self, vocabulary: Vocabulary, classes: list[Label], arrays: storage.Arrays
    ) -> None:
        self._encoder = Encoder(vocabulary, self._raw)
        self._targets = {label: place for place, label in enumerate(classes)}
        self._resize(self._needed().with_room(), arrays)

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
