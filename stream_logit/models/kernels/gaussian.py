"""The two passes over a covariance that an event costs.

A covariance is kept as the tiles on and below its diagonal, one band of rows after another. At 100
features that fits the processor's first cache. Vectors are padded with zeros to whole bands.
"""

import math
from typing import Any

from stream_logit.compiling import subroutine, summing_subroutine
from stream_logit.models.kernels import tiles
from stream_logit.models.kernels.state import Floats, Indices
from stream_logit.models.kernels.tiles import CELLS, SIDE

_RESOLUTION = 1e-13


@subroutine
def padded(size: int) -> int:
    return (size + SIDE - 1) & -SIDE


@subroutine
def cell(row: Any, column: Any) -> Any:
    """Where an entry is kept, if its tile is on or below the diagonal."""
    band = row // SIDE
    return (band * (band + 1) // 2 + column // SIDE) * CELLS + row % SIDE * SIDE + column % SIDE


@subroutine
def entry(covariance: Floats, a: int, b: int) -> float:
    return covariance[cell(max(a, b), min(a, b))]


@subroutine
def set_entry(covariance: Floats, a: int, b: int, value: float) -> None:
    covariance[cell(max(a, b), min(a, b))] = value
    if a // SIDE == b // SIDE:
        covariance[cell(min(a, b), max(a, b))] = value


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


@summing_subroutine
def inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def project(covariance: Floats, z: Floats, u: Floats, busy: Indices) -> float:
    """Set u = Vz, and return z·u. A tile below the diagonal also serves for its mirror image."""
    place = count = 0  # `busy` lists the bands so far in which z is not all zero.
    for a in range(len(u) // SIDE):
        z_down, sums = tiles.down(z, a), tiles.zeros()
        if tiles.has_any(z, a):
            busy[count], count = a, count + 1
            for b in range(a + 1):
                tile = tiles.load(covariance, place + b)
                sums = tiles.plus_product(sums, tile, tiles.across(z, b))
                tiles.add_column_sums(u, b, tile, z_down)
        else:
            for i in range(count):
                tile = tiles.load(covariance, place + busy[i])
                sums = tiles.plus_product(sums, tile, tiles.across(z, busy[i]))
        tiles.set_row_sums(u, a, sums)  # This also drops what the diagonal's tile added.
        place += a + 1
    return max(inner(u, z), 0.0)


@subroutine
def quadratic(covariance: Floats, slots: Indices, z: Floats) -> float:
    """z·Vz without u, for a z that is zero but at a few slots."""
    total = 0.0
    for i, a in enumerate(slots):
        row = entry(covariance, a, a) * z[a] / 2
        for b in slots[:i]:
            row += entry(covariance, a, b) * z[b]
        total += z[a] * row
    return max(2 * total, 0.0)


@subroutine
def downdate(covariance: Floats, u: Floats, shrink: float, spare: Floats) -> None:
    """Sherman–Morrison: V ← V − shrink·u uᵀ. Scaling u first keeps V exactly symmetric."""
    root = math.sqrt(abs(shrink))
    for b in range(len(u)):
        u[b] *= root
        spare[b] = -u[b] if shrink > 0 else u[b]
    place = cell(len(u), 0) // CELLS
    for a in range(len(u) // SIDE - 1, -1, -1):  # The tiles that `project` read last are at hand.
        u_down = tiles.down(spare, a)
        for b in range(a, -1, -1):
            place -= 1
            tile = tiles.plus_product(tiles.load(covariance, place), u_down, tiles.across(u, b))
            tiles.store(covariance, place, tile)


@subroutine
def keep_definite(covariance: Floats, z: Floats, variance_after: float) -> None:
    """Widen V by a hair where an update would leave less variance along z than rounding can hold.

    Only raw values get there, such as two columns of Unix times.
    """
    gross = 0.0
    for a in range(len(z)):
        gross += z[a] * z[a] * covariance[cell(a, a)]
    for a in range(len(z) if variance_after < _RESOLUTION * gross else 0):
        if z[a]:
            covariance[cell(a, a)] *= 1 + _RESOLUTION
