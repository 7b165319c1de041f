"""Scoring a saved model on new labelled rows, against what its test promised."""

import copy
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.model.file import load
from eout.model.model import Model
from eout.report.terminal import evaluation_text
from eout.study.data.roles import Roles
from eout.study.data.seal import LEAST_SEALED_ROWS
from eout.study.evaluation.assess import Json
from eout.study.evaluation.drift import drift_in_counts
from eout.study.evaluation.holdout import evaluate_holdout
from eout.study.evaluation.labelled import Labelled
from eout.study.evaluation.streamed import LongExam, Sitting
from eout.table.table import Table
from eout.tasks import METRICS

HELD_BYTES = 96 * 2**20  # A table that needs more is scored in batches.
WORKING_BYTES_PER_ROW = 16  # For each class, and for a few other numbers.


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's score on new rows. Print it for a summary."""

    _summary: Json

    def __repr__(self) -> str:
        return evaluation_text(self._summary)

    def to_dict(self) -> Json:
        """Return what `eout evaluate --json` prints."""
        return copy.deepcopy(self._summary)


def evaluate(
    model: Model | str | os.PathLike[str], data: Any, *, sheet: str | None = None, jobs: int | None = None
) -> Evaluation:
    """Score a model, or the model file at a path, on new rows that hold the target.

    Copies of training records are left out. The groups, times and weights of the study count here too,
    where the new rows have those columns. A table of any length is scored in constant memory.
    """
    model = model if isinstance(model, Model) else load(model)
    result, context = model.result, Context(count_threads(jobs))
    try:
        settings, constant = result["settings"], np.array(result["constant"], dtype=np.float64)
        metric, costs, promised = settings["metric"], settings["costs"], result["test"]
    except (KeyError, TypeError, ValueError):
        raise InputError("This model's record of its study is damaged. Run `eout fit` again.") from None
    source = model.open(data, sheet)
    head, is_all = source.first_rows(HELD_BYTES, WORKING_BYTES_PER_ROW * (4 + len(model.target.classes)))
    roles, role_notes = _roles_in(head, model, settings)
    labelled, title = Labelled(model.target, roles, settings["keeps_some_classes"]), head.title
    if is_all:
        sitting = _sit_at_once(model, head, labelled, costs, context)
    else:
        long_exam = LongExam(model, head, labelled, context)
        del head
        sitting = long_exam.sit(source, costs)
    exam, counts = sitting.exam, sitting.cell_counts
    test = exam.summary(metric, constant, may_be_exact=not role_notes)
    notes = [*sitting.table_notes, *role_notes, *labelled.notes.sentences(), *exam.notes]
    independent_share = sitting.n_independent / max(1, counts[:1].sum())
    return Evaluation(
        {
            **{key: result.get(key) for key in ("id", "target", "task", "classes", "positive", "constant")},
            "data": title,
            "test": {**test, "on": "new rows", "notes": notes},
            "training_copies": exam.n_training_copies,
            "promised": promised and {key: promised[key] for key in ("metric", "estimate", "low", "high")},
            "verdict": _verdict(test, promised),
            "drift": drift_in_counts(model.schema, model.profile, counts, independent_share),
            "findings": [finding.to_json("") for finding in exam.findings()],
        }
    )


def _sit_at_once(
    model: Model, table: Table, labelled: Labelled, costs: tuple[float, float] | None, context: Context
) -> Sitting:
    rows = labelled.pick(table)[0]
    labelled.refuse_if_none(table.title)
    exam = evaluate_holdout(model, rows, labelled.roles, costs, None, context)
    units = exam.scored.units if labelled.roles.group is not None else None
    n_independent = len(exam.scored.outcomes.y if units is None else np.unique(units))
    return Sitting(exam, table.notes, model.profile.count(exam.scored.inputs), n_independent)


def _roles_in(table: Table, model: Model, settings: Json) -> tuple[Roles, list[str]]:
    wanted = {role: settings[role] for role in ("group", "time", "weight") if settings[role] is not None}
    found = table.match(list(wanted.values()))
    notes = [
        f"The study's --{role} column, {name!r}, is not here, so the score cannot allow for it."
        for role, name in wanted.items()
        if name not in found
    ]
    group, time, weight = (found.get(wanted.get(role, "")) for role in ("group", "time", "weight"))
    return Roles(table.find(model.target.name, "the model's target"), group, time, weight, (), (), {}), notes


def _verdict(test: Json, promised: Json | None) -> str | None:
    """Say "worse" or "better" where the two scores differ by more than their intervals together allow."""
    if (
        promised is None
        or promised["estimate"] is None
        or test["estimate"] is None
        or test["rows"] < LEAST_SEALED_ROWS
    ):
        return None
    low, high = sorted((test, promised), key=lambda score: score["estimate"])
    allowed = np.hypot(low["high"] - low["estimate"], high["estimate"] - high["low"])
    if high["estimate"] - low["estimate"] <= allowed:
        return "as promised"
    return "better" if (high is test) == METRICS[test["metric"]].higher_is_better else "worse"
