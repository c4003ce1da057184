"""From logits to probabilities, which are never exactly 0 or 1."""

import math

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.models.kernels.state import Logits
from stream_logit.native.compiling import shared_subroutine, subroutine

LARGEST_LOGIT = 34.0
_SMALLEST = 1 / (1 + math.exp(LARGEST_LOGIT))

# The quadrature's relative error is about 1e-4 at worst, and 1e-6 for a variance under 1.
_NARROW, _WIDE = 0.04, 100.0  # Variances.
_REACH = 5.5  # Deviations.
_LONGEST_STEP = 1.25  # Logits.
_LOGISTIC_VARIANCE = math.pi**2 / 3


def softmax_along(logits: Floats, axis: int) -> Floats:
    """`softmax` for NumPy's arrays."""
    gaps = logits - logits.max(axis=axis, keepdims=True, initial=-math.inf)
    odds = np.exp(np.maximum(gaps, -LARGEST_LOGIT))
    return odds / odds.sum(axis=axis, keepdims=True)


@subroutine
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@subroutine
def bounded(probability: float) -> float:
    return min(max(probability, _SMALLEST), 1 - _SMALLEST)


@subroutine
def softmax(scores: Floats) -> None:
    """Turn scores into probabilities, in place."""
    top = -math.inf
    for score in scores:
        top = max(top, score)
    for k in range(len(scores)):
        scores[k] = math.exp(max(scores[k] - top, -LARGEST_LOGIT))
    _normalize(scores)


@subroutine
def _normalize(shares: Floats) -> None:
    total = 0.0
    for share in shares:
        total += share
    for k in range(len(shares)):
        shares[k] /= total


@subroutine
def expected_sigmoid(m: float, c: float) -> tuple[float, float, float]:
    """The means of σ, σ′ and σ″ over N(m, c). They keep their digits far into the lower tail."""
    if c >= _NARROW:
        return _integrate(m, c)
    # E f(m + ε) = f + f″c/2 + f⁗c²/8 + ..., and each derivative of σ is a polynomial in σ.
    odds = math.exp(-min(max(m, -200.0), 200.0))
    p = 1 / (1 + odds)
    h, a, b = odds * p * p, c / 2, c * c / 8
    t = h * (1 - 2 * p)
    return (
        p + t * (a + b * (1 - 12 * h)),
        h * (1 + a * (1 - 6 * h) + b * (1 - h * (30 - 120 * h))),
        t * (1 + a * (1 - 12 * h) + b * (1 - h * (60 - 360 * h))),
    )


@shared_subroutine
def _integrate(m: float, c: float) -> tuple[float, float, float]:
    """By the trapezoid rule, whose nodes and weights are running products."""
    # Against a very wide normal, σ is a step. A gentler one serves, with its variance taken off.
    slope = min(math.sqrt((_WIDE + _LOGISTIC_VARIANCE) / (c + _LOGISTIC_VARIANCE)), 1.0)
    low, c = max(-abs(m) * slope, -200.0), min(c, _WIDE)
    deviation = math.sqrt(c)
    step = min(deviation, _LONGEST_STEP)
    stride = step / deviation
    start = min(low + c, 0.0) - _REACH * deviation  # The lower tail tilts the normal by c.
    x = (start - low) / deviation

    weight = stride * math.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    ratio, decay = math.exp(-stride * (x + stride / 2)), math.exp(-stride * stride)
    odds, odds_ratio = math.exp(-start), math.exp(-step)
    value = first = second = 0.0
    for _ in range(int(2 * _REACH / stride) + 1):
        p = 1 / (1 + odds)
        h = weight * p * (odds * p)
        value, first, second = value + weight * p, first + h, second + h * (1 - 2 * p)
        weight, ratio, odds = weight * ratio, ratio * decay, odds * odds_ratio
    if m > 0:
        value, second = 1 - value, -second
    return value, first * slope, second * slope * slope


@shared_subroutine
def set_rests(logits: Logits, classes: int) -> None:
    """For each class, the mean and variance of the log-sum-exp of the other classes' logits.

    A class's probability is σ(its logit − that rest), so a softmax is a binary problem for each.
    """
    means, variances, odds = logits.means, logits.variances, logits.rest_means
    top, second = (0, 1) if means[0] >= means[1] else (1, 0)
    for k in range(2, classes):
        if means[k] > means[second]:
            top, second = (k, top) if means[k] > means[top] else (top, k)
    # The sums leave the top class out, so that taking one class off them loses no digits.
    total = linear = square = 0.0
    for k in range(classes):
        odds[k] = math.exp(means[k] - means[second]) if k != top else 0.0
        total, linear = total + odds[k], linear + odds[k] * variances[k]
        square += odds[k] * odds[k] * variances[k]
    gap = math.exp(means[second] - means[top])
    for k in range(classes):
        if k == top:
            _set_rest(logits, k, means[second], total, linear, square)
        else:
            own = odds[k] * variances[k]
            _set_rest(
                logits,
                k,
                means[top],
                1 + gap * (total - odds[k]),
                variances[top] + gap * max(linear - own, 0.0),
                variances[top] + gap * gap * max(square - odds[k] * own, 0.0),
            )


@subroutine
def _set_rest(
    logits: Logits, k: int, origin: float, total: float, linear: float, square: float
) -> None:
    """With shares q, the variance is Σq²c, and the mean rises by Σq(1 − q)c/2 while that is small.

    When it is large the log-sum-exp is a maximum, which rises only as the root of c.
    """
    variance = square / (total * total)
    rise = max(linear / total - variance, 0.0) / 2
    logits.rest_means[k] = origin + math.log(total) + rise / math.sqrt(1 + 2 * rise)
    logits.rest_variances[k] = variance


@shared_subroutine
def expected_softmax(logits: Logits, classes: int) -> None:
    """Set the probabilities: the mean of the softmax over independent normal logits."""
    probabilities = logits.probabilities[:classes]
    if classes < 2:
        probabilities[:] = 1.0
        return
    set_rests(logits, classes)
    for k in range(classes):
        m, c = against_rest(logits, k)
        probabilities[k] = bounded(expected_sigmoid(m, c)[0])
    _normalize(probabilities)


@subroutine
def against_rest(logits: Logits, k: int) -> tuple[float, float]:
    return logits.means[k] - logits.rest_means[k], logits.variances[k] + logits.rest_variances[k]
