"""The two passes over a covariance that an event costs.

Rows are padded with zeros to whole vector registers, and the loops run over the padding.
"""

import math

from stream_logit.compiling import subroutine
from stream_logit.models.kernels.state import Floats, Indices

LANES = 8
_RESOLUTION = 1e-13


@subroutine
def project(covariance: Floats, slots: Indices, z: Floats, u: Floats) -> float:
    """Set u = Vz for a z that is sparse, and return z·u."""
    for b in range(len(u)):
        u[b] = 0.0
    whole = len(slots) - len(slots) % 4
    for i in range(0, whole, 4):  # Four rows at a time, to store u less often.
        p, q, r, s = slots[i], slots[i + 1], slots[i + 2], slots[i + 3]
        zp, zq, zr, zs = z[i], z[i + 1], z[i + 2], z[i + 3]
        for b in range(len(u)):
            u[b] += (
                zp * covariance[p, b]
                + zq * covariance[q, b]
                + zr * covariance[r, b]
                + zs * covariance[s, b]
            )
    for i in range(whole, len(slots)):
        p, zp = slots[i], z[i]
        for b in range(len(u)):
            u[b] += zp * covariance[p, b]

    variance = 0.0
    for i in range(len(slots)):
        variance += z[i] * u[slots[i]]
    return max(variance, 0.0)


@subroutine
def downdate(covariance: Floats, size: int, u: Floats, shrink: float) -> None:
    """Sherman–Morrison: V ← V − shrink·u uᵀ. Scaling u first keeps V exactly symmetric."""
    root = math.sqrt(abs(shrink))
    for b in range(len(u)):
        u[b] *= root
    for a in range(size):
        ua = u[a] if shrink > 0 else -u[a]
        for b in range(len(u)):
            covariance[a, b] -= ua * u[b]


@subroutine
def keep_definite(covariance: Floats, slots: Indices, z: Floats, variance_after: float) -> None:
    """Widen V by a hair where an update would leave less variance along z than rounding can hold.

    Only raw values get there, such as two columns of Unix times.
    """
    gross = 0.0
    for i in range(len(slots)):
        gross += z[i] * z[i] * covariance[slots[i], slots[i]]
    if variance_after < _RESOLUTION * gross:
        for slot in slots:
            covariance[slot, slot] *= 1 + _RESOLUTION
