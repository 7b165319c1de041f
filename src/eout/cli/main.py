"""The entry point: commands, and the exit status. Heavy imports wait until a command needs them."""

import gc
import os
import signal
import sys
import threading
import traceback
from typing import Annotated, NoReturn

import typer

import eout
from eout.cli import fit, lesson, plan, unlabelled, use
from eout.cli.console import announce_compiling_once, say
from eout.core.errors import InputError

INTERRUPTED = 130
GRACE_SECONDS = 0.4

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
    plan.plan,
    unlabelled.cluster,
    unlabelled.unmix,
    lesson.lesson,
    fit.demo,
):
    app.command()(command)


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
    except SystemExit as ended:
        return int(ended.code or 0)
    except InputError as error:
        say(f"Error: {error}")
        return 2
    except MemoryError:
        say("Error: This job needs more memory than is free. Use fewer rows or columns.")
        return 2
    except OSError as error:  # Files are handled where they are opened; this is the standard output.
        say(f"Error: Cannot write the output: {error.strerror or error}.")
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        say("This is a fault in eout, not in your data. Please report it, with the lines above.")
        return 1
    return 0


def main() -> NoReturn:
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if hasattr(signal, "SIGPIPE"):  # End quietly when `eout predict ... | head` has seen enough.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    gc.set_threshold(50_000)  # Importing and compiling make many objects and little garbage.
    signal.signal(signal.SIGINT, _interrupt)
    announce_compiling_once()
    status = run(sys.argv[1:])
    if status == INTERRUPTED:
        _leave_interrupted()
    os._exit(status)  # Every file is closed, and unloading the compiler would take a fifth of a short run.


def _interrupt(number: int, frame: object) -> None:
    """Unwind, so that partial files are removed; but leave anyway if a library swallows the exception."""
    threading.Timer(GRACE_SECONDS, _leave_interrupted).start()
    raise KeyboardInterrupt


def _leave_interrupted() -> NoReturn:
    show_cursor = "\x1b[?25h" if os.isatty(2) else ""
    os.write(2, f"{show_cursor}Interrupted.\n".encode())
    os._exit(INTERRUPTED)
