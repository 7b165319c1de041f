"""The user's own estimators, fitted on the study's folds and tested on its sealed rows, beside the chosen model.

They run once the study is over, on the columns as the user has them. So they cannot change the choice, spend its
budget, or reach the model file.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.links import softmax
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.data.roles import read_weights
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.comparison import compare
from eout.study.run import Study
from eout.table.parse import ParsedOnDemand, Parser
from eout.table.table import Table
from eout.table.target import parse_target
from eout.tasks import METRICS
from eout.tasks.decision import Decision

MOST_LEVELS = 100  # Of a category, in a matrix of numbers.
LONGEST_ERROR = 300


def with_baselines(summary: Json, study: Study, data: Any, test_data: Any, context: Context) -> Json:
    """Return the study's result with a line of the ladder, and an entry of "baselines", for each estimator."""
    frames = _Frames(
        study.checked.training, data, test_data[0] if isinstance(test_data, tuple) else test_data
    )
    lines, entries = list(summary["ladder"]), []
    for given, estimator in study.options.baselines.items():
        name = f"{given} (yours)" if any(line["name"] == given for line in lines) else str(given)
        context.report(f"Fitting your baselines: {name}")
        line = dict.fromkeys(lines[0]) | {
            "name": name,
            "family": "yours",
            "setting": type(estimator).__name__,
        }
        line |= {"status": "skipped", "note": "the ladder ran on a sample, or on series"}
        entry, started = (
            {"name": name, **dict.fromkeys(("inputs", "validation", "test", "difference", "error"))},
            time.perf_counter(),
        )
        try:
            _run(_Baseline(estimator, frames), study, summary, line, entry)
        except (Exception, SystemExit) as error:
            entry["error"] = f"{type(error).__name__}: {' '.join(str(error).split())}"[:LONGEST_ERROR]
            line["note"] = f"it failed: {entry['error']}" if line["loss"] is None else ""
        lines.append(line | {"seconds": time.perf_counter() - started})
        entries.append(entry)
    losses = sorted(line["loss"] for line in lines if line["loss"] is not None)
    for entry, line in zip(entries, lines[len(summary["ladder"]) :], strict=True):
        entry["rank"] = None if line["loss"] is None else 1 + losses.index(line["loss"])
    return summary | {"ladder": lines, "baselines": entries}


def _run(baseline: "_Baseline", study: Study, summary: Json, line: Json, entry: Json) -> None:
    """Fill in the line and the entry as far as the estimator gets."""
    training, (chosen, _, leaderboard) = study.checked.training, study.fitted.choice
    table, objective, results = training.table, training.objective, leaderboard.results
    decision = study.fitted.model.decision

    def judge(ours: Assessment, predicted: Array, decision: Decision | None) -> tuple[Json, Json]:
        theirs = replace(
            ours, outcomes=replace(ours.outcomes, predicted=predicted, decision=decision), backtest=None
        )
        metrics = [objective.metric, *ours.task.reported_metrics()]
        scores = {name: theirs.measure(METRICS[name]) for name in metrics}
        score = {
            "metric": objective.metric,
            **scores[objective.metric],
            "rows": len(predicted),
            "metrics": scores,
        }
        return score, compare((chosen.name, entry["name"]), ours, theirs, metrics)

    if type(results.problem) is Problem and len(results.problem) == table.n_rows:
        folds, ours = results.problem.folds[: results.n_folds], study.validation.outcomes
        predicted = np.concatenate(
            [baseline.predict(table.take(f.analysis), table.take(f.assessment)) for f in folds]
        )
        if decision is not None:  # The ladder's own models never call a class impossible either.
            predicted = results.problem.task.link(len(results.problem)).probabilities(predicted)
        outcomes = objective.outcomes(ours.y, predicted, ours.weights)
        decision, metric = outcomes.decision, results.problem.task.metric(leaderboard.metric)
        entry["validation"], entry["difference"] = judge(study.validation, predicted, decision)
        error = study.validation.paired(outcomes, metric)[1].standard_error
        line |= {"loss": metric.as_loss(metric.score(outcomes).value), "standard_error": error}
        line |= {"rows": len(folds[0].analysis), "status": "finished", "note": ""}
    if (
        study.test is not None
        and (sealed := study.sides.sealed) is not None
        and study.test.rows.are_those_of(sealed)
    ):
        predicted = baseline.predict(table, sealed)
        tested = replace(
            study.test.scored, delta=1 - summary["test"]["level"], may_be_exact=summary["test"]["exact"]
        )
        entry["test"], entry["difference"] = judge(
            tested, predicted[study.test.rows.batches[0]["counts"]()], decision
        )
    entry["inputs"] = baseline.form and baseline.form.name


class _Form(NamedTuple):
    """A way to hand rows to an estimator."""

    name: str
    frame: Callable[[Table], Any]
    has_labels: bool  # Or else classes are numbered from 0, as some libraries demand.


