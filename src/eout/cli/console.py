"""Results on standard output; progress and messages on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eout.core.context import compile_listeners
from eout.core.text import printable

_compile_notice = threading.Lock()


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_result(result: Any, as_json: bool) -> None:
    from eout.api.folder import to_json

    print(to_json(result.to_dict()) if as_json else f"\n{result}\n\n", end="", flush=True)


def announce_compiling_once() -> None:
    def announce() -> None:
        if _compile_notice.acquire(blocking=False):
            say("Compiling for this machine. It happens once; later runs start at once.")

    compile_listeners[:] = [announce]


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step: on a spinner in a terminal, else a line for each stage."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Starting") as status:
            yield lambda step: status.update(Text(printable(step)))
        return
    shown: dict[str, str] = {}

    def show_stage(step: str) -> None:
        stage = step.partition(":")[0]
        if stage not in shown and shown.setdefault(stage, step) is step:
            say(f"{stage}...")

    yield show_stage
