"""Screening: a rough score for the product of each parent with each ramp of each input.

An input's knots cut it into segments, and any ramp between two knots is a weighted sum of the
segments' own. So a few matrix products give the sums for all ramps and parents.
"""

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.models.terms import calls
from stream_logit.models.terms.definitions import Ramp, ramp_factors
from stream_logit.models.terms.sample import Sample

_SEGMENTS = 8
_QUANTILE_EVENTS = 512
_RIDGE = 0.5  # Keeps a ramp that is on for a handful of events from scoring high.

_FIRST, _LAST = np.triu_indices(_SEGMENTS + 1, 1)  # Each ramp's knots.
_SPANS = (np.arange(_SEGMENTS)[:, None] >= _FIRST) & (np.arange(_SEGMENTS)[:, None] < _LAST)


class Ramps:
    """Those of some inputs. `phase` shifts the quantiles, so that each search tries other knots."""

    def __init__(self, sample: Sample, inputs: Integers, is_numeric: Mask, phase: float) -> None:
        self.inputs, self.knots = inputs, np.empty((len(inputs), _SEGMENTS + 1))
        values = sample.values[sample.places[inputs], :: len(sample) // _QUANTILE_EVENTS + 1]
        calls.choose_knots(np.sort(values, axis=1), phase, self.knots)
        self.knots[~is_numeric] = [0.0, 1.0] + [np.nan] * (_SEGMENTS - 1)
        widths = np.diff(self.knots)
        self.exists = widths > 0
        self._owners, lower = np.nonzero(self.exists)
        ends = self.knots[self._owners, lower], self.knots[self._owners, lower + 1]
        self._segments = sample.heights(ramp_factors(inputs[self._owners], *ends), np.float32)
        spans = np.where(self.exists, widths, 0.0)[:, :, None] * _SPANS
        self._shares = (spans / (spans.sum(axis=1, keepdims=True) + 1e-300)).astype(np.float32)

    def ramp(self, j: int, start: int, end: int) -> Ramp:
        return Ramp(int(self.inputs[j]), float(self.knots[j, start]), float(self.knots[j, end]))

    def screen(self, parents: Floats, r: Floats, h: Floats, among: Mask) -> tuple[Floats, NDArray]:
        """For each of some inputs and each parent, the best ramp's score, and its two knots.

        A score is (Σ r·f)² / Σ h·f², where f is the product less its mean within the parent.
        """
        exists, shares = self.exists[among], self._shares[among]
        segments = self._segments if among.all() else self._segments[among[self._owners]]

        def by_segment(rows: Floats, matrix: Floats) -> Floats:
            sums: NDArray = np.zeros((*exists.shape, len(rows)), np.float32)
            sums[exists] = matrix @ rows.T
            return sums.mT

        weighted = parents * parents * h.sum(axis=0)
        mass, sums = weighted.sum(axis=1)[:, None] + 1e-9, by_segment(weighted, segments)
        means = sums @ shares / mass
        # Where a later segment has begun, an earlier one is 1.
        squares = by_segment(weighted, segments * segments) @ shares**2
        squares += sums @ (2 * shares * (shares.cumsum(axis=1) - shares))
        spreads = np.maximum(squares - means * means * mass, 0.0)

        scores, rising, falling = np.zeros((3, *means.shape), np.float32)
        for residuals, fraction in zip(r, h @ (parents * parents).T / mass.T, strict=True):
            scaled = parents * residuals
            total, sums = scaled.sum(axis=1)[:, None], by_segment(scaled, segments) @ shares
            scores += (sums - means * total) ** 2 / (spreads * fraction[:, None] + _RIDGE)
            rising, falling = rising + sums**2, falling + (total - sums) ** 2
        scores *= exists[:, None, _LAST - 1]
        falls = (falling + 1) * squares > (rising + 1) * (squares + mass * (1 - 2 * means))

        best = scores.argmax(axis=2)[..., None]
        knots = np.concatenate([_FIRST[best], _LAST[best]], axis=2)
        knots = np.where(np.take_along_axis(falls, best, axis=2), knots[..., ::-1], knots)
        return scores.max(axis=2), knots
