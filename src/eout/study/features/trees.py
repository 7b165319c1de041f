"""Features for trees, binned once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.trees.binning.binned import BYTE_BINS, Binned, bin_blocks
from eout.model.encoder import Contrasts, Encoder, Lookup, MissingFlags, Scaled, Term, Words
from eout.study.data.packed import FLOAT32_RANGE
from eout.study.data.problem import Problem
from eout.study.features.summary import NumberSummary, count_levels, shared, summarise_numbers

LEAST_BINS = 32
BIN_ROWS = 6
MOST_LEVELS = 250
MOST_WORDS = 300
MOST_CONTRASTS = 12
MOST_COMPARED_COLUMNS = 200
LEAST_CORRELATION = 0.6
CORRELATED_ROWS = 2000


class TreeDesign(NamedTuple):
    encoder: Encoder
    binned: Binned


class FittedTerm(NamedTuple):
    """A term that was fitted to a fold's targets."""

    term: Term
    # Gives some rows' features where the term's own would show the analysis rows their targets.
    values_of: Callable[[Array | slice], Array] | None = None


def tree_design(
    problem: Problem, context: Context, with_contrasts: bool, fitted: Sequence[FittedTerm] = ()
) -> TreeDesign:
    """Bin the numbers, words and categories, then the fitted terms. A fitted lookup replaces its category."""
    numbers = shared(summarise_numbers, problem, context)
    replaced = tuple(column for term, _ in fitted if isinstance(term, Lookup) for column in term.columns)
    levels, n_levels = _ranked_levels(problem, context, replaced)
    frequent = np.argsort(-problem.inputs.words.sum(axis=0), kind="stable")[:MOST_WORDS]
    only_missing = MissingFlags(np.setdiff1d(numbers.with_missing, numbers.columns))  # One value, or none.
    terms: list[Term] = [levels, _plain(numbers), only_missing, Words(np.sort(frequent))]
    if with_contrasts:
        terms.append(shared(_contrasts, problem, context))
    plain = Encoder((*terms, *(term for term, values_of in fitted if values_of is None)))
    encoder = Encoder((*plain.terms, *(term for term, values_of in fitted if values_of is not None)))

    def features_of(rows: Array | slice) -> Array:
        X = plain.transform(problem.inputs.take(rows), context)
        others = [values_of(rows) for _, values_of in fitted if values_of is not None]
        return np.hstack([X, *others], dtype=np.float32) if others else X

    n_categories = np.zeros(encoder.width, dtype=np.int64)
    n_categories[: len(n_levels)] = n_levels
    # On few rows, scanning bins is the work.
    n_bins = min(BYTE_BINS, max(LEAST_BINS, len(problem) // BIN_ROWS))
    return TreeDesign(encoder, bin_blocks(features_of, len(problem), n_categories, context, max_bins=n_bins))


def _plain(numbers: NumberSummary) -> Scaled:
    """Measure each number from the end of its range nearest zero, so that float32 keeps its detail."""
    center = np.clip(0.0, numbers.low, numbers.high)
    size = np.maximum(numbers.high - center, center - numbers.low)
    scale = np.where(
        (size > FLOAT32_RANGE) | (size < 1 / FLOAT32_RANGE), 1e15 / np.maximum(size, 1e-290), 1.0
    )
    return Scaled(numbers.columns, numbers.low, numbers.high, center, scale, np.full(len(center), np.nan))


def _ranked_levels(problem: Problem, context: Context, skipped: tuple[int, ...]) -> tuple[Lookup, list[int]]:
    """Number each category's levels from the commonest. The rarest, like unseen ones, count as missing."""
    columns, runs, n_levels = [], [], []
    for column, counts in enumerate(shared(count_levels, problem, context)):
        if column not in skipped:
            common = np.argsort(-counts, kind="stable")[
                : min(MOST_LEVELS, max(1, np.count_nonzero(counts > 1)))
            ]
            runs.append(np.full(len(counts), np.nan))
            runs[-1][common] = np.arange(len(common))
            columns.append(column)
            n_levels.append(len(common))
    return Lookup.of(columns, runs), n_levels


def _contrasts(problem: Problem, context: Context) -> Contrasts:
    """Pair the amounts that rise and fall together, such as rooms and households: their ratio is what is new."""
    numbers = shared(summarise_numbers, problem, context)
    is_amount = (numbers.low >= 0) & ~numbers.is_date_part & ~numbers.is_trend
    is_amount &= np.array([len(np.unique(values)) > 20 for values in numbers.ordered], dtype=bool)
    columns = numbers.columns[is_amount][:MOST_COMPARED_COLUMNS]
    sample = problem.inputs.numbers[:: len(problem) // CORRELATED_ROWS + 1][:, columns]
    first, second = np.triu_indices(len(columns), 1)
    correlations = rank_correlations(sample)[first, second]
    best = np.argsort(-correlations, kind="stable")[:MOST_CONTRASTS]
    best = best[correlations[best] >= LEAST_CORRELATION]
    return Contrasts(columns[first[best]], columns[second[best]])


def rank_correlations(X: Array) -> Array:
    ranks = np.empty(X.shape)
    for position, values in enumerate(np.nan_to_num(X.T)):
        ranks[:, position] = np.searchsorted(np.sort(values), values)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)
    return ranks.T @ ranks
