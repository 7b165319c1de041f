"""scikit-learn's callbacks, which it has had since 1.9, for a solver that only takes a limit on iterations."""

from collections.abc import Callable
from typing import Any

from eout.learners.linear.logistic.quasi_newton import StopReason
from eout.learners.linear.logistic.solve import LogisticFit

__all__ = ["CallbackSupportMixin", "fit_watched", "with_callbacks"]

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


def fit_watched(
    estimator: Any, solve: Callable[[int], LogisticFit], max_iter: int, **data: Any
) -> LogisticFit:
    """Return `solve(max_iter)`, showing the estimator's callbacks the model after each iteration.

    Each is solved from the start, so that being watched changes no result. A callback may stop the fit.
    """
    if not getattr(estimator, "_skl_callbacks", None):
        return solve(max_iter)

    def shown(fit: LogisticFit) -> dict[str, Any]:
        weights = {"coef_": fit.predictor.coef, "intercept_": fit.predictor.intercept}
        return {"estimator": estimator, "reconstruction_attributes": weights, **data}

    whole = estimator._init_callback_context(max_subtasks=max(max_iter, 1) + 1)
    whole.call_on_fit_task_begin(estimator=estimator, **data)
    fit, count, is_over = solve(0), 0, False
    while True:
        task = whole.subcontext(task_name="iteration")
        task.call_on_fit_task_begin(**shown(fit))
        if is_over:  # As in scikit-learn, the last task is empty.
            task.call_on_fit_task_end(estimator=estimator)
            break
        fit = solve(min(count := count + 1, max_iter))
        if task.call_on_fit_task_end(**shown(fit)):
            fit = fit._replace(ending=StopReason.CONVERGED)  # Stopping on request deserves no warning.
        is_over = count >= max_iter or fit.ending is not StopReason.UNFINISHED
    whole.call_on_fit_task_end(**shown(fit))
    return fit
