"""What `eout check` says."""

from eout.core.text import counted
from eout.report import sentences
from eout.report.layout import column_lines, first_notes, join_blocks, section, wrap
from eout.report.segments import cell
from eout.report.sentences import METRIC_NAMES, Json


def check_text(check: Json) -> str:
    rows, score, settings = check["rows"], check["validation"], check["settings"]
    sealed = (
        f" The {rows['test']:,} that `eout fit` would seal were set aside unseen." if rows["test"] else ""
    )
    findings = [
        f"[{finding['code']}] {finding['message']}"
        + (f" Fix: {finding['command']}" if finding["fix"] else "")
        for finding in check["findings"]
    ]
    use = "For more rows mixed in among these" if check["scenarios"] else "For new rows like these"
    if settings["time"] or settings["group"]:
        use = "For the next period" if settings["time"] else f"For a {settings['group']!r} it has not seen"
    metric = score["metric"]
    closing = [
        f"These numbers are a quick model's ({check['model']}). "
        "A tuned one may do better, but is misled by the same things.",
        *sentences.scenario_sentences(check),
        f"{use}, its {METRIC_NAMES[metric]} in validation is {cell(metric, score)}, against "
        f"{sentences.figure(metric, score['constant']['estimate'])} for the baseline, which ignores the inputs.",
    ]
    return join_blocks(
        wrap(
            [
                sentences.task_sentence(check),
                f"Checked {counted(rows['train'], 'row')} of {check['data']}.{sealed}",
            ]
        ),
        section("Columns", column_lines(check)),
        section("Notes", first_notes(check["notes"])),
        section("Findings", findings or ["None. No check can tell that a column is known too late."]),
        wrap(closing),
    )
