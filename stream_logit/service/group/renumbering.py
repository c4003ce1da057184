"""Scores of a worker's own copy of the model, restated for the shared one that is monitored."""

import dataclasses
from typing import Any

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features.lexicon import NUMBERS
from stream_logit.features.rows import Rows
from stream_logit.models.learner import Learner
from stream_logit.service.pipeline import Result


def renumbered(
    result: Result, own: Learner[Any], shared: Learner[Any], common: int
) -> Result | None:
    """The first `common` inputs are the same in both. Later names and classes may have moved.

    None if the shared model lacks a class, as the evidence that brought it was dropped.
    """
    if not set(result.scores.classes) <= set(shared.classes):
        return None
    scores, rows = result.scores, result.scores.rows
    is_moved = (rows.inputs >= common) | (rows.inputs < -NUMBERS)
    if is_moved.any():
        distinct, places = np.unique(rows.inputs[is_moved], return_inverse=True)
        inputs = rows.inputs.copy()
        inputs[is_moved] = shared.vocabulary.counterparts(own.vocabulary, distinct)[places]
        rows = _tidied(rows._replace(inputs=inputs))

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
        rows=rows,
    )
    served = None if result.served is None else by_shared_class(result.served)
    return dataclasses.replace(result, scores=scores, served=served)


def _tidied(rows: Rows) -> Rows:
    """In order again, with names that now share an index added up."""
    owners = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    order = np.argsort((owners << 32) + rows.inputs, kind="stable")
    inputs, values = rows.inputs[order], rows.values[order]
    is_repeat = (inputs[1:] == inputs[:-1]) & (owners[1:] == owners[:-1]) & (inputs[1:] > 0)
    kept = np.flatnonzero(np.append(True, ~is_repeat))
    return Rows(np.searchsorted(kept, rows.starts), inputs[kept], np.add.reduceat(values, kept))
