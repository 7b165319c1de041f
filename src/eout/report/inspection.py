"""A model file's description as plain text."""

from collections import Counter

from eout.core.text import amount, counted, listed, printable
from eout.report import readable, sentences
from eout.report.layout import join_blocks, section, wrap
from eout.report.sentences import Json
from eout.table.cells import shown
from eout.table.inference.dates import ORDER_WORDS

MOST_COLUMNS = 100
MOST_LABELS = 8
CHANGED = "The model does not match its id: the file was changed after the study, and the test may not apply."


def inspection_text(facts: Json) -> str:
    columns = [f"{shown(column['name'])}: {_reading(column)}" for column in facts["columns"][:MOST_COLUMNS]]
    if (more := len(facts["columns"]) - MOST_COLUMNS) > 0:
        columns.append(f"... and {more:,} more; --json lists them all.")
    origin = (
        f"{facts['file']}: model {facts['id']}, in format {facts['format_version']}, saved by eout "
        f"{facts['eout']} on {facts['saved']}."
    )
    promise = [said for said in sentences.verdict(facts) if said not in sentences.threshold_sentences(facts)]
    return join_blocks(
        wrap([origin, *([] if facts["unchanged"] else [CHANGED])]),
        wrap([*_answers(facts), *readable.direction_sentences(facts)]),
        section("Columns that it needs", columns or ["None: it gives every row the same answer."]),
        section("Members", [_member(member) for member in facts["members"]]),
        wrap([sentences.seal_sentence(facts), sentences.choice_sentence(facts)]),
        section("Findings", [f"[{finding['code']}] {finding['message']}" for finding in facts["findings"]]),
        section("What it promised", [*promise, *sentences.doubts(facts)]),
        readable.model_lines(facts),
        ["Made by", f"  {printable(facts['command'])}"],
    )


def _answers(facts: Json) -> list[str]:
    """Say what the model predicts, and how it decides."""
    target, positive = shown(facts["target"]), repr(facts["positive"])
    if not facts["classes"]:
        floor = "" if facts["lowest"] is None else f", never below {facts['lowest']:g}"
        return [f"It predicts the number {target}{floor}, with a 95% interval."]
    if facts["threshold"] is not None:
        (rule,) = sentences.threshold_sentences(facts)
    elif facts["boosts"] is not None:
        rule = "It says the likeliest class, after weighing rare classes up."
    else:
        rule = "It says the likeliest class."
    of_interest = f" The positive class is {positive}." if len(facts["classes"]) == 2 else ""
    classes = listed([repr(label) for label in facts["classes"]], 30)
    return [f"It predicts {target}, among {classes}.{of_interest} {rule}"]


def _reading(column: Json) -> str:
    match column["type"]:
        case "number":
            details = [
                column["decimal"] == "," and "decimal comma",
                column["unit"] and f"in {column['unit']}",
            ]
        case "date":
            parts = column["parts"] and f"also used by {listed(column['parts'])}"
            details = [ORDER_WORDS.get(column["order"]), parts]
        case "category":
            details = [listed([shown(label) for label in column["labels"]], MOST_LABELS)]
        case _:
            details = [f"it looks for {counted(len(column['words']), 'word')}"]
    return "; ".join(filter(None, [column["type"], *details, column["had_gaps"] and "had gaps"]))


def _member(member: Json) -> str:
    sizes: dict[str, Counter[str]] = {}
    for part in member["parts"]:
        sizes.setdefault(part["kind"], Counter()).update(part["size"])
    parts = " + ".join(
        f"{kind} ({', '.join(counted(count, noun) for noun, count in size.items())})"
        for kind, size in sizes.items()
    )
    return f"{amount(member['weight'], 2)} x {parts}, through the {member['link']} link"
