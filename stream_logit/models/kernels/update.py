"""The Sherman–Morrison step: how a Gaussian belief N(μ, V) takes in evidence about one logit z·θ.

Events, changes of prior, merging and the original routine all come down to it.

    u = Vz        m = z·μ        c = z·u          so the logit is N(m, c)

A rule (see `rules`) finds the evidence's gradient g and curvature h from m and c alone. Then

    μ ← μ + g·u
    V ← V − s·u uᵀ        where s = h/(1 + hc), the shrink

which is (V⁻¹ + h·z zᵀ)⁻¹ with no inversion.
"""

from typing import Any

from stream_logit.arrays import Floats, Indices
from stream_logit.models.kernels.state import Block
from stream_logit.native import symmetric
from stream_logit.native.compiling import subroutine

_RESOLUTION = 1e-13
_LEAST_SHARE = 1 / 256


@subroutine
def project(covariance: Floats, z: Floats, u: Floats, block: Block) -> float:
    """Set u = Vz, and return c."""
    return symmetric.multiply(covariance, z, u, block.bands)


@subroutine
def shrink(curvature: Any, variance: Any) -> Any:
    return curvature / (1 + curvature * variance)


@subroutine
def sherman_morrison(
    mean: Floats, members: Indices, covariance: Floats, u: Floats, g: float, s: float, block: Block
) -> None:
    """V covers the weights `mean[members]`. This overwrites u."""
    for slot in range(len(members)):
        mean[members[slot]] += g * u[slot]
    if s:
        symmetric.add_outer(covariance, u, -s, block.spare)


@subroutine
def sampled_shrink(s: float, c: float, uniform: float) -> float:
    """A step takes the share sc off c. A tiny one is taken only now and then, and as much larger.

    That is sampling by leverage, which leaves each variance off by about √(_LEAST_SHARE/2).
    """
    if s * c >= _LEAST_SHARE:
        return s
    return _LEAST_SHARE / c if uniform * _LEAST_SHARE < s * c else 0.0


@subroutine
def diagonal_step(variance: float, z: float, g: float, s: float) -> tuple[float, float]:
    """The same for a weight without covariances: its move, and the share of its variance left."""
    return g * variance * z, max(1 - s * variance * z * z, 1e-12)


@subroutine
def keep_definite(covariance: Floats, z: Floats, variance_after: float) -> None:
    """Widen V by a hair where a step would leave less variance along z than rounding can hold.

    Only raw values get there, such as two columns of Unix times.
    """
    gross = 0.0
    for a in range(len(z)):
        gross += z[a] * z[a] * symmetric.entry(covariance, a, a)
    for a in range(len(z) if variance_after < _RESOLUTION * gross else 0):
        if z[a]:
            wider = symmetric.entry(covariance, a, a) * (1 + _RESOLUTION)
            symmetric.set_entry(covariance, a, a, wider)
