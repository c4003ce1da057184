"""Copies of a learner, and its saved state."""

import os
from pathlib import Path
from typing import Any, Self

from stream_logit.features import raw_batches
from stream_logit.features.schema import Schema
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import storage
from stream_logit.models.base.core import LearnerCore, exclusive
from stream_logit.models.kernels.state import Bayes, Sgd
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned


class Copying[Family: (Bayes, Sgd)](LearnerCore[Family]):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, in one step. `stream_logit.load` reads it."""
        archive.write(Path(path), {"model": self.to_state()})

    @exclusive
    def copy(self) -> Self:
        """An independent model that knows what this one does. river's `clone` gives a blank one."""
        twin = self.clone()
        twin.assign(self)
        return twin

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        if new_params and include_attributes:
            raise ValueError("what a learner knows cannot be carried over to other options")
        return self.copy() if include_attributes else super().clone(new_params)

    @exclusive
    def assign(self, other: Self) -> None:
        """Know what a learner with the same options does, and nothing else."""
        if type(other) is not type(self) or other.options | {"seed": 0} != self.options | {
            "seed": 0
        }:
            raise ValueError(f"{other!r} has other options than {self!r}")
        arrays = storage.lasting_arrays(other._state)
        self._take_over(other.vocabulary.copy(), other.classes, arrays)
        self._read_by(other.schema)
        self.set_version(other.version)

    @exclusive
    def name_classes_by_text(self) -> None:
        if self.multiclass:
            self._labels, self._targets = [*map(str, self._labels)], {}

    @exclusive
    def to_state(self) -> State:
        arrays = storage.lasting_arrays(self._state)
        used = self._allocate(self._needed(self.vocabulary, self._labels, storage.terms(arrays)))
        storage.fill(used, arrays)
        state = {
            "learner": self.name,
            "options": self.options,
            "vocabulary": self.vocabulary.to_state(),
            "classes": self.classes,
            "schema": self.schema and self.schema.to_state(),
            "arrays": storage.lasting_arrays(used),
            "version_offset": self._version_offset,
        }
        return versioned("model", state)

    def __getstate__(self) -> State:
        return self.to_state()

    def __setstate__(self, state: State) -> None:
        self._restore(migrated("model", state))

    def _restore(self, state: State) -> None:
        type(self).__init__(self, **state["options"])
        self._take_over(
            Vocabulary.from_state(state["vocabulary"]), state["classes"], state["arrays"]
        )
        self._version_offset = state["version_offset"]
        if saved := state.get("schema"):
            schema = Schema.from_state(saved)
            is_fitted = saved["verbatim"] is not None
            self._read_by(schema if is_fitted else raw_batches.fitted_to(schema, self.vocabulary))
