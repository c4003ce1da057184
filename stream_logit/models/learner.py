"""What the four learners share: events in, scores out, and a state that is always whole.

Only kernels change what a learner knows, and a kernel cannot be interrupted. Python prepares: it
may add names and classes that the arrays do not have yet, and `exclusive` drops any left over.
"""

import abc
import collections
import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from river import base

from stream_logit.arrays import Floats, Integers
from stream_logit.features import frames, raw_batches
from stream_logit.features.batches import concatenate
from stream_logit.features.design import DesignMatrix, design_matrix
from stream_logit.features.encoder import Encoder
from stream_logit.features.entries import NEEDS_ROOM
from stream_logit.features.frames import Events, Prepared
from stream_logit.features.lexicon import FIRST_FIELD
from stream_logit.features.names import Name
from stream_logit.features.packed_reader import PackedReader
from stream_logit.features.schema import Role, Schema
from stream_logit.features.values import Features
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import labelling, labels, storage, weights
from stream_logit.models.contrasts import Contrasts, contrasts
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import LOGITS, UNLABELLED, Bayes, Sgd
from stream_logit.models.labelling import LabelledRows
from stream_logit.models.labels import Targets, check_weight
from stream_logit.models.options import check_number
from stream_logit.models.scores import Label, Scores, WeightTable
from stream_logit.models.storage import Capacity
from stream_logit.native.pins import Pin, call, entry_point
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned

Family = TypeVar("Family", Bayes, Sgd)
Method = TypeVar("Method", bound=Callable[..., Any])

BASELINE_NAME = "(baseline)"

_NO_SCORE = np.empty(0)
_SPARE_SCORE = np.empty(3)  # Written by every binary learner, and read by none.


def _not_ready(*_: Any) -> float:
    return calls.NOT_READY


def _step_if_plain(
    kind: "type[Learner[Any]]", reader: PackedReader, lock: Any, parts: Any, x: Any, *more: Any
) -> float:
    """`_step` for raw events. One whose values are all plain changes no type."""
    with lock:
        features = raw_batches.plain_features(reader, x)
        return calls.NOT_READY if features is None else kind._step(parts, features, *more)


