"""Adding up what Bayesian learners have learned apart.

Dividing a posterior by the one that it started from leaves the evidence of the events between
them: a quadratic log-likelihood. Evidence adds, so what the learners share is counted once.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self, TypeVar

import numpy as np

from stream_logit.models import alignment
from stream_logit.models.alignment import Legend
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels import merge_calls
from stream_logit.models.kernels.state import COLUMN, WINDOW, Columns, Floats
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned
from stream_logit.persistence.records import by_name

Model = TypeVar("Model", bound=BayesianLearner)

_MOST_PROMISE = 0.5  # Twice the nats that evidence may promise for each of its events.


@dataclass(frozen=True)
class Quadratic:
    """gradient·(θ − point) − (θ − point)ᵀ curvature (θ − point)/2, with outputs on the first axis.

    The next axis counts independent pieces: one for the block, or one for each weight outside it.
    """

    point: Floats
    gradient: Floats
    curvature: Floats


@dataclass(frozen=True)
class Evidence:
    legend: Legend
    block: Quadratic
    outside: Quadratic

    def to_state(self) -> State:
        parts = {part.name: vars(getattr(self, part.name)) for part in fields(self)}
        return versioned("evidence", parts)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("evidence", state)
        legend = dict(state["legend"])
        legend["columns"] = by_name(legend["columns"], COLUMN)
        legend["windows"] = by_name(legend["windows"], WINDOW)
        return cls(Legend(**legend), Quadratic(**state["block"]), Quadratic(**state["outside"]))


def merge(parts: Iterable[Model], base: Model | None = None) -> Model:
    """One learner that knows what all the parts do.

    Each part started as a copy of `base`, or blank if there is none. Nothing given is changed.

    >>> from stream_logit import BayesianLogisticRegression
    >>> north, south = BayesianLogisticRegression(), BayesianLogisticRegression()
    >>> north.learn_one({"country": "NO"}, True)
    >>> south.learn_one({"country": "ZA"}, False)
    >>> sorted(merge([north, south]).weights)
    ['country=NO', 'country=ZA']
    """
    parts = list(parts)
    if not parts or not all(isinstance(part, BayesianLearner) for part in parts):
        raise TypeError("merge takes one or more Bayesian learners, as only posteriors add")
    base = base or parts[0].clone()
    merged = base.copy()
    absorb(merged, *(evidence_since(base, part) for part in parts))
    return merged


def events_per_exchange(learned: int, workers: int) -> int:
    """How many events a worker may learn before it shares them.

    Evidence is taken around the worker's own mean, which is far from the answer while the
    posterior is wide. So the others' unshared events stay within a quarter of all so far.
    """
    return max(learned // max(4 * (workers - 1), 1), 1)


def evidence_since(base: BayesianLearner, part: BayesianLearner) -> Evidence:
    """What `part` has learned since it was a copy of `base`."""
    legend, columns = alignment.describe(base, part)
    # The base goes through all that the part did, apart from learning.
    before = base.copy()
    before_columns = alignment.imitate(before, legend)
    quadratics = [
        _divide(
            _belief(part, columns[piece]), _belief(before, before_columns[piece]), legend.events
        )
        for piece in legend.pieces()
    ]
    return Evidence(legend, *quadratics)


def absorb(model: BayesianLearner, *pieces: Evidence) -> None:
    """Add evidence to a learner that descends from the base that it was taken against."""
    merge_calls.forget(model._state, sum(evidence.legend.forgotten for evidence in pieces))
    for evidence in pieces:
        _absorb(model, evidence)


def _absorb(model: BayesianLearner, evidence: Evidence) -> None:
    columns, outputs = alignment.accommodate(model, evidence.legend)
    has_other_classes = len(outputs) != model._outputs or evidence.legend.adds_classes
    scale, shift = alignment.conversion(model, evidence.legend, columns)
    block, outside = evidence.legend.pieces()

    # The model's block and the evidence's may differ, so both are updated as one.
    joint = np.union1d(model._block(), columns[block]).astype(np.int32)
    mapping = (joint == columns[block].T) * scale[block].T
    mapping[:1] += shift[joint]
    apart = np.setdiff1d(np.flatnonzero(shift), joint)
    offset = np.zeros_like(evidence.block.point)
    offset[:, 0, :1] = (model._state.core.mean[outputs][:, apart] @ shift[apart])[:, None]
    quadratic = Quadratic(**{**vars(evidence.block), "point": evidence.block.point - offset})
    derivatives = _multiply(model, joint[None], outputs, mapping, quadratic, has_other_classes)
    _follow_trend(model, joint, outputs, *derivatives)

    # A weight outside the evidence's block may be inside the model's.
    is_seated = model._state.core.columns["slot"][columns[outside][:, 0]] >= 0
    if is_seated.any():
        joint = model._block()
        mapping = (columns[outside][is_seated] == joint) * scale[outside][is_seated]
        quadratic = _as_block(_select(evidence.outside, is_seated))
        _multiply(model, joint[None], outputs, mapping, quadratic, has_other_classes)
    mapping, quadratic = scale[outside][~is_seated, None], _select(evidence.outside, ~is_seated)
    _multiply(model, columns[outside][~is_seated], outputs, mapping, quadratic, has_other_classes)
    merge_calls.count_events(model._state, evidence.legend.events)


def _follow_trend(
    model: BayesianLearner, columns: Columns, outputs: Columns, gradient: Floats, curvature: Floats
) -> None:
    """What `forgetting.follow_trend` sums event by event."""
    state = model._state
    slots = state.core.columns["slot"][columns]
    trend = np.where(slots >= 0, state.trend[outputs][:, slots], 0.0)[:, None]
    state.belief["pull"] += (gradient * trend).sum()
    state.belief["pull_variance"] += (_times(curvature, trend) * trend).sum()


def _belief(model: BayesianLearner, pieces: Columns) -> tuple[Floats, Floats]:
    """Means and covariances, for each output, of each row of columns."""
    state, outputs, size = model._state, model._outputs, pieces.shape[1]
    mean, variances = (
        array.T.reshape(outputs, *pieces.shape) for array in model._standard_weights(pieces.ravel())
    )
    slots = state.core.columns["slot"][pieces]
    both_seated = (slots[:, :, None] >= 0) & (slots[:, None, :] >= 0)
    seats = np.maximum(slots, 0)
    seated = model._covariances(seats[:, :, None], seats[:, None, :])
    return mean, np.where(both_seated, seated, variances[..., None] * np.eye(size))


def _divide(after: tuple[Floats, Floats], before: tuple[Floats, Floats], events: int) -> Quadratic:
    """Work in coordinates where the earlier belief is N(0, I), and drop any loss of certainty."""
    whiten = np.linalg.inv(_root(before[1]))
    values, vectors = np.linalg.eigh(whiten @ after[1] @ whiten.mT)
    gains = np.maximum(1 / np.maximum(values, 1e-15) - 1, 0.0)
    root = whiten.mT @ vectors * np.sqrt(gains)[..., None, :]
    step = _times(whiten, after[0] - before[0])
    gradient = _times(whiten.mT, step)

    # Where a model is confidently wrong the loss is nearly straight, and a quadratic through it
    # promises more than the events have to give. Many such would add up to a wild overshoot.
    promise = (_times(vectors.mT, step) ** 2 / (gains + 1e-9)).sum(axis=-1)[..., None, None]
    most = _MOST_PROMISE * (events + 4)
    bend = (1 / most - 1 / np.maximum(promise, most)) * gradient[..., None] * gradient[..., None, :]
    return Quadratic(after[0], gradient, root @ root.mT + bend)


def _multiply(
    model: BayesianLearner,
    pieces: Columns,
    outputs: Columns,
    mapping: Floats,
    evidence: Quadratic,
    has_other_classes: bool,
) -> tuple[Floats, Floats]:
    """Update the weights θ in `pieces` by evidence on mapping · θ. Return its derivatives in θ."""
    mean, covariance = (array[outputs] for array in _belief(model, pieces))
    curvature = mapping.mT @ evidence.curvature @ mapping
    distance = _times(mapping, mean) - evidence.point
    gradient = _times(mapping.mT, evidence.gradient - _times(evidence.curvature, distance))
    root, identity = _root(covariance), np.eye(pieces.shape[1])
    covariance = root @ np.linalg.solve(identity + root.mT @ curvature @ root, root.mT)
    covariance = (covariance + covariance.mT) / 2

    if has_other_classes:
        # A softmax sees only differences, so evidence on some classes may slide as one to fit.
        kept = identity - curvature @ covariance
        stiffness = (kept @ curvature).sum(axis=0) + 1e-9 * identity
        slide = _times(np.linalg.inv(stiffness), _times(kept, gradient).sum(axis=0))
        gradient -= _times(curvature, slide)
    mean += _times(covariance, gradient)
    merge_calls.set_belief(model._state, pieces, outputs, mean.copy(), covariance.copy())
    return gradient, curvature


def _select(quadratic: Quadratic, pieces: np.ndarray) -> Quadratic:
    return Quadratic(*(array[:, pieces] for array in vars(quadratic).values()))


def _as_block(apart: Quadratic) -> Quadratic:
    curvature = apart.curvature[:, None, :, :, 0] * np.eye(apart.point.shape[1])
    return Quadratic(apart.point.mT, apart.gradient.mT, curvature)


def _root(covariance: Floats) -> np.ndarray:
    """A Cholesky factor, which the added hair lets exist where rounding has worn V thin."""
    return np.linalg.cholesky(covariance * (1 + 1e-13 * np.eye(covariance.shape[-1])))


def _times(matrices: np.ndarray, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
