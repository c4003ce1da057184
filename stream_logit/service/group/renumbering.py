"""Scores of a worker's own copy of the model, restated for the shared one that is monitored."""

import dataclasses
from typing import Any

import numpy as np

from stream_logit.models.kernels.state import NUMBERS, Floats
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Rows
from stream_logit.service.pipeline import Result


def renumbered(
    result: Result, own: Learner[Any], shared: Learner[Any], common: int
) -> Result | None:
    """The first `common` columns are the same in both. Later names and classes may have moved.

    None if the shared model lacks a class, as the evidence that brought it was dropped.
    """
    if not set(result.scores.classes) <= set(shared.classes):
        return None
    scores, rows = result.scores, result.scores.rows
    is_moved = (rows.columns >= common) | (rows.columns < -NUMBERS)
    if is_moved.any():
        distinct, places = np.unique(rows.columns[is_moved], return_inverse=True)
        columns = rows.columns.copy()
        columns[is_moved] = shared.vocabulary.counterparts(own.vocabulary, distinct)[places]
        rows = _tidied(rows._replace(columns=columns))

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
    """In order again, with names that now share a column added up."""
    owners = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    order = np.argsort((owners << 32) + rows.columns, kind="stable")
    columns, values = rows.columns[order], rows.values[order]
    is_repeat = (columns[1:] == columns[:-1]) & (owners[1:] == owners[:-1]) & (columns[1:] > 0)
    kept = np.flatnonzero(np.append(True, ~is_repeat))
    return Rows(np.searchsorted(kept, rows.starts), columns[kept], np.add.reduceat(values, kept))
