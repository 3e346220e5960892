"""The one way kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

# numba's cache notices edits to a kernel's own file only. Kernels may call into other files
# only if those are listed here, because their checksum becomes part of every cache entry's name.
_SHARED = ("jit.py", "blas.py", "simd.py")
_CHECKSUM = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED))


def _compile(function: Callable[..., Any], fastmath: set[str], **options: Any) -> Any:
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(fastmath=fastmath, **options)(function)
    with suppress(RuntimeError):  # nowhere to write: compile in each process instead
        compiled.enable_caching()
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial loop. Sums may be reordered; NaN and infinity keep their meaning."""
    return _compile(function, {"reassoc", "contract", "nsz"})


def leaf_kernel(function: Callable[..., Any]) -> Any:
    """As `kernel`, for code that allocates nothing, so that views and calls count no references."""
    return _compile(function, {"reassoc", "contract", "nsz"}, _nrt=False)


def exact_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop whose order of operations matters, such as centring before a product."""
    return _compile(function, {"contract"})


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a scalar function into its callers' loops, keeping its order of operations."""
    return _compile(function, {"contract"}, forceinline=True, no_cpython_wrapper=True)
