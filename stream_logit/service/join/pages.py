"""Large arrays that grow without a peak, and without leaving holes in the heap."""

import contextlib
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BYTES_AT_ONCE = 4 << 20


def zeros(size: int, dtype: Any) -> NDArray[Any]:
    """Only the pages that are written take memory."""
    pages = mmap.mmap(-1, max(size * np.dtype(dtype).itemsize, 1), mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # As NumPy does, where the system has them.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(size, dtype, pages)


def grown(array: Any, size: int) -> NDArray[Any]:
    """Move an array from `zeros` to the start of a longer one. The old one is of no more use."""
    larger = zeros(size, array.dtype)
    for start in range(0, array.nbytes, _BYTES_AT_ONCE):
        part = slice(start, min(start + _BYTES_AT_ONCE, array.nbytes))
        larger.view(np.uint8)[part] = array.view(np.uint8)[part]
        array.base.madvise(mmap.MADV_DONTNEED, start, part.stop - start)
    return larger
