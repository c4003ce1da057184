"""Residuals that a change shows up in, for a learner that would hide it."""

import numpy as np

from stream_logit.models.bayesian import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.models.kernels.state import Floats
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.models.scores import Scores
from stream_logit.persistence.archive import State

_BLOCK_SIZE = 24


def needs_witness(model: Learner) -> bool:
    return getattr(model, "forgetting", "always") not in ("auto", None, 0)


class Witness:
    """A small Bayesian learner that follows the model's rows, and only the drift tests consult.

    SGD, or a fixed rate of forgetting, can absorb a change in fewer events than it takes to tell
    the change from noise. The witness holds its opinion until the evidence is in.
    """

    def __init__(self, model: Learner) -> None:
        self._model = model
        kind = BayesianSoftmaxRegression if model._multiclass else BayesianLogisticRegression
        self._learner: Learner = kind(block_size=_BLOCK_SIZE)

    def probabilities(self, scores: Scores) -> Floats:
        """The witness's own, shaped like those of `scores`. It then learns from the batch."""
        learner, targets = self._learner, scores.targets
        learner._encoder = self._model._encoder
        if not learner._multiclass:
            return self._score_and_learn(scores, targets)

        # Its classes are places in the model's, in the order that it met them.
        for target in dict.fromkeys(targets[targets >= 0].tolist()):
            learner._targets.setdefault(target, len(learner._targets))
        met = np.array(learner.classes, int)
        own_place = np.full(len(scores.classes) + 1, -1, np.int32)
        own_place[met] = np.arange(len(met))
        probabilities = np.zeros(scores.probabilities.shape)
        probabilities[:, met] = self._score_and_learn(scores, own_place[targets])
        return probabilities

    def to_state(self) -> State:
        self._learner._encoder = self._model._encoder
        self._learner._make_room()
        return {**self._learner.to_state(), "vocabulary": None}

    def restore(self, state: State) -> None:
        vocabulary = self._model.vocabulary.to_state()
        self._learner = learner_from_state({**state, "vocabulary": vocabulary})

    def _score_and_learn(self, scores: Scores, targets: np.ndarray) -> Floats:
        learner = self._learner
        learner._make_room()
        return learner._read_scores(learner._run([scores.rows], targets, scores.weights))[0]
