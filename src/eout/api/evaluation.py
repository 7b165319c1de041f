"""A saved model on new rows: its score against what its test promised and against other models, and drift."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eout import __version__
from eout.api.result import Result
from eout.api.scorecard import Scorecard, check_report_folder
from eout.api.watching import Watch, alert_reasons
from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.core.files import input_files
from eout.model.batches import Reader
from eout.model.file import load
from eout.model.model import Model
from eout.model.records_file import RECORDS_NAME, lacks_records
from eout.study.data.duplicates import DuplicateFinder, hashed_columns
from eout.study.data.roles import Roles, record_columns
from eout.study.data.seal import LEAST_SEALED_ROWS
from eout.study.evaluation.assess import Json
from eout.study.evaluation.calibration import calibration
from eout.study.evaluation.comparison import compare
from eout.study.evaluation.cuts import Cut, input_cuts, named_cuts
from eout.study.evaluation.holdout import (
    HoldoutEvaluation,
    LabelledRows,
    Scorer,
    evaluate_holdout,
    model_predictions,
    time_column,
)
from eout.study.evaluation.labelled import Labelled
from eout.study.evaluation.sampling import sample_of, sample_rows, sample_size
from eout.study.evaluation.scored_rows import Costs, Marks
from eout.study.evaluation.segments import Prediction, named_segments, parts_of, segment_marks, weak_segments
from eout.study.explain.diagnostics import diagnose
from eout.table.columns import Column
from eout.table.read_options import ReadOptions, WithOptions
from eout.table.readers.source import TableSource
from eout.table.spool import Spool
from eout.table.table import Table
from eout.tasks import METRICS

HELD_BYTES = 96 * 2**20  # A table that needs more is scored in batches.
WORKING_BYTES_PER_ROW = 16  # For each class, and for a few other numbers.

AnyModel = Model | Result | str | os.PathLike[str]


class Evaluation(Scorecard):
    """A model on new rows. Print it for a summary."""

    @property
    def alert(self) -> bool:
        """Whether the model does worse than promised, or its predictions or a column that matters have drifted."""
        return bool(self._summary["alert"])


def evaluate(
    model: AnyModel,
    data: Any,
    *,
    against: AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel] | None = None,
    by: Sequence[str] | str | None = None,
    time: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    missing: Any = None,
    jobs: int | None = None,
) -> Evaluation:
    """Score a model, a `Result` or a model file on new rows, and say what has drifted. The rows need no target.

    Each keyword is the `eout evaluate` option of the same name; see docs/monitoring.md. `against` may also be a
    dict of named models. Duplicates of any model's training records are left out. The groups, times and weights
    of the study count here too, where the new rows have those columns. Memory does not grow with the rows.
    """
    given = _named(model, against)
    files = input_files(
        [data, *(each for each in given.values() if not _is_loaded(each) and Path(each).is_file())]
    )
    if out is not None:
        check_report_folder(out, files, overwrite)
    models = {name: _loaded(each) for name, each in given.items()}
    reading = ReadOptions(sheet, separator, encoding, quote, header, missing)
    source = next(iter(models.values())).open(WithOptions(data, reading))
    names = [] if by is None else list(map(str, by if isinstance(by, list | tuple) else [by]))
    evaluation = Evaluation(_evaluate(models, source, names, time, Context(count_threads(jobs))), files)
    if out is not None:
        evaluation.save(out, overwrite=overwrite)
    return evaluation


def _is_loaded(model: Any) -> bool:
    if not isinstance(model, Model | Result | str | os.PathLike):
        raise InputError(
            f"evaluate takes eout's models or their files, not a {type(model).__name__}. "
            "Give another model's predictions to eout.score."
        )
    return isinstance(model, Model | Result)


def _loaded(model: AnyModel) -> Model:
    return model.model if isinstance(model, Result) else model if isinstance(model, Model) else load(model)


def _named(model: AnyModel, against: Any) -> dict[str, Any]:
    """Name each model by its path or its part, the champion first."""
    others = [] if against is None else against if isinstance(against, list | tuple | Mapping) else [against]
    pairs = [("champion" if _is_loaded(model) else str(model), model)]
    if isinstance(others, Mapping):
        pairs += [(str(name), each) for name, each in others.items()]
    else:
        pairs += [("challenger" if _is_loaded(each) else str(each), each) for each in others]
    named, seen = {}, Counter[str]()
    for name, each in pairs:
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} {seen[name]}"] = each
    return named


def _evaluate(
    models: dict[str, Model], source: TableSource, by: list[str], time: str | None, context: Context
) -> Json:
    model = next(iter(models.values()))
    result = model.result
    try:
        settings, promised = result["settings"], result["test"]
        np.array(result["constant"], dtype=np.float64), METRICS[settings["metric"]], settings["costs"]
    except (KeyError, TypeError, ValueError):
        raise InputError("This model's record of its study is damaged. Run `eout fit` again.") from None
    per_row = WORKING_BYTES_PER_ROW * (4 + len(model.target.classes)) * len(models)
    head, is_all = source.first_rows(HELD_BYTES, per_row)
    roles, role_notes = _roles_in(head, model, settings)
    has_target, n_sampled = (
        roles.target in head.names,
        sample_size(len(model.schema.sources) + len(head.names)),
    )
    if not is_all:
        head = sample_rows(source, n_sampled, roles.target if has_target else None)
    sample = sample_of(head, n_sampled) if is_all else head
    watch = Watch(model, sample, roles, time, context)
    cuts = named_cuts(head, by, model.schema.columns)
    summary = {
        "kind": "evaluate",
        "eout": __version__,
        **{
            key: result.get(key)
            for key in ("id", "target", "task", "classes", "positive", "constant", "threshold")
        },
        "data": head.title,
        "promised": promised and {key: promised[key] for key in ("metric", "estimate", "low", "high")},
        **watch.summary(),
        "test": None,
        "verdict": None,
        "training_copies": 0,
        "scores": [],
        "differences": [],
        "findings": [],
    }
    if has_target:
        (tried := Labelled(model.target, roles, settings["keeps_some_classes"])).pick(head)
        has_target = bool(tried.n_labelled)
    if has_target:
        scoring = _Scoring(models, roles, cuts, watch.periods, context)
        holdout, notes = scoring.whole(head) if is_all else scoring.in_batches(source, head)
        in_sample = holdout if is_all and sample is head else scoring.whole(sample, is_sample=True)[0]
        doubts = role_notes + [
            f"The model {name!r} is without its folder's {RECORDS_NAME} file, so it cannot recognise its "
            "training rows. If any are among these, its score is too good."
            for name, each in models.items()
            if lacks_records(each)
        ]
        summary |= scoring.summary(holdout, in_sample, [*doubts, *notes], may_be_exact=not doubts)
        summary["periods"] = scoring.with_scores(summary["periods"], holdout)
        summary["verdict"] = _verdict(summary["test"], promised)
    elif len(models) > 1:
        raise InputError(f"--against needs the answers, and {head.title} has no {model.target.name!r}.")
    else:
        summary |= {"segments": watch.segments(cuts), "notes": [*head.notes, *watch.notes]}
    reasons = alert_reasons(summary)
    return {"alert": bool(reasons), "alert_reasons": reasons, **summary}


class _Scoring:
    """The champion and its challengers on the same labelled rows."""

    def __init__(
        self, models: dict[str, Model], roles: Roles, cuts: list[Cut], periods: Cut | None, context: Context
    ) -> None:
        self.models, self.roles, self.cuts, self.periods, self.context = models, roles, cuts, periods, context
        self.model, *self.rivals = models.values()
        settings = self.model.result["settings"]
        self.metric: str = settings["metric"]
        self.costs: Costs = settings["costs"] and tuple(settings["costs"])
        self.predictions = [Prediction("predicted", self.metric, self.model.decision, self.costs)]
        self.predictions += [self._as_rival(at, *pair) for at, pair in enumerate(list(models.items())[1:])]

    def _as_rival(self, at: int, name: str, rival: Model) -> Prediction:
        ours, theirs, decision = self.model.target, rival.target, rival.decision
        if theirs.name != ours.name or bool(theirs.classes) != bool(ours.classes):
            raise InputError(
                f"{name} is a {theirs.task} of {theirs.name!r}, "
                f"so it cannot be set against a {ours.task} of {ours.name!r}."
            )
        if decision is not None and self.model.decision is not None:
            positive = theirs.lookup.position(ours.classes[self.model.decision.positive])
            if (
                positive >= 0 and positive != decision.positive
            ):  # Its calls stay; only the class of interest is ours.
                cut = decision.threshold if len(theirs.classes) == 2 else None
                decision = replace(decision, positive=positive, threshold=None if cut is None else 1 - cut)
        return Prediction(f"predicted {at}", self.metric, decision, self.costs, y=f"y {at}")

    def _labelled(self) -> Labelled:
        return Labelled(self.model.target, self.roles, self.model.result["settings"]["keeps_some_classes"])

    def _more_marks(self) -> Callable[[LabelledRows], Marks]:
        readers = [Reader(rival.schema) for rival in self.rivals]

        def marks_of(rows: LabelledRows) -> Marks:
            marks = segment_marks(self.cuts, rows.table) | {"is_known": rows.is_known}
            if self.periods is not None:
                marks["period"] = self.periods.read(rows.table)
            for rival, reader, prediction in zip(self.rivals, readers, self.predictions[1:], strict=True):
                theirs = LabelledRows.read(rival, reader, rows.table)
                marks[prediction.mark] = model_predictions(rival, self.context, theirs)["predicted"]
                marks |= {prediction.y: theirs.y, "is_known": marks["is_known"] | theirs.is_known}
            return marks

        return marks_of

    def whole(self, table: Table, is_sample: bool = False) -> tuple[HoldoutEvaluation | None, list[str]]:
        """Return the scored rows and the notes on them, or nothing for a sample in which no row has a label."""
        rows = (labelled := self._labelled()).pick(table)[0]
        if is_sample and not rows.n_rows:
            return None, []
        labelled.refuse_if_none(table.title)
        is_small = is_sample or table.n_rows <= sample_size(len(self.model.schema.sources) + len(table.names))
        holdout = evaluate_holdout(
            self.model, rows, self.roles, self.costs, None, self.context, is_small, self._more_marks()
        )
        return holdout, [*table.notes, *labelled.notes.sentences(), *holdout.notes]

    def in_batches(self, source: TableSource, sample: Table) -> tuple[HoldoutEvaluation, list[str]]:
        """The sample says what the columns that are not inputs hold."""
        model, reader, labelled, more_marks = (
            self.model,
            Reader(self.model.schema, self.model.ensemble),
            self._labelled(),
            self._more_marks(),
        )
        scorer = Scorer(model, self.roles, time_column(model, sample, self.roles.time), self.context)
        head = picked if (picked := self._labelled().pick(sample)[0]).n_rows else sample
        names = record_columns(head, self.roles)
        finder = DuplicateFinder(hashed_columns(head, names), Spool().keep)

        def batches() -> Iterator[LabelledRows]:
            target = model.target
            others = [] if target.classes else [Column(target.name, "number", numbers=target.numbers)]
            others += [column for rival in self.rivals for column in rival.schema.columns]
            for batch in reader.tables(source, len(target.classes) * len(self.models), others):
                if (table := labelled.pick(batch)[0]).n_rows:
                    yield LabelledRows.read(model, reader, replace(table, memo=batch.memo))
            labelled.refuse_if_none(sample.title)

        def predict(rows: LabelledRows) -> Marks:
            finder.add(hashed_columns(rows.table, names))
            return model_predictions(model, self.context, rows) | more_marks(rows)

        scorer.score(batches(), predict)
        scorer.leave_out(finder.are_duplicates())
        holdout = scorer.evaluation(self.costs, reader.parser.sentences())
        return holdout, [*reader.table_notes, *labelled.notes.sentences(), *holdout.notes]

    def summary(
        self, holdout: Any, in_sample: HoldoutEvaluation | None, notes: list[str], may_be_exact: bool
    ) -> Json:
        constant = np.array(self.model.result["constant"], dtype=np.float64)
        test = holdout.summary(self.metric, constant, may_be_exact) | {"on": "new rows", "notes": notes}
        summary: Json = {
            "test": test,
            "training_copies": holdout.n_training_copies,
            "findings": [finding.to_json("") for finding in holdout.findings()],
            "notes": notes,
            "segments": [],
        }
        if not holdout.rows.n_rows:
            return summary
        names, champion = list(self.models), self.predictions[0]
        scored = [holdout.scored, *(each.assess(holdout.rows) for each in self.predictions[1:])]
        metrics = [self.metric, *test["metrics"]]
        summary["calibration"] = calibration(holdout.scored) if champion.decision else None
        summary["scores"] = [
            {
                "prediction": name,
                "metric": self.metric,
                **replace(each, may_be_exact=may_be_exact).measure(METRICS[self.metric]),
            }
            for name, each in zip(names, scored, strict=True)
        ]
        summary["differences"] = [
            compare((names[0], name), scored[0], each, metrics)
            for name, each in zip(names[1:], scored[1:], strict=True)
        ]
        for name, each in zip(names, self.predictions, strict=True):
            summary["segments"] += [
                {"prediction": name, **part} for part in named_segments(holdout.rows, self.cuts, each)
            ]
        if in_sample is not None and in_sample.rows.n_rows:
            inputs = {column.name for column in self.model.schema.columns}
            cuts = list(input_cuts(self.model.schema, in_sample.scored.inputs))
            cuts += [
                (cut, next(in_sample.rows.counted(cut.mark))[0])
                for cut in self.cuts
                if cut.column.name not in inputs
            ]
            summary["segments"] += [
                {"prediction": names[0], **part} for part in weak_segments(in_sample.scored, cuts, champion)
            ]
            summary["charts"] = diagnose(replace(in_sample.scored, times=None))
        return summary

    def with_scores(self, periods: list[Json], holdout: Any) -> list[Json]:
        if self.periods is None or not holdout.rows.n_rows:
            return periods
        scores = {}
        for name, rows in parts_of(holdout.rows, "period", self.periods, without="times"):
            score = self.predictions[0].assess(rows).measure(METRICS[self.metric])
            scores[name] = {"metric": self.metric, **score, "rows": rows.n_rows}
        return [period | {"test": scores.get(period["period"])} for period in periods]


def _roles_in(table: Table, model: Model, settings: Json) -> tuple[Roles, list[str]]:
    wanted = {role: settings[role] for role in ("group", "time", "weight") if settings[role] is not None}
    found = table.match([*wanted.values(), model.target.name])
    notes = [
        f"The study's --{role} column, {name!r}, is not here, so the score cannot allow for it."
        for role, name in wanted.items()
        if name not in found
    ]
    group, time, weight = (found.get(wanted.get(role, "")) for role in ("group", "time", "weight"))
    return Roles(found.get(model.target.name, model.target.name), group, time, weight, (), (), {}), notes


def _verdict(test: Json, promised: Json | None) -> str | None:
    """Say "worse" or "better" where the two scores differ by more than their intervals together allow."""
    if promised is None or None in (promised["low"], test["low"]) or test["rows"] < LEAST_SEALED_ROWS:
        return None
    low, high = sorted((test, promised), key=lambda score: score["estimate"])
    allowed = np.hypot(low["high"] - low["estimate"], high["estimate"] - high["low"])
    if high["estimate"] - low["estimate"] <= allowed:
        return "as promised"
    return "better" if (high is test) == METRICS[test["metric"]].higher_is_better else "worse"
