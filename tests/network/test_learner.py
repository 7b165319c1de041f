import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.learners.links import softmax
from eout.learners.network.layers import backward, forward, initial_weights
from eout.learners.network.layout import NetworkLayout
from eout.learners.network.losses import LOSSES
from eout.learners.network.optimizers import Adam, Soap
from eout.learners.network.predictor import NetworkPredictor
from eout.learners.network.training import NetworkSettings, Trainer

ONE = Context(1)


def rows(n_rows, seed=0):
    """Three numbers, a flag, and two categories whose slots are 1-4 and 6-8."""
    rng = np.random.default_rng(seed)
    columns = *rng.normal(size=(3, n_rows)), *(rng.integers(*r, n_rows) for r in [(0, 2), (1, 5), (6, 9)])
    return np.column_stack(columns).astype(np.float32)


def signal(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + np.where(X[:, 4] % 2, 1.0, -1.0)


X, NEW = rows(600), rows(600, seed=1)
LAYOUT = NetworkLayout.of(X, 8, 10, n_categories=2)


def trainer(y, loss="squared_error", n_steps=100, n_members=1, X=X, layout=LAYOUT, **options):
    return Trainer(X, y, layout, NetworkSettings(loss, n_steps, (24, 24), n_members, 128), **options)


def fit(y, *arguments, context=ONE, **options):
    training = trainer(y, *arguments, **options)
    training.advance(training.settings.n_steps, context)
    return training.predictor()


@pytest.fixture(scope="module")
def fitted():
    return fit(signal(X), n_steps=40, n_members=2)


def slow_scores(predictor, row):
    layout, (numbers, levels, *dense) = predictor.layout, predictor.weights
    row, total = np.clip(row.astype(float), layout.low, layout.high), predictor.offset.copy()
    for member, scale in enumerate(predictor.scales):
        values = list(row[: layout.n_plain])
        for j, column in enumerate(layout.number_columns):
            ramps = np.clip((row[column] - layout.ramp_starts[j]) * layout.ramp_slopes[j], 0, 1)
            values += list(numbers[member, j] @ (ramps - layout.ramp_means[j]))
        for column in layout.category_columns:
            values += list(levels[member, int(row[column])])
        for layer in dense[:-1]:
            values = np.maximum(layer[member] @ [*values, 1], 0)
        total += scale * (dense[-1][member] @ [*values, 1])
    return total


def test_scores_match_the_plain_formula(fitted):
    expected = [slow_scores(fitted, row) for row in NEW[:20]]
    assert_allclose(fitted.scores(NEW[:20].astype(float), ONE), expected, atol=1e-10)
    assert_allclose(fitted.scores(NEW[:20], ONE), expected, atol=1e-4)


TEXTBOOK_LOSSES = [
    ("squared_error", 0, lambda s, y: (s[:, 0] - y) ** 2 / 2),
    ("absolute_error", 0, lambda s, y: np.abs(s[:, 0] - y)),
    ("poisson", 0, lambda s, y: np.exp(s[:, 0]) - y * s[:, 0]),
    ("log_loss", 2, lambda s, y: np.logaddexp(0, s[:, 0]) - y * s[:, 0]),
    ("log_loss", 3, lambda s, y: logsumexp(s, axis=1) - s[:, y, np.arange(len(y))]),
]


@pytest.mark.parametrize(("name", "n_classes", "losses"), TEXTBOOK_LOSSES)
def test_gradients_match_finite_differences(name, n_classes, losses):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes or 5, 30)
    values, offset, _ = LOSSES[name].standardise(y, np.ones(30), n_classes)
    shapes = initial_weights(LAYOUT, 2, 3, 2, (5, 4, len(offset)), rng)
    weights = [rng.normal(0, 0.3, array.shape) for array in shapes]
    batch = LAYOUT.batch(X[:30].astype(float))
    *inputs, outputs = forward(weights, batch)
    gradients = backward(weights, batch, inputs, LOSSES[name].gradient(outputs, values, offset))

    def total(position, change):
        moved = [array + change if i == position else array for i, array in enumerate(weights)]
        return losses(forward(moved, batch)[-1] + (offset[:, None] if n_classes else 0), values).sum()

    for position, gradient in enumerate(gradients):
        for change in rng.normal(0, 1e-7, (3, *gradient.shape)):
            difference = (total(position, change) - total(position, -change)) / 2
            assert difference == pytest.approx(np.sum(gradient * change), rel=1e-4)


def test_soap_beats_adam_on_correlated_inputs():
    rng = np.random.default_rng(0)
    inputs = (
        np.linalg.qr(rng.normal(size=(12, 12)))[0] * np.geomspace(1, 0.01, 12) @ rng.normal(size=(12, 99))
    )
    truth, errors = rng.normal(size=(1, 5, 12)), {}
    for kind in Adam, Soap:
        optimizer = kind(weights := np.zeros_like(truth))
        for step in range(150):
            weights -= 0.2 * (1 - step / 150) * optimizer.direction((weights - truth) @ inputs @ inputs.T)
        errors[kind] = np.abs(weights - truth).mean()
    assert errors[Soap] < errors[Adam] / 3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_fits_as_well_as_scikit_learn(n_classes):
    def one_hot(X):
        return np.column_stack([X[:, :4], X[:, 4:5] == range(1, 5), X[:, 5:] == range(6, 9)])

    y, truth = signal(X), signal(NEW)
    options = {"hidden_layer_sizes": (24, 24), "learning_rate_init": 0.01, "max_iter": 50, "random_state": 0}
    if n_classes:
        cuts = np.quantile(y, np.arange(1, n_classes) / n_classes)
        y, truth = np.digitize(y, cuts), np.digitize(truth, cuts)
        scores = fit(y, "log_loss", 150, 3, n_classes=n_classes).scores(NEW, ONE)  # As many steps.
        peer = MLPClassifier(**options).fit(one_hot(X), y).predict_proba(one_hot(NEW))
        assert log_loss(truth, softmax(scores)) < 1.1 * log_loss(truth, peer)
    else:
        peer = MLPRegressor(**options).fit(one_hot(X), y).predict(one_hot(NEW))
        assert np.mean((fit(y).scores(NEW, ONE)[:, 0] - truth) ** 2) < np.mean((peer - truth) ** 2)


