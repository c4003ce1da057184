"""Numba's settings, and a cache that knows all that a kernel depends on."""

import contextlib
import functools
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "error_model": "numpy",
    # Fused multiply-add only: NaN, infinity and the order of sums keep their meaning.
    "fastmath": {"contract"},
    # Kernels allocate nothing. Without reference counts, passing an array costs next to nothing.
    "_nrt": False,
}

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (stream_logit[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class _Cache(FunctionCache):
    """Loads machine code without first setting up the compiler, which takes ten times as long."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._load_overload(signature, context)


def kernel(function: Function, *, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    # Numba notices edits to a kernel's own file, but not to the code and constants that it imports.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    compiled = numba.njit(function, nogil=nogil, **OPTIONS)
    # It fails if neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def batch_kernel(function: Function) -> Function:
    """A kernel that runs long enough to let other threads go on meanwhile."""
    return kernel(function, nogil=True)


def subroutine(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call."""
    inner = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, **OPTIONS | inner | options)


def shared_subroutine(function: Function) -> Function:
    """A subroutine that is long and has many callers, so that copies of it would compile slowly."""
    return subroutine(function, forceinline=False)


def view_subroutine(function: Function) -> Function:
    """A subroutine that returns part of an array, which Numba allows only once it is inlined."""
    return subroutine(function, inline="always")


def summing_subroutine(function: Function) -> Function:
    """A subroutine whose sums may be taken in any order, which lets them be vectorized."""
    return subroutine(function, fastmath={"contract", "reassoc"})


def by_first_argument(choices: dict[type, Any]) -> Callable[..., Any]:
    """One of some subroutines, chosen while compiling by the class of a named tuple."""

    def chosen(first: Any, *rest: Any) -> Any: ...

    @overload(chosen, jit_options={**OPTIONS, "forceinline": True})
    def choose(first: Any, *rest: Any) -> Any:
        choice = choices[first.instance_class]

        def call(first: Any, *rest: Any) -> Any:
            return choice(first, *rest)

        return call

    return chosen


def in_python(compiled: Function) -> Function:
    """A subroutine as it was written, for Python to call on NumPy's values."""
    return compiled.py_func  # type: ignore[attr-defined]


@functools.cache
def _checksum(module: str) -> int:
    """Of a module's source, and that of all of ours that it imports, however indirectly."""
    modules, checksum = [module], int(bool(numba.config.BOUNDSCHECK))
    for name in modules:
        source, imported = _read(name)
        checksum = zlib.crc32(source, checksum)
        modules += [other for other in imported if other not in modules]
    return checksum


@functools.cache
def _read(module: str) -> tuple[bytes, list[str]]:
    source, imported = _path(module).read_bytes(), []
    for parent, names in _IMPORT.findall(source):
        if _path(parent.decode()).exists():
            imported.append(parent.decode())
        else:
            children = (b"%b.%b" % (parent, name) for name in re.findall(rb"\w+", names))
            imported += [child.decode() for child in children if _path(child.decode()).exists()]
    return source, imported


def _path(module: str) -> Path:
    return _ROOT / f"{module.replace('.', '/')}.py"
