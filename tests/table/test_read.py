import gzip
import json
import multiprocessing
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from eout.core.errors import InputError
from eout.table import limits
from eout.table.cells import Numbers
from eout.table.read import read_table
from eout.table.readers import delimited
from tests.table.helpers import as_csv, assert_same_values, fit, predict, save

BODY = "".join(f"{row * 1.5},k{row % 3},{row % 2}\n" for row in range(150))


@pytest.fixture(params=[0, 10**9], ids=["polars", "python"])
def either_reader(request, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", request.param)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in table.csv"),
        ("x,k,y\n", "no rows"),
        ("x,x ,y\n1,2,3\n", "Columns 1 and 2 .* both called 'x'"),
        ("x,k,y\n" + BODY + "1,a,b,0\n" + BODY, "Line 152 .* 4 cells"),
        ("x,k,y\n" + BODY + "1,0\n" + BODY, "Line 152 .* 2 cells"),
        ("x,k,y\n" + BODY + "1.5,k", "Line 152 .* 2 cells"),
        ("x,k,y\n" + BODY + '1,"a,0\n' + BODY, "quote on line 152"),
        ("x,k,y\n" + BODY + '1,"a,0\n2,"b,1\n' + BODY, "quote on line 152"),
        ("x,k,y\n" + BODY + "1," + "a" * 1_000_001 + ",0\n", "longer than the limit"),
        (gzip.compress(BODY.encode())[:-20], "damaged or incomplete gzip"),
        (b"PAR1\0\0\0 and no more", "damaged or incomplete Parquet"),
        (b"PK\x03\x04 and no more", "not a readable Excel"),
        (bytes(range(256)) * 9, "not a table"),
        ('{"x": 1}\n{"x": \n', "Line 3 .* not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_faults_are_named(content, message, tmp_path, either_reader):
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path, content), expected=["y"])


def test_a_missing_file_or_name_gets_a_suggestion(tmp_path):
    table = read_table(save(tmp_path, "Age,Monthly Charges,Churn\n1,2,3\n"), like=["Age", "Churn"])
    with pytest.raises(InputError, match=r"Did you mean .*table\.csv"):
        read_table(tmp_path / "tabel.csv")
    with pytest.raises(InputError, match="Did you mean 'Churn'"):
        table.find("chrun", "target")
    found = [table.find(name, "target") for name in ("churn", "monthly_charges", "1", "last")]
    assert found == ["Churn", "Monthly Charges", "Age", "Churn"]


def test_lines_are_counted_through_titles_blanks_quoted_breaks_and_views(tmp_path, either_reader):
    table = read_table(save(tmp_path, "Title\n\nx,k,y\n" + BODY + '\n1,"a\nb",0\n2,c,1\n'), expected=["y"])
    assert [table.where(0), table.where(150), table.where(151)] == ["line 4", "line 155", "line 157"]
    assert table.take([151, 0]).take([0]).where(0) == "line 157"


@pytest.mark.parametrize(
    "cell", ["1 Jan 2024 10:00 AM", "a;b;c;d", "it's \"so\",\nreally 'so' good " * 900], ids=len
)
def test_the_separator_is_the_one_that_sets_the_targets_name_apart(cell, tmp_path):
    text = "Export of data\n" + as_csv([["x", "y"], *([cell, row % 2] for row in range(9))])
    assert read_table(save(tmp_path, text), expected=["y"]).cells("x").tolist() == [cell] * 9


def test_inch_marks_do_not_swallow_rows(tmp_path, either_reader):
    table = read_table(save(tmp_path, "x,k,y\n" + BODY + '1,5" disk,0\n2,"Big" one,1\n3,3" disk,1\n'))
    assert table.cells("k")[150:].tolist() == ['5" disk', "Big one", '3" disk']


