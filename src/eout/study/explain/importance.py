"""Which columns the saved model leans on, and whether rows that it has not seen bear that out."""

from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.special import stdtrit

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.contributions import Explainer
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs
from eout.model.model import Model
from eout.model.shapley import Owners
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import DELTA, Json
from eout.study.explain.effects import effects_of
from eout.study.explain.groups import moving_together
from eout.study.explain.shuffling import (
    BATCH_CELLS,
    affordable_rows,
    fold_model,
    shuffled_predictions,
)
from eout.study.selection.choose import Choice
from eout.study.split import spread_of
from eout.tasks.metrics import mean_of

SAMPLE_ROWS = 2000
# Predictions over all the columns together, which bounds the time.
MOVED_ROWS = 4000
SCORED_ROWS = 10_000
MOST_COLUMNS = 100
SCREENED_COLUMNS = 30  # Of more than MOST_COLUMNS.
MOST_EFFECTS = 6
LEAST_EFFECT_SHARE = 0.005


def explain_columns(model: Model, training: Training, choice: Choice, context: Context) -> Json:
    """Return the importances and effects of the model as it is saved."""
    schema, inputs = model.schema, _sample(model, training)
    ensemble, owners = replace(model.ensemble, exposure=None), Owners(schema)
    columns, covered = _worth_shuffling(model, ensemble, inputs, context)
    columns = [j for j in columns if schema.columns[j].name != training.problem.exposure]
    if not columns:
        return {"importance": [], "effects": []}
    groups = moving_together(inputs, owners, columns)
    sets = [[column] for column in columns] + [group for group in groups if len(group) > 1]
    rows = np.arange(len(inputs.numbers))[: affordable_rows(MOVED_ROWS // len(sets), training.problem)]
    # Two shuffles are compared with each other: a row as it is would show what the model has learned by heart.
    once, again = (
        islice(
            shuffled_predictions(ensemble, owners, inputs.take(rows), inputs.take(rows - k), sets, context),
            1,
            None,
        )
        for k in (1, 2)
    )
    moves = {tuple(own): float(np.square(a - b).sum()) for own, a, b in zip(sets, once, again, strict=True)}
    groups.sort(key=lambda group: -moves[tuple(group)])
    total = sum(moves[tuple(group)] for group in groups) / covered or 1.0
    importance = []
    for group, rise in zip(groups, _rises(choice, groups, context), strict=True):
        group_share, alone = moves[tuple(group)] / total, {j: moves[j,] + 1e-300 for j in group}
        names = {j: schema.columns[j].name for j in sorted(group, key=alone.__getitem__, reverse=True)}
        importance += [
            {
                "column": name,
                "share": group_share * (alone[j] / sum(alone.values())),
                "group": list(names.values()),
                **rise,
            }
            for j, name in names.items()
        ]
    return {"importance": importance, "effects": _effects(model, inputs, importance, training, context)}


def with_series_effects(columns: Json, model: Model, training: Training, context: Context) -> Json:
    """Add the effects of the columns besides the series and the time."""
    assert isinstance(model.ensemble, Forecaster)
    layout = model.ensemble.panel.layout
    drivers = [entry for entry in columns["importance"] if entry["column"] not in (*layout.keys, layout.time)]
    return columns | {"effects": _effects(model, _sample(model, training), drivers, training, context)}


def _effects(
    model: Model, inputs: Inputs, importance: list[Json], training: Training, context: Context
) -> list[Json]:
    columns, ensemble = {c.name: c for c in model.schema.columns}, replace(model.ensemble, exposure=None)
    effects: list[Json] = []
    for entry in sorted(importance, key=lambda entry: -entry["share"]):
        if len(effects) < MOST_EFFECTS and entry["share"] > LEAST_EFFECT_SHARE:
            column, positive = columns[entry["column"]], training.objective.positive
            effects += effects_of(column, model.schema, ensemble, inputs, positive, context)
    return effects


def _sample(model: Model, training: Training) -> Inputs:
    """Return some training rows in random order. A model that was refitted on later rows reads them anew."""
    problem, schema = training.problem, training.problem.schema
    n_rows = min(SAMPLE_ROWS, max(100, BATCH_CELLS // len(schema.sources)))
    rows = np.random.default_rng(problem.seed).permutation(len(problem))[:n_rows]
    same = all(
        getattr(schema, part) == getattr(model.schema, part) for part in ("numbers", "categories", "words")
    )
    return problem.inputs.take(rows) if same else model.parse(training.table.take(rows))[0]


def _worth_shuffling(
    model: Model, ensemble: Ensemble, inputs: Inputs, context: Context
) -> tuple[list[int], float]:
    """Return every column or, of very many, those that contribute most; and their share of all contributions."""
    schema = model.schema
    if len(schema.columns) <= MOST_COLUMNS:
        return list(range(len(schema.columns))), 1.0
    few = inputs.take(slice(128))
    predicted = ensemble.predict(few, context)
    labels = predicted.argmax(axis=1) if predicted.ndim == 2 else None
    explainer = Explainer(schema, ensemble, model.profile, most_sampled=MOST_COLUMNS)
    sizes = np.square(explainer.explain(few, labels, context)[:, :-1]).sum(axis=0)
    if not sizes.any():  # Too many columns to sample, so take those that the predictions follow.
        with np.errstate(all="ignore"):
            X = np.nan_to_num(np.hstack([np.asarray(matrix) for matrix in few]))
            X = np.nan_to_num((X - X.mean(axis=0)) / X.std(axis=0))
        closeness = np.square(X.T @ (predicted - predicted.mean(axis=0)).reshape(len(X), -1)).sum(axis=1)
        owners = explainer.owners
        sizes = np.bincount(np.concatenate([owners.numbers, owners.codes, owners.words]), closeness)
    top = np.argsort(-sizes, kind="stable")[:SCREENED_COLUMNS]
    return top.tolist(), float(sizes[top].sum() / sizes.sum()) if sizes.any() else 1.0


def _rises(choice: Choice, groups: list[list[int]], context: Context) -> list[Json]:
    """Return what shuffling each group adds to the fold models' loss on their own assessment rows.

    It is a share of the baseline's loss. The intervals hold for all the table's columns at once, since those that
    look best were picked from them all.
    """
    results = choice.leaderboard.results
    problem, owners, rng = (
        results.problem,
        Owners(results.problem.schema),
        np.random.default_rng(results.problem.seed),
    )
    wanted, scored, losses = affordable_rows(SCORED_ROWS // len(groups), problem), list[Array](), []
    for number, fold in enumerate(problem.folds[: results.n_folds]):
        if not len(rows := rng.permutation(fold.assessment)[: wanted - sum(map(len, scored))]):
            continue
        inputs, donors = (
            problem.inputs.take(own) for own in (rows, rng.integers(len(problem), size=len(rows)))
        )
        predictions = shuffled_predictions(
            fold_model(choice.entry, problem, number), owners, inputs, donors, groups, context
        )
        losses.append([problem.task.row_losses(problem.y[rows], predicted) for predicted in predictions])
        scored.append(rows)
    (usual, *shuffled), rows = np.hstack(losses), np.concatenate(scored)
    weights, unit = problem.weights[rows], problem.loss(results.rows, results.entries[0].predicted) or 1.0

    def interval(rises: Array) -> Json:
        rise = mean_of(rises / unit, weights)
        spread = spread_of(rise.influence, weights, problem.split.units[rows])
        reach = (
            -stdtrit(max(1.0, spread.degrees_of_freedom), DELTA / 2 / owners.n_columns)
            * spread.standard_error
        )
        # A column that does harm is one that is not needed.
        return {
            "loss_rise": rise.value,
            "low": float(rise.value - reach),
            "high": max(0.0, float(rise.value + reach)),
        }

    return [interval(own - usual) for own in shuffled]
