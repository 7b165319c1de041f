"""The decorator that turns a loop into compiled, cached, GIL-free code."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
from numba import types

from eout.core.jit.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# Enough for sums to vectorise. Full fast-math would also turn `isnan` false.
REORDERED_SUMS = frozenset({"reassoc", "contract", "nsz"})


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, reorder: bool = False, fuse: bool = False, inline: bool = False) -> Callable[[F], F]: ...
def kernel(
    function: F | None = None, /, *, reorder: bool = False, fuse: bool = False, inline: bool = False
) -> Any:
    """Compile `function` on its first call.

    `fuse` lets the compiler fuse multiply-adds, and `reorder` also regroup sums. `inline` pastes the body
    into its callers. Division by zero gives inf or NaN, as in NumPy, which leaves loops free to vectorise.
    """
    if function is None:
        return lambda function: _compile_lazily(function, reorder, fuse, inline)
    return _compile_lazily(function, reorder, fuse, inline)


def kernel_entry(function: F) -> F:
    """Like `kernel`, for code that allocates nothing and passes tuples of arrays around.

    Without reference counts, such code compiles several times faster, and threads that share an array
    do not fight over its counter.
    """
    return _without_counts(kernel(function))


def kernel_part(*, inline: bool = False, reorder: bool = False) -> Callable[[F], F]:
    """Like `kernel_entry`, for a function that only other kernels call."""
    return lambda function: _without_counts(
        kernel(inline=inline, reorder=reorder)(function), no_cpython_wrapper=True
    )


def _without_counts(dispatcher: Any, **options: bool) -> Any:
    if numba.config.DISABLE_JIT:
        return dispatcher
    dispatcher.targetoptions.update(_nrt=False, **options)
    resolve = dispatcher.get_call_template
    # Numba would compile once more for each constant and each width of integer that a caller passes.
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(_widen, arguments)), keywords
    )
    return dispatcher


def _widen(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def _compile_lazily(function: F, reorder: bool, fuse: bool, inline: bool) -> F:
    dispatcher = numba.njit(
        function,
        nogil=True,
        fastmath=set(REORDERED_SUMS) if reorder else {"contract"} if fuse else False,
        error_model="numpy",
        forceinline=inline,
        no_cfunc_wrapper=True,
    )
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError):  # Without its source file, run uncached.
            dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)
