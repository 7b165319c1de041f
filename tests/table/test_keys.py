import datetime

import numpy as np
import pytest

from eout.core.errors import InputError
from eout.table.keys import group_hashes, time_axis, value_codes
from eout.table.read import read_table
from tests.table.helpers import learn_column


def hashes(cells):
    return group_hashes(read_table({"g": cells}), "g").tolist()


def test_equal_cells_share_a_code():
    for cells in (
        ["Oslo", "", "oslo ", "?", "Rome"],
        [1.5, np.nan, 1.5, np.nan, 2.0],
        ["1", None, 1.0, "", "01"],
    ):
        a, gap, a_again, gap_again, b = value_codes(read_table({"g": cells}), "g")
        assert (a, gap) == (a_again, gap_again)
        assert {a, gap, b} == {0, 1, 2}


def test_a_key_hashes_alike_in_every_form():
    assert len({*hashes([7, "7", " 7", "7.0"]), *hashes(np.array([7])), *hashes(np.array([7.0]))}) == 1
    assert hashes([None, "?"]) == hashes(np.array([np.nan, -np.nan]))
    assert hashes(np.array([2**60, 2**60 + 1])) == hashes([str(2**60), str(2**60 + 1)])
    assert (
        hashes(["2024-01-31"])
        == hashes([datetime.date(2024, 1, 31)])
        == hashes(np.array(["2024-01-31"], "M8[D]"))
    )
    assert len(set(hashes(["7", "007", "a", "A", None, 2**60, 2**60 + 1]))) == 7


def test_hashes_never_change():
    assert hashes([7, "Oslo"]) == [18156929767439530862, 8079082606332175587]


def test_times_are_dates_or_numbers():
    assert time_axis(read_table({"t": ["2/1/1970", "13/1/1970"]}), "t").tolist() == [86400, 12 * 86400]
    assert time_axis(read_table({"t": [2021, 2019]}), "t").tolist() == [2021, 2019]
    column = learn_column(["2/1/1970", "13/1/1970"])[0]
    assert time_axis(read_table({"t": ["2/1/1970"]}), "t", column).tolist() == [86400]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024' on row 2 could be day first or month first"),
        (["2024-01-01", None], "empty on row 2"),
        (["2024-01-01", "soon"], "'soon' on row 2"),
        (["a", "b"], "'a' on row 1"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        time_axis(read_table({"t": cells}), "t")


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        ([20240130, 20240131, 20240201], [1, 1]),
        ([202312, 202401, 202402], [31, 31]),
        ([1_700_000_000, 1_700_086_400], [1]),
        ([1_700_000_000_000, 1_700_086_400_000], [1]),
    ],
)
def test_numbers_that_spell_dates_give_true_times(cells, days):
    for column in (None, learn_column(cells)[0]):
        assert (np.diff(time_axis(read_table({"t": cells}), "t", column)) / 86400).tolist() == days


def test_zoned_times_are_ordered_by_their_moments():
    cells = ["2023-11-05 01:30-06:00", "2023-11-05 01:10-07:00"]
    for column in (None, learn_column(cells)[0]):
        assert np.diff(time_axis(read_table({"t": cells}), "t", column)) == 40 * 60


def test_labels_that_differ_in_case_are_no_copies():
    assert len(set(value_codes(read_table({"g": ["AA", "Aa", "aa"] * 9}), "g"))) == 3
