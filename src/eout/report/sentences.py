"""A result in plain words. The terminal and the page say the same sentences."""

from collections.abc import Mapping
from typing import Any

from eout.core.text import amount, counted, listed, percent
from eout.tasks import METRICS

Json = Mapping[str, Any]

METRIC_NAMES = {name: metric.label for name, metric in METRICS.items()}
PERCENTAGES = ("error_rate", "balanced_error", "recall", "precision", "wape")
UNBOUNDED = 30  # An upper limit this many times the estimate tells the reader nothing.
SAMPLED = 0.95  # With fewer than this share of the others' rows, a model was fitted on a sample.
LOPSIDED = 0.85  # Where one class holds this share, the baseline's error rate is hard to beat or to read.


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric in PERCENTAGES:
        return percent(value)
    return (
        f"{value:.3f}"
        if metric in ("auc", "f1", "r2", "macro_auc", "macro_f1", "average_precision", "ks")
        else amount(value)
    )


def span(metric: str, score: Json) -> str:
    if score["high"] is None:
        return "no interval"
    low, high = figure(metric, score["low"]), figure(metric, score["high"])
    return f"{low} or more" if _is_unbounded(metric, score) else f"{low} to {high}"


def _is_unbounded(metric: str, score: Json) -> bool:
    return metric not in PERCENTAGES and score["high"] > UNBOUNDED * score["estimate"] > 0 <= score["low"]


def with_span(metric: str, score: Json) -> str:
    if score["estimate"] is None:
        return f"undefined ({score['reason']})"
    return f"{figure(metric, score['estimate'])} ({span(metric, score)})"


def loss_name(metric: str) -> str:
    return f"1 - {METRIC_NAMES[metric]}" if METRICS[metric].higher_is_better else METRIC_NAMES[metric]


def task_sentence(result: Json) -> str:
    task = "a count task" if result["task"] == "count" else result["task"]
    sentence = f"Predicting {result['target']!r} is {task}, because {result['task_reason']}."
    if result["classes"] and (len(result["classes"]) == 2 or result["positive_reason"] == "as asked"):
        sentence += f" The positive class is {result['positive']!r} ({result['positive_reason']})."
    return sentence


def seal_sentence(result: Json) -> str:
    rows, settings = result["rows"], result["settings"]
    how = {
        "random": "were sealed at random for the test",
        "group": f"were sealed for the test, in whole groups of {settings['group']!r}",
        "time": f"were sealed for the test: the latest by {settings['time']!r}",
        "file": "of the test data were sealed",
    }.get(result["seal"])
    sealed = f"{counted(rows['test'], 'row')} {how}" if how else "none was sealed"
    return f"{counted(rows['train'], 'row')} of {result['data']} went to training, and {sealed}."


def choice_sentence(result: Json) -> str:
    chosen = result["chosen"]
    setting = f" ({chosen['setting']})" if chosen["setting"] else ""
    return f"Chosen: {chosen['name']}{setting}, because {chosen['reason']}."


def verdict(result: Json) -> list[str]:
    """Return how well the model will do in each use, the hardest first, and beside the baseline."""
    test, uses = result["test"], scenario_sentences(result)
    if test is None:
        score = result["validation"]
        rival, name = (
            (score["naive"], f"the {score['naive']['name']}")
            if "naive" in score
            else (score["constant"], "the baseline")
        )
        why = "The sealed rows stay sealed" if result["rows"]["test"] else "No rows were sealed"
        return [
            *uses,
            f"{why}, so there is no test score. In validation, which also chose the model, the "
            f"{METRIC_NAMES[score['metric']]} was {figure(score['metric'], score['estimate'])}, against "
            f"{figure(score['metric'], rival['estimate'])} for {name}.",
            *threshold_sentences(result),
        ]
    if series_of(result):  # Its horizon is the use that was asked for, so that comes first.
        return [*score_sentences(result, test), *uses, *_refit_sentences(result)]
    return [*uses, *score_sentences(result, test), *_refit_sentences(result)]


def series_of(result: Json) -> Json | None:
    return (result.get("time") or {}).get("series")


def _refit_sentences(result: Json) -> list[str]:
    if not (result.get("time") or {}).get("refitted"):
        return []
    return [
        "After the test the model was refitted on all the rows, so that it knows the latest. These numbers "
        "are therefore a backtest of the method, and no test of the saved model itself."
    ]


def threshold_sentences(result: Json) -> list[str]:
    if result.get("threshold") is None:
        return []
    return [f"It says {result['positive']!r} from a probability of {result['threshold']:.3g} up."]


