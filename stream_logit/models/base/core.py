"""A learner's options, schema and arrays, which are always whole.

Only kernels change what a learner knows, and a kernel cannot be interrupted. Python prepares: it
may add names and classes that the arrays do not have yet, and `exclusive` drops any left over.
"""

import abc
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, cast

import numpy as np
from river import base

from stream_logit.features import raw_batches
from stream_logit.features.encoder import Encoder
from stream_logit.features.frames import Events, Prepared
from stream_logit.features.lexicon import FIRST_FIELD
from stream_logit.features.packed_reader import PackedReader
from stream_logit.features.schema import Role, Schema
from stream_logit.features.values import Features
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import labels, storage
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import Bayes, Sgd
from stream_logit.models.options import check_number
from stream_logit.models.scores import Label
from stream_logit.models.storage import Capacity
from stream_logit.native.pins import Pin, call
from stream_logit.persistence.archive import State


def _not_ready(*_: Any) -> float:
    return calls.NOT_READY


def _step_if_plain(
    kind: type[LearnerCore[Any]], reader: PackedReader, lock: Any, parts: Any, x: Any, *more: Any
) -> float:
    """`_step` for raw events. One whose values are all plain changes no type."""
    with lock:
        features = raw_batches.plain_features(reader, x)
        return calls.NOT_READY if features is None else kind._step(parts, features, *more)


