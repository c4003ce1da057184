"""Kernels and subroutines: what is compiled, and with which of Numba's settings."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import intrinsic

from stream_logit.native.first_run import FillingCache
from stream_logit.native.linking import KernelCompiler, Subroutine

OPTIONS = {
    "error_model": "numpy",
    # Fused multiply-add only: NaN, infinity and the order of sums keep their meaning.
    "fastmath": {"contract"},
    # Kernels allocate nothing. Without reference counts, passing an array costs next to nothing.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def kernel[Function: Callable[..., Any]](function: Function, *, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    compiled = numba.njit(function, nogil=nogil, pipeline_class=KernelCompiler, **OPTIONS)
    compiled._cache = FillingCache(function)
    return compiled


def batch_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that runs long enough to let other threads go on meanwhile."""
    return kernel(function, nogil=True)


def subroutine[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, Subroutine(function, OPTIONS | {"forceinline": True} | options))


def shared_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine that is long and has many callers, so that copies of it would compile slowly."""
    return subroutine(function, forceinline=False)


def view_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine that returns part of an array, which Numba allows only once it is inlined."""
    return subroutine(function, inline="always")


def summing_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A subroutine whose sums may be taken in any order, which lets them be vectorized."""
    return subroutine(function, fastmath={"contract", "reassoc"})


def by_class(choices: dict[type, Any]) -> Callable[..., Any]:
    """A function from a named tuple to the subroutine for its class. It runs while compiling."""

    @intrinsic
    def choose(_: Any, arrays: Any) -> Any:
        chosen = numba.typeof(choices[arrays.instance_class])
        return chosen(arrays), lambda context, *_: context.get_dummy_value()

    return choose


def in_python[Function: Callable[..., Any]](compiled: Function) -> Function:
    """A subroutine as it was written, for Python to call on NumPy's values."""
    return compiled.py_func  # type: ignore[attr-defined]
