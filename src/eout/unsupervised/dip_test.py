"""Whether rows thin out between two clusters. Cutting one cloud in two leaves no such dip."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from eout.core.arrays import Array

CLEAR = 3.0  # Standard errors, for a dip between every two of k clusters.
FAINT = 1.8
VERY_CLEAR = 4.5  # More, where any one of many possible dips would count.
BINS = 12  # Between the two centres.
MARGIN = 3  # Bins beyond each centre.
WINDOW = 4
DEEPEST_FLOOR = 0.7  # A dip holds at most this share of the rows that its lower side holds.
LEAST_ROWS = 3
COLUMN_BINS = (8, 16, 32, 64, 128)
SPIKE = 0.1  # A value that this share of a column holds, such as 0, has no spread to measure.
GAP_PER_ERROR = 4.0  # Where rows are too few to count, so many deviations between centres make one error.


class Grain(NamedTuple):
    """The step between neighbouring values of each feature, and the column that it comes from."""

    steps: Array
    columns: Array

    @classmethod
    def smooth(cls, width: int) -> "Grain":
        return cls(np.zeros(width), np.zeros(width, np.int64))

    def widest(self, directions: Array) -> Array:
        """Return the longest jump that a single column can make along each direction."""
        order = np.argsort(self.columns, kind="stable")
        firsts = np.flatnonzero(np.diff(self.columns[order], prepend=-1))
        return np.add.reduceat((np.abs(directions) * self.steps)[..., order], firsts, axis=-1).max(axis=-1)


def usual_step(values: Array) -> float:
    jumps = np.diff(np.unique(values))
    return float(np.median(jumps)) if len(jumps) else 0.0


def spread_within_modes(values: Array) -> float | None:
    """Return a column's deviation between its dips, or None if it has none."""
    values = np.sort(values[np.abs(values) < 1e150])
    values = values[len(values) // 100 : len(values) - len(values) // 100]
    run = int(SPIKE * len(values))
    if run < 2 or (values[run:] == values[:-run]).any():
        return None
    span, step, cuts = values[-1] - values[0], usual_step(values), [np.empty(0)]
    for n_bins in (n_bins for n_bins in COLUMN_BINS if span / n_bins > 3 * step):
        edges = np.linspace(values[0], values[-1], n_bins + 1)
        counts = np.diff(values.searchsorted(edges))
        sides = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        is_dip = (_clearness(counts, sides) >= VERY_CLEAR) & (4 * counts < sides)
        cuts.append(edges[:-1][is_dip] + span / n_bins / 2)
    modes = np.split(values, values.searchsorted(np.sort(np.concatenate(cuts))))
    squares = sum(len(mode) * mode.var() for mode in modes if len(mode))
    return float(np.sqrt(squares / len(values))) if len(modes) > 1 and squares else None


@np.errstate(divide="ignore", invalid="ignore")
def dip_depths(X: Array, labels: Array, centers: Array, grain: Grain, rng: np.random.Generator) -> Array:
    """Return, for each pair of clusters, how clear the dip between them is, in standard errors."""
    k = len(centers)
    sizes = np.bincount(labels, minlength=k)
    places = np.nan_to_num(_places(X, labels, centers, sizes, grain, rng), nan=0.5, posinf=0.5, neginf=0.5)
    pairs = labels[:, None] * k + np.arange(k)
    depths = np.maximum(_counted_depths(places, pairs, k), _measured_depths(places, pairs, sizes))
    depths[np.minimum.outer(sizes, sizes) < LEAST_ROWS] = 0
    np.fill_diagonal(depths, np.inf)
    return depths


def _places(
    X: Array, labels: Array, centers: Array, sizes: Array, grain: Grain, rng: np.random.Generator
) -> Array:
    """Return where each row lies on the line from its own centre, at 0, to each other centre, at 1."""
    directions = centers - centers[:, None]
    lengths = np.square(directions).sum(axis=2)
    offsets = X - centers.astype(X.dtype)[labels]
    along = (offsets @ centers.T.astype(X.dtype)).astype(np.float64)
    along -= along[np.arange(len(X)), labels][:, None]
    # A row pulls its centre toward itself, which in many dimensions fakes a dip. So it is left out.
    leverage, own = 1 / (sizes[labels, None] - 1), np.vecdot(offsets, offsets)[:, None]
    places = (
        (1 + leverage)
        * (along + leverage * own)
        / (lengths[labels] + leverage * (2 * along + leverage * own))
    )
    # The space between two values of one column, such as yes and no, is not a dip: fill it in.
    jumps = np.array([grain.widest(row) for row in directions]) / lengths
    return places + jumps[labels] * rng.uniform(-0.5, 0.5, (len(X), 1))


def _counted_depths(places: Array, pairs: Array, k: int) -> Array:
    """Compare the rows in a stretch near the middle with those in the fullest stretch on each side."""
    n_bins = BINS + 2 * MARGIN
    bins = (np.clip(places * BINS + MARGIN, -1, n_bins) + 1).astype(np.int64)
    counts = np.bincount((pairs * (n_bins + 2) + bins).ravel(), minlength=k * k * (n_bins + 2))
    counts = counts.reshape(k, k, -1)[:, :, 1:-1]
    counts = counts + counts.transpose(1, 0, 2)[:, :, ::-1]
    windows = np.lib.stride_tricks.sliding_window_view(counts, WINDOW, axis=2).sum(axis=3)
    depths = np.zeros((k, k))
    for first in range(WINDOW + 1, windows.shape[2] - WINDOW - 1):
        floor = windows[:, :, first]
        side = np.minimum(
            windows[:, :, : first - WINDOW + 1].max(axis=2), windows[:, :, first + WINDOW :].max(axis=2)
        )
        depths = np.maximum(depths, _clearness(floor, side))
    return depths


@np.errstate(divide="ignore", invalid="ignore")
def _clearness(floor: Array, side: Array) -> Array:
    """Return the root of the likelihood-ratio statistic of two Poisson counts, or 0 if the floor is high."""
    mean = (floor + side) / 2
    ratio = 2 * (xlogy(floor, floor / mean) + xlogy(side, side / mean))
    return np.where(floor < DEEPEST_FLOOR * side, np.sqrt(np.abs(ratio)), 0)


def _measured_depths(places: Array, pairs: Array, sizes: Array) -> Array:
    """Compare the distance between the centres with the spread of the wider cluster along that line."""
    k = len(sizes)
    spreads = np.bincount(pairs.ravel(), np.square(places).ravel(), k * k).reshape(k, k) / sizes[:, None]
    depths = 1 / (GAP_PER_ERROR * np.sqrt(np.fmax(np.fmax(spreads, spreads.T), 1e-12)))
    return np.minimum(depths, np.sqrt(np.add.outer(sizes, sizes)) * 1.25)
