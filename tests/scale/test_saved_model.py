import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eout
from eout.distributed.partitions import _Job
from tests.made_up import customers

dd = pytest.importorskip("dask.dataframe")
da = pytest.importorskip("dask.array")

NEW = customers(400, seed=1)


def saved(folder, table, target):
    eout.learn(table, target, models=["linear"], out=folder)
    return eout.load(folder)


def test_a_frame_is_predicted_lazily_on_the_workers(client, tmp_path):
    frame = dd.from_pandas(NEW.assign(row=NEW.index), npartitions=5)
    frame, rows = frame[~frame.row.between(80, 169)], NEW.drop(range(80, 170))  # One partition is empty.
    classifier = saved(tmp_path / "churn", customers().drop(columns="spend"), "churn")
    lazy = classifier.predict(frame)
    assert isinstance(lazy, da.Array) and lazy.npartitions == 5
    assert_array_equal(lazy.compute(), classifier.predict(rows))
    assert_array_equal(frame.assign(guess=lazy).guess.compute(), classifier.predict(rows))
    assert_allclose(classifier.predict_proba(frame).compute(), classifier.predict_proba(rows), rtol=1e-9)
    regressor = saved(tmp_path / "spend", customers().drop(columns="churn"), "spend")
    assert_allclose(regressor.predict_interval(frame).compute(), regressor.predict_interval(rows), rtol=1e-9)
    assert sum(isinstance(getattr(task, "value", task), _Job) for task in dict(lazy.dask).values()) == 1


def test_arrays_and_missing_columns(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 4))
    model = saved(tmp_path, np.column_stack([X, X.sum(axis=1)]), "last")
    lazy = model.predict(da.from_array(X, chunks=(70, 2)))
    assert lazy.shape == (200,)
    assert_allclose(lazy.compute(), model.predict(X), rtol=1e-9)
    with pytest.raises(eout.InputError, match="lacks"):
        saved(tmp_path / "other", customers(), "spend").predict(
            dd.from_pandas(NEW.drop(columns="plan"), npartitions=2)
        )
