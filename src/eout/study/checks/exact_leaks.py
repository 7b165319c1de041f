"""Columns that are the target in another form: a recoding of it, or parts that add up to it."""

from collections.abc import Iterator, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.study.data.problem import Problem
from eout.tasks.metrics import ranks

LEAST_EVIDENCE = 15.0  # Nats. A match of fewer could be luck.
LEAST_RANK_CORRELATION = 0.9999
MOST_PARTS = 12
MOST_SUMMED_COLUMNS = 500
LEAST_AGREEMENT = 0.95


def whole_columns(problem: Problem) -> Iterator[tuple[str, Array, bool]]:
    """Yield each number, date and category: its name, its values with NaN gaps, and whether they have an order."""
    for (name, part), values in zip(problem.schema.numbers, problem.inputs.numbers.T, strict=True):
        if not part:
            yield name, values, True
    for column, codes in zip(problem.schema.categories, problem.inputs.codes.T, strict=True):
        yield column.name, np.where(codes == -1, np.nan, codes), False


def clock_columns(problem: Problem) -> set[str]:
    """Return the dates and the time axis. A target may follow them closely without any leak."""
    return {c.name for c in problem.schema.columns if c.kind == "date" or c.name == problem.trend_column}


def find_recodings(problem: Problem) -> list[str]:
    """Return the columns that match the target one to one, or rise or fall with it without exception."""
    amounts, target, counts = np.unique(problem.y, return_inverse=True, return_counts=True)
    if -counts @ np.log(counts / len(target)) < LEAST_EVIDENCE:
        return []
    target_ranks = ranks(target)
    clocks, found = clock_columns(problem), []
    for name, values, is_ordered in whole_columns(problem):
        known = ~np.isnan(values)
        if name in clocks or known.mean() < 0.5 or np.ptp(target[known]) == 0:
            continue
        distinct, level = np.unique(values[known], return_inverse=True)
        if is_ordered and not problem.n_classes and len(distinct) > 1:
            if len(distinct) > len(level) / 2 and np.ptp(np.diff(distinct)) == 0 < np.ptp(np.diff(amounts)):
                continue  # It counts off the rows, as years do, and the target grows as it goes.
            own = target_ranks if known.all() else ranks(target[known])
            recodes = abs(np.corrcoef(ranks(level), own)[0, 1]) >= LEAST_RANK_CORRELATION
        else:
            recurs = len(distinct) == len(counts) <= len(level) / 3
            recodes = recurs and len(np.unique(level * len(counts) + target[known])) == len(distinct)
        if recodes:
            found.append(name)
    return found


def find_sum(problem: Problem, labels: Sequence[object], tolerance: float) -> dict[str, int]:
    """Return columns that add up to the target, to within this share of its deviation, each with its sign; or nothing.

    Columns join a least-squares fit one at a time, until its rounded coefficients reproduce the target.
    """
    if labels and not all(isinstance(label, int | float) for label in labels):
        return {}
    y = np.array(labels, dtype=np.float64)[problem.y] if labels else problem.y
    numbers = {column.name for column in problem.schema.columns if column.kind == "number"}
    positions = [i for i, source in enumerate(problem.schema.numbers) if source.column in numbers]
    positions = positions[:MOST_SUMMED_COLUMNS]
    if len(positions) < 2 or len(y) < 2 * MOST_PARTS or len(np.unique(y)) < 3:
        return {}
    X = problem.inputs.numbers[:, positions]
    # An empty part is either a zero or unknown, so try the rows without gaps as well.
    whole = ~np.isnan(X[:, np.isnan(X).mean(axis=0) < 0.5]).any(axis=1)
    for rows in (np.ones_like(whole), *([whole] if 2 * MOST_PARTS <= whole.sum() < len(y) else [])):
        if parts := _greedy_sum(np.nan_to_num(X[rows]), y[rows], tolerance):
            return {problem.schema.numbers[positions[i]].column: sign for i, sign in sorted(parts.items())}
    return {}


@np.errstate(all="ignore")
def _greedy_sum(X: Array, y: Array, tolerance: float) -> dict[int, int]:
    centred, residual = X - X.mean(axis=0), y - y.mean()
    sizes = np.linalg.norm(centred, axis=0)
    centred = np.nan_to_num(centred / sizes, posinf=0, neginf=0)
    gram, pull = centred.T @ centred, centred.T @ residual
    left, left_pull = gram.copy(), pull.copy()  # What the chosen columns do not yet explain.
    chosen: list[int] = []
    for _ in range(min(2 * MOST_PARTS, X.shape[1])):
        gains = np.where(left.diagonal() > 1e-9, left_pull**2 / left.diagonal(), 0)
        if not gains[best := int(gains.argmax())] > 0:
            break
        chosen.append(best)
        along = left[best] / left[best, best]
        left_pull, left = left_pull - along * left_pull[best], left - np.outer(along, left[best])
        signs = np.round(np.linalg.solve(gram[np.ix_(chosen, chosen)], pull[chosen]) / sizes[chosen])
        if np.abs(signs).max() == 1 and 2 <= np.count_nonzero(signs) <= MOST_PARTS:
            agrees = np.abs(X[:, chosen] @ signs - y) <= tolerance * y.std()
            if agrees[y != np.median(y)].mean() >= LEAST_AGREEMENT:
                return {column: int(sign) for column, sign in zip(chosen, signs, strict=True) if sign}
    return {}
