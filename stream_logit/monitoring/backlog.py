"""Single events, learned at once and handed to the monitor in batches."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_logit.features.rows import Rows
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores


class Backlog:
    """Building `Scores` costs far more than learning one event, so many events share the cost."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self.events: list[tuple] = []

    def learn(self, x: dict[Any, Any], y: Any, w: float, **kwargs: Any) -> None:
        model = self._model
        probabilities = model.predict_proba_one(x)
        model.learn_one(x, y, w, **kwargs)
        if w:
            self.events.append((model.last_row(), probabilities.values(), model.target(y), w))

    def drain(self) -> Scores:
        rows, probabilities, targets, weights = zip(*self.events, strict=True)
        self.events = []
        classes, version = self._model.classes, self._model.version
        padded = np.zeros((len(rows), len(classes)))
        by_class = list(itertools.zip_longest(*probabilities, fillvalue=0.0))
        padded[:, : len(by_class)] = np.transpose(by_class)
        places = np.array(targets, np.int32)
        return Scores(
            classes=classes,
            probabilities=padded,
            logits=None,
            versions=np.arange(version - len(rows), version),
            targets=places,
            weights=self._model.stream_weights(places, np.array(weights, np.float64)),
            rows=_join(rows),
            rejected={},
        )


def _join(rows: Sequence[tuple[bytes, bytes]]) -> Rows:
    inputs, values = zip(*rows, strict=True)
    return Rows(
        np.cumsum([0, *map(len, inputs)]) // 4,
        np.frombuffer(bytearray().join(inputs), np.int32),
        np.frombuffer(bytearray().join(values), np.float64),
    )
