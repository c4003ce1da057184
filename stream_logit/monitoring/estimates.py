"""Figures of quality from weighted sums, with 95% confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.models.intervals import deviations

DEVIATIONS = deviations(0.95)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole > 0 else None


def ratio(sums: Floats, products: Floats, above: int, below: int) -> Estimate | None:
    """Of two entries of Σw·v, given Σw²·vvᵀ. The interval is that of the delta method."""
    if (value := share(sums[above], sums[below])) is None:
        return None
    residual = np.zeros(len(sums))
    residual[above], residual[below] = 1.0, -value
    squares = float(residual @ products.reshape(len(sums), -1) @ residual)
    margin = DEVIATIONS * math.sqrt(max(squares, 0.0)) / float(sums[below])
    return Estimate(value, value - margin, value + margin)


def rate(hits: float, weight: float, hit_squares: float, miss_squares: float) -> Estimate:
    """With Wilson's interval, for as many events of equal weight as would be as precise.

    >>> [round(end, 3) for end in rate(5, 100, 5, 95)]
    [0.05, 0.022, 0.112]
    """
    p = min(hits / weight, 1.0)
    if 0 < p < 1 and hit_squares > 0 and miss_squares > 0:
        n = weight**2 * p * (1 - p) / (hit_squares * (1 - p) ** 2 + miss_squares * p**2)
    else:
        n = weight**2 / (hit_squares + miss_squares)
    z2 = DEVIATIONS**2
    centre, margin = n * p + z2 / 2, math.sqrt(z2 * (n * p * (1 - p) + z2 / 4))
    low, high = (centre - margin) / (n + z2), (centre + margin) / (n + z2)
    return Estimate(p, min(max(low, 0.0), p), max(min(high, 1.0), p))


def auc(histograms: Floats, typical_weights: Floats) -> Estimate | None:
    """From the weight of the negatives and of the positives at each rank. Ties count half.

    The variance is DeLong's, and `typical_weights` is Σw²/Σw of each of the two classes. The
    interval is taken on the logit scale, and is wide while either class has few events.
    """
    totals = histograms.sum(axis=1)
    if not (totals > 0).all():
        return None
    negatives, positives = shares = histograms / totals[:, None]
    placements = np.array(
        [1 - positives.cumsum() + positives / 2, negatives.cumsum() - negatives / 2]
    )
    value = min(float(positives @ placements[1]), 1.0)
    counts = totals / typical_weights
    # As if each class had one more event, ranked at random.
    variances = (counts * (shares * (placements - value) ** 2).sum(axis=1) + 1 / 12) / (counts + 1)
    centre = (value * counts.min() + 0.25) / (counts.min() + 0.5)
    margin = DEVIATIONS * math.sqrt((variances / counts).sum()) / (centre * (1 - centre))
    factor = math.exp(-margin)
    low = centre * factor / (centre * factor + 1 - centre)
    high = centre / (centre + (1 - centre) * factor)
    return Estimate(value, min(float(low), value), max(float(high), value))


def auc_difference(ours: Estimate, theirs: Estimate, correlation: float) -> Estimate:
    """On the same events, whose two ranks have this correlation (Hanley and McNeil, 1983)."""
    a, b = (ours.high - ours.low) / 2, (theirs.high - theirs.low) / 2
    # An AUC sees only the order, whose correlation is Spearman's.
    spearman = 6 / math.pi * math.asin(correlation / 2)
    value = ours.value - theirs.value
    margin = math.sqrt(max(a * a + b * b - 2 * spearman * a * b, 0.0))
    return Estimate(value, value - margin, value + margin)


def correlation(products: Floats) -> float:
    """Of x and y, from Σvvᵀ with v = (1, x, y). It is 0 if either is constant."""
    matrix = products.reshape(3, 3)
    centred = matrix[0, 0] * matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:])
    (xx, xy), (_, yy) = centred.tolist()
    is_varied = min(xx, yy) > 1e-6 * matrix[0, 0] ** 2
    return min(max(xy / math.sqrt(xx * yy), -1.0), 1.0) if is_varied else 0.0


def average_precision(histograms: Floats) -> float | None:
    """The precision at each positive's rank, averaged over the positives."""
    negatives, positives = histograms[:, ::-1]
    caught, flagged, at = positives.cumsum(), (positives + negatives).cumsum(), positives > 0
    return share(positives[at] @ (caught[at] / flagged[at]), caught[-1])
