import datetime
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from eout.core.errors import InputError
from eout.table.columns import Column, find_ids, infer_columns
from eout.table.inference.moments import read_moment
from eout.table.inference.numerals import read_numeral
from eout.table.read import read_table
from tests.table.helpers import fit, learn_column, parse_new, save

nan = np.nan


def days(seconds):
    return seconds.astype("M8[s]").astype("M8[D]").astype(str).tolist()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234,567.5", 1234567.5),
        ("1.234.567,5", 1234567.5),
        ("12,34,567", 1234567),
        ("1'234.5", 1234.5),
        ("0,125", 0.125),
        ("−3", -3),
        ("3-", -3),
        ("-$5", -5),
        ("$-5", -5),
        ("(5)", -5),
        ("５．５", 5.5),
        ("1,5E+03", 1500),
        ("12 €", 12),
        ("5.", 5),
        ("08:30", 8.5),
    ],
)
def test_numerals(text, value):
    assert read_numeral(text).value(".") == value


@pytest.mark.parametrize(
    "text", ["1_000", "1-2", "1.2.3", "1,23,4", "12 34", "--1", "10²", "1½", "A11", "inf", "<5"]
)
def test_not_numerals(text):
    assert read_numeral(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05T14:30:00Z",
        "2024-03-05 16:30+02:00",
        "2024/3/5 2:30 PM",
        "Tue, 05 Mar 2024 09:30:00 -0500",
        "March 5th, 2024 at 14:30",
        "5. März 2024 14:30",
        "2024年3月5日 14:30",
    ],
)
def test_moments(text):
    assert set(read_moment(text)) == {datetime.datetime(2024, 3, 5, 14, 30, tzinfo=datetime.UTC).timestamp()}


@pytest.mark.parametrize("text", ["2024-02-30", "1.2.10", "May", "10-20", "2024-01-01 25:00", "555-12-3456"])
def test_not_moments(text):
    assert read_moment(text) is None


def test_one_stray_word_is_missing_and_reported():
    column, values = learn_column(["1.5", "2", "twelve", "4", "None"])
    assert_array_equal(values, [1.5, 2, nan, 4, nan])
    assert "'twelve' on row 3" in column.notes[0]


@pytest.mark.parametrize(
    "cells",
    [["0", "1", "2", "3+"], ["007", "120", "045"], ["1st", "2nd", "3rd"], ["5 kg", "500 g"], ["1k", "500"]],
)
def test_labels_that_look_like_numbers(cells):
    assert learn_column(cells * 10)[0].levels == tuple(sorted(cells))


def test_na_and_none_stay_labels_but_other_marks_do_not():
    column, codes = learn_column(["NA", "EU", "None", "?", "n/a", "", "#N/A"])
    assert column.levels == ("EU", "NA", "None")
    assert codes.tolist() == [1, 0, 2, -1, -1, -1, -1]


def test_a_gap_is_the_na_of_training_unless_na_is_a_code():
    assert parse_new(learn_column(["Gravel", "Paved", "NA"])[0], [None])[0] == [1]
    assert parse_new(learn_column(["EU", "APAC", "NA"])[0], [None])[0] == [-1]


def test_spellings_merge_to_the_commonest_but_single_letters_keep_their_case():
    column, codes = learn_column(["Red", "red ", "Red", "RED", "m", "M"])
    assert column.levels == ("M", "m", "Red")
    assert codes.tolist() == [2, 2, 2, 2, 1, 0]
    assert "'RED' as 'Red'" in column.notes[0]


def test_new_labels_are_matched_by_meaning_or_counted():
    assert parse_new(learn_column(["007", "120"] * 3)[0], [7, 120.0, "7"])[0].tolist() == [0, 1, 0]
    assert parse_new(learn_column([True, False])[0], ["TRUE", 0, "yes"])[0].tolist() == [1, 0, 1]
    codes, notes = parse_new(learn_column(["a", "b"])[0], ["c", "d", "", "b"])
    assert codes.tolist() == [-2, -2, -1, 1]
    assert "2 rows had a label that training never saw" in notes[0]
    assert "1 row had a missing value" in notes[1]


