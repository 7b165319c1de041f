import numpy as np
import pandas as pd
import pytest

import eout


def drawn(n_rows, seed, noise):
    rng = np.random.default_rng(seed)
    x, is_noisy = rng.uniform(-2, 2, n_rows), rng.random(n_rows) < 0.5
    return pd.DataFrame({"x": x, "is_noisy": is_noisy, "y": 3 * x + noise(rng, is_noisy)})


def bounds_and_rows(noise):
    model = eout.learn(drawn(4000, 0, noise), "y", models=["linear"], test_size=0).model
    new = drawn(20_000, 1, noise)
    return *model.predict_interval(new).T, new


def test_normal_errors_get_the_textbook_interval():
    low, high, new = bounds_and_rows(lambda rng, rows: rng.normal(size=len(rows)))
    assert np.mean(high - low) == pytest.approx(2 * 1.96, rel=0.05)
    assert new.y.between(low, high).mean() == pytest.approx(0.95, abs=0.012)


def test_skewed_errors_miss_each_side_alike():
    low, high, new = bounds_and_rows(lambda rng, rows: rng.exponential(size=len(rows)))
    assert [np.mean(new.y < low), np.mean(new.y > high)] == pytest.approx([0.025, 0.025], abs=0.012)


def test_noisy_rows_get_wider_intervals_and_no_less_coverage():
    low, high, new = bounds_and_rows(lambda rng, is_noisy: rng.normal(0, 0.5 + 1.5 * is_noisy))
    widths, covered = pd.Series(high - low), new.y.between(low, high)
    assert widths[new.is_noisy].mean() > 2.5 * widths[~new.is_noisy].mean()
    assert covered.groupby(new.is_noisy).mean().min() > 0.925


@pytest.mark.parametrize("family", ["linear", "polynomial", "boosting"])
def test_a_value_far_outside_the_range_gets_no_confident_prediction(family, caplog, tmp_path):
    age = np.random.default_rng(0).uniform(18, 80, 400)
    table = {"age": age, "y": 0.01 * age**2 + np.random.default_rng(1).normal(size=400)}
    eout.learn(table, "y", models=[family], out=tmp_path)
    model, rows = eout.load(tmp_path), {"age": [50, 9999, -1e300]}
    predicted, widths = model.predict(rows), np.diff(model.predict_interval(rows))[:, 0]
    assert abs(predicted).max() < 250
    assert widths[0] < 15 < 60 < widths[1:].min()
    assert "In 'age', 2 rows had a value far outside the training range (9999" in caplog.text.replace(
        "'9999", "9999"
    )
    assert model.predict({"age": 9999}) == pytest.approx(predicted[1])
