"""The additive booster, its simplification and their predictor, on arrays."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.learners.additive.axes import LEVELS, LINES, STEPS, Axis, round_points
from eout.learners.additive.booster import AdditiveBooster, AdditiveSettings, bin_features
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.predictor import AdditivePredictor, Term
from eout.learners.additive.simplify import simplify
from eout.learners.additive.steps import new_workspace, take_steps
from eout.learners.additive.tables import PageLimits

CONTEXT = Context(1)
IS_CATEGORY = np.array([False, False, False, True, False])
FREE = np.zeros(5, dtype=int)


def rows(n_rows=2000, seed=0):
    """Three numbers, a category and a useless number; and their true score."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 5)).astype(np.float32).astype(np.float64)
    X[:, 3] = rng.integers(0, 6, n_rows)
    X[rng.random(n_rows) < 0.1, 0] = np.nan
    return X, np.nan_to_num(np.sin(3 * X[:, 0]), nan=1.0) + 2 * X[:, 1] * X[:, 2] + (X[:, 3] % 3 == 1)


def boost(X, y, name="squared_error", n_classes=0, weights=None, directions=FREE, n_rounds=30):
    loss = AdditiveLoss.of(name, y, n_classes, np.ones(len(y)) if weights is None else weights)
    booster = AdditiveBooster(bin_features(X, IS_CATEGORY, directions, 24), loss, AdditiveSettings(), 0)
    booster.grow_to(n_rounds, CONTEXT)
    return booster


def simplified(booster, X, directions=FREE, **limits):
    return simplify(
        booster.predictor(), X, booster.loss, IS_CATEGORY, directions, PageLimits(**limits), 0, CONTEXT
    )


def noisy(signal, name, n_classes):
    rng = np.random.default_rng(1)
    if n_classes:
        scores = signal[:, None] * np.arange(n_classes)
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return rng.poisson(np.exp(signal + 1)) if name == "poisson" else signal + rng.normal(0, 0.3, len(signal))


def random_predictor(seed):
    rng = np.random.default_rng(seed)
    axes = [
        Axis.of_numbers(0, LINES, np.array([-0.5, 0.0, 0.7])),
        Axis.of_numbers(1, STEPS, np.sort(rng.uniform(-1, 1, 3))),
        Axis.of_numbers(2, LINES, np.array([-0.9, 0.2])),
        Axis(3, LEVELS, np.array([0.0, 2.0, 5.0]), np.array([2, 1, 2])),
    ]
    sides = [*itertools.combinations(axes, 1), *itertools.combinations(axes, 2)]
    terms = tuple(Term(own, rng.normal(size=(*(axis.size for axis in own), 2))) for own in sides)
    return AdditivePredictor(terms, rng.normal(size=2))


def by_hand(table, axes, row):
    if not axes:
        return table
    axis, x = axes[0], row[axes[0].feature]
    entries = np.array([by_hand(part, axes[1:], row) for part in table])
    if axis.kind == LEVELS:
        return entries[dict(zip(axis.points, axis.cells, strict=True)).get(x, 0)]
    if np.isnan(x):
        return entries[0]
    if axis.kind == STEPS:
        return entries[1 + sum(x >= axis.points)]
    return np.array([np.interp(x, axis.points, column) for column in entries[1:].T])


def test_scores_are_the_tables_read_by_hand():
    predictor, X = random_predictor(0), rows(40)[0]
    X[0, 1], X[1, 2], X[2, 3] = predictor.terms[1].axes[0].points[1], np.inf, np.nan
    expected = np.array([[by_hand(table, axes, row) for axes, table in predictor.terms] for row in X])
    assert_allclose(predictor.contributions(X), expected, atol=1e-12)
    assert_allclose(predictor.scores(X, CONTEXT), predictor.intercept + expected.sum(axis=1), atol=1e-12)


def test_average_gives_the_mean_scores_and_merges_like_terms():
    predictors, X = [random_predictor(0), random_predictor(1)], rows(40)[0]
    mean = AdditivePredictor.average(predictors)
    assert_allclose(mean.scores(X, CONTEXT), np.mean([p.scores(X, CONTEXT) for p in predictors], axis=0))
    assert (mean.size()["term"], mean.size()["pair"]) == (14, 9)


@pytest.mark.parametrize("predictor", [random_predictor(0), AdditivePredictor((), np.ones(1))])
def test_arrays_restore_the_predictor(predictor):
    X, restored = rows(40)[0], AdditivePredictor.from_arrays(predictor.to_arrays(), 5)
    assert_array_equal(restored.scores(X, CONTEXT), predictor.scores(X, CONTEXT))


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("axes", (0, 0), 5),
        ("axes", (0, 1), 3),
        ("axes", (0, 2), 0),
        ("axes", (3, 2), 4),
        ("points", 0, 9.0),
        ("cells", -1, 7),
        ("terms", (0, 0), -1),
        ("terms", (0, 1), 4),
        ("tables", 0, np.nan),
    ],
)
def test_damaged_arrays_are_refused(name, place, value):
    arrays = random_predictor(0).to_arrays()
    arrays[name][place] = value
    with pytest.raises(InputError):
        AdditivePredictor.from_arrays(arrays, 5)


