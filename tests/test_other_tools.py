"""The estimators in SHAP, skl2onnx and MLflow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

import eout
from eout.interop import register_onnx_converters, to_shap, trusted_types
from tests.test_same_meaning import OURS, output_of, quick

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

TREES = [name for name in OURS if name.startswith(("DecisionTree", "RandomForest", "Hist", "Bagging"))]
LINEAR = [name for name, kind in OURS.items() if kind.__module__.startswith("eout.estimators.linear")]


def problems(model, missing=True):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4)).astype(np.float32).astype(np.float64)
    y = X[:, 0] * X[:, 1] + X[:, 2]
    if missing and get_tags(model).input_tags.allow_nan:
        X[rng.random(X.shape) < 0.1] = np.nan
    if is_classifier(model):
        return [(X, (y > 0).astype(int)), (X, np.array(["low", "mid", "top"])[np.digitize(y, [-0.5, 0.5])])]
    return [(X, y)]


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("name", TREES)
def test_shap_values_add_up_to_the_prediction(name, background):
    shap = pytest.importorskip("shap")
    for X, y in problems(model := quick(name)):
        model.fit(X, y)
        described = to_shap(model, X if name.startswith(("Hist", "Bagging")) else None)
        found = shap.TreeExplainer(described, X[:40] if background else None)(X[:20])
        method = next(
            each for each in ("decision_function", "predict_proba", "predict") if hasattr(model, each)
        )
        assert_allclose(
            found.values.sum(axis=1) + found.base_values, getattr(model, method)(X[:20]), atol=1e-6
        )


def test_shap_values_are_those_of_scikit_learns_booster():
    shap = pytest.importorskip("shap")
    ((X, y),) = problems(ours := eout.HistGradientBoostingRegressor(max_iter=3), missing=False)
    expected = shap.TreeExplainer(HistGradientBoostingRegressor(max_iter=3).fit(X, y)).shap_values(X)
    assert_allclose(shap.TreeExplainer(to_shap(ours.fit(X, y), X)).shap_values(X), expected, atol=1e-4)


def test_what_shap_cannot_take_is_refused():
    ((X, y),) = problems(eout.Ridge())
    with pytest.raises(eout.InputError, match="not one of eout's trees"):
        to_shap(eout.Ridge().fit(X, y))
    with pytest.raises(eout.InputError, match="Give to_shap rows"):
        to_shap(eout.HistGradientBoostingRegressor(max_iter=2).fit(X, y))
    with pytest.raises(eout.InputError, match="categories"):
        to_shap(eout.HistGradientBoostingRegressor(max_iter=2, categorical_features=[0]).fit(X.round(), y), X)


def in_onnx(model, X, **options):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    register_onnx_converters()
    graph = skl2onnx.to_onnx(model, X[:1], **options)
    return runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [*TREES, *LINEAR, "AdaBoostClassifier"])
def test_onnx_runtime_gives_the_same_answers(name, dtype):
    for X, y in problems(model := quick(name)):
        model.fit(X, y)
        if not is_classifier(model):
            assert_allclose(in_onnx(model, X.astype(dtype))[0][:, 0], model.predict(X), atol=1e-5)
            continue
        labels, scores = in_onnx(model, X.astype(dtype), options={"zipmap": False})
        assert_array_equal(labels, model.predict(X))
        if hasattr(model, "predict_proba"):
            assert_allclose(scores, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        eout.SVC(),
        eout.SVC(kernel="linear"),
        eout.SVC(probability=True, random_state=0),
        eout.KNeighborsClassifier(),
        eout.KNeighborsRegressor(p=1),
        eout.KMeans(3, random_state=0),
    ],
    ids=str,
)
def test_onnx_by_the_converters_of_the_namesakes(model):
    for X, y in problems(model):
        model.fit(X[:80], y[:80])
        found = in_onnx(
            model, X[80:].astype(np.float32), options={"zipmap": False} if is_classifier(model) else None
        )
        if is_classifier(model):
            assert_array_equal(found[0], model.predict(X[80:]))
        else:
            assert_allclose(found[0].ravel(), model.predict(X[80:]), atol=1e-5)
        if hasattr(
            model, "predict_proba"
        ):  # ONNX Runtime couples pairs of classes only roughly, as libsvm does.
            assert_allclose(found[1], model.predict_proba(X[80:]), atol=1e-2)


def test_onnx_takes_a_pipeline_with_its_default_options():
    _, (X, y) = problems(eout.LogisticRegression())
    model = make_pipeline(StandardScaler(), eout.LogisticRegression()).fit(X, y)
    _, chances = in_onnx(model, X.astype(np.float32))
    assert_allclose([row["mid"] for row in chances], model.predict_proba(X)[:, 1], atol=1e-5)


def test_onnx_thresholds_part_neighbouring_floats():
    X = np.float32(1) + np.arange(8, dtype=np.float32)[:, None] * np.finfo(np.float32).eps
    model = eout.HistGradientBoostingRegressor(loss="poisson", min_samples_leaf=1, max_iter=5).fit(
        X, np.arange(8)
    )
    assert_allclose(in_onnx(model, X)[0][:, 0], model.predict(X), rtol=1e-5)


@pytest.mark.parametrize("name", sorted(OURS))
def test_skops_keeps_every_estimator(name):
    skops = pytest.importorskip("skops.io")
    X, y = problems(model := quick(name))[-1]
    expected = output_of(model.fit(X, y))(X)
    assert_array_equal(output_of(skops.loads(skops.dumps(model), trusted=trusted_types(model)))(X), expected)


def test_mlflow_saves_in_its_default_format(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    _, (X, y) = problems(forest := quick("RandomForestClassifier"))
    model = make_pipeline(StandardScaler(), forest).fit(X, y)
    mlflow.sklearn.save_model(
        model, "saved", skops_trusted_types=trusted_types(model), pip_requirements=["eout"]
    )
    assert (tmp_path / "saved" / "model.skops").exists()
    assert_array_equal(mlflow.pyfunc.load_model("saved").predict(X), model.predict(X))
