"""report.html: one file that needs no network."""

import functools
from pathlib import Path

import jinja2
from markupsafe import Markup

from eout.core.text import printable
from eout.report import charts, clusters, figures, readable, segments, sentences, series
from eout.report.sentences import Json


def render_page(result: Json, template: str = "study.html") -> str:
    return _environment().get_template(template).render(result=result).lstrip()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols"],
        finalize=_as_text,
    )
    environment.globals.update(
        say=sentences, figures=figures, clusters=clusters, frame=charts, series=series, segments=segments
    )
    environment.globals.update(readable=readable)
    return environment


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
