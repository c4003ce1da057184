"""Numba's settings, made once for every kernel."""

import contextlib
import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",
    # Fused multiply-add only: NaN, infinity and the order of sums keep their meaning.
    "fastmath": {"contract"},
    # Kernels allocate nothing. Without reference counts, passing an array costs next to nothing.
    "_nrt": False,
}


class _Cache(FunctionCache):
    """Loads machine code without first setting up the compiler, which takes ten times as long."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._load_overload(signature, context)


def kernel(function: Function, *, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    # Numba notices edits to a kernel's own file, but not to the files that it calls into.
    function.__qualname__ += f"_{_folder_checksum(Path(inspect.getfile(function)).parent):08x}"
    compiled = numba.njit(function, nogil=nogil, **OPTIONS)
    # It fails if neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def batch_kernel(function: Function) -> Function:
    """A kernel that runs long enough to let other threads go on meanwhile."""
    return kernel(function, nogil=True)


def subroutine(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels in the same folder call."""
    inner = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, **OPTIONS | inner | options)


def summing_subroutine(function: Function) -> Function:
    """A subroutine whose sums may be taken in any order, which lets them be vectorized."""
    return subroutine(function, fastmath={"contract", "reassoc"})


def in_python(compiled: Function) -> Function:
    """A subroutine as it was written, for Python to call on NumPy's values."""
    return compiled.py_func  # type: ignore[attr-defined]


@functools.cache
def _folder_checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))
