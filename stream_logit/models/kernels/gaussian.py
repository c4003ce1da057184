"""The two passes over a covariance that an event costs.

Only the lower triangle is kept up, which fits the processor's first cache at 100 features. It is
cut along whole vector registers: row a has the columns below `_row_end(a)`. Sizes are padded with
zeros to whole registers too.
"""

import math

from stream_logit.compiling import subroutine, summing_subroutine
from stream_logit.models.kernels.state import Floats, Indices

LANES = 8
_RESOLUTION = 1e-13


@subroutine
def _row_end(a: int) -> int:
    return (a + LANES) & -LANES


@subroutine
def entry(covariance: Floats, a: int, b: int) -> float:
    return covariance[max(a, b), min(a, b)]


@subroutine
def dot(weights: Floats, places: Indices, z: Floats) -> float:
    """Σ weights[places]·z, in four running sums, as one would have to wait for each addition."""
    a = b = c = d = 0.0
    for quarter in range(len(places) // 4):
        a += weights[places[4 * quarter]] * z[4 * quarter]
        b += weights[places[4 * quarter + 1]] * z[4 * quarter + 1]
        c += weights[places[4 * quarter + 2]] * z[4 * quarter + 2]
        d += weights[places[4 * quarter + 3]] * z[4 * quarter + 3]
    for i in range(len(places) & -4, len(places)):
        a += weights[places[i]] * z[i]
    return (a + b) + (c + d)


@subroutine
def project(covariance: Floats, slots: Indices, z: Floats, spare: Floats, u: Floats) -> float:
    """Set u = Vz for a z that is given at some slots, and return z·u."""
    for b in range(len(u)):
        u[b] = spare[b] = 0.0
    if 10 * len(slots) > len(u):
        for i in range(len(slots)):
            spare[slots[i]] = z[i]
        _add_product(covariance, spare, u)
    else:
        for i in range(len(slots)):
            slot, end = slots[i], _row_end(slots[i])
            row, column, rest = covariance[slot], covariance[end:, slot], u[end:]
            for b in range(end):
                u[b] += z[i] * row[b]
            for a in range(len(rest)):
                rest[a] += z[i] * column[a]
    return max(dot(u, slots, z), 0.0)


@subroutine
def quadratic(covariance: Floats, slots: Indices, z: Floats) -> float:
    """z·Vz without u, for a z that is sparse."""
    total = 0.0
    for i in range(len(slots)):
        row = covariance[slots[i], slots[i]] * z[i] / 2
        for j in range(i):
            row += entry(covariance, slots[i], slots[j]) * z[j]
        total += z[i] * row
    return max(2 * total, 0.0)


@summing_subroutine
def _add_product(covariance: Floats, z: Floats, u: Floats) -> None:
    """Four rows at a time, each serving as a row and as the column that mirrors it."""
    for quarter in range(len(u) // 4):
        a = 4 * quarter
        p, q, r, s = covariance[a], covariance[a + 1], covariance[a + 2], covariance[a + 3]
        zp, zq, zr, zs = z[a], z[a + 1], z[a + 2], z[a + 3]
        up = uq = ur = us = 0.0
        mirrored = a & -LANES
        for b in range(_row_end(a)):
            up, uq, ur, us = up + p[b] * z[b], uq + q[b] * z[b], ur + r[b] * z[b], us + s[b] * z[b]
            u[b] += (zp * p[b] + zq * q[b] + zr * r[b] + zs * s[b]) if b < mirrored else 0.0
        u[a], u[a + 1], u[a + 2], u[a + 3] = u[a] + up, u[a + 1] + uq, u[a + 2] + ur, u[a + 3] + us


@subroutine
def downdate(covariance: Floats, u: Floats, shrink: float) -> None:
    """Sherman–Morrison: V ← V − shrink·u uᵀ. Scaling u first keeps V exactly symmetric."""
    root = math.sqrt(abs(shrink))
    for b in range(len(u)):
        u[b] *= root
    for a in range(len(u)):
        ua = u[a] if shrink > 0 else -u[a]
        for b in range(_row_end(a)):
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
