"""scipy's BLAS for kernels: in place, on strided views, without the GIL, and cacheable."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .jit import kernel
from .typing import Array

# Linking by name keeps addresses, which differ between processes, out of cached code.
for _name in ("dgemm", "dgemv", "dsyrk"):
    binding.add_symbol(
        f"skprob_{_name}", get_cython_function_address("scipy.linalg.cython_blas", _name)
    )

_PLAIN, _TRANSPOSED, _UPPER = (np.uint8(ord(letter)) for letter in "NTU")


@intrinsic(prefer_literal=True)
def _intrinsic_call(typing_context: Any, name: Any, arguments: Any) -> Any:
    """Call a Fortran routine, which takes every argument by address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        addresses = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1])):
            if isinstance(kind, types.Array):
                address = context.make_array(kind)(context, builder, value).data
            else:
                if isinstance(kind, types.Integer) and kind != types.uint8:
                    value = context.cast(builder, value, kind, types.int32)
                address = cgutils.alloca_once_value(builder, value)
            addresses.append(builder.bitcast(address, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
        symbol = f"skprob_{name.literal_value}"
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), addresses)

    return types.void(name, arguments), generate


_call: Any = _intrinsic_call


@kernel
def _layout(shape: tuple[int, int], strides: tuple[int, int]) -> tuple[bool, int]:
    """Whether rows are contiguous, and the leading dimension."""
    if strides[1] == 8 and (shape[0] == 1 or strides[0] >= 8 * shape[1]):
        return True, max(strides[0] // 8, shape[1], 1)
    if shape[1] == 1:
        return True, max(strides[0] // 8, 1)
    return False, max(strides[1] // 8, shape[0], 1)


@kernel
def matmul(a: Array, b: Array, out: Array, keep: float) -> None:
    """``out = keep * out + a @ b``, for float64 with one unit stride each (``out``: its last)."""
    m, inner = a.shape
    n = b.shape[1]
    a_rows, lda = _layout(a.shape, a.strides)
    b_rows, ldb = _layout(b.shape, b.strides)
    # Fortran sees row-major arrays transposed, so this computes out.T = b.T @ a.T.
    flag_a = _PLAIN if a_rows else _TRANSPOSED
    flag_b = _PLAIN if b_rows else _TRANSPOSED
    if m == 1 and inner > 0:
        height, width = (n, inner) if b_rows else (inner, n)
        _call("dgemv", (flag_b, height, width, 1.0, b, ldb, a, 1 if a_rows else lda, keep, out, 1))
    else:
        ldc = max(out.strides[0] // 8, n, 1)
        _call("dgemm", (flag_b, flag_a, n, m, inner, 1.0, b, ldb, a, lda, keep, out, ldc))


@kernel
def add_gram(a: Array, out: Array) -> None:
    """Add ``a.T @ a`` to the lower triangle of ``out``, whose rows are contiguous."""
    by_rows, lda = _layout(a.shape, a.strides)
    flag = _PLAIN if by_rows else _TRANSPOSED
    n, width = a.shape
    _call("dsyrk", (_UPPER, flag, width, n, 1.0, a, lda, 1.0, out, max(out.strides[0] // 8, width)))


@kernel
def mirror(lower: Array) -> None:
    """Copy the lower triangle of each matrix in a stack to its upper one."""
    for k in range(lower.shape[0]):
        for i in range(lower.shape[1]):
            for j in range(i):
                lower[k, j, i] = lower[k, i, j]