def exclusive[Method: Callable[..., Any]](method: Method) -> Method:
    """Keep other threads off the learner that is the first argument, single events included."""

    @functools.wraps(method)
    def locked(self: LearnerCore[Any], /, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            self._parts.arrays.is_ready[0] = False
            self._drop_unlearned()
            return method(self, *arguments, **options)

    return cast(Method, locked)


class LearnerCore[Family: (Bayes, Sgd)](base.Classifier):
    """A subclass supplies the arrays of its family, and says whether it is `multiclass`."""

    name: ClassVar[str]
    """What `--model` and saved files call it."""
    multiclass: ClassVar[bool] = False
    negative_rate: float = 1.0

    _max_terms: int = 0
    _version_offset: int = 0
    _state: Family
    _encoder: Encoder
    _capacity: Capacity
    _labels: list[Label]
    _targets: dict[Any, int]
    """The target of each label that needs no check. It may lack the latest classes."""
    _parts: Pin[calls.Parts]
    _step: Callable[..., float] = staticmethod(_not_ready)
    """`calls.step_one`, once a single event has had it compiled."""
    _schema: Schema | None
    _reader: PackedReader | None
    """Made when it is first needed. From then on it has the latest schema."""

    def __init__(self, *, raw: bool, fit_intercept: bool, schema: Schema | None) -> None:
        if not isinstance(schema, Schema | None):
            raise TypeError(f"schema must be a stream_logit.Schema or None, not {schema!r}")
        self._read_by(schema)
        check_number("negative_rate", self.negative_rate, above=0, at_most=1)
        self.fit_intercept = fit_intercept
        self._raw = raw
        state = self._allocate(Capacity(1, 0, FIRST_FIELD + 1, 1))
        state.core.scaler.header[["raw", "intercept"]] = raw, fit_intercept
        fields = ["columns", "outputs", "softmax", "log_negative_rate"]
        state.core.totals[fields] = (
            1 + self._max_terms,
            not self.multiclass,
            self.multiclass,
            np.log(self.negative_rate),
        )
        self._take_over(Vocabulary.blank(self._max_terms), [], storage.lasting_arrays(state))
        self._lock = threading.RLock()

    def __setattr__(self, name: str, value: Any) -> None:
        if "_lock" in vars(self) and not name.startswith("_") and name in self.options:
            raise AttributeError(
                f"{name} is fixed once a learner is made; "
                f"clone({{{name!r}: {value!r}}}) gives a blank one that has it"
            )
        super().__setattr__(name, value)

    @abc.abstractmethod
    def _allocate(self, capacity: Capacity) -> Family: ...

    @property
    def lock(self) -> contextlib.AbstractContextManager[Any]:
        """No batch is being learned while it is held, so the vocabulary stands still."""
        return self._lock

    # The schema.

    @property
    def schema(self) -> Schema | None:
        """How raw events are read, with the types that their fields have shown so far."""
        with self._lock:
            return self._reader.schema if self._reader else self._schema

    @exclusive
    def use_schema(self, schema: Schema) -> None:
        """Read events by this schema from now on. A number that it makes text loses its weight."""
        if schema is (before := self.schema):
            return
        if before is None and self.n_learned:
            schema = raw_batches.fitted_to(schema, self.vocabulary)
        if schema != before:
            numbers = np.flatnonzero(self.vocabulary.is_numeric(slice(len(self.vocabulary))))
            roles = map(schema.roles.of, self.vocabulary.names(numbers))
            is_text = [role in (Role.CATEGORICAL, Role.TEXT) for role in roles]
            self._state.core.mean[:, numbers[np.array(is_text, bool)]] = 0.0
        self._read_by(schema)

    def _read_by(self, schema: Schema | None) -> None:
        self._schema, self._reader = schema, None
        vars(self).pop("_step", None)
        if schema:
            self._step = _not_ready

    def prepare(self, X: Events, *, learn: bool = False) -> Prepared:
        """A batch as the schema reads it. Any method for batches takes that in its place."""
        if isinstance(X, Prepared):
            return X
        with self._lock:
            reader = self._schema_reader()
            return raw_batches.prepare(reader, X, learn=learn) if reader else Prepared(X)

    def _schema_reader(self) -> PackedReader | None:
        if self._schema and not self._reader:
            self._reader = PackedReader.expecting_fields(self._schema)
            self._step = functools.partial(_step_if_plain, type(self), self._reader, self._lock)
        return self._reader

    def _features(self, x: Features, *, learn: bool = False) -> Features:
        if isinstance(x, Prepared):
            return x.events[0]
        reader = self._schema_reader()
        return raw_batches.prepare_one(reader, x, learn=learn) if reader else x

    @contextlib.contextmanager
    def _keeping_types_on_success(self) -> Iterator[None]:
        before = self.schema
        try:
            yield
        except BaseException:
            self._read_by(before)
            raise

    # What it has learned.

    @property
    def classes(self) -> list[Label]:
        return self._labels[: self._outputs if self.multiclass else None]

    @property
    def n_learned(self) -> int:
        """How many events the model has learned from."""
        return int(self._state.core.totals["learned"][0])

    @property
    def version(self) -> int:
        """It rises with each learned event, and also with an amendment or a rollback."""
        return self.n_learned + self._version_offset

    def set_version(self, version: int) -> None:
        self._version_offset = version - self.n_learned

    @property
    def n_features(self) -> int:
        """How many numbers and categories have a weight."""
        return len(self.vocabulary) - 1 - self._max_terms

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self._get_params().items() if name != "schema"}

    @property
    def vocabulary(self) -> Vocabulary:
        return self._encoder.vocabulary

    @property
    def _multiclass(self) -> bool:
        """What river calls it."""
        return self.multiclass

    @property
    def _outputs(self) -> int:
        return int(self._state.core.totals["outputs"][0])

    # Keeping the arrays in step with the names and classes.

    def _needed(
        self, vocabulary: Vocabulary, classes: list[Label], terms: int, extra: int = 0
    ) -> Capacity:
        return Capacity(
            len(vocabulary) - self._max_terms + extra,
            (0 if self._raw else vocabulary.numbers) + extra,
            FIRST_FIELD + vocabulary.field_count + extra,
            max(len(classes), 1) if self.multiclass else 1,
            terms,
        )

    def _take_over(
        self, vocabulary: Vocabulary, classes: list[Label], arrays: storage.Arrays
    ) -> None:
        encoder = Encoder(vocabulary, self._raw)
        needed = self._needed(vocabulary, classes, storage.terms(arrays))
        classes = list(classes) if self.multiclass else [False, True]
        targets = labels.places(classes) if self.multiclass else labels.BINARY_TARGETS
        known = {"_encoder": encoder, "_labels": classes, "_targets": targets}
        vars(self).update(known | self._resized(needed, arrays, encoder))

    def _make_room(self, new_inputs: int = 0) -> None:
        encoder, parts = self._encoder, self._parts.arrays
        needed = self._needed(encoder.vocabulary, self._labels, 0, new_inputs)
        if not self._capacity.holds(needed):
            larger = Capacity(*map(max, needed, self._capacity, strict=True))
            self._replace_arrays(storage.lasting_arrays(self._state), larger)
        elif parts.reader is not encoder.reader or parts.lexicon is not encoder.vocabulary.lexicon:
            self._parts = _pinned(self._state, self._capacity, encoder)

    def _replace_arrays(self, arrays: storage.Arrays, capacity: Capacity) -> None:
        vars(self).update(self._resized(capacity, arrays, self._encoder))

    def _resized(self, needed: Capacity, arrays: storage.Arrays, encoder: Encoder) -> State:
        """New attributes, to be set in one step."""
        capacity = needed.with_room()
        state = self._allocate(capacity)
        storage.fill(state, arrays)
        return {"_state": state, "_capacity": capacity, "_parts": _pinned(state, capacity, encoder)}

    def _add_columns(self) -> None:
        """Give the new names their columns, for code that then fills them itself."""
        self._make_room()
        call(calls.add_columns, self._parts)

    def _drop_unlearned(self) -> None:
        self.vocabulary.truncate(self._state.core.totals["columns"][0])
        if self.multiclass:
            self._labels = self.classes


def _pinned(state: Bayes | Sgd, capacity: Capacity, encoder: Encoder) -> Pin[calls.Parts]:
    pins = encoder.reader, encoder.vocabulary.lexicon
    return Pin(calls.Parts(state, capacity.groups, *pins, np.zeros(1, np.bool_)))