@pytest.mark.parametrize(
    ("training", "new", "values"),
    [
        (["1,5", "2,25"], ["1,234", "1.234"], [1.234, 1234]),  # The training rows decide.
        (["1,500.5", "2.25"], ["1,234", "1.234"], [1234, 1.234]),
        (["1.5", "2.25"], ["1,234", "2,5"], [1.234, 2.5]),  # The new rows prove another mark.
        (["1.500", "2.25"], ["1.234", "2.345", "2,5"], [1.234, 2.345, 2.5]),  # One typing slip does not.
        (["1500", "2250"], ["1.234", "12.000"], [1234, 12000]),
        (["12%", "30%"], [0.12, 0.5], [12, 50]),
        (["12%", "30%"], [12, 50], [12, 50]),
        ([0.12, 0.3], ["12%", "50%"], [0.12, 0.5]),
        (["$5", "$7"], ["5 USD", "€5", "5"], [5, nan, 5]),
        ([1, 0], [True, "FALSE"], [1, 0]),
        ([1.5, 2.5], [np.inf, "1e999", "2k"], [nan, nan, nan]),
    ],
)
def test_numbers_in_new_rows(training, new, values):
    assert_array_equal(parse_new(learn_column(training)[0], new)[0], values)


def test_other_columns_show_the_decimal_mark_of_a_single_row():
    assert parse_new(learn_column([1.5, 2.5])[0], ["1,234"], other=["0,5"])[0] == [1.234]


def test_semicolons_go_with_thousands_points_unless_a_cell_proves_otherwise(tmp_path):
    fitted = fit(save(tmp_path, "x;y\n12.000;0\n950;1\n1.250;0\n"))
    assert fitted.values["x"].tolist() == [12000, 950, 1250]
    assert "'12.000' on line 2 could be read two ways" in fitted.columns[0].notes[0]
    assert fit(save(tmp_path, "x;z;y\n12.125;0.5;0\n1.250;1;1\n")).values["x"].tolist() == [12.125, 1.25]


def test_a_number_column_full_of_words_is_refused():
    with pytest.raises(InputError, match="held numbers in training"):
        parse_new(learn_column([1.5, 2.5])[0], list("abcdefgh"))


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["13/01/2024", "01/02/2024"], ["03/04/2024"], ["2024-04-03"]),
        (["01/13/2024", "01/02/2024"], ["03/04/2024"], ["2024-03-04"]),
        (["01/13/2024", "01/02/2024"], ["03/04/2024", "25/04/2024"], ["2024-04-03", "2024-04-25"]),
        (["01/13/2024", "01/02/2024"], ["3/4/24", "25/4/24", "4/25/24"], ["2024-03-04", *["2024-04-25"] * 2]),
        (["01/02/2024", "01/03/2024", "01/04/2024"], ["01/05/2024"], ["2024-05-01"]),
        (["2024-01-13", "2024-01-02"], ["03.04.2024"], ["2024-04-03"]),
        (["2024-01-13", "2024-01-02"], [45385, "20240403", 1712102400], ["2024-04-03"] * 3),
    ],
)
def test_dates_in_new_rows(training, new, expected):
    assert days(parse_new(learn_column(training)[0], new)[0]) == expected


def test_dates_that_nothing_settles_are_refused():
    with pytest.raises(InputError, match="'03/04/2024' on row 1 could be day first or month first"):
        parse_new(learn_column(["2024-01-13", "2024-01-02"])[0], ["03/04/2024"])
    with pytest.raises(InputError, match="mixes date formats"):
        learn_column(["13/01/2024", "01/13/2024", "01/02/2024"] * 2)


def test_a_chosen_kind_wins():
    assert learn_column([3, 1, 2.0], kind="category")[0].levels == ("1", "2", "3")
    assert learn_column(["007", "120"], kind="number")[1].tolist() == [7, 120]
    assert days(learn_column([20240131, 20240201], kind="date")[1]) == ["2024-01-31", "2024-02-01"]
    with pytest.raises(InputError, match="is not a type"):
        learn_column([1, 2], kind="colour")
    with pytest.raises(InputError, match="'a' on row 1"):
        learn_column(["a", "b"], kind="number")


def test_constants_and_text():
    assert [learn_column(cells)[0].kind for cells in ([1, 1], ["a", "a "], [None, "?"])] == ["constant"] * 3
    assert learn_column(["x", None])[0].kind == "category"
    assert (
        learn_column([f"Mr {letter * 3} Smith" for letter in "abcdefghijklmnopqrstuvwxyz"])[0].kind == "text"
    )
    assert learn_column([f"AB{index // 2} 1CD" for index in range(400)])[0].kind == "category"


