"""What the four learners share: events in, and scores out. `base/` has the rest of them."""

import collections
import itertools
import math
from typing import Any, Self

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features import frames
from stream_logit.features.batches import concatenate
from stream_logit.features.entries import NEEDS_ROOM
from stream_logit.features.frames import Events
from stream_logit.features.values import Features
from stream_logit.models import labelling, labels, storage
from stream_logit.models.base.copying import Copying
from stream_logit.models.base.core import exclusive
from stream_logit.models.base.explaining import Explaining
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import LOGITS, UNLABELLED, Bayes, Sgd
from stream_logit.models.labelling import LabelledRows
from stream_logit.models.labels import Targets, check_weight
from stream_logit.models.scores import Label, Scores
from stream_logit.native.pins import entry_point

_NO_SCORE = np.empty(0)
_SPARE_SCORE = np.empty(3)  # Written by every binary learner, and read by none.


class Learner[Family: (Bayes, Sgd)](Explaining[Family], Copying[Family]):
    # Single events. These are the hottest lines of the library.

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn from an event. One that is refused leaves the model as it was."""
        try:
            target = self._targets[y]
        except KeyError, TypeError:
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
        self,
        events: Events,
        labels: Any = None,
        weights: Any = None,
        *,
        strict: bool = False,
        in_place: bool = False,
    ) -> Scores:
        """Score each event and then learn from it, unless its label is None or NaN.

        An event that is refused is reported in the result, and the others still count. With
        `strict` it raises instead, as in `learn_many`. `in_place` saves a copy of the weights, for
        a caller that drops the model if the call is interrupted.
        """
        batch = self._encode(events, labels, weights, strict)
        is_learned = batch.targets != UNLABELLED
        versions = np.cumsum(is_learned) - is_learned + self.version
        probabilities, logits = self._score(batch, in_place)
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
        except TypeError, ValueError:
            self._drop_unlearned()
            raise
        self._labels = batch.classes or self._labels
        return batch

    def _score(self, batch: LabelledRows, in_place: bool = False) -> tuple[Floats, Floats | None]:
        """Probabilities by class and, where known, the logit's mean and variance."""
        out = np.zeros((len(batch.targets), len(self._labels) if self.multiclass else 3))
        self._run(batch, out, in_place)
        if self.multiclass:
            return out, None
        logits = out[:, 1:] if isinstance(self._state, Bayes) else None
        return np.column_stack([1 - out[:, 0], out[:, 0]]), logits

    def _run(self, batch: LabelledRows, out: Floats, in_place: bool = False) -> None:
        """Step through a batch, and search for terms wherever that falls due."""
        self._make_room()
        learned = np.flatnonzero(batch.targets >= 0)
        if not self._events_to_search <= len(learned):
            return self._run_part(batch, out, 0, len(out))
        # Python runs between the steps, so they work on new arrays, which an interrupt discards.
        before, start, first = dict(vars(self)), 0, self.n_learned
        try:
            if not in_place:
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
