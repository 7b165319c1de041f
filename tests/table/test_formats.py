"""Other programs' files, and cells that hold lists, objects, bytes or far dates."""

import base64
import datetime
import gzip
import json
import sys
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from eout.core.errors import InputError
from eout.table.read import open_table, read_table
from tests.table.helpers import in_small_batches, save


def contents(table):
    return {name: [table.at(name, row) for row in range(table.n_rows)] for name in table.names}


def test_arff(tmp_path):
    pytest.importorskip("arff")
    head = (
        "% About\n@RELATION r\n@ATTRIBUTE\t'a b'\tINTEGER\n@attribute day date \"yyyy-MM-dd\"\n"
        "@attribute y{0,1}\n@data\n"
    )
    table = read_table(save(tmp_path, head + "1.5,2024-01-31,1\n% no row\n?,?,0\n{0 3, 1 x}\n"))
    assert contents(table) == {"a b": [1.5, None, 3], "day": ["2024-01-31", None, "x"], "y": ["1", "0", "0"]}
    assert table.categorical == {"y"}
    with pytest.raises(InputError, match="line 7"):
        read_table(save(tmp_path, head + "1,5%\n"))


@pytest.mark.parametrize("kind", ["dta", "sav", "xport"])
def test_stata_spss_and_sas(kind, tmp_path):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")
    given = {"x": [1.5, None, 2.5], "scale": [1, 3, 5], "y": [0, 1, 0], "name": ["a", "b", "c"]}
    labels = {"variable_value_labels": {"y": {0: "no", 1: "yes"}, "scale": {1: "low", 5: "high"}}}
    write(pd.DataFrame(given), str(path := tmp_path / "table"), **({} if kind == "xport" else labels))
    assert contents(read_table(path)) == given | ({} if kind == "xport" else {"y": ["no", "yes", "no"]})
    with pytest.raises(InputError, match="not a readable"):
        read_table(save(tmp_path, path.read_bytes()[:150]))


# Three rows that ReadStat's command converted, since pyreadstat cannot write this format.
SAS7BDAT = (
    "H4sIAAAAAAACA+3avUvDQBjH8ae2Q0WHVDp0KBhExEkSLKJTG7CCUEFoRwerODjYTdBJdHYQ/xVnQVwc1c3N3clJC77ES3N9yWms"
    "i2Dx+ynlyf0uz0ELgRycSNflw+H6WTZzfX6aluEr9zg3bmVmRSYkIa58KxsZVb2qvbRcKS96Na9artlxpI+gP7yv5E0d3XvdaghW"
    "skSGjHhhxnEdd8VRtaDqXGW7sbsnAAAAAAAAAAAAAAD8R2n1EbkbDUfTyejshc5zRteJzp12kAjLms4LRm7pvGLkNyNhLZnrx+Sr"
    "MTkAAADwG95f/JZB7X8N2/35T7sAkZR6KU8bY0uPh1rj6AlcvZRvd5K8fq23dZ1UPVFvuiffk5nnhYMzvPvq26jvbD0pQWZsS+RZ"
    "+cnvHdM1GTOf7LeA9XXsG3gyMJASvU9As9i+qofltnkQXjwWN/RMqrP13uTfAwAAAADgT/gAkGv3+gBAAAA="
)


def test_a_sas_data_set(tmp_path):
    pytest.importorskip("pyreadstat")
    table = read_table(save(tmp_path, gzip.decompress(base64.b64decode(SAS7BDAT))))
    assert contents(table) == {"x": [1.5, None, 2.5], "y": [0, 1, 0], "name": ["a", "b", "c"]}


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"SPSS .* pip install '.\[formats\]'"):
        read_table(save(tmp_path, b"$FL2@(#)"))


