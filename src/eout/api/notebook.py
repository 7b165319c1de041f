"""Showing progress and pages in Jupyter."""

import html
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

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
    """Wrap a whole page in a frame, so that its styles and the notebook's leave each other alone.

    No script runs inside it. The notebook's side keeps it as tall as the page.
    """
    grow = (
        "const page = this.contentDocument.documentElement; new ResizeObserver(() => "
        "{ if (page.offsetHeight) this.style.height = page.offsetHeight + 2 + 'px' }).observe(page)"
    )
    return (
        f'<iframe sandbox="allow-same-origin" srcdoc="{html.escape(page)}" onload="{html.escape(grow)}" '
        'style="width: 100%; height: 80vh; border: 0"></iframe>'
    )


def data_frame(columns: Mapping[str, Any]) -> Any:
    """Return a pandas data frame or, where pandas is not installed, a Polars one."""
    if importlib.util.find_spec("pandas"):
        return importlib.import_module("pandas").DataFrame(columns)
    return importlib.import_module("polars").DataFrame(columns, strict=False)
