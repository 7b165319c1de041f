"""What every estimator inherits: a pickle that knows which version of eout wrote it."""

import warnings
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from eout import __version__


class OtherVersionWarning(InconsistentVersionWarning):
    """A filter on scikit-learn's own warning catches this one too."""

    def __str__(self) -> str:
        return (
            f"This {self.estimator_name} was pickled by eout {self.original_sklearn_version}, and this is eout "
            f"{self.current_sklearn_version}. It may fail or give wrong answers: fit it again."
        )


class Estimator(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_eout_version": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        written_by = state.pop("_eout_version", "(version unknown)")
        if written_by != __version__:
            versions = {"original_sklearn_version": written_by, "current_sklearn_version": __version__}
            warnings.warn(OtherVersionWarning(estimator_name=type(self).__name__, **versions), stacklevel=2)
        super().__setstate__(state)
