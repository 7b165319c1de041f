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
    [
        ["0", "1", "2", "3+"],
        ["<=50K", ">50K"],
        ["007", "120", "045"],
        ["1st", "2nd", "3rd"],
        ["5 kg", "500 g"],
        ["1A", "1B", "2K", "7"],
    ],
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


RNG = np.random.default_rng(0)
MEASURES = RNG.uniform(1, 150, 300).round(1).tolist()


@pytest.mark.parametrize(
    ("training", "new", "values"),
    [
        ([0.02, 0.2, 0.4], ["1.0%", "1.5%", "30%"], [0.01, 0.015, 0.3]),
        ([2, 20, 40], ["0.1%", "150%"], [0.1, 150]),
        (["2%", "20%", "40%"], [0.02, 1.5, 30, 35, 0.3], [2, 1.5, 30, 35, 30]),
        (["€1.2M", "€427K", "€900"], ["€4.1M", "2k", "1,5 Mio. €", "$2M", 5], [4.1e6, 2000, 1.5e6, nan, 5]),
        (["950", "1.2K", "3M"], ["2.5B", "7 million", "12"], [2.5e9, 7e6, 12]),
        (["1.2M", "3M"], ["500K", "2M"], [0.5, 2]),
        (["5 m", "9 m"] * 9 + ["7"], ["6", "2 km"], [6, nan]),
        ([500_000, 900_000], ["1.6M", "$1.6M"], [1.6e6, 1.6e6]),
        (MEASURES, ["<0.5", "> 200", "≤3", "65+", "5 or more"], [0.5, 200, 3, 65, 5]),
        (["50:00", "41:34", "1:30:00"], ["45:00", "1:15:00", "1:30.0"], [0.75, 1.25, 0.025]),
        (["08:30", "17:45", "12:10:30"], ["09:15", "22.30.00"], [9.25, 22.5]),
        (
            ["2h 50m", "45m", "3h"],
            ["1h30", "30m", "1 day 2 hours", "PT1H15M", "2:30"],
            [1.5, 0.5, 26, 1.25, 2.5],
        ),
        (["5 min", "20 min"], ["2 h", "90 s", "1h 5m", "5 kg"], [120, 1.5, 65, nan]),
        ([0, 1, 1], ["Yes", "no", "Y", " FALSE"], [1, 0, 1, 0]),
        ([0, 1, 7], ["yes"], [nan]),
        ([*MEASURES, -999, -999], [-999, "-999.0", 5], [nan, nan, 5]),
        (["1500", "2250"], ["12.000", "1.234", "7"], [12000, 1234, 7]),
        (["600.000", "700.000"], ["650.000"], [650]),
    ],
)
def test_a_number_reads_the_same_alone_and_in_a_batch(training, new, values):
    column = learn_column(training)[0]
    column = Column.from_json(json.loads(json.dumps(column.to_json())))
    assert_array_equal(parse_new(column, new)[0], values)
    assert_array_equal([parse_new(column, [cell])[0][0] for cell in new], values)


def test_a_cell_in_another_unit_is_named():
    assert "'500 g' on row 2" in parse_new(learn_column(["5 kg", "7 kg"])[0], ["6 kg", "500 g"])[1][0]
    assert "'500 g' on row 2" in parse_new(learn_column([5, 7])[0], ["6", "500 g"])[1][0]


def test_bounds_among_measurements_are_read_at_their_limits():
    column, values = learn_column([*map(str, MEASURES), *["<0.5", ">200"] * 100])
    assert values[-2:].tolist() == [0.5, 200]
    assert "'<0.5' on row 301 was read as 0.5" in column.notes[0]