def some(seed, high, size):
    return np.random.default_rng(seed).choice(high, size, replace=False)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("v", np.arange(300), "id"),
        ("v", some(0, 300, 300) + 5000, "id"),
        ("v", some(0, 3000, 600), "id"),
        ("v", np.sort(some(0, 10**6, 300)), "id"),
        ("v", np.arange(1, 13), "id"),
        ("v", some(0, 10**9, 300) + 4 * 10**9, "id"),
        ("v", [f"{number:x}-K7" for number in some(0, 10**6, 300)], "id"),
        ("v", [f"{number:08}" for number in some(0, 10**6, 300)], "id"),
        ("customerID", some(0, 10**7, 300), "id"),
        ("Invoice No.", some(0, 10**7, 300), "id"),
        ("v", some(0, 10**6, 300), "number"),
        ("v", np.random.default_rng(0).integers(0, 3000, 300), "number"),
        ("v", np.sort(np.random.default_rng(0).lognormal(12, 1, 300).round()), "number"),
        ("v", np.arange(1900, 2024), "number"),
        ("v", 1_700_000_000 + np.arange(300), "number"),
        ("v", np.arange(300) * 10, "number"),
        ("price", some(0, 900, 300), "number"),
        ("paid", some(0, 10**6, 300), "number"),
        ("lactic acid", np.random.default_rng(0).lognormal(9, 1, 300).round(), "number"),
        ("lines_of_code", np.random.default_rng(0).lognormal(10, 1, 300).round(), "number"),
        ("price_index", some(0, 10**5, 300), "number"),
        ("week_no", np.arange(300), "number"),
        ("SalesOrderNumber", np.arange(300) + 43659, "id"),
        ("Kundennummer", some(0, 10**6, 300), "id"),
        ("userid", some(0, 10**6, 300), "id"),
        ("store_id", np.arange(300) % 40, "number"),
    ],
)
def test_ids(name, cells, kind):
    noise = np.random.default_rng(1).normal(size=(2, len(cells)))
    table = read_table({name: cells, "a": noise[0], "b": noise[1]})
    copied = table.take(np.sort(np.r_[: table.n_rows, : table.n_rows // 2]))
    for rows in (table, copied):
        assert infer_columns(rows, [name], {})[0].kind == kind
        assert find_ids(rows, rows.names) == [name] * (kind == "id")


def test_a_duration_means_the_same_in_a_frame_and_in_text():
    durations = pd.to_timedelta([90, 1500, -30, 0.125], "m")
    column, hours = learn_column(durations.to_numpy())
    assert_array_equal(hours, [1.5, 25, -0.5, 0.125 / 60])
    for cells in (durations.astype(str), list(durations), list(map(str, durations.to_pytimedelta()))):
        assert_array_equal(parse_new(column, cells)[0], hours)


def test_a_time_of_day_on_a_twelve_hour_clock():
    assert learn_column(["12:30 AM", "9:15 am", "12:00:00 PM", "1:30PM"])[1].tolist() == [0.5, 9.25, 12, 13.5]


def test_dates_that_pandas_wrote_to_json_are_dates(tmp_path):
    frame = pd.DataFrame({"sold": pd.date_range("2021-03-01", periods=40, freq="37h"), "y": [0, 1] * 20})
    rows = [json.dumps({"sold": sold.value // 10**6, "y": y}) for sold, y in frame.itertuples(index=False)]
    fitted = fit(save(tmp_path, "\n".join(rows)))
    assert fitted.columns[0].kind == "date"
    assert_array_equal(fitted.values["sold"], fit(frame).values["sold"])


def test_a_categorical_column_of_whole_numbers_holds_labels():
    codes = pd.Categorical(np.arange(90) % 15)
    fitted = fit(pd.DataFrame({"store": codes, "y": codes}))
    assert fitted.columns[0].kind == "category"
    assert fitted.target.classes == tuple(range(15))


def test_a_column_survives_json_and_damage_is_refused():
    column = learn_column(["a", "b"])[0]
    stored = json.loads(json.dumps(column.to_json()))
    assert Column.from_json(stored) == column
    numbers = stored["numbers"]
    faults = [
        {"kind": "x"},
        {"levels": ["a", "a"]},
        {"levels": []},
        {"levels": [1]},
        {"name": None},
        {"more": 1},
    ]
    for fault in [*faults, {"numbers": {**numbers, "size": nan}}, {"numbers": {**numbers, "decimal": ";"}}]:
        with pytest.raises(InputError):
            Column.from_json(stored | fault)


@pytest.mark.parametrize("trained_on", ["1,5", "1.5"])
@pytest.mark.parametrize("digits", [2, 3, 5])
def test_many_decimal_commas_read_as_each_does_with_a_space_after_it(trained_on, digits):
    column = learn_column([trained_on, "2", "3"] * 3)[0]
    values = np.random.default_rng(0).normal(0, 50, 300)
    cells = [f"{value:.{digits}f}".replace(".", ",") for value in values] + ["", "-0", "007", "12"]
    (quick, notes), (slow, slow_notes) = (
        parse_new(column, cells),
        parse_new(column, [f"{cell} " for cell in cells]),
    )
    np.testing.assert_array_equal(quick, slow)
    assert notes == slow_notes
