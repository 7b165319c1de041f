"""Which charts a result gets, and what each says."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from eout.core.text import amount, counted
from eout.report.charts import Chart, Series, chart
from eout.report.importance import importance_groups, spread_sentence
from eout.report.sentences import METRIC_NAMES, Json

DIAGONAL = Series((0, 1), (0, 1), "guide")
MOST_IMPORTANCES = 15
FLAGGED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)


class Bar(NamedTuple):
    label: str
    start: float  # From 0 to 1, as is the length.
    length: float
    value: str
    remark: str = ""


class Bars(NamedTuple):
    """Labelled bars, set as an HTML table."""

    title: str
    note: str
    rows: list[Bar]
    footnote: str = ""


def ladder_places(ladder: list[Json]) -> list[dict[str, float]]:
    """Return where each line's losses and error bar lie along one scale, as percentages."""
    constant = ladder[0]["loss"]
    top = max(
        min(line["loss"] + (line["standard_error"] or 0), 1.5 * constant)
        for line in ladder
        if line["loss"] is not None
    )
    places: list[dict[str, float]] = []
    for line in ladder:
        loss, error = line["loss"], line["standard_error"]
        values = {"loss": loss, "training": line["training_loss"]}
        values |= {"low": loss - error, "high": loss + error} if error else {}
        places.append(
            {
                key: round(100 * min(1, max(0, v / (top or 1))), 1)
                for key, v in values.items()
                if v is not None
            }
        )
    return places


def importance_bars(importance: list[Json]) -> Bars:
    groups = importance_groups(importance)
    top = groups[:MOST_IMPORTANCES]
    note = "Each column's share of how much the predictions move when the columns are shuffled in turn"
    note += f"; the top {len(top)}." if len(top) < len(groups) else "."
    note += " Columns joined by + move together, and are shuffled together." * any(
        len(g.get("group", ())) > 1 for g in top
    )
    footnote = (
        "Under each name is the loss that shuffling adds on held-out rows, as a share of the baseline's loss. "
        "Where the interval holds 0, the column is not shown to help."
    )

    def remark(group: Json) -> str:
        if "low" not in group:
            return ""
        rise, low, high = (f"{round(group[key], 3) + 0.0:.1%}" for key in ("loss_rise", "low", "high"))
        return f"{rise} ({low} to {high})"

    longest = top[0]["share"] or 1.0
    rows = [Bar(g["column"], 0, g["share"] / longest, f"{g['share']:.1%}", remark(g)) for g in top]
    return Bars("", f"{note} {spread_sentence(groups)}".strip(), rows, footnote * ("low" in top[0]))


def confusion_labels(result: Json) -> tuple[list[str], bool]:
    """Return the classes' names or, where those would not fit the cells, their numbers; and which it is."""
    positions = result["charts"]["confusion"]["classes"]
    names = [str(result["classes"][position]) for position in positions]
    fits = len(names) <= 4 or max(map(len, names)) * (len(names) + 1) <= 40
    return (names, False) if fits else ([str(position + 1) for position in positions], True)


def short_count(count: int, n_classes: int) -> str:
    if n_classes <= 8:
        return f"{count:,}"
    return f"{count / 1000:.0f}k" if count >= 1000 else str(count or "")


def thresholds(ranking: Json) -> list[dict[str, float]]:
    """Return the points of the ranking that flag about a few round shares of the rows."""
    shares = ranking["share"]
    nearest = {min(range(len(shares)), key=lambda at: abs(shares[at] - share)) for share in FLAGGED_SHARES}
    names = "threshold", "share", "recall", "precision"
    return [{name: ranking[name][at] for name in names} for at in sorted(nearest)]


def threshold_text(probability: float) -> str:
    """Round down, so that the rows with exactly this probability stay flagged."""
    digits = 2 - math.floor(math.log10(max(min(probability, 1 - probability), 1e-7)))
    return f"{math.floor(probability * (1 - 1e-9) * 10**digits) / 10**digits:.{digits}f}"


def score_charts(result: Json) -> Iterator[Chart]:
    charts, target = result["charts"], result["target"]
    if "ranking" in charts:
        yield from _ranking_charts(charts["ranking"], result["positive"])
    if "calibration" in charts:
        claimed = (
            f"probability of {result['positive']!r}"
            if len(result["classes"]) == 2
            else "probability of the likeliest class"
        )
        points = Series(charts["calibration"]["claimed"], charts["calibration"]["observed"], "marked")
        note = "On the diagonal, a probability means what it says."
        yield _shares("Calibration", claimed, "how often it came true", [DIAGONAL, points], note)
    if "by_prediction" in charts:
        yield from _error_charts(charts["by_prediction"], target)
    if "actual_and_expected" in charts:
        expected, actual = (charts["actual_and_expected"][side] for side in ("expected", "actual"))
        ends = 0, max(expected + actual)
        series = [Series(ends, ends, "guide"), Series(expected, actual, "marked")]
        note = "Each point is the mean of about a tenth of the rows. On the diagonal, totals add up."
        yield chart("Actual against expected", f"expected {target}", f"actual {target}", series, note=note)
    if "over_time" in charts:
        yield from _time_charts(result, charts["over_time"])


