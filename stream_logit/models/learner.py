"""What the four learners share: batches of events in, and scores out."""

from typing import Any

import numpy as np

from stream_logit.models import labels, tables
from stream_logit.models.batches import BatchEncoder, concatenate
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import Floats
from stream_logit.models.labels import UNLABELLED, Targets
from stream_logit.models.readable import Readable
from stream_logit.models.scores import Label, Rows, Scores
from stream_logit.models.stateful import Family
from stream_logit.models.stepping import Stepping
from stream_logit.models.tables import Batch


class Learner(Readable[Family], Stepping[Family]):
    """A family (Bayesian or SGD) supplies the arrays, and a head (binary or softmax) the labels."""

    def learn_many(self, X: Batch, y: Any, w: Any = None) -> None:
        """The same as `learn_one` on each row in turn. If any row is refused, none is learned."""
        chunks, targets, weights, _ = self._prepare(X, labels.required(y), w, strict=True)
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
        events = tables.read_batch(X)
        chunks, targets, weights, _ = self._prepare(events, None, None, strict=True)
        if chunks and chunks[0].columns.max(initial=0) <= 0:
            tables.check_naming(events, self.vocabulary)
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

        if strict and y is not None and not wanted.all():  # A weight of 0 excuses no bad label.
            labels.read_targets(given, ~wanted, self._class_targets(), rejected)
        classes = self._class_targets()
        targets = labels.read_targets(given, wanted, classes, rejected)
        try:
            chunks = list(BatchEncoder(self._encoder, targets >= 0, rejected).chunks(events))
            if rejected and strict:
                place = min(rejected)
                where = f"row {place}: " if size > 1 else ""
                raise type(rejected[place])(f"{where}{rejected[place]}")
        except BaseException:
            self.vocabulary.truncate(known)
            raise
        if rejected:  # Read the labels again, as a refused row must not add its class.
            wanted[list(rejected)] = False
            classes = self._class_targets()
            targets = labels.read_targets(given, wanted, classes, rejected)
        self._targets = self._targets if classes is None else classes
        self._make_room()
        return chunks, targets, weights, rejected

    def _class_targets(self) -> dict[Label, int] | None:
        """A copy that new classes may join, or None if the learner is binary."""
        return dict(self._targets) if self._softmax else None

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
        """Probabilities by class and, where known, the logit's mean and variance."""
        return (out if self._softmax else np.column_stack([1 - out[:, 0], out[:, 0]])), None
