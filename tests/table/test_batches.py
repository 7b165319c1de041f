"""A file read in many batches is the file read in one."""

import gzip
import io
import json
import os
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from eout.core.context import Context
from eout.core.errors import InputError
from eout.table.read import open_table, read_table
from eout.table.readers import delimited, joining, raw
from tests.table.helpers import in_small_batches, save

N = 1500
HEADER = "id,x,k,y\n"
LINES = [f"{row},{row * 1.25},k{row % 3},{row % 2}\n" for row in range(N)]


def text(changes=(), header=HEADER, end=""):
    return header + "".join(dict(changes).get(row, line) for row, line in enumerate(LINES)) + end


def everywhere(change, every=1):
    return {row: change(line) for row, line in enumerate(LINES) if row % every == 0}


FILES = {
    "clean": text(),
    "no last line end": text()[:-1],
    "titles": text(header="Export\n\nmade today\n" + HEADER + "-,kg,-,-\n"),
    "footer": text(end=f"Total,{1.25 * N * (N - 1) / 2},,\n\nSource: a survey\n" + "\n" * 9000),
    "bare sums": text(end=f",{1.25 * N * (N - 1) / 2},,{N // 2}\n"),
    "blank rows": text(everywhere(lambda line: "\n,,,\n" + line, 7)),
    "joined files": text({row: HEADER + LINES[row] for row in (500, 1000)}),
    "quoted breaks": text(
        everywhere(lambda line: line.replace("k", '"a\n\n1,2,""3"",4\n', 1)[:-3] + '",1\n', 2)
    ),
    "late quoted breaks": text(dict.fromkeys(range(700, 1200), '1,2.5,"a\n1,2.5,b,0\nc",1\n')),
    "windows breaks": text(everywhere(lambda line: line.replace("k", '"a\n""', 1)[:-3] + '",\n', 3)).replace(
        "\n", "\r\n"
    ),
    "inch marks": text(everywhere(lambda line: line.replace("k", '5" k'), 40) | {900: '1,2,"a\nb",0\n'}),
    "late word": text({1200: "7,ask,k1,0\n"}),
    "early word": text({120: "7,ask,k1,0\n"}),
    "late codes": text({900: "007,1.50,k1,0\n", 1300: "+47,NA,k1,\n"}),
    "late fraction": text({900: "0.5,1,k1,0\n"}),
    "long ids": text({5: f"{2**60 + 1},1.5,k1,0\n", 900: ",1.5,k1,0\n"}),
    "carriage returns": text().replace("\n", "\r"),
    "windows": text().replace("\n", "\r\n"),
    "semicolons": text().replace(",", ";").replace(".", ","),
    "spaces": text().replace(",", "  "),
    "last separator": text().replace("\n", ",\n"),
    "late unnamed column": text().replace("\n", ",\n") + "1,2,k1,0,late\n",
    "no header": text(header=""),
    "short habit": text({row: LINES[row][:-3] + "\n" for row in range(800, N, 3)}),
    "one column": "y\n" + "".join(f"{row}\n" + "\n" * (row % 4) for row in range(4 * N)),
    "late accents": text({1100: "1,2.5,Müller,0\n", 1400: "1,2.5,Köln,0\n"}).encode("cp1252"),
    "utf-8": ("\ufeff" + text().replace("k1", "東京")).encode(),
    "utf-16": text().replace("k1", "東京").encode("utf-16"),
    "gzip": gzip.compress(text({1200: "7,ask,k1,0\n"}).encode()),
    "json lines": "".join(
        json.dumps({"x": n / 2, "y": n} | ({"k": "a"} if n == 900 else {})) + "\n" for n in range(N)
    ),
}
FAULTS = {
    "Line 1202 .* 5 cells": text({1200: "1,2,3,4,5\n"}),
    "Line 1202 .* 3 cells": text({1200: "1,2,3\n"}),
    "quote on line 702": text({700: '1,2,"k,5\n'}),
    "quote on line 1502": text(end='1,2,"k\nk,5\n'),
    "Line 1202 .* not utf-8": text({3: "1,2,Köln,0\n"}).encode().replace(b"1200,", b"\xe9,"),
    "damaged or incomplete gzip": gzip.compress(text().encode())[:-30],
    "Line 901 .* not valid JSON": '{"y": 1.25, "x": 2.5}\n' * 900 + "{y}\n",
}


