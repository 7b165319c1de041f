"""Results as plain text."""

import shutil
import textwrap
from collections.abc import Iterable

from eout.core.text import amount, listed, printable
from eout.report import sentences
from eout.report.sentences import Json

WIDEST = 100
MOST_NAMES = 30
MOST_NOTES = 12
MOST_CLASSES = 12
INPUT_HEADINGS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text"}


def study_text(result: Json) -> str:
    findings = [
        f"[{finding['code']}] {finding['message']}"
        + (f" Fix: {finding['command']}" if finding["doubt"] and finding["fix"] else "")
        for finding in result["findings"]
        if finding["code"] != "id-column"  # The list of columns has said so.
    ]
    more_rows = sentences.more_rows_sentence(result["learning_curve"])
    return _join(
        _wrap([sentences.task_sentence(result), sentences.seal_sentence(result)]),
        _section("Columns", _column_lines(result)),
        _section("Notes", _some(result["notes"] + (result["test"] or {}).get("notes", []))),
        _ladder(result),
        _section("Findings", findings),
        _class_table(result["test"]),
        _wrap(filter(None, [_importance(result), more_rows])),
        _wrap([sentences.choice_sentence(result), *sentences.verdict(result), *sentences.doubts(result)]),
    )


def evaluation_text(evaluation: Json) -> str:
    test, promised = evaluation["test"], evaluation["promised"]
    closing = sentences.score_sentences(evaluation, test)
    if evaluation["verdict"] is not None:
        comparison = {"worse": "WORSE than promised", "better": "better than promised"}.get(
            evaluation["verdict"]
        )
        closing.append(
            f"That is {comparison or 'as promised'}: the study's test gave "
            f"{sentences.with_span(promised['metric'], promised)}."
        )
    drifted = [
        f"{column['column']!r} ({column['shift']:.0%} of rows moved)" for column in evaluation["drift"]
    ]
    if drifted or evaluation["verdict"] is not None:
        closing.append(
            f"Drifted since training: {listed(drifted, 10)}." if drifted else "No column has drifted."
        )
    return _join(
        _wrap([f"The model of {evaluation['target']!r}, on {evaluation['data']}."]),
        _section(
            "Notes", _some([*(finding["message"] for finding in evaluation["findings"]), *test["notes"]])
        ),
        _class_table(test),
        _wrap(closing),
    )


def _column_lines(result: Json) -> list[str]:
    lines = []
    for kind, heading in INPUT_HEADINGS.items():
        if names := [
            column["name"] for column in result["columns"] if column["used"] and column["type"] == kind
        ]:
            lines.append(f"{heading}: {listed(names, MOST_NAMES)}")
    unused = [f"{column['name']} ({column['reason']})" for column in result["columns"] if not column["used"]]
    return lines + ([f"left out: {listed(unused, MOST_NAMES)}"] if unused else [])


def _ladder(result: Json) -> list[str]:
    folds = f"{result['folds']}-fold validation" if result["folds"] > 1 else "validation"
    lines = [
        f"Ladder, from simple to complex ({sentences.loss_name(result['ladder_metric'])} in {folds}; lower is better)"
    ]
    width = max(len(line["name"]) for line in result["ladder"])
    for line in result["ladder"]:
        loss = "-" if line["loss"] is None else amount(line["loss"])
        note = sentences.ladder_note(line, result["chosen"]["name"])
        lines.append(
            printable(f"  {line['name']:{width}}  {loss:>10}  {line['seconds']:5.1f} s  {note}").rstrip()
        )
    return lines


def _importance(result: Json) -> str | None:
    top = [
        f"{entry['column']} ({entry['share']:.0%})"
        for entry in result["importance"][:5]
        if entry["share"] >= 0.01
    ]
    return f"The model leans most on {listed(top)}." if top else None


def _class_table(test: Json | None) -> list[str]:
    if test is None or "classes" not in test:
        return []
    classes = test["classes"]
    lines = ["Classes" + (f" (the {MOST_CLASSES} least recalled)" if len(classes) > MOST_CLASSES else "")]
    if len(classes) > MOST_CLASSES:
        classes = sorted(classes, key=lambda entry: (not entry["rows"], entry["recall"]["estimate"] or 0))
    lines.append(f"  {'rows':>7}  {'recall':26}{'precision':26}class")
    for entry in classes[:MOST_CLASSES]:
        shares = (
            "-" if entry[share]["estimate"] is None else sentences.with_span(share, entry[share])
            for share in ("recall", "precision")
        )
        lines.append(
            f"  {entry['rows']:7,}  {''.join(f'{share:25} ' for share in shares)}{printable(str(entry['label']))}"
        )
    return lines


def _some(notes: list[str]) -> list[str]:
    more = len(notes) - MOST_NOTES
    return notes[:MOST_NOTES] + ([f"... and {more} more; --json lists them all."] if more > 0 else [])


def _section(title: str, items: list[str]) -> list[str]:
    return [title, *_wrap(items, "  ", "    ")] if items else []


def _wrap(paragraphs: Iterable[str], first_indent: str = "", indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(
        max(40, min(WIDEST, shutil.get_terminal_size((WIDEST, 0)).columns)),
        first_indent,
        indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line for paragraph in paragraphs for line in wrapper.wrap(printable(paragraph))]


def _join(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)
