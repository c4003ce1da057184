"""What the four learners share: events in, scores out, and weights by name."""

import abc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river import base

from stream_logit.models import archive, labels, storage, tables
from stream_logit.models.archive import State
from stream_logit.models.batches import BatchEncoder, concatenate, join
from stream_logit.models.binding import Step, add_columns, bind_step
from stream_logit.models.encoder import Encoder
from stream_logit.models.kernels import calls, units
from stream_logit.models.kernels.state import FIRST_FIELD, INTERCEPT, NUMBERS, Bayes, Sgd
from stream_logit.models.labels import UNLABELLED, Targets
from stream_logit.models.scores import Floats, Label, Rows, Scores, WeightTable, importance
from stream_logit.models.storage import Capacity
from stream_logit.models.tables import Batch
from stream_logit.models.values import Features
from stream_logit.models.vocabulary import Name, Vocabulary

Family = TypeVar("Family", Bayes, Sgd)

BASELINE_NAME = "(baseline)"


class Learner(base.Classifier, Generic[Family]):
    """A family (Bayesian or SGD) supplies the arrays, and a head (binary or softmax) the labels."""

    name: ClassVar[str]
    """What `--model` and saved files call it."""
    _softmax: ClassVar[bool]
    _state: Family

    def __init__(self, *, raw: bool, fit_intercept: bool) -> None:
        self.fit_intercept = fit_intercept
        self._raw = raw
        self._encoder = Encoder(Vocabulary(), raw)
        self._targets: dict[Label, int] = {} if self._softmax else {False: 0, True: 1}
        self._columns = self._windows = 1  # As many as the arrays have been told of.
        self._capacity = self._needed()
        self._step: Step | None = None
        self._state = self._allocate(self._capacity)
        self._state.core.totals[["outputs", "softmax", "intercept", "raw"]] = (
            not self._softmax,
            self._softmax,
            fit_intercept,
            raw,
        )

    @abc.abstractmethod
    def _allocate(self, capacity: Capacity) -> Family: ...

    @abc.abstractmethod
    def _standard_weights(self, columns: NDArray[np.int32]) -> tuple[Floats, Floats | None]:
        """Means and variances of weights on z: a row for each column, a column for each output."""

    @abc.abstractmethod
    def _by_class(self, results: list[Any]) -> Any:
        """One result for each output, in the form that users get."""

    # Batches

    def learn_many(self, X: Batch, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn. If any row is refused, none is learned."""
        chunks, targets, weights, _ = self._prepare(X, y, w, strict=True)
        self._run(chunks, targets, weights, np.empty((len(targets), 0)))

    def predict_proba_many(self, X: Batch) -> Any:
        """A column for each of `classes`, in a frame of X's library or else in an array."""
        return tables.probabilities_like(X, self._probabilities_many(X), self.classes)

    def predict_many(self, X: Batch) -> Any:
        probabilities, classes = self._probabilities_many(X), self.classes
        if not classes:
            return tables.labels_like(X, [None] * len(probabilities))
        return tables.labels_like(X, [classes[k] for k in probabilities.argmax(axis=1).tolist()])

    def score_and_learn(self, events: Batch, labels: Any = None, weights: Any = None) -> Scores:
        """Score each event and then learn from it, unless its label is None or NaN.

        An event that is refused is reported in the result, and the others still count.
        """
        return self._score(*self._prepare(events, labels, weights, strict=False))

    def _probabilities_many(self, X: Batch) -> Floats:
        chunks, targets, weights, _ = self._prepare(X, None, None, strict=True)
        return self._read_scores(self._run(chunks, targets, weights))[0]

    def _prepare(
        self, batch: Batch, y: Any, w: Any, *, strict: bool
    ) -> tuple[list[Rows], Targets, Floats, dict[int, Exception]]:
        """Check and encode a batch, and make room for it. `strict` raises for a refused row."""
        events = tables.read_batch(batch)
        size, known = len(events), len(self.vocabulary)
        rejected: dict[int, Exception] = {}
        weights = labels.read_weights(w, size, rejected)
        given = np.full(size, np.nan) if y is None else labels.read_labels(y, size)
        wanted = weights > 0
        if y is None or not strict:
            wanted &= ~labels.is_absent(given)

        classes = dict(self._targets) if self._softmax else None
        targets = labels.read_targets(given, wanted, classes, rejected)
        chunks = list(BatchEncoder(self._encoder, targets >= 0, rejected).chunks(events))
        if rejected and strict:
            self.vocabulary.truncate(known)
            self._encoder = Encoder(self.vocabulary, self._raw)
            place = min(rejected)
            where = f"row {place}: " if size > 1 else ""
            raise type(rejected[place])(f"{where}{rejected[place]}")
        if rejected:  # Read the labels again, as a refused row must not add its class.
            wanted[list(rejected)] = False
            classes = dict(self._targets) if self._softmax else None
            targets = labels.read_targets(given, wanted, classes, rejected)
        self._targets = self._targets if classes is None else classes
        self._make_room()
        return chunks, targets, weights, rejected

    def _run(
        self, chunks: list[Rows], targets: Targets, weights: Floats, out: Floats | None = None
    ) -> Floats:
        out = np.zeros((len(targets), self._score_width)) if out is None else out
        state, start = self._private_state(), 0
        for rows in chunks:
            part = slice(start, start + len(rows.starts) - 1)
            calls.step_many(state, rows, targets[part], weights[part], out[part])
            start = part.stop
        return out

    def _score(
        self, chunks: list[Rows], targets: Targets, weights: Floats, rejected: dict[int, Exception]
    ) -> Scores:
        is_learned = targets != UNLABELLED
        versions = np.cumsum(is_learned) - is_learned + self.n_learned
        probabilities, logits = self._read_scores(self._run(chunks, targets, weights))
        rows = concatenate(chunks)
        return Scores(
            self.classes, probabilities, logits, versions, targets, weights, rows, rejected
        )

    @property
    def _score_width(self) -> int:
        return len(self._targets) if self._softmax else 3

    def _read_scores(self, out: Floats) -> tuple[Floats, Floats | None]:
        """Probabilities by class and, where known, the logit's mean and standard deviation."""
        return (out if self._softmax else np.column_stack([1 - out[:, 0], out[:, 0]])), None

    # Weights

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

    @property
    def weights(self) -> Any:
        """Each feature's weight on the logit, per unit of its raw value."""
        table = self.weight_table()
        return self._by_name(table.names[1:], table.mean[1:])

    @property
    def intercept(self) -> Any:
        """The logit where every raw value is zero."""
        return self._by_class(self._intercept()[0].tolist())

    def weight_table(
        self, limit: int | None = None, columns: Sequence[int] | None = None
    ) -> WeightTable:
        """The intercept with every weight, the `limit` that matter most, or those of `columns`."""
        records = self._state.core.columns
        chosen = np.array([INTERCEPT, *(columns or ())], np.int32)
        if columns is None:
            chosen = np.arange(self._columns, dtype=np.int32)
        if limit is not None and limit < len(chosen) - 1:
            ranks = -importance(self._standard_weights(chosen)[0], records["count"][chosen])
            top = np.argpartition(ranks[1:], limit)[:limit]
            chosen = np.append(chosen[:1], np.sort(chosen[1:][top]))

        mean, variance = self._standard_weights(chosen)
        per_unit = self._per_unit(chosen)
        mean *= per_unit[:, None]
        std = None if variance is None else np.sqrt(variance) * per_unit[:, None]
        mean[0], intercept_variance = self._intercept()
        if std is not None and intercept_variance is not None:
            std[0] = np.sqrt(intercept_variance)
        names = [self.vocabulary.names[column] for column in chosen.tolist()]
        return WeightTable(names, chosen, mean, std, 1 / per_unit, records["count"][chosen])

    def explain_one(self, x: Features) -> Any:
        """Each feature's share of the logit. The shares add up to it.

        A number's share is measured from its usual value, and "(baseline)" is the logit of an
        event that has every number at its usual value and no category.
        """
        row = self._standardize(join([self._encoder.pack(x, False)]))
        shares = self._standard_weights(row.columns)[0] * row.values[:, None]
        names = [self.vocabulary.names[j] if j else BASELINE_NAME for j in row.columns.tolist()]
        return self._by_name(names, shares)

    def _by_name(self, names: list[Name], table: Floats) -> Any:
        return self._by_class([dict(zip(names, row, strict=True)) for row in table.T.tolist()])

    def _per_unit(self, columns: NDArray[np.int32]) -> Floats:
        """The size of one raw unit in z. A column that has only been zero has no unit yet."""
        records = self._state.core.columns
        return np.where(records["limit"][columns] < units.LIMIT, 1.0, records["per_unit"][columns])

    def _raw_zero(self) -> tuple[NDArray[np.int32], Floats]:
        """The columns and the z of an event whose raw values are all zero, with no limit on z."""
        core = self._state.core
        centred = core.centred[: core.totals["centred"][0]]
        z = -core.columns["origin"][centred] * core.columns["per_unit"][centred]
        return np.append(INTERCEPT, centred).astype(np.int32), np.append(
            float(self.fit_intercept), z
        )

    def _intercept(self) -> tuple[Floats, Floats | None]:
        """Its mean for each output and, where known, its variance."""
        columns, z = self._raw_zero()
        return z @ self._standard_weights(columns)[0], None

    def _standardize(self, rows: Rows) -> Rows:
        state, size = self._private_state(), len(rows.starts) - 1
        room = len(rows.columns) + size * (1 + state.core.totals["centred"][0])
        out = Rows(np.zeros(size + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        calls.standardize_many(state.core, state.event, rows, out)
        return Rows(out.starts, out.columns[: out.starts[-1]], out.values[: out.starts[-1]])

    # Arrays

    def _bind(self) -> Step:
        """Left until the first single event, as a learner of batches never needs it compiled."""
        self._step = bind_step(self._state)
        return self._step

    def _private_state(self) -> Family:
        """The same arrays with scratch space of their own, so that threads may score at once."""
        event = self._state.event
        return self._state._replace(event=storage.new_event(len(event.z), *event.u.shape))

    @property
    def _outputs(self) -> int:
        return len(self._targets) if self._softmax else 1

    def _needed(self) -> Capacity:
        groups = FIRST_FIELD + len(self.vocabulary.fields)
        return Capacity(self._columns, self._windows, groups, max(self._outputs, 1))

    def _make_room(self) -> None:
        """Bring the arrays up to date with the vocabulary and the classes."""
        vocabulary, capacity = self._encoder.vocabulary, self._capacity
        first, groups = self._columns, vocabulary.groups[self._columns :]
        window = 0 if self._raw else self._windows
        self._columns += len(groups)
        self._windows += window and groups.count(NUMBERS)
        if (
            self._columns > capacity.columns
            or self._windows > capacity.windows
            or FIRST_FIELD + len(vocabulary.fields) > capacity.groups
            or self._softmax * len(self._targets) > capacity.outputs
        ):
            self._resize(self._needed().with_room(), storage.lasting_arrays(self._state))
        core = self._state.core
        add_columns()(core.columns, core.windows, first, groups.tobytes(), window)

    def _resize(self, capacity: Capacity, arrays: storage.Arrays) -> None:
        state = self._allocate(capacity)
        storage.fill(state, arrays)
        self._state, self._capacity, self._step = state, capacity, None

    # Saving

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
        self._columns, self._windows = len(vocabulary), 1 + int(arrays["columns"]["window"].max())
        self._resize(self._needed().with_room(), arrays)
