"""scikit-learn's input validation, and the checks that it leaves out but kernels need."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS
from eout.core.sparse import well_formed
from eout.core.threads import run_blocks, serial_blas
from eout.distributed.chunks import estimated_cells
from eout.estimators.checks import WrongTypeError, context_for

FLOATS = (np.float64, np.float32)
FOR_DASK = (
    "LinearRegression, Ridge, LogisticRegression, KMeans, HistGradientBoostingClassifier and "
    "HistGradientBoostingRegressor leave a Dask array on its workers. Use one of them, or a sample of the rows."
)

# With False the caller saves a pass over X: it must notice a non-finite result and call `require_finite`.
Finite = bool | Literal["allow-nan"]


def check_features(
    estimator: Any, X: Any, *, fitting: bool = False, sparse: bool = False, finite: Finite = True
) -> Any:
    """Return X as float64 or float32, in either memory order, or as a CSR matrix if `sparse` allows.

    When `fitting`, record its width and column names on the estimator; otherwise compare them.
    """
    if not fitting:
        check_is_fitted(estimator, "n_features_in_")
    require_loadable(estimator, X)
    rules = {"dtype": FLOATS, "accept_sparse": "csr" if sparse else False, "ensure_all_finite": False}
    X = validate_data(estimator, well_formed(X), reset=fitting, **rules)
    if finite:
        require_finite(estimator, X, allow_nan=finite == "allow-nan")
    return X


def check_training_rows(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    numeric_y: bool = False,
    several_targets: bool = False,
    sparse: bool = False,
    finite: Finite = True,
) -> tuple[Any, Array]:
    """Return X as `check_features` does, and y: float64 if `numeric_y`, flat unless `several_targets`."""
    if y is None:
        validate_data(estimator, X, y, skip_check_array=True)  # It words the refusal.
    X = check_features(estimator, X, fitting=True, sparse=sparse, finite=finite)
    if issparse(y):
        raise WrongTypeError("y must be dense, not a sparse matrix.")
    y = validate_data(BaseEstimator(), y=y, y_numeric=numeric_y, multi_output=several_targets)
    check_consistent_length(X, y)
    if numeric_y:  # None, and text such as "nan", pass that check and only then turn into NaN.
        assert_all_finite(y := np.asarray(y, dtype=np.float64), input_name="y")
    return X, y


def require_finite(estimator: Any, X: Any, *, allow_nan: bool = False) -> None:
    """Raise scikit-learn's own error if X holds NaN or infinity."""
    if not _looks_finite(X.data if issparse(X) else X, getattr(estimator, "n_jobs", None)):
        assert_all_finite(X, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X")


def require_loadable(estimator: Any, X: Any) -> None:
    """Refuse a Dask array or data frame that is too large for an estimator that loads it into memory."""
    if is_dask(X):
        cell_bytes = 4 if getattr(X, "dtype", None) == np.float32 else 8
        job = f"{type(estimator).__name__} loads all of X into this process, which"
        # The chunks, and the array that they are joined into.
        Context().require_memory(2 * cell_bytes * estimated_cells(X), job, FOR_DASK)


def _looks_finite(cells: Any, n_jobs: int | None) -> bool:
    """Return True only if a large array is all finite, which BLAS tells in a fraction of NumPy's time."""
    if (
        not (type(cells) is np.ndarray and cells.dtype in FLOATS and cells.flags.forc)
        or cells.size < BLOCK_CELLS
    ):
        return False
    flat = cells.ravel(order="K")

    @np.errstate(all="ignore")
    def check(start: int, stop: int) -> bool:
        return bool(flat[start:stop] @ flat[start:stop] < np.inf)

    with serial_blas():
        return all(run_blocks(check, len(flat), block_rows=BLOCK_CELLS, context=context_for(n_jobs)))
