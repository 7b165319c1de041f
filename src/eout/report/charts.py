"""The geometry of small x-y charts, which parts.html draws as SVG.

Matplotlib would add over a second to every run. No text of the user's goes into a drawing: names are set as
HTML around it, where any script is shaped properly and long ones wrap.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from eout.core.text import amount

WIDTH, HEIGHT = 340, 220
TOP, RIGHT, BOTTOM = 8, 26, 22
CHARACTER_WIDTH = 7
DAY = 86_400


class Series(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]
    style: str = "line"  # Or "marked" (a line with dots), "dots" or "guide".
    colour: int = 0


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    y_name: str
    left: float
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    marks: list[tuple[Series, list[tuple[float, float]]]]
    legend: Sequence[str]
    note: str


def chart(
    title: str,
    x_name: str,
    y_name: str,
    series: Sequence[Series],
    *,
    x_as: str = "number",
    y_as: str = "number",
    y_within: Sequence[float] = (),
    legend: Sequence[str] = (),
    note: str = "",
) -> Chart:
    """Lay out the series on axes that hold them all. An axis shows a "number", a "share" or a "date"."""
    place_y, y_ticks = _axis([*y_within, *(y for one in series for y in one.y)], y_as, HEIGHT - BOTTOM, TOP)
    left = 8 + CHARACTER_WIDTH * max((len(tick.label) for tick in y_ticks), default=1)
    place_x, x_ticks = _axis([x for one in series for x in one.x], x_as, left, WIDTH - RIGHT)
    if len(x_ticks) > 2 and max(len(tick.label) for tick in x_ticks) * CHARACTER_WIDTH > 0.9 * (
        x_ticks[1][0] - x_ticks[0][0]
    ):
        x_ticks = x_ticks[::2]
    x_ticks = [
        tick
        for tick in x_ticks
        if len(tick.label) * CHARACTER_WIDTH / 2 <= min(tick.position, WIDTH - tick.position)
    ]
    marks = [(one, [(place_x(x), place_y(y)) for x, y in zip(one.x, one.y, strict=True)]) for one in series]
    return Chart(title, x_name, y_name, left, x_ticks, y_ticks, marks, legend, note)


def _axis(
    values: list[float], kind: str, start: float, end: float
) -> tuple[Callable[[float], float], list[Tick]]:
    """Return the map from a value to its place between `start` and `end`, and ticks at round values."""
    unit = DAY if kind == "date" else 1
    low, high = min(values) / unit, max(values) / unit
    padding = 0.04 * (high - low) if high - low > 1e-9 * abs(high) + 1e-300 else 0.1 * abs(high) + 1e-9
    low, high = low - padding, high + padding
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 6)

    def place(value: float) -> float:
        return round(start + (value / unit - low) / (high - low) * (end - start), 1)

    rounds = [step * k for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return place, [Tick(place(value * unit), _label(value, step, kind)) for value in rounds]


def _label(value: float, step: float, kind: str) -> str:
    if kind == "share":
        return f"{value * 100:.6g}%"
    if kind == "date" and -7e5 < value < 2.9e6:
        return f"{datetime(1970, 1, 1) + timedelta(value):{'%Y-%m-%d' if step >= 1 else '%m-%d %H:%M'}}"
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if size / 10 <= step < size * 1000 and abs(value) >= size and step >= 1000:
            return f"{value / size:.6g}{suffix}"
    return amount(value).rstrip("0").rstrip(".") if 1e-4 <= abs(value) < 1 else f"{value:.10g}"