@pytest.mark.parametrize(
    ("loss", "expected"), [("squared_error", [4, 8]), ("absolute_error", [1, 2]), ("poisson", np.log([4, 8]))]
)
def test_each_loss_finds_its_weighted_centre(loss, expected):
    flag = np.repeat([[0], [1]], 50, axis=0).astype(np.float32)
    y, weights = np.tile([1.0, 13.0], 50) * (1 + flag[:, 0]), np.tile([3.0, 1.0], 50)
    predictor = fit(y, loss, X=flag, layout=NetworkLayout.of(flag, 8, 10), weights=weights)
    assert_allclose(predictor.scores(flag[[0, -1]], ONE)[:, 0], expected, atol=0.15)


def test_other_rows_and_weightless_rows_have_no_say():
    y, kept = signal(X), np.arange(600) < 400
    spoiled = np.where(kept, y, 1e30)
    expected = fit(y, n_steps=10, rows=np.arange(400)).scores(NEW, ONE)
    assert_array_equal(fit(spoiled, n_steps=10, rows=np.arange(400)).scores(NEW, ONE), expected)
    assert_array_equal(fit(spoiled, n_steps=10, weights=kept * 7.0).scores(NEW, ONE), expected)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600, 0.0])
def test_the_targets_unit_does_not_matter(unit, fitted):
    scaled = fit(signal(X) * unit, n_steps=40, n_members=2)
    assert_allclose(scaled.scores(NEW, ONE), fitted.scores(NEW, ONE) * unit, rtol=1e-9)


def test_a_class_that_training_lacks_is_unlikely():
    scores = fit((X[:, 0] > 0) * 2, "log_loss", 20, n_classes=3).scores(NEW, ONE)
    assert softmax(scores)[:, 1].max() < 0.05


def test_threads_and_pauses_change_nothing(fitted):
    paused = trainer(signal(X), n_steps=40, n_members=2)
    paused.advance(15, Context(2))
    early = paused.predictor()
    before = early.scores(NEW, ONE)
    paused.advance(40, Context(2))
    assert_array_equal(paused.predictor().scores(NEW, Context(2)), fitted.scores(NEW, ONE))
    assert_array_equal(early.scores(NEW, ONE), before)


def test_a_cancelled_job_stops():
    (cancelled := threading.Event()).set()
    with pytest.raises(Stopped):
        fit(signal(X), context=Context(1, cancelled=cancelled))


def test_a_row_is_scored_alike_in_any_batch(fitted):
    new = NEW.astype(float)
    alone = np.concatenate([fitted.scores(new[i : i + 1], ONE) for i in range(0, 600, 50)])
    assert_allclose(alone, fitted.scores(new, ONE)[::50], atol=1e-12)
    assert fitted.scores(new[:0], ONE).shape == (0, 1)


def test_far_inputs_are_scored_as_the_edge_of_the_training_range(fitted):
    far = np.array([[1e300] * 6, [-np.inf] * 6])
    edges = np.array([LAYOUT.high, LAYOUT.low], dtype=float)
    assert_array_equal(fitted.scores(far, ONE), fitted.scores(edges, ONE))


def test_the_average_scores_the_mean(fitted):
    other = fit(3 * signal(X) + 5, n_steps=10, seed=1)
    mean = NetworkPredictor.average([fitted, other])
    assert_allclose(mean.scores(NEW, ONE), (fitted.scores(NEW, ONE) + other.scores(NEW, ONE)) / 2, atol=1e-12)
    assert mean.size() == {"network": 3, "weight": 3 * other.size()["weight"]}


def test_arrays_rebuild_the_predictor(fitted):
    rebuilt = NetworkPredictor.from_arrays(fitted.to_arrays(), 6)
    assert_array_equal(rebuilt.scores(NEW, ONE), fitted.scores(NEW, ONE))


def test_damaged_arrays_are_refused(fitted):
    arrays = fitted.to_arrays()
    damaged = [{"low": arrays["low"] - 1}, {"high": arrays["high"] + 1}, {"low": arrays["high"] + 1}]
    damaged += [{"number_columns": arrays["number_columns"] + 6}]
    for name, array in arrays.items():
        damaged += [{name: array[:-1]}, {name: array * np.nan}]
        with pytest.raises(InputError):
            NetworkPredictor.from_arrays({key: arrays[key] for key in arrays.keys() - {name}}, 6)
    for change in damaged:
        with pytest.raises(InputError):
            NetworkPredictor.from_arrays(arrays | change, 6)
