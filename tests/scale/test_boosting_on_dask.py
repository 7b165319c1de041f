import gc
import itertools
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eout import HistGradientBoostingClassifier as Classifier
from eout import HistGradientBoostingRegressor as Regressor
from eout import InputError
from eout.distributed import waiting
from eout.distributed.boosting import leader, worker_group
from eout.distributed.boosting.booster import ClusterBooster
from eout.distributed.boosting.shard_set import ShardSet
from eout.distributed.boosting.store import Store
from eout.distributed.boosting.worker import BoostingWorker
from eout.learners.trees.binning import binned as binning

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

rng = np.random.default_rng(0)
N = 12_000
CHUNKS = (5000, 1, 0, 2999, 4000)
X = rng.normal(size=(N, 6))
X[:, 4] = 3.0 * rng.integers(0, 300, N)
y = X[:, 0] * X[:, 1] + np.sin(X[:, 4]) + X[:, 2] + rng.normal(size=N)
X[rng.random(X.shape) < 0.05] = np.nan
WEIGHTS = rng.uniform(0.5, 2, N) * (rng.random(N) > 0.1)
AMOUNTS, LABELS = np.exp(y / 3), np.array(list("abcdefghijk"))[np.clip(2 * y + 5, 0, 10).astype(int)]


@pytest.fixture(autouse=True)
def _every_worker_takes_rows(monkeypatch):
    monkeypatch.setattr(worker_group, "HEAD_START_CELLS", 3000)


def chunked(values):
    return None if values is None else da.from_array(values, (CHUNKS, *values.shape[1:]))


def assert_same_model(ours, expected):
    """The same splits and, but for rounding, the same leaves and losses. Nodes may be numbered otherwise."""
    splits, expected_splits = (
        np.sort(model._predictor.trees.nodes[["feature", "threshold", "rule"]]) for model in (ours, expected)
    )
    assert_array_equal(splits, expected_splits)
    assert_allclose(ours._raw_scores(X), expected._raw_scores(X), atol=1e-10)
    for name in "n_iter_", "train_score_", "validation_score_", "feature_importances_":
        assert_allclose(getattr(ours, name), getattr(expected, name), rtol=1e-10)


def fit_both(kind, target, weights=None, **options):
    options = {"max_iter": 4, "random_state": 0} | options
    ours = kind(**options).fit(chunked(X), chunked(target), chunked(weights))
    assert_same_model(ours, kind(**options).fit(X, target, weights))
    return ours


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "poisson", "early_stopping": False},
        {"loss": "gamma", "max_depth": 4, "max_leaf_nodes": None},
        {"loss": "absolute_error", "monotonic_cst": [0, 0, 1, 0, 0, 0]},
        {"loss": "quantile", "quantile": 0.83, "subsample": 0.5},
        {"max_features": 0.5, "splitter": "random", "max_depth": 3},
        {"interaction_cst": [[0, 1]], "categorical_features": [4], "validation_fraction": None},
        {"min_samples_leaf": 3000, "max_bins": 20},
    ],
)
def test_regression_grows_the_trees_of_a_fit_in_memory(options, weights):
    fit_both(Regressor, AMOUNTS, weights, **options)


def test_so_does_a_cluster(client):
    fit_both(Classifier, LABELS, WEIGHTS, class_weight="balanced", categorical_features=[4], max_iter=2)
    fit_both(Regressor, np.round(y), loss="absolute_error")
    assert fit_both(Classifier, y > 0, learning_rate=1, max_iter=50, n_iter_no_change=2).n_iter_ < 50


def test_bins_come_from_the_same_sample(monkeypatch):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 700)
    fit_both(Classifier, y > 2, WEIGHTS)


def test_rows_that_do_not_fit_in_memory_go_to_disk(monkeypatch):
    monkeypatch.setattr(worker_group, "Store", lambda *_: Store(250_000, None))
    fit_both(Classifier, np.digitize(y, [-1, 1]), WEIGHTS)


def test_orders_pass_down_a_tree_of_workers(threaded_client, monkeypatch):
    monkeypatch.setattr(worker_group, "FAN_OUT", 2)
    with threaded_client(5, threads=2):
        fit_both(Regressor, y)


def test_a_tree_takes_about_a_trip_for_each_level(monkeypatch):
    trips, execute = [], ShardSet.execute
    monkeypatch.setattr(ShardSet, "execute", lambda *given: trips.append(None) or execute(*given))
    fit_both(Classifier, np.digitize(y, [-1, 1]), max_depth=5, max_leaf_nodes=None, early_stopping=False)
    assert 4 * 5 <= len(trips) - 1 <= 4 * 5 + 4  # The first adds the baseline.


def test_given_validation_rows_and_a_warm_start():
    ours, expected = (Classifier(max_iter=2, warm_start=True, subsample=0.8, random_state=0) for _ in "ab")
    for max_iter, X_val in (2, X[:900]), (4, chunked(X)[:900]):
        ours.set_params(max_iter=max_iter).fit(chunked(X), y > 0, X_val=X_val, y_val=y[:900] > 0)
        expected.set_params(max_iter=max_iter).fit(X, y > 0, X_val=X[:900], y_val=y[:900] > 0)
    assert_same_model(ours, expected)


