import numpy as np
from numpy.testing import assert_allclose

from eout.core.simd.vecmath import exp32, exp64, log64


def test_exp64_matches_numpy():
    x = np.concatenate([np.linspace(-708, 709, 2001), np.linspace(-1, 1, 2001)])
    assert_allclose([exp64(value) for value in x], np.exp(x), rtol=1e-15)
    assert 0 < exp64(-1e9) < 1e-300


def test_exp32_matches_numpy():
    x = np.linspace(-87, 88, 4001, dtype=np.float32)
    assert_allclose([exp32(value) for value in x], np.exp(x.astype(float)), rtol=4e-7)


def test_log64_matches_numpy():
    x = np.concatenate([np.geomspace(1e-300, 1e300, 2001), np.linspace(0.5, 2, 2001), [1 + 1e-12]])
    assert_allclose([log64(value) for value in x], np.log(x), rtol=1e-15)
