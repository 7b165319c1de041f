"""What a lesson writes on: words, numbers, tables and figures, shown as text or as one offline page."""

import base64
import inspect
import io
import os
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from eout import report
from eout.api.notebook import framed
from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.files import replacing
from eout.core.shell import shell_line
from eout.core.text import printable
from eout.lessons.catalog import LESSONS

BLUE, ORANGE, GREEN, PURPLE, GREY, INK = "#2563a8", "#e0701f", "#2c9160", "#8a56b8", "#98a2b0", "#1c2430"
STYLE = {
    "axes.prop_cycle": cycler(
        color=[BLUE, ORANGE, GREEN, PURPLE, "#c83e5a", "#1d9db0", "#b39412", "#7a5a48"]
    ),
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "figure.figsize": (4.6, 3.6),
    "legend.edgecolor": "none",
    "legend.fontsize": 9,
    "legend.framealpha": 0.85,
    "lines.linewidth": 2,
    "lines.markersize": 4.5,
    "text.color": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}


def house_style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", STYLE])


@dataclass
class PagePart:
    title: str
    setup: str
    figures: list[Figure] = field(default_factory=list)
    sounds: dict[str, str] = field(default_factory=dict)
    table: list[Sequence[str]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)


class Page:
    """A lesson's parts. `numbers` holds by name what its findings were worded from."""

    def __init__(self, name: str, settings: Mapping[str, Any], script: ModuleType) -> None:
        self.name, self.settings, self.script, self.lesson = name, settings, script, LESSONS[name]
        self.parts: list[PagePart] = []
        self.numbers: dict[str, Any] = {}

    def part(self, title: str, setup: str) -> None:
        """Begin a part, by saying what its experiment is."""
        self.parts.append(PagePart(title, setup))

    def found(self, sentence: str, **numbers: Any) -> None:
        self.parts[-1].findings.append(sentence)
        self.numbers |= numbers

    def table(self, header: Sequence[str], rows: Mapping[str, Sequence[str]]) -> None:
        self.parts[-1].table = [header, *([name, *cells] for name, cells in rows.items())]

    def axes(self, title: str, **properties: Any) -> Axes:
        """Add a figure and return its axes. The properties are those of `Axes.set`."""
        figure = Figure(layout="constrained")
        figure.set_label(title)
        self.parts[-1].figures.append(figure)
        return figure.add_subplot(title=title, **properties)

    def sound(self, title: str, samples: Array, rate: int) -> None:
        from scipy.io import wavfile

        file = io.BytesIO()
        wavfile.write(file, rate, (20_000 * samples / np.abs(samples).max()).astype(np.int16))
        self.parts[-1].sounds[title] = _embedded("audio/wav", file)

    def text(self, width: int = 100) -> str:
        def paragraph(words: str) -> str:
            return textwrap.fill(printable(words), width, initial_indent="  ", subsequent_indent="  ")

        lines = [self.lesson.title]
        for part in self.parts:
            lines += ["", part.title, paragraph(part.setup), ""]
            widths = [max(map(len, column)) for column in zip(*part.table, strict=True)]
            for name, *cells in part.table:
                lines.append("  ".join(["  ", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
            lines += [""] * bool(part.table) + [paragraph(finding) for finding in part.findings]
        return "\n".join(lines)

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([Path(__file__).parent, *report.__path__]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        turned = [name for name, knob in self.lesson.knobs.items() if self.settings[name] != knob.default]
        options = [word for name in turned for word in ("--set", f"{name}={self.settings[name]}")]
        command = printable(shell_line(["eout", "lesson", self.name, *options]))
        with house_style():
            return environment.get_template("page.html").render(
                page=self, picture=_picture, command=command, script=inspect.getsource(self.script)
            )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write NAME.html into `folder`, and return its path."""
        path = Path(folder).expanduser() / f"{self.name}.html"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
        content = self.html().encode(errors="backslashreplace")
        with replacing(path) as file:
            file.write(content)
        return path

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return framed(self.html())


def _picture(figure: Figure) -> str:
    file = io.BytesIO()  # As shapes, or as PNG, a scatter plot takes several times the space.
    figure.savefig(file, format="webp", dpi=200, pil_kwargs={"quality": 80, "method": 2})
    return _embedded("image/webp", file)


def _embedded(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
