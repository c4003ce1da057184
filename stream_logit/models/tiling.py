"""Covariances as square matrices, to and from the tiles that kernels keep them in."""

import numpy as np
from numpy.typing import NDArray

from stream_logit.compiling import in_python
from stream_logit.models.kernels import gaussian
from stream_logit.models.kernels.state import Floats
from stream_logit.models.kernels.tiles import SIDE

padded, _cell = in_python(gaussian.padded), in_python(gaussian.cell)


def cell_count(size: int) -> int:
    return _cell(padded(size), 0)


def entries(tiles: Floats, a: NDArray[np.integer], b: NDArray[np.integer]) -> Floats:
    return tiles[..., _cell(np.maximum(a, b), np.minimum(a, b))]


def square(tiles: Floats, size: int) -> Floats:
    return entries(tiles, *np.ogrid[:size, :size])


def cut(squares: Floats) -> Floats:
    """The tiles of symmetric matrices, of which only the lower triangles are read."""
    size = squares.shape[-1]
    a, b = np.nonzero(np.arange(size)[:, None] // SIDE >= np.arange(size) // SIDE)
    tiles = np.zeros((*squares.shape[:-2], cell_count(size)))
    tiles[..., _cell(a, b)] = squares[..., np.maximum(a, b), np.minimum(a, b)]
    return tiles
