import dataclasses

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from eout.study.features.target_encoding import PRIOR_ROWS, target_encoding
from tests.made_up import prepared

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"shop": [f"s{k}" for k in rng.integers(0, 60, 900)], "x": rng.normal(size=900)})
PROBLEM = prepared(TABLE.assign(y=rng.normal(size=900))).problem
ANALYSIS, ASSESSMENT = PROBLEM.folds[0]


def encoded(y):
    return target_encoding(dataclasses.replace(PROBLEM, y=y), ANALYSIS, 0)[1](slice(None))[:, 0]


def test_assessed_rows_get_the_smoothed_means_of_the_analysis_rows():
    y = PROBLEM.y[ANALYSIS]
    shops = pd.Series((y - y.mean()) / y.std()).groupby(TABLE.shop[ANALYSIS].to_numpy())
    expected = (shops.sum() / (shops.size() + PRIOR_ROWS))[TABLE.shop[ASSESSMENT]]
    lookup = target_encoding(PROBLEM, ANALYSIS, 0)[0]
    assert_allclose(encoded(PROBLEM.y)[ASSESSMENT], expected)
    assert_allclose(lookup.features(PROBLEM.inputs.take(ASSESSMENT))[:, 0], expected)


def test_assessed_targets_change_nothing():
    changed = PROBLEM.y.copy()
    changed[ASSESSMENT] = 1e6
    assert_array_equal(encoded(changed), encoded(PROBLEM.y))


def test_an_analysis_row_is_not_told_its_own_target():
    first = ANALYSIS[0]
    other = next(row for row in ANALYSIS if TABLE.shop[row] != TABLE.shop[first])
    swapped = PROBLEM.y.copy()
    swapped[[first, other]] = swapped[[other, first]]
    before, after = encoded(PROBLEM.y), encoded(swapped)
    assert_allclose(after[first], before[first])
    assert not np.allclose(after, before)