def test_a_large_clean_file_keeps_numbers_as_numbers_and_late_codes_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    table = read_table(save(tmp_path, "x,k,y\n" + BODY + "1.50,k1,007\nNA,k2,1\n"))
    assert isinstance(table.columns["x"], Numbers)
    assert table.take([150]).cells("x").tolist() == ["1.50"]
    assert table.take([150]).cells("y").tolist() == ["007"]


@pytest.mark.parametrize(
    "last_row", ["Total,3.5,4", "Total,,", "New York,,", ",,7"], ids=["company", "gaps", "spaces", "no name"]
)
def test_a_last_row_of_data_is_kept(last_row, tmp_path):
    text = "company,size,y\nShell,1.5,\nBig Oil,,9\nBP,2.5,8\nEni,3,1\nOMV,3,1\nMOL,1,1\n" + last_row
    assert read_table(save(tmp_path, text), expected=["y"]).n_rows == 7


@pytest.mark.parametrize("first_row", ["abc,k1,1", "?,new,", "-,k1,-", "abc,new,def"])
def test_a_first_row_with_stray_words_is_not_taken_for_units(first_row, tmp_path):
    assert read_table(save(tmp_path, f"x,k,y\n{first_row}\n{BODY}"), expected=["y"]).n_rows == 151


@pytest.mark.parametrize(
    "cells", [["1.5", "", "2.5", "3"], ["New York", "", "San Jose", "Oslo"], ["1,5", "2,5"]]
)
def test_a_file_of_one_column_loses_no_row(cells, tmp_path):
    table = read_table(
        save(tmp_path, "\n".join(["x", *cells, ""])), expected=["x"], like=["x", "y"], target="y"
    )
    assert [str(cell or "") for cell in table.cells("x")] == cells


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,x,p\nb,x,e\na,z,p\nb,z,e\n", ["1", "2", "3"]),
        ("cap,stem,kind\n" + "a,x,p\nb,z,e\n" * 4, ["cap", "stem", "kind"]),
        ("1,2,3\n4,5,6\n", ["1", "2", "3"]),
        ("?,2.5,a\n4,5,b\n", ["1", "2", "3"]),
        ("0,1,2\n0.5,0.25,1\n0.1,0.2,0\n", ["0", "1", "2"]),
        ("size,2019,2020\n5,1.5,2\n6,1.5,3\n", ["size", "2019", "2020"]),
        ("# a b c\n1 2 3\n4 5 6\n", ["a", "b", "c"]),
        ("# made today\n1.5 2 3 4\n4 5 6 7\n", ["1", "2", "3", "4"]),
        ('"a" "b"\n"r1" 2 3\n"r2" 5 6\n', ["column 1", "a", "b"]),
        ("  a    b  c\n1.5   20  3\n 14    5  6\n", ["a", "b", "c"]),
        ("0.5 0.25\t1\n0.1 0.2\t-1\n", ["1", "2", "3"]),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n", ["a", "b"]),
    ],
)
def test_whether_there_is_a_header(text, names, tmp_path):
    assert read_table(save(tmp_path, text), expected=["last"]).names == names


@pytest.mark.parametrize("label", ["Größe", "£5 or €6"])
def test_text_that_is_not_unicode_is_western_and_said_to_be(label, tmp_path):
    table = read_table(save(tmp_path, f"x,k,y\n{BODY * 200}1,{label},0\n".encode("cp1252")))
    assert table.cells("k")[-1] == label
    assert "--encoding" in table.notes[0]


@pytest.mark.parametrize(("code", "label"), [("cp1251", "Москва"), ("cp1250", "Łódź"), ("cp932", "東京都")])
def test_other_code_pages_are_named(code, label, tmp_path):
    table = read_table(save(tmp_path, f"x,k,y\n{BODY}1,{label},0\n".encode(code)), encoding=code)
    assert (table.cells("k")[-1], table.notes) == (label, [])


