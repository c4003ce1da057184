"""What the weight and input tests share: a robust ruler, a fading memory and a CUSUM step."""

import math

from stream_logit.arrays import Record
from stream_logit.native.compiling import subroutine

RULER = "centre inverse_scale mass sum sum_of_squares past_mass glimpses glimpse "
"""The fields that `measure` and `refit` need of a record."""

BLOCK = 32
"""Tests run, and alarms ring, only when a count of events reaches a multiple of this."""
MEMORY = 4000.0

_TEST_CLIP = 3.0
_MOMENT_CLIP = 30.0
_FAR_OFF = 15.0


@subroutine
def measure(ruler: Record, value: float, mass: float) -> float:
    """The value in clipped standard deviations from the centre. The next `refit` counts it."""
    if ruler.inverse_scale == 0:
        glimpse(ruler, value)
        return 0.0
    wide, z = standardized(ruler, value)
    ruler.mass += mass
    ruler.sum += mass * wide
    ruler.sum_of_squares += mass * wide * wide
    return z


@subroutine
def standardized(ruler: Record, value: float) -> tuple[float, float]:
    """In standard deviations from the centre: clipped loosely for the ruler, and for the tests."""
    z = (value - ruler.centre) * ruler.inverse_scale
    return clip(z, _MOMENT_CLIP), clip(z, _TEST_CLIP)


@subroutine
def refit(ruler: Record, keep: float, centred: bool) -> None:
    """Fold the values measured since the last call into the centre and scale."""
    if ruler.mass <= 0:
        return
    past = keep * ruler.past_mass
    ruler.past_mass = past + ruler.mass
    mean = ruler.sum / ruler.past_mass
    variance = (past + ruler.sum_of_squares) / ruler.past_mass - mean * mean
    centre = ruler.centre * ruler.inverse_scale + mean
    if centred:
        ruler.centre += mean / ruler.inverse_scale
    else:
        variance += centre * centre
        ruler.centre = 0.0
    # The floors keep a constant feature's scale above its rounding error.
    variance = max(variance, 1e-4, 1e-26 * centre * centre)
    ruler.inverse_scale = min(ruler.inverse_scale / math.sqrt(variance), 1e100)
    if ruler.sum_of_squares > _FAR_OFF**2 * ruler.mass:
        ruler.past_mass = 0.0  # Clipping has hidden where these values lie, so start again.
    ruler.mass = ruler.sum = ruler.sum_of_squares = 0.0


@subroutine
def fading(count: float, age: float, memory: float = MEMORY) -> float:
    """The share of the past to keep as `count` values join `age` earlier ones.

    A young memory fades as fast as it grows, so a cold start leaves no lasting trace.
    """
    span = min(age, memory)
    return span / (span + count)


@subroutine
def evidence_of_shift(shift: float, total: float, squares: float, variance: float) -> float:
    """Nats of evidence that terms with this total, and sum of squares, have a mean above zero.

    For small terms this is the log-likelihood ratio `shift * total - shift**2 * variance / 2`.
    As exp(x - x²/6) ≤ 1 + x + x²/3 for every x, its exponential has a mean of at most 1 under no
    change, however heavy the tails. A CUSUM of it therefore seldom climbs by chance.
    """
    return shift * (total - shift * (squares + 2 * variance) * (1 / 6))


@subroutine
def glimpse(ruler: Record, value: float) -> None:
    """Start from the median of three values and their smaller gap: one of them may be wild."""
    ruler.glimpses += 1
    if ruler.glimpses == 1:
        ruler.centre = value
    elif ruler.glimpses == 2:
        ruler.glimpse = value
    else:
        low, high = min(ruler.centre, ruler.glimpse), max(ruler.centre, ruler.glimpse)
        median = min(max(value, low), high)
        scale = min(median - min(low, value), max(high, value) - median)
        if scale == 0:
            scale = abs(median) if median != 0 else 1.0
        ruler.centre = median
        ruler.inverse_scale = 1 / min(max(scale, 1e-100), 1e300)


@subroutine
def clip(value: float, limit: float) -> float:
    value = value if value < limit else limit
    return value if value > -limit else -limit
