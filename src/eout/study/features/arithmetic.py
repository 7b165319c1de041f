"""Choosing sums, differences, products and ratios of two numbers. A tree cannot form them by itself."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.trees.binning.binned import Binned, encode_rows, plan_columns
from eout.learners.trees.boosting.booster import Booster
from eout.learners.trees.boosting.config import BoostingSettings
from eout.model.encoder import Encoder
from eout.model.generated import OPERATIONS, Arithmetic
from eout.study.data.problem import Problem
from eout.study.features.summary import shared, summarise_numbers
from eout.study.features.trees import rank_correlations
from eout.study.split import Fold

MOST_COLUMNS = 200
MOST_PAIRS = 600
MOST_CELLS = 10**7
MOST_ROWS = 12_000
SUMMARISED_ROWS = 1000
LIKE_SPREAD = 3.0
N_BINS = 24
MOST_ROUNDS = 16
ROUNDS_AT_ONCE = 4
PATIENCE = 2
MOST_KEPT = 20


def choose_arithmetic(sample: Problem, fold: Fold, scores: Array, context: Context) -> Arithmetic:
    """Boost on from `scores` with every proposal, and return those that the trees used while they still gained."""
    proposed, binned = shared(_proposals, sample, context)
    if binned is None:
        return proposed
    n_rows, weights = binned.n_rows, sample.uneven_weights
    training, validation = (rows[rows < n_rows] for rows in fold)
    if not all(len(rows) and np.ptp(sample.y[rows]) for rows in (training, validation)):
        return _only(proposed, np.arange(0))
    booster = Booster(
        binned,
        sample.y[:n_rows],
        BoostingSettings(**sample.task.boosting_loss, learning_rate=0.3, max_leaves=4, l2=1.0),
        n_classes=sample.n_classes,
        weights=None if weights is None else weights[:n_rows],
        training=training,
        validation=validation,
        start=scores[:n_rows],
    )
    best_round = 0
    while booster.n_rounds < MOST_ROUNDS and booster.n_rounds <= best_round + PATIENCE:
        booster.grow(ROUNDS_AT_ONCE, context)
        best_round = int(booster.losses[:, 1].argmin())
    gains = booster.gains(best_round)
    best = np.argsort(-gains, kind="stable")[: min(MOST_KEPT, np.count_nonzero(gains))]
    return _only(proposed, best)


def _only(proposed: Arithmetic, kept: Array) -> Arithmetic:
    return Arithmetic(*(array[kept] for array in vars(proposed).values()))


def _proposals(sample: Problem, context: Context) -> tuple[Arithmetic, Binned | None]:
    """Return each operation on each pair, binned for the first rows. All the folds share them."""
    first, second = _pairs(sample, context)
    numbers, n_operations = shared(summarise_numbers, sample, context), len(OPERATIONS)
    spread = numbers.quantile(0.9) / 2 - numbers.quantile(0.1) / 2
    scales = np.log10(np.where(spread > 0, spread, numbers.deviation))
    apart = (scales[first] - scales[second]).clip(-100, 100)
    # Numbers of a like spread may well share a unit, and their exact difference then has a meaning.
    factors = [float(f"{10**each:.0e}") if abs(each) > np.log10(LIKE_SPREAD) else 1.0 for each in apart]
    proposed = Arithmetic(
        np.tile(numbers.columns[first], n_operations),
        np.tile(numbers.columns[second], n_operations),
        np.arange(n_operations).repeat(len(first)),
        np.concatenate([factors if sign in "+-" else np.ones(len(first)) for sign in OPERATIONS]),
    )
    if not len(first):
        return proposed, None
    encoder = Encoder((proposed,))

    def features_of(rows: slice) -> Array:
        return encoder.transform(sample.inputs.take(rows), context)

    levels = np.zeros(encoder.width, dtype=np.int64)
    columns = plan_columns(features_of(slice(SUMMARISED_ROWS)), levels, N_BINS, context)
    n_rows = min(len(sample), MOST_ROWS, MOST_CELLS // encoder.width)
    return proposed, encode_rows([(features_of, n_rows)], columns, context)


def _pairs(sample: Problem, context: Context) -> tuple[Array, Array]:
    """Pair the numbers. Of too many pairs keep those that move together, whose difference or ratio is what is new."""
    numbers = shared(summarise_numbers, sample, context)
    has_three_values = np.array([np.count_nonzero(np.diff(values)) > 1 for values in numbers.ordered], bool)
    columns = np.flatnonzero(has_three_values & ~numbers.is_date_part & ~numbers.is_trend)[:MOST_COLUMNS]
    first, second = np.triu_indices(len(columns), 1)
    correlations = rank_correlations(sample.inputs.numbers[:SUMMARISED_ROWS][:, numbers.columns[columns]])
    best = np.argsort(-np.abs(correlations[first, second]), kind="stable")[:MOST_PAIRS]
    return columns[first[best]], columns[second[best]]
