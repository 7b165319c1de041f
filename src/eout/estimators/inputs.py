"""scikit-learn's input validation, with a short cut for arrays that are already in order.

`validate_data` takes longer than many of our small fits and one-row predictions.
"""

from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array
from eout.core.chunks import estimated_cells, is_dask
from eout.core.context import Context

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
    if not _is_plain(estimator, X, sparse) or not (fitting or X.shape[1] == state["n_features_in_"]):
        require_loadable(estimator, X)
        return validate_data(estimator, X, reset=fitting, **_rules(sparse, finite))
    if fitting:
        estimator.n_features_in_ = X.shape[1]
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
    plain_y = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if plain_y and _is_plain(estimator, X, sparse) and len(y) == X.shape[0] and np.isfinite(y).all():
        X = check_features(estimator, X, fitting=True, sparse=sparse, finite=finite)
    else:
        require_loadable(estimator, X)
        rules = _rules(sparse, finite)
        X, y = validate_data(estimator, X, y, y_numeric=numeric_y, multi_output=several_targets, **rules)
        if numeric_y:  # None, and text such as "nan", pass that check and only then turn into NaN.
            assert_all_finite(y := np.asarray(y, dtype=np.float64), input_name="y")
    return X, np.asarray(y, dtype=np.float64) if numeric_y else y


def require_finite(estimator: Any, X: Any, *, allow_nan: bool = False) -> None:
    """Raise scikit-learn's own error if X holds NaN or infinity."""
    cells = X.data if issparse(X) else X
    if type(cells) is np.ndarray and cells.size < 2**16 and np.isfinite(cells).all():
        return
    assert_all_finite(X, allow_nan=allow_nan, estimator_name=type(estimator).__name__, input_name="X")


def require_loadable(estimator: Any, X: Any) -> None:
    """Refuse a Dask array or data frame that is too large for an estimator that loads it into memory."""
    if is_dask(X):
        cell_bytes = 4 if getattr(X, "dtype", None) == np.float32 else 8
        job = f"{type(estimator).__name__} loads all of X into this process, which"
        # The chunks, and the array that they are joined into.
        Context().require_memory(2 * cell_bytes * estimated_cells(X), job, FOR_DASK)


def _is_plain(estimator: Any, X: Any, sparse: bool) -> bool:
    is_array = type(X) is np.ndarray or (sparse and issparse(X) and X.format == "csr")
    is_matrix = is_array and X.ndim == 2 and 0 not in X.shape and X.dtype in FLOATS
    return is_matrix and "feature_names_in_" not in vars(estimator)


def _rules(sparse: bool, finite: Finite) -> dict[str, Any]:
    return {"dtype": FLOATS, "accept_sparse": "csr" if sparse else False, "ensure_all_finite": finite}
