"""scikit-learn's input validation, with a short cut for arrays and data frames of plain numbers.

`validate_data` takes longer than many of our small fits and one-row predictions.
"""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS
from eout.core.threads import run_blocks, serial_blas
from eout.distributed.chunks import estimated_cells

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
    state = vars(estimator)
    if not fitting and "n_features_in_" not in state:
        check_is_fitted(estimator, "n_features_in_")
    cells, names = _plain_cells(X, sparse)
    known = state.get("feature_names_in_")
    is_known = cells is not None and (
        fitting
        or (
            cells.shape[1] == state["n_features_in_"] and names == (None if known is None else known.tolist())
        )
    )
    if not is_known:
        require_loadable(estimator, X)
        return validate_data(estimator, X, reset=fitting, **_rules(sparse, finite))
    if fitting:
        estimator.n_features_in_ = cells.shape[1]
        state.pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, object)
    if finite:
        require_finite(estimator, cells, allow_nan=finite == "allow-nan")
    return cells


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
    if _library_of(y) == "pandas" and y.ndim == 1 and isinstance(y.dtype, np.dtype):
        y = y.to_numpy()
    is_plain = type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "biuf"
    if not (is_plain and np.isfinite(y).all()):
        y = validate_data(BaseEstimator(), y=y, y_numeric=numeric_y, multi_output=several_targets)
        check_consistent_length(X, y)
        if numeric_y:  # None, and text such as "nan", pass that check and only then turn into NaN.
            assert_all_finite(y := np.asarray(y, dtype=np.float64), input_name="y")
    return X, np.asarray(y, dtype=np.float64) if numeric_y else y


def require_finite(estimator: Any, X: Any, *, allow_nan: bool = False) -> None:
    """Raise scikit-learn's own error if X holds NaN or infinity."""
    cells = X if type(X) is np.ndarray or not issparse(X) else X.data
    if not (type(cells) is np.ndarray and cells.dtype in FLOATS and _looks_finite(cells)):
        assert_all_finite(X, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X")


def require_loadable(estimator: Any, X: Any) -> None:
    """Refuse a Dask array or data frame that is too large for an estimator that loads it into memory."""
    if is_dask(X):
        cell_bytes = 4 if getattr(X, "dtype", None) == np.float32 else 8
        job = f"{type(estimator).__name__} loads all of X into this process, which"
        # The chunks, and the array that they are joined into.
        Context().require_memory(2 * cell_bytes * estimated_cells(X), job, FOR_DASK)


def _looks_finite(cells: Array) -> bool:
    """Return True only if every cell is finite. Cells too large to square also give False."""
    if cells.size < 2**14 or not cells.flags.forc:
        return cells.size < 2**16 and b"\0" not in np.isfinite(cells).tobytes()  # Far quicker than `all`.
    flat = cells.ravel(order="K")

    @np.errstate(all="ignore")
    def check(start: int, stop: int) -> bool:
        return bool(flat[start:stop] @ flat[start:stop] < np.inf)

    with serial_blas():
        return all(run_blocks(check, len(flat), block_rows=BLOCK_CELLS, context=Context()))


def _plain_cells(X: Any, sparse: bool) -> tuple[Any, list[str] | None]:
    """Return X as a matrix of floats and its column names, or None for the matrix if that takes more care."""
    names = None
    if type(X) is not np.ndarray and type(X).__name__ == "DataFrame":
        X, names = frame_cells(X)
    elif type(X) is np.ndarray and X.dtype.kind in "biu":
        X = X.astype(np.float64)
    is_array = type(X) is np.ndarray or (sparse and issparse(X) and X.format == "csr")
    return X if is_array and X.ndim == 2 and 0 not in X.shape and X.dtype in FLOATS else None, names


def frame_cells(frame: Any) -> tuple[Array | None, list[str] | None]:
    library = _library_of(frame)
    names = frame.columns.tolist() if library == "pandas" else frame.columns if library == "polars" else []
    if set(map(type, names)) != {str} or len(set(names)) < len(names):
        return None, None
    kinds = set(frame.dtypes)
    if library == "pandas" and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
        return frame.to_numpy(np.float32 if np.result_type(*kinds) == np.float32 else np.float64), names
    if library == "polars" and all(kind.is_float() or kind.is_integer() for kind in kinds):
        return frame.to_numpy().astype(np.float64, copy=False), names
    return None, None


def _library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _rules(sparse: bool, finite: Finite) -> dict[str, Any]:
    return {"dtype": FLOATS, "accept_sparse": "csr" if sparse else False, "ensure_all_finite": finite}
