"""Labels and sample weights, checked and turned into what kernels take."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats
from stream_logit.features.values import is_missing
from stream_logit.models.kernels.state import UNLABELLED
from stream_logit.models.scores import Label

Targets = NDArray[np.int32]

MOST_CLASSES = 1_000
HEAVIEST_WEIGHT = 1e12
BINARY_TARGETS = {True: 1, False: 0, -1: 0}


def binary_target(label: object) -> int:
    try:
        return BINARY_TARGETS[label]  # type: ignore[index]
    except KeyError, TypeError:
        raise ValueError(f"a binary label is True/False, 1/0 or 1/-1, not {label!r}") from None


def places(classes: Iterable[Label]) -> dict[Label, int]:
    return {label: place for place, label in enumerate(dict.fromkeys(classes))}


def class_target(label: Any, targets: dict[Label, int]) -> int:
    """The place of a class, which is added to `targets` if it is new."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, str | int):
        raise ValueError(f"a class label is a string or an integer, not {label!r}")
    if label not in targets and len(targets) == MOST_CLASSES:
        raise ValueError(f"class {label!r} is one more than the limit of {MOST_CLASSES:,}")
    return targets.setdefault(label, len(targets))


def check_weight(weight: Any) -> float:
    if not (isinstance(weight, numbers.Real) and 0 <= float(weight) <= HEAVIEST_WEIGHT):
        raise ValueError(f"a sample weight is from 0 to {HEAVIEST_WEIGHT:g}, not {weight!r}")
    return float(weight)


def read_weights(weights: Any, size: int, rejected: dict[int, Exception]) -> Floats:
    """One weight for each event, from none, one for all, or a sequence. A refused one becomes 0."""
    if weights is None or np.ndim(weights) == 0:
        return np.full(size, 1.0 if weights is None else check_weight(weights))
    checked = _one_each(np.array(weights, np.float64), size, "weights")
    for place in np.flatnonzero(~((checked >= 0) & (checked <= HEAVIEST_WEIGHT))).tolist():
        try:
            check_weight(float(checked[place]))
        except ValueError as error:
            rejected.setdefault(place, error)
        checked[place] = 0.0
    return checked


def required(labels: Any) -> Any:
    if labels is None:
        raise ValueError("there are no labels to learn from: y is None")
    return labels


def read_labels(labels: Any, size: int) -> NDArray[Any]:
    """Labels as an array, in which a list's integers do not turn into text beside its strings."""
    if np.ma.isMaskedArray(labels):
        labels = labels.tolist()
    is_list = isinstance(labels, list | tuple)
    return _one_each(np.asarray(labels, object if is_list else None), size, "labels")


def is_absent(labels: NDArray[Any]) -> NDArray[np.bool_]:
    if labels.dtype != object:
        return labels != labels
    flags = [type(label) not in (str, int, bool) and is_missing(label) for label in labels]
    return np.array(flags, bool)


def read_targets(
    labels: NDArray[Any],
    wanted: NDArray[np.bool_],
    classes: dict[Label, int] | None,
    rejected: dict[int, Exception],
) -> Targets:
    """The targets of the wanted labels. New classes join `classes`, which is None if binary."""
    targets = np.full(len(labels), UNLABELLED, np.int32)
    if classes is None and labels.dtype.kind in "biuf":
        is_positive = labels == 1
        is_plain = wanted & (is_positive | (labels == 0) | (labels == -1))
        np.copyto(targets, is_positive, where=is_plain)
        wanted = wanted & ~is_plain
    rows = np.flatnonzero(wanted)
    for place, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
        try:
            targets[place] = (
                binary_target(label) if classes is None else class_target(label, classes)
            )
        except ValueError as error:
            rejected.setdefault(place, error)
    return targets


def _one_each(values: NDArray[Any], size: int, what: str) -> NDArray[Any]:
    if values.shape not in ((size,), (size, 1)):
        raise ValueError(f"there are {size} events, but the {what} have shape {values.shape}")
    return values.reshape(size)
