"""Allocating, growing and saving the arrays that kernels work on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.features.design import new_design_row
from stream_logit.features.lexicon import FIRST_FIELD
from stream_logit.features.terms import FACTOR, Terms, new_terms
from stream_logit.features.units import new_scaler
from stream_logit.models.kernels import priors, window
from stream_logit.models.kernels import state as layout
from stream_logit.models.kernels.state import Bayes, Block, Core, Logits, Scratch, Sgd, Window
from stream_logit.native import symmetric
from stream_logit.native.compiling import in_python
from stream_logit.native.memory import aligned_zeros
from stream_logit.persistence.records import by_name

Arrays = dict[str, NDArray[Any]]


class Capacity(NamedTuple):
    columns: int
    numbers: int
    groups: int
    outputs: int
    terms: int = 0
    """In use. All that there may be have a column, beyond those that `columns` counts."""

    def with_room(self) -> Capacity:
        """The next powers of two, so that growing costs constant time per column."""
        return Capacity(*(size and 1 << (size - 1).bit_length() for size in self))

    def holds(self, other: Capacity) -> bool:
        return all(ours >= theirs for ours, theirs in zip(self, other, strict=True))


def new_bayes(
    capacity: Capacity, block_size: int, fixed_prior: float | None, max_terms: int
) -> Bayes:
    outputs, watched = capacity.outputs, min(block_size, capacity.columns)
    block = new_block(watched + min(capacity.terms, max_terms), outputs)
    capacity = capacity._replace(columns=capacity.columns + max_terms)
    terms, rows = new_terms(max_terms, capacity.columns, watched), window.ROWS if max_terms else 0
    groups, width = np.zeros(capacity.groups, layout.GROUP), len(block.z)
    groups["dispersion"] = 1.0
    groups["prior"] = fixed_prior or priors.NEW_FIELD_PRIOR
    groups["prior"][:FIRST_FIELD] = fixed_prior or (priors.INTERCEPT_PRIOR, priors.NUMBER_GUESS)
    return Bayes(
        _new_core(capacity, fixed_prior is not None, terms),
        _new_scratch(capacity, block, len(terms.watched)),
        belief=np.zeros(1, layout.BELIEF),
        groups=groups,
        classes=np.zeros(max(outputs, 2), layout.CLASS),
        members=np.zeros(width, np.uint32),
        covariance=aligned_zeros(outputs, symmetric.cell_count(width)),
        variance_ratio=np.ones((outputs, capacity.columns)),
        waypoints=np.zeros((2, outputs, width)),
        trend=np.zeros((outputs, width)),
        window=Window(
            np.zeros(1, layout.SEARCH),
            np.zeros(rows, layout.WINDOW_ROW),
            np.zeros((rows, len(terms.watched))),
            np.zeros((rows, outputs)),
        ),
    )


def new_sgd(capacity: Capacity, raw: bool) -> Sgd:
    return Sgd(
        _new_core(capacity, raw, new_terms(0, 0, 0)),
        _new_scratch(capacity, new_block(0, capacity.outputs), 0),
        descent=np.zeros(1, layout.DESCENT),
        squares=np.zeros((capacity.outputs, capacity.columns)),
        pending=np.zeros((capacity.outputs, capacity.columns)),
        touched=np.zeros(capacity.columns, np.uint32),
        is_touched=np.zeros(capacity.columns, np.bool_),
        class_weights=np.zeros(max(capacity.outputs, 2)),
    )


def new_block(size: int, outputs: int = 1) -> Block:
    width = in_python(symmetric.padded)(size)
    vectors = aligned_zeros(width), aligned_zeros(outputs, width), aligned_zeros(width)
    return Block(*vectors, np.empty(width, np.uint32), np.empty(width, np.uint32))


def _new_core(capacity: Capacity, raw: bool, terms: Terms) -> Core:
    columns = np.zeros(capacity.columns, layout.COLUMN)
    columns["slot"] = -1
    scaler = new_scaler(capacity.columns, capacity.numbers, raw)
    mean = np.zeros((capacity.outputs, capacity.columns))
    return Core(np.zeros(1, layout.TOTALS), scaler, terms, columns, mean)


def _new_scratch(capacity: Capacity, block: Block, places: int) -> Scratch:
    logits = Logits(*np.zeros((len(Logits._fields), capacity.outputs)))
    return Scratch(new_design_row(capacity.columns + 1, places), logits, block)


def lasting_arrays(state: Bayes | Sgd) -> Arrays:
    """Without the window's rows that are still empty."""
    arrays = dict(_lasting(state))
    for name in Window._fields[1:] if isinstance(state, Bayes) else ():
        arrays[name] = arrays[name][: arrays["search"]["kept"][0]]
    return arrays


def terms(arrays: Arrays) -> int:
    return int(np.count_nonzero(by_name(arrays["factors"], FACTOR)["input"][:, 0]))


def _lasting(state: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, part in state._asdict().items():
        if isinstance(part, np.ndarray):
            yield name, part
        elif not isinstance(part, Scratch):
            yield from _lasting(part)


def fill(state: Bayes | Sgd, arrays: Arrays) -> None:
    """Copy in as much of each array as fits."""
    for name, target in _lasting(state):
        overlap = tuple(map(slice, map(min, target.shape, arrays[name].shape, strict=True)))
        part, place = arrays[name][overlap], target[overlap]
        if target.dtype.names:  # NumPy would copy records field by field, which is slow.
            part = part if part.dtype == target.dtype else by_name(part, target.dtype)
            part, place = np.ascontiguousarray(part).view(np.uint8), place.view(np.uint8)
        place[...] = part
