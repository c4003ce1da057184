"""The scalar problem of each update.

Before an event its logit is N(m, c). A rule finds the gradient g and the curvature h with which

    μ ← μ + g·u        V ← V − h/(1 + hc) · u uᵀ        where u = Vz.
"""

import math

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.links import moderated_softmax, moderation, sigmoid
from stream_logit.models.kernels.state import Event


@subroutine
def rvga(m: float, c: float, label: int, weight: float) -> tuple[float, float]:
    """The recursive variational Gaussian approximation (Lambert, Bonnabel and Bach, 2022).

    With m′ = m + cg and c′ = c/(1 + hc), it solves

        k = moderation(c′)        p = σ(k·m′)        g = y − p        h = k·p(1 − p)
    """
    sign = 2 * label - 1  # Mirror a negative event, so that 1 − p keeps its digits.
    m *= sign
    k, after, miss, reach = moderation(c), m, 0.0, weight * c
    for _ in range(100):  # Newton's method on k, with m′ solved for each.
        after, miss = _implicit_step(m, reach, k, after)
        if reach * c < 1e-8:  # Then h hardly changes c′, and k is right to nine digits.
            break
        spread = miss * (1 - miss)
        per_d = 1 / (1 + reach * k * spread)
        wanted = moderation(c * per_d)
        # How the miss, h and the k that they ask for change with k.
        miss_slope = -spread * after * per_d
        h_slope = spread + k * (1 - 2 * miss) * miss_slope
        wanted_slope = (1 - wanted * wanted) * wanted * per_d * reach * h_slope / 2
        step = (wanted - k) / (1 - min(wanted_slope, 0.9))
        if abs(step) * (1 + abs(after) * k) < 1e-5 * k:  # Its square is all that is left.
            miss, k = miss + miss_slope * step, k + step
            break
        k = max(k + step, min(k, wanted) / 2)
    return sign * weight * miss, weight * k * miss * (1 - miss)


@subroutine
def _implicit_step(m: float, reach: float, k: float, after: float) -> tuple[float, float]:
    """Solve after = m + reach·σ(−k·after) by Newton's method, kept inside its bracket."""
    low, high, miss, stride = m, m + reach, 0.0, math.inf
    for _ in range(300):
        miss = sigmoid(-k * after)
        slope = k * miss * (1 - miss)
        excess = after - m - reach * miss
        step = excess / (1 + reach * slope)
        if abs(k * step) < 3e-5:  # What is left after this step is its square.
            return after - step, miss + slope * step
        low, high = (low, after) if excess > 0 else (after, high)
        if not low <= after - step <= high or abs(step) > stride / 2:
            step = after - (low + high) / 2
        after -= step
        stride = abs(step)
    return after, miss


@subroutine
def jaakkola(m: float, c: float, label: int, weight: float, past: float) -> tuple[float, float]:
    """The Jaakkola–Jordan bound, tightened by iterating on its parameter ξ.

    `past` is NaN to iterate until ξ settles. Drugowitsch's routine stops sooner, by a rule on the
    whole bound; to follow it, pass logdet V + μᵀV⁻¹μ.
    """
    pull = weight * (label - 0.5)
    xi, h = 0.0, weight / 4
    bound = _bound(m, c, pull, xi, h, past)
    for _ in range(500):
        d = 1 + h * c
        previous_xi, xi = xi, math.sqrt(c / d + ((m + pull * c) / d) ** 2)
        h = weight * (math.tanh(xi / 2) / (2 * xi) if xi else 0.25)
        previous_bound, bound = bound, _bound(m, c, pull, xi, h, past)
        # A bound that falls does so by rounding alone, which also means convergence.
        if abs(xi - previous_xi) <= 1e-12 * xi or bound - previous_bound < 1e-5 * abs(bound):
            break
    return (pull - h * m) / (1 + h * c), h


@subroutine
def _bound(m: float, c: float, pull: float, xi: float, h: float, past: float) -> float:
    if math.isnan(past):
        return past
    total = past + evidence_gain(m, c, pull, h)
    return (total - xi + h * xi * xi) / 2 - math.log1p(math.exp(-xi))


@subroutine
def evidence_gain(m: float, c: float, pull: float, h: float) -> float:
    """What an event under the bound adds to logdet V + μᵀV⁻¹μ."""
    d = 1 + h * c
    return (2 * pull * m + pull * pull * c - h * m * m) / d - math.log(d)


@subroutine
def match_softmax(event: Event, classes: int, label: int, weight: float) -> None:
    """Moment matching for a softmax: set each class's gradient and shrink.

    They are the first and second derivatives of the label's log probability in that class's logit.
    """
    variances, p = event.variances, event.gradients[:classes]
    for k in range(classes):
        variances[k] *= weight  # A heavy event counts as a light one against a vaguer belief.
    moderated_softmax(event.logits, variances, label, p)
    pull = spread = 0.0
    for k in range(classes):
        if k != label:
            scale = moderation(variances[k] + variances[label])
            pull += scale * p[k]
            spread += scale * scale * p[k]
            event.shrinks[k] = weight * scale * scale * p[k] * (1 - p[k])
            event.gradients[k] = -weight * scale * p[k]
    event.shrinks[label] = weight * max(spread - pull * pull, 0.0)
    event.gradients[label] = weight * pull