def score_sentences(result: Json, test: Json) -> list[str]:
    metric = test["metric"]
    if test["estimate"] is None:
        return [f"The {METRIC_NAMES[metric]} cannot be measured: {test['reason']}."]
    source = "cross-validation" if test["on"] == "cross-validation" else f"{test['rows']:,} {test['on']}"
    sentences = [
        *_rare_class_sentences(result, test),
        _expectation(_use(result), metric, test, source, test["level"]),
        *_average_miss(test),
        _baseline_sentence(result, test),
        *threshold_sentences(result),
    ]
    if "coverage" in test:
        in_time = result.get("settings", {}).get("time") is not None
        sentences.append(
            "Each prediction comes with its own 95% interval; "
            f"{percent(test['coverage'])} of these rows fell in theirs."
            + (" With --time those intervals carry no guarantee: the future may differ." if in_time else "")
        )
    return [*sentences, *_total_sentences(test), *_quantile_sentences(test), *test["caveats"]]


def _total_sentences(test: Json) -> list[str]:
    if "totals" not in test:
        return []
    expected, actual = (amount(test["totals"][side]) for side in ("predicted", "actual"))
    return [f"Over those rows it expected a total of {expected}, and there was {actual}."]


def _quantile_sentences(test: Json) -> list[str]:
    return [
        f"The {each['level']:g} quantile was at or above {percent(each['share_at_most']['estimate'])} "
        f"of the true values, with a pinball loss of {with_span('pinball', each['pinball'])}."
        for each in test.get("quantiles", [])
    ]


def scenario_sentences(result: Json) -> list[str]:
    def use(scenario: Json) -> str:
        names = listed([repr(name) for name in scenario["columns"]])
        if "ahead" in scenario:
            return f"For the next {counted(scenario['ahead'], result['time']['series']['period'])} at once"
        if scenario["for"] == "later-rows":
            return f"For later rows by {names}" if names else "For rows that come after these"
        return (
            f"For a {names} it has not seen"
            if len(scenario["columns"]) == 1
            else "For a group it has not seen"
        )

    sources = {"new-groups": "holding out whole groups", "later-rows": "a backtest"}
    scenarios = sorted(
        result.get("scenarios", []), key=lambda s: -METRICS[s["metric"]].as_loss(s["estimate"])
    )
    return [_expectation(use(each), each["metric"], each, sources[each["for"]]) for each in scenarios]


def _use(result: Json) -> str:
    settings = result.get("settings", {})
    if series := series_of(result):
        return f"For the next {counted(series['farthest'], series['period']).removeprefix('1 ')}"
    if settings.get("time") is not None:
        return "For the next period"
    if settings.get("group") is not None:
        return f"For a {settings['group']!r} it has not seen"
    return "For more rows mixed in among these" if result.get("scenarios") else "For new rows like these"


def _expectation(use: str, metric: str, score: Json, source: str, level: float = 0.95) -> str:
    """Say the estimate, and then how far the truth may be from it. "Exact" would be read as "certain"."""
    estimate = figure(metric, score["estimate"])
    claim = {
        "error_rate": f"expect it to be wrong {estimate} of the time",
        "rmse": f"expect a root mean squared error (RMSE) of {estimate}",
        "mae": f"expect it to miss by {estimate} on average (MAE)",
    }.get(metric, f"expect its {METRIC_NAMES[metric]} to be {estimate}")
    if score["high"] is None:
        warning = f"That could be far off, and no interval can be given: {score['reason']}."
        return f"{use}, {claim}, by {source}. {warning}"
    low, high = figure(metric, score["low"]), figure(metric, score["high"])
    reach = (
        f"is likely over {low}, with no useful upper limit"
        if _is_unbounded(metric, score)
        else f"could be anywhere from {low} to {high}"
    )
    kind = f"{'' if score['exact'] else 'approximate '}{level * 100:.4g}% confidence interval"
    return f"{use}, {claim}. The true figure {reach} ({kind}, from {source})."


def _average_miss(test: Json) -> list[str]:
    if test["metric"] in ("mae", "wape") or "mae" not in test["metrics"]:
        return []
    miss = figure("mae", test["metrics"]["mae"]["estimate"])
    why = (
        "RMSE gives large misses more weight"
        if test["metric"] == "rmse"
        else "the figure above is not in the target's units"
    )
    return [f"On those rows the average miss (MAE) was {miss}; {why}."]


