"""One table, saved in each ordinary way, gives what the clean file gives, in training and in prediction."""

import datetime
import gzip
import io
import json
import sys
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from eout.table.readers import delimited
from tests.table.helpers import as_csv, assert_same_values, fit, predict, save

HEADER = ["id", "city", "day", "price", "share", "count", "code", "y"]
rng = np.random.default_rng(0)
ROWS = [
    [
        index + 1,
        ["Köln", "São Paulo", "Paris, Texas", "Zürich"][index * 7 % 4],
        datetime.date(2024, 1, 1) + datetime.timedelta(int(rng.integers(300))),
        None if index % 9 == 4 else round(float(rng.normal(900, 800)), 2),
        round(float(rng.uniform(0, 9)), 3),
        int(rng.integers(20_000)),
        f"{index % 5 * 9:03}",
        ["yes", "no"][index % 3 > 0],
    ]
    for index in range(130)
]
TABLE = [HEADER, *ROWS]
CLEAN = as_csv(TABLE)


def changed(rows=ROWS, **changes):
    def change(name, cell):
        return changes[name](cell) if name in changes and cell is not None else cell

    return [HEADER, *([change(*pair) for pair in zip(HEADER, row, strict=True)] for row in rows)]


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def with_gaps_as(mark):
    return as_csv([[mark if cell is None else cell for cell in row] for row in TABLE])


def padded(*cells):
    return [*cells, *[""] * (len(HEADER) - len(cells))]


