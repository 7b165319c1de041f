import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eout
from eout.core.context import Context
from eout.model.generated import Arithmetic, Crosses
from eout.model.inputs import Inputs
from eout.study.data.problem import SharedWork
from eout.study.features.crosses import LEAST_KEY_ROWS
from eout.study.features.generated import generated_features
from tests.made_up import noisy_line, prepared

ONE = Context(1)


def shops(n_rows=3000):
    """The margin is a small difference of large numbers, and each town has its own taste for each product."""
    rng = np.random.default_rng(0)
    cost, town, product = rng.uniform(10, 1000, n_rows), *rng.integers(0, 15, (2, n_rows))
    margin = rng.normal(size=n_rows)
    y = margin + rng.normal(size=(15, 15))[town, product] + rng.normal(0, 0.3, n_rows)
    table = pd.DataFrame({"price": cost + margin, "cost": cost, "other": rng.normal(size=n_rows), "y": y})
    table.loc[::50, "cost"] = np.nan
    return table.assign(town=[f"t{k}" for k in town], product=[f"p{k}" for k in product])


TABLE = shops()
PROBLEM = prepared(TABLE).problem
ANALYSIS, ASSESSMENT = PROBLEM.folds[0]


def test_a_difference_and_a_cross_are_found_and_named():
    (arithmetic, _), (crosses, _) = generated_features(PROBLEM, ANALYSIS, ONE)
    assert arithmetic.names(PROBLEM.schema)[0] == "price - cost"
    assert crosses.names(PROBLEM.schema) == ["mean target by town and product"]


def test_nothing_depends_on_the_assessed_targets():
    y = PROBLEM.y.copy()
    y[ASSESSMENT] = 0
    changed = dataclasses.replace(PROBLEM, y=y, shared=SharedWork())
    pairs = zip(*(generated_features(each, ANALYSIS, ONE) for each in (PROBLEM, changed)), strict=True)
    for one, other in pairs:
        assert_array_equal(one.term.features(PROBLEM.inputs), other.term.features(PROBLEM.inputs))


def test_held_rows_get_what_new_rows_would_and_no_rare_key_is_stored():
    _, (crosses, values_of) = generated_features(PROBLEM, ANALYSIS, ONE)
    assert_array_equal(values_of(ASSESSMENT), crosses.features(PROBLEM.inputs.take(ASSESSMENT)))
    rows_by_key = np.bincount(crosses.positions(PROBLEM.inputs.take(ANALYSIS)).ravel())
    assert rows_by_key[: len(crosses.keys)].min() >= LEAST_KEY_ROWS


def test_noise_yields_no_cross():
    table = TABLE.assign(y=noisy_line(len(TABLE)).y)
    problem = prepared(table).problem
    assert all(
        term.kind != "crosses" for term, _ in generated_features(problem, problem.folds[0].analysis, ONE)
    )


def test_terms_by_hand():
    inputs = Inputs(
        np.array([[6, 2], [1, -0.0], [np.nan, 1e300]]), np.array([[0], [-2], [1]]), np.empty((3, 0))
    )
    arithmetic = Arithmetic(np.zeros(4, int), np.ones(4, int), np.arange(4), np.array([10.0, 1, 1, 1]))
    assert_array_equal(arithmetic.features(inputs), [[26, 4, 12, 3], [1, 1, 0, np.nan], [np.nan] * 4])
    keys = np.array([[6, 0], [np.nan, 1], [0, 0], [6, 0]])
    crosses = Crosses(np.array([[0, 2], [1, -1]]), np.array([2, 2]), keys, np.array([[1.0], [2], [3], [4]]))
    assert_array_equal(crosses.features(inputs), [[1, 0], [0, 3], [2, 0]])


def test_a_saved_model_keeps_them_and_credits_the_source_columns(tmp_path):
    result = eout.learn(TABLE[:2000], "y", models=["boosting"], folds=2, out=tmp_path)
    summary, loaded = result.to_dict(), eout.load(tmp_path)
    assert summary["test"]["estimate"] < 0.75  # Without the margin, no model gets under 1.
    assert any(
        "generated" in line["setting"] and "price - cost" in line["setting"] for line in summary["ladder"]
    )
    shares = {each["column"]: each["share"] for each in summary["importance"]}
    assert min(shares, key=shares.get) == "other"
    assert_array_equal(loaded.predict(TABLE), result.model.predict(TABLE))
    assert loaded.predict(TABLE.iloc[7].to_dict()) == pytest.approx(loaded.predict(TABLE)[7])
    assert_allclose(loaded.predict(TABLE[:1]), loaded.predict(TABLE)[:1])
