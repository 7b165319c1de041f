"""No row is swallowed, shifted, skipped or made up, and each refusal names the option that settles it."""

import json

import numpy as np
import openpyxl
import pytest

from eout.core.errors import InputError
from eout.table.read import open_table, read_table
from eout.table.read_options import ReadOptions
from eout.table.readers import delimited
from tests.table.helpers import as_csv, in_small_batches, save

ROWS = [[row * 1.5, "ab"[row % 2], f"note {row}"] for row in range(300)]
NAMES = ["x", "y", "text"]
NEW = {"expected": ["x", "text"], "like": NAMES, "target": "y"}


@pytest.fixture(params=["python", "polars", "batches"])
def read(request, monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "BULK_BYTES", 10**9 if request.param == "python" else 0)
    if request.param == "batches":
        in_small_batches(monkeypatch)
    return lambda text, **options: read_table(save(tmp_path, text), **{"expected": ["y"], **options})


def lines(changes=(), separator=","):
    rows = [NAMES, *ROWS]
    return "".join(
        dict(changes).get(n, separator.join(map(str, row))) + "\n" for n, row in enumerate(rows, 1)
    )


@pytest.mark.parametrize("closing", [None, 13, 40])
def test_quotes_in_unquoted_tab_separated_text_are_characters(closing, read):
    table = read(lines({12: '1\ta\t"Win now', closing: '2\tb\ta 32"'}, "\t"))
    assert (table.n_rows, table.cells("text")[10]) == (300, '"Win now')


@pytest.mark.parametrize(("start", "end"), [(12, 13), (12, 40), (250, 260)])
def test_rows_between_two_stray_quotes_are_not_one_cell(start, end, read):
    text = lines({start: '1,a,"Win now', end: '2,b,a 32"'})
    with pytest.raises(InputError, match=f"line {start} .* --quote none"):
        read(text)
    assert read(text, quote="none").n_rows == 300
    assert read(text, quote='"').n_rows == 300 - (end - start)


def test_a_quoted_cell_with_as_many_commas_as_a_row_is_one_cell(read):
    assert read(lines({12: '1,a,"Dear Bo\nwell, yes, thanks"'})).n_rows == 300


@pytest.mark.parametrize("line", [7, 200])
@pytest.mark.parametrize("ending", ["", ","])
def test_a_stray_separator_before_an_empty_last_cell_is_refused(line, ending, read):
    text = lines({3: "1,a,", line: "1,250,a,"}).replace("\n", ending + "\n")
    with pytest.raises(InputError, match=f"Line {line} .* --separator"):
        read(text)


def test_a_stray_separator_in_most_rows_is_refused(read):
    with pytest.raises(InputError, match="no telling"):
        read("x,y,text\n" + "1,250,a,\n1,300,b,\n900,a,\n" * 30)


def test_a_spare_separator_is_harmless_where_no_row_ends_empty(read):
    assert read(lines({7: "1,a,fine,"})).n_rows == 300


def test_a_label_that_spells_the_target_is_not_the_header(read):
    table = read(as_csv([["", "x", "y"], *([n, 9.5 - n, "yn"[n % 3 > 0]] for n in range(50))]))
    assert (table.names, table.n_rows) == (["column 1", "x", "y"], 50)


def test_a_second_header_loses_no_rows(read):
    table = read(as_csv([NAMES, *ROWS[:40], [*NAMES, "more"], *([*row, 1] for row in ROWS[40:])]))
    assert table.cells("x").tolist() == [row[0] for row in ROWS]
    assert table.cells("more").tolist() == [None] * 40 + [1] * 260
    with pytest.raises(InputError, match=r"Line 200 .* second header"):
        read(lines({200: "y,x,text"}))
    assert read(lines({200: "\ufeffX,Y,Text"})).n_rows == 299


def test_rows_of_data_above_the_header_are_not_notes(read):
    text = as_csv([["a", "b"], *([n, n / 2] for n in range(20))]) + lines()
    with pytest.raises(InputError, match="--header 22"):
        read(text)
    assert read(text, header=22).n_rows == 300


