"""Two variants of `kernel` for code that allocates nothing and passes tuples of arrays around.

Without reference counts, such code compiles several times faster, and threads that share an array
do not fight over its counter.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import types

from eout.core.jit import kernel

F = TypeVar("F", bound=Callable[..., Any])


def kernel_entry(function: F) -> F:
    """Compile a function that Python calls."""
    return _configure(kernel(function))


def kernel_part(*, inline: bool = False, reorder: bool = False) -> Callable[[F], F]:
    """Compile a function that only other kernels call."""
    return lambda function: _configure(
        kernel(inline=inline, reorder=reorder)(function), no_cpython_wrapper=True
    )


def _configure(dispatcher: Any, **options: bool) -> Any:
    dispatcher.targetoptions.update(_nrt=False, **options)
    resolve = dispatcher.get_call_template
    # Numba would compile once more for each constant and each width of integer that a caller passes.
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(_widen, arguments)), keywords
    )
    return dispatcher


def _widen(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)
