"""The courses' experiments. Each lesson is a module whose `run` takes a page and the lesson's knobs."""

import importlib
from typing import TYPE_CHECKING, Any

from eout.core.errors import InputError
from eout.lessons.catalog import LESSONS

if TYPE_CHECKING:
    from eout.lessons.page import Page

__all__ = ["LESSONS", "run_lesson"]


def run_lesson(name: str, /, **knobs: Any) -> "Page":
    """Run a lesson and return its page: print it, show it in a notebook, `save` it, or read its `numbers`."""
    if name not in LESSONS:
        raise InputError(f"There is no lesson {name!r}. The lessons are {', '.join(LESSONS)}.")
    settings = LESSONS[name].settle(knobs)

    from eout.lessons.page import Page, house_style

    script = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    page = Page(name, settings, script)
    with house_style():
        script.run(page, **settings)
    return page
