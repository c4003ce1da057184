"""Bringing two learners to the same features, units and classes, so that evidence can cross."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels import merge_calls
from stream_logit.models.kernels.state import INTERCEPT, Columns, Floats, Records
from stream_logit.models.labels import class_target
from stream_logit.models.name_list import Name
from stream_logit.models.scores import Label


@dataclass(frozen=True)
class Legend:
    """What some evidence is about. The columns of its block come first."""

    names: list[Name]
    fields: list[str | None]
    is_numeric: list[bool]
    block_size: int
    columns: Records
    windows: Records
    """As the learner had them, but with `start` counted back from its last event."""
    base_counts: NDArray[np.int64]
    classes: list[Label]
    adds_classes: bool
    events: int
    forgotten: float
    owed: float
    """The part of that forgetting which has not reached the block yet."""

    def pieces(self) -> tuple[Columns, Columns]:
        """The places of the block as one row, and those of the other columns as one row each."""
        places = np.arange(len(self.names), dtype=np.int32)
        return places[None, : self.block_size], places[self.block_size :, None]


def describe(base: BayesianLearner, part: BayesianLearner) -> tuple[Legend, Columns]:
    """The legend of what `part` learned after `base`, and the part's columns that it lists."""
    _check_descent(base, part)
    state, vocabulary = part._state, part.vocabulary
    known, size = len(base.vocabulary), len(vocabulary)
    base_counts = np.pad(base._state.core.columns["count"][:known], (0, size - known))
    records = state.core.columns[:size]
    is_touched = (records["count"] > base_counts) | (records["origin"] != 0)
    outside = np.flatnonzero(is_touched & (records["slot"] < 0))
    columns = np.append(part._block(), outside).astype(np.int32)

    windows = state.core.windows[records["window"][columns]]
    windows["start"] -= part.n_learned
    legend = Legend(
        names=vocabulary.names(columns),
        fields=vocabulary.fields_of(columns),
        is_numeric=vocabulary.is_numeric(columns).tolist(),
        block_size=len(columns) - len(outside),
        columns=records[columns],
        windows=windows,
        base_counts=base_counts[columns],
        classes=part.classes,
        adds_classes=len(part.classes) > len(base.classes),
        events=part.n_learned - base.n_learned,
        forgotten=float(state.core.totals["clock"][0] - base._state.core.totals["clock"][0]),
        owed=float(state.core.totals["clock"][0] - state.belief["block_clock"][0]),
    )
    return legend, columns


def imitate(base: BayesianLearner, legend: Legend) -> Columns:
    """Give the base the part's columns, classes, units and priors, and its forgetting."""
    columns, _ = _admit(base, legend)
    state = base._state
    merge_calls.copy_settings(state, columns, legend.columns)
    merge_calls.forget(state, legend.forgotten - legend.owed)
    state.core.totals["clock"] += legend.owed
    return columns


def accommodate(model: BayesianLearner, legend: Legend) -> tuple[Columns, Columns]:
    """Give a model columns, outputs and units that also suit the evidence. Return the first two."""
    columns, outputs = _admit(model, legend)
    merge_calls.pool_columns(
        model._state, columns, legend.columns, legend.windows, legend.base_counts, legend.events
    )
    merge_calls.offer_seats(model._state, columns[: legend.block_size])
    return columns, outputs


def conversion(model: BayesianLearner, legend: Legend, columns: Columns) -> tuple[Floats, Floats]:
    """The evidence's weights are the model's times `scale`, and its intercept gains shift · θ."""
    records = model._state.core.columns
    has_unit = (records["window"][columns] > 0) & (legend.columns["limit"] > 1)
    scale = np.where(has_unit, records["per_unit"][columns] / legend.columns["per_unit"], 1.0)
    origins = np.zeros(len(records))
    origins[columns] = np.where(has_unit, legend.columns["origin"], 0.0)
    shift = (origins - records["origin"]) * records["per_unit"]
    return scale, shift.clip(-records["limit"], records["limit"])


def _admit(model: BayesianLearner, legend: Legend) -> tuple[Columns, Columns]:
    features = slice(model.fit_intercept, None)
    columns = np.full(len(legend.names), INTERCEPT, np.int32)
    columns[features] = model.vocabulary.adopt(
        legend.names[features], legend.fields[features], legend.is_numeric[features]
    )
    outputs = [class_target(c, model._targets) for c in legend.classes] if model._softmax else [0]
    model._make_room()
    merge_calls.add_outputs(model._state, model._outputs)
    return columns, np.array(outputs, np.int32)


def _check_descent(base: BayesianLearner, part: BayesianLearner) -> None:
    ours, theirs = ({"model": m.name, **m._get_params(), "seed": None} for m in (base, part))
    for option, value in ours.items():
        if theirs.get(option) != value:
            raise ValueError(f"cannot merge {option}={theirs.get(option)!r} with {value!r}")
    if part.n_learned < base.n_learned or not part.vocabulary.extends(base.vocabulary):
        raise ValueError("each part must have started as a copy of the base")
