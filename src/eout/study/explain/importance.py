"""What the chosen model has learned, measured on a validation fold so that no sealed row steers the user."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.coarse import LEAST_SHOWN_ROWS, coarsened
from eout.model.contributions import swap_column
from eout.model.ensemble import Ensemble
from eout.model.inputs import DATE_PARTS, Inputs, Source
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json
from eout.study.selection.choose import Leaderboard
from eout.study.selection.results import RoundResults, ScoredModel
from eout.table.columns import Column
from eout.tasks import METRICS
from eout.tasks.metrics import Undefined

SHUFFLED_ROWS = 10_000  # Over all the columns together, which bounds the time.
LEAST_ROWS = 100
MOST_SHUFFLED_COLUMNS = 100
MOST_EFFECTS = 6
EFFECT_ROWS = 60
EFFECT_POINTS = 16
MOST_EFFECT_LEVELS = 8
TRAINING_ROWS = 1500


def first_fold_model(entry: ScoredModel, problem: Problem) -> Ensemble:
    weights, trials = zip(*entry.members, strict=True)
    return Ensemble(weights, tuple(trial.fold_member(0) for trial in trials), problem.task)


def training_share(entry: ScoredModel, leaderboard: Leaderboard, context: Context) -> float | None:
    """Return the entry's loss on rows that it was fitted to, as a share of its validation loss."""
    problem = leaderboard.results.problem
    rows = _some(problem.folds[0].analysis, TRAINING_ROWS, problem)
    inputs, metric = problem.inputs.take(rows), METRICS[leaderboard.metric]

    def loss(entry: ScoredModel) -> float:
        predicted = first_fold_model(entry, problem).predict(inputs, context)
        return metric.as_loss(
            metric.score(
                leaderboard.objective.outcomes(problem.y[rows], predicted, problem.weights[rows])
            ).value
        )

    try:  # Measuring against the baseline on the same rows cancels most of the luck of the sample.
        return (
            loss(entry)
            / loss(leaderboard.baseline)
            * leaderboard.losses[leaderboard.baseline]
            / leaderboard.losses[entry]
        )
    except (Undefined, ZeroDivisionError):
        return None


def explain_columns(
    entry: ScoredModel, results: RoundResults, positive: int | None, context: Context
) -> Json:
    """Return how much worse the loss gets when each column is shuffled, and how the top ones move the prediction."""
    problem, model = results.problem, first_fold_model(entry, results.problem)
    columns = _worth_shuffling(problem, model, context)
    rows = _some(problem.folds[0].assessment, SHUFFLED_ROWS // len(columns), problem)
    inputs = problem.inputs.take(rows)
    shuffled = problem.inputs.take(np.random.default_rng(problem.seed).integers(len(problem), size=len(rows)))
    variants = [inputs, *(swap_column(problem.schema, column.name, inputs, shuffled) for column in columns)]
    usual, *losses = (problem.loss(rows, predicted) for predicted in _predict_each(model, variants, context))
    rises = {column: max(0.0, loss - usual) for column, loss in zip(columns, losses, strict=True)}
    ranked, total = sorted(rises, key=lambda column: -rises[column]), sum(rises.values()) or 1.0
    shown = [column for column in ranked if rises[column] > 0.005 * total and column.kind != "text"][
        :MOST_EFFECTS
    ]
    shown = [column for column in shown if _grid(problem, column)[0]]
    few = inputs.take(slice(EFFECT_ROWS))
    return {
        "importance": [{"column": column.name, "share": rises[column] / total} for column in ranked],
        "effects": [_partial_dependence(problem, model, column, few, positive, context) for column in shown],
    }


def _some(rows: Array, most: int, problem: Problem) -> Array:
    """Return rows in random order: fewer where there are many classes, since each then costs more."""
    return np.random.default_rng(problem.seed).permutation(rows)[
        : max(LEAST_ROWS, int(most / max(1, problem.n_classes / 2) ** 0.5))
    ]


def _predict_each(model: Ensemble, variants: list[Inputs], context: Context) -> list[Array]:
    together = Inputs(*map(np.concatenate, zip(*variants, strict=True)))
    return np.split(model.predict(together, context), len(variants))


def _worth_shuffling(problem: Problem, model: Ensemble, context: Context) -> list[Column]:
    """Return every column or, of very many, those whose inputs follow the predictions most closely."""
    schema = problem.schema
    if len(schema.columns) <= MOST_SHUFFLED_COLUMNS:
        return list(schema.columns)
    inputs = problem.inputs.take(_some(problem.folds[0].analysis, TRAINING_ROWS, problem))
    predicted = model.predict(inputs, context).reshape(len(inputs.numbers), -1)
    with np.errstate(all="ignore"):
        X = np.nan_to_num(np.hstack(inputs))
        X = np.nan_to_num((X - X.mean(axis=0)) / X.std(axis=0))
    closeness = np.linalg.norm(X.T @ (predicted - predicted.mean(axis=0)), axis=1)
    names = list(
        dict.fromkeys(schema.sources[position] for position in np.argsort(-closeness, kind="stable"))
    )
    return [column for column in schema.columns if column.name in set(names[:MOST_SHUFFLED_COLUMNS])]


def _partial_dependence(
    problem: Problem, model: Ensemble, column: Column, inputs: Inputs, positive: int | None, context: Context
) -> Json:
    """Return the mean prediction when every row is given each of some values of the column."""
    values, given = _grid(problem, column)
    variants = [
        swap_column(problem.schema, column.name, inputs, given.take(slice(k, k + 1)))
        for k in range(len(values))
    ]
    means = np.array([predicted.mean(axis=0) for predicted in _predict_each(model, variants, context)])
    effect = {"column": column.name, "type": column.kind, "values": values}
    if not problem.n_classes:
        return {**effect, "class": None, "predictions": means.tolist()}
    label = (
        positive if problem.n_classes == 2 and positive is not None else int(np.ptp(means, axis=0).argmax())
    )
    return {**effect, "class": label, "predictions": means[:, label].tolist()}


def _grid(problem: Problem, column: Column) -> tuple[list, Inputs]:
    schema = problem.schema
    if column.kind == "category":
        position = schema.categories.index(column)
        counts = np.bincount(problem.inputs.codes[:, position] + 2, minlength=3)[1:]
        codes = np.argsort(-counts, kind="stable")[:MOST_EFFECT_LEVELS]
        codes = codes[counts[codes] >= LEAST_SHOWN_ROWS] - 1
        given = problem.inputs.take(np.zeros(len(codes), dtype=int))
        given.codes[:, position] = codes
        return [column.levels[k] if k >= 0 else "(missing)" for k in codes], given
    numbers = problem.inputs.numbers[:, schema.numbers.index(Source(column.name))]
    ordered = coarsened(np.sort(numbers[~np.isnan(numbers)]))
    points = np.unique(ordered[(np.linspace(0.02, 0.98, EFFECT_POINTS) * len(ordered)).astype(int)])
    given = problem.inputs.take(np.zeros(len(points), dtype=int))
    for position, (name, part) in enumerate(schema.numbers):
        if name == column.name:
            given.numbers[:, position] = DATE_PARTS[part](points) if part else points
    return points.tolist(), given
