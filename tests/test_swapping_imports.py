"""An engineer's scikit-learn script, run with its own classes and then with eout's."""

from types import SimpleNamespace

import joblib
import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import all_estimators

import eout


def customers(n_rows=240):
    rng = np.random.default_rng(0)
    age, spend, plan = rng.normal(40, 10, n_rows), rng.gamma(3, 20, n_rows), rng.choice(list("abc"), n_rows)
    leaves = (age - 40) / 8 - (spend - 60) / 30 + (plan == "a") + rng.logistic(size=n_rows) > 0
    words = rng.integers(0, 900, (n_rows, 6)) + 100 * leaves[:, None] * (rng.random((n_rows, 6)) < 0.5)
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    table = pl.DataFrame(
        {"age": age, "spend": np.where(spend < 15, np.nan, spend), "plan": plan, "note": notes}
    )
    return table, np.where(leaves, "leaves", "stays")


def script(lib, folder):
    table, labels = customers()
    frame, found = table.to_pandas(), {}
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, ["age", "spend"]), (OneHotEncoder(sparse_output=False), ["plan"])
    )
    X = columns.set_output(transform="pandas").fit_transform(frame)

    members = [
        ("svm", lib.SVC(tol=1e-6)),
        ("near", lib.KNeighborsClassifier(15)),
        ("ridge", lib.RidgeClassifier()),
    ]
    stack = make_pipeline(columns, StackingClassifier(members, lib.LogisticRegression(tol=1e-6), cv=2))
    search = GridSearchCV(
        stack, {"stackingclassifier__svm__C": np.array([0.3, 3])}, cv=2, scoring="neg_log_loss", n_jobs=2
    )
    with joblib.parallel_config("threading"):
        joblib.dump(search.fit(frame, labels), folder / "search.joblib")
    served = joblib.load(folder / "search.joblib", mmap_mode="r")
    found["grid"], found["stack"] = search.cv_results_["mean_test_score"], served.predict_proba(frame)

    calibrated = CalibratedClassifierCV(lib.SVC(kernel="linear", tol=1e-6), cv=2)
    found["calibrated"] = calibrated.fit(pl.from_pandas(X), labels == "leaves").predict_proba(
        pl.from_pandas(X)
    )
    found["kept"] = RFE(lib.LogisticRegression(), n_features_to_select=2).fit(X, labels).ranking_
    found["lasso"] = SelectFromModel(lib.Lasso(0.05)).fit(X, (labels == "leaves") * 1.0).get_support()

    tags = np.column_stack([labels == "leaves", frame.plan == "a"])
    text = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(lib.SVC(tol=1e-6))).fit(frame.note, tags)
    found["tags"] = text.decision_function(frame.note[:20])
    graph = make_pipeline(
        KNeighborsTransformer(n_neighbors=9), lib.KNeighborsClassifier(metric="precomputed")
    )
    found["graph"] = graph.fit(X, labels).predict_proba(X + 0.1)

    spend = lib.KernelRidge(kernel="rbf").fit(X, frame.age / 10)
    found["dependence"] = partial_dependence(spend, X, [0], grid_resolution=5)["average"]
    found["importance"] = permutation_importance(
        spend, X, frame.age / 10, n_repeats=2, random_state=0
    ).importances
    return found


def test_changing_the_import_changes_no_result(tmp_path):
    ours, theirs = (script(lib, tmp_path) for lib in (eout, SimpleNamespace(**dict(all_estimators()))))
    for step, expected in theirs.items():
        assert_allclose(ours[step], expected, atol=1e-3, err_msg=step)
