"""The entry point: commands, and the exit status. Heavy imports wait until a command needs them."""

import atexit
import contextlib
import errno
import gc
import itertools
import os
import signal
import sys
import threading
import traceback
from typing import Annotated, NoReturn

import typer

import eout
from eout.cli import check, demo, export, fit, inspect, lesson, plan, score, unlabelled, use, warm
from eout.cli.console import announce_compiling_once, say
from eout.cli.help import GroupedCommand
from eout.core.errors import InputError

INTERRUPTED = 130
PIPE_CLOSED = 141
GRACE_SECONDS = 0.4
CLUSTER_GRACE_SECONDS = 10.0

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    fit.fit,
    use.predict,
    use.evaluate,
    check.check,
    score.score,
    inspect.inspect,
    export.export,
    plan.plan,
    unlabelled.cluster,
    unlabelled.unmix,
    lesson.lesson,
    demo.demo,
    warm.warm,
):
    # Without `short_help`, the list of commands cuts each line short.
    app.command(short_help=command.__doc__, cls=GroupedCommand)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"eout {eout.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn from a table, and say how wrong the model will be on new rows.

    Start with `eout demo`, or with `eout fit DATA --target COLUMN`.
    """


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status: 0 done, 2 the input or the call is wrong, 1 our fault."""
    try:
        try:
            app(arguments, prog_name="eout")
        finally:
            sys.stdout.flush()
    except BaseException as error:
        with contextlib.suppress(OSError):  # Standard error is closed too.
            status = _status_after(error)
            if status == 2 and _has_unquoted_pattern(arguments):
                say("To read several Parquet files as one table, give their folder, or a pattern in quotes.")
            return status
        return PIPE_CLOSED
    return 0


def _has_unquoted_pattern(arguments: list[str]) -> bool:
    return any(all(word.endswith(".parquet") for word in pair) for pair in itertools.pairwise(arguments))


def _is_closed_pipe(error: BaseException | None) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError):
        return error.errno in (errno.EINVAL, errno.EPIPE) and error.filename is None
    return isinstance(error, BrokenPipeError)


def _status_after(error: BaseException) -> int:
    """Say what went wrong, if anything did."""
    if _is_closed_pipe(error) or _is_closed_pipe(error.__context__):
        return PIPE_CLOSED  # `eout predict ... | head` has seen enough.
    match error:
        case SystemExit():
            return int(error.code or 0)
        case KeyboardInterrupt():
            return INTERRUPTED
        case InputError():
            say(f"Error: {error}")
        case MemoryError():
            say("Error: This job needs more memory than is free. Use fewer rows or columns.")
        case OSError():  # Files are handled where they are opened; this is the standard output.
            say(f"Error: Cannot write the output: {error.strerror or error}.")
        case _:
            traceback.print_exception(error)
            say("This is a fault in eout, not in your data. Please report it, with the lines above.")
            return 1
    return 2


def main() -> NoReturn:
    if sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__:
        sys.exit(run(sys.argv[1:]))  # Another program has called us, and the process is its own.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # Importing and compiling make many objects and little garbage.
    signal.signal(signal.SIGINT, _interrupt)
    announce_compiling_once()
    _leave(run(sys.argv[1:]))


def _uses_a_cluster() -> bool:
    return "distributed" in sys.modules


def _interrupt(number: int, frame: object) -> None:
    """Unwind, so that partial files are removed; but leave anyway if a library swallows the exception."""
    grace = CLUSTER_GRACE_SECONDS if _uses_a_cluster() else GRACE_SECONDS
    threading.Timer(grace, _leave, [INTERRUPTED]).start()
    raise KeyboardInterrupt


def _leave(status: int) -> NoReturn:
    """End the process at once: every file is closed, and unloading the compiler would take a fifth of a short run."""
    if status == INTERRUPTED:
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""
        with contextlib.suppress(OSError):
            os.write(2, f"{show_cursor}Interrupted.\n".encode())
    if _uses_a_cluster():  # Dask and multiprocessing end their workers in exit handlers.
        threading.Timer(CLUSTER_GRACE_SECONDS, os._exit, [status]).start()
        atexit._run_exitfuncs()
    os._exit(status)
