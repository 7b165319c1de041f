"""`learn(baselines=...)`, `learn(X, y)` and `check`."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import eout
from eout.study.data import seal
from tests.api.test_monitoring import learn, loans
from tests.made_up import noisy_line
from tests.study.test_scenarios import patients


def pipeline():
    columns = (OneHotEncoder(handle_unknown="ignore"), ["town"]), ("passthrough", ["debt", "age"])
    return make_pipeline(make_column_transformer(*columns), LogisticRegression())


def test_a_pipeline_is_fitted_on_training_rows_alone_and_changes_nothing():
    fitted, asked = [], []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            fitted.append(set(X.loan_id))
            return self

        def predict(self, X):
            asked.append(set(X.loan_id))
            return np.full(len(X), "good")

    table = loans(600, 0).assign(loan_id=np.arange(600))
    mine, plain = pipeline(), learn(table).to_dict()
    found = learn(table, baselines={"mine": mine, "spy": Spy(), "broken": LinearRegression()}).to_dict()
    assert (found["id"], found["test"]) == (plain["id"], plain["test"]) and not hasattr(mine[-1], "coef_")
    training, sealed = table.iloc[sorted(fitted[-1])], table.iloc[sorted(asked[-1])]
    assert (len(training), len(sealed)) == tuple(found["rows"].values()) and len(fitted) == 6
    assert not any(rows & (others | asked[-1]) for rows, others in zip(fitted, asked, strict=True))
    ours, _, broken = found["baselines"]
    error = (mine.fit(training, training.y).predict(sealed) != sealed.y).mean()
    assert ours["test"]["estimate"] == pytest.approx(error)
    assert ours["difference"]["estimate"] == pytest.approx(found["test"]["estimate"] - error)
    assert broken["error"] and [line["status"] for line in found["ladder"][-3:]] == [
        "finished",
        "finished",
        "skipped",
    ]


@pytest.mark.parametrize("form", ["file", "polars"])
def test_bare_estimators_and_pipelines_take_any_table(form, tmp_path):
    table = loans(400, 0).assign(w=1 + np.arange(400) % 3)
    table.loc[:20, "noise"] = np.nan
    table.to_csv(path := tmp_path / "loans.csv", index=False)
    baselines = {"linear": LogisticRegression(), "mine": pipeline()}
    result = learn(
        path if form == "file" else pl.read_csv(path), baselines=baselines, weight="w", out=tmp_path / "out"
    )
    bare, mine = result.to_dict()["baselines"]
    assert (bare["name"], bare["error"], mine["inputs"]) == ("linear (yours)", None, "as given")
    assert "'linear' minus 'mine'" in " ".join(str(result).split())
    assert eout.load(tmp_path / "out").result["baselines"][1]["rank"] in (1, 2, 3)


def test_inputs_and_answers_may_come_apart():
    table = noisy_line(200)
    X, y, whole = table.drop(columns="y"), table.y, learn(table)
    assert learn(X, y.set_axis(y.index[::-1])).to_dict()["test"] == whole.to_dict()["test"]
    result = learn(X.to_numpy(), list(y), baselines={"line": LinearRegression()})
    assert result.model.predict(X.to_numpy()) == pytest.approx(whole.model.predict(X))
    assert abs(result.to_dict()["baselines"][0]["difference"]["estimate"]) < 0.05
    assert learn(X[:150], y[:150], test_data=(X[150:], y[150:])).to_dict()["test"]["rows"] == 50
    with pytest.raises(eout.InputError, match="200 rows and 199 answers"):
        learn(X, y[1:])


def test_check_finds_a_leak_and_reads_no_sealed_row():
    table = loans(500, 0).assign(outcome=lambda rows: rows.y + "!")
    found = eout.check(table, "y").to_dict()
    assert [(each["code"], each["columns"]) for each in found["findings"]] == [("target-leak", ["outcome"])]
    assert found["validation"]["high"] < found["validation"]["constant"]["estimate"]
    is_sealed = seal.uniform_hash(np.arange(500)) < 0.2
    changed = table.assign(debt=table.debt.where(~is_sealed, table.debt + 100))
    assert is_sealed.sum() == found["rows"]["test"] and eout.check(changed, "y").to_dict() == found


def test_check_gives_the_number_for_new_groups():
    check = eout.check(patients(), "y")
    [scenario] = check.to_dict()["scenarios"]
    assert scenario["for"] == "new-groups" and scenario["low"] > check.to_dict()["validation"]["estimate"]
    assert "eout check DATA --target y --group who" in " ".join(str(check).split())
