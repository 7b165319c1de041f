"""Local regression of one target, with robust passes and a span chosen by leave-one-out."""

import math

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.hashing import scramble
from eout.core.threads import run_blocks
from eout.learners.neighbors.models.local import Shape, fit_locally
from eout.learners.neighbors.models.local_kernels import fit_windows
from eout.learners.neighbors.models.predictor import LocalPredictor
from eout.learners.neighbors.models.votes import make_targets
from eout.learners.neighbors.search.index import Index, batches

HELD_OUT_ROWS = 2000  # Spans are compared on at most this many rows.
LARGEST_SEARCH = 2048  # In several columns, the most neighbours tried, unless the terms need more.
SPAN_RATIO = 1.25


class Smoother:
    """Training rows, and local fits to them."""

    def __init__(self, X: Array, y: Array, shape: Shape) -> None:
        self.shape, self.n_terms = shape, shape.count_terms(X.shape[1])
        # In one sorted column a neighbourhood is a slice, and needs no search.
        self.order = np.argsort(X[:, 0], kind="stable") if X.shape[1] == 1 else np.arange(len(X))
        self.index = Index(as_input(X[self.order]))
        self.level = float(np.median(y))  # Taken out, so that a large offset costs no digits.
        self.y = as_input(y[self.order] - self.level)
        self.targets = make_targets(self.y)

    def predict(self, queries: Array, k: int, context: Context) -> Array:
        return self._fit_at(queries, k, context) + self.level

    def reweigh(self, k: int, passes: int, context: Context) -> Array:
        """Give less weight to rows with large residuals (Cleveland, 1979), and return the weights."""
        weights = np.ones(len(self.y))
        self.targets = make_targets(self.y)
        for _ in range(passes):
            misses = np.abs(self.y - self._fit_at(self.index.X, k, context))
            # When most rows are fitted exactly, the median is rounding noise and no yardstick.
            cutoff = max(6 * np.median(misses), 1e-7 * misses.mean(), 1e-12 * np.abs(self.y).mean(), 1e-300)
            weights = (1 - np.minimum(misses / cutoff, 1) ** 2) ** 2
            self.targets = make_targets(self.y, weights=weights)
        return weights[np.argsort(self.order)]

    def compare_spans(self, robust: bool, context: Context) -> tuple[Array, Array]:
        """Return some ks and their mean leave-one-out errors: absolute if `robust`, otherwise squared."""
        n_rows, n_columns = self.index.X.shape
        most = n_rows - 1 if n_columns == 1 else min(n_rows - 1, max(LARGEST_SEARCH, 16 * self.n_terms))
        least = min(2 * self.n_terms + 1, most)
        steps = 1 + math.ceil(math.log(most / least, SPAN_RATIO))
        ks = np.unique(np.geomspace(least, most, steps).round().astype(np.int64))
        held = np.sort(np.argsort(scramble(np.arange(n_rows)))[:HELD_OUT_ROWS])

        def measure() -> Array:
            misses = np.abs(self._leave_out(held, ks, context) - self.y[held])
            return (misses if robust else misses**2).mean(axis=1)

        if robust:  # Otherwise the widest span would win, by diluting the outliers.
            self.reweigh(best_span(ks, measure()), 2, context)
        return ks, measure()

    def _fit_at(self, queries: Array, k: int, context: Context) -> Array:
        if queries.shape[1] > 1:
            return LocalPredictor(self.index, self.targets, k, self.shape).scores(queries, context)[:, 0]
        values, inverse = np.unique(queries[:, 0], return_inverse=True)
        return self._fit_windows(values, np.searchsorted(self.index.X[:, 0], values), False, k, context)[
            inverse
        ]

    def _leave_out(self, held: Array, ks: Array, context: Context) -> Array:
        X = self.index.X
        if X.shape[1] == 1:
            return np.array([self._fit_windows(X[held, 0], held, True, k, context) for k in ks.tolist()])
        fitted = np.empty((len(ks), len(held), 1))
        for batch in batches(len(held), ks[-1]):
            near = self.index.search_others(held[batch], ks[-1], context)
            fitted[:, batch] = fit_locally(X, self.targets, X[held[batch]], near, ks, self.shape, context)
        return fitted[..., 0]

    def _fit_windows(self, queries: Array, places: Array, leave_out: bool, k: int, context: Context) -> Array:
        data = as_input(self.index.X[:, 0]), as_input(self.y), as_input(self.targets.weights)
        shape, fitted = (self.shape.degree, self.shape.gaussian), np.empty(len(queries))

        def fit_block(start: int, stop: int) -> None:
            block = as_input(queries[start:stop]), as_input(places[start:stop], np.int64)
            scratch = np.empty(8), np.empty((3, 3)), np.empty(3)
            fit_windows(data, *block, leave_out, k, shape, scratch, fitted[start:stop])

        run_blocks(fit_block, len(queries), block_rows=2**20 // (k + 256) + 1, context=context)
        return fitted


def best_span(ks: Array, errors: Array) -> int:
    """Return the most neighbours among those with the least error."""
    return int(ks[::-1][np.argmin(errors[::-1])])