@pytest.mark.parametrize(
    ("code", "labels"),
    [
        ("cp1251", "Москва Казань Самара"),
        ("cp1253", "Αθήνα Πάτρα Βόλος"),
        ("cp932", "東京 大阪 名古屋"),
        ("cp1250", "Łódź Kraków Gdańsk"),
    ],
)
def test_a_column_of_words_shows_its_code_page(code, labels, tmp_path):
    cells = labels.split() * 30
    table = read_table(
        save(tmp_path, as_csv([["city", "y"], *zip(cells, range(90), strict=True)]).encode(code))
    )
    assert table.cells("city").tolist() == cells
    assert code[2:] in table.notes[0]


@pytest.mark.parametrize("target", ["1", "last"])
def test_headerless_rows_align_with_and_without_their_label(target, tmp_path):
    inputs, labels = np.random.default_rng(0).normal(size=(30, 3)).round(4), np.arange(30)[:, None] % 2
    whole = np.hstack([labels, inputs] if target == "1" else [inputs, labels])
    fitted = fit(save(tmp_path, as_csv(whole, delimiter=" ")), target)
    np.testing.assert_array_equal(np.column_stack(list(fitted.values.values())), inputs)
    for rows in (whole, inputs):
        for source in (rows, rows.tolist(), pd.DataFrame(rows), save(tmp_path, as_csv(rows, delimiter=" "))):
            assert_same_values(predict(fitted, source).values, fitted.values)
    with pytest.raises(InputError, match="had 4, or 3 without its target"):
        predict(fitted, inputs[:, :2])


def test_an_empty_last_cell_without_a_header_is_not_guessed_at(tmp_path):
    fitted = fit(np.random.default_rng(0).normal(size=(30, 3)), "1")
    with pytest.raises(InputError, match="no telling"):
        predict(fitted, save(tmp_path, "1,0.5,\n"))


def test_a_model_with_names_takes_a_headerless_file_and_lists_missing_columns(tmp_path):
    fitted = fit(save(tmp_path, "x,k,y\n" + BODY))
    assert_same_values(predict(fitted, save(tmp_path, BODY)).values, fitted.values)
    with pytest.raises(InputError, match="lacks: 'x' and 'k'"):
        predict(fitted, save(tmp_path, "a,b,c\n" + BODY))


def test_names_that_differ_only_in_case_do_not_stand_in_for_each_other():
    fitted = fit({"x": [1.5, 2.5, 4.0], "X": [7.5, 1.5, 2.0], "y": [0, 1, 0]})
    with pytest.raises(InputError, match="lacks: 'x'"):
        predict(fitted, {"X": 1.0})


@pytest.mark.parametrize(
    "source", [None, 7, [1, 2], np.zeros(3), {"a": [1, 2], "b": [1]}, [[1, 2], [3]], {}, []]
)
def test_other_objects_are_refused(source):
    with pytest.raises(InputError):
        read_table(source)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="limit is 100,000"):
        read_table(np.zeros((1, 100_001)))
    with pytest.raises(InputError, match="limit is 100,000"):
        read_table(save(tmp_path, ("1," * 100_001 + "1\n") * 2))
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(save(tmp_path, gzip.compress(b"0" * 2**23)))
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", b"0" * 2**23)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(tmp_path / "book.xlsx")


