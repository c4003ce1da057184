"""The monitor's compiled passes. Each keeps its state in arrays of records that Python owns."""

import numpy as np


def record(*, floats: str = "", integers: str = "", **lengths: int) -> np.dtype:
    """A record of the named floats and integers, and of float vectors of the given lengths."""
    return np.dtype(
        [(name, np.float64) for name in floats.split()]
        + [(name, np.int64) for name in integers.split()]
        + [(name, np.float64, (length,)) for name, length in lengths.items()]
    )
