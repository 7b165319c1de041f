"""Scoring a saved model on new labelled rows, against what its test promised."""

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.model.batches import Reader
from eout.model.file import load
from eout.model.model import Model
from eout.report.terminal import evaluation_text
from eout.study.data.duplicates import DuplicateFinder, hashed_columns
from eout.study.data.roles import Roles, record_columns
from eout.study.data.seal import LEAST_SEALED_ROWS
from eout.study.evaluation.assess import Json
from eout.study.evaluation.holdout import (
    Costs,
    HoldoutEvaluation,
    Marks,
    Rows,
    Scorer,
    evaluate_holdout,
    model_predictions,
    time_column,
)
from eout.study.evaluation.labelled import Labelled
from eout.table.columns import Column
from eout.table.readers.source import Source
from eout.table.spool import Spool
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

    Duplicates of training records are left out. The groups, times and weights of the study count here too,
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
        rows, table_notes = labelled.pick(head)[0], head.notes
        labelled.refuse_if_none(title)
        holdout = evaluate_holdout(model, rows, roles, costs, None, context, keep_inputs=False)
    else:
        long_table = _LongTable(model, source, head, labelled)
        del head
        holdout, table_notes = long_table.evaluate(costs, context)
    test = holdout.summary(metric, constant, may_be_exact=not role_notes)
    notes = [*table_notes, *role_notes, *labelled.notes.sentences(), *holdout.notes]
    return Evaluation(
        {
            **{key: result.get(key) for key in ("id", "target", "task", "classes", "positive", "constant")},
            "data": title,
            "test": {**test, "on": "new rows", "notes": notes},
            "training_copies": holdout.n_training_copies,
            "promised": promised and {key: promised[key] for key in ("metric", "estimate", "low", "high")},
            "verdict": _verdict(test, promised),
            "drift": holdout.drift,
            "findings": [finding.to_json("") for finding in holdout.findings()],
        }
    )


class _LongTable:
    """Reads a table in batches. Its first rows say what the columns that are not inputs hold."""

    def __init__(self, model: Model, source: Source, head: Table, labelled: Labelled) -> None:
        self.model, self.source, self.labelled, self.title = model, source, labelled, head.title
        self.time_column = time_column(model, head, labelled.roles.time)
        picked = self._uncounted().pick(head)[0]
        head = picked if picked.n_rows else head
        self.names = record_columns(head, labelled.roles)
        self.finder = DuplicateFinder(hashed_columns(head, self.names), Spool().keep)

    def evaluate(self, costs: Costs, context: Context) -> tuple[HoldoutEvaluation, list[str]]:
        """Return the scored rows, and the notes on reading the table."""
        model, reader = self.model, Reader(self.model.schema)
        scorer = Scorer(model, self.labelled.roles, self.time_column, context)

        def predict(rows: Rows) -> Marks:
            self.finder.add(hashed_columns(rows.table, self.names))
            return model_predictions(model, context, rows)

        scorer.score(self._batches(reader, self.labelled), predict)
        scorer.leave_out(self.finder.are_duplicates(), self._batches(Reader(model.schema), self._uncounted()))
        return scorer.evaluation(costs, reader.parser.sentences()), reader.table_notes

    def _uncounted(self) -> Labelled:
        return Labelled(self.model.target, self.labelled.roles, self.labelled.only_known_classes)

    def _batches(self, reader: Reader, labelled: Labelled) -> Iterator[Rows]:
        target = self.model.target
        as_column = [] if target.classes else [Column(target.name, "number", numbers=target.numbers)]
        for batch in reader.tables(self.source, len(target.classes), as_column):
            if (table := labelled.pick(batch)[0]).n_rows:
                yield Rows.read(self.model, reader, replace(table, memo=batch.memo))
        labelled.refuse_if_none(self.title)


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
    if promised is None or None in (promised["low"], test["low"]) or test["rows"] < LEAST_SEALED_ROWS:
        return None
    low, high = sorted((test, promised), key=lambda score: score["estimate"])
    allowed = np.hypot(low["high"] - low["estimate"], high["estimate"] - high["low"])
    if high["estimate"] - low["estimate"] <= allowed:
        return "as promised"
    return "better" if (high is test) == METRICS[test["metric"]].higher_is_better else "worse"
