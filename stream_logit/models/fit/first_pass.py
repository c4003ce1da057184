"""The terms and priors of a batch, from streaming it in an order that only its contents decide.

A prior is earned from events that are scored before they are learned, and an optimum has none.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_logit.arrays import Floats, Integers, Record
from stream_logit.features.batches import concatenate
from stream_logit.features.rows import Rows
from stream_logit.models import weights
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.labelling import LabelledRows
from stream_logit.models.learner import Learner
from stream_logit.models.terms.definitions import Term, renumbered
from stream_logit.models.terms.exchange import Events, latest_events

Hashes = NDArray[np.uint64]

_LAST_SEARCHES = 3


class FirstPass(NamedTuple):
    """In the numbering of the learner that is being fitted."""

    terms: list[Term]
    priors: Floats
    groups: dict[int, Record]
    events: Events
    event_inputs: Integers
    event_outputs: Integers
    information: float


def first_pass(blank: Learner[Bayes], batch: LabelledRows) -> FirstPass:
    """A twin does the streaming, with its own order of the names and classes too."""
    twin, ours = blank.clone(), blank.vocabulary
    names, first = ours.names(), len(ours) - blank.n_features
    inputs = np.array(sorted(range(first, len(names)), key=lambda j: repr(names[j])), np.int32)
    theirs = np.zeros(len(names), np.int32)
    theirs[inputs] = twin.vocabulary.adopt(
        ours.names(inputs), ours.fields_of(inputs), ours.is_numeric(inputs).tolist()
    )
    rows, outputs = _shuffled(batch, theirs)
    twin._labels = rows.classes or twin._labels
    twin._run(rows, np.empty((len(rows.targets), 0)))
    for _ in range(_LAST_SEARCHES if twin._max_terms else 0):
        twin._search()

    state, back = twin._state, np.zeros(len(twin.vocabulary), np.int32)
    back[theirs] = np.arange(len(names))
    terms, block = weights.columns_of_terms(state.core), weights.block_inputs(state)
    theirs[1 : 1 + len(terms)], block = [*terms.values()], block[blank.fit_intercept :]
    groups = np.zeros(len(blank._state.groups), np.int32)
    groups[blank._state.core.columns["group"][inputs]] = state.core.columns["group"][theirs[inputs]]
    return FirstPass(
        renumbered(terms, back),
        state.core.columns["prior"][theirs],
        {ours: state.groups[groups[ours]] for ours in np.flatnonzero(groups).tolist()},
        latest_events(state, block, len(rows.targets)),
        back[block],
        outputs,
        state.window.search["information"][0],
    )


def _shuffled(batch: LabelledRows, numbers: Integers) -> tuple[LabelledRows, Integers]:
    """Its labelled rows, with `numbers[j]` for input j, and what its new outputs were."""
    rows, labelled = concatenate(batch.chunks), np.flatnonzero(batch.targets >= 0)
    ranks = np.argsort(np.argsort([*map(repr, batch.classes or [False, True])]))
    inputs = numbers[np.maximum(rows.inputs, 0)]
    sums = np.cumsum(_mix(_mix(inputs.astype(np.uint64)) ^ rows.values.view(np.uint64)))
    keys = np.diff(np.append(np.uint64(0), sums)[rows.starts]) + ranks[batch.targets].astype(
        np.uint64
    )
    keys = _mix(_mix(keys) ^ batch.weights.view(np.uint64))[labelled]
    order = np.argsort(keys)
    # Equal rows are told apart by their count, or else they would all come together.
    repeats = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    order = labelled[order[np.argsort(_mix(keys[order] + repeats.astype(np.uint64)))]]

    table = sparse.csr_array((rows.values, inputs, rows.starts))[order]
    table.sort_indices()
    rows = Rows(table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data)
    targets, outputs, classes = batch.targets[order], np.zeros(1, np.int32), None
    if batch.classes is not None:  # A softmax numbers its classes as they come.
        outputs = targets[np.sort(np.unique(targets, return_index=True)[1])]
        targets, classes = (
            np.argsort(outputs).astype(np.int32)[targets],
            [batch.classes[k] for k in outputs],
        )
    return LabelledRows([rows], targets, batch.weights[order], {}, classes), outputs


def _mix(bits: Hashes) -> Hashes:
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(32)
