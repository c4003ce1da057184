"""Names for the types of arrays, and two operations on stacks of matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.uint32]
"""Unsigned, which spares a kernel the test for a negative index."""
Mask = NDArray[np.bool_]
Records = NDArray[Any]
Record = Any
"""One element of a structured array. In a kernel its fields are attributes."""


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix of a stack times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def diagonals(matrices: Floats) -> Floats:
    return matrices.diagonal(axis1=-2, axis2=-1)