@dataclass
class _Frames:
    """Offers the forms, from the one nearest to the user's table to the one that every estimator takes."""

    training: Training
    data: Any
    test_data: Any

    def forms(self) -> Iterator[_Form]:
        training = self.training
        used = [column.name for column in training.problem.schema.columns]
        harmless = [
            c.name for c in training.columns if c.name in used or c.kind in ("id", "constant", "text")
        ]
        withheld = {*training.roles.dropped, training.roles.weight}
        harmless = [name for name in harmless if name not in withheld]
        has_pandas = find_spec("pandas") is not None
        if isinstance(self.data, np.ndarray):  # Its columns are known by their positions.
            yield _Form("as given", partial(self._as_given, harmless), True)
        elif is_into_dataframe(self.data) or has_pandas:
            yield _Form("as given", partial(self._as_given, used), True)
            if harmless != used:
                yield _Form("as given, with ids", partial(self._as_given, harmless), True)
        if has_pandas:
            yield _Form("numbers and pandas categories", self._categorical, False)
        yield _Form("numbers, one-hot and without missing values", self._matrix, False)

    def _as_given(self, names: list[str], table: Table) -> Any:
        data = self.data if table.columns is self.training.table.columns else self.test_data
        rows = np.arange(table.n_rows) if table.rows is None else table.rows
        if isinstance(data, np.ndarray) and data.ndim == 2:
            return data[rows][:, [self.training.table.names.index(name) for name in names]]
        if isinstance(frame := nw.from_native(data, eager_only=True, pass_through=True), nw.DataFrame):
            own = {str(name): at for at, name in enumerate(frame.columns)}
            if own.keys() >= set(names):
                return frame[rows, [own[name] for name in names]].to_native()
        return self._parsed(names, table)

    def _parsed(self, names: list[str], table: Table) -> Any:
        """Return what pandas would have read from a tidy file."""
        pd = import_module("pandas")
        columns, frame = {column.name: column for column in self.training.problem.schema.columns}, {}
        values = self._values(table)
        for name in names:
            if (column := columns.get(name)) is None:
                frame[name] = table.cells(table.find(name, "an input"))
            elif column.kind == "category":
                frame[name] = np.array([*column.levels, "(new label)", np.nan], dtype=object)[values[name]]
            else:
                frame[name] = (
                    pd.to_datetime(values[name], unit="s") if column.kind == "date" else values[name]
                )
        return pd.DataFrame(frame)

    def _values(self, table: Table) -> ParsedOnDemand:
        return ParsedOnDemand(Parser(self.training.problem.schema.columns), table)

    def _categorical(self, table: Table) -> Any:
        pd = import_module("pandas")
        schema = self.training.problem.schema
        inputs = schema.inputs(self._values(table), table.n_rows)
        labels = [
            pd.Categorical.from_codes(np.maximum(codes, -1), column.levels)
            for column, codes in zip(schema.categories, inputs.codes.T, strict=True)
        ]
        names = [" ".join(filter(None, source)) for source in schema.numbers]
        names += [*(column.name for column in schema.categories), *map(" ".join, schema.words)]
        return pd.DataFrame(
            dict(zip(names, [*inputs.numbers.T, *labels, *np.asarray(inputs.words).T], strict=True))
        )

    def _matrix(self, table: Table) -> Array:
        problem = self.training.problem
        inputs, known = (
            problem.schema.inputs(self._values(table), table.n_rows),
            problem.inputs.take(slice(20_000)),
        )
        means = np.nansum(known.numbers, axis=0) / np.maximum(1, (~np.isnan(known.numbers)).sum(axis=0))
        commonest = (np.argsort(-np.bincount(c[c >= 0]), kind="stable")[:MOST_LEVELS] for c in known.codes.T)
        one_hot = [codes[:, None] == levels for codes, levels in zip(inputs.codes.T, commonest, strict=True)]
        return np.hstack(
            [np.where(np.isnan(inputs.numbers), means, inputs.numbers), *one_hot, np.asarray(inputs.words)]
        )


@dataclass
class _Baseline:
    estimator: Any
    frames: _Frames
    form: _Form | None = None  # The first that it took.

    def predict(self, known: Table, new: Table) -> Array:
        """Fit a fresh copy on the known rows, and predict the new. If no form suits it, raise the first failure."""
        if self.form is not None:
            return self._attempt(self.form, known, new)
        failures = []
        for form in self.frames.forms():
            try:
                predicted = self._attempt(form, known, new)
            except Exception as error:
                failures.append(error)
            else:
                self.form = form
                return predicted
        raise failures[0]

    def _attempt(self, form: _Form, known: Table, new: Table) -> Array:
        training, estimator = self.frames.training, clone(self.estimator, safe=False)
        classes, y = training.target.classes, parse_target(known, training.target)
        labels = np.array(classes) if form.has_labels else np.arange(len(classes))
        weights = None if training.roles.weight is None else read_weights(known, training.roles.weight)
        estimator.fit(form.frame(known), labels[y] if classes else y, **_weighting(estimator, weights))
        X = form.frame(new)
        predicted = (
            _probabilities(estimator, X, labels) if classes else np.ravel(estimator.predict(X)).astype(float)
        )
        if len(predicted) != new.n_rows or not (np.abs(predicted) < 1e100).all():
            raise ValueError("it did not give a finite prediction for each row")
        return predicted


def _weighting(estimator: Any, weights: Array | None) -> Mapping[str, Array]:
    prefix = ""
    while isinstance(estimator, Pipeline):
        prefix, estimator = f"{prefix}{estimator.steps[-1][0]}__", estimator.steps[-1][1]
    if weights is None or not has_fit_parameter(estimator, "sample_weight"):
        return {}
    return {f"{prefix}sample_weight": weights / weights.mean()}


def _probabilities(estimator: Any, X: Any, labels: Array) -> Array:
    """Return a column for each label. A fold may have lacked some, and an estimator may give only scores or labels."""
    if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator):
        raise TypeError('it predicts numbers, but the target was read as classes. Add task="regression"')
    if hasattr(estimator, "predict_proba"):
        own = np.asarray(estimator.predict_proba(X), dtype=np.float64)
    elif hasattr(estimator, "decision_function"):
        scores = np.array(estimator.decision_function(X), dtype=np.float64)
        own = softmax(scores.reshape(len(scores), -1))
    else:
        return (np.ravel(estimator.predict(X))[:, None] == labels).astype(np.float64)
    return own @ (np.asarray(getattr(estimator, "classes_", labels))[:, None] == labels)
