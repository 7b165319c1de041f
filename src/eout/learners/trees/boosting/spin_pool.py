"""Threads that share steps of a few microseconds inside one kernel, too short for a Python hand-off.

The first thread to arrive leads: it announces each step, which has one task per member. A member
claims its own task first, whose data it has in cache, and then any that is still free. So the leader
waits only for tasks that have begun, and does them all if nobody else gets a core.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.jit import kernel_part
from eout.core.simd.vectors import address
from eout.core.threads import map_tasks

# Positions among the counters, each in a cache line of its own.
LINE = 16
ARRIVED, TURN, FINISHED, CLAIMS = 0, LINE, 2 * LINE, 3 * LINE
DISMISSED = -1
SPINS_BEFORE_YIELDING = 4000

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("eout_yield", ctypes.cast(_yield, ctypes.c_void_p).value)


def run_spin_pool(member: Callable[..., None], size: int, *arguments: Any, context: Context) -> None:
    """Call the kernel `member(counters, *arguments)` on up to `size` threads."""
    counters = np.zeros(CLAIMS + size * LINE, np.int64)

    def take_part(_: int) -> None:
        try:
            member(counters, *arguments)
        finally:  # Should one member fail, the others must not wait for it.
            counters[TURN] = DISMISSED

    map_tasks(take_part, range(size), context)


def _atomic(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def operate(typing_context: Any, counters: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(
                builder, address(context, builder, counters, arguments[0], arguments[1], 1), arguments[2]
            )

        return types.int64(counters, types.intp, types.int64), generate

    return operate


# Each returns the value that it found.
_add = _atomic(lambda builder, pointer, value: builder.atomic_rmw("add", pointer, value, "acq_rel"))
_raise_to = _atomic(lambda builder, pointer, value: builder.atomic_rmw("max", pointer, value, "acq_rel"))
_swap = _atomic(lambda builder, pointer, value: builder.atomic_rmw("xchg", pointer, value, "acq_rel"))
_read = _atomic(lambda builder, pointer, _: builder.load_atomic(pointer, "acquire", 8))


@intrinsic
def _yield_core(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "eout_yield"), [])

    return types.void(), generate


@kernel_part(inline=True)
def join(counters: Array) -> int:
    """Return this thread's number in the pool; the leader's is 0."""
    return _add(counters, ARRIVED, 1)


@kernel_part(inline=True)
def announce(counters: Array, turn: int) -> None:
    _swap(counters, TURN, turn)


@kernel_part(inline=True)
def claim(counters: Array, task: int, turn: int) -> bool:
    place = CLAIMS + task * LINE
    return _read(counters, place, 0) < turn and _raise_to(counters, place, turn) < turn


@kernel_part(inline=True)
def finish(counters: Array) -> None:
    _add(counters, FINISHED, 1)


@kernel_part()
def wait_for(counters: Array, place: int, least: int) -> int:
    """Return the counter at `place` once it reaches `least`, or DISMISSED."""
    spins = 0
    while _read(counters, TURN, 0) != DISMISSED:
        value = _read(counters, place, 0)
        if value >= least:
            return value
        spins += 1
        if spins > SPINS_BEFORE_YIELDING:
            _yield_core()
    return DISMISSED
