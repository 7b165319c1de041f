"""The lasso's error on held-out rows, along a path of penalties."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.core.threads import map_tasks
from eout.learners.linear.folds import Split, fold_moments
from eout.learners.linear.gram import Moments
from eout.learners.linear.lasso.solve import (
    GRAM_PATH_COLUMNS,
    GramProblem,
    LassoSettings,
    Problem,
    WorkingSetProblem,
    solve_net,
    suits_gram,
)
from eout.learners.linear.predictor import linear_scores

THREADED_COLUMNS = 200  # With fewer, a descent is so short that threads would only fight over the GIL.


class LassoFolds:
    """The folds of one cross-validation. `whole` is the problem on all rows."""

    def __init__(self, rows: Rows, splits: Sequence[Split], fit_intercept: bool, context: Context) -> None:
        self.rows, self.splits, self.fit_intercept, self.context = rows, splits, fit_intercept, context
        self.moments: list[tuple[Moments, Moments]] = []
        if suits_gram(rows, GRAM_PATH_COLUMNS):
            moments, self.moments = fold_moments(rows, splits, fit_intercept, context)
            self.whole: Problem = GramProblem(moments)
        else:
            self.X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.tocsc()
            self.whole = WorkingSetProblem(self.X, rows.y, rows.weights, fit_intercept, context)

    def errors(self, alphas: Array, settings: LassoSettings) -> tuple[Array, bool]:
        """Return the mean squared errors (penalties x folds), and whether every descent converged."""
        settings = settings._replace(polish=False)
        score = self._score_by_moments if self.moments else self._score_by_rows
        context = self.context if self.rows.n_features > THREADED_COLUMNS else self.context.serial()
        results = map_tasks(lambda fold: score(fold, alphas, settings), range(len(self.splits)), context)
        return np.array([errors for errors, _ in results]).T, all(converged for _, converged in results)

    def _score_by_moments(self, fold: int, alphas: Array, settings: LassoSettings) -> tuple[Array, bool]:
        fitted, scored = self.moments[fold]
        problem, w, fits = GramProblem(fitted), np.zeros(fitted.n_features), []
        for alpha in alphas:
            fits.append(solve_net(problem, w, alpha * fitted.weight, 0.0, settings, self.context))
            w = fits[-1].coef
        coef, intercept, _, converged, _ = map(np.array, zip(*fits, strict=True))
        errors = scored.squared_error(coef[:, None], intercept[:, None])[:, 0]
        if errors.min() < 1e-9 * scored.yy[0]:  # Moments blur a nearly exact fit.
            _, X, y, weights = self.rows.take(self.splits[fold][1]).whole()
            residuals = y[:, None] - linear_scores(X, coef, intercept, self.context)
            return np.average(residuals**2, axis=0, weights=weights), bool(converged.all())
        return errors / scored.weight, bool(converged.all())

    def _score_by_rows(self, fold: int, alphas: Array, settings: LassoSettings) -> tuple[Array, bool]:
        # Held-out rows get a weight of zero: X is not copied, and their residuals come for free.
        rows = self.rows
        given = 1.0 if rows.weights is None else rows.weights
        fitted, scored = (np.bincount(part, minlength=len(rows)) * given for part in self.splits[fold])
        problem = WorkingSetProblem(self.X, rows.y, fitted, self.fit_intercept, self.context)
        errors, converged = [], True
        for l1 in alphas * fitted.sum():
            converged &= solve_net(problem, problem.w, l1, 0.0, settings, self.context).converged
            errors.append(scored @ problem.residual**2)
        return np.array(errors) / scored.sum(), converged