def test_a_step_is_a_shrunken_weighted_mean_of_each_block():
    X, signal = rows(300)
    grid, weights = bin_features(X, IS_CATEGORY, FREE, 8).grid, np.random.default_rng(0).random(300)
    cells = grid.codes[6] * grid.sizes[8] + grid.codes[8]  # The second number, and the category.
    residuals, table, gains = signal.copy(), np.zeros(grid.sizes[6] * grid.sizes[8]), np.empty(1)
    terms, work = np.array([[6, 8, 0]]), new_workspace(300, 256)
    take_steps(grid, terms, residuals, weights, table, gains, 0.5, 1.0, 2.0, 8, 0, work)
    assert_allclose(signal - residuals, table[cells])
    moves, blocks = np.unique(table[cells], return_inverse=True)
    assert len(moves) in (12, 18)
    assert_allclose(moves, 0.5 * np.bincount(blocks, weights * signal) / (np.bincount(blocks, weights) + 2.0))


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [("squared_error", 0), ("absolute_error", 0), ("poisson", 0), ("log_loss", 2), ("log_loss", 3)],
)
def test_every_loss_recovers_the_true_score(name, n_classes):
    (X, signal), (new, truth) = rows(4000), rows(500, seed=2)
    booster = boost(X, noisy(signal, name, n_classes), name, n_classes, n_rounds=12)
    assert_allclose(booster.predictor().scores(X, CONTEXT), booster.scores_of(np.arange(len(X))), atol=1e-8)
    for predictor in booster.predictor(), simplified(booster, X, most_cells=80):
        scores = predictor.scores(new, CONTEXT)
        found = scores[:, 1] - scores[:, 0] if n_classes == 3 else scores[:, 0] - (name == "poisson")
        assert np.mean((found - truth) ** 2) < (0.2 if n_classes else 0.05) * truth.var()


def test_weights_count_and_rows_without_any_do_not():
    X, signal = rows()
    weights, y = np.tile([3.0, 1.0, 0.0, 0.0], 500), signal + np.tile([0.0, 1.0, 0.0, 0.0], 500)
    scores = boost(X, y, weights=weights, n_rounds=10).predictor().scores(X, CONTEXT)[:, 0]
    assert np.mean(scores - signal) == pytest.approx(0.25, abs=0.03)
    spoiled = boost(X, np.where(weights, y, 99.0), weights=weights, n_rounds=10)
    assert_allclose(spoiled.predictor().scores(X, CONTEXT)[:, 0], scores, atol=1e-9)


@pytest.mark.parametrize("name", ["squared_error", "poisson"])
def test_the_targets_units_do_not_matter(name):
    X, signal = rows(500)
    small, large = (
        boost(X, np.exp(signal) * unit, name, n_rounds=5).scores for unit in (2.0**-100, 2.0**100)
    )
    assert_allclose(small, large)


@pytest.mark.parametrize("pair_kind", [LINES, STEPS])
@pytest.mark.parametrize("directions", [(1, 1, 0, 0, 0), (-1, 1, -1, 0, 1), (0, -1, -1, 0, 0)])
def test_directions_hold_exactly_on_a_dense_grid(directions, pair_kind):
    X, signal = rows(1000)
    directions = np.array(directions)
    y = noisy(signal + 2 * X[:, 1:3] @ directions[1:3] * (X[:, 3] > 2), "squared_error", 0)
    booster = boost(X, y, directions=directions)
    for predictor in (
        booster.predictor(),
        simplified(booster, X, directions, most_cells=100, pair_kind=pair_kind),
    ):
        assert any(len(axes) == 2 and directions[axes[0].feature] for axes, _ in predictor.terms)
        for feature in np.flatnonzero(directions):
            grid = np.repeat(X[:30], 400, axis=0)
            grid[:, feature] = np.tile(np.linspace(-1.2, 1.2, 400), 30)
            scores = predictor.scores(grid, CONTEXT).reshape(30, 400)
            assert (directions[feature] * np.diff(scores) >= 0).all()


def test_a_constrained_feature_may_matter_for_only_some_rows():
    X = rows()[0]
    y = X[:, 1] * (X[:, 3] > 2)
    scores = boost(X, y, directions=np.array([0, 1, 0, 0, 0])).scores_of(np.arange(len(X)))
    assert np.mean((scores[:, 0] - y) ** 2) < 0.02 * y.var()


def test_many_classes_have_no_direction():
    X, signal = rows(100)
    with pytest.raises(ValueError, match="three or more classes"):
        boost(X, noisy(signal, "log_loss", 3), "log_loss", 3, directions=np.array([1, 0, 0, 0, 0]))


def test_the_simplified_model_keeps_to_its_limits_and_to_what_matters():
    X, signal = rows()
    booster = boost(X, noisy(signal, "squared_error", 0), n_rounds=15)
    predictor = simplified(booster, X, most_cells=32, most_points=6, most_pairs=1)
    features = [tuple(axis.feature for axis in term.axes) for term in predictor.terms]
    assert {(0,), (3,), (1, 2)} <= set(features) and not any(4 in own for own in features)
    assert predictor.size()["pair"] == 1
    assert sum(np.prod([axis.size - 1 for axis in axes]) for axes, _ in predictor.terms) <= 32
    assert all(axis.size - 1 <= 6 for term in predictor.terms for axis in term.axes)
    assert all((term.table == term.table.round(3)).all() for term in predictor.terms)


def test_points_are_round_and_keep_values_that_repeat():
    amounts = np.sort(np.random.default_rng(0).lognormal(10, 1, 5000)).astype(np.float32)
    assert (round_points(amounts, 20)[1:-1] % 500 == 0).all()
    assert_array_equal(round_points(np.float32([0.1, 0.37]).repeat(50), 20)[[0, -1]], np.float32([0.1, 0.37]))


def test_a_deadline_stops_boosting():
    booster = boost(*rows(100), n_rounds=1)
    with pytest.raises(Stopped):
        booster.grow_to(2, Context(1, deadline=0.0))
