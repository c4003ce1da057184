"""Adding evidence to a learner."""

from collections.abc import Iterable

import numpy as np

from stream_logit.arrays import Floats, Integers, times
from stream_logit.models import storage, weights
from stream_logit.models.base.core import exclusive
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels.state import CLASS, Bayes
from stream_logit.models.kernels.window import ROWS
from stream_logit.models.merge import alignment, calls
from stream_logit.models.merge.alignment import EvidenceSchema
from stream_logit.models.merge.evidence import Evidence, Quadratic, belief, evidence_since
from stream_logit.models.terms import exchange
from stream_logit.models.terms.definitions import renumbered
from stream_logit.native import symmetric
from stream_logit.native.pins import by_address


def merge[Model: BayesianLearner](parts: Iterable[Model], base: Model | None = None) -> Model:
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
    base, merged = base or parts[0].clone(), parts[0].copy()
    alignment.check_descent(base.copy(), merged)
    absorb(merged, *(evidence_since(base, part.copy()) for part in parts[1:]))
    for part in parts[1:]:
        if part.schema != merged.schema:
            raise ValueError(f"the parts have other schemas: {merged.schema} and {part.schema}")
        if part.schema and merged.schema:
            merged.use_schema(merged.schema.merged(part.schema))
    if any(part.terms != parts[0].terms for part in parts):
        merged._search()
    return merged


@exclusive
def absorb(model: BayesianLearner, *pieces: Evidence) -> None:
    """Add evidence to a learner that descends from the base that it was taken against."""
    if forgotten := sum(evidence.schema.forgotten for evidence in pieces):
        calls.forget(by_address(model._state), forgotten)
    for evidence in pieces:
        columns, outputs = alignment.align_target(model, evidence.schema)
        sample = evidence.sample.latest(ROWS // (len(pieces) + 1) + 1)
        exchange.add_events(model._state, sample, columns[: evidence.schema.block_size], outputs)
        scale, shift = alignment.conversion(model, evidence.schema, columns)
        _add_block(model._state, evidence, columns, outputs, scale, shift)
        _add_outside(model._state, evidence, columns, outputs, scale)
        _add_sums(model._state, evidence, columns, outputs, scale)
        calls.count_events(by_address(model._state), evidence.schema.events)
    model._search_if_due()


def _add_block(
    state: Bayes,
    evidence: Evidence,
    columns: Integers,
    outputs: Integers,
    scale: Floats,
    shift: Floats,
) -> None:
    """The model's block and the evidence's may differ, so both are updated as one."""
    block = evidence.schema.pieces()[0]
    joint = np.union1d(weights.block_columns(state), columns[block]).astype(np.int32)
    mapping = (joint == columns[block].T) * scale[block].T
    mapping[:1] += shift[joint]
    mapping = _with_terms(state, evidence.schema, columns, joint, mapping)
    apart = np.setdiff1d(np.flatnonzero(shift), joint)
    point = evidence.block.point.copy()
    point[:, 0, :1] -= (state.core.mean[outputs][:, apart] @ shift[apart])[:, None]
    quadratic = evidence.block._replace(point=point)
    slides = bool(state.core.totals["softmax"][0])
    gradient, rows = _multiply(state, joint[None], outputs, mapping, quadratic, slides)

    # What `forgetting.follow_trend` sums event by event.
    slots = state.core.columns["slot"][joint]
    trend = np.where(slots >= 0, state.trend[outputs][:, slots], 0.0)[:, None]
    state.belief["trend_gradient"] += (gradient * trend).sum()
    state.belief["trend_variance"] += (times(rows, trend) ** 2).sum()


def _with_terms(
    state: Bayes, schema: EvidenceSchema, columns: Integers, joint: Integers, mapping: Floats
) -> Floats:
    """A term that the evidence lacks acts on it through the columns that stand in for the term."""
    shared = alignment.term_columns(state, schema, columns)
    mapping = np.vstack([mapping, joint == shared[:, None]])
    lacking = {t: j for t, j in weights.columns_of_terms(state.core).items() if j not in shared}
    if lacking:
        block = slice(schema.block_size)
        theirs = (
            columns[block],
            schema.units[schema.unit_places[block]],
            renumbered(schema.terms, columns),
        )
        mapping[:, np.isin(joint, [*lacking.values()])] = exchange.stand_ins(
            state, [*lacking], *theirs
        )
    return mapping


def _add_outside(
    state: Bayes, evidence: Evidence, columns: Integers, outputs: Integers, scale: Floats
) -> None:
    """A weight outside the evidence's block may be inside the model's."""
    outside = evidence.schema.pieces()[1]
    columns, scale = columns[outside], scale[outside]
    inside = state.core.columns["slot"][columns[:, 0]] >= 0
    if inside.any():
        joint, (point, gradient, rows) = weights.block_columns(state), evidence.outside
        diagonal = np.linalg.norm(rows[:, None, inside], axis=3) * np.eye(inside.sum())
        quadratic = Quadratic(point[:, inside].mT, gradient[:, inside].mT, diagonal)
        _multiply(
            state, joint[None], outputs, (columns[inside] == joint) * scale[inside], quadratic
        )
    quadratic = Quadratic(*(array[:, ~inside] for array in evidence.outside))
    _multiply(state, columns[~inside], outputs, scale[~inside, None], quadratic)


def _add_sums(
    state: Bayes, evidence: Evidence, columns: Integers, outputs: Integers, scale: Floats
) -> None:
    state.core.columns["own_score"][columns] += evidence.own_score * scale**2
    state.core.columns["own_information"][columns] += evidence.own_information * scale**4
    classes = outputs if state.core.totals["softmax"][0] else [0, 1]
    for name in CLASS.names or ():
        state.classes[name][classes] += evidence.class_sums[name]
    state.belief["is_weighted"] |= state.classes["log_weights"].any()


def _multiply(
    state: Bayes,
    pieces: Integers,
    outputs: Integers,
    mapping: Floats,
    evidence: Quadratic,
    slides: bool = False,
) -> tuple[Floats, Floats]:
    """Update the weights θ in `pieces` by evidence on mapping · θ. Return its gradient and rows."""
    mean, covariance = (np.ascontiguousarray(array[outputs]) for array in belief(state, pieces))
    rows, size = np.ascontiguousarray(evidence.rows @ mapping), pieces.shape[1]
    distance = times(evidence.rows, times(mapping, mean) - evidence.point)
    gradient = times(mapping.mT, evidence.gradient) - times(rows.mT, distance)
    count, matrix = len(outputs) * len(pieces), np.zeros(symmetric.cell_count(size))
    flat = covariance.reshape(count, size, size), rows.reshape(count, *rows.shape[2:])
    calls.add_curvature(*flat, matrix, by_address(storage.new_block(size)))

    if slides:
        # A softmax sees only differences, so the evidence on all its classes may slide as one to
        # fit. The slide has the weights' prior, as evidence alone may not bound it.
        curvature, identity = rows.mT @ rows, np.eye(size)
        kept = identity - curvature @ covariance
        prior = state.core.columns["prior"][pieces][..., None]
        stiffness = (kept @ curvature).sum(axis=0) + identity / prior
        slide = np.linalg.solve(stiffness, times(kept, gradient).sum(axis=0)[..., None])
        gradient -= times(curvature, slide[..., 0])
    calls.set_belief(
        by_address(state), pieces, outputs, mean + times(covariance, gradient), covariance
    )
    return gradient, rows
