"""What the terminal and the page say of a study in time, and the charts of its series."""

from eout.core.text import counted, listed
from eout.report import sentences
from eout.report.charts import Chart, Series, chart
from eout.report.sentences import Json, series_of


def layout_sentences(result: Json) -> list[str]:
    if (series := series_of(result)) is None:
        return []
    keys, others = (listed([repr(name) for name in series[names]]) for names in ("keys", "other_columns"))
    what = f"{series['count']:,} series, named by {keys}" if keys else "one series"
    season = f" and a season of {series['season']}" if series["season"] > 1 else ""
    needed = listed([repr(name) for name in (*series["keys"], result["settings"]["time"])])
    said = f"The rows are {what}, with a row each {series['period']}{season}. A forecast needs only {needed}."
    return [said + (f" The scores assume that you also give {others}, known in advance." if others else "")]


def distance_title(result: Json) -> str:
    series = series_of(result)
    assert series is not None
    name = sentences.METRIC_NAMES[result["settings"]["metric"]]
    return f"{name[0].upper()}{name[1:]} by distance ahead, from {counted(series['origins'], 'origin')}"


def distance_table(result: Json) -> list[list[str]]:
    """Return a line of headings and one for each distance, or nothing."""
    if (series := series_of(result)) is None or not series["by_distance"]:
        return []
    metric, score = result["settings"]["metric"], result["test"] or result["validation"]
    table = [
        [
            f"{series['period']}s ahead",
            "rows",
            "model",
            score.get("naive", {}).get("name", "naive"),
            "in 95% interval",
        ]
    ]
    for line in series["by_distance"]:
        ahead = str(line["from"]) if line["from"] == line["to"] else f"{line['from']} to {line['to']}"
        errors = (sentences.figure(metric, line[side]) for side in ("estimate", "naive"))
        table.append([ahead, f"{line['rows']:,}", *errors, sentences.figure("recall", line["coverage"])])
    return [cells[: None if series["by_distance"][0]["coverage"] is not None else -1] for cells in table]


def distance_lines(result: Json) -> list[str]:
    if not (table := distance_table(result)):
        return []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = (
        "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths, strict=True)) for cells in table
    )
    return [distance_title(result), *lines]


def series_charts(result: Json) -> list[Chart]:
    series, charts = series_of(result), []
    for shown in result["charts"].get("series", []) if series else []:
        assert series is not None
        parts, future = [shown[part] for part in ("history", "backtest", "forecast")], shown["forecast"]
        lines = [
            Series(part["times"], part["values"], "marked" if len(part["times"]) < 4 else "line", colour)
            for colour, part in enumerate(parts)
        ]
        lines += [Series(future["times"], future[end], "guide") for end in ("low", "high")]
        charts.append(
            chart(
                shown["name"] or result["target"],
                result["settings"]["time"],
                result["target"],
                lines,
                x_as="date" if series["is_dated"] else "number",
                legend=["history", "backtest", "forecast"],
            )
        )
    return charts
