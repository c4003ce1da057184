"""Bringing two learners to the same features, units and classes, so that evidence can cross."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Records
from stream_logit.features.names import Name
from stream_logit.features.rows import INTERCEPT
from stream_logit.models import labels, weights
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.merge import calls
from stream_logit.models.scores import Label
from stream_logit.models.terms.definitions import Term, renumbered
from stream_logit.models.terms.exchange import with_terms
from stream_logit.native.pins import by_address


@dataclass(frozen=True)
class EvidenceSchema:
    """What some evidence is about. The columns of its block come first."""

    names: list[Name]
    fields: list[str | None]
    is_numeric: list[bool]
    block_size: int
    counts: NDArray[np.int64]
    base_counts: NDArray[np.int64]
    unit_places: Integers
    units: Records
    """As the learner had them, but with `start` counted back from its last event."""
    terms: list[Term]
    """Their inputs are places in `names`. In the block's evidence they come after its inputs."""
    classes: list[Label]
    events: int
    forgotten: float

    def pieces(self) -> tuple[Integers, Integers]:
        """The places of the block as one row, and those of the other columns as one row each."""
        places = np.arange(len(self.names), dtype=np.int32)
        return places[None, : self.block_size], places[self.block_size :, None]


def describe(base: BayesianLearner, part: BayesianLearner) -> tuple[EvidenceSchema, Integers]:
    """The schema of what `part` learned after `base`, and the part's columns that it lists."""
    check_descent(base, part)
    core, vocabulary = part._state.core, part.vocabulary
    known, size = len(base.vocabulary), len(vocabulary)
    base_counts = np.pad(base._state.core.columns["count"][:known], (0, size - known))
    is_touched = core.columns["count"][:size] > base_counts
    is_touched[core.scaler.centred[: core.scaler.header["centred"][0]]] = True
    outside = np.flatnonzero(is_touched & (core.columns["slot"][:size] < 0))
    block = weights.block_inputs(part._state)
    columns = np.append(block, outside).astype(np.int32)

    places, unit_places = np.unique(core.scaler.places[columns], return_inverse=True)
    units = core.scaler.units[places]
    units["start"] -= part.n_learned
    schema = EvidenceSchema(
        names=vocabulary.names(columns),
        fields=vocabulary.fields_of(columns),
        is_numeric=vocabulary.is_numeric(columns).tolist(),
        block_size=len(block),
        counts=core.columns["count"][columns],
        base_counts=base_counts[columns],
        unit_places=unit_places.astype(np.int32),
        units=units,
        terms=renumbered(weights.columns_of_terms(core), {j: i for i, j in enumerate(block)}),
        classes=part.classes,
        events=part.n_learned - base.n_learned,
        forgotten=float(core.totals["clock"][0] - base._state.core.totals["clock"][0]),
    )
    return schema, columns


def align_base(
    base: BayesianLearner, part: BayesianLearner, schema: EvidenceSchema, part_columns: Integers
) -> Integers:
    """Put the base through all that the part went through, apart from learning."""
    columns, _ = _admit(base, schema)
    terms = renumbered(schema.terms, columns)
    if set(terms) != set(weights.columns_of_terms(base._state.core)):
        base._store(with_terms(base._state, terms))
    state, theirs = base._state, part._state
    growth = theirs.belief["log_growth"][0] - state.belief["log_growth"][0]
    their_terms = term_columns(theirs, schema, part_columns)
    priors = weights.priors(theirs, np.append(part_columns, their_terms))
    ours = np.append(columns, term_columns(state, schema, columns))
    calls.copy_settings(by_address(state), ours, priors, schema.units[schema.unit_places], growth)
    owed = theirs.core.totals["clock"][0] - theirs.belief["block_clock"][0]  # To the block.
    calls.forget(by_address(state), schema.forgotten - owed)
    state.core.totals["clock"] += owed
    return columns


def term_columns(state: Bayes, schema: EvidenceSchema, columns: Integers) -> Integers:
    """A learner's columns for the schema's terms, or -1, given those that it has for the inputs."""
    held = weights.columns_of_terms(state.core)
    return np.array([held.get(term, -1) for term in renumbered(schema.terms, columns)], np.int32)


def align_target(model: BayesianLearner, schema: EvidenceSchema) -> tuple[Integers, Integers]:
    """Give a model columns, outputs and units that also suit the evidence. Return the first two."""
    columns, outputs = _admit(model, schema)
    units = schema.units[schema.unit_places]
    calls.pool_columns(
        by_address(model._state), columns, schema.counts, schema.base_counts, units, schema.events
    )
    calls.offer_slots(by_address(model._state), columns[: schema.block_size])
    return columns, outputs


def conversion(
    model: BayesianLearner, schema: EvidenceSchema, columns: Integers
) -> tuple[Floats, Floats]:
    """The evidence's weights are the model's times `scale`, and its intercept gains shift · θ."""
    scaler, theirs = model._state.core.scaler, schema.units[schema.unit_places]
    places, ours = scaler.places[columns], scaler.units
    has_unit = (places > 0) & (theirs["limit"] > 1)
    scale = np.where(has_unit, ours["per_unit"][places] / theirs["per_unit"], 1.0)
    origins = np.zeros(len(ours))
    origins[places[has_unit]] = theirs["origin"][has_unit]
    shift = ((origins - ours["origin"]) * ours["per_unit"]).clip(-ours["limit"], ours["limit"])
    return scale, shift[scaler.places]


def check_descent(base: BayesianLearner, part: BayesianLearner) -> None:
    ours, theirs = ({"model": m.name, **m.options, "seed": None} for m in (base, part))
    for option, value in ours.items():
        if theirs.get(option) != value:
            raise ValueError(f"cannot merge {option}={theirs.get(option)!r} with {value!r}")
    if part.n_learned < base.n_learned or not part.vocabulary.extends(base.vocabulary):
        raise ValueError("each part must have started as a copy of the base")


def _admit(model: BayesianLearner, schema: EvidenceSchema) -> tuple[Integers, Integers]:
    features = slice(model.fit_intercept, None)
    columns = np.full(len(schema.names), INTERCEPT, np.int32)
    columns[features] = model.vocabulary.adopt(
        schema.names[features], schema.fields[features], schema.is_numeric[features]
    )
    places = labels.places(model.classes)
    outputs = [labels.class_target(c, places) for c in schema.classes] if model.multiclass else [0]
    model._labels = list(places)
    model._add_columns()
    calls.add_outputs(by_address(model._state), len(places) if model.multiclass else 1)
    return columns, np.array(outputs, np.int32)
