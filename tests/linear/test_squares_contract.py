import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eout
from tests.linear.squares_naive import table

TWINS = ["LinearRegression", "Ridge", "RidgeClassifier", "RidgeCV", "Lasso", "ElasticNet", "LassoCV"]
ALL = [*(getattr(eout, name)() for name in TWINS), eout.BestSubsetRegressor()]
each = pytest.mark.parametrize("model", ALL, ids=repr)


def target_for(model, y):
    return y > np.median(y) if is_classifier(model) else y


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("targets", [None, 1, 3])
def test_has_the_interface_of_its_twin(name, targets):
    ours, theirs = getattr(eout, name)(), getattr(linear_model, name)()
    assert list(inspect.signature(ours.fit).parameters) == list(inspect.signature(theirs.fit).parameters)
    X, y, _ = table(40, 4, targets=None if name in ("LassoCV", "RidgeClassifier") else targets)
    y = y.astype(int) % (1 + (targets or 1)) if is_classifier(ours) else y
    ours.fit(X, y), theirs.fit(X, y)
    for public in (name for name in dir(theirs) if not name.startswith("_")):
        assert hasattr(ours, public), public
        if public.endswith("_"):
            assert np.shape(getattr(ours, public)) == np.shape(getattr(theirs, public)), public
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-2)


@each
def test_works_in_a_search_on_a_frame_and_pickles(model):
    X, y, _ = table(60, 4)
    X, y = pd.DataFrame(X, columns=list("abcd")), target_for(model, y)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__fit_intercept": [False, True]}, cv=2).fit(X, y)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("abcd")
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("kind", [eout.RidgeCV, eout.LassoCV])
def test_groups_reach_the_splitter(kind):
    X, y, _ = table(60, 4)
    groups = np.arange(60) % 6
    expected = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(kind(cv=GroupKFold(3))).fit(X, y, groups=groups)
    assert_array_equal(routed[-1].coef_, expected.coef_)


@each
@pytest.mark.parametrize(
    ("shape", "form"), [((30, 4), np.array), ((12, 300), np.array), ((90, 700), sparse.csr_array)]
)
@pytest.mark.parametrize(("cell", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")])
def test_a_bad_cell_is_named(model, shape, form, cell, word):
    X, y, _ = table(*shape)
    X[3, 2] = cell
    with pytest.raises(ValueError, match=word):
        clone(model).fit(form(X), target_for(model, y))


@each
@pytest.mark.parametrize("shape", [(12, 3), (12, 80)])
def test_constant_columns_leave_only_the_intercept(model, shape):
    y = target_for(model, np.arange(12.0))
    assert_allclose(clone(model).fit(np.full(shape, 0.1), y).coef_, 0, atol=1e-12)


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(0)
    X = rng.random((500_000, 24), np.float32) + np.arange(24, dtype=np.float32)
    return X, X[:, :9] @ rng.normal(size=9).astype(np.float32) + rng.random(len(X), np.float32)


@pytest.mark.parametrize("model", [*ALL[:2], ALL[3], eout.Lasso(0.001)], ids=repr)
def test_float32_fit_agrees_with_float64(model, tall):
    X, y = tall
    single, double = clone(model).fit(X, y), clone(model).fit(X.astype(float), y.astype(float))
    assert single.coef_.dtype == single.predict(X[:3]).dtype == np.float32
    assert_allclose(single.coef_, double.coef_, rtol=2**-23)
    assert_allclose(single.intercept_, double.intercept_, rtol=2**-23)


@pytest.mark.parametrize("model", [*ALL, eout.RidgeCV(cv=5), eout.Ridge(penalize_intercept=True)], ids=repr)
def test_tall_fit_needs_little_extra_memory(model, tall, monkeypatch):
    monkeypatch.setattr("eout.core.context.count_cores", lambda: 2)  # Each thread has its own buffers.
    X, y = tall[0].astype(float), target_for(model, tall[1].astype(float))
    clone(model).fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    clone(model).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
