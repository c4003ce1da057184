"""Filling a blank learner with what another knows, under new indices."""

import dataclasses
from typing import Any

import numpy as np

from stream_logit.arrays import Integers, diagonals, times
from stream_logit.features.lexicon import FIRST_FIELD
from stream_logit.features.rows import INTERCEPT
from stream_logit.models import weights
from stream_logit.models.amend.marginal import Marginal
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels import window
from stream_logit.models.kernels.state import Bayes, Core, Sgd
from stream_logit.models.learner import Learner
from stream_logit.models.terms import exchange, schedule
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.definitions import renumbered
from stream_logit.models.terms.linearisation import inverse

_LIGHTEST = 1e-12


def rebuilt[Model: Learner[Any]](
    old: Model, new: Model, marginal: Marginal, lost: Integers, members: Integers
) -> Model:
    """`members` are the inputs of the marginal's block that keep their covariances."""
    vocabulary = old.vocabulary
    inputs = np.setdiff1d(np.arange(1 + old._max_terms, len(vocabulary)), lost).astype(np.int32)
    index = np.zeros(len(vocabulary), np.int32)
    index[inputs] = new.vocabulary.adopt(
        vocabulary.names(inputs), vocabulary.fields_of(inputs), [*vocabulary.is_numeric(inputs)]
    )
    new._labels, new._targets = old.classes, dict(old._targets)
    new._add_columns()

    columns = np.append(INTERCEPT, inputs).astype(np.int32)
    _copy_core(old._state, new._state.core, columns, index[columns])
    block = marginal.block
    new._state.core.mean[: len(block.mean), index[block.inputs]] = block.mean[
        :, : len(block.inputs)
    ]
    if isinstance(new, BayesianLearner):
        _copy_belief(old._state, new._state, columns, index[columns])
        _set_block(old._state, new, block, members, index)
        _copy_window(old._state, new._state, marginal, members, index)
    else:
        _copy_descent(old._state, new._state, columns, index[columns])
    new.set_version(old.version)
    return new


def _copy_core(old: Bayes | Sgd, core: Core, source: Integers, target: Integers) -> None:
    for name in ("learned", "outputs", "clock"):
        core.totals[name] = old.core.totals[name]
    groups = core.columns["group"][target]
    core.columns[target] = old.core.columns[source]
    core.columns["group"][target], core.columns["slot"][target] = groups, -1
    outputs = core.totals["outputs"][0]
    core.mean[:outputs, target] = weights.means(old, source).T
    if isinstance(old, Sgd):  # Those means have had all their decay.
        core.columns["clock"][target] = core.totals["clock"][0]
    units = weights.units_of(old.core, source)
    core.scaler.units[core.scaler.places[target]] = units
    centred = target[units["origin"] != 0]
    core.scaler.centred[: len(centred)], core.scaler.header["centred"] = centred, len(centred)


def _copy_descent(old: Sgd, new: Sgd, source: Integers, target: Integers) -> None:
    outputs = old.core.totals["outputs"][0]
    new.squares[:outputs, target] = old.squares[:outputs, source]
    new.pending[:outputs, target] = old.pending[:outputs, source]
    touched = target[old.is_touched[source]]
    new.is_touched[touched], new.touched[: len(touched)] = True, touched
    new.descent[["steps", "batched"]] = old.descent[["steps", "batched"]]
    new.descent["touched"] = len(touched)
    new.class_weights[: max(outputs, 2)] = old.class_weights[: max(outputs, 2)]


def _copy_belief(old: Bayes, new: Bayes, source: Integers, target: Integers) -> None:
    outputs, own = old.core.totals["outputs"][0], new.belief.copy()
    new.belief[:] = old.belief
    for name in ("block_size", "jaakkola", "adaptive"):
        new.belief[name] = own[name]
    if not (old.belief["adaptive"][0] and own["adaptive"][0]):
        new.belief["rate"] = own["rate"]
    new.classes[: max(outputs, 2)] = old.classes[: max(outputs, 2)]
    new.variance_ratio[:outputs, target] = old.variance_ratio[:outputs, source]
    if not new.core.scaler.header["raw"][0]:
        new.groups[:FIRST_FIELD] = old.groups[:FIRST_FIELD]
        new.groups[new.core.columns["group"][target]] = old.groups[
            old.core.columns["group"][source]
        ]
        return
    # The fixed prior may have changed. The evidence of each weight stays.
    prior, was = new.groups["prior"][INTERCEPT], old.groups["prior"][INTERCEPT]
    ratios = new.variance_ratio[:outputs, target]
    kept = 1 / (1 + (1 / prior - 1 / was) * was * ratios)
    new.core.mean[:outputs, target] *= kept
    new.variance_ratio[:outputs, target] = ratios * kept * was / prior
    new.core.columns["prior"][target] = prior


def _set_block(
    old: Bayes, new: BayesianLearner, block: Block, members: Integers, index: Integers
) -> None:
    state, outputs = new._state, len(block.mean)
    if new.prior_variance is not None:
        block = _with_prior(block, new.prior_variance)
    inputs, size = index[block.inputs], len(block.inputs)
    state.core.columns["prior"][inputs] = block.prior[:size]
    state.core.columns["clock"][inputs] = state.core.totals["clock"][0]
    state.variance_ratio[:outputs, inputs] = (diagonals(block.covariance) / block.prior)[:, :size]

    at = np.flatnonzero([*np.isin(block.inputs, members), *[True] * len(block.terms)])
    terms, covariance = renumbered(block.terms, index), block.covariance[:, at[:, None], at]
    if new._max_terms:
        window.watch_only(state.core, index[members])
    held, counts = weights.columns_of_terms(old.core), old.core.columns["count"]
    pairs = zip(terms, block.terms, strict=True)
    heights = {term: counts[held[was]] / max(new.n_learned, 1) for term, was in pairs}
    new._store(
        Block(index[members], terms, block.prior[at], block.mean[:, at], covariance, heights)
    )


def _with_prior(block: Block, variance: float) -> Block:
    precision = inverse(block.covariance)
    covariance = inverse(precision + np.diag(1 / variance - 1 / block.prior))
    mean, prior = times(covariance @ precision, block.mean), np.full_like(block.prior, variance)
    changed = dataclasses.replace(block, prior=prior, mean=mean, covariance=covariance)
    return block if (block.prior == variance).all() else changed


def _copy_window(
    old: Bayes, new: Bayes, marginal: Marginal, members: Integers, index: Integers
) -> None:
    """Events that were picked by a lost column serve the next amendment, but no search."""
    if not len(new.window.window_rows):
        return
    new.window.search[["information", "misfit"]] = old.window.search[["information", "misfit"]]
    used = marginal.events
    if len(members) == len(marginal.block.inputs) and not (used and used.rows is None):
        events = exchange.latest_events(old, members, window.ROWS)
        if used and used.rows is not None:
            is_used = np.isin(window.latest(old, window.ROWS), used.rows)
            rows = events.rows[is_used]
            rows["weight"], rows["log_kept"] = _LIGHTEST, 0.0
            events = exchange.Events(rows, events.values[is_used], used.offsets)
        outputs = np.arange(len(marginal.block.mean), dtype=np.int32)
        exchange.add_events(new, events, index[members], outputs)
    schedule.start(new)
