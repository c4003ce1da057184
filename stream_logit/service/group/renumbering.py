"""Scores of a worker's own copy of the model, restated for the shared one that is monitored."""

import dataclasses
from typing import Any

import numpy as np

from stream_logit.models.kernels.state import FIRST_FIELD, NUMBERS
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Floats
from stream_logit.service.pipeline import Result


def renumbered(result: Result, own: Learner[Any], shared: Learner[Any], common: int) -> Result:
    """The first `common` columns are the same in both. Later names and classes may have moved."""
    scores, ours, theirs = result.scores, own.vocabulary, shared.vocabulary
    columns = scores.rows.columns
    is_moved = (columns >= common) | (columns < -NUMBERS)
    if is_moved.any():

        def counterpart(column: int) -> int:
            if column < 0:
                return -FIRST_FIELD - theirs.field_number(ours.fields[-column - FIRST_FIELD])
            field = None if ours.is_numeric[column] else ours.field(column) or ""
            return theirs.find(ours.names[column], field)

        distinct, places = np.unique(columns[is_moved], return_inverse=True)
        columns = columns.copy()
        columns[is_moved] = np.array(list(map(counterpart, distinct.tolist())))[places]

    classes = shared.classes
    order = np.array([*map(classes.index, scores.classes), -1], np.int32)

    def by_shared_class(probabilities: Floats) -> Floats:
        wide = np.zeros((len(probabilities), len(classes)))
        wide[:, order[:-1]] = probabilities
        return wide

    scores = dataclasses.replace(
        scores,
        classes=classes,
        probabilities=by_shared_class(scores.probabilities),
        targets=order[scores.targets],
        rows=scores.rows._replace(columns=columns),
    )
    served = None if result.served is None else by_shared_class(result.served)
    return dataclasses.replace(result, scores=scores, served=served)
