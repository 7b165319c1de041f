"""`eout.check`: what a study would find in a table, for someone who will train elsewhere."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eout import __version__
from eout.api.arrays import joined
from eout.api.describe import command_line
from eout.core.context import Context, count_threads
from eout.core.threads import serial_blas
from eout.report.checks import check_text
from eout.study.budget import Budget
from eout.study.checks.suite import run_checks
from eout.study.data.prepare import prepare
from eout.study.data.seal import seal
from eout.study.options import Options
from eout.study.run import read
from eout.study.scenarios.quick import estimate_uses
from eout.study.selection.workers import THREADS


@dataclass(frozen=True, repr=False)
class Check:
    """A table's findings, and a quick model's number for each use. Print it for a summary."""

    _summary: dict[str, Any]

    def __repr__(self) -> str:
        return check_text(self._summary)

    def to_dict(self) -> dict[str, Any]:
        """Return what `eout check --json` prints."""
        return copy.deepcopy(self._summary)


def check(
    data: Any,
    target: Any,
    *,
    test_size: float | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    drop: Sequence[str] | None = None,
    use: Sequence[str] | None = None,
    type: Mapping[str, str] | Sequence[str] | None = None,
    task: str | None = None,
    positive: Any = None,
    metric: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    missing: Any = None,
    jobs: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Check:
    """Look for leaks, ids, duplicates, hidden groups and time order, without climbing the ladder.

    The arguments are those of `eout.learn`. The rows that it would seal are set aside, and stay unseen.
    """
    given = {name: value for name, value in locals().items() if name not in ("data", "jobs", "progress")}
    source, given = joined(data, given)
    options, context = Options(**given), Context(count_threads(jobs), progress=progress)
    with serial_blas():
        table, roles, _ = read(source, options, context, THREADS)
        sides = seal(table, roles, options)
        checked = run_checks(prepare(sides.training, roles, options, context), sides.how, Budget(context))
        context.report("Checking for groups and time order")
        uses = estimate_uses(training := checked.training, context)
    command = command_line(data, options, None).replace("eout fit", "eout check", 1)
    answers, objective = training.target, training.objective
    findings = [*checked.findings, *(scenario.finding for scenario in uses.scenarios)]
    notes = [note for column in training.problem.schema.columns for note in column.notes]
    return Check(
        {
            "kind": "check",
            "eout": __version__,
            "data": sides.training.title,
            "command": command,
            "target": answers.name,
            "task": answers.task,
            "task_reason": answers.reason,
            "classes": list(answers.classes) or None,
            "positive": None if objective.positive is None else answers.classes[objective.positive],
            "positive_reason": objective.positive_reason or None,
            "rows": {"train": sides.training.n_rows, "test": sides.n_sealed},
            "settings": {
                "metric": objective.metric,
                "group": roles.group,
                "time": roles.time,
                "weight": roles.weight,
            },
            "columns": [
                {
                    "name": column.name,
                    "type": column.kind,
                    "used": column.name not in training.left_out,
                    "reason": training.left_out.get(column.name, column.reason),
                }
                for column in training.columns
            ],
            "notes": [*sides.training.notes, *sides.notes, *answers.notes, *notes, *checked.notes],
            "model": uses.model,
            "validation": {**uses.validation, "constant": uses.baseline},
            "scenarios": [scenario.to_json() for scenario in uses.scenarios],
            "findings": [finding.to_json(command) for finding in findings],
        }
    )
