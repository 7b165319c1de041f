"""Taking from the training rows what a model should not remember: rare labels, and notes that quote cells."""

from dataclasses import replace

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.study.budget import Budget
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem, SharedWork
from eout.study.families.linear import LINEAR
from eout.study.features.summary import count_levels, shared
from eout.study.selection.probe import PROBE_FOLDS, probe
from eout.table.inference.labels import UNSEEN
from eout.table.inference.units import NumberRule

LEAST_KEPT_ROWS = 2  # Pairs can matter much: on the Titanic, two people often shared a ticket and a fate.
NEGLIGIBLE_SHARE = 0.01  # Of the rows.
PROBED_ROWS = 20_000
LEAST_ERRORS = 1.5  # Standard errors.
NO_LABEL = "(no common label)"  # A category needs a level.


def without_traces(training: Training, budget: Budget) -> Training:
    """Return the rows as models will see them. Labels with few rows count as unseen, unless they are needed."""
    problem, context = training.problem, budget.context
    counts = [rows[2:] for rows in shared(count_levels, problem, context)]
    # A model of series is their histories, so it must know each one by name.
    least = np.full(len(counts), 0 if training.layout else LEAST_SHOWN_ROWS)
    doubtful = [
        position
        for position, rows in enumerate(counts)
        if rows[(rows >= LEAST_KEPT_ROWS) & (rows < least[position])].sum() > NEGLIGIBLE_SHARE * len(problem)
    ]
    if doubtful:
        pooled = _pooled(problem, counts, least)
        needed = budget.optional("testing the rare labels", lambda c: _needed(problem, pooled, doubtful, c))
        least[needed or []] = LEAST_KEPT_ROWS
    problem, target = _pooled(problem, counts, least), training.target
    columns = tuple(replace(c, notes=(), numbers=_rounded(c.numbers)) for c in problem.schema.columns)
    return replace(
        training,
        problem=replace(problem, schema=replace(problem.schema, columns=columns)),
        target=replace(target, notes=(), numbers=_rounded(target.numbers)),
    )


def _rounded(rule: NumberRule) -> NumberRule:
    """Keep only the power of ten of the median, which is all that reading asks of it."""
    return replace(rule, size=10.0 ** np.floor(np.log10(rule.size)).item()) if rule.size else rule


def _pooled(problem: Problem, counts: list[Array], least: Array) -> Problem:
    """Return the problem in which each category knows only its labels with at least so many rows."""
    kept = [rows >= n for rows, n in zip(counts, least, strict=True)]
    if all(is_kept.all() for is_kept in kept):
        return problem
    codes, changed = problem.inputs.codes.copy(order="F"), {}
    for column, its_codes, is_kept in zip(problem.schema.categories, codes.T, kept, strict=True):
        its_codes[:] = np.append(np.where(is_kept, is_kept.cumsum() - 1, UNSEEN), [-2, -1])[its_codes]
        levels = tuple(column.levels[k] for k in np.flatnonzero(is_kept))
        changed[column.name] = replace(column, levels=levels or (NO_LABEL,))
    schema = replace(problem.schema, columns=tuple(changed.get(c.name, c) for c in problem.schema.columns))
    return replace(problem, schema=schema, inputs=problem.inputs._replace(codes=codes), shared=SharedWork())


def _needed(problem: Problem, pooled: Problem, positions: list[int], context: Context) -> list[int]:
    """Return the categories whose rows of one rare label err alike, under a line that does not know the label."""
    rows = np.sort(np.random.default_rng(problem.seed).permutation(len(problem))[:PROBED_ROWS])
    sample = pooled.take(rows)
    sample = sample.refolded(sample.split, PROBE_FOLDS)
    leaderboard = probe(sample, context, list(LINEAR.candidates(sample, False))[:1])
    assessed, once = np.unique(leaderboard.results.rows, return_index=True)  # Forward folds overlap.
    y, predicted, rows = sample.y[assessed], leaderboard.best.predicted[once], rows[assessed]
    if problem.n_classes:
        commonest = np.argsort(-np.bincount(y), kind="stable")[:6]
        errors = (y[:, None] == commonest) - predicted[:, commonest]
    else:
        errors = (y - predicted)[:, None] / (np.ptp(y) or 1.0)

    def err_alike(position: int) -> bool:
        is_rare = pooled.inputs.codes[rows, position] == UNSEEN
        own = errors[is_rare]
        return (
            is_rare.any()
            and _agreement(problem.inputs.codes[rows, position][is_rare] + 2, own) > LEAST_ERRORS
        )

    return list(filter(err_alike, positions))


def _agreement(labels: Array, errors: Array) -> float:
    """Return the sum of the products of errors over all pairs of rows with one label, in standard errors."""

    def over_pairs(values: Array) -> float:
        return float(np.square(np.bincount(labels, values)).sum() - values @ values) / 2

    columns = (errors - errors.mean(axis=0)).T
    variance = sum(over_pairs(a * b) for a in columns for b in columns)
    return sum(map(over_pairs, columns)) / variance**0.5 if variance > 0 else 0.0
