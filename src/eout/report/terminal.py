"""Results as plain text."""

from eout.core.text import amount, printable
from eout.report import readable, segments, sentences, series
from eout.report.importance import importance_sentence
from eout.report.layout import column_lines, first_notes, join_blocks, section, wrap
from eout.report.sentences import Json
from eout.report.words import word_lines

MOST_CLASSES = 12


def study_text(result: Json) -> str:
    findings = [
        f"[{finding['code']}] {finding['message']}"
        + (f" Fix: {finding['command']}" if finding["doubt"] and finding["fix"] else "")
        for finding in result["findings"]
        if finding["code"] != "id-column"  # The list of columns has said so.
    ]
    more_rows = sentences.more_rows_sentence(result["learning_curve"])
    return join_blocks(
        wrap(
            [
                sentences.task_sentence(result),
                sentences.seal_sentence(result),
                *series.layout_sentences(result),
            ]
        ),
        section("Columns", column_lines(result)),
        section("Notes", first_notes(result["notes"] + (result["test"] or {}).get("notes", []))),
        _ladder(result),
        series.distance_lines(result),
        section("Findings", findings),
        _class_table(result["test"]),
        *segments.study_blocks(result),
        section("Telling words", word_lines(result)),
        wrap(filter(None, [importance_sentence(result["importance"]), more_rows])),
        wrap(readable.summary_sentences(result, "in the report and by eout inspect")),
        wrap([sentences.choice_sentence(result), *sentences.verdict(result), *sentences.doubts(result)]),
        wrap(segments.baseline_sentences(result)),
    )


def _ladder(result: Json) -> list[str]:
    folds = f"{result['folds']}-fold validation" if result["folds"] > 1 else "validation"
    lines = [
        f"Ladder, from simple to complex ({sentences.loss_name(result['ladder_metric'])} in {folds}; lower is better)"
    ]
    width = max(len(line["name"]) for line in result["ladder"])
    for line in result["ladder"]:
        loss = "-" if line["loss"] is None else amount(line["loss"])
        note = sentences.ladder_note(line, result)
        lines.append(
            printable(f"  {line['name']:{width}}  {loss:>10}  {line['seconds']:5.1f} s  {note}").rstrip()
        )
    return lines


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
