"""Scoring labelled events without learning from them."""

import dataclasses
from typing import Any

from stream_logit.features.frames import Events
from stream_logit.models import labels
from stream_logit.models.kernels.state import UNLABELLED
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores


def score_with_labels(model: Learner[Any], events: Events, y: Any, w: Any) -> Scores:
    """What `score_and_learn` gives a monitor. A class that the model lacks counts as no label."""
    scores = model.score_and_learn(events, None, w)
    given = labels.read_labels(y, len(scores.targets))
    wanted = ~labels.is_absent(given) & (scores.weights > 0)
    wanted[list(scores.rejected)] = False
    places = labels.places(scores.classes) if model.multiclass else None
    targets = labels.read_targets(given, wanted, places, {})
    targets[targets >= len(scores.classes)] = UNLABELLED
    counts = model.stream_weights(targets, scores.weights)
    return dataclasses.replace(scores, targets=targets, weights=counts)
