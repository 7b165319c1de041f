"""Bounds and intervals: pure functions."""

from eout.theory.bounds import (
    binomial_precision,
    binomial_rows,
    effective_degrees_of_freedom,
    growth_bound,
    hoeffding_bound,
    hoeffding_probability,
    hoeffding_rows,
    perceptron_growth,
    vc_bound,
    vc_rows,
    working_rule_rows,
)
from eout.theory.game import weak_learner_game
from eout.theory.intervals import binomial_interval

__all__ = [
    "binomial_interval",
    "binomial_precision",
    "binomial_rows",
    "effective_degrees_of_freedom",
    "growth_bound",
    "hoeffding_bound",
    "hoeffding_probability",
    "hoeffding_rows",
    "perceptron_growth",
    "vc_bound",
    "vc_rows",
    "weak_learner_game",
    "working_rule_rows",
]
