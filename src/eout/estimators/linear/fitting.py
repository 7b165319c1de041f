"""What every linear fit needs: splits for cross-validation, and a clear word on a bad cell."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, KFold

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.distributed.chunked_rows import ChunkedRows
from eout.estimators.inputs import require_finite
from eout.learners.linear.folds import Split


@contextmanager
def naming_bad_cells(estimator: Any, rows: Rows) -> Iterator[None]:
    """Solvers notice NaN and infinity by their results, which saves a pass. This gives the usual message."""
    # Solvers may never read rows of weight zero. Those of a chunk are checked on its worker.
    if not rows.is_chunked and rows.weights is not None and not rows.weights.all():
        require_finite(estimator, rows.X)
    try:
        yield
    except InputError:
        if isinstance(rows, ChunkedRows):
            rows.require_finite(Context())
        else:
            require_finite(estimator, rows.X)
        raise


def split_rows(cv: BaseCrossValidator, rows: Rows, y: Array, params: dict[str, Any]) -> list[Split]:
    """Return the positions of the rows to fit and to score in each split. `params` go to the splitter."""
    everyone: Array = np.arange(len(rows), dtype=np.int32 if len(rows) < 2**31 else np.intp)
    if type(cv) is KFold and not cv.shuffle and cv.n_splits <= len(rows):  # The same, in half the memory.
        parts = np.array_split(everyone, cv.n_splits)
        splits = [(np.concatenate(parts[:i] + parts[i + 1 :]), part) for i, part in enumerate(parts)]
    else:
        splits = [(everyone[train], everyone[test]) for train, test in cv.split(rows.X, y, **params)]
    counts = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    if not (splits and all(counts[train].any() and counts[test].any() for train, test in splits)):
        raise InputError("Every split of cv needs rows of nonzero weight to fit and to score.")
    return splits
