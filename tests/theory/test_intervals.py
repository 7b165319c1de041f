import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from eout.theory.intervals import binomial_interval, clustered_spread, loss_interval


@given(st.integers(1, 5000), st.floats(0, 1))
def test_binomial_interval_matches_scipy(rows, share):
    errors = round(share * rows)
    expected = stats.binomtest(errors, rows).proportion_ci(0.95, "exact")
    assert binomial_interval(errors, rows) == pytest.approx(tuple(expected), abs=1e-9)


def test_spread_is_the_jackknife_over_units():
    rng = np.random.default_rng(0)
    values, units, weights = rng.normal(size=60), rng.integers(0, 7, 60), rng.uniform(1, 3, 60)
    mean = np.average(values, weights=weights)
    left_out = np.array([np.average(values[units != u], weights=weights[units != u]) for u in range(7)])
    spread = clustered_spread(weights * (values - mean) / weights.sum(), weights, units)
    assert spread.standard_error == pytest.approx(np.sqrt(6 / 7 * ((left_out - mean) ** 2).sum()))


def test_loss_interval_covers_the_mean_of_skewed_losses():
    rng, covered = np.random.default_rng(0), 0
    for losses in (rng.gamma(4, size=(1000, 200)) - 4) ** 2:
        spread = clustered_spread((losses - losses.mean()) / 200, np.ones(200), np.arange(200))
        low, high = loss_interval(losses.mean(), spread, 0.05)
        covered += low <= 4 <= high
    assert 925 <= covered <= 975
