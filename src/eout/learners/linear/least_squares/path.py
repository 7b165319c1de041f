"""Ridge regression for a whole path of penalties from one factorisation. NumPy is all that it needs."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.learners.linear.gram import Moments
from eout.learners.linear.least_squares.spectrum import spectrum_of


def ridge_path(
    moments: Moments, penalties: Sequence[float] | Array, context: Context, rows: Rows | None = None
) -> tuple[Array, Array]:
    """Minimise the weighted sum of squared errors plus penalty * w'w, for each penalty and target.

    Return coefficients (penalties x targets x features) and intercepts (penalties x targets). A penalty of
    zero gives the least-norm answer. The `rows`, if given, are read only when the moments are too coarse.
    """
    penalties = np.asarray(penalties, dtype=np.float64)
    with serial_blas():
        return spectrum_of(moments, penalties.min(), context, rows).path(moments, penalties)
