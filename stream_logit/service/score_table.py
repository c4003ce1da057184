"""Scores as users get them, from `--output` and from `POST /predict`."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.models.scores import Scores


def score_columns(scores: Scores) -> dict[str, Any]:
    """An array for each column. A softmax's `probabilities` is a dict of them, by class."""
    probabilities = scores.probabilities
    columns: dict[str, Any] = {}
    if scores.classes == [False, True]:
        columns["probability"] = probabilities[:, 1]
    else:
        # Before the first label there is no class to predict.
        padded = np.column_stack([np.zeros(len(probabilities)), probabilities])
        columns["prediction"] = np.array([None, *scores.classes], object)[padded.argmax(axis=1)]
        columns["probabilities"] = dict(zip(scores.classes, probabilities.T, strict=True))
    if (intervals := scores.intervals()) is not None:
        columns["low"], columns["high"] = intervals.T
    return columns | {"model_version": scores.versions}


def score_series(scores: Scores, rows: NDArray[np.intp]) -> dict[str, Any]:
    """The columns of some rows, as a frame takes them."""
    some = dataclasses.replace(
        scores,
        probabilities=scores.probabilities.take(rows, axis=0),
        logits=None if scores.logits is None else scores.logits.take(rows, axis=0),
        versions=scores.versions[rows],
    )
    columns = score_columns(some)
    if "prediction" in columns:
        columns["prediction"] = pl.Series(columns["prediction"].tolist(), dtype=pl.String)
        by_class = columns["probabilities"]
        columns["probabilities"] = (
            pl.DataFrame(by_class).to_struct() if by_class else columns["prediction"]
        )
    return columns
