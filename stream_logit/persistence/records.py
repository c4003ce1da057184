"""Saved structured arrays. NumPy's own casts and assignments match their fields by position."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.errors import StateError


def by_name(saved: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A copy of `saved` as `dtype`, with each field taken from the one of the same name.

    >>> by_name(np.array([(1, 2)], [("b", "i4"), ("a", "i4")]), np.dtype([("a", "f8")])).tolist()
    [(2.0,)]
    """
    if dtype.names is None or saved.dtype == dtype:
        return saved.astype(dtype)
    records = np.zeros(saved.shape, dtype)
    for name in dtype.names:
        if name not in (saved.dtype.names or ()):
            raise StateError(f"a saved record lacks the field {name!r}")
        records[name] = by_name(saved[name], dtype[name].base)
    return records
