"""The decorator that turns a loop into compiled, cached, GIL-free code."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba

from eout.core.jit.hooks import (
    attach_cache,
    omit_c_wrapper,
    omit_python_wrapper,
    omit_reference_counts,
    widen_integer_arguments,
)
from eout.core.jit.pipeline import KernelCompiler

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

    def decorate(function: F) -> F:
        dispatcher = _without_counts(kernel(inline=inline, reorder=reorder)(function))
        omit_python_wrapper(dispatcher)
        return dispatcher

    return decorate


def _without_counts(dispatcher: F) -> F:
    omit_reference_counts(dispatcher)
    widen_integer_arguments(dispatcher)
    return dispatcher


def _compile_lazily(function: F, reorder: bool, fuse: bool, inline: bool) -> F:
    dispatcher = numba.njit(
        function,
        nogil=True,
        fastmath=set(REORDERED_SUMS) if reorder else {"contract"} if fuse else False,
        error_model="numpy",
        forceinline=inline,
        pipeline_class=KernelCompiler,
    )
    omit_c_wrapper(dispatcher)
    attach_cache(dispatcher, function)
    return cast(F, dispatcher)
