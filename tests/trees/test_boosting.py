import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from eout import HistGradientBoostingRegressor
from eout.core.context import Context
from eout.core.errors import Stopped
from eout.learners.links import softmax
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.boosting import config as recipe
from eout.learners.trees.boosting.booster import Booster, BoostingSettings
from eout.learners.trees.boosting.crowding import Crowding
from eout.learners.trees.predict.predictor import TreePredictor
from tests.trees import naive

ALONE = Context(threads=1)
X, y = naive.table(24_000, 8, values=300, missing=0.03)
TRAINING, VALIDATION = np.flatnonzero(np.arange(len(y)) % 5), np.arange(0, len(y), 5)


@pytest.fixture(scope="module")
def binned():
    return bin_features(X, [300] + [0] * 7, ALONE)


def grown(binned, n_classes=0, threads=1, steps=(4,), weights=None, **settings):
    booster = Booster(
        binned,
        naive.classes_of(y, n_classes) if n_classes else y,
        BoostingSettings(**{"loss": "log_loss" if n_classes else "squared_error"} | settings),
        n_classes=n_classes,
        weights=weights,
        training=TRAINING,
        validation=VALIDATION,
    )
    for n_rounds in steps:
        booster.grow(n_rounds, Context(threads=threads))
    return booster


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_classes": 2, "row_fraction": 0.6, "column_fraction": 0.5},
        {"n_classes": 3, "random_thresholds": True},
        {"n_classes": 4},
        {"loss": "quantile", "quantile": 0.8},
        {"weights": np.random.default_rng(0).lognormal(0, 4, len(y))},
    ],
)
def test_threads_and_pauses_change_nothing(binned, options):
    expected = grown(binned, **options)
    assert_allclose(expected.predictor().scores(X, ALONE), expected.scores.T, atol=1e-12)
    for threads in 2, 3:
        booster = grown(binned, threads=threads, steps=(1, 3), **options)
        assert_array_equal(booster.scores, expected.scores)
        assert_array_equal(booster.losses, expected.losses)


def test_teams_can_run_side_by_side(binned):
    expected = grown(binned).scores
    with ThreadPoolExecutor(4) as pool:
        for booster in pool.map(lambda _: grown(binned, threads=3), range(4)):
            assert_array_equal(booster.scores, expected)


def test_running_out_of_histograms_changes_nothing(binned, monkeypatch):
    expected = grown(binned).scores
    monkeypatch.setattr(recipe, "HISTOGRAM_BYTES", 2**17)
    for threads in 1, 2:
        assert_array_equal(grown(binned, threads=threads).scores, expected)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_validation_losses_are_those_of_the_shorter_predictors(binned, n_classes):
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    booster, weights = grown(binned, n_classes, weights=weights), weights[VALIDATION]
    for n_rounds in 1, 4:
        scores = booster.predictor(n_rounds).scores(X[VALIDATION], ALONE)
        if n_classes:
            loss = log_loss(
                naive.classes_of(y, n_classes)[VALIDATION], softmax(scores), sample_weight=weights
            )
        else:
            loss = np.average((scores[:, 0] - y[VALIDATION]) ** 2, weights=weights)
        assert booster.losses[n_rounds, 1] == pytest.approx(loss, rel=1e-10)


def test_gains_add_up_to_the_fall_in_squared_error():
    X, y = naive.table()
    booster = Booster(bin_features(X, None, ALONE), y, BoostingSettings(learning_rate=1))
    booster.grow(1, ALONE)
    assert booster.gains().sum() == pytest.approx(
        len(y) * (y.var() - (y - booster.scores[0]).var()), rel=1e-3
    )


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0, 0.3]))
def test_one_split_is_the_best_of_all(seed, min_leaf, missing):
    X, y = naive.table(40, 3, values=9, missing=missing, seed=seed)
    settings = BoostingSettings(learning_rate=1, max_leaves=2, min_leaf_rows=min_leaf)
    booster = Booster(bin_features(X, None, ALONE), y, settings)
    booster.grow(1, ALONE)
    sides = [(x <= cut) | (np.isnan(x) & left) for x in X.T for cut in range(9) for left in (False, True)]
    errors = [
        side.sum() * y[side].var() + (~side).sum() * y[~side].var()
        for side in sides
        if min_leaf <= side.sum() <= 40 - min_leaf
    ]
    assert ((y - booster.scores[0]) ** 2).sum() == pytest.approx(min(errors), rel=1e-9)


def test_scores_follow_the_trees_on_more_rows_than_fit_the_cache():
    X = np.random.default_rng(0).normal(size=(150_000, 2))
    booster = Booster(bin_features(X, None, ALONE), X[:, 0] * X[:, 1], BoostingSettings(row_fraction=0.5))
    booster.grow(2, ALONE)
    assert_allclose(booster.scores.T, booster.predictor().scores(X, ALONE), atol=1e-12)


def test_a_class_that_training_lacks_stays_unlikely_but_possible():
    X, y = naive.table()
    classes, rows = naive.classes_of(y, 3), np.arange(600)
    training, validation = rows[classes < 2], rows[classes == 2]
    booster = Booster(
        bin_features(X, None, ALONE),
        classes,
        BoostingSettings("log_loss"),
        n_classes=3,
        training=training,
        validation=validation,
    )
    booster.grow(30, ALONE)
    assert 5 < booster.losses[-1, 1] < 30
    TreePredictor.from_arrays(booster.predictor().to_arrays(), 5)


def test_a_start_is_boosted_from_and_left_out():
    X, y = naive.table()
    binned, start = bin_features(X, None, ALONE), 100 * X[:, 3]
    booster = Booster(binned, y + start, BoostingSettings(), start=start)
    booster.grow(60, ALONE)
    assert np.std(booster.predictor().scores(X, ALONE)[:, 0] - y) < 0.3


def test_a_cancelled_fit_stops(binned):
    booster, context = grown(binned), Context(threads=2)
    threading.Timer(0.05, context.cancelled.set).start()
    with pytest.raises(Stopped):
        booster.grow(10**6, context)


def test_crowded_threads_are_given_up_for_a_while(monkeypatch):
    clocks = SimpleNamespace(wall=0.0, cpu=0.0)
    fake = SimpleNamespace(
        monotonic=lambda: clocks.wall, perf_counter=lambda: clocks.wall, process_time=lambda: clocks.cpu
    )
    monkeypatch.setattr("eout.learners.trees.boosting.crowding.time", fake)
    crowding = Crowding()
    for cores, allowed in (15, 16), (2, 2):
        with crowding.watching(16):
            clocks.wall, clocks.cpu = clocks.wall + 0.1, clocks.cpu + 0.1 * cores
        assert crowding.allows(16) == allowed
    clocks.wall += 10
    assert crowding.allows(16) == 16
    assert crowding.is_trying(16)


def test_the_trees_do_not_depend_on_threads_that_come_and_go(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    model, counts = (
        HistGradientBoostingRegressor(max_iter=12, early_stopping=False),
        itertools.cycle([4, 1, 2]),
    )
    expected = model.fit(X, X[:, 0] * X[:, 1]).predict(X)
    monkeypatch.setattr(Crowding, "allows", lambda *_: next(counts))
    monkeypatch.setattr("eout.learners.trees.boosting.booster.CALL_COST", 1)
    monkeypatch.setattr("eout.learners.trees.boosting.booster.THREAD_COST", 1)
    assert np.array_equal(model.fit(X, X[:, 0] * X[:, 1]).predict(X), expected)