def contents(table):
    cells = {name: table.column(name).coded() for name in table.names}
    rows = [(table.where(row), *(column.at(row) for column in cells.values())) for row in range(table.n_rows)]
    return table.names, table.notes, rows


@pytest.fixture(params=[0, 10**9], ids=["polars", "python"])
def either_reader(request, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", request.param)


@pytest.mark.parametrize("name", FILES)
def test_batches_give_the_cells_lines_and_notes_of_the_whole(name, tmp_path, monkeypatch, either_reader):
    path = save(tmp_path, FILES[name])
    with monkeypatch.context() as plainly:
        plainly.setattr(delimited, "BULK_BYTES", 10**9)
        names, notes, rows = whole = contents(read_table(path, expected=["y"]))
    assert len(rows) >= N
    in_small_batches(monkeypatch)
    assert contents(read_table(path, expected=["y"])) == whole
    batches = list(map(contents, open_table(path, expected=["y"]).batches()))
    assert len(batches) > 3 and all(batch[0] == names for batch in batches)
    assert [note for batch in batches for note in batch[1]] == notes
    assert [row for batch in batches for row in batch[2]] == rows


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_far_down_has_its_true_line(message, tmp_path, monkeypatch, either_reader):
    in_small_batches(monkeypatch)
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path, FAULTS[message]), expected=["y"])


@pytest.mark.parametrize("name", ["late word", "gzip", "bare sums", "parquet"])
def test_a_pipe_can_be_read_twice(name, tmp_path, monkeypatch):
    content = FILES.get(name) or pd.read_csv(io.StringIO(text())).to_parquet()
    path = save(tmp_path, content)
    whole = contents(read_table(path))
    in_small_batches(monkeypatch)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert contents(read_table("-")) == whole


def test_a_long_file_that_changes_is_refused(tmp_path, monkeypatch):
    in_small_batches(monkeypatch)
    os.utime(path := save(tmp_path, text()), ns=(0, 0))
    next(batches := open_table(path).batches())
    path.write_text(text({0: "1,1.5,k0,0\n"}))
    with pytest.raises(InputError, match="changed while it was being read"):
        list(batches)


@pytest.mark.parametrize("kind", ["csv", "json", "xlsx", "lazy frame", "dask"])
def test_what_cannot_fit_is_refused_with_advice(kind, tmp_path, monkeypatch):
    frame, source = pd.read_csv(io.StringIO(text())), tmp_path / f"table.{kind}"
    if kind == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    elif kind == "lazy frame":
        source = pl.from_pandas(frame).lazy()
    else:
        {"csv": frame.to_csv, "json": frame.to_json, "xlsx": frame.to_excel}[kind](source)
    in_small_batches(monkeypatch)
    assert read_table(source).n_rows == N
    monkeypatch.setattr("eout.table.limits.Context", lambda threads: Context(threads, memory=45_000))
    with pytest.raises(InputError, match=r"would need .* (Save it as|Write each row)"):
        read_table(source)


def test_a_long_file_peaks_near_the_size_of_its_columns(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(100_000, 5))
    pl.DataFrame(values).write_csv(tmp_path / "long.csv")
    monkeypatch.setattr(raw, "BLOCK_BYTES", 2**18)
    read_table(tmp_path / "long.csv")
    tracemalloc.start()
    table = read_table(tmp_path / "long.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.column("column_4").values.tolist() == values[:, 4].tolist()
    assert peak < 1.4 * values.nbytes + 20 * raw.BLOCK_BYTES


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pl.from_pandas, pa.table, pd.DataFrame.to_numpy])
def test_a_large_frame_is_converted_a_column_or_a_batch_at_a_time(convert, monkeypatch):
    frame = convert(pd.read_csv(io.StringIO(text({900: ",,,\n"}))).astype({"x": "float32"}))
    *_, rows = whole = contents(read_table(frame))
    in_small_batches(monkeypatch)
    monkeypatch.setattr(joining, "LAZY_CELLS", 0)
    monkeypatch.setattr(joining, "LAZY_ROWS", 0)
    assert isinstance((table := read_table(frame)).columns, joining.LazyColumns) and contents(table) == whole
    assert [row for batch in open_table(frame).batches() for row in contents(batch)[2]] == rows
