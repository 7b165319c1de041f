"""Statistics of the inputs, from which encoders are built."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.coarse import coarsened, rounded_outwards
from eout.model.encoder import Encoder, Indicators, MissingFlags, Words
from eout.study.data.problem import Problem

T = TypeVar("T")

MOST_SORTED_ROWS = 30_000
LEAST_LEVEL_ROWS = 3


class Design(NamedTuple):
    encoder: Encoder
    X: Array


def shared(build: Callable[..., T], problem: Problem, context: Context, *settings: object) -> T:
    """Return `build(problem, context, *settings)`, made once for the problem."""
    return problem.shared.get((build, settings), lambda: build(problem, context, *settings))


def shared_matrix(build: Callable[..., T], problem: Problem, context: Context, *settings: object) -> T:
    """Like `shared`, for what has a row for each of the problem's. A large problem keeps none of those."""
    return (
        build(problem, context, *settings) if problem.is_large else shared(build, problem, context, *settings)
    )


def design(problem: Problem, context: Context, build: Callable[..., Encoder], *settings: object) -> Design:
    """Return the encoder that `build` makes for the problem, and every row's features."""
    encoder = shared(build, problem, context, *settings)
    job = f"A matrix of {len(problem):,} rows by {encoder.width:,} features"
    context.require_memory(2 * 4 * len(problem) * encoder.width, job, "Use fewer rows or columns.")
    return Design(encoder, encoder.transform(problem.inputs, context))


@dataclass(frozen=True)
class NumberSummary:
    """Of each number that varies: its position among the inputs, and how it is spread."""

    columns: Array
    low: Array
    high: Array
    mean: Array
    deviation: Array
    ordered: list[Array]  # A sorted sample of its known values. Like the ends, they are rounded for storing.
    is_date_part: Array
    is_trend: Array
    with_missing: Array  # Positions among the inputs, varying or not.

    def quantile(self, level: float) -> Array:
        return np.array(
            [values[round(level * (len(values) - 1))] for values in self.ordered], dtype=np.float64
        )


def summarise_numbers(problem: Problem, context: Context) -> NumberSummary:
    columns, spreads, ordered, with_missing = [], [], [], []
    sources = problem.schema.numbers
    for column, values in enumerate(problem.inputs.numbers.T):
        known = values[~np.isnan(values) & (sources[column].column != problem.exposure)]
        if 0 < len(known) < len(values) and not sources[column].part:
            with_missing.append(column)
        if len(known) and (high := known.max()) / 2 - (low := known.min()) / 2 > 1e-300:
            columns.append(column)
            ordered.append(coarsened(np.sort(known[:: len(known) // MOST_SORTED_ROWS + 1])))
            size = max(-low, high)
            known /= size  # Squares of the values themselves could overflow.
            spreads.append((low, high, known.mean() * size, known.std() * size or size))
    low, high, mean, deviation = np.array(spreads, dtype=np.float64).reshape(-1, 4).T.copy()
    return NumberSummary(
        np.array(columns, dtype=np.int64),
        *rounded_outwards(low, high),
        mean,
        deviation,
        ordered,
        np.array([bool(sources[column].part) for column in columns], dtype=bool),
        np.array([sources[column] == (problem.trend_column, "") for column in columns], dtype=bool),
        np.array(with_missing, dtype=np.int64),
    )


def count_levels(problem: Problem, context: Context) -> list[Array]:
    """Return, for each category, the rows that are unseen, missing, and at each level."""
    pairs = zip(problem.inputs.codes.T, problem.schema.categories, strict=True)
    return [np.bincount(codes + 2, minlength=len(column.levels) + 2) for codes, column in pairs]


def flag_terms(problem: Problem, context: Context, most: int) -> tuple[MissingFlags, Indicators, Words]:
    """Return the yes-or-no features: gaps, and at most `most` each of the commonest levels and words."""
    counts = shared(count_levels, problem, context)
    columns = np.repeat(np.arange(len(counts), dtype=np.int64), list(map(len, counts)))
    levels = np.concatenate([[], *(np.arange(-2, len(rows) - 2) for rows in counts)]).astype(np.int32)
    least = min(LEAST_LEVEL_ROWS, len(problem) // 20 + 1)
    chosen = _commonest(np.concatenate([[], *counts]), least, most)
    words = _commonest(problem.inputs.words.sum(axis=0), least, most)
    gaps = shared(summarise_numbers, problem, context).with_missing
    return MissingFlags(gaps), Indicators(columns[chosen], levels[chosen]), Words(words)


def _commonest(counts: Array, least: int, most: int) -> Array:
    order = np.argsort(-counts, kind="stable")[:most]
    return np.sort(order[counts[order] >= least])
