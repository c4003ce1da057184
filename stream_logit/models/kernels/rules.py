"""The scalar problem of each event: its gradient g and curvature h, from a logit that is N(m, c).

`update` has what is done with them.
"""

import math

from stream_logit.models.kernels import links
from stream_logit.models.kernels.state import Logits
from stream_logit.models.kernels.update import shrink
from stream_logit.native.compiling import shared_subroutine, subroutine

_TOLERANCE = 0.01  # Of the last step, which leaves about its square as the error.
_LONGEST_MOVE = 0.3  # In logits, for each part of a heavy event.


@subroutine
def rvga(m: float, c: float, label: int, weight: float) -> tuple[float, float]:
    """The recursive variational Gaussian approximation (Lambert, Bonnabel and Bach, 2022).

    With means over the logit's posterior N(m′, c′), where m′ = m + cg and c′ = c/(1 + hc),

        g = y − E σ        h = E σ′
    """
    sign = 2 * label - 1  # Mirror a negative event, so that 1 − σ keeps its digits.
    m *= sign
    reach = weight * c
    after, variance, low, high, stride = m, c, m, m + reach, math.inf
    miss, slope, last_change, damping = 0.0, 0.0, 0.0, 1.0
    for _ in range(1000):  # Newton's method on m′, kept inside a bracket. c′ follows when close.
        miss, slope, bend = links.expected_sigmoid(-after, variance)
        d = 1 + reach * slope
        step = (m + reach * miss - after) / d
        sharpness = max(slope / miss, abs(bend) / slope)  # How fast they change, per logit.
        if abs(step) * sharpness > 0.3:
            low, high = (after, high) if step > 0 else (low, after)
            if not low <= after + step <= high or abs(step) > stride / 2:
                step = (low + high) / 2 - after
            after, stride = after + step, abs(step)
            continue
        change = c / (d - reach * bend * step) - variance
        drift = bend * change / 2 / d  # Of the miss.
        error = max(abs(step) * sharpness, abs(change) * max(sharpness**2, 1 / (1 + variance)))
        if error < _TOLERANCE:
            miss, slope = miss - slope * step + drift, slope - bend * step
            break
        damping = damping / 2 if change * last_change < 0 else min(1.25 * damping, 1.0)
        after, variance = after + step + damping * reach * drift, variance + damping * change
        last_change = change
        low, high, stride = m, m + reach, math.inf
    return sign * weight * miss, weight * slope


@subroutine
def jaakkola(m: float, c: float, label: int, weight: float, past: float) -> tuple[float, float]:
    """The Jaakkola–Jordan bound, tightened by iterating on its parameter ξ.

    `past` is NaN to iterate until ξ settles. Drugowitsch's routine stops sooner, by a rule on the
    whole bound; to follow it, pass logdet V + μᵀV⁻¹μ.
    """
    lean = weight * (label - 0.5)
    xi, h = 0.0, weight / 4
    bound = _bound(m, c, lean, xi, h, past)
    for _ in range(500):
        d = 1 + h * c
        previous_xi, xi = xi, math.sqrt(c / d + ((m + lean * c) / d) ** 2)
        h = weight * (math.tanh(xi / 2) / (2 * xi) if xi else 0.25)
        previous_bound, bound = bound, _bound(m, c, lean, xi, h, past)
        # A bound that falls does so by rounding alone, which also means convergence.
        if abs(xi - previous_xi) <= 1e-12 * xi or bound - previous_bound < 1e-5 * abs(bound):
            break
    return (lean - h * m) / (1 + h * c), h


@subroutine
def _bound(m: float, c: float, lean: float, xi: float, h: float, past: float) -> float:
    if math.isnan(past):
        return past
    total = past + evidence_gain(m, c, lean, h)
    return (total - xi + h * xi * xi) / 2 - math.log1p(math.exp(-xi))


@subroutine
def evidence_gain(m: float, c: float, lean: float, h: float) -> float:
    """What an event under the bound adds to logdet V + μᵀV⁻¹μ."""
    d = 1 + h * c
    return (2 * lean * m + lean * lean * c - h * m * m) / d - math.log(d)


@subroutine
def mackay(m: float, c: float) -> float:
    """The probability that goes with the bound. It is too large for rare events."""
    return links.sigmoid(m / math.sqrt(1 + math.pi / 8 * c))


@subroutine
def match_moments(m: float, c: float, weight: float) -> tuple[float, float]:
    """Give the posterior of a positive event's logit its exact mean and variance."""
    return _match_one(m, c) if weight == 1 else _match_in_parts(m, c, weight)


@subroutine
def _match_one(m: float, c: float) -> tuple[float, float]:
    """g and the shrink are the first derivative of log E σ, and minus the second."""
    p, slope, bend = links.expected_sigmoid(m, c)
    g = slope / p
    s = max(g * g - bend / p, 0.0)
    return g, s / max(1 - s * c, 1e-3)


@shared_subroutine
def _match_in_parts(m: float, c: float, weight: float) -> tuple[float, float]:
    """A heavy event counts as its repeats would, taken many at a time where they do little."""
    gradient = curvature = 0.0
    variance = c
    for _ in range(1000):
        g, h = _match_one(m, variance)
        part = min(weight, max(_LONGEST_MOVE / (variance * g), 1.0))
        kept = 1 / (1 + part * h * variance)
        g *= part * (1 + h * variance) * kept
        gradient += g / (1 + curvature * c)
        m, variance, curvature = m + variance * g, variance * kept, curvature + part * h
        weight -= part
        if weight <= 0:
            break
    return gradient, curvature


@shared_subroutine
def match_softmax(logits: Logits, classes: int, label: int, weight: float) -> None:
    """Set each class's gradient and shrink, from its binary problem against the rest.

    A softmax ignores a shift of all logits, so the others' are scaled to cancel the label's.
    """
    if classes < 2:
        logits.gradients[0] = logits.shrinks[0] = 0.0
        return
    links.set_rests(logits, classes)
    others = 0.0
    for k in range(classes):
        m, c = links.against_rest(logits, k)
        g, h = match_moments(m if k == label else -m, c, weight)
        logits.gradients[k], logits.shrinks[k] = g, shrink(h, logits.rest_variances[k])
        others += g if k != label else 0.0
    balance = logits.gradients[label] / others if others else 1.0
    for k in range(classes):
        factor = 1.0 if k == label else balance
        logits.gradients[k] *= 1.0 if k == label else -balance
        logits.shrinks[k] = shrink(factor * logits.shrinks[k], logits.variances[k])
