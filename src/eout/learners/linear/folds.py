"""The moments of every fold of a cross-validation, from one pass over the rows where the folds allow."""

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows, row_range
from eout.learners.linear.gram import Moments, moments_of, require_squarable

Split = tuple[Array, Array]  # The positions of the rows to fit and of those to score.


def fold_moments(
    rows: Rows, splits: Sequence[Split], fit_intercept: bool, context: Context
) -> tuple[Moments, list[tuple[Moments, Moments]]]:
    """Return the moments to fit on all rows and, for each split, those to fit and those to score."""
    size = 32 * len(splits) * rows.n_features**2
    context.require_memory(size, f"Keeping the products of {len(splits):,} folds", "Use fewer folds.")
    scored = [moments_of(_view(rows, test), context) for _, test in splits]
    with np.errstate(all="ignore"):
        if _is_partition(splits, len(rows)):
            # Adding the others is safe, where subtracting a fold from the whole could cancel.
            before = list(itertools.accumulate(scored))
            after = list(itertools.accumulate(scored[::-1]))[::-1]
            fitted = [
                functools.reduce(operator.add, before[:i][-1:] + after[i + 1 :][:1])
                for i in range(len(splits))
            ]
            whole = before[-1]
        else:
            fitted = [moments_of(_view(rows, train), context) for train, _ in splits]
            whole = moments_of(rows, context)
    if not fit_intercept:
        whole, fitted = whole.about_zero(), [moments.about_zero() for moments in fitted]
    require_squarable(whole.scatter.diagonal())
    return whole, list(zip(fitted, scored, strict=True))


def _view(rows: Rows, positions: Array) -> Rows:
    """Return the rows at `positions`. Consecutive ones are then read in place."""
    start, stop = positions[0], positions[-1] + 1
    if rows.index is not None or stop - start != len(positions) or (np.diff(positions) != 1).any():
        return rows.take(positions)
    weights = None if rows.weights is None else rows.weights[start:stop]
    return Rows(row_range(rows.X, start, stop), rows.y[start:stop], weights, None, rows.prepare)


def _is_partition(splits: Sequence[Split], n_rows: int) -> bool:
    """Tell whether each row is scored in one split and fitted in all the others."""

    def covers(parts: Sequence[Array]) -> bool:
        seen = np.zeros(n_rows, bool)
        for part in parts:
            seen[part] = True
        return sum(map(len, parts)) == n_rows and bool(seen.all())

    return covers([test for _, test in splits]) and all(covers(split) for split in splits)