def test_a_zip_archive(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data/train.csv", "README.txt", "__MACOSX/data/._train.csv"):
            archive.writestr(name, "x,y\n1,2\n")
    assert contents(read_table(path)) == {"x": ["1"], "y": ["2"]}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("test.csv", "x\n3\n")
    with pytest.raises(InputError, match=r"train\.csv.*test\.csv.*--sheet"):
        read_table(path)
    assert contents(read_table(path, sheet="test.csv")) == {"x": ["3"]}


def test_libsvm_is_refused_by_name_and_times_are_not(tmp_path):
    with pytest.raises(InputError, match="LIBSVM"):
        read_table(save(tmp_path, "+1 1:0.5 7:1\n-1\n-1 2:1 # note\n"))
    assert read_table(save(tmp_path, "1 12:30\n0 08:15\n1 09:00\n")).n_rows == 3


@pytest.mark.parametrize("given", ["", "lake/t", "lake/t/data/k=1", "**/*.parquet"])
@pytest.mark.parametrize(
    ("kind", "mark"),
    [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/a"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_table_with_a_log_is_refused_at_any_depth(given, kind, mark, tmp_path):
    for file in (part := tmp_path / "lake/t/data/k=1/a.parquet", tmp_path / "lake/t" / mark):
        file.parent.mkdir(parents=True)
        file.touch()
    pq.write_table(pa.table({"x": [1]}), part)
    with pytest.raises(InputError, match=kind):
        read_table(tmp_path / given)


def test_far_dates_from_spark_and_binary_keys(tmp_path):
    days = [
        datetime.datetime(1, 1, 1),
        datetime.datetime(9999, 12, 31),
        datetime.datetime(2024, 5, 6, 7, 8, 9),
    ]
    table = pa.table({"day": days, "key": [b"\xff\x01", b"\xfe\x01", b"text"]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    for source in (tmp_path / "t.parquet", table, pl.from_arrow(table), table.to_pylist()):
        assert contents(read_table(source)) == {"day": days, "key": ["0xff01", "0xfe01", "text"]}


def record(n):
    user = {"age": n, "home": {"city": "ab"[n % 2]}}
    return {"user": user, "v": [n / 2, n / 4], "tags": ["red", "big"][: n % 3] + ["rare"] * (n == 7), "x": n}


RECORDS = [*map(record, range(400)), {"user": None, "v": None, "tags": None, "x": 0}]
FLAT = {
    "user.age": [*range(400), None],
    "user.home.city": [*"ab" * 200, None],
    "v[0]": [*(n / 2 for n in range(400)), None],
    "v[1]": [*(n / 4 for n in range(400)), None],
    "tags=red": [*(int(n % 3 > 0) for n in range(400)), None],
    "tags=big": [*(int(n % 3 > 1) for n in range(400)), None],
    "x": [*range(400), 0],
}


def as_parquet(rows, folder):
    pq.write_table(pa.Table.from_pylist(rows), folder / "t.parquet")
    return folder / "t.parquet"


FORMS = {
    "records": lambda rows, _: rows,
    "columns": lambda rows, _: {name: [row[name] for row in rows] for name in rows[0]},
    "pandas": lambda rows, _: pa.Table.from_pylist(rows).to_pandas(integer_object_nulls=True),
    "pandas on arrow": lambda rows, _: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda rows, _: pl.DataFrame(rows),
    "arrow": lambda rows, _: pa.Table.from_pylist(rows),
    "json": lambda rows, folder: save(folder, "".join(json.dumps(row) + "\n" for row in rows)),
    "parquet": as_parquet,
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_and_objects_give_the_same_columns_whatever_the_batch_holds(form, tmp_path, monkeypatch):
    assert contents(read_table(FORMS[form](RECORDS, tmp_path))) == FLAT
    for row in (0, 7, 400):
        alone = read_table(FORMS[form]([RECORDS[row]], tmp_path), like=list(FLAT))
        assert contents(alone) == {name: [cells[row]] for name, cells in FLAT.items()}
    in_small_batches(monkeypatch)
    for like in (None, list(FLAT)):
        batches = list(map(contents, open_table(FORMS[form](RECORDS, tmp_path), like=like).batches()))
        assert len(batches) > 1
        assert {name: [cell for batch in batches for cell in batch[name]] for name in batches[0]} == FLAT


def test_a_dict_with_lists_is_one_row():
    assert contents(read_table(record(5), like=list(FLAT))) == {
        name: [cells[5]] for name, cells in FLAT.items()
    }
    assert contents(read_table({"v": [1, 2]}, like=["v[0]", "v[1]", "y"])) == {"v[0]": [1], "v[1]": [2]}


def test_a_column_that_training_did_not_split_stays_whole():
    assert contents(read_table([{"v": [1, 2]}], like=["v", "y"])) == {"v": ["[1, 2]"]}
    assert read_table({"price": 5}, like=["price.net", "y"]).names == ["price"]
