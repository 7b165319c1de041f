"""A model small enough to print, fitted to the scores of a large one.

Tables grow a point at a time, wherever that gains most for each number printed, and all are refitted together.
The large model's scores are free of most of the targets' noise, so this greedy search has little to overfit.
"""

import dataclasses
import math

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.additive.refine import RefinedFeature
from eout.learners.additive.tables import Features, PageLimits, Tables

MOST_ROWS = 12_000  # Without noise, more would add little.
MIXED_ROWS, MIXED_CELLS, MIXED_WEIGHT = 3000, 0.1, 0.1
RANKING_ROWS = 1000
MOST_FEATURES = 100  # That a table is tried for.
PAIRS_TRIED = 3  # For each that may be kept.
LEAST_NOISE = 1e-4
# A cell must gain this share of what fitting noise would, plus this share of the whole loss.
NOISE_PRICE, LOSS_PRICE = 0.05, 1e-5
BATCH_SHARE = 0.35  # Changes that gain this share of the best one are made along with it.
FULL_SHARE = 0.97  # The last few cells would each take a round of their own.
LAST_STEPS = 2


def simplify(
    teacher: AdditivePredictor,
    X: Array,
    loss: AdditiveLoss,
    is_category: Array,
    directions: Array,
    limits: PageLimits,
    seed: int,
    context: Context,
) -> AdditivePredictor:
    """Return small tables that score like `teacher`, which was fitted to `X` and `loss`."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(loss.weights))
    n_rows, loss = len(rows), loss.take(rows[:MOST_ROWS])
    if loss.name == "absolute_error":  # The teacher's scores are medians already.
        loss = dataclasses.replace(loss, name="squared_error")
    X, weights = _with_mixed_rows(X[rows[:MOST_ROWS]].astype(np.float64), loss.weights, rng)
    scores = loss.from_units(teacher.scores(X, context).T)
    noise = max(loss.dispersion(scores[:, : len(loss.weights)]), LEAST_NOISE)
    least_gain = noise * weights.sum() * (NOISE_PRICE / n_rows + LOSS_PRICE)

    ranked = _by_spread(teacher, X[:RANKING_ROWS])
    features = list(dict.fromkeys(feature for own in ranked for feature in own))[:MOST_FEATURES]
    pairs = [own for own in ranked if len(own) == 2 and set(own) <= set(features)]
    sources = {j: RefinedFeature(j, X[:, j].copy(), is_category[j]) for j in features}
    tables = Tables(
        sources, directions, AdditiveLoss(loss.name, loss.expected(scores), weights, loss.unit), limits
    )
    _grow(tables, [*((j,) for j in features), *pairs[: PAIRS_TRIED * limits.most_pairs]], least_gain, context)
    for _ in range(LAST_STEPS):
        tables.refit()
    return tables.predictor(noise)


def _grow(tables: Tables, terms: list[Features], least_gain: float, context: Context) -> None:
    values, bar = dict.fromkeys(terms, math.inf), math.inf
    while max(values.values(), default=0.0) > least_gain:
        context.check()
        step = tables.loss.newton_step(tables.scores)
        # Values mostly fall as the model grows, so those that were well short are not measured again.
        proposals = {own: tables.propose(own, *step) for own in terms if values[own] >= bar / 2}
        values |= {own: proposal.value for own, proposal in proposals.items()}
        bar = max(min(bar, max(values.values()) * BATCH_SHARE), least_gain)
        touched: set[int] = set()
        for own in sorted(proposals, key=lambda own: -values[own]):
            # Two changes to one feature would often do the same work.
            if values[own] >= bar and touched.isdisjoint(own) and tables.has_room(own, proposals[own].axes):
                tables.put(own, proposals[own].axes)
                touched.update(own)
        if touched:
            tables.refit()
        if tables.n_cells >= FULL_SHARE * tables.limits.most_cells:
            return


def _with_mixed_rows(X: Array, weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Follow few rows with copies that take some cells from other rows, to ask the teacher about the gaps."""
    n_copies = MIXED_ROWS // len(X)
    if not n_copies:
        return X, weights
    copies = np.tile(X, (n_copies, 1))
    mixed = np.where(rng.random(copies.shape) < MIXED_CELLS, rng.permuted(copies, axis=0), copies)
    mixed_weights = np.tile(weights, n_copies) * MIXED_WEIGHT / n_copies
    return np.vstack([X, mixed]), np.append(weights * (1 - MIXED_WEIGHT), mixed_weights)


def _by_spread(teacher: AdditivePredictor, X: Array) -> list[Features]:
    """Return the features of the teacher's terms, from the term that moves its scores most."""
    spreads = {
        tuple(axis.feature for axis in term.axes): entries.var(axis=0).sum()
        for term, entries in zip(teacher.terms, teacher.entries(X), strict=True)
    }
    return sorted(spreads, key=lambda own: -spreads[own])