def exclusive(method: Method) -> Method:
    """Keep other threads off the learner that is the first argument, single events included."""

    @functools.wraps(method)
    def locked(self: "Learner[Any]", /, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            self._parts.arrays.is_ready[0] = False
            self._drop_unlearned()
            return method(self, *arguments, **options)

    return cast(Method, locked)


class Learner(base.Classifier, Generic[Family]):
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

    # Single events. These are the hottest lines of the library.

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn from an event. One that is refused leaves the model as it was."""
        try:
            target = self._targets[y]
        except (KeyError, TypeError):
            return self._learn_checked(x, y, w)
        if w != 1.0 and not check_weight(w):
            return self._learn_checked(x, y, w)
        if outcome := self._step(self._parts, x, target, w, _NO_SCORE):
            return self._learn_checked(x, y, w) if outcome < 0 else self._search_if_due()
        return None

    def predict_proba_one(self, x: Features) -> dict[Any, float]:  # type: ignore[override]
        """The probability of each class. A softmax has none before its first label."""
        if self.multiclass:
            probabilities = self._score_one(x, UNLABELLED).tolist()
            return dict(zip(self._labels, probabilities, strict=False))
        p = self._step(self._parts, x, UNLABELLED, 0.0, _SPARE_SCORE)
        if p < 0:
            p = float(self._score_checked(x, UNLABELLED)[0])
        return {False: 1 - p, True: p}

    def _score_one(self, x: Features, target: int) -> Floats:
        """What a kernel gives for `UNLABELLED` or `LOGITS`."""
        out = self._blank_score(target)
        outputs = self._step(self._parts, x, target, 0.0, out)
        is_whole = outputs == len(self._labels) if self.multiclass else outputs >= 0
        return out if is_whole else self._score_checked(x, target)

    def _blank_score(self, target: int) -> Floats:
        return np.empty(
            len(self._labels) * (2 if target == LOGITS else 1) if self.multiclass else 3
        )

    @exclusive
    def _learn_checked(self, x: Features, y: Any, w: float) -> None:
        places = labels.places(self._labels)
        target = labels.class_target(y, places) if self.multiclass else labels.binary_target(y)
        with self._keeping_types_on_success():
            x = self._features(x, learn=True)
            if w != 1.0 and not check_weight(w):
                self._encoder.row(x)
                return
            self._labels = list(places)
            self._step_checked(x, target, w, _NO_SCORE)
        if self.multiclass:
            self._targets = places
        self._search_if_due()

    @exclusive
    def _score_checked(self, x: Features, target: int) -> Floats:
        out = self._blank_score(target)
        self._step_checked(self._features(x), target, 0.0, out)
        return out

    def _step_checked(self, x: Features, target: int, weight: float, out: Floats) -> None:
        """Clear each problem that stops an event. Single events then take the quick way again."""
        step, new_inputs = entry_point(calls.step_one, self._parts, {}, 0, 1.0, out), 0
        type(self)._step = step
        while True:
            self._make_room(new_inputs)
            self._parts.arrays.is_ready[0] = True
            problem = int(step(self._parts, x, target, weight, out))
            if problem >= 0:
                return
            self._parts.arrays.is_ready[0] = False
            new_inputs = self._encoder.n_unknown if problem == NEEDS_ROOM else new_inputs
            x = self._encoder.resolve(problem, x)

    def target(self, y: Any) -> int:
        """The place in `classes` of a label that has been learned."""
        return self._targets[y] if y in self._targets else self._labels.index(y)

    def last_row(self) -> tuple[bytes, bytes]:
        """The inputs and values of the event that `learn_one` has just taken."""
        return self._encoder.last_row()

    # Batches.

    @exclusive
    def learn_many(self, X: Events, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn. It learns all of them or none."""
        batch = self._encode(X, labels.required(y), w, strict=True)
        self._run(batch, np.empty((len(batch.targets), 0)))

    def predict_proba_many(self, X: Events) -> Any:
        """A column for each of `classes`, in a frame of X's library or else in an array."""
        return frames.probabilities_like(X, *self._probabilities_many(X))

    def predict_many(self, X: Events) -> Any:
        probabilities, classes = self._probabilities_many(X)
        if not classes:
            return frames.labels_like(X, [None] * len(probabilities))
        return frames.labels_like(X, [classes[k] for k in probabilities.argmax(axis=1).tolist()])

    @exclusive
    def score_and_learn(
        self, events: Events, labels: Any = None, weights: Any = None, *, strict: bool = False
    ) -> Scores:
        """Score each event and then learn from it, unless its label is None or NaN.

        An event that is refused is reported in the result, and the others still count. With
        `strict` it raises instead, as in `learn_many`.
        """
        batch = self._encode(events, labels, weights, strict)
        is_learned = batch.targets != UNLABELLED
        versions = np.cumsum(is_learned) - is_learned + self.version
        probabilities, logits = self._score(batch)
        counts = self.stream_weights(batch.targets, batch.weights)
        rows = concatenate(batch.chunks)
        return Scores(
            self.classes,
            probabilities,
            logits,
            versions,
            batch.targets,
            counts,
            rows,
            batch.rejected,
        )

    def stream_weights(self, targets: Targets, weights: Floats) -> Floats:
        """How many events of the whole stream each stands for, given `negative_rate`."""
        if self.negative_rate == 1:
            return weights
        return np.where(targets == 0, weights / self.negative_rate, weights)

    @exclusive
    def _probabilities_many(self, X: Events) -> tuple[Floats, list[Label]]:
        return self._score(self._encode_unlabelled(X))[0], self.classes

    def _encode_unlabelled(self, X: Events) -> LabelledRows:
        prepared = self.prepare(X)
        events = frames.read_batch(prepared, self.vocabulary)
        batch = self._encode(prepared._replace(events=events), None, None, strict=True)
        if batch.chunks and batch.chunks[0].inputs.max(initial=0) <= 0:
            frames.check_naming(events, self.vocabulary, self.n_features)
        return batch

    def _blank_for(self, X: Events, y: Any, w: Any) -> tuple[Self, LabelledRows]:
        """For `fit`: a blank learner with a column for each name of a batch, and that batch."""
        blank = self.clone()
        blank.prepare(X, learn=True)  # Every row is then read by the same types.
        X = blank.prepare(X)
        blank._encode(X, labels.required(y), w, strict=True)
        batch = blank._encode(X, y, w, strict=True)  # A missing value needs its name to be known.
        blank._add_columns()
        return blank, batch

    def _encode(self, X: Events, y: Any, w: Any, strict: bool) -> LabelledRows:
        classes = self._labels if self.multiclass else None
        try:
            with self._keeping_types_on_success():
                X = self.prepare(X, learn=y is not None)
                batch = labelling.encode(self._encoder, classes, X, y, w, strict)
        except (TypeError, ValueError):
            self._drop_unlearned()
            raise
        self._labels = batch.classes or self._labels
        return batch

    def _score(self, batch: LabelledRows) -> tuple[Floats, Floats | None]:
        """Probabilities by class and, where known, the logit's mean and variance."""
        out = np.zeros((len(batch.targets), len(self._labels) if self.multiclass else 3))
        self._run(batch, out)
        if self.multiclass:
            return out, None
        logits = out[:, 1:] if isinstance(self._state, Bayes) else None
        return np.column_stack([1 - out[:, 0], out[:, 0]]), logits

    def _run(self, batch: LabelledRows, out: Floats) -> None:
        """Step through a batch, and search for terms wherever that falls due."""
        self._make_room()
        learned = np.flatnonzero(batch.targets >= 0)
        if not self._events_to_search <= len(learned):
            return self._run_part(batch, out, 0, len(out))
        # Python runs between the steps, so they work on new arrays, which an interrupt discards.
        before, start, first = dict(vars(self)), 0, self.n_learned
        try:
            self._replace_arrays(storage.lasting_arrays(self._state), self._capacity)
            while (due := self.n_learned - first + self._events_to_search) <= len(learned):
                stop = learned[int(due) - 1] + 1
                self._run_part(batch, out, start, stop)
                self._search(in_place=True)
                start = stop
            return self._run_part(batch, out, start, len(out))
        except BaseException:
            vars(self).update(before)
            raise

    def _run_part(self, batch: LabelledRows, out: Floats, start: int, stop: int) -> None:
        runs, first = [], 0
        for rows in batch.chunks:
            size = len(rows.starts) - 1
            a, b = max(start, first), min(stop, first + size)
            if a < b:
                some = rows._replace(starts=rows.starts[a - first : b - first + 1])
                runs.append((self._parts, some, batch.targets[a:b], batch.weights[a:b], out[a:b]))
            first += size
        if runs:  # No Python runs between the chunks, so no interrupt can come between them.
            collections.deque(itertools.starmap(entry_point(calls.step_many, *runs[0]), runs), 0)

    # Terms.

    @property
    def _events_to_search(self) -> float:
        due = self._state.core.totals["next_search"][0]
        return max(due - self.n_learned, 1) if due else math.inf

    def _search_if_due(self) -> None:
        if 0 < self._state.core.totals["next_search"][0] <= self.n_learned:
            exclusive(type(self)._search)(self)

    def _search(self, *, in_place: bool = False) -> None:
        """For a learner that has terms. No other has a search fall due."""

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
    def weights(self) -> Any:
        """Each feature's weight on the logit, per unit of its raw value."""
        table = self.weight_table()
        return self.by_name(table.names[1:], table.mean[1:])

    @property
    @exclusive
    def intercept(self) -> Any:
        """The logit where every raw value is zero."""
        return self._by_class(weights.intercept(self._state).tolist())

    @exclusive
    def weight_table(
        self, limit: int | None = None, columns: Sequence[int] | None = None
    ) -> WeightTable:
        """The intercept with every weight, the `limit` that matter most, or those of `columns`."""
        return weights.weight_table(self._state, self.vocabulary, limit, columns)

    @exclusive
    def column_means(self) -> Floats:
        """The means of `weight_table` for all columns, without the cost of their names."""
        means = weights.raw_means(self._state, np.arange(len(self.vocabulary), dtype=np.int32))
        means[weights.free_columns(self._state.core)] = 0.0
        return means

    @exclusive
    def contrasts(self, columns: Integers) -> Contrasts:
        """The weights of those columns that are categories, against the means of their fields."""
        return contrasts(self._state, self.vocabulary, columns)

    @property
    def feature_counts(self) -> NDArray[np.int64]:
        """`WeightTable.counts` for every column."""
        return self._state.core.columns["count"][: len(self.vocabulary)].copy()

    @exclusive
    def explain_one(self, x: Features) -> Any:
        """Each feature's share of the logit. The shares add up to it.

        A number's share is measured from its usual value, and "(baseline)" is the logit of an
        event that has every number at its usual value and no category.
        """
        _, columns, z = self._design(x)
        names = weights.names(self._state.core, self.vocabulary, columns)
        names[: self.fit_intercept] = [BASELINE_NAME] * self.fit_intercept
        return self.by_name(names, weights.means(self._state, columns) * z[:, None])

    @exclusive
    def explained_fields(self, x: Features) -> dict[Name, list[Name]]:
        """For each share of `explain_one`, the fields of the event that it comes from."""
        core, columns = self._state.core, self._design(x).columns[self.fit_intercept :]
        fields = weights.fields(core, self.vocabulary, columns)
        return dict(zip(weights.names(core, self.vocabulary, columns), fields, strict=True))

    def _design(self, x: Features) -> DesignMatrix:
        core = self._state.core
        return design_matrix(core.scaler, core.terms, self._encoder.row(self._features(x)))

    def by_name(self, names: list[Name], table: Floats) -> Any:
        """A table with a row for each name and a column for each output, shaped like `weights`."""
        return self._by_class([dict(zip(names, row, strict=True)) for row in table.T.tolist()])

    def _by_class(self, results: list[Any]) -> Any:
        return dict(zip(self._labels, results, strict=False)) if self.multiclass else results[0]

    @property
    def _multiclass(self) -> bool:
        """What river calls it."""
        return self.multiclass

    @property
    def _outputs(self) -> int:
        return int(self._state.core.totals["outputs"][0])

    # Copies and saved state.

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
            larger = Capacity(*map(max, needed, self._capacity))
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