def test_sections_columns_that_no_row_reaches_and_names_after_a_tab(read):
    assert read(as_csv([["North"], NAMES, *ROWS[:20], [], ["South side"], NAMES, *ROWS[20:]])).n_rows == 300
    table = read(as_csv([[*NAMES, "Approve", "Reject"], *ROWS]))
    assert (table.n_rows, set(table.cells("Reject"))) == (300, {None})
    table = read("".join(f'{n}.5   {n % 4 or "?"}  3\t"car {n}"\n' for n in range(60)), expected=["1"])
    assert (table.n_rows, table.cells("4")[1], table.cells("1")[1]) == (60, "car 1", 1.5)


@pytest.mark.parametrize("line", [2, 150, 301])
@pytest.mark.parametrize("row", [",,", "-,-,-", "not known,,"])
def test_every_new_row_counts(line, row, read):
    assert read(lines({line: row}), **NEW).lines.tolist() == list(range(2, 302))


def test_blank_rows_are_not_learned_from(read):
    assert read(lines({9: ",,"})).n_rows == read(lines({9: ",,"}), **NEW, skip_blank_rows=True).n_rows == 299


@pytest.mark.parametrize(("top", "left"), [(1, 5), (3, 5), (30, 5), (140, 5), (1, 4), (3, 4), (30, 4)])
def test_a_legend_beside_a_sheets_table_is_no_column(top, left, tmp_path):
    book = openpyxl.Workbook()
    for row in [["Survey"], [], NAMES, *ROWS[:150]]:
        book.active.append(row)
    for row, pair in enumerate([("Column", "Meaning"), ("x", "size"), ("y", "kind")], top):
        book.active.cell(row, left, pair[0]), book.active.cell(row, left + 1, pair[1])
    book.save(tmp_path / "book.xlsx")
    table = read_table(tmp_path / "book.xlsx", expected=["y"])
    assert (table.names, table.n_rows) == (NAMES, 150)
    assert read_table(tmp_path / "book.xlsx", header=3).names == NAMES


@pytest.mark.parametrize("cells", [{0: "a", 1: "b", 2: "a"}, {0: "a", 9: "b", 20: "c"}, {0: 1, 1: 2, 2: 3}])
def test_a_seldom_filled_last_column_is_no_legend(cells, read):
    rows = [[*row, cells.get(index, "")] for index, row in enumerate(ROWS)]
    assert read(as_csv([[*NAMES, "remark"], *rows])).names == [*NAMES, "remark"]


def test_overrides(read):
    text = 'an "open quote\n' * 120 + as_csv([NAMES, [1, "a", "b:c"], *ROWS], delimiter=":", quotechar="~")
    table = read(text, separator=":", quote="~", header=121)
    assert (table.names, table.n_rows, table.cells("text")[0]) == (NAMES, 301, "b:c")
    assert read(lines(), header="none").cells("2")[:2].tolist() == ["y", "a"]


def test_declared_marks_are_missing_in_any_spelling(read):
    table = read(lines({2: "-999.0,a,none given", 200: "-999,b,ok"}), missing=[-999, "none given"])
    assert [n for n, cell in enumerate(table.cells("x")) if cell is None] == [0, 198]
    assert (table.cells("text")[0], table.missing) == (None, ("-999", "none given"))


def test_declared_marks_in_memory():
    (table,) = open_table({"n": np.array([2**60 + 1, -1]), "m": np.array([-1, 2])}, missing="-1").batches()
    assert [table.cells(name).tolist() for name in "nm"] == [[2**60 + 1, None], [None, 2]]


@pytest.mark.parametrize(
    "given", [{"separator": "::"}, {"quote": ""}, {"header": 0}, {"encoding": "rot13"}, {"encoding": "x"}]
)
def test_a_wrong_option_is_named(given):
    with pytest.raises(InputError, match=f"--{next(iter(given))} must"):
        ReadOptions(**given)


def test_options_survive_json_and_are_refused_where_they_do_nothing(tmp_path):
    options = ReadOptions("a", "tab", "cp1251", "none", 2, [-1])
    assert ReadOptions(**json.loads(json.dumps(options.given()))) == options
    with pytest.raises(InputError, match="--separator does not apply"):
        read_table(save(tmp_path, '{"a": 1}'), separator=";")
