"""Names for the types of arrays."""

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
