"""The window's events as matrices, with a row for each column or output."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_logit.arrays import Floats, Indices, Integers, Records
from stream_logit.features.rows import INTERCEPT
from stream_logit.models.kernels import window
from stream_logit.models.kernels.links import LARGEST_LOGIT, softmax_along
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.terms import calls
from stream_logit.models.terms.definitions import Term, as_factors

_MOST_LOGITS = 75_000  # Many classes use only the latest events.
_SIMULATED = 2048
_NEGLIGIBLE = 0.1  # Of a class's mean curvature.


@dataclass(frozen=True)
class Sample:
    """Oldest first."""

    values: Floats
    """Raw, by place. Place 0, which inputs that are not watched have, is all zeros."""
    places: Indices
    offsets: Floats
    labels: Floats
    weights: Floats
    is_softmax: bool

    @classmethod
    def of(cls, state: Bayes, most: int = window.ROWS) -> Self:
        core, ring = state.core, state.window
        outputs, is_softmax = core.totals["outputs"][0], bool(core.totals["softmax"][0])
        at = window.latest(state, min(most, _MOST_LOGITS // max(outputs, 1)))
        values = ring.window_values[at, : 1 + core.terms.term_header["watched"][0]].T.copy()
        values[0] = 0.0
        classes = np.arange(outputs)[:, None] if is_softmax else np.ones((1, 1))
        return cls(
            values,
            core.terms.watched_places,
            ring.window_offsets[at, :outputs].T.copy(),
            1.0 * (ring.window_rows["target"][at] == classes),
            ring.window_rows["weight"][at],
            is_softmax,
        )

    @classmethod
    def simulated(cls, state: Bayes) -> Self:
        """For want of a window: independent inputs, of about their usual sizes and frequencies."""
        core, generator = state.core, np.random.default_rng(0)
        inputs = core.terms.watched[: 1 + core.terms.term_header["watched"][0], None]
        units, shape = core.scaler.units[core.scaler.places[inputs]], (len(inputs), _SIMULATED)
        z = generator.standard_normal(shape)
        numbers = units["origin"] + np.where(units["origin"], z, abs(z)) / units["per_unit"]
        values = np.where(core.scaler.places[inputs], numbers, 1.0) * (inputs != INTERCEPT)
        values *= generator.random(shape) * core.totals["learned"] < core.columns["count"][inputs]
        zeros = np.zeros((core.totals["outputs"][0], _SIMULATED))
        places, is_softmax = core.terms.watched_places, bool(core.totals["softmax"][0])
        return cls(values, places, zeros, zeros, np.ones(_SIMULATED), is_softmax)

    def __len__(self) -> int:
        return len(self.weights)

    def design(self, inputs: Integers, units: Records, terms: list[Term]) -> Floats:
        out = np.empty((len(inputs) + len(terms), len(self)))
        calls.standardize_rows(units, self.places[inputs], self.values, out)
        out[: len(inputs)][inputs == INTERCEPT] = 1.0
        calls.heights(as_factors(terms), self.places, self.values, out[len(inputs) :])
        return out

    def heights(self, terms: Records, dtype: type = np.float64) -> Floats:
        out: Floats = np.empty((len(terms), len(self)), dtype)
        calls.heights(terms, self.places, self.values, out)
        return out

    def errors(self, logits: Floats) -> tuple[Floats, Floats]:
        """Each logit's gradient r and curvature h, given the block's part of it."""
        logits = logits + self.offsets
        if self.is_softmax:
            p = softmax_along(logits, 0)
        else:
            p = 1 / (1 + np.exp(-logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT)))
        return self.weights * (self.labels - p), self.weights * p * (1 - p)


def grams(a: Floats, b: Floats, h: Floats) -> Floats:
    """Σ h·a bᵀ for each output. Among many classes, an event counts for only a few."""
    if len(h) == 1:
        scaled = b * (np.sqrt(h) if a is b else h)
        return ((scaled if a is b else a) @ scaled.T)[None]
    out = np.empty((len(h), len(a), len(b)))
    a_rows = np.ascontiguousarray(a.T, np.float32)
    b_rows = a_rows if a is b else np.ascontiguousarray(b.T, np.float32)
    for k, curvature in enumerate(h.astype(np.float32)):
        events = np.flatnonzero(curvature * len(curvature) > _NEGLIGIBLE * curvature.sum())
        rows = b_rows[events]
        rows *= (np.sqrt(curvature[events]) if a is b else curvature[events])[:, None]
        out[k] = (rows if a is b else a_rows[events]).T @ rows
    return out
