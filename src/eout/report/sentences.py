"""A result in plain words. The terminal and the page say the same sentences."""

from collections.abc import Mapping
from typing import Any

from eout.core.text import amount, counted, listed, percent
from eout.tasks import METRICS

Json = Mapping[str, Any]

METRIC_NAMES = {name: metric.label for name, metric in METRICS.items()}
PERCENTAGES = ("error_rate", "balanced_error", "recall", "precision")
SAMPLED = 0.95  # With fewer than this share of the others' rows, a model was fitted on a sample.
LOPSIDED = 0.85  # Where one class holds this share, the baseline's error rate is hard to beat or to read.


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric in PERCENTAGES:
        return percent(value)
    return f"{value:.3f}" if metric in ("auc", "f1") else amount(value)


def span(metric: str, score: Json) -> str:
    is_unbounded = score["high"] > 1e6 * abs(score["estimate"]) > 0
    return (
        f"{figure(metric, score['low'])} to {'any size' if is_unbounded else figure(metric, score['high'])}"
    )


def with_span(metric: str, score: Json) -> str:
    if score["estimate"] is None:
        return f"undefined ({score['reason']})"
    return f"{figure(metric, score['estimate'])} ({span(metric, score)})"


def loss_name(metric: str) -> str:
    return f"1 - {METRIC_NAMES[metric]}" if METRICS[metric].higher_is_better else METRIC_NAMES[metric]


def task_sentence(result: Json) -> str:
    sentence = f"Predicting {result['target']!r} is {result['task']}, because {result['task_reason']}."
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
    """Return how well the model will do on new rows, beside the baseline."""
    test = result["test"]
    if test is None:
        score = result["validation"]
        why = "The sealed rows stay sealed" if result["rows"]["test"] else "No rows were sealed"
        return [
            f"{why}, so there is no test score. In validation, which also chose the model, the "
            f"{METRIC_NAMES[score['metric']]} was {figure(score['metric'], score['estimate'])}, against "
            f"{figure(score['metric'], score['constant']['estimate'])} for the baseline.",
            *threshold_sentences(result),
        ]
    return score_sentences(result, test)


def threshold_sentences(result: Json) -> list[str]:
    if result.get("threshold") is None:
        return []
    return [f"It says {result['positive']!r} from a probability of {result['threshold']:.3g} up."]


def score_sentences(result: Json, test: Json) -> list[str]:
    metric = test["metric"]
    if test["estimate"] is None:
        return [f"The {METRIC_NAMES[metric]} cannot be measured: {test['reason']}."]
    estimate = figure(metric, test["estimate"])
    claim = {
        "error_rate": f"it will be wrong about {estimate} of the time",
        "rmse": f"its predictions will be off by about {estimate} (RMSE)",
        "mae": f"its predictions will be off by about {estimate} on average (MAE)",
    }.get(metric, f"its {METRIC_NAMES[metric]} will be about {estimate}")
    level = f"{test['level'] * 100:.4g}% interval"
    source = (
        "by cross-validation" if test["on"] == "cross-validation" else f"from {test['rows']:,} {test['on']}"
    )
    kind = "exact" if test["exact"] else "approximate"
    sentences = [
        *_rare_class_sentences(result, test),
        f"On new rows {claim}: {level} {span(metric, test)}, {kind}, {source}.",
        _baseline_sentence(result, test),
        *threshold_sentences(result),
    ]
    if "coverage" in test:
        in_time = result.get("settings", {}).get("time") is not None
        sentences.append(
            f"Each prediction comes with a 95% interval; {percent(test['coverage'])} of these rows fell in theirs."
            + (" With --time those intervals carry no guarantee: the future may differ." if in_time else "")
        )
    return [*sentences, *test["caveats"]]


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
    if not result["classes"]:
        guess = f"The baseline, always {amount(result['constant'][0])},"
    elif metric == "error_rate" and result.get("threshold") is None:
        guess = f"The baseline, always {max(zip(result['constant'], result['classes'], strict=True))[1]!r},"
    else:
        guess = "The baseline, which ignores the inputs,"
    value = figure(metric, test["constant"]["estimate"])
    does = f"is wrong {value} of the time" if metric == "error_rate" else f"scores {value}"
    if gain is None or gain["low"] == gain["high"] == 0 or gain["high"] > 1e100:
        return f"{guess} {does}."
    gained = with_span(metric, gain)
    return f"{guess} {does}; the gain is {gained.replace('% (', ' points (').replace('%', '')}."


def doubts(result: Json) -> list[str]:
    """Return what stands beside the verdict: the reasons to distrust it, and the score on a population."""
    metric, sentences = result["settings"]["metric"], []
    for finding in result["findings"]:
        if finding["doubt"] is not None:
            names = listed([repr(name) for name in finding["columns"]])
            suspicion = {
                "target-leak": f"{names} may give the target away",
                "hidden-groups": f"rows that share a {names} may not be independent",
                "time-order": f"the future along {names} may be harder to predict than these rows",
            }[finding["code"]]
            score = finding["doubt"]["heeded_score"]
            heeded = f", a quick model's validation {METRIC_NAMES[metric]} is {figure(metric, score)}"
            sentences.append(
                f"In doubt: {suspicion}." + ("" if score is None else f" With {finding['fix']}{heeded}.")
            )
        elif finding["code"] == "repeat-look":
            sentences.append(f"In doubt: this is look {finding['evidence']['look']} at these sealed rows.")
    return sentences + population_sentences(result["population"])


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
    half, full = (point["rows"] for point in curve["points"][-2:])
    gain, step = curve["last_doubling_gain"], f"going from {half:,} to {full:,} rows"
    if curve["more_rows_help"] == "no":
        return f"Would more rows help? Not much: {step} hardly cut the loss. Better columns are the likelier gain."
    answer = "Yes" if curve["more_rows_help"] == "yes" else "Perhaps, though this could be noise"
    return f"Would more rows help? {answer}: {step} cut the {METRIC_NAMES[curve['metric']]} by {gain:.0%}."


def coefficients_sentence(result: Json) -> str:
    fitted = result["coefficients"]
    if fitted["scale"] == "log":
        shifted = result["target"] + (f" + {amount(fitted['log_offset'])}" if fitted["log_offset"] else "")
        return f"These add up to log({shifted}), so a weight of 0.01 is a rise of about 1%."
    if fitted["scale"] == "target":
        return f"These add up to the predicted {result['target']}."
    if len(fitted["intercept"]) == 1:
        return f"These add up to the log odds of {result['positive']!r}: a weight of 0.7 doubles the odds."
    return "These add up to a score for each class; a lead of 0.7 doubles one class's odds against another."


def ladder_note(line: Json, result: Json) -> str:
    notes = ["chosen"] if line["name"] == result["chosen"]["name"] else []
    if line["status"] != "finished" and not notes:
        return "dropped early" if line["status"] == "dropped" else f"skipped: {line['note']}"
    most_rows = max(other["rows"] or 0 for other in result["ladder"])
    if line["rows"] and line["rows"] < SAMPLED * most_rows:
        notes.append(f"fitted on {line['rows']:,} rows")
    return ", ".join(notes)
