"""`eout lesson`."""

import shutil
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eout.cli.console import say
from eout.cli.options import Overwrite
from eout.core.errors import InputError
from eout.lessons import LESSONS, run_lesson

WIDEST = 110


def lesson(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Leave it out to list the lessons.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where NAME.html goes.")] = Path("eout-lessons"),
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KNOB=VALUE", help="Turn a knob, such as rows=50. Repeat for more."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run one of the courses' experiments, and write a page with its figures."""
    width = max(60, min(WIDEST, shutil.get_terminal_size((WIDEST, 0)).columns))
    if name is None:
        if settings:
            raise InputError("--set needs a lesson's name. `eout lesson` lists them.")
        _list_lessons(width)
        return
    knobs = {knob.strip(): value for knob, _, value in (setting.partition("=") for setting in settings or [])}
    if not overwrite:
        from eout.api.overwriting import holds_text, refuse_foreign

        refuse_foreign(out.expanduser() / f"{name}.html", holds_text(f"eout lesson {name}"))
    page = run_lesson(name, **knobs)
    print(page.text(width), end="\n\n", flush=True)
    say(f"The figures are in {page.save(out)}")


def _list_lessons(width: int) -> None:
    indent = " " * (max(map(len, LESSONS)) + 2)
    for name, entry in LESSONS.items():
        knobs = " ".join(f"{knob}={about.shown(about.default)}" for knob, about in entry.knobs.items())
        print(
            textwrap.fill(
                entry.title, width, initial_indent=name.ljust(len(indent)), subsequent_indent=indent
            )
        )
        print(textwrap.indent(textwrap.fill(knobs, width - len(indent) - 2), indent + "  "))
    print("\nRun one with `eout lesson NAME`, and turn a knob with `--set KNOB=VALUE`.")
