import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from benchmarks.cluster_counts import leak
from benchmarks.workloads.unsupervised import mixture
from eout import FastICA, InputError


def test_has_scikit_learns_parameters():
    assert FastICA().get_params() == decomposition.FastICA().get_params()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fun": "exp"},
        {"fun": "cube"},
        {"fun": lambda y: (y**3, (3 * y**2).mean(axis=-1))},
        {"fun_args": {"alpha": 2}},
        {"whiten": "arbitrary-variance"},
        {"algorithm": "deflation"},
    ],
)
def test_same_seed_gives_scikit_learns_answer(options):
    X = mixture(3000, 4)[0] + 5
    ours, theirs = (
        kind(random_state=0, tol=1e-9, **options).fit(X) for kind in (FastICA, decomposition.FastICA)
    )
    signs = np.sign(np.vecdot(ours.components_, theirs.components_))
    assert_allclose(ours.transform(X) * signs, theirs.transform(X), atol=1e-3 * theirs.transform(X).std())
    assert_allclose(ours.mixing_ * signs, theirs.mixing_, atol=1e-3 * theirs.mixing_.std())
    assert_allclose(ours.whitening_, theirs.whitening_, rtol=1e-6)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)


@pytest.mark.parametrize("shape", [(5000, 2), (10_000, 4)])
def test_no_lucky_seed_is_needed(shape):
    for seed in range(40):
        data = mixture(*shape, seed)
        assert leak(data, FastICA(random_state=seed).fit(data[0]).components_) < 0.01


def test_many_rows_start_from_a_sample_and_reach_the_same_answer():
    data = mixture(50_000, 6)
    ours, theirs = (
        kind(random_state=0).fit(data[0]).components_ for kind in (FastICA, decomposition.FastICA)
    )
    assert leak(data, ours) == pytest.approx(leak(data, theirs), rel=0.1)


def test_a_start_on_a_saddle_is_left():
    half = np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * np.sqrt(3)
    X = np.vstack([half, half[:, ::-1], half * [1, -1], half[:, ::-1] * [1, -1]])  # Makes the saddle exact.
    model = FastICA(whiten=False, w_init=[[1, 1], [1, -1]]).fit(X)
    assert leak((X, np.eye(2)), model.components_) < 1e-6


@pytest.mark.parametrize("scales", [1, np.logspace(-4, 4, 7)])
def test_fewer_components_than_channels(scales):
    X, mixing = mixture(5000, 3)
    spread = np.random.default_rng(1).normal(size=(7, 3)) * np.reshape(scales, (-1, 1))
    model = FastICA(3, random_state=0).fit(X @ spread.T)
    assert leak((X, spread @ mixing), model.components_) < 0.01
    assert_allclose(model.mixing_, np.linalg.pinv(model.components_), rtol=1e-4, atol=1e-8)
    with pytest.warns(UserWarning, match="set to 3"):
        assert FastICA(random_state=0).fit(X @ spread.T).components_.shape == (3, 7)


@pytest.mark.filterwarnings("error")
def test_two_gaussian_sources_are_reported_and_one_is_not():
    noise, X = np.random.default_rng(1).normal(size=(5000, 2)), mixture(5000, 2)[0]
    FastICA(random_state=0).fit(np.hstack([X, noise[:, :1]]))
    with pytest.warns(ConvergenceWarning, match="2 of the 4 sources look Gaussian"):
        FastICA(random_state=0).fit(np.hstack([X, noise]))


def test_constant_input_is_refused():
    with pytest.raises(InputError, match="constant"):
        FastICA().fit(np.full((50, 3), 0.1))


def test_wide_rows_are_whitened_as_the_svd_would():
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(200, 4)) @ rng.normal(size=(4, 300)) + 0.1 * rng.normal(size=(200, 300)) + 50
    _, values, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = axes[:4] * np.sign(axes[:4, :1]) / values[:4, None]
    np.testing.assert_allclose(FastICA(4, random_state=0).fit(X).whitening_, expected, atol=1e-12)
