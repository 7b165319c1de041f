import numpy as np
import pytest
from numpy.testing import assert_allclose

from eout.core.context import Context
from eout.study.data.centres import GROUP_ROWS, group_means, small_groups


@pytest.mark.parametrize("n_rows", [5, 11, 400])
@pytest.mark.parametrize("n_values", [2, 6, 10**6])
def test_every_centre_is_the_mean_of_several_rows(n_rows, n_values):
    X = np.random.default_rng(0).integers(n_values, size=(n_rows, 3)).astype(np.float32)
    groups = small_groups(X, Context())
    assert np.bincount(groups).min() >= GROUP_ROWS
    assert_allclose(
        group_means(groups, X), [X[groups == g].mean(axis=0) for g in range(groups.max() + 1)], 1e-6
    )


def test_groups_are_small_and_tight():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    groups = small_groups(X, Context())
    assert groups.max() + 1 == len(X) // GROUP_ROWS
    assert (X - group_means(groups, X)[groups]).var() < 0.05 * X.var()