@pytest.mark.parametrize(
    ("rest", "extra", "is_missing"),
    [
        (MEASURES, [-999] * 200, True),
        (MEASURES, [9998, 9998, 9999, 9999], True),
        (np.multiply(MEASURES, 100).tolist(), [-99] * 5, True),
        ([1, 2, 3, 4, 5] * 20, [99] * 5, True),
        (MEASURES, [9999], False),
        (MEASURES, [5000] * 20, False),
        (np.add(MEASURES, 1000).tolist(), [0] * 50, False),
        (np.multiply(MEASURES, 300).tolist(), [99999] * 20, False),
        ([9.99, 14.99, 19.99] * 20, [99.99] * 20, False),
    ],
)
def test_a_far_repeated_code_is_missing(rest, extra, is_missing):
    values = learn_column([*rest, *extra])[1]
    assert_array_equal(values, [*rest, *([nan] * len(extra) if is_missing else extra)])
    assert_array_equal(learn_column([*rest, *extra], kind="number")[1], [*rest, *extra])


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA"] * 80 + ["Aa"] * 18 + ["aa"] * 2, ("AA", "Aa", "aa")),
        (["mW", "MW", "MW ", "kW"] * 9, ("kW", "MW", "mW")),
        (["US"] * 50 + ["us"] * 2 + ["UK"] * 9, ("UK", "US")),
        (["Yes", "Yes", "yes", "No", "No", "NO"] * 9, ("No", "Yes")),
        (["Male", "Male", "male", "Female", "Female", "FEMALE"] * 9, ("Female", "Male")),
        (["1.1", "1.10", "1.2", "2.1"] * 9, ("1.1", "1.10", "1.2", "2.1")),
        (["1.1", "1.10", "1.5", "1.50"] * 9, ()),
        ([2**60, 2**60 + 1] * 9, (str(2**60), str(2**60 + 1))),
    ],
)
def test_spellings_that_are_each_common_stay_apart(cells, levels):
    column, codes = learn_column(cells)
    assert column.levels == levels
    assert not levels or set(codes) == set(range(len(levels)))