def test_a_cell_merged_down_a_column_belongs_to_each_row(tmp_path):
    book = openpyxl.Workbook()
    for row in (["shop", "y"], ["north", 1], [None, 2], [None, 3]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").cells("shop").tolist() == ["north", "north", None]


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="XFD1048576"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_a_forked_child_reads_everything_after_its_parent_used_polars(tmp_path):
    path = save(tmp_path, "x,k,y\n" + BODY * 200)
    frame = pl.read_csv(path).with_columns(pl.col("x").replace(3.0, None), pl.col("k").cast(pl.Categorical))
    frame.write_parquet(tmp_path / "table.parquet")
    frame.head(9).to_pandas().to_excel(tmp_path / "table.xlsx")
    fitted = fit(path)
    sources = [
        path,
        tmp_path / "table.parquet",
        tmp_path / "table.xlsx",
        frame,
        frame.to_pandas(),
        pa.table(frame),
    ]

    def work():
        assert [predict(fitted, source).n_rows for source in sources] == [30_000, 30_000, 9, *[30_000] * 3]

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_fork_is_noticed_even_if_it_came_before_the_import():
    script = (
        "import os, polars; pid = os.fork(); from eout.table.forks import polars_is_safe;"
        "os.wait() if pid else None; print(polars_is_safe(), flush=True)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split() == [
        b"False",
        b"True",
    ]


def test_one_row_needs_no_heavy_import():
    script = (
        "import sys, eout.table.read as r, eout.table.parse as p, eout.table.columns as c, eout.table.write;"
        "p.parse_columns(r.read_table({'x': '1,5'}), [c.Column('x', 'number')]);"
        "sys.exit(bool({'polars', 'pandas', 'numba', 'scipy', 'clevercsv', 'narwhals'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_course_file_reads_as_numpy_reads_it(data):
    paths = [path for path in (data / "course").rglob("*.*") if path.parent.name != "esl"]
    assert len(paths) > 20
    for path in paths:
        expected = np.loadtxt(path, delimiter="," if path.parent.name == "ng" else None)
        fitted = fit(path, "last")
        np.testing.assert_array_equal(np.column_stack(list(fitted.values.values())), expected[:, :-1])


def test_the_public_tables_get_their_tasks_and_ids(data):
    ids = {"titanic": ["PassengerId"], "telco_churn": ["customerID"], "bike_sharing": ["instant"]}
    ids["ames_housing"] = ["Order", "PID"]
    for task in json.loads((data / "tables" / "tasks.json").read_text("utf-8")):
        fitted = fit(data / "tables" / task["file"], task["target"])
        assert bool(fitted.target.classes) != (task["task"] == "regression")
        assert [column.name for column in fitted.columns if column.kind == "id"] == ids.get(task["name"], [])


def test_a_number_as_a_name_keeps_its_sign_and_point():
    table = read_table({"1": [0], "15": [0], "y": [0]})
    assert table.find(-1, "target") == "y"
    assert table.match(["1.5"]) == {}


def test_json_as_pandas_writes_it_by_default(tmp_path):
    frame = pd.DataFrame({"x": [1.5, None, 2.5], "y": ["a", "b", "a"]})
    assert_same_values(fit(save(tmp_path, frame.to_json())).values, fit(frame).values)


def test_spaces_between_numbers_with_decimal_commas(tmp_path):
    fitted = fit(save(tmp_path, "0,5 1,25 0\n2,5 3 1\n4,5 5,75 0\n"), "last")
    assert fitted.values["2"].tolist() == [1.25, 3, 5.75]


def test_a_header_of_nothing_but_years(tmp_path):
    fitted = fit(save(tmp_path, "2018,2019,2020\n1,2,3\n4,5,7\n"), "2020")
    assert (fitted.table.names, fitted.table.n_rows) == (["2018", "2019", "2020"], 2)


@pytest.mark.parametrize("price", ["£{}", "¥{}.50", "{} µg"])
def test_a_lone_sign_in_a_code_page_is_western(price, tmp_path):
    rows = [[price.format(7 * row), row % 2] for row in range(60)]
    assert (
        read_table(save(tmp_path, as_csv([["x", "y"], *rows]).encode("cp1252"))).cells("x")[1] == rows[1][0]
    )


@pytest.mark.parametrize(
    "cell", ["00", "-0", "-07", "+0", "+47", "0" * 30 + "1", "0", "-7", "-10", str(-(2**63))]
)
@pytest.mark.parametrize("gap", ["", "1,k1,NA\n"], ids=["full", "gaps"])
def test_whole_numbers_keep_their_spelling(cell, gap, tmp_path, either_reader):
    table = read_table(save(tmp_path, f"x,k,y\n{BODY}{gap}1,k1,{cell}\n"))
    assert str(table.at("y", table.n_rows - 1)) == cell
