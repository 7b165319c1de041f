import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import ExtraTreeRegressor

from eout import SVC, BaggingClassifier, BaggingRegressor, DecisionStump, InputError


def classes(n_rows):
    return make_classification(n_rows, 8, n_informative=5, n_classes=3, random_state=0)


def numbers(n_rows):
    return make_friedman1(n_rows, 6, noise=1, random_state=0)


@pytest.mark.parametrize(("kind", "table"), [(BaggingClassifier, classes), (BaggingRegressor, numbers)])
def test_is_as_accurate_as_scikit_learn(kind, table):
    (X, y), peer = table(2500), getattr(ensemble, kind.__name__)
    assert peer().get_params() == kind().get_params()
    ours, theirs = (
        each(n_estimators=40, oob_score=True, random_state=0).fit(X[:500], y[:500]) for each in (kind, peer)
    )
    assert ours.score(X[500:], y[500:]) > theirs.score(X[500:], y[500:]) - 0.02
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.03)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("member", [None, DecisionStump(), KNeighborsClassifier(3), SVC()])
def test_probabilities_are_the_mean_over_members(member, form):
    X, y = classes(120)
    y[0] = -1  # A class that some samples lack, and that sorts first.
    options = {"max_features": 5, "bootstrap_features": True, "random_state": 0}
    model, serial = (BaggingClassifier(member, **options, n_jobs=n).fit(form(X), y) for n in (None, 1))
    expected = np.zeros((120, 4))
    for each, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        if hasattr(each, "predict_proba"):
            expected[:, each.classes_] += each.predict_proba(form(X[:, columns])) / 10
        else:
            expected += np.eye(4)[each.predict(X[:, columns])] / 10
    assert_allclose(model.predict_proba(form(X)), expected, atol=1e-12)
    assert_array_equal(model.predict_proba(form(X)), serial.predict_proba(form(X)))


def test_the_decision_function_is_the_mean_over_members():
    X, y = classes(120)
    model = BaggingClassifier(SVC(), 3, random_state=0).fit(X, y)
    assert_allclose(
        model.decision_function(X), np.mean([each.decision_function(X) for each in model.estimators_], axis=0)
    )
    assert not hasattr(BaggingClassifier(), "decision_function")


@pytest.mark.parametrize(
    "member", [LinearRegression(), make_pipeline(PolynomialFeatures(3), LinearRegression())]
)
@pytest.mark.parametrize("options", [{}, {"bootstrap": False, "max_samples": 0.5}, {"bootstrap": "disjoint"}])
@pytest.mark.filterwarnings("ignore:.*in every sample")
def test_members_are_fitted_to_their_samples_and_score_the_other_rows(member, options):
    x = np.linspace(-1, 1, 60)
    X, y = x[:, None], np.sin(3 * x)
    model = BaggingRegressor(member, 4, oob_score=True, random_state=0, **options).fit(X, y)
    each = np.array([member.fit(X[rows], y[rows]).predict(X) for rows in model.estimators_samples_])
    assert_allclose(model.predict(X), each.mean(axis=0), atol=1e-9)
    seen = [np.isin(np.arange(60), rows) for rows in model.estimators_samples_]
    assert_allclose(
        model.oob_prediction_, np.ma.array(each, mask=seen).mean(axis=0).filled(np.nan), atol=1e-9
    )


def test_each_scheme_draws_what_it_promises():
    X, y = numbers(1003)

    def samples(**options):
        return BaggingRegressor(DummyRegressor(), 5, random_state=0, **options).fit(X, y).estimators_samples_

    assert all(len(rows) == 1003 and 590 < len(set(rows)) < 680 for rows in samples())
    assert all(len(set(rows)) == 300 for rows in samples(bootstrap=False, max_samples=300))
    assert sorted(np.concatenate(samples(bootstrap="disjoint"))) == list(range(1003))
    assert len(set(np.concatenate(samples(bootstrap="disjoint", max_samples=0.1)))) == 500


@pytest.mark.parametrize("bootstrap", [True, False, "disjoint"])
def test_weights_count_under_every_scheme(bootstrap):
    y, weights = np.tile([0.0, 1.0, 1e6], 1000), np.tile([1.0, 3.0, 0.0], 1000)
    model = BaggingRegressor(DummyRegressor(), bootstrap=bootstrap, random_state=0).fit(
        y[:, None], y, weights
    )
    assert model.predict([[0]]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_scale_of_the_target_does_not_matter(scale):
    X, y = numbers(900)
    plain, scaled = (
        BaggingRegressor(random_state=0).fit(X[:400], s * y[:400]).score(X[400:], s * y[400:])
        for s in (1, scale)
    )
    assert scaled == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("member", [None, ExtraTreeRegressor()])
def test_a_warm_start_equals_one_fit(member):
    X, y = numbers(80)
    Y = np.column_stack([y, -y])
    grown = BaggingRegressor(member, 3, warm_start=True, random_state=0).fit(X, Y)
    first = grown.estimators_[0]
    assert grown.set_params(n_estimators=7).fit(X, Y).estimators_[0] is first
    assert_array_equal(grown.predict(X), BaggingRegressor(member, 7, random_state=0).fit(X, Y).predict(X))
    assert len(grown.estimators_samples_) == 7


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"max_samples": 1.5},
        {"max_features": 7},
        {"bootstrap": "no"},
        {"estimator": "tree"},
        {"bootstrap": False, "max_samples": 31},
        {"bootstrap": False, "oob_score": True},
        {"bootstrap": "disjoint", "n_estimators": 31},
        {"bootstrap": "disjoint", "max_samples": 4},
    ],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError):
        BaggingRegressor(**options).fit(*numbers(30))
