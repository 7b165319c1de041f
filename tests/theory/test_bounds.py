import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eout import InputError, theory


@pytest.mark.parametrize(("hypotheses", "rows"), [(1, 840), (10, 1301), (100, 1761)])
def test_hoeffding_rows_of_caltech_homework(hypotheses, rows):
    assert theory.hoeffding_rows(0.05, 0.03, hypotheses) == rows
    assert theory.hoeffding_probability(0.05, rows, hypotheses) <= 0.03
    assert theory.hoeffding_probability(0.05, rows - 1, hypotheses) > 0.03


@given(st.floats(0.01, 0.5), st.integers(1, 60), st.sampled_from(["polynomial", "sauer"]))
def test_vc_rows_are_the_fewest_that_reach_the_bound(epsilon, dimension, growth):
    rows = theory.vc_rows(epsilon, dimension, growth=growth)
    assert (
        theory.vc_bound(rows, dimension, growth=growth)
        <= epsilon
        < theory.vc_bound(rows - 1, dimension, growth=growth)
    )


@given(st.integers(1, 300), st.integers(1, 12))
def test_the_sauer_bound_uses_the_growth_function(rows, dimension):
    expected = math.sqrt(8 / rows * math.log(4 * theory.growth_bound(2 * rows, dimension) / 0.05))
    assert theory.vc_bound(rows, dimension, growth="sauer") == pytest.approx(expected)


@pytest.mark.parametrize("rows", range(1, 8))
def test_growth_of_positive_intervals_by_counting(rows):
    ends = itertools.combinations_with_replacement(range(rows + 1), 2)
    labellings = {tuple(start <= point < stop for point in range(rows)) for start, stop in ends}
    assert theory.growth_bound(rows, 2) == len(labellings)


def test_effective_degrees_of_freedom_is_the_trace_of_the_hat_matrix():
    X = np.random.default_rng(0).normal(size=(30, 5))
    hat = X @ np.linalg.solve(X.T @ X + 7 * np.eye(5), X.T)
    assert theory.effective_degrees_of_freedom(X, 7) == pytest.approx(np.trace(hat))
    assert theory.effective_degrees_of_freedom(np.hstack([X, X]), 0) == pytest.approx(5)


@given(st.integers(0, 10**6))
def test_both_sides_of_the_game_reach_its_value(seed):
    correct = np.random.default_rng(seed).random((5, 7)) < 0.6
    distribution, edge, votes = theory.weak_learner_game(correct)
    assert distribution.sum() == pytest.approx(1) == votes.sum()
    assert (correct @ distribution).max() == pytest.approx(0.5 + edge, abs=1e-9)
    assert (votes @ correct).min() == pytest.approx(0.5 + edge, abs=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.hoeffding_bound(0),
        lambda: theory.hoeffding_rows(5),
        lambda: theory.vc_rows(1e-9, 1000),
        lambda: theory.binomial_interval(11, 10),
        lambda: theory.weak_learner_game([[0.5, 1]]),
    ],
)
def test_impossible_arguments_are_refused(call):
    with pytest.raises(InputError):
        call()
