"""Least squares."""

from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import moments_of
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.linear.ridge import ridge_path


def least_squares(rows: Rows, context: Context, *, fit_intercept: bool = True) -> LinearPredictor:
    """Return the least-squares fit of each column of `rows.y`; of several, the one of least norm."""
    moments = moments_of(rows, context)
    coef, intercept = ridge_path(moments if fit_intercept else moments.about_zero(), [0.0], context, rows)
    return LinearPredictor(coef[0], intercept[0])
