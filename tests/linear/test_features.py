import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from eout import InputError, IntensitySymmetry, MeanNormalizer, PolynomialBasis

X = np.random.default_rng(0).uniform(-1, 1, size=(50, 3))


@pytest.mark.parametrize("ddof", [0, 1])
def test_normalising_follows_the_formulas_far_from_zero_and_with_gaps(ddof):
    A = np.random.default_rng(0).normal(size=(200_000, 3)) + np.array([0, 1e8, -5])
    A[::7, 0] = np.nan
    centred = A - np.nanmean(A, axis=0)
    by_deviation, by_range = MeanNormalizer(ddof=ddof).fit(A), MeanNormalizer("range").fit(A)
    assert_allclose(by_deviation.scale_, np.nanstd(A, axis=0, ddof=ddof), rtol=1e-7)
    assert_allclose(by_range.transform(A), centred / (np.nanmax(A, axis=0) - np.nanmin(A, axis=0)), atol=1e-6)
    assert_allclose(by_range.inverse_transform(by_range.transform(A)), A, atol=1e-7)


def test_a_constant_column_becomes_zeros():
    assert not MeanNormalizer(ddof=1).fit_transform(np.full((7, 2), 0.1)).any()


def test_powers_match_scikit_learn():
    frame = pd.DataFrame(X, columns=list("abc"))
    ours = PolynomialBasis(4, include_bias=True).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(
        ours, PolynomialFeatures(4).set_output(transform="pandas").fit_transform(frame)
    )


def test_legendre_terms_match_numpy():
    assert_allclose(PolynomialBasis(9, kind="legendre").fit_transform(X[:, :1]), legvander(X[:, 0], 9)[:, 1:])
    basis = PolynomialBasis(3, kind="legendre").fit(X)
    column = list(basis.get_feature_names_out()).index("L2(x0) x2")
    assert_allclose(basis.transform(X)[:, column], legvander(X[:, 0], 2)[:, 2] * X[:, 2])


def test_roots_keep_the_sign_and_cross_terms_can_be_left_out():
    terms = PolynomialBasis(2, cross_terms=False, roots=[3]).fit_transform(X)
    assert_allclose(terms, np.hstack([X, X**2, np.cbrt(X)]))


def test_too_many_terms_and_overflow_are_refused():
    with pytest.raises(InputError, match="terms"):
        PolynomialBasis(10).fit(np.ones((2, 100)))
    with pytest.raises(InputError, match="overflow"):
        PolynomialBasis(5).fit_transform(np.float32([[1e10]]))


def test_digit_features_do_not_depend_on_the_grey_scale():
    images = np.random.default_rng(0).uniform(-1, 1, size=(5, 12))
    features = IntensitySymmetry((3, 4)).fit_transform(images)
    assert_allclose(
        IntensitySymmetry((3, 4), value_range=(0, 255)).fit_transform((images + 1) * 127.5), features
    )
    assert_array_equal(IntensitySymmetry().fit_transform(np.ones((1, 16))), [[1, 0]])
    with pytest.raises(InputError, match="12 pixels"):
        IntensitySymmetry((4, 4)).fit(images)


@pytest.mark.parametrize("shape", [(1, 5), (3, 4), (7, 1)])
def test_digit_features_follow_their_formulas(shape):
    images = np.random.default_rng(0).uniform(-1, 1, size=(5, *shape))
    gaps = np.abs(images - images[:, ::-1]) + np.abs(images - images[:, :, ::-1])
    expected = np.column_stack([(images.mean(axis=(1, 2)) + 1) / 2, -4 * gaps.mean(axis=(1, 2))])
    assert_allclose(IntensitySymmetry(shape).fit_transform(images.reshape(5, -1)), expected)


def test_normalising_takes_any_memory_order_and_refuses_infinity():
    A = np.random.default_rng(0).normal(3, 2, size=(60_000, 6))
    model = MeanNormalizer().fit(A[:, ::2])
    for rows in A[:, ::2], np.asfortranarray(A[:, ::2]):
        assert_array_equal(model.transform(rows), (rows - model.mean_) / model.scale_)
        rows[-1, -1] = np.inf
        with pytest.raises(ValueError, match="infinity"):
            model.transform(rows)
        rows[-1, -1] = 0
