"""report.html: one file that needs no network."""

import functools
from pathlib import Path

import jinja2

from eout.core.text import amount, printable
from eout.report import sentences
from eout.report.sentences import Json


def render_page(result: Json) -> str:
    return _template().render(result=result, say=sentences, amount=amount)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) else value,
    )
    return environment.get_template("page.html")
