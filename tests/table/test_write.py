import io
import os

import numpy as np
import openpyxl
import pytest

from eout.core.errors import InputError
from eout.table import write
from eout.table.read import read_table
from eout.table.write import write_table

TEXTS = ["=1+2", "@home", "-3", "+", "-", "+1 555", "'=kept", "007", 'a "b", c', "two\nlines", "Köln", None]
COLUMNS = {
    "=name": np.array(TEXTS, object),
    "id": np.arange(12) + 2**60,
    "p": np.arange(12) / 8 + 0.5,
}


@pytest.mark.parametrize("bulk_cells", [0, 10**9], ids=["polars", "python"])
@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".csv.gz", ".parquet", ".xlsx"])
def test_what_is_written_reads_back(suffix, bulk_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "_BULK_CELLS", bulk_cells)
    write_table(COLUMNS, tmp_path / f"out{suffix}")
    table = read_table(tmp_path / f"out{suffix}")
    assert table.names == list(COLUMNS)
    assert table.cells("=name").tolist() == TEXTS
    assert list(map(int, table.cells("id"))) == COLUMNS["id"].tolist()
    assert table.cells("p").tolist() == COLUMNS["p"].tolist()


def test_standard_output_guards_formulas_and_names(capsys):
    write_table({"a\x1b[2J": np.array(["=A1", "-3", "+", "-x"]), "b": np.array([-1.5, np.nan, 0, 2])}, None)
    assert capsys.readouterr().out == "a\\x1b[2J,b\n'=A1,-1.5\n-3,\n+,0.0\n'-x,2.0\n"


def test_guarded_cells_side_by_side_are_not_taken_for_single_quotes(tmp_path):
    cells = np.array(["=a", "-b", "@c"])
    for columns in ({"a": cells, "b": cells}, {"=x": cells, "n": np.arange(3), "=z": cells}):
        write_table(columns, tmp_path / "out.csv")
        table = read_table(tmp_path / "out.csv")
        assert [table.cells(name).tolist() for name in table.names] == [v.tolist() for v in columns.values()]


def test_a_carriage_return_does_not_split_a_row(tmp_path):
    write_table({"a": np.array(["x\ry", "z"]), "b": np.arange(2)}, tmp_path / "out.csv")
    assert read_table(tmp_path / "out.csv", expected=["a"]).cells("a").tolist() == ["x\ry", "z"]


def test_a_sheet_holds_text_and_dates_but_no_formula(tmp_path):
    columns = {"a": np.array(["=1+2", "{=A1}"]), "day": np.array(["2024-01-31", "NaT"], "M8[us]")}
    write_table(columns, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [sheet[name].data_type for name in ("A2", "A3", "B2")] == ["s", "s", "d"]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("earlier")
    with pytest.raises(InputError, match="at most 1,048,575 rows"):
        write_table({"a": np.zeros(2**20)}, tmp_path / "out.xlsx")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_standard_output_is_a_clear_error(monkeypatch):
    with io.TextIOWrapper(io.FileIO("/dev/full", "w")) as full:
        monkeypatch.setattr("sys.stdout", full)
        with pytest.raises(InputError, match="No space"):
            write_table({"x": np.arange(3)}, None)
