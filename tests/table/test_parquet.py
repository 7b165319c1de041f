import datetime
import decimal
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eout.core.errors import InputError
from eout.core.files import input_files, input_stem, refuse_overwriting
from eout.table.cells import plain_cell
from eout.table.read import read_table
from eout.table.readers import joining

DAY = datetime.datetime(2024, 3, 1)


@pytest.fixture(params=["whole", "lazy"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(joining, "BATCH_BYTES", 1)
    if request.param == "lazy":
        monkeypatch.setattr(joining, "LAZY_CELLS", 0)
        monkeypatch.setattr(joining, "LAZY_ROWS", 0)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def contents(table):
    columns = {name: table.column(name) for name in table.names}
    return {name: [cells.at(row) for row in range(table.n_rows)] for name, cells in columns.items()}


def test_every_type_keeps_its_values_across_batches(tmp_path, either_way):
    late_gap = [*range(600), None]
    kinds = {
        "narrow": (pa.int8(), lambda n: n % 100),
        "single": (pa.float32(), lambda n: n / 4),
        "long id": (pa.int64(), lambda n: 2**60 + n),
        "unsigned": (pa.uint64(), lambda n: n * 2**54),
        "flag": (pa.bool_(), lambda n: n % 2 == 0),
        "word": (pa.string(), lambda n: f"w{n % 70}"),
        "label": (pa.dictionary(pa.int32(), pa.string()), lambda n: f"k{n // 40}"),
        "time": (pa.timestamp("ns"), lambda n: DAY + datetime.timedelta(hours=n)),
        "zoned": (pa.timestamp("us", "UTC"), lambda n: DAY.replace(tzinfo=datetime.UTC, second=n % 60)),
        "wait": (pa.duration("s"), lambda n: datetime.timedelta(hours=n)),
        "money": (pa.decimal128(9, 2), lambda n: decimal.Decimal(n) / 100 + decimal.Decimal("0.00")),
        "list": (pa.list_(pa.int64()), lambda n: [n]),
        "nothing": (pa.null(), lambda n: None),
    }
    given = {name: [None if n is None else make(n) for n in late_gap] for name, (_, make) in kinds.items()}
    columns = {name: pa.array(given[name], kind) for name, (kind, _) in kinds.items()}
    expected = {name: list(map(plain_cell, cells)) for name, cells in given.items()}
    expected["list[0]"] = late_gap
    del expected["list"]
    assert contents(read_table(write(tmp_path / "t.parquet", **columns))) == expected
    assert contents(read_table(pa.table(columns).slice(3))) == {n: cells[3:] for n, cells in expected.items()}
    assert contents(read_table(pl.from_arrow(pa.table(columns)).drop("list"))) == {
        name: cells for name, cells in expected.items() if name != "list[0]"
    }


@pytest.mark.posix
def test_a_folder_or_a_pattern_is_one_table_in_natural_order(tmp_path, either_way):
    root = tmp_path / "my [parts]"
    write(root / "year=10" / "city=S%C3%A3o" / "part-0.parquet", k=pa.nulls(1, pa.float64()), x=[4.5])
    write(root / "year=9" / "city=Oslo" / "part-10.parquet", k=pa.array(["c"]).dictionary_encode(), x=[3])
    write(root / "year=9" / "city=Oslo" / "part-2", x=np.float32([1, 2]), k=["a", "b"])
    write(root / "year=9" / "city=Oslo" / "part-3.parquet", other=pa.array([], pa.int8()))
    for ignored in ("_temporary/part.parquet", ".part.parquet", "_metadata"):
        write(root / ignored, other=[1])
    (root / "year=9" / "copy").symlink_to("city=Oslo")
    (root / "_SUCCESS").touch(), (root / "notes.txt").write_text("hello")
    expected = {
        "x": [1, 2, 3, 4.5],
        "k": ["a", "b", "c", None],
        "year": [9, 9, 9, 10],
        "city": ["Oslo", "Oslo", "Oslo", "São"],
    }
    for source in (root, f"{root}/**", f"{root}/**/part*", f"{root}/year=*"):
        assert contents(read_table(source)) == expected
        assert len(input_files([source])) == 4 and input_stem(str(source)) == "my [parts]"
    assert contents(read_table(root / "year=10"))["year"] == [10]
    with pytest.raises(InputError, match="overwrite an input"):
        refuse_overwriting([root / "year=9" / "city=Oslo" / "part-10.parquet"], [root])


def test_the_row_numbers_that_pandas_saves_in_some_files_are_no_disagreement(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 4.5]})
    frame.iloc[[0, 1, 3]].to_parquet(tmp_path / "a.parquet"), frame.to_parquet(tmp_path / "b.parquet")
    assert read_table(tmp_path).names == ["x"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"x": [1]}, "b.parquet lacks the column 'k', which a.parquet has"),
        ({"x": [1], "k": ["a"], "z": [1]}, "a.parquet lacks the column 'z', which b.parquet has"),
        ({"x": ["one"], "k": ["a"]}, "'x' holds string in b.parquet, but int64 in a.parquet"),
    ],
)
def test_files_that_disagree_are_named(second, message, tmp_path):
    write(tmp_path / "a.parquet", x=[1], k=["a"]), write(tmp_path / "b.parquet", **second)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def test_no_parts_and_damaged_parts(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    for source in (tmp_path, tmp_path / "*.csv", tmp_path / "absent" / "*.parquet"):
        with pytest.raises(InputError, match="no Parquet files"):
            read_table(source)
    (tmp_path / "b.parquet").write_bytes(write(tmp_path / "a.parquet", x=[1]).read_bytes()[:-9])
    with pytest.raises(InputError, match=r"b\.parquet is a damaged"):
        read_table(tmp_path)


@pytest.mark.parametrize("either_way", ["lazy"], indirect=True)
@pytest.mark.parametrize("change", [lambda path: write(path, x=[3.0, 4.0], k=[7, 8]), os.remove])
def test_a_file_that_changes_between_two_columns_is_refused(change, tmp_path, either_way):
    path = write(tmp_path / "t.parquet", x=[1.0, 2.0], k=[5, 6])
    os.utime(path, ns=(0, 0))
    table = read_table(path)
    assert table.cells("x").tolist() == [1, 2]
    change(path)
    with pytest.raises(InputError, match="changed while it was being read"):
        table.cells("k")


def test_files_that_store_a_zoned_time_differently_keep_its_local_clock(tmp_path):
    local = pd.Series(pd.to_datetime(["2024-03-01 09:00"])).dt.tz_localize("America/Denver")
    for unit in ("ms", "ns"):
        pd.DataFrame({"when": local.dt.as_unit(unit)}).to_parquet(tmp_path / f"{unit}.parquet")
    table = read_table(tmp_path)
    assert [str(table.at("when", row)) for row in (0, 1)] == ["2024-03-01 09:00:00-07:00"] * 2
