import numpy as np
import pytest

from tests.made_up import noisy_line, study


def look(table, **options):
    return study(table, models=["linear"], folds=1, **options)["test"]["look"]


@pytest.fixture
def table():
    return noisy_line(2000).assign(day=np.arange(2000) // 4, shop=np.arange(2000) % 200)


@pytest.mark.parametrize("seal", [{}, {"group": "shop"}, {"time": "day"}])
def test_another_test_size_is_another_look_at_the_same_rows(table, seal, tmp_path):
    assert [look(table, test_size=size, out=tmp_path, **seal) for size in (0.2, 0.3, 0.05)] == [1, 2, 3]


def test_rows_that_are_mostly_new_start_the_count_again(table):
    assert [look(table[:n_rows], time="day") for n_rows in (1000, 1040, 2000)] == [1, 2, 1]
    assert look(table) == 1


@pytest.mark.parametrize(
    "log", ["", '[{"model"', '[{"model": 1, "target": 2, "columns": [], "rows": [1e999]}]']
)
def test_a_damaged_log_does_not_stop_a_fit(table, log, tmp_path):
    (tmp_path / "looks.json").write_text(log)
    assert look(table, out=tmp_path) == 1
