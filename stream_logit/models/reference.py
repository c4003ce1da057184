"""A second learner, whose residuals show a change that the first would hide."""

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.models import labels
from stream_logit.models.bayesian import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.models.labelling import LabelledRows
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.models.scores import Scores
from stream_logit.persistence.archive import State

_BLOCK_SIZE = 24


def needs_reference(model: Learner) -> bool:
    return getattr(model, "forgetting", "always") not in ("auto", None, 0)


class ReferenceLearner:
    """A small Bayesian learner that follows a model's rows, and only the drift tests consult.

    SGD, or a fixed rate of forgetting, can absorb a change in fewer events than it takes to tell
    the change from noise. This one holds its opinion until the evidence is in.
    """

    def __init__(self, model: Learner) -> None:
        self._model = model
        kind = BayesianSoftmaxRegression if model.multiclass else BayesianLogisticRegression
        self._learner: Learner = kind(block_size=_BLOCK_SIZE, max_terms=0)

    def probabilities(self, scores: Scores) -> Floats:
        """Its own, shaped like those of `scores`. It then learns from the batch."""
        learner, targets = self._learner, scores.targets
        if not learner.multiclass:
            return self._score_and_learn(scores, targets)

        # Its classes are places in the model's, in the order that it met them.
        learner._labels = list(labels.places([*learner.classes, *targets[targets >= 0].tolist()]))
        met = np.array(learner._labels, int)
        own_place = np.full(len(scores.classes) + 1, -1, np.int32)
        own_place[met] = np.arange(len(met))
        probabilities = np.zeros(scores.probabilities.shape)
        probabilities[:, met] = self._score_and_learn(scores, own_place[targets])
        return probabilities

    def to_state(self) -> State:
        self._share_names()
        self._learner._add_columns()
        return self._learner.to_state() | {"vocabulary": None}

    def restore(self, state: State) -> None:
        vocabulary = self._model.vocabulary.to_state()
        self._learner = learner_from_state(state | {"vocabulary": vocabulary})

    def _score_and_learn(self, scores: Scores, targets: np.ndarray) -> Floats:
        self._share_names()
        return self._learner._score(LabelledRows([scores.rows], targets, scores.weights, {}, None))[
            0
        ]

    def _share_names(self) -> None:
        self._learner.vocabulary.lexicon = self._model.vocabulary.lexicon
