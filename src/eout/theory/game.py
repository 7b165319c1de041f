"""Weak learning as a game: one side weighs the examples, and the other answers with a hypothesis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eout.core.arrays import Array
from eout.core.errors import InputError


class WeakLearnerGame(NamedTuple):
    distribution: Array  # The hardest weights on the examples.
    edge: float  # By how much the best hypothesis still beats one half. Boosting works if it is positive.
    votes: Array  # Weights on the hypotheses that are right on every example by the same edge.


def weak_learner_game(correct: ArrayLike) -> WeakLearnerGame:
    """Solve the game for a table with a row per hypothesis and a column per example, true where it is right.

    >>> game = weak_learner_game([[1, 1, 0], [1, 0, 1], [0, 1, 1]])
    >>> round(game.edge, 4), game.distribution.round(4).tolist()
    (0.1667, [0.3333, 0.3333, 0.3333])
    """
    from scipy.optimize import linprog

    table = np.asarray(correct)
    if table.ndim != 2 or not table.size or not np.isin(table, (-1, 0, 1)).all():
        raise InputError(
            "Give a table of hypotheses by examples that holds 1 where right and 0 or -1 where wrong."
        )
    n_hypotheses, n_examples = table.shape
    # The unknowns are the distribution and the best accuracy under it, which is to be least.
    solution = linprog(
        c=np.append(np.zeros(n_examples), 1),
        A_ub=np.column_stack([table > 0, -np.ones(n_hypotheses)]),
        b_ub=np.zeros(n_hypotheses),
        A_eq=[np.append(np.ones(n_examples), 0)],
        b_eq=[1],
        bounds=[(0, None)] * n_examples + [(None, None)],
    )
    return WeakLearnerGame(
        np.abs(solution.x[:-1]), float(solution.fun) - 0.5, np.abs(solution.ineqlin.marginals)
    )
