import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eout.core.context import Context
from eout.learners.network.predictor import NetworkPredictor
from eout.model.member import Features
from eout.study.families.candidate import fit_fold, refit
from eout.study.families.network import NETWORK, Size
from eout.study.features.network import network_design
from tests.made_up import prepared

ONE = Context(1)


def shops(n_rows=800):
    """A curve, an interaction, missing values, a few kinds, twenty common shops and some rare ones."""
    rng = np.random.default_rng(0)
    a, b, kind, shop = *rng.normal(size=(2, n_rows)), rng.integers(0, 3, n_rows), rng.integers(0, 20, n_rows)
    shop[:12] = 20 + np.arange(12) // 2
    y = np.sin(2 * a) + b * (kind - 1) + rng.normal(size=26)[shop] + rng.normal(0, 0.1, n_rows)
    a[rng.random(n_rows) < 0.03] = np.nan
    return pd.DataFrame(
        {"a": a, "b": b, "kind": [f"k{k}" for k in kind], "shop": [f"s{k}" for k in shop], "y": y}
    )


TABLE = shops()
PROBLEM = prepared(TABLE).problem


def small(problem, which=0):
    candidate = list(NETWORK.candidates(problem, True))[which]
    return dataclasses.replace(candidate, sizes=(Size(24, 1, 0.3),) * 2)


def fitted(problem, which=0, context=ONE):
    candidate = small(problem, which)
    return fit_fold(problem, candidate, problem.folds[0], range(len(candidate.path)), context)


def test_common_levels_get_slots_and_the_others_share_one():
    encoder, X, layout = network_design(PROBLEM, ONE, True)
    assert (layout.n_slots, layout.n_plain) == (21, 6)
    assert_array_equal(layout.number_columns, [0, 1])
    assert_array_equal(X[:, -1] == 0, np.arange(len(X)) < 12)
    unseen = PROBLEM.inputs._replace(codes=np.full_like(PROBLEM.inputs.codes, -2))
    assert not encoder.transform(unseen, ONE)[:, -1].any()


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    "y", [TABLE.y, np.exp(TABLE.y / 2), TABLE.y > 0, pd.qcut(TABLE.y, 3, labels=list("abc"))]
)
def test_learns_each_kind_of_target(y, which):
    problem = prepared(TABLE.assign(y=y)).problem
    fit, rows, task = fitted(problem, which), problem.folds[0].assessment, problem.task
    baseline = np.tile(
        task.link(len(problem)).apply(task.baseline(problem.y, problem.weights)[None]), (len(rows), 1)
    )
    assert min(fit.losses) < 0.6 * problem.loss(rows, task.pool([1.0], [baseline]))
    predicted = fit.members[-1].predict(Features(problem.inputs.take(rows), ONE))
    assert_allclose(predicted, fit.outputs[-1], atol=1e-3)


def test_assessed_targets_and_threads_change_nothing():
    changed = PROBLEM.y.copy()
    changed[PROBLEM.folds[0].assessment] += 0.1
    other = fitted(dataclasses.replace(PROBLEM, y=changed), context=Context(2))
    assert_array_equal(other.outputs[2], fitted(PROBLEM).outputs[2])


@pytest.mark.parametrize("columns", [["a"], ["kind"], ["shop"]])
@pytest.mark.parametrize("which", [0, 1])
def test_a_refit_on_any_one_kind_of_column_can_be_stored(columns, which):
    problem = prepared(TABLE[[*columns, "y"]]).problem
    ((_, encoder, predictor),) = refit(problem, small(problem, which), 0, ONE).parts
    X = encoder.transform(problem.inputs, ONE)
    rebuilt = NetworkPredictor.from_arrays(predictor.to_arrays(), encoder.width)
    assert_array_equal(rebuilt.scores(X, ONE), predictor.scores(X, ONE))
    assert np.ptp(rebuilt.scores(X, ONE)) > 0