def effect_figures(result: Json) -> Iterator[Chart | Bars]:
    """All share one scale, so that a small effect looks small."""
    every = [value for effect in result["effects"] for value in (*effect["predictions"], _usual(effect))]
    low, high = min(every), max(every)
    exposure = result["settings"].get("exposure")
    for effect in result["effects"]:
        is_share, usual, values = effect["class"] is not None, _usual(effect), effect["values"]
        what = (
            f"mean probability that {result['target']} is {result['classes'][effect['class']]!r}"
            if is_share
            else f"mean predicted {result['target']}" + (f" per unit of {exposure}" if exposure else "")
        )
        title = effect["column"] + (f": {effect['part']}" if "part" in effect else "")
        if effect["type"] == "category" or (effect["type"] == "number" and len(values) == 2):
            rows = [
                Bar(
                    label if isinstance(label, str) else f"{label:.10g}",
                    (min(value, usual) - low) / (high - low or 1.0),
                    abs(value - usual) / (high - low or 1.0),
                    f"{value:.1%}" if is_share else amount(value),
                )
                for label, value in zip(values, effect["predictions"], strict=True)
            ]
            start = f"{usual:.1%}" if is_share else amount(usual)
            n_cut = effect.get("levels_cut")
            cut = f"Not shown: {counted(n_cut, 'rarer label')}." if n_cut else ""
            yield Bars(title, f"{what}; bars start at the average, {start}", rows, cut)
        else:
            series = [
                Series((values[0], values[-1]), (usual, usual), "guide"),
                Series(values, effect["predictions"], "marked"),
            ]
            kinds = {"x_as": effect["type"], "y_as": "share" if is_share else "number"}
            yield chart(title, title, what, series, y_within=(low, high), legend=(), **kinds)


def _usual(effect: Json) -> float:
    return float(effect.get("mean", sum(effect["predictions"]) / len(effect["predictions"])))


def curve_chart(curve: Json) -> Chart:
    rows, losses = ([point[key] for point in curve["points"]] for key in ("rows", "loss"))
    series = [Series((0, rows[-1]), (0, 0), "guide"), Series(rows, losses, "marked")]
    return chart(curve["model"], "training rows", f"validation {METRIC_NAMES[curve['metric']]}", series)


def _shares(title: str, x_name: str, y_name: str, series: list[Series], note: str) -> Chart:
    return chart(title, x_name, y_name, series, x_as="share", y_as="share", note=note)


def _error_charts(means: Json, target: str) -> Iterator[Chart]:
    predicted, actual = means["predicted"], means["actual"]
    ends, x_name = (min(actual + predicted), max(actual + predicted)), f"predicted {target}"
    note = "Each point is the mean of ten or more rows with like predictions. The diagonal is no bias."
    series = [Series(ends, ends, "guide"), Series(predicted, actual, "marked")]
    yield chart("Predicted against actual", x_name, f"actual {target}", series, note=note)
    bias = [a - p for a, p in zip(actual, predicted, strict=True)]
    series = [
        Series((predicted[0], predicted[-1]), (0, 0), "guide"),
        Series(predicted, bias, "marked"),
        Series(predicted, means["error_size"], "marked", colour=1),
    ]
    yield chart("Residuals", x_name, "actual minus predicted:", series, legend=("mean", "mean size"))


def _ranking_charts(ranking: Json, positive: object) -> Iterator[Chart]:
    caught, recall = f"share of {positive!r} caught", [0, *ranking["recall"]]
    top, held = ranking["top_share"], ranking["top_recall"]
    note = f"The top {top:.0%} by score holds {held:.0%} of the rows that are {positive!r}."
    yield _shares(
        "Gains",
        "rows taken, highest score first",
        caught,
        [DIAGONAL, Series([0, *ranking["share"]], recall)],
        note,
    )
    roc = [DIAGONAL, Series([0, *ranking["false_alarms"]], recall)]
    yield _shares("ROC", "share of the others falsely flagged", caught, roc, "The diagonal is chance.")
    chance = Series((0, 1), ranking["precision"][-1:] * 2, "guide")
    series = [chance, Series(ranking["recall"], ranking["precision"])]
    yield _shares(
        "Precision and recall",
        f"recall: {caught}",
        "precision: share of flags that are right",
        series,
        "The flat line is chance.",
    )


def _time_charts(result: Json, over_time: Json) -> Iterator[Chart]:
    name, time = result["settings"]["time"], over_time["time"]
    is_date = any(column["name"] == name and column["type"] == "date" for column in result["columns"])
    axes = {"x_as": "date" if is_date else "number", "y_as": "share" if result["classes"] else "number"}
    what = f"share of {result['positive']!r}" if result["classes"] else f"mean {result['target']}"
    both = [Series(time, over_time["actual"], colour=1), Series(time, over_time["predicted"])]
    yield chart("Over time", name, what, both, legend=("predicted", "actual"), y_within=(), **axes)
    errors = [Series((time[0], time[-1]), (0, 0), "guide"), Series(time, over_time["error"])]
    yield chart(
        "Errors over time",
        name,
        "error rate" if result["classes"] else "mean of actual minus predicted",
        errors,
        legend=(),
        y_within=(),
        **axes,
    )
