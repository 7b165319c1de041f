"""Rows as points, before the columns are typed, and the small cells of space in which to compare them."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.table.cells import Numbers, evenly_spaced
from eout.table.inference.numbers import learn_numbers
from eout.table.inference.numerals import read_numeral
from eout.table.table import Table

MOST_DIMENSIONS = 32
LEAF_ROWS = 1024
SCREENED_LEAVES = 4
SCREENED_ROWS = 2**16
SAMPLE_ROWS = 2000
FEW_LABELS = 20


def numbers_in(table: Table, name: str) -> Array | None:
    """Return a column's numbers, with NaN for anything else, or None if it holds labels."""
    if isinstance(cells := table.column(name), Numbers):
        return cells.values.astype(np.float64, copy=False)
    some = [cells.distinct[index] for index in evenly_spaced(len(cells.distinct), FEW_LABELS)]
    if len(cells.distinct) <= FEW_LABELS or 2 * sum(read_numeral(cell) is not None for cell in some) < len(
        some
    ):
        return None
    return learn_numbers(table, name)[1].values


def standardised(values: Array) -> tuple[Array, float]:
    """Return the values in units of a spread that outliers do not sway, and that unit. NaN goes below the rest."""
    known = values[np.isfinite(values)]
    some = np.sort(known[evenly_spaced(len(known), SAMPLE_ROWS)]) if len(known) else np.zeros(1)
    low, middle, high = some[[len(some) // 100, len(some) // 2, -1 - len(some) // 100]]
    with np.errstate(over="ignore", invalid="ignore"):
        unit = float(some.clip(low, high).std() or some.std() or 1.0)
        scaled = (np.where(np.isfinite(values), values, low - unit) - middle) / unit
    return np.nan_to_num(scaled, copy=False).clip(-1e9, 1e9), unit


def as_points(table: Table, names: Sequence[str]) -> Array:
    """Return a point for each row. Each label has a random place, and the columns of a wide table share axes."""
    points, n_axes = np.zeros((MOST_DIMENSIONS, table.n_rows), np.float32), 0
    weights = np.random.default_rng(0).uniform(0.8, 1.2, 4 * len(names)) * np.resize(
        [1, -1, -1], 4 * len(names)
    )
    for name in names:
        if (values := numbers_in(table, name)) is None:
            places = scramble(table.column(name).coded().codes).view(np.int16).reshape(-1, 4)
            axes = list(places.T / np.float32(2**15))
        else:
            axes = [5 * np.arcsinh(standardised(values)[0] / 5)]  # Outliers would swamp float32's precision.
        for axis in axes:
            points[n_axes % MOST_DIMENSIONS] += weights[n_axes] * axis
            n_axes += 1
    return np.ascontiguousarray(points[:n_axes].T)


def leaves(points: Array, rows: Array, rng: np.random.Generator) -> list[Array]:
    """Halve the rows along random directions until each part is small. Close rows mostly stay together."""
    if len(rows) <= LEAF_ROWS:
        return [np.sort(rows)]
    direction = rng.standard_normal(points.shape[1], points.dtype)
    halves = np.split(rows[np.argpartition(points[rows] @ direction, len(rows) // 2)], [len(rows) // 2])
    return [leaf for half in halves for leaf in leaves(points, half, rng)]


def some_leaves(points: Array, rows: Array, rng: np.random.Generator) -> list[Array]:
    every = leaves(points, rows, rng)
    return [every[index] for index in evenly_spaced(len(every), SCREENED_LEAVES)]


def squared_distances(points: Array) -> Array:
    """Return those between all the points, but infinity from each to itself."""
    points = points - points[len(points) // 2]
    squares, norms = (-2 * points) @ points.T, (points**2).sum(axis=1)
    squares += norms
    squares += norms[:, None]
    np.fill_diagonal(squares, np.inf)
    return squares


def outskirts(table: Table, names: Sequence[str]) -> Table:
    """Return a long table's rows at both ends of one direction. Unlike a random sample, these keep their neighbours."""
    position = np.zeros(table.n_rows)
    for name in [name for name in names if isinstance(table.columns[name], Numbers)][:4]:
        position += standardised(np.asarray(numbers_in(table, name)))[0]
    half = SCREENED_ROWS // 2
    order = np.argpartition(position, [half, table.n_rows - half])
    return table.take(np.union1d(order[:half], order[-half:]))
