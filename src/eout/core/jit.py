"""The decorator that turns a loop into compiled, cached, GIL-free code."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from eout.core.context import announce_compiling

F = TypeVar("F", bound=Callable[..., Any])

# Enough for sums to vectorise. Full fast-math would also turn `isnan` false.
REORDERED_SUMS = frozenset({"reassoc", "contract", "nsz"})

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from eout\.([\w.]+) import (\w*)", re.MULTILINE)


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
        with contextlib.suppress(RuntimeError):  # Nowhere to write: run uncached.
            dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)


class _KernelCache(FunctionCache):
    """Numba's cache, which alone would miss an edit to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        imported = _digest_with_imports(Path(function.__code__.co_filename))
        self._cache_file._source_stamp = imported, numba.config.BOUNDSCHECK

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all that compiling needs, which takes a third of a short `eout predict`.
        rtsys.initialize(target_context)
        compiled = None
        with contextlib.suppress(OSError):
            compiled = self._load_overload(signature, target_context)
        if compiled is None:
            announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk costs the cache, not the fit.
            super().save_overload(signature, compiled)


@functools.cache
def _digest_with_imports(path: Path) -> bytes:
    """Hash a source file and every module of ours that it imports at its top level, directly or not."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, name in _IMPORT.findall(source.decode()):
        base = _PACKAGE.joinpath(*module.split("."))
        for imported in (base.with_suffix(".py"), base / f"{name}.py"):
            if imported.is_file():
                digest.update(_digest_with_imports(imported))
    return digest.digest()
