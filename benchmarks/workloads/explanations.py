"""Shapley values of boosted trees, each library explaining its own model of equal settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import Workload
from benchmarks.workloads.trees import Table, booster, numbers

N_ROWS = 5000


def ours(leaves: int, table: Table) -> Callable[[], Any]:
    from eout.core.context import Context
    from eout.learners.trees.shapley import TreeShapley
    from eout.model.shapley import BACKGROUND_ROWS

    predictor = booster("eout", table, leaves).fit(table.X, table.y)._predictor

    def explain() -> Any:
        X, background = (
            rows.astype(np.float64) for rows in (table.test_X[:N_ROWS], table.X[:BACKGROUND_ROWS])
        )
        shapley = TreeShapley(predictor, background, np.arange(X.shape[1]))
        return shapley.contributions(X, np.ones((N_ROWS, 1)), Context()).sum(axis=1) + shapley.base

    return explain


def lightgbm(leaves: int, table: Table) -> Callable[[], Any]:
    model = booster("lightgbm", table, leaves).fit(table.X, table.y)
    return lambda: model.predict(table.test_X[:N_ROWS], pred_contrib=True).sum(axis=1)


def log_loss(table: Table, log_odds: Any) -> float:
    """Score the sum of the contributions, which should be the model's prediction."""
    return float(np.logaddexp(0, np.where(table.test_y[:N_ROWS], -log_odds, log_odds)).mean())


WORKLOADS = [
    Workload(
        f"contributions-{leaves}-leaves",
        f"Shapley values of {N_ROWS:,} rows of 20 columns, from 100 boosted trees of {leaves} leaves",
        partial(numbers, 30_000, 20),
        {"eout": partial(ours, leaves), "lightgbm pred_contrib": partial(lightgbm, leaves)},
        log_loss,
        0.02,
    )
    for leaves in (8, 31)
]
