import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from eout import InputError
from eout.core.context import Context
from eout.learners.trees.binning.binned import MAX_CATEGORIES, bin_blocks, bin_features


def bin_column(x, **options):
    binned = bin_features(np.reshape(x, (-1, 1)), None, Context(), **options)
    return binned.codes[0], binned.columns.edges[1 : binned.columns.offsets[1]]


@given(st.lists(st.floats(), min_size=1, max_size=60), st.sampled_from([2, 3, 20, 255]))
def test_a_code_counts_the_edges_below_the_value(values, max_bins):
    x = np.array(values)
    codes, edges = bin_column(x, max_bins=max_bins)
    assert_array_equal(codes, np.where(np.isnan(x), 0, np.searchsorted(edges, x) + 1))
    n_values = len(np.unique(x[~np.isnan(x)]))
    assert len(edges) <= max_bins
    assert n_values > max_bins or len(np.unique(codes[codes > 0])) == n_values


@pytest.mark.parametrize("max_bins", [17, 255, 3000, 65534])
def test_many_values_fill_the_bins_evenly(max_bins):
    x = np.random.default_rng(0).random(20_000)
    codes, edges = bin_column(x, max_bins=max_bins)
    assert_array_equal(codes, np.searchsorted(edges, x) + 1)
    assert len(edges) == min(max_bins, len(x))
    assert np.bincount(codes).max() <= 1.5 * len(x) / len(edges) + 1


@pytest.mark.parametrize("sign", [1, -1])
def test_neither_a_spike_nor_a_long_tail_starves_the_rest(sign):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(50_000) < 0.8, 0, rng.lognormal(0, 2, 50_000))
    codes, edges = bin_column(sign * x)
    assert len(edges) > 250
    assert (x[codes == codes[x == 0][0]] == 0).all()
    assert np.count_nonzero(codes == codes[x.argmax()]) < 5


def test_only_the_given_rows_with_weight_place_edges():
    codes, edges = bin_column(np.arange(6.0), rows=np.array([0, 2, 4]), weights=np.array([1, 1, 0, 1, 1, 1]))
    assert edges.tolist() == [2, np.inf]
    assert codes.tolist() == [1, 1, 1, 2, 2, 2]


def test_every_form_of_a_matrix_gets_the_same_codes():
    X = np.random.default_rng(0).poisson(0.7, (3000, 30)).astype(np.float32)
    expected = bin_features(X.astype(float), None, Context(threads=1))
    for form in X, np.asfortranarray(X), sparse.csr_matrix(X):
        assert_array_equal(bin_features(form, None, Context(threads=2)).codes, expected.codes)
    assert_array_equal(expected.codes_by_row[:, :30], expected.codes.T)


def test_many_levels_spread_over_several_columns():
    X = np.array([[0], [254], [255], [299], [300], [-1], [np.nan]])
    assert bin_features(X, [300], Context()).codes.tolist() == [
        [1, 255, 0, 0, 0, 0, 0],
        [0, 0, 1, 45, 0, 0, 0],
    ]
    with pytest.raises(InputError, match="categories"):
        bin_features(X, [MAX_CATEGORIES + 1], Context())


@pytest.mark.parametrize("n_rows", [500, 230_000])
def test_a_matrix_given_in_blocks_is_binned_like_the_whole(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 3)).astype(np.float32)
    X[:, 1] = np.abs(X[:, 1]).round()
    whole = bin_features(X, [0, 6, 0], Context())
    in_blocks = bin_blocks(X.__getitem__, n_rows, [0, 6, 0], Context())
    assert np.array_equal(in_blocks.codes, whole.codes)
    assert np.array_equal(in_blocks.columns.edges, whole.columns.edges)
