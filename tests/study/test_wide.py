"""Wide tables: screening finds the few real columns, and never sees the rows that judge it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso as PeerLasso

import eout
from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.study.families import screened
from eout.study.families.candidate import fit_fold
from eout.study.families.ladder import candidates
from eout.study.families.lasso import LassoPath
from eout.study.features.screening import rank_columns
from tests.made_up import prepared

EFFECTS = {
    "sum": lambda t: t.x7 + t.x90,
    "curves": lambda t: t.x7**2 - 1 + 1.5 * np.sin(2 * t.x90),
    "product": lambda t: t.x7 * t.x90,
}


def problem_of(table):
    return prepared(table, "y").problem


def noise(n_rows, n_columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, n_columns))).add_prefix("x")


def chosen(problem, rows=None):
    names, n_chosen = rank_columns(problem, np.arange(len(problem)) if rows is None else rows, Context())
    return names[:n_chosen]


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("is_class", [True, False])
def test_two_real_columns_stand_out(effect, is_class):
    table = noise(300, 600)
    signal = EFFECTS[effect](table)
    found = chosen(
        problem_of(table.assign(y=signal > 0 if is_class else signal + 0.3 * noise(len(table), 1, seed=5).x0))
    )
    assert {"x7", "x90"} <= set(found)
    assert len(found) <= 4


def test_categories_gaps_and_lopsided_flags_are_found():
    table, rng = noise(400, 100), np.random.default_rng(1)
    table["kind"], table["flag"] = rng.choice(list("abcd"), 400), (rng.random(400) < 0.92) * 1.0
    table.loc[rng.random(400) < 0.3, "x5"] = np.nan
    y = (table.kind == "c") + 2 * table.flag + table.x5.isna() + 0.3 * rng.normal(size=400)
    assert {"kind", "flag", "x5"} <= set(chosen(problem_of(table.assign(y=y))))


def test_a_fold_screens_without_the_targets_that_judge_it():
    table = noise(200, 100)
    problem = problem_of(table.assign(y=EFFECTS["sum"](table)))
    analysis, assessment = problem.folds[0]
    y = problem.y.copy()
    y[assessment] = 100 * problem.inputs.numbers[assessment, 3]
    other = dataclasses.replace(problem, y=y)
    assert rank_columns(other, analysis, Context()) == rank_columns(problem, analysis, Context())


def test_noise_is_not_taken_for_a_pattern():
    table = noise(100, 1000)
    result = eout.learn(
        table.assign(y=noise(len(table), 1, seed=5).x0 > 0), target="y", models=["linear", "constant"]
    )
    assert result.to_dict()["chosen"]["name"] == "constant"


def test_screened_members_read_the_whole_table(monkeypatch):
    monkeypatch.setattr(screened, "MOST_UNSCREENED", 50)
    monkeypatch.setattr(screened, "MANY", 12)
    table, rng = noise(90, 100), np.random.default_rng(1)
    table = table.assign(other=rng.choice(list("xyz"), 90), kind=rng.choice(list("abc"), 90))
    table.loc[::7, "x90"] = np.nan
    problem = problem_of(table.assign(y=table.x7 + table.x90.fillna(1) + 3 * (table.kind == "b")))
    fold, narrowed = problem.folds[0], candidates(problem, None, False)[1:]
    assert {each.family for each in narrowed if isinstance(each, screened.Screened)} >= {"linear", "boosting"}
    for candidate in narrowed:
        fit = fit_fold(problem, candidate, fold, range(1), Context())
        predicted = Ensemble((1.0,), (fit.members[0],), problem.task).predict(
            problem.inputs.take(fold.assessment), Context()
        )
        np.testing.assert_allclose(predicted, fit.outputs[0].ravel(), atol=1e-3, err_msg=candidate.name)


def test_the_lasso_agrees_with_scikit_learn_and_keeps_only_what_it_uses():
    table = noise(100, 100)
    problem = problem_of(table.assign(y=EFFECTS["sum"](table) + 0.3 * noise(len(table), 1, seed=5).x0))
    fold, X = problem.folds[0], problem.inputs.numbers
    member, scores = next(LassoPath().fit_path(problem, fold, [0.3], 0, Context()))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), problem.y[fold.analysis]
    alpha = 0.3 * np.abs(X[fold.analysis].T @ (y - y.mean())).max() / len(y)
    peer = PeerLasso(alpha, tol=1e-10).fit(X[fold.analysis], y)
    np.testing.assert_allclose(scores.ravel(), peer.predict(X[fold.assessment]), atol=1e-3)
    assert member.parts[0].encoder.width == np.count_nonzero(peer.coef_) < 6


def test_a_saved_model_names_and_uses_the_real_columns(tmp_path):
    table = noise(500, 300)
    table["y"] = np.where(EFFECTS["sum"](table) > 0, "up", "down")
    result = eout.learn(table[:200], target="y", models=["linear"])
    result.save(tmp_path / "out")
    assert {"x7", "x90"} <= {term["column"] for term in result.to_dict()["coefficients"]["terms"]}
    predicted = eout.load(tmp_path / "out" / "model.eout").predict(table[200:].drop(columns="y"))
    assert np.mean(np.asarray(predicted) != table.y[200:]) < 0.07
