"""A fitted kernel expansion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import row_range
from eout.core.stored import require, stored_array
from eout.core.threads import run_blocks, serial_blas
from eout.learners.kernel.functions import NAMES, Centres, Kernel, Points

ROUNDING = 2.0**-24  # Of float32.
MANY_PRODUCTS = 2**23


@dataclass(frozen=True)
class KernelPredictor:
    """Scores are sums of `coef * kernel(x, centre)`, plus `intercept`.

    The centres come in groups, and group g adds only to the scores `outputs[g]`. With many classes, a
    support vector thereby costs work only in the contests of its own class.
    """

    kind: ClassVar[str] = "kernel"
    kernel: Kernel
    centres: Any  # centres x features. A model file takes them dense; in memory they may be CSR.
    coef: Array  # centres x width
    intercept: Array  # outputs
    starts: Array  # groups + 1: where each group of centres begins
    outputs: Array  # groups x width

    @classmethod
    def ungrouped(cls, kernel: Kernel, centres: Any, coef: Array, intercept: Array) -> Self:
        """Return the expansion in which every centre adds to every score."""
        starts, outputs = np.array([0, len(coef)]), np.arange(len(intercept))[None]
        return cls(kernel, centres, coef, intercept, starts, outputs)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @cached_property
    def _prepared(self) -> Centres:
        return Centres(Points.of(self.centres, self.kernel))

    @cached_property
    def _rounded(self) -> Centres:
        return Centres(self._prepared.points.rounded())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def scores(self, X: Any, context: Context) -> Array:
        centres, starts = self._prepared, self.starts.tolist()
        scores = np.empty((X.shape[0], self.n_outputs))
        scores[:] = self.intercept

        def run(start: int, stop: int) -> None:
            rows = centres.points.alike(row_range(X, start, stop))
            for group, outputs in enumerate(self.outputs):
                scores[start:stop, outputs] += centres.combine(rows, self.coef, *starts[group : group + 2])

        with serial_blas():
            run_blocks(run, len(scores), block_rows=centres.block_rows(len(scores)), context=context)
        return scores

    def signed_scores(self, X: Any, context: Context) -> Array:
        """Return numbers with the signs of `scores`. A lone score is taken in float32 where that settles its sign."""
        is_large = X.shape[0] >= 64 and X.shape[0] * (self.centres.size + 32 * len(self.coef)) > MANY_PRODUCTS
        if not (is_large and self.n_outputs == 1 and self._rounded.terms.dtype == np.float32):
            return self.scores(X, context)
        centres, scores = self._rounded, np.empty((X.shape[0], 1))
        coef = np.column_stack([self.coef, np.abs(self.coef)])
        underflow, longest = 1e-17 * coef[:, 1].sum() + 1e-30, centres.points.longest

        def run(start: int, stop: int) -> None:
            exact = centres.points.alike(row_range(X, start, stop))
            if (rows := exact.rounded()) is exact:
                scores[start:stop] = np.nan
                return
            with np.errstate(all="ignore"):
                sums, sizes = centres.combine(rows, coef).T
                # The most that rounding can do to an exponent, to its exponential, and to a tile's sum.
                drift = ROUNDING * (X.shape[1] + 8) * 2 * self.kernel.gamma * (rows.lengths + longest)
                share = np.expm1(drift + ROUNDING * (centres.tile_width(len(rows)) + 16))
                sums += self.intercept
                scores[start:stop, 0] = np.where(np.abs(sums) > 1.1 * share * sizes + underflow, sums, np.nan)

        with serial_blas():
            run_blocks(run, len(scores), block_rows=centres.block_rows(len(scores)), context=context)
        if len(doubtful := np.flatnonzero(np.isnan(scores))):
            scores[doubtful] = self.scores(X[doubtful], context)
        return scores

    def size(self) -> dict[str, int]:
        return {"centre": self.centres.shape[0]}

    def to_arrays(self) -> dict[str, Array]:
        kernel = self.kernel
        return {
            "function": np.array([NAMES.index(kernel.name)], dtype=np.int64),
            "parameters": np.array([kernel.gamma, kernel.degree, kernel.coef0], dtype=np.float64),
            "centres": np.asarray(self.centres, dtype=np.float64),
            "coef": self.coef,
            "intercept": self.intercept,
            "starts": self.starts,
            "outputs": self.outputs,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        function = stored_array(arrays, "function", np.int64, (1,), within=(0, len(NAMES) - 1))
        gamma, degree, coef0 = stored_array(arrays, "parameters", np.float64, (3,)).tolist()
        require(gamma >= 0 and degree >= 0, "a kernel parameter is negative")
        centres = stored_array(arrays, "centres", np.float64, (None, n_features))
        coef = stored_array(arrays, "coef", np.float64, (len(centres), None))
        intercept = stored_array(arrays, "intercept", np.float64, (None,))
        shape, last = (None, coef.shape[1]), len(intercept) - 1
        outputs = stored_array(arrays, "outputs", np.int64, shape, within=(0, last))
        starts = stored_array(arrays, "starts", np.int64, (len(outputs) + 1,), within=(0, len(centres)))
        require((np.diff(starts) >= 0).all(), "the groups of centres are out of order")
        kernel = Kernel(NAMES[function[0]], gamma, degree, coef0)
        return cls(kernel, centres, coef, intercept, starts, outputs)
