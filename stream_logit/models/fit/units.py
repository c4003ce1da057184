"""Each number's origin and unit, from all of its values at once."""

import numpy as np
from scipy import sparse

from stream_logit.arrays import Floats
from stream_logit.features import units
from stream_logit.features.units import Scaler

_FAR = 6.0  # Median distances.
_WILD_GAP = 10.0


def fit_units(scaler: Scaler, raw: sparse.csc_array) -> None:
    size = raw.shape[0]
    for j in np.flatnonzero(scaler.places):
        values = raw.data[raw.indptr[j] : raw.indptr[j + 1]]
        observed = size - np.isnan(values).sum()
        values = np.sort(values[~np.isnan(values) & (values != 0)])
        if not len(values):
            continue
        values = values.clip(-units.LARGEST_VALUE, units.LARGEST_VALUE)
        may_centre = bool(scaler.header["intercept"][0]) and 2 * len(values) > observed
        if may_centre:
            values = np.sort(np.append(values, np.zeros(observed - len(values))))
        origin, unit, limit, count = _unit_of(values, may_centre)
        fields = ["origin", "per_unit", "limit", "start", "earlier", "length"]
        fitted = origin, 1 / unit, limit, size, count, max(count, units.FIRST_WINDOW)
        scaler.units[fields][scaler.places[j]] = fitted

    centred = np.flatnonzero(scaler.units["origin"][scaler.places])
    scaler.centred[: len(centred)], scaler.header["centred"] = centred, len(centred)


def _unit_of(values: Floats, may_centre: bool) -> tuple[float, float, float, int]:
    """Origin, unit, limit and the count off the origin. The limit takes in all but wild values."""
    origin = values[len(values) // 2] if may_centre else 0.0
    distances = np.sort(np.abs(values[values != origin] - origin))
    if not len(distances):
        return origin, max(abs(origin), units.SMALLEST_UNIT), units.FIRST_LIMIT, 0

    # Values are wild from the first wide gap that lies well beyond the typical distance.
    far = _FAR * distances[(len(distances) - 1) // 2]
    gaps = np.flatnonzero(distances[1:] > _WILD_GAP * np.maximum(distances[:-1], far))
    tame = values[np.abs(values - origin) <= distances[gaps[0] if len(gaps) else -1]]
    if may_centre and 3 * (tame == origin).sum() < len(tame):
        origin += (tame - origin).mean()
    offsets = tame[tame != origin] - origin
    unit = max(np.sqrt(np.mean(offsets**2)), units.SMALLEST_UNIT)
    return origin, unit, max(units.FIRST_LIMIT, 1.001 * np.abs(offsets).max() / unit), len(offsets)
