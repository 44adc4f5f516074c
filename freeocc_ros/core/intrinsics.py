"""Single processor instructions that Numba has no name for."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import inlined


def _count_trailing_zeros(_context: Any, _word: Any) -> tuple[Any, Callable[..., Any]]:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), emit


lowest_bit = cast(Callable[[Any], int], intrinsic(_count_trailing_zeros))
"""Position of the lowest set bit of a uint64, in one instruction. For compiled code only."""


def _prefetch(_context: Any, items: Any, _offset: Any) -> tuple[Any, Callable[..., Any]]:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = cgutils.voidptr_t, cgutils.int32_t
        offset: Any = cgutils.pointer_add
        address = offset(builder, context.make_array(items)(context, builder, arguments[0]).data, arguments[1], pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(hint, [address, number(0), number(3), number(1)])  # to read, as data, into the nearest cache

    return types.void(items, types.intp), emit


prefetch_byte = cast(Callable[[Array, Any], None], intrinsic(_prefetch))
"""Start loading the cache line at an offset into an array. For compiled code only."""
AHEAD = 12
"""By how many turns a loop prefetches. A burst of prefetches is mostly dropped."""


@inlined
def prefetch(table: Array, row: Any) -> None:
    """Both ends of a row."""
    prefetch_byte(table, row * table.strides[0])
    prefetch_byte(table, (row + 1) * table.strides[0] - 1)


@inlined
def prefetch_all(items: Array) -> None:
    """Start loading every cache line of a contiguous array."""
    for offset in range(0, items.size * items.itemsize, 64):
        prefetch_byte(items, offset)


def _fetch_and_add(_context: Any, counter: Any, _amount: Any) -> tuple[Any, Callable[..., Any]]:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, arguments[1], "monotonic")

    return types.int64(counter, types.int64), emit


claim = cast(Callable[[Array, Any], int], intrinsic(_fetch_and_add))
"""Add to a (1,) int64 counter that threads share, and return what it held. For compiled code only."""


@inlined
def pack_bits(words: Array, first: int) -> Any:
    """Eight uint64 from `first`, each of whose bytes is 0 or 1, as the bits of one."""
    bits = np.uint64(0)
    for i in range(8):
        bits |= ((words[np.uint64(first + i)] * np.uint64(0x0102040810204080)) >> np.uint64(56)) << np.uint64(8 * i)
    return bits