@pytest.mark.parametrize("n_rows", [200, 120_000])
def test_outline_numbers_in_a_file(n_rows, tmp_path):
    fitted = fit(save(tmp_path, "v,y\n" + "1.1,0\n1.10,1\n1.2,0\n2.3,1\n" * (n_rows // 4)))
    assert fitted.columns[0].levels == ("1.1", "1.10", "1.2", "2.3")


@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize("name", ["order_id", "v"])
def test_long_integers_are_ids(name, spell):
    assert learn_column([spell(20240115000000001 + row) for row in range(100)], name)[0].kind == "id"


@pytest.mark.parametrize(
    ("name", "numbers", "width", "kind"),
    [
        ("amount", RNG.integers(0, 5000, 300), 6, "number"),
        ("v", RNG.lognormal(7, 1, 300).astype(int), 8, "number"),
        ("v", RNG.integers(-500, 500, 300), 6, "number"),
        ("v", RNG.choice(RNG.integers(1000, 99999, 120), 300), 5, "category"),
        ("v", RNG.integers(1, 60, 300), 6, "category"),
    ],
)
def test_padded_amounts_and_codes(name, numbers, width, kind):
    column, values = learn_column([f"{number:0{width}}" for number in numbers], name)
    assert column.kind == kind
    assert kind == "category" or values.tolist() == numbers.tolist()


@pytest.mark.parametrize(
    ("form", "kept"),
    [
        ("%b-%y", "M"),
        ("%YM%m", "M"),
        ("%Y%m", "M"),
        ("%G-W%V-%u", "D"),
        ("%Y%m%d", "D"),
        ("%Y. %m. %d.", "D"),
        ("%d %b %Y %I %p", "h"),
        ("%d%b%Y:%H:%M:%S", "s"),
        ("%d/%b/%Y:%H:%M:%S +0200", "s"),
        ("%Y-%m-%d %H:%M:%S EST", "s"),
        ("%a %b %d %H:%M:%S %Y", "s"),
        ("%a %b %d %H:%M:%S CET %Y", "s"),
        ("%a %b %d %Y %H:%M:%S GMT-0500 (Eastern Standard Time)", "s"),
        ("%Y%m%dT%H%M%SZ", "s"),
        ("%Y%m%d%H%M%S", "s"),
        ("%Y:%m:%d %H:%M:%S", "s"),
        ("%d-%b-%y %I.%M.%S.000000 %p", "s"),
        ("%Y-%m-%d-%H.%M.%S", "s"),
    ],
)
def test_spellings_of_dates(form, kept):
    moments = pd.date_range("2019-06-29 22:28:07", periods=40, freq="1000003s")
    cells = list(moments.strftime(form))
    column, seconds = learn_column(cells)
    assert column.kind == "date"
    assert_array_equal(seconds.astype("M8[s]"), moments.to_numpy().astype(f"M8[{kept}]"))
    assert parse_new(column, cells[:1])[0] == seconds[0]


@pytest.mark.parametrize(
    ("name", "years", "form", "new"),
    [
        ("v", range(1930, 2005), "%y", 1935),
        ("v", range(1920, 1960), "%y", 1915),
        ("v", range(1995, 2035), "%y", 2035),
        ("v", range(1960, 1999), "%y", 2003),
        ("v", range(1910, 1960), "%Y", 1935),
        ("DateOfBirth", range(1940, 1948), "%y", 1945),
    ],
)
def test_two_digit_years(name, years, form, new):
    column, seconds = learn_column(
        [datetime.date(year, 6, 15).strftime(f"%d/%m/{form}") for year in years], name
    )
    assert days(seconds) == [f"{year}-06-15" for year in years]
    assert days(parse_new(column, [f"15/06/{new % 100:02}", f"{new}-06-15"])[0]) == [f"{new}-06-15"] * 2


def test_times_are_read_by_the_clock_of_the_training_rows():
    zoned = pd.date_range("2023-01-01", periods=700, freq="13h", tz="America/Denver")
    local = zoned.tz_localize(None)
    column, seconds = learn_column(zoned.astype(str))
    assert_array_equal(seconds.astype("M8[s]"), local.to_numpy())
    for cells in (
        zoned,
        local.astype(str),
        zoned.tz_convert("UTC"),
        zoned.tz_convert("Asia/Tokyo").astype(str),
    ):
        assert_array_equal(parse_new(column, list(cells))[0], seconds)
    winter = learn_column(zoned[:50].astype(str))[0]
    hours = parse_new(winter, ["2023-07-01 10:00-06:00", "2023-01-01 17:00Z"])[0] % 86400 / 3600
    assert hours.tolist() == [10, 10]


def test_a_sorted_column_is_an_id_unless_it_measures_something():
    uneven, even, noise = np.sort(some(0, 10**5, 300)), np.arange(300), RNG.normal(size=300)

    def kind(values, target):
        table = read_table({"v": values, "a": noise, "b": noise[::-1]})
        rows = np.flatnonzero(np.arange(300) % 5)
        return infer_columns(table.take(rows), ["v"], {}, target[rows])[0].kind

    assert kind(uneven, uneven / 3e4 + noise) == kind(uneven, uneven * 2.0) == "number"
    assert kind(even, even / 30 + noise) == kind(even, 5 * np.sin(even / 30) + noise) == "number"
    assert kind(uneven, noise) == kind(even, noise) == "id"
    assert kind(even, np.sort(noise)) == kind(even, np.repeat([1, 0, 2], 100)) == "id"


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d %H", "%Y-%m-%d_%H-%M-%S", "%d %B %Y %Hh%M", "%d-%m-%Y %H.%M", "%Y.%m.%d. %H:%M", "%Y%m%d%H%M",
     "%Y %m %d %H:%M", "%Y-%m-%d %H:%M:%S Europe/Berlin"],
)  # fmt: skip
def test_the_times_of_logs_and_file_names(form):
    seconds = 1_599_998_400 + 3600 * 101 * np.arange(40.0)
    cells = [moment.strftime(form) for moment in seconds.astype("M8[s]").tolist()]
    column, values = learn_column(cells * 2)
    assert_array_equal(values[:40], seconds)
    assert_array_equal(parse_new(column, cells[:1])[0], seconds[:1])


@pytest.mark.parametrize("code", [-999.25, 1e20, -1e30, 9.96921e36, -3.4028235e38])
def test_the_fill_values_of_scientific_files_are_missing(code):
    assert_array_equal(learn_column([*MEASURES, code, code])[1], [*MEASURES, nan, nan])
