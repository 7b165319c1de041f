"""Published answers that least squares and weight decay must reproduce."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold

from eout import BestSubsetRegressor, LinearRegression, Ridge, RidgeClassifier, RidgeCV

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{i}" for i in range(1, 6))]
LOG_LAMBDAS = np.arange(2, -11, -1)


@pytest.fixture
def check(answers):
    def compare(name, **values):
        entry = answers[name]
        assert values.keys() == entry["values"].keys()
        for key, value in values.items():
            assert_allclose(value, entry["values"][key], rtol=0, atol=entry["abs_tol"], err_msg=key)

    return compare


def labelled(path, delimiter=None):
    cells = np.loadtxt(path, delimiter=delimiter)
    return cells[:, :-1], cells[:, -1]


def decay(penalty, X, y):
    return RidgeClassifier(penalty, penalize_intercept=True).fit(X, y)


def error(model, X, y):
    return 1 - model.score(X, y)


def weights(model):
    return np.r_[model.intercept_, model.coef_]


@pytest.mark.parametrize("name", NIST)
def test_nist(data, name):
    (entry,) = (
        e for e in json.loads((data / "answers.json").read_text("utf-8"))["nist"] if e["name"] == name
    )
    cells = np.loadtxt(data / entry["file"], skiprows=60)
    X = cells[:, 1:] ** np.arange(1, entry["degree"] + 1) if entry["degree"] else cells[:, 1:]
    model = LinearRegression(fit_intercept=entry["intercept"]).fit(X, cells[:, 0])
    first = 0 if entry["intercept"] else 1
    assert model.rank_ == X.shape[1]
    assert_allclose(weights(model)[first:], entry["coef"], rtol=1e-7 if name == "Filip" else 1e-10)
    errors = np.r_[model.intercept_stderr_, model.coef_stderr_][first:]
    assert_allclose(errors, entry["coef_sd"], rtol=1e-6, atol=0 if entry["residual_sd"] else 1e-9)
    assert_allclose(model.residual_std_, entry["residual_sd"], rtol=1e-6, atol=1e-9)


@pytest.fixture(scope="module")
def caltech(data):
    def terms(X, y):
        a, b = X.T
        return np.column_stack([a, b, a**2, b**2, a * b, abs(a - b), abs(a + b)]), y

    return [terms(*labelled(data / "course/caltech" / name)) for name in ("in.dta", "out.dta")]


def test_caltech_weight_decay(caltech, check):
    train, test = caltech
    for question, penalty in ("q2", 0), ("q3", 0.001), ("q4", 1000):
        model = decay(penalty, *train)
        check(f"caltech_hw6_{question}", e_in=error(model, *train), e_out=error(model, *test))
    check("caltech_hw6_q5_q6", e_out=[error(decay(10.0**k, *train), *test) for k in range(-2, 3)])


@pytest.mark.parametrize(("name", "fitted"), [("q1_q2", np.arange(35) < 25), ("q3_q4", np.arange(35) >= 25)])
def test_caltech_validation(caltech, check, name, fitted):
    (X, y), (X_out, y_out) = caltech
    models = {k: LinearRegression().fit(X[fitted, :k], y[fitted]) for k in range(3, 8)}
    e_val, e_out = (
        [np.mean(np.sign(model.predict(A[:, :k])) != labels) for k, model in models.items()]
        for A, labels in ((X[~fitted], y[~fitted]), (X_out, y_out))
    )
    check(f"caltech_hw7_{name}", e_val=e_val, e_out=e_out)


def test_caltech_digits(data, check):
    sets = []
    for part in "train", "test":
        digit, a, b = np.loadtxt(data / f"course/caltech/features.{part}").T
        sets.append((np.column_stack([a, b, a * b, a**2, b**2]), digit))

    def errors(width, d):
        train, test = ((Z[:, :width], digit == d) for Z, digit in sets)
        model = decay(1, *train)
        return error(model, *train), error(model, *test)

    (e_in, plain), (bent_in, bent) = (np.transpose([errors(width, d) for d in range(10)]) for width in (2, 5))
    check("caltech_final_q7", e_in=e_in, e_out=plain, e_in_digit8=e_in[8])
    check("caltech_final_q8_q9", e_in=bent_in, e_out=bent, e_out_digit1=bent[1], gain=plain - bent)
    train, test = ((Z[np.isin(digit, (1, 5))], digit[np.isin(digit, (1, 5))] == 1) for Z, digit in sets)
    for penalty in 1, 0.01:
        model = decay(penalty, *train)
        values = {"e_in": error(model, *train), "e_out": error(model, *test), "w": weights(model)}
        check(f"caltech_final_q10_lambda{penalty}", **values)


@pytest.fixture(scope="module")
def ntu(data):
    return [labelled(data / f"course/ntu_foundations/hw4_{part}.dat") for part in ("train", "test")]


def test_ntu_weight_decay(ntu, check):
    train, test = ntu
    for question, penalty in ("q13", 10), ("q13_variant", 11.26), ("q18", 1), ("q20", 1e-8):
        model = decay(penalty, *train)
        check(f"ntu_hw4_{question}", e_in=error(model, *train), e_out=error(model, *test))


def test_ntu_choice_of_penalty(ntu, check):
    (X, y), test = ntu

    def choose(question, by, fitted, **sets):
        models = [decay(10.0**power, *fitted) for power in LOG_LAMBDAS]
        best = np.argmin([error(model, *sets[by]) for model in models])
        values = {name: error(models[best], *rows) for name, rows in sets.items()}
        check(f"ntu_hw4_{question}", log10_lambda=LOG_LAMBDAS[best], **values)

    for question, by in ("q14", "e_in"), ("q15", "e_out"):
        choose(question, by, (X, y), e_in=(X, y), e_out=test)
    first, rest = (X[:120], y[:120]), (X[120:], y[120:])
    for question, by in ("q16", "e_train"), ("q17", "e_val"):
        choose(question, by, first, e_train=first, e_val=rest, e_out=test)


def test_ntu_cross_validation(ntu, check):
    mistakes = make_scorer(lambda y, score: np.sum(np.sign(score) != y), greater_is_better=False)
    model = RidgeCV(10.0**LOG_LAMBDAS, cv=KFold(5), scoring=mistakes, penalize_intercept=True).fit(*ntu[0])
    check("ntu_hw4_q19", log10_lambda=np.log10(model.alpha_), e_cv=-model.best_score_ / 40)


def test_ng(data, check):
    X, y = labelled(data / "course/ng/ex1data1.txt", ",")
    model = LinearRegression().fit(X, y)
    check("ng_ex1_ls", theta=weights(model), cost=np.mean((model.predict(X) - y) ** 2) / 2)
    X, y = labelled(data / "course/ng/ex1data2.txt", ",")
    model, scaled = (LinearRegression().fit(A, y) for A in (X, (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)))
    check(
        "ng_ex1_multi", theta=weights(model), price=model.predict([[1650, 3]]), theta_scaled=weights(scaled)
    )


def test_esl_prostate(data, check):
    frame = pd.read_csv(data / "course/esl/prostate.data", sep="\t", index_col=0)
    X, y, train = frame.iloc[:, :8], frame["lpsa"], frame["train"] == "T"
    X = (X - X.mean()) / X.std(ddof=0)
    plain, subset, ridge = (
        m.fit(X[train], y[train]) for m in (LinearRegression(), BestSubsetRegressor(2), Ridge(27))
    )

    def mse(model):
        return np.mean((model.predict(X[~train]) - y[~train]) ** 2)

    z_score = weights(plain) / np.r_[plain.intercept_stderr_, plain.coef_stderr_]
    baseline = mse(BestSubsetRegressor(0).fit(X[train], y[train]))
    check(
        "esl_prostate_ls",
        coef=weights(plain),
        z_score=z_score,
        test_mse=mse(plain),
        baseline_test_mse=baseline,
    )
    check("esl_prostate_subset", coef=weights(subset)[np.r_[True, subset.support_]], test_mse=mse(subset))
    check("esl_prostate_ridge", coef=weights(ridge), test_mse=mse(ridge))


def test_esl_twos_and_threes(data, check):
    images = (np.loadtxt(data / f"course/usps/zip.{part}.gz") for part in ("train", "test"))
    train, test = ((rows[:, 1:], rows[:, 0]) for rows in (a[np.isin(a[:, 0], (2, 3))] for a in images))
    model = RidgeClassifier(alpha=0).fit(*train)
    check("esl_ex2_8_ls", e_in=error(model, *train), e_out=error(model, *test))
