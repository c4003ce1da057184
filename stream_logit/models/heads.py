"""One event at a time, for two classes or for many. These are the hottest lines of the library."""

from typing import Any

import numpy as np

from stream_logit.models.labels import UNLABELLED, binary_target, check_weight, class_target
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Label
from stream_logit.models.stateful import Family
from stream_logit.models.stepping import NO_SCORE
from stream_logit.models.values import Features

_SPARE_SCORE = np.empty(3)  # Written by every binary learner, and read by none.


class Binary(Learner[Family]):
    _softmax = False

    def learn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Learn from an event. A call that raises leaves the model as it was."""
        target = y if y is True or y is False else binary_target(y)
        parts = self._parts or self._bind()
        if w != 1.0 and not check_weight(w):
            self._encoder.row(x)
        elif (problem := self._step(parts, id(x), target, w, NO_SCORE)) < 0:
            self._retry(problem, x, target, w, NO_SCORE)

    def predict_proba_one(self, x: Features) -> dict[Any, float]:  # type: ignore[override]
        parts = self._parts or self._bind()
        p = self._step(parts, id(x), UNLABELLED, 0.0, _SPARE_SCORE)
        if p < 0:
            p = self._retry(p, x, UNLABELLED, 0.0, _SPARE_SCORE)
        return {False: 1 - p, True: p}

    def _by_class(self, results: list[Any]) -> Any:
        return results[0]


class Softmax(Learner[Family]):
    _softmax = True

    def learn_one(self, x: Features, y: Label, w: float = 1.0) -> None:
        """Learn from an event. A call that raises leaves the model as it was."""
        targets = self._targets
        if type(y) not in (str, int) or y not in targets:
            targets = dict(targets)
        target = class_target(y, targets)
        if w != 1.0 and not check_weight(w):
            self._encoder.row(x)
            return
        if len(targets) > len(self._targets):
            self._encoder.row(x)  # An event that is refused must not add its class.
            self._targets = targets
            self._make_room()
        self._step_one(x, target, w, NO_SCORE)

    def predict_proba_one(self, x: Features) -> dict[Any, float]:  # type: ignore[override]
        """The probability of each class so far, which is none before the first label."""
        out = np.empty(len(self._targets))
        self._step_one(x, UNLABELLED, 0.0, out)
        return dict(zip(self._targets, out.tolist(), strict=False))

    @property
    def _multiclass(self) -> bool:
        return True

    def _by_class(self, results: list[Any]) -> Any:
        return dict(zip(self._targets, results, strict=False))
