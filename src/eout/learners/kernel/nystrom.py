"""Features whose inner products approximate a kernel (Williams and Seeger, 2001)."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks, serial_blas
from eout.learners.kernel.cholesky import BlockCholesky
from eout.learners.kernel.functions import Centres, Kernel, Points
from eout.learners.kernel.predictor import KernelPredictor

JITTER = 1e-8  # Lets landmarks repeat, and stays far below any useful ridge penalty.
BLOCK_ROWS = 256


class NystromMap:
    """Maps x to `inv(L) @ kernel(landmarks, x)`, where `L @ L.T` is the landmarks' own kernel matrix.

    There is one feature per landmark, and the squared length of a weight vector is the squared norm of
    its function, so ridge regression on the features is kernel ridge regression on the landmarks' span.
    Do not rescale them. The first m features are the map of the first m landmarks.
    """

    def __init__(self, landmarks: Any, kernel: Kernel, context: Context) -> None:
        points = Points.of(landmarks, kernel)
        self.centres = Centres(points)
        jitter = JITTER * points.diagonal()
        jitter[jitter == 0] = 1.0  # Such a landmark's feature is 0 for every row.

        def strip(start: int, stop: int) -> Array:
            values = self.centres.tile(points[start:stop], 0, stop)
            values[:, start:] += np.diag(jitter[start:stop])
            return values

        try:
            with serial_blas():
                self.factor = BlockCholesky(strip, len(points), context)
        except np.linalg.LinAlgError:
            raise InputError("A low-rank fit needs a positive semi-definite kernel.") from None

    def features(self, X: Any, context: Context, dtype: DTypeLike = np.float64) -> Array:
        """Return one row of features per row of X. They are computed in float64, whatever `dtype` stores."""
        points = self.centres.points
        features = np.empty((X.shape[0], len(points)), dtype)

        def run(start: int, stop: int) -> None:
            features[start:stop] = self.factor.forward(self.centres.tile(points.alike(X[start:stop])))

        with serial_blas():
            run_blocks(run, len(features), block_rows=BLOCK_ROWS, context=context)
        return features

    def predictor(self, coef: Array, intercept: Array) -> KernelPredictor:
        """Return the predictor whose scores are `features(X) @ coef.T + intercept`."""
        points = self.centres.points
        with serial_blas():
            dual = self.factor.backward(np.array(coef, dtype=np.float64))
        intercept = np.asarray(intercept, dtype=np.float64)
        return KernelPredictor.ungrouped(points.kernel, points.X, np.ascontiguousarray(dual.T), intercept)
