"""Poisson and Tweedie regression with a log link, by iteratively reweighted least squares."""

from collections.abc import Iterator, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import moments_of
from eout.learners.linear.least_squares.path import ridge_path
from eout.learners.linear.predictor import LinearPredictor, linear_scores

MOST_STEPS = 25
MOST_HALVINGS = 20
WIDEST_SCORE = 30.0


def tweedie_path(
    X: Array,
    y: Array,
    weights: Array,
    power: float,
    penalties: Sequence[float],
    context: Context,
    tolerance: float = 1e-3,
) -> Iterator[LinearPredictor]:
    """Minimise half the weighted deviance of y / mean(y), plus penalty * w'w / 2, for each penalty in turn.

    `power` is 1 for Poisson and under 2. A step that gains less than `tolerance` of a row's loss is the last.
    """
    mean = float(np.average(y, weights=weights))
    y, coef, intercept, scores = y / mean, np.zeros(X.shape[1]), 0.0, np.zeros(len(y))

    def loss(scores: Array, coef: Array, penalty: float) -> float:
        fitted = y * scores if power == 1 else y * np.exp((1 - power) * scores) / (1 - power)
        return float(
            weights @ (np.exp((2 - power) * scores) / (2 - power) - fitted) + penalty * coef @ coef / 2
        )

    for penalty in penalties:
        for _ in range(MOST_STEPS):
            context.check()
            expected, observed = np.exp((2 - power) * scores), y * np.exp((1 - power) * scores)
            curvature = (2 - power) * expected + (power - 1) * observed
            working = Rows(X, (scores + (observed - expected) / curvature)[:, None], weights * curvature)
            coefs, intercepts = ridge_path(moments_of(working, context), [penalty], context)
            step, shift, before = (
                coefs[0, 0] - coef,
                intercepts[0, 0] - intercept,
                loss(scores, coef, penalty),
            )
            change = linear_scores(X, step, shift, context)
            for size in 0.5 ** np.arange(MOST_HALVINGS):
                tried = np.clip(scores + size * change, -WIDEST_SCORE, WIDEST_SCORE)
                if (after := loss(tried, coef + size * step, penalty)) <= before:
                    scores, coef, intercept = tried, coef + size * step, intercept + size * shift
                    break
            if before - after < tolerance:
                break
        yield LinearPredictor(coef[None], np.array([intercept + np.log(mean)]))
