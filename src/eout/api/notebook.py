"""Showing progress and pages in Jupyter."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str], None]


@contextmanager
def notebook_progress(given: Progress | None) -> Iterator[Progress | None]:
    """Yield the caller's own function or, in a notebook, one that rewrites a line under the cell."""
    ipython = sys.modules.get("IPython")
    if given is not None or ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield given
        return
    line = ipython.display.display({"text/plain": "Starting"}, raw=True, display_id=True)
    try:
        yield lambda step: line.update({"text/plain": f"{step}..."}, raw=True)
    finally:
        line.update({"text/plain": ""}, raw=True)


def framed(page: str) -> str:
    """Wrap a whole page in a frame, so that its styles and the notebook's leave each other alone."""
    return (
        f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 80vh; border: 0"></iframe>'
    )