def test_predictions_are_lazy():
    classifier, regressor = (
        Classifier(max_iter=2).fit(X, LABELS),
        Regressor("poisson", max_iter=2).fit(X, AMOUNTS),
    )
    methods = classifier.predict, classifier.predict_proba, classifier.decision_function, regressor.predict
    for method in (*methods, lambda rows: list(classifier.staged_predict_proba(rows))[-1]):
        lazy = method(chunked(X))
        assert isinstance(lazy, da.Array)
        expected = method(X)
        (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(lazy.compute(), expected)
    assert classifier.score(chunked(X), LABELS) == pytest.approx(classifier.score(X, LABELS))


def test_a_data_frame_keeps_its_categories():
    dd = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame(
        {"x": X[:, 2], "town": pd.Series(X[:, 4]).map("town {}".format, "ignore").astype("category")}
    )
    parts = dd.from_pandas(frame, npartitions=3)
    ours, expected = (Regressor(max_iter=3, random_state=0).fit(rows, y) for rows in (parts, frame))
    assert ours.is_categorical_.tolist() == [False, True]
    assert_allclose(ours.predict(parts).compute(), expected.predict(frame), atol=1e-10)
    with pytest.raises(ValueError, match="feature names"):
        ours.predict(parts[["town", "x"]])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"scoring": "r2"}, {}, "only watch the loss"),
        ({}, {"init_score": y}, "init_score"),
        ({"loss": "gamma"}, {}, "strictly positive"),
        ({}, {"sample_weight": 0 * y}, "weight"),
        ({}, {"y": np.append(y[1:], np.nan)}, "NaN"),
        ({"max_leaf_nodes": None, "min_samples_leaf": 1}, {"X": da.tile(chunked(X), 8)}, "may have"),
    ],
)
def test_what_cannot_be_done_is_refused(options, arguments, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(**{"X": chunked(X), "y": y} | arguments)


def test_rows_that_change_between_passes_are_noticed():
    weights = chunked(y).map_blocks(
        lambda chunk: np.random.default_rng().integers(0, 2, len(chunk)), dtype=int
    )
    with pytest.raises(InputError, match="computed again"):
        Regressor().fit(chunked(X), y, weights)


def test_nothing_is_left_on_the_workers(client):
    def leftovers(dask_worker):
        return len(dask_worker.state.executing | dask_worker.state.long_running) + sum(
            isinstance(each, BoostingWorker) for each in gc.get_objects()
        )

    Regressor(max_iter=1).fit(chunked(X), chunked(y))
    with pytest.raises(InputError, match="diverged"):
        Regressor(learning_rate=1e6, early_stopping=False, max_leaf_nodes=2).fit(chunked(X), chunked(y))
    for _ in range(100):
        if not any(client.run(leftovers).values()):
            return
        time.sleep(0.1)
    pytest.fail("A worker still holds its rows.")


def on_call(monkeypatch, number, act):
    """Act just before the client asks for more rounds, for the `number`th time."""
    monkeypatch.setattr(leader, "CALL_SECONDS", 0)
    calls, keep = itertools.count(1), ClusterBooster._keep
    monkeypatch.setattr(
        ClusterBooster, "_keep", lambda *given: (keep(*given), next(calls) == number and act())
    )


@pytest.mark.parametrize("position", [0, 1])
def test_a_fit_goes_on_without_a_lost_worker(position, threaded_client, monkeypatch):
    options = {"max_iter": 6, "subsample": 0.7, "random_state": 0}
    with threaded_client(2) as client:
        victim = sorted(client.cluster.workers.values(), key=lambda worker: worker.address)[position]
        on_call(monkeypatch, 3, lambda: client.sync(victim.close, executor_wait=False))
        ours = Regressor(**options).fit(chunked(X), chunked(y))
        assert len(client.nthreads()) == 1
    expected = Regressor(**options).fit(X, y)
    assert_allclose(ours.validation_score_, expected.validation_score_, rtol=1e-4)
    assert_allclose(ours.predict(X), expected.predict(X), atol=1e-3)


def test_an_adaptive_cluster_starts_a_worker_and_keeps_it(threaded_client, monkeypatch):
    with threaded_client(0) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=4)
        seen = []
        on_call(monkeypatch, 2, lambda: seen.extend([client.nthreads(), time.sleep(1), client.nthreads()]))
        fit_both(Regressor, y)
        assert seen[0] == seen[2] != {}


def test_paused_workers_are_not_waited_for(threaded_client, monkeypatch):
    monkeypatch.setattr(waiting, "PAUSE_SECONDS", 0)

    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9
        dask_worker.status = type(dask_worker.status).paused

    with threaded_client(2) as client:
        client.run(pause, workers=[min(client.nthreads())])
        on_call(monkeypatch, 2, lambda: client.run(pause))
        fit_both(Regressor, y)
        with pytest.raises(InputError, match="every worker paused"):
            Regressor().fit(chunked(X), chunked(y))
