"""Segments, and differences between models, in words and as tables of text for the terminal and the page."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from eout.core.text import amount, printable
from eout.report.layout import wrap
from eout.report.sentences import METRIC_NAMES, PERCENTAGES, Json, figure
from eout.tasks import METRICS

MOST_LINES = 30  # Of a table in the terminal.


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


def table_lines(table: TextTable) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows[:MOST_LINES])]
    widths = [min(40, max(map(len, cells))) for cells in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    more = [f"... and {len(table.rows) - MOST_LINES} more; --json lists them all."] * (
        len(table.rows) > MOST_LINES
    )
    return [printable(table.title), *lines, *wrap(filter(None, [*more, table.note]), "  ")]


def cell(metric: str, score: Json | None) -> str:
    if score is None or score["estimate"] is None:
        return "-"
    ends = (
        ""
        if score["high"] is None
        else f" ({figure(metric, score['low'])} to {figure(metric, score['high'])})"
    )
    return figure(metric, score["estimate"]) + ends


def signed(score: Json | None, in_points: bool) -> str:
    """Show a gap with its sign, and with the digits that its interval makes worth reading."""
    if score is None or score["estimate"] is None:
        return "-"
    values = [
        score[key] * (100 if in_points else 1)
        for key in ("estimate", "low", "high")
        if score[key] is not None
    ]
    reach = (max(values) - min(values)) or abs(values[0])
    decimals = len(amount(reach, 2).partition(".")[2])
    gap, *ends = (f"{value:+z,.{decimals}f}" if 1e-4 <= reach < 1e12 else f"{value:+.2g}" for value in values)
    return gap + (f" ({' to '.join(ends)})" if ends else "")


def difference_sentence(gap: Json) -> str:
    first, second, name = repr(gap["prediction"]), repr(gap["against"]), METRIC_NAMES[gap["metric"]]
    if gap["low"] is None:
        return f"{first} and {second} cannot be compared by {name}: {gap['reason']}."
    in_points = gap["metric"] in PERCENTAGES
    size = f"{first} minus {second} is {signed(gap, in_points)}{' points' * in_points} of {name} on the same rows"
    if gap["better"] is not None:
        return f"{gap['better']!r} is clearly better: {size}."
    more = gap["more_rows"]
    settle = f" If that gap is real, about {more:,} more rows would probably show it." if more else ""
    return f"Neither is clearly better: {size}.{settle}"


def weak_sentences(segments: Sequence[Json], name_the_model: bool = False) -> list[str]:
    return [
        f"{repr(each['prediction']) + ' is clearly' if name_the_model else 'Clearly'} worse where "
        f"{each['column']!r} is {each['segment']}: the {METRIC_NAMES[(loss := each['error']['metric'])]} is "
        f"{cell(loss, each['error'])} on {each['rows']:,} {each.get('on', 'rows')}, against "
        f"{figure(loss, each['worse']['others'])} on the others. That allows for the {each['worse']['searched']:,} "
        "segments searched."
        for each in segments
        if each.get("worse")
    ]


def segment_tables(segments: Sequence[Json], name_the_model: bool = False) -> list[TextTable]:
    asked, tables = (each for each in segments if each.get("asked")), []
    for (model, column), group in groupby(asked, lambda each: (each.get("prediction"), each["column"])):
        parts = list(group)
        first, metric = parts[0], parts[0]["metric"]
        cells = {METRIC_NAMES[metric]: [cell(metric, each) for each in parts]}
        if "error" in first and METRICS[metric].is_share:
            loss = first["error"]["metric"]
            cells[METRIC_NAMES[loss]] = [cell(loss, each["error"]) for each in parts]
        if first["flagged"]:
            cells["flagged"] = [cell("recall", each["flagged"]) for each in parts]
        note = ""
        if first["calibration"]:
            of_classes = first["error"]["metric"] != "mae"
            cells["calibration" if of_classes else "bias"] = [
                signed(each["calibration"], of_classes) for each in parts
            ]
            note = "Calibration is the mean probability less how often it came true, in points." * of_classes
        rows = [
            [each["segment"], f"{each['rows']:,}", *texts]
            for each, *texts in zip(parts, *cells.values(), strict=True)
        ]
        title = f"{f'{model!r} by' if name_the_model else 'By'} {column!r}" + (
            f", on the {first['on']}" if "on" in first else ""
        )
        tables.append(TextTable(title, ["", "rows", *cells], rows, note))
    return tables


def baseline_sentences(result: Json) -> list[str]:
    """Return how each of the user's own models did beside the chosen one."""
    sentences = []
    for each in result.get("baselines", []):
        if each["error"] is not None:
            sentences.append(f"The baseline {each['name']!r} failed: {each['error']}")
        elif each["difference"] is not None:
            score = each["test"] or each["validation"]
            on = "the sealed rows" if each["test"] else "the validation rows"
            metric = score["metric"]
            said = f"On {on}, the {METRIC_NAMES[metric]} of {each['name']!r} is {cell(metric, score)}."
            sentences.append(f"{said} {difference_sentence(each['difference'])}")
    return sentences


def study_blocks(result: Json) -> list[list[str]]:
    """Return a study's segments, for the terminal."""
    segments = result.get("segments", [])
    return [*map(table_lines, segment_tables(segments)), wrap(weak_sentences(segments))]
