"""The weights of a linear model, in the units of the user's own columns, and their standard errors."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.linear.predictor import LinearPredictor
from eout.model.encoder import Encoder, Indicators, MissingFlags, Scaled
from eout.model.inputs import DAY, Schema
from eout.model.member import Member
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json

MOST_CELLS = 5000
MOST_DESIGN_CELLS = 2 * 10**7
LEAST_SPARE_UNITS = 30  # Rows or groups, beyond the number of weights.
MOST_SHIFT = 0.25  # Standard errors, by which the penalty may have moved a weight.
RANK_TOLERANCE = 1e-9


def coefficients(
    member: Member, schema: Schema, sign: int, problem: Problem | None, context: Context
) -> Json | None:
    """Return the intercept and a weight for each feature: one of each, or one per class if there are over two.

    With `problem`, the rows that it was fitted to, weights get standard errors where those are valid.
    """
    [(_, encoder, predictor)] = member.parts
    coef, intercept = (
        sign * getattr(cast(LinearPredictor, predictor), name) for name in ("coef", "intercept")
    )
    if coef.size > MOST_CELLS or encoder.is_sparse:
        return None
    errors = np.full(encoder.width, np.nan) if problem is None else standard_errors(member, problem, context)
    terms = []
    for weights, error, (term, scale, center) in zip(coef.T, errors, _features(encoder, schema), strict=True):
        known = None if np.isnan(error) else float(error * scale)
        terms.append(term | {"weights": (weights * scale).tolist(), "standard_error": known})
        intercept = intercept - weights * scale * center
    return {"intercept": intercept.tolist(), "terms": terms}


def why_no_errors(problem: Problem, width: int) -> str | None:
    if problem.n_classes > 2:
        return "they are given only for a number or for two classes"
    if problem.split.times is not None:
        return "rows in time order are not independent"
    if len(np.unique(problem.split.units)) < width + LEAST_SPARE_UNITS:
        return "there are too few independent rows for so many weights"
    if problem.is_large or len(problem) * width > MOST_DESIGN_CELLS:
        return "they are not worked out for so large a table"
    return None


def standard_errors(member: Member, problem: Problem, context: Context) -> Array:
    """Return the sandwich standard error of each weight, with the rows of a unit taken together.

    It is NaN where the rows do not settle the weight, or where the penalty has moved it.
    """
    [(_, encoder, predictor)], link, y = member.parts, member.link, problem.y
    X = encoder.transform(problem.inputs, context).astype(np.float64)
    scores, X = predictor.scores(X, context)[:, 0], np.column_stack([X, np.ones(len(X))])
    if problem.n_classes:
        means = (1 + np.tanh(scores / 2)) / 2
        residuals, curvatures = y - means, means * (1 - means)
    elif power := problem.task.power:
        means = np.exp(scores)
        residuals = (y - means) * means ** (1 - power)
        curvatures = means ** (2 - power) + (power - 1) * residuals
    else:
        residuals, curvatures = (
            (np.log(y + link.offset) if link.name == "log" else y) - scores,
            np.ones(len(y)),
        )
    values, vectors = np.linalg.eigh(X.T @ (X * (problem.weights * curvatures)[:, None]))
    is_settled = values > RANK_TOLERANCE * values[-1]
    inverse = vectors[:, is_settled] / values[is_settled] @ vectors[:, is_settled].T
    units = np.unique(problem.split.units, return_inverse=True)[1]
    moves = np.array([np.bincount(units, row * problem.weights * residuals) for row in inverse @ X.T])
    n_units = moves.shape[1]
    correction = n_units / (n_units - 1) * (len(y) - 1) / (len(y) - is_settled.sum())
    errors = np.sqrt(correction * (moves**2).sum(axis=1))
    is_valid = (np.abs(moves.sum(axis=1)) <= MOST_SHIFT * errors) & (
        (vectors[:, ~is_settled] ** 2).sum(axis=1) < 1e-6
    )
    return np.where(is_valid, errors, np.nan)[:-1]


def _features(encoder: Encoder, schema: Schema) -> Iterator[tuple[Json, float, float]]:
    """Yield what each feature is, and the scale and centre that turn the user's units into it."""
    columns = {column.name: column for column in schema.columns}
    for term in encoder.terms:
        for position, source in enumerate(term.columns):
            if isinstance(term, Scaled):
                column = columns[schema.numbers[source].column]
                meaning, unit = ("per day since 1970", DAY) if column.kind == "date" else ("per unit", 1.0)
                center = float(term.center[position] / unit)
                facts = {
                    "column": column.name,
                    "term": meaning,
                    "mean": center,
                    "bounds": list(column.bounds),
                }
                scale = float(term.scale[position] * unit)
                yield facts | {"deviation": 1 / scale}, scale, center
                continue
            if isinstance(term, MissingFlags):
                name, meaning = schema.numbers[source].column, "is missing (and taken at its mean)"
            elif isinstance(term, Indicators):
                column = schema.categories[source]
                labels = [*column.levels, "a rare or new label", "missing"]
                name, meaning = column.name, f"is {labels[term.levels[position]]}"
            else:
                name, meaning = schema.words[source].column, f"has the word {schema.words[source].part}"
            yield {"column": name, "term": meaning}, 1.0, 0.0