def _rare_class_sentences(result: Json, test: Json) -> list[str]:
    if test["metric"] != "error_rate" or max(result["constant"]) < LOPSIDED:
        return []
    if len(result["classes"]) > 2:
        balanced = with_span("balanced_error", test["metrics"]["balanced_error"])
        return [f"One class holds most rows. Counting each class alike, the balanced error is {balanced}."]
    rare = min(zip(result["constant"], test["classes"], strict=True), key=lambda pair: pair[0])
    return [
        f"Class {rare[1]['label']!r} is rare ({percent(rare[0])} of rows), so the error rate says little. "
        f"AUC is {with_span('auc', test['metrics']['auc'])}, where 0.5 is chance. For that class, recall is "
        f"{with_span('recall', rare[1]['recall'])} and precision is {with_span('precision', rare[1]['precision'])}."
    ]


def _baseline_sentence(result: Json, test: Json) -> str:
    metric, gain = test["metric"], test["gain"]
    if "naive" in test:
        guess = f"The best naive rule, the {test['naive']['name']},"
    elif not result["classes"]:
        exposure = result.get("settings", {}).get("exposure")
        guess = f"The baseline, always {amount(result['constant'][0])}{f' times {exposure!r}' if exposure else ''},"
    elif metric == "error_rate" and result.get("threshold") is None:
        guess = f"The baseline, always {max(zip(result['constant'], result['classes'], strict=True))[1]!r},"
    else:
        guess = "The baseline, which ignores the inputs,"
    value = figure(metric, test.get("naive", test["constant"])["estimate"])
    does = f"is wrong {value} of the time" if metric == "error_rate" else f"scores {value}"
    if gain is None or test["high"] is None or gain["low"] == gain["high"] == 0 or gain["high"] > 1e100:
        return f"{guess} {does}."
    gained = with_span(metric, gain)
    return f"{guess} {does}; the gain is {gained.replace('% (', ' points (').replace('%', '')}."


def doubts(result: Json) -> list[str]:
    """Return what stands beside the verdict: the reasons to distrust it, and the score on a population."""
    metric, sentences = result["settings"]["metric"], []
    for finding in result["findings"]:
        if finding["doubt"] is not None and not _has_scenario(finding, result):
            sentences.append(_doubt_sentence(finding, metric))
        elif finding["code"] == "repeat-look":
            sentences.append(f"In doubt: this is look {finding['evidence']['look']} at these sealed rows.")
    return sentences + population_sentences(result["population"])


def _has_scenario(finding: Json, result: Json) -> bool:
    return finding["code"] != "target-leak" and bool(result.get("scenarios"))


def _doubt_sentence(finding: Json, metric: str) -> str:
    names, score = listed([repr(name) for name in finding["columns"]]), finding["doubt"]["heeded_score"]
    if finding["code"] != "target-leak":
        return f"In doubt: {finding['message']}"
    heeded = f" With {finding['fix']}, a quick model's validation {METRIC_NAMES[metric]} is {figure(metric, score)}."
    return f"In doubt: {names} may give the target away." + ("" if score is None else heeded)


def population_sentences(population: Json | None) -> list[str]:
    if population is None:
        return []
    name = METRIC_NAMES[population["metric"]]
    if population["estimate"] is None:
        return [f"On the population the {name} cannot be estimated: {population['reason']}."]
    likeness = "differs from the data" if population["biased"] else "looks like the data"
    return [
        f"The population {likeness}. There the {name} will be about {with_span(population['metric'], population)}, "
        f"approximate, from the equivalent of {population['effective_rows']:,.0f} rows, provided that "
        f"{population['assumption']}."
    ]


def more_rows_sentence(curve: Json | None) -> str | None:
    if curve is None:
        return None
    fewer, full = curve["points"][-2:]
    step = f"going from {fewer['rows']:,} to {full['rows']:,} rows"
    if curve["more_rows_help"] == "no":
        return f"Would more rows help? Not much: {step} hardly cut the loss. Better columns are the likelier gain."
    gain = 1 - full["loss"] / fewer["loss"]
    answer = "Yes" if curve["more_rows_help"] == "yes" else "Perhaps, though this could be noise"
    return f"Would more rows help? {answer}: {step} cut the {METRIC_NAMES[curve['metric']]} by {gain:.0%}."


def ladder_note(line: Json, result: Json) -> str:
    notes = ["chosen"] if line["name"] == result["chosen"]["name"] else []
    if line["status"] != "finished" and not notes:
        return "dropped early" if line["status"] == "dropped" else f"skipped: {line['note']}"
    most_rows = max(other["rows"] or 0 for other in result["ladder"])
    if line["rows"] and line["rows"] < SAMPLED * most_rows:
        notes.append(f"fitted on {line['rows']:,} rows")
    return ", ".join(notes)
