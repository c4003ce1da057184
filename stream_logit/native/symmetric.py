"""Symmetric matrices, kept as the tiles on and below the diagonal, one band of rows after another.

At 100 rows that fits the processor's first cache. Callers pad their vectors with zeros to `padded`
length, and give a matrix `cell_count` cells.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Indices
from stream_logit.native import tiles
from stream_logit.native.compiling import in_python, subroutine, summing_subroutine
from stream_logit.native.tiles import CELLS, SIDE


@subroutine
def padded(size: int) -> int:
    return (size + SIDE - 1) & -SIDE


@subroutine
def _cell(row: Any, column: Any) -> Any:
    """Where an entry is kept, if its tile is on or below the diagonal."""
    band = row // SIDE
    return (band * (band + 1) // 2 + column // SIDE) * CELLS + row % SIDE * SIDE + column % SIDE


@subroutine
def entry(matrix: Floats, a: int, b: int) -> float:
    return matrix[_cell(max(a, b), min(a, b))]


@subroutine
def set_entry(matrix: Floats, a: int, b: int, value: float) -> None:
    matrix[_cell(max(a, b), min(a, b))] = value
    if a // SIDE == b // SIDE:
        matrix[_cell(min(a, b), max(a, b))] = value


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
def multiply(matrix: Floats, z: Floats, u: Floats, busy: Indices) -> float:
    """Set u = matrix · z, and return z·u. Each tile also serves for its mirror image."""
    place = count = 0  # `busy` lists the bands so far in which z is not all zero.
    for a in range(len(u) // SIDE):
        z_down, sums = tiles.down(z, a), tiles.zeros()
        if tiles.has_any(z, a):
            busy[count], count = a, count + 1
            for b in range(a + 1):
                tile = tiles.load(matrix, place + b)
                sums = tiles.plus_product(sums, tile, tiles.across(z, b))
                tiles.add_column_sums(u, b, tile, z_down)
        else:
            for i in range(count):
                tile = tiles.load(matrix, place + busy[i])
                sums = tiles.plus_product(sums, tile, tiles.across(z, busy[i]))
        tiles.set_row_sums(u, a, sums)  # This also drops what the diagonal's tile added.
        place += a + 1
    return max(inner(u, z), 0.0)


@subroutine
def quadratic(matrix: Floats, slots: Indices, z: Floats) -> float:
    """z · matrix · z, for a z that is zero but at a few slots."""
    total = 0.0
    for i, a in enumerate(slots):
        row = entry(matrix, a, a) * z[a] / 2
        for b in slots[:i]:
            row += entry(matrix, a, b) * z[b]
        total += z[a] * row
    return max(2 * total, 0.0)


@subroutine
def add_outer(matrix: Floats, u: Floats, factor: float, spare: Floats) -> None:
    """Add factor · u uᵀ. It overwrites u, as scaling that first keeps the sum exactly symmetric."""
    root = math.sqrt(abs(factor))
    for b in range(len(u)):
        u[b] *= root
        spare[b] = -u[b] if factor < 0 else u[b]
    place = _cell(len(u), 0) // CELLS
    for a in range(len(u) // SIDE - 1, -1, -1):  # The tiles that `multiply` read last are at hand.
        u_down = tiles.down(spare, a)
        for b in range(a, -1, -1):
            place -= 1
            tile = tiles.plus_product(tiles.load(matrix, place), u_down, tiles.across(u, b))
            tiles.store(matrix, place, tile)


@subroutine
def scale(matrix: Floats, size: int, factor: float) -> None:
    for i in range(_cell(padded(size), 0)):
        matrix[i] *= factor


def cell_count(size: int) -> int:
    return in_python(_cell)(in_python(padded)(size), 0)


def entries(matrices: Floats, a: NDArray[np.integer], b: NDArray[np.integer]) -> Floats:
    return matrices[..., in_python(_cell)(np.maximum(a, b), np.minimum(a, b))]


def to_squares(matrices: Floats, size: int) -> Floats:
    return entries(matrices, *np.ogrid[:size, :size])


def from_squares(squares: Floats) -> Floats:
    """Only their lower triangles are read."""
    size = squares.shape[-1]
    a, b = np.nonzero(np.arange(size)[:, None] // SIDE >= np.arange(size) // SIDE)
    matrices = np.zeros((*squares.shape[:-2], cell_count(size)))
    matrices[..., in_python(_cell)(a, b)] = squares[..., np.maximum(a, b), np.minimum(a, b)]
    return matrices