TOTALS = [
    "Total",
    "",
    "",
    round(sum(row[3] or 0 for row in ROWS), 2),
    "",
    sum(row[5] for row in ROWS),
    "",
    "",
]
FORMS = {
    "clean": CLEAN,
    **{f"separator {mark!r}": as_csv(TABLE, delimiter=mark) for mark in ";\t|"},
    "spaces": with_gaps_as("NA")
    .replace(",", " ")
    .replace("  Texas", ", Texas")
    .replace("São Paulo", '"São Paulo"'),
    "all quoted": as_csv(TABLE, quoting=1),
    "single quotes": as_csv(TABLE, quotechar="'"),
    "space after separator": CLEAN.replace(",", ", "),
    "crlf": as_csv(TABLE, lineterminator="\r\n"),
    "cr": as_csv(TABLE, lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Sales by city, 2024\n\n" + CLEAN,
    "title that is the target": "y\n" + CLEAN,
    "padded notes": as_csv([padded("Report"), padded("Exported by", "Ann"), padded(), *TABLE]),
    "comments": "# made by a script\n# on 1 May, at noon\n" + CLEAN,
    "sep line": "sep=;\n" + as_csv(TABLE, delimiter=";"),
    "group names": as_csv([padded("Place", "", "", "Money"), *TABLE]),
    "units": as_csv([HEADER, padded("", "", "", "EUR", "%", "pcs"), *ROWS]),
    "empty rows": as_csv([*TABLE[:9], [], *TABLE[9:120], [], *TABLE[120:], [], []]),
    "padded footnote": as_csv([*TABLE, padded(), padded("Prices are rounded"), padded()]),
    "legend": as_csv(
        [[*row, "", *(["y", "bought"] if 0 < n < 4 else ["", ""])] for n, row in enumerate(TABLE)]
    ),
    "empty columns": as_csv([["", *row[:3], "", *row[3:]] for row in TABLE]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator under the header": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "totals": as_csv([*TABLE, TOTALS]),
    "totals without a word": as_csv([*TABLE, ["", *TOTALS[1:]]]),
    "totals and footnote": as_csv([*TABLE, TOTALS, [], ["Source: our shop"]]),
    "header again": as_csv([*TABLE[:110], HEADER, *TABLE[110:]]),
    "names in capitals": as_csv([[f" {name.upper()} " for name in HEADER], *ROWS]),
    **{f"gaps as {mark!r}": with_gaps_as(mark) for mark in ("?", "NA", "n/a", " ", "#DIV/0!", "NaN", "-")},
    "decimal commas": as_csv(changed(price=european, share=european, count=european), delimiter=";"),
    "quoted decimal commas": as_csv(changed(price=european, share=european)),
    "thousands commas": as_csv(changed(price="{:,}".format, count="{:,}".format)),
    "thousands spaces": as_csv(changed(count=lambda cell: f"{cell:,}".replace(",", "\u202f"))),
    "currency": as_csv(changed(price=lambda cell: f"(${-cell:,})" if cell < 0 else f"${cell:,}")),
    "percent": as_csv(changed(share="{}%".format)),
    "units in cells": as_csv(changed(share="{} kg".format)),
    "exponents": as_csv(changed(price="{:.7e}".format, count="{:.7e}".format)),
    **{
        f"dates as {form}": as_csv(changed(day=lambda day, form=form: day.strftime(form)))
        for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d 12:00 AM")
    },
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "some labels in capitals": as_csv([*changed(ROWS[:9], city=str.upper, y=" {} ".format), *ROWS[9:]]),
    "json lines": "".join(
        json.dumps(dict(zip(HEADER, row, strict=True)), default=str) + "\n" for row in ROWS
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fit(save(tmp_path_factory.mktemp("clean"), CLEAN))


def assert_same(source, clean, **options):
    fitted = fit(source, **options)
    assert [(c.kind, c.levels) for c in fitted.columns] == [(c.kind, c.levels) for c in clean.columns]
    assert fitted.target.classes == ("no", "yes")
    assert_same_values(fitted.values, clean.values)
    np.testing.assert_array_equal(fitted.y, clean.y)
    assert_same_values(predict(clean, source).values, clean.values)
    assert_same_values(
        predict(fitted, [dict(zip(HEADER, row, strict=True)) for row in ROWS]).values, clean.values
    )


def test_the_clean_file_is_read_as_written(clean):
    kinds = ["id", "category", "date", "number", "number", "number", "category"]
    assert [column.kind for column in clean.columns] == kinds
    np.testing.assert_array_equal(clean.values["price"], np.array([row[3] for row in ROWS], float))
    assert clean.values["day"].astype("M8[s]").astype("M8[D]").tolist() == [row[2] for row in ROWS]
    assert [clean.columns[1].levels[code] for code in clean.values["city"]] == [row[1] for row in ROWS]


@pytest.mark.parametrize("bulk_bytes", [0, 10**9], ids=["polars", "python"])
@pytest.mark.parametrize("form", FORMS)
def test_text_files(form, bulk_bytes, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", bulk_bytes)
    assert_same(save(tmp_path, FORMS[form]), clean)


def test_standard_input(clean, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert_same_values(fit("-").values, clean.values)


COLUMNS = dict(zip(HEADER, map(list, zip(*ROWS, strict=True)), strict=True))
FRAMES = {
    "dict": lambda: COLUMNS,
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas nullable": lambda: (
        pd.DataFrame(COLUMNS).convert_dtypes().astype({"city": "category", "day": "M8[ns]"})
    ),
    "pandas index": lambda: pd.DataFrame(COLUMNS).set_index("id"),
    "polars": lambda: pl.DataFrame(COLUMNS).cast({"city": pl.Categorical, "count": pl.UInt16}),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_frames(frame, clean):
    assert_same(FRAMES[frame](), clean)


def test_parquet(clean, tmp_path):
    pl.DataFrame(COLUMNS).write_parquet(tmp_path / "table.parquet")
    assert_same(tmp_path / "table.parquet", clean)


def test_excel_with_a_cover_sheet_a_title_and_an_error_cell(clean, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About", "this file"])
    book.active.append(["It has", "a cover"])
    sheet = book.create_sheet("Data")
    for row in [["Sales"], [], HEADER, *ROWS, TOTALS]:
        sheet.append([None, *("#DIV/0!" if cell is None else cell for cell in row)])
    book.save(tmp_path / "table.xlsx")
    assert_same(tmp_path / "table.xlsx", clean)
    assert_same(tmp_path / "table.xlsx", clean, sheet="data")
    assert fit(tmp_path / "table.xlsx").table.where(0) == "row 4"


def test_each_row_parses_alone_as_in_the_batch(clean):
    for index, row in enumerate(ROWS[:20]):
        for cells in (row, [str(cell or "") for cell in row]):
            alone = predict(clean, dict(reversed(list(zip(HEADER, cells, strict=True))))).values
            assert_same_values(
                alone, {name: values[index : index + 1] for name, values in clean.values.items()}
            )
