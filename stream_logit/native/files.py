"""Reading a file in a kernel, and so without Python's lock."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from stream_logit.native.compiling import subroutine
from stream_logit.native.memory import address_of

_pread = types.ExternalFunction(
    "pread", types.intp(types.intc, types.intp, types.intp, types.int64)
)


@subroutine
def read_at(descriptor: int, offset: int, out: NDArray[np.uint8]) -> bool:
    """Tell whether it could fill `out`, which must be contiguous."""
    done = 0
    while done < len(out):
        count = _pread(descriptor, address_of(out) + done, len(out) - done, offset + done)
        if count <= 0:
            return False
        done += count
    return True
