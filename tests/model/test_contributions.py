import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import eout
from eout.core.context import Context
from eout.learners.trees.shapley import TreeShapley
from eout.model.reasons import reason_columns
from eout.model.shapley import BACKGROUND_ROWS, Owners
from tests.made_up import customers

CONTEXT = Context(threads=1)


def by_definition(worth, n_players):
    """Return players x rows: each player's mean gain over every set of the others."""
    sets = [frozenset(c) for k in range(n_players + 1) for c in itertools.combinations(range(n_players), k)]
    worths = {own: worth(own) for own in sets}
    return np.array(
        [
            sum((worths[s | {j}] - worths[s]) / math.comb(n_players - 1, len(s)) for s in sets if j not in s)
            for j in range(n_players)
        ]
    ) / n_players  # fmt: skip


def every_combination(columns):
    return np.array(list(itertools.product(*columns.T)))


def grown(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 3)), rng.integers(9, size=600)])
    y = X[:, 0] * X[:, 1] * (X[:, 3] % 2) + np.sin(2 * X[:, 2]) + X[:, 0]
    X[::7, 1] = np.nan
    if n_classes:
        model = eout.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3, categorical_features=[3])
        return model.fit(X, np.digitize(y, [-0.5, 0.5]))._predictor, X
    return eout.HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=3).fit(X, y)._predictor, X


def test_trees_match_shap():
    shap = pytest.importorskip("shap")
    predictor, X = grown(0)
    X, trees = np.nan_to_num(X).astype(np.float32).astype(float), []
    for own in predictor.trees.split([1] * len(predictor.trees.sizes)):
        left, values = own.nodes["left"].astype(int), np.zeros((len(own.nodes), 1))
        values[own.nodes["n_entries"] > 0, 0] = own.values
        children = np.where(left > 0, [left, left + 1], -1)
        trees.append(
            dict(zip(("children_left", "children_right"), children, strict=True))
            | {
                "children_default": children[0],
                "features": np.where(left > 0, own.nodes["feature"].astype(int), -2),
            }
            | {
                "thresholds": own.nodes["threshold"],
                "values": values,
                "node_sample_weight": np.ones(len(left)),
            }
        )
    peer = shap.TreeExplainer(
        {"trees": trees}, every_combination(X[1:4]), feature_perturbation="interventional"
    )
    ours = TreeShapley(predictor, X[1:4], np.arange(4))
    assert_allclose(
        ours.contributions(X[:150], np.ones((150, 1)), CONTEXT), peer.shap_values(X[:150]), atol=1e-6
    )
    assert_allclose(ours.base - predictor.baseline, peer.expected_value, atol=1e-6)


@pytest.mark.parametrize("players", [[0, 1, 2, 3], [0, 1, 0, 2]])
def test_trees_match_the_definition_with_categories_gaps_classes_and_shared_players(players):
    (predictor, X), players = grown(3), np.array(players)
    rows, directions = X[:30], np.random.default_rng(1).normal(size=(30, 3))
    picks = every_combination(np.tile(np.arange(5, 9)[:, None], players.max() + 1))
    background = X[picks[:, players], np.arange(4)]

    def worth(present):
        mixed = np.where(np.isin(players, list(present)), rows[:, None], background)
        scores = predictor.scores(mixed.reshape(-1, 4), CONTEXT).reshape(len(rows), -1, 3)
        return (scores.mean(axis=1) * directions).sum(axis=1)

    ours = TreeShapley(predictor, X[5:9], players).contributions(rows, directions, CONTEXT)
    assert_allclose(ours.T, by_definition(worth, players.max() + 1), atol=1e-10)


def planted(n_rows=500):
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.4, n_rows)
    table = pd.DataFrame(
        {"up": size * rng.lognormal(0, 0.2, n_rows), "down": size, "kind": rng.choice(list("abc"), n_rows)}
    )
    kind = table["kind"] == "a"
    return table.assign(
        y=3 * table.up - 2 * table.down - 2 + kind * (1 + table.up) + rng.normal(0, 0.2, n_rows)
    )


@pytest.mark.parametrize(
    "family", ["linear", "additive", "ebm", "polynomial", "kernel", "forest", "boosting"]
)
def test_every_family_is_near_the_shapley_values_of_its_predictions(family):
    table = planted()
    model = eout.learn(table, "y", models=[family], folds=2, test_size=0).model
    inputs, owners = model.parse(model.read(table[:20]))[0], Owners(model.schema)
    background = model.profile.background(model.schema, BACKGROUND_ROWS)
    pairs = [
        own.take(rows.ravel()) for own, rows in zip((inputs, background), np.indices((20, 64)), strict=True)
    ]

    def worth(present):
        mixed = owners.mixed(*pairs, ~np.isin(np.arange(3), list(present))[None])
        return model.ensemble.predict(mixed, CONTEXT).reshape(20, -1).mean(axis=1)

    *pushes, base = model.explain(table[:20], base=True).values()
    assert_allclose(sum(pushes) + base, model.predict(table[:20]), rtol=1e-9)
    assert np.ptp(base) == 0
    assert base[0] == pytest.approx(table.y.mean(), abs=0.25)
    error = np.sqrt(np.mean(np.square(pushes - by_definition(worth, 3)))) / np.std(pushes)
    assert error < (1e-5 if family in ("linear", "additive") else 0.15)


@pytest.mark.parametrize("target", ["churn", "plan"])
def test_a_blend_of_classes_adds_up_whatever_the_batch(target):
    table = customers().drop(columns="spend")
    result = eout.learn(
        table, target, models=["linear", "kernel", "forest", "boosting", "blend"], folds=2, prefer="accurate"
    )
    frame, probabilities = result.contributions(table[5:60]), result.model.predict_proba(table[5:60])
    expected = probabilities[:, 1] if target == "churn" else probabilities.max(axis=1)
    assert_allclose(frame.sum(axis=1), expected, atol=1e-6)
    assert frame["(base)"].nunique() <= (1 if target == "churn" else 3)
    assert_allclose(result.contributions(table[9:10]).loc[9], frame.loc[9], atol=1e-6)


def test_counts_add_up_with_their_exposure():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"risk": rng.normal(size=600), "years": rng.uniform(0.5, 3, 600)})
    table["claims"] = rng.poisson(table.years * np.exp(0.5 * table.risk))
    result = eout.learn(table, "claims", exposure="years", models=["linear"])
    frame = result.contributions(table)
    assert_allclose(frame.sum(axis=1), result.model.predict(table), rtol=1e-9)
    assert min(frame[name].corr(table[name]) for name in ("risk", "years")) > 0.85


def test_reasons_push_towards_the_decision():
    table = customers().drop(columns="spend")
    model = eout.learn(table, "churn", models=["linear"], cost=(3, 1)).model
    inputs = model.parse(cells := model.read(table))[0]
    predicted = model.ensemble.predict(inputs, CONTEXT)
    reasons = pd.DataFrame(reason_columns(model, model.decision, cells, inputs, predicted, CONTEXT))
    sides = np.where(model.predict(table) == "yes", 1, -1)
    assert set(sides) == {1, -1}
    for rank in "123":
        assert ((reasons[f"push_{rank}"] * sides > 0) == reasons[f"reason_{rank}"].notna()).all()
    assert reasons["reason_1"].notna().mean() > 0.9
    assert_allclose(reasons.filter(regex="push|base").sum(axis=1), predicted[:, 1], atol=1e-6)
