"""`eout.score`: honest numbers for predictions that were made by any model."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from eout import __version__
from eout.api.scorecard import Scorecard, check_report_folder
from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.files import input_files
from eout.core.text import listed
from eout.core.threads import serial_blas
from eout.model.batches import Reader
from eout.model.inputs import Schema
from eout.study.data.prepare import LARGEST_TARGET
from eout.study.data.roles import Roles
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.calibration import calibration, round_thresholds, threshold_table
from eout.study.evaluation.comparison import compare
from eout.study.evaluation.cuts import RANGES, Cut, column_values, named_cuts
from eout.study.evaluation.given import Given, favoured_class, prediction_columns, understand
from eout.study.evaluation.labelled import Labelled
from eout.study.evaluation.sampling import sample_of, sample_rows, sample_size
from eout.study.evaluation.scored_rows import Marks, ScoredRows, drawing_marks
from eout.study.evaluation.segments import Prediction, named_segments, segment_marks, weak_segments
from eout.study.explain.diagnostics import diagnose
from eout.study.objective import Objective, task_of
from eout.study.options import Options
from eout.table.cells import shown
from eout.table.columns import Column, infer_columns
from eout.table.read import open_table
from eout.table.readers.source import TableSource
from eout.table.table import Table
from eout.table.target import Target, labelled_rows, parse_target
from eout.tasks import Task
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes, class_sums

HELD_BYTES = 24 * 2**20  # A table that needs more is scored in batches, which is also faster.
WORKING_BYTES_PER_ROW = 48  # For each column of predictions, and for the rest together.
MOST_FULLY_PAIRED = 5  # More predictions are each set against the first only.
OF_LABELS = ("error_rate", "balanced_error", "f1", "macro_f1", "cost")
OF_ORDER = ("auc", "average_precision", "ks")


def score(
    data: Any,
    target: str | int,
    prediction: Sequence[str] | str,
    *,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    by: Sequence[str] | str | None = None,
    task: str | None = None,
    positive: Any = None,
    metric: str | None = None,
    cost: tuple[float, float] | str | None = None,
    threshold: float | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    missing: Any = None,
) -> Scorecard:
    """Score columns of labels, probabilities or values against the answers in `target`, and against each other.

    Each keyword is the `eout score` option of the same name; see docs/scoring.md. A table of any length is
    scored in constant memory.

    >>> table = {"truth": ["cat", "dog"] * 50, "guess": ["cat", "dog"] * 45 + ["dog", "cat"] * 5}
    >>> [found] = score(table, "truth", "guess").to_dict()["scores"]
    >>> found["metric"], found["estimate"], round(found["low"], 3), round(found["high"], 3), found["exact"]
    ('error_rate', 0.1, 0.049, 0.176, True)
    """
    own = ("data", "prediction", "threshold", "out", "overwrite")
    options = Options(**{name: value for name, value in locals().items() if name not in (*own, "own")})
    is_several = isinstance(prediction, list | tuple)
    if prediction is None or not (wanted := list(map(str, prediction if is_several else [prediction]))):
        raise InputError("Name the column of predictions with --prediction.")
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"--threshold must be a number, got {threshold!r}.")
    files = input_files([data])
    if out is not None:
        check_report_folder(out, files, overwrite)
    source = open_table(data, expected=[options.target, *wanted], options=options.reading)
    with serial_blas():
        card = Scorecard(_score(source, wanted, options, threshold), files)
    if out is not None:
        card.save(out, overwrite=overwrite)
    return card


@dataclass(frozen=True)
class _Plan:
    """What a sample of the rows says that the columns hold."""

    roles: Roles
    target: Target
    task: Task
    objective: Objective
    givens: list[Given]
    predictions: list[Prediction]
    time_column: Column | None
    cuts: list[Cut]
    notes: list[str]

    def marks(self, table: Table, labelled: Labelled) -> tuple[Table, Marks]:
        """Return the rows that can be scored, and their marks."""
        if not (table := replace(labelled.pick(table)[0], memo=table.memo)).n_rows:
            return table, {}
        pairs = zip(self.predictions, self.givens, strict=True)
        marks = {each.mark: given.read(table, self.target) for each, given in pairs}
        lacks = np.isnan(
            sum(values @ np.ones(values.shape[1]) if values.ndim > 1 else values for values in marks.values())
        )
        if lacks.any():
            sentence = f"Left out {{}} without a prediction (first on {table.where(int(lacks.argmax()))})."
            labelled.notes.count((4,), lacks.sum(), "row", sentence)
            table, marks = table.take(~lacks), {name: values[~lacks] for name, values in marks.items()}
        if not table.n_rows:
            return table, {}
        marks |= drawing_marks(table, self.roles, self.time_column) | segment_marks(self.cuts, table)
        if (is_huge := np.abs(y := parse_target(table, self.target)) > LARGEST_TARGET).any():
            where = table.where(int(is_huge.argmax()))
            raise InputError(f"The target on {where} is past the limit of {LARGEST_TARGET:g}.")
        return table, marks | {"y": y}


def _score(source: TableSource, wanted: list[str], options: Options, threshold: float | None) -> Json:
    first = next(source.batches())
    roles, names = Roles.of(first, options), prediction_columns(first, wanted)
    if roles.target in names:
        raise InputError(
            f"The column {shown(roles.target)} cannot be given to both --target and --prediction."
        )
    n_sampled = sample_size(len(first.names))
    del first
    head, is_all = source.first_rows(HELD_BYTES, WORKING_BYTES_PER_ROW * (1 + len(names)))
    head = head if is_all else sample_rows(source, n_sampled, roles.target)
    plan = _plan(head, roles, names, options, threshold)

    labelled, rows, reader = (
        Labelled(plan.target, roles, False),
        ScoredRows(plan.task),
        Reader(Schema((), (), ())),
    )
    numbers = [column for given in plan.givens if given.kind != "labels" for column in given.columns]
    numbers += [] if plan.target.classes else [Column(roles.target, "number", numbers=plan.target.numbers)]
    n_outputs = len(plan.givens) * len(plan.target.classes)
    for batch in [head] if is_all else reader.tables(source, n_outputs, numbers):
        if marks := plan.marks(batch, labelled)[1]:
            rows.add(marks)
    labelled.refuse_if_none(head.title)
    sample, marks = plan.marks(
        sample_of(head, n_sampled) if is_all else head, Labelled(plan.target, roles, False)
    )
    if not marks:
        raise InputError(f"Hardly a row of {head.title} has both a target and every prediction.")

    scored = [replace(each.assess(rows), may_be_exact=True) for each in plan.predictions]
    sampled, searched = ScoredRows(plan.task, [marks]), list(_other_cuts(sample, plan))
    constant = _constant(plan.task, scored[0].outcomes, marks)
    scores, segments = [], []
    for given, prediction, assessment in zip(plan.givens, plan.predictions, scored, strict=True):
        in_sample = prediction.assess(sampled)
        scores.append(
            _summary(plan, given, prediction, assessment, constant)
            | _views(given, assessment, in_sample, sample)
        )
        found = [
            *named_segments(rows, plan.cuts, prediction),
            *weak_segments(in_sample, searched, prediction),
        ]
        segments += [{"prediction": given.name, **segment} for segment in found]
    target, objective = plan.target, plan.objective
    return {
        "kind": "score",
        "eout": __version__,
        "data": head.title,
        "target": target.name,
        "task": target.task,
        "task_reason": target.reason,
        "classes": list(target.classes) or None,
        "positive": None if objective.positive is None else target.classes[objective.positive],
        "positive_reason": objective.positive_reason or None,
        "constant": constant.tolist(),
        "rows": rows.n_rows,
        "sampled_rows": sample.n_rows,
        "settings": {
            "group": roles.group,
            "time": roles.time,
            "weight": roles.weight,
            "costs": objective.costs,
        },
        "dates": bool(plan.time_column and plan.time_column.kind == "date"),
        "scores": scores,
        "differences": list(_differences(plan, scored, scores)),
        "segments": segments,
        "notes": [*(head.notes if is_all else reader.table_notes), *labelled.notes.sentences(), *plan.notes],
    }


def _plan(head: Table, roles: Roles, names: list[str], options: Options, threshold: float | None) -> _Plan:
    table = head.take(labelled_rows(head, roles.target)[0])
    target, givens = understand(table, roles.target, names, options.task)
    y, notes = parse_target(table, target), list(target.notes)
    options.task = target.task
    if len(target.classes) > 2 and options.positive is None and options.metric in ("auc", "f1"):
        options.metric = f"macro_{options.metric}"
    objective = Objective.of(options, target, y)
    unnamed = [given for given in givens if given.kind in ("probabilities", "scores") and not given.classes]
    if unnamed and len(target.classes) != 2:
        raise InputError(
            f"Some labels are no class of {shown(target.name)}. Score {shown(unnamed[0].name)} alone."
        )
    if options.positive is None and target.natural_positive is None and len(target.classes) == 2:
        if unnamed:
            reason = f"{shown(unnamed[0].name)} is higher for it; --positive says otherwise"
            objective = replace(
                objective, positive=favoured_class(unnamed[0], table, target), positive_reason=reason
            )
        elif single := next((given for given in givens if len(given.classes) == 1), None):
            reason = f"{shown(single.name)} is named for it"
            objective = replace(
                objective, positive=target.classes.index(single.classes[0]), positive_reason=reason
            )
    if (positive := objective.positive) is not None:
        givens = [
            replace(each, classes=(target.classes[positive],)) if each in unnamed else each for each in givens
        ]
        notes += [
            f"{shown(given.name)} is lower, not higher, for {target.classes[positive]!r}. "
            "If it speaks of the other class, name that with --positive."
            for given in unnamed
            if favoured_class(given, table, target) != positive
        ]
    task = task_of(options, target, y)
    if threshold is not None and not any(given.kind in ("probabilities", "scores") for given in givens):
        raise InputError(
            "--threshold is for probabilities or scores, and no column of predictions holds those."
        )
    predictions = [_prediction(given, givens, task, objective, options, threshold) for given in givens]
    time_column = None if roles.time is None else infer_columns(head, [roles.time], {})[0]
    cuts = named_cuts(head, options.by)
    return _Plan(roles, target, task, objective, givens, predictions, time_column, cuts, notes)


def _prediction(
    given: Given,
    givens: list[Given],
    task: Task,
    objective: Objective,
    options: Options,
    threshold: float | None,
) -> Prediction:
    mark = f"predicted {givens.index(given)}"
    if objective.positive is None:
        return Prediction(mark, objective.metric, None)
    decision = Decision(objective.positive)
    if threshold is not None and given.kind != "labels":
        if given.kind == "probabilities" and not 0 <= threshold <= 1:
            raise InputError(
                f"--threshold must lie between 0 and 1 for {shown(given.name)}, got {threshold!r}."
            )
        decision = Decision(objective.positive, float(given.as_probability(np.array(threshold))))
    elif objective.costs and given.kind == "probabilities":
        decision = Decision(objective.positive, objective.costs[1] / sum(objective.costs))
    kind = "labels" if given.kind == "scores" and threshold is not None else given.kind
    only_ranks = task.n_classes == 2 and threshold is None and all(each.kind != "labels" for each in givens)
    is_asked = options.metric or options.cost
    metric = "auc" if not is_asked and (only_ranks or kind == "scores") else objective.metric
    if given.kind != "probabilities" and metric not in (usable := _metrics_of(given, decision)):
        raise InputError(
            f"{shown(given.name)} holds {given.kind}, which give no {metric}. Choose from {listed(usable, 10)}"
            + (", or add --threshold." if kind == "scores" else ".")
        )
    return Prediction(mark, metric, decision, objective.costs, kind)


def _metrics_of(given: Given, decision: Decision | None) -> tuple[str, ...]:
    """Return the metrics that can be had without probabilities."""
    if given.kind == "labels":
        return OF_LABELS
    return OF_ORDER if decision is None or decision.threshold is None else OF_LABELS + OF_ORDER


def _summary(plan: _Plan, given: Given, prediction: Prediction, scored: Assessment, constant: Array) -> Json:
    metrics = plan.task.reported_metrics()
    if given.kind in ("labels", "scores"):
        metrics = [name for name in metrics if name in _metrics_of(given, prediction.decision)]
    labels = () if prediction.kind == "scores" else plan.target.classes
    summary = scored.summary(prediction.metric, constant, labels, metrics)
    is_cut = prediction.decision is not None and given.kind == "probabilities"
    threshold = prediction.decision.threshold if prediction.decision and is_cut else None
    return {"prediction": given.name, **summary, "holds": given.kind, "threshold": threshold}


def _views(given: Given, scored: Assessment, in_sample: Assessment, sample: Table) -> Json:
    """Return the calibration, the table of thresholds and the charts, where the predictions allow them."""
    charts = diagnose(in_sample)
    shown_for = {"labels": ("confusion",), "scores": ("ranking",)}.get(given.kind, tuple(charts))
    views: Json = {
        "calibration": calibration(scored) if given.kind == "probabilities" else None,
        "thresholds": [],
    }
    if given.kind in ("probabilities", "scores") and scored.task.n_classes == 2:
        own = in_sample.outcomes.predicted[:, in_sample.outcomes.positive]
        thresholds = round_thresholds(
            column_values(sample, given.columns[0]) if given.kind == "scores" else own
        )
        views["thresholds"] = threshold_table(
            scored, thresholds, given.as_probability(np.array(thresholds)).tolist()
        )
    return views | {"charts": {name: charts[name] for name in shown_for if name in charts}}


def _constant(task: Task, outcomes: Outcomes, sample: Marks) -> Array:
    """Return the best prediction that ignores the inputs, with hindsight. A median is that of the sample."""
    if task.n_classes:
        return (weights := outcomes.total(class_sums)[1, 1:]) / weights.sum()
    if task.absolute:
        return task.baseline(sample["y"], sample["weights"])
    total, weight = outcomes.total(_target_sums)
    return np.array([total / weight])


def _target_sums(rows: Outcomes) -> Array:
    return np.array([rows.weights @ rows.y, rows.weights.sum()])


def _differences(plan: _Plan, scored: list[Assessment], scores: list[Json]) -> Iterator[Json]:
    for a, b in itertools.combinations(range(len(scores)), 2):
        if a == 0 or len(scores) <= MOST_FULLY_PAIRED:
            shared = [
                name for name in (scores[a]["metric"], *scores[a]["metrics"]) if name in scores[b]["metrics"]
            ]
            yield compare((plan.givens[a].name, plan.givens[b].name), scored[a], scored[b], shared or ["auc"])


def _other_cuts(sample: Table, plan: _Plan) -> Iterator[tuple[Cut, Array]]:
    """Yield the cuts to search. Columns of other predictions would only say where the model is unsure."""
    taken = {plan.roles.target, plan.roles.weight, plan.roles.group, "prediction", "low", "high"}
    taken |= {column.name for given in plan.givens for column in given.columns}
    taken |= {f"p_{label}" for label in plan.target.classes}
    for name in (name for name in sample.names if name not in taken):
        with contextlib.suppress(InputError):  # A column that was not asked for must not stop the score.
            if (column := infer_columns(sample, [name], {})[0]).kind in ("number", "date", "category"):
                values = column_values(sample, column)
                yield (cut := Cut.of(column, values, 2 * RANGES)), cut.codes(values)
