"""What every estimator inherits: no half-finished fit, and a pickle that knows which version wrote it."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from eout import __version__


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A fit that is refused or interrupted leaves no model, or the earlier one if it was adding to that.

    A mixture of the two fits would answer wrongly, or lead a kernel out of bounds.
    """

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            if fit.__name__ == "fit" and not np.any(before.get("warm_start")):
                before = {name: value for name, value in before.items() if not _marks_a_fit(name)}
            self.__dict__ = before
            raise

    return guarded


def _marks_a_fit(name: str) -> bool:
    return name.endswith("_") or name in ("_predictor", "_index", "_forest")


class OtherVersionWarning(InconsistentVersionWarning):
    """A filter on scikit-learn's own warning catches this one too."""

    def __str__(self) -> str:
        return (
            f"This {self.estimator_name} was pickled by eout {self.original_sklearn_version}, and this is eout "
            f"{self.current_sklearn_version}. It may fail or give wrong answers: fit it again."
        )


class Estimator(BaseEstimator):
    def __init_subclass__(cls, **options: Any) -> None:
        for name in "fit", "partial_fit":
            if cls.__module__.startswith("eout.") and inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _all_or_nothing(method))
        super().__init_subclass__(**options)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_eout_version": __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        written_by = state.pop("_eout_version", "(version unknown)")
        if written_by != __version__:
            versions = {"original_sklearn_version": written_by, "current_sklearn_version": __version__}
            warnings.warn(OtherVersionWarning(estimator_name=type(self).__name__, **versions), stacklevel=2)
        super().__setstate__(state)
