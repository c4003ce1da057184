"""Which changes of options a learner can take, and what each costs it."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from stream_logit.arrays import Integers, diagonals
from stream_logit.features.rereading import is_lost, reread_types
from stream_logit.features.schema import Schema
from stream_logit.models.amend.marginal import free_weights, marginalized
from stream_logit.models.amend.rebuilding import rebuilt
from stream_logit.models.learner import Learner
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.definitions import Term


def amended[Model: Learner[Any]](model: Model, options: Mapping[str, Any], schema: Schema) -> Model:
    """A new learner with these options and this schema. Raises ValueError with the reason."""
    blank = model.clone(dict(options))
    if model.n_learned:
        _check(model, blank)
    before = model.schema or Schema()
    lost = _lost_inputs(model, before, schema)
    if not len(lost) and blank.options == model.options:
        result = model.copy()
    else:
        block = free_weights(model._state)
        inputs = _block_inputs(model, blank, block, lost)
        terms = _kept_terms(block, inputs, blank._max_terms)
        result = rebuilt(model, blank, marginalized(model._state, block, lost, terms), lost, inputs)
    result.use_schema(reread_types(before, schema))
    return result


def _check(model: Learner[Any], blank: Learner[Any]) -> None:
    if blank.fit_intercept != model.fit_intercept:
        raise ValueError("fit_intercept cannot change, as every weight was learned with it")
    if blank._raw != model._raw:
        raise ValueError("a model cannot change between standard and raw units")


def _lost_inputs(model: Learner[Any], before: Schema, after: Schema) -> Integers:
    """Those that no event will have again."""
    vocabulary = model.vocabulary
    inputs = np.arange(1 + model._max_terms, len(vocabulary), dtype=np.int32)
    if before == after and model.schema:
        return inputs[:0]
    names, fields = vocabulary.names(inputs), vocabulary.fields_of(inputs)
    return inputs[is_lost(before, after, names, fields, vocabulary.is_numeric(inputs))]


def _block_inputs(
    model: Learner[Any], blank: Learner[Any], block: Block, lost: Integers
) -> Integers:
    """The commonest stay in a block that has become smaller."""
    inputs = block.inputs[np.isin(block.inputs, lost, invert=True)]
    room = blank.options.get("block_size", len(inputs)) + blank.fit_intercept
    counts = model._state.core.columns["count"][inputs] + (inputs == 0)
    return inputs[np.sort(np.argsort(-counts, kind="stable")[:room])]


def _kept_terms(block: Block, inputs: Integers, room: int) -> list[Term]:
    """The surest of those whose factors stay."""
    is_whole = np.array([all(ramp.input in inputs for ramp in term) for term in block.terms], bool)
    surety = (block.mean**2 / diagonals(block.covariance)).sum(axis=0)[len(block.inputs) :]
    rank = np.argsort(np.argsort(-(surety + 1) * is_whole))
    return [*compress(block.terms, is_whole & (rank < room))]
