"""What `eout score` and `eout evaluate` say, as an outline that the terminal and the page both show."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from eout.core.text import amount, counted, listed, percent
from eout.report import figures, sentences
from eout.report.charts import Chart, Series, chart
from eout.report.layout import first_notes, join_blocks, section, wrap
from eout.report.segments import (
    TextTable,
    cell,
    difference_sentence,
    segment_tables,
    signed,
    table_lines,
    weak_sentences,
)
from eout.report.sentences import METRIC_NAMES, Json

PAGE_MARK = "eout-scorecard"
HOLDS = {
    "labels": "labels",
    "probabilities": "probabilities",
    "values": "values",
    "scores": "scores that rank the rows",
}


@dataclass
class Outline:
    title: str
    opening: list[str]
    notes: list[str]
    verdict: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: list[TextTable] = field(default_factory=list)
    galleries: list[tuple[str, list[Chart]]] = field(default_factory=list)  # Only the page shows these.


def outline(summary: Json) -> Outline:
    return _of_scores(summary) if summary["kind"] == "score" else _of_evaluation(summary)


def outline_text(outline: Outline) -> str:
    return join_blocks(
        wrap(outline.opening),
        section("Notes", first_notes(outline.notes)),
        *map(table_lines, outline.tables),
        wrap(outline.verdict),
        wrap(outline.warnings),
    )


def _of_scores(summary: Json) -> Outline:
    scores, settings = summary["scores"], summary["settings"]
    allowed = [
        f"{what} {settings[role]!r}"
        for role, what in (("weight", "the weights in"), ("group", "the groups of"))
        if settings[role]
    ]
    allowed += [f"blocks of {settings['time']!r}"] if settings["time"] and not settings["group"] else []
    opening = [
        f"Scored {counted(summary['rows'], 'row')} of {summary['data']}"
        + (f", allowing for {listed(allowed)}." if allowed else "."),
        sentences.task_sentence(summary),
        " ".join(f"{each['prediction']!r} holds {HOLDS[each['holds']]}." for each in scores),
        "These numbers hold for new rows only if the models were neither fitted nor tuned on these.",
    ]
    page = Outline(f"Predictions of {summary['target']}", opening, summary["notes"])
    is_several = len(scores) > 1
    page.verdict = [
        *(line for each in scores for line in _score_sentences(each)),
        *map(difference_sentence, summary["differences"]),
    ]
    page.warnings = weak_sentences(summary["segments"], is_several)
    page.tables = [_metrics_table({each["prediction"]: each for each in scores})]
    time = {"name": settings["time"], "type": "date" if summary["dates"] else "number"}
    sampled = f", from a sample of {summary['sampled_rows']:,} rows" * (
        summary["sampled_rows"] < summary["rows"]
    )
    for each in scores:
        whose = f" of {each['prediction']!r}" * is_several
        page.tables += [*_class_table(each, whose), *_threshold_table(each, summary["positive"], whose)]
        charts = list(figures.score_charts({**summary, "charts": each["charts"], "columns": [time]}))
        page.galleries += [(f"Charts{whose}{sampled}", charts)] if charts else []
    page.tables += segment_tables(summary["segments"], is_several)
    return page


def _score_sentences(score: Json) -> Iterator[str]:
    metric, name = score["metric"], repr(score["prediction"])
    if score["estimate"] is None:
        yield f"The {METRIC_NAMES[metric]} of {name} cannot be measured: {score['reason']}."
        return
    kind = f"{'' if score['exact'] else 'approximate '}95% confidence interval"
    cut = (
        ""
        if score["threshold"] is None
        else f" It flags rows from a probability of {score['threshold']:.3g} up."
    )
    yield (
        f"The {METRIC_NAMES[metric]} of {name} is {sentences.figure(metric, score['estimate'])} ({kind}: "
        f"{sentences.span(metric, score)}). "
        f"The best constant scores {sentences.figure(metric, score['constant']['estimate'])}.{cut}"
    )
    yield from _calibration_sentences(score["calibration"])
    yield from score["caveats"]


def _calibration_sentences(calibration: Json | None) -> Iterator[str]:
    if calibration is not None:
        yield (
            f"Its probabilities average {percent(calibration['claimed'])} "
            f"and came true {percent(calibration['observed'])} "
            f"of the time, a gap of {signed(calibration['gap'], True)} points. Over ten ranges of probability, "
            f"the mean gap is {100 * calibration['error']:.1f} points."
        )


def _metrics_table(scores: dict[str, Json]) -> TextTable:
    metrics = dict.fromkeys(name for each in scores.values() for name in each["metrics"])
    rows = [
        [METRIC_NAMES[name], *(cell(name, each["metrics"].get(name)) for each in scores.values())]
        for name in metrics
    ]
    return TextTable("Metrics, with 95% confidence intervals", ["", *scores], rows)


def _class_table(score: Json, whose: str) -> Iterator[TextTable]:
    if "classes" in score:
        rows = [
            [
                str(each["label"]),
                f"{each['rows']:,}",
                cell("recall", each["recall"]),
                cell("precision", each["precision"]),
            ]
            for each in score["classes"]
        ]
        yield TextTable(f"Classes{whose}", ["", "rows", "recall", "precision"], rows)


def _threshold_table(score: Json, positive: object, whose: str) -> Iterator[TextTable]:
    rows = [
        [f"{each['threshold']:.15g}", *(percent(each[name]) for name in ("share", "recall", "precision"))]
        for each in score["thresholds"]
    ]
    if rows:
        header = ["from", "rows flagged", f"share of {positive!r} caught", "flags that are right"]
        yield TextTable(f"Thresholds{whose}", header, rows)


def _of_evaluation(summary: Json) -> Outline:
    test, promised, is_several = summary["test"], summary["promised"], len(summary["scores"]) > 1
    opening = [f"The model of {summary['target']!r}, on {summary['data']}."]
    notes = [*(finding["message"] for finding in summary["findings"]), *summary["notes"]]
    page = Outline(f"The model of {summary['target']} on new rows", opening, notes)
    if test is None:
        opening.append(
            f"No row has a {summary['target']!r}, so there is no score. "
            f"{summary['rows']:,} rows were compared with training."
        )
        page.verdict += _expected_sentences(summary)
        page.tables += _outlook_tables(summary)
    else:
        page.verdict += sentences.score_sentences(summary, test)
        page.tables += [_metrics_table({"estimate": test}), *_class_table(test, "")] if test["rows"] else []
        page.tables += segment_tables(summary["segments"], is_several)
        page.warnings += weak_sentences(summary["segments"], is_several)
        page.galleries += [("Charts", list(figures.score_charts(summary)))] if "charts" in summary else []
    if summary["verdict"] is not None:
        comparison = {"worse": "WORSE than promised", "better": "better than promised"}.get(
            summary["verdict"], "as promised"
        )
        page.verdict.append(
            f"That is {comparison}: the study's test gave {sentences.with_span(promised['metric'], promised)}."
        )
    if is_several:
        rows = [[each["prediction"], cell(each["metric"], each)] for each in summary["scores"]]
        page.tables.append(TextTable("The models on the same rows", ["", METRIC_NAMES[test["metric"]]], rows))
        page.verdict += map(difference_sentence, summary["differences"])
    page.verdict.append(_drift_sentence(summary))
    page.tables += [*_drift_table(summary), *_period_table(summary)]
    page.galleries[:0] = [("By period", charts)] if (charts := list(_period_charts(summary))) else []
    if summary["alert"]:
        page.warnings.append(f"ALERT: {'; '.join(summary['alert_reasons'])}.")
    return page


def _expected_sentences(summary: Json) -> Iterator[str]:
    expected, promised = summary["expected"], summary["promised"]
    if expected is None:
        yield "For numbers, the error cannot be told without the answers."
        return
    before = promised and promised["metric"] == "error_rate" and promised["estimate"] is not None
    yield (
        f"Expect an error rate of {cell('error_rate', expected)} on these rows, "
        f"provided that {expected['assumption']}. "
        "Only answers can check that."
        + (f" The study's test gave {cell('error_rate', promised)}." if before else "")
    )


def _drift_sentence(summary: Json) -> str:
    drifted = [f"{column['column']!r} ({column['shift']:.0%} of rows moved)" for column in summary["drift"]]
    columns = f"Drifted since training: {listed(drifted, 10)}." if drifted else "No column has drifted."
    columns = f"Over all the periods together: {columns}" if summary["periods"] else columns
    if (predictions := summary["prediction_drift"]) is None:
        return f"{columns} This model holds no record of its predictions to compare with."
    return f"{columns} The predictions " + (
        f"have drifted ({predictions['change']})." if predictions["drifted"] else "have not drifted."
    )


def _drift_table(summary: Json) -> Iterator[TextTable]:
    rows = [
        [
            each["column"],
            "-" if each["importance"] is None else percent(each["importance"]),
            f"{each['shift']:.0%}",
            each["change"],
        ]
        for each in summary["drift"]
    ]
    if rows:
        yield TextTable(
            "Drift, by how much it matters to the model",
            ["", "importance", "rows moved", "largest change"],
            rows,
        )


def _outlook(summary: Json, parts: list[Json]) -> dict[str, list[str]]:
    cells = {"rows": [f"{each['rows']:,}" for each in parts]}
    if summary["mean_prediction"] is not None:
        title, show = (
            (f"mean p({summary['positive']})", percent) if summary["classes"] else ("mean prediction", amount)
        )
        cells[title] = [show(each["mean_prediction"]) for each in parts]
    if summary["expected"] is not None:
        cells["expected error"] = [cell("error_rate", each["expected"]) for each in parts]
    return cells


def _by_column(title: str, names: list[str], cells: dict[str, list[str]]) -> TextTable:
    return TextTable(title, ["", *cells], list(map(list, zip(names, *cells.values(), strict=True))))


def _outlook_tables(summary: Json) -> Iterator[TextTable]:
    for column in dict.fromkeys(each["column"] for each in summary["segments"]):
        parts = [each for each in summary["segments"] if each["column"] == column]
        yield _by_column(f"By {column!r}", [each["segment"] for each in parts], _outlook(summary, parts))


def _period_table(summary: Json) -> Iterator[TextTable]:
    if not (periods := summary["periods"]):
        return
    cells = _outlook(summary, periods)
    if summary["test"] is not None:
        metric = summary["test"]["metric"]
        cells[METRIC_NAMES[metric]] = [cell(metric, each["test"]) for each in periods]
    cells["drifted"] = [
        listed(
            [column["column"] for column in each["drift"]]
            + ["predictions"] * (each["prediction_drift"] or {}).get("drifted", 0),
            3,
        )
        or "-"
        for each in periods
    ]
    yield _by_column(
        f"By period of {summary['period_column']!r}", [each["period"] for each in periods], cells
    )


def _period_charts(summary: Json) -> Iterator[Chart]:
    if not (periods := summary["periods"]):
        return
    x_name = f"period, from {periods[0]['period']} to {periods[-1]['period']}"
    for key, title in ("test", "Measured"), ("expected", "Expected"):
        points = [
            (at, each[key])
            for at, each in enumerate(periods, 1)
            if each[key] and each[key]["high"] is not None
        ]
        if len(points) > 1:
            x, metric = [at for at, _ in points], points[0][1]["metric"]
            styles = {"low": "guide", "high": "guide", "estimate": "marked"}
            series = [Series(x, [score[end] for _, score in points], style) for end, style in styles.items()]
            y_as = "share" if metric in sentences.PERCENTAGES else "number"
            yield chart(
                title, x_name, METRIC_NAMES[metric], series, y_as=y_as, note="Dashes are the 95% intervals."
            )
    if summary["mean_prediction"] is not None:
        series = [Series(range(1, len(periods) + 1), [each["mean_prediction"] for each in periods], "marked")]
        what = f"mean probability of {summary['positive']!r}" if summary["classes"] else "mean prediction"
        yield chart("Predictions", x_name, what, series, y_as="share" if summary["classes"] else "number")
