"""From the scores of pairwise contests to class probabilities."""

from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.kernel.gram import ComputedGram, Gram
from eout.learners.kernel.newton import Margin
from eout.learners.links import softmax

N_FOLDS = 5
SUREST = 1 - 1e-7


def held_out_scores(
    fit: Callable[[Array], Margin], gram: Gram, labels: Array, seed: int, context: Context
) -> Array:
    """Return each row's score from a machine fitted without it. `labels` are sorted."""
    n_rows, n_first = len(labels), int(np.count_nonzero(labels > 0))
    n_folds = min(N_FOLDS, n_first, n_rows - n_first)
    rng, scores = np.random.default_rng(seed), np.empty(n_rows)
    folds = np.concatenate([rng.permutation(n_first), n_first + rng.permutation(n_rows - n_first)])

    def score(fitted: Array, held: Array) -> None:
        margin = fit(fitted)
        support = np.flatnonzero(margin.coef)
        scores[held] = margin.intercept
        if margin.weights is not None and isinstance(gram, ComputedGram):
            scores[held] += gram.points.X[held] @ margin.weights
        elif len(support):
            scores[held] += gram.times(fitted[support], margin.coef[support], context, held)

    if n_folds < 2:  # A class of one row cannot be held out.
        score(np.arange(n_rows), np.arange(n_rows))
    else:
        folds %= n_folds
        map_tasks(
            lambda k: score(np.flatnonzero(folds != k), np.flatnonzero(folds == k)), range(n_folds), context
        )
    return scores


def fit_sigmoid(scores: Array, labels: Array, weights: Array) -> Array:
    """Return the slope (at least 0) and offset that turn scores into log odds, as in Platt (1999)."""
    from scipy.optimize import minimize

    first = labels > 0
    n_first, n_second = np.count_nonzero(first), np.count_nonzero(~first)
    if not (n_first and n_second):
        return np.array([50.0, 0.0])
    targets = np.where(first, (n_first + 1) / (n_first + 2), 1 / (n_second + 2))  # Keeps the slope finite.
    centre, spread, shares = scores.mean(), scores.std() or 1.0, weights / weights.sum()
    terms = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])

    def loss(line: Array) -> tuple[float, Array]:
        odds = terms @ line
        errors = softmax(odds[:, None])[:, 1] - targets
        return shares @ (np.logaddexp(0, odds) - targets * odds), (shares * errors) @ terms

    bounds = [(0, None), (None, None)]
    slope, offset = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return np.array([slope / spread, offset - slope * centre / spread])


def couple(scores: Array, sigmoids: Array, n_classes: int) -> Array:
    """Return the probabilities that best agree with every pair's (method 2 of Wu, Lin and Weng, 2004)."""
    odds = scores * sigmoids[:, 0] + sigmoids[:, 1]
    if n_classes == 2:
        return softmax(-odds)
    wins = softmax(odds[..., None])[..., 1].clip(1 - SUREST, SUREST)
    first, second = np.triu_indices(n_classes, 1)
    beats = np.zeros((len(scores), n_classes, n_classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    # Adding 1 to every entry keeps the minimum among vectors that sum to 1, and makes the matrix definite.
    disagreement = 1 - beats * beats.transpose(0, 2, 1)
    diagonal = np.arange(n_classes)
    disagreement[:, diagonal, diagonal] += (beats**2).sum(axis=1)
    shares = np.linalg.solve(disagreement, np.ones(n_classes)).clip(1e-300)
    return shares / shares.sum(axis=1, keepdims=True)
