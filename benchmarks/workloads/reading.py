"""From a CSV file to arrays that a learner can take: numbers as floats and labels as codes.

The peers only read and convert. eout also looks for the header, gaps, ids, dates and odd spellings.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.workload import Workload

N_FLOATS, N_INTEGERS, N_LABELS = 12, 4, 4


def clean_csv(n_rows):
    import polars as pl

    rng = np.random.default_rng(0)
    labels = pl.Series([f"label {index}" for index in range(30)])
    columns = {f"x{index}": rng.normal(50, 20, n_rows).round(5) for index in range(N_FLOATS)}
    columns |= {f"n{index}": rng.integers(0, 10 ** (index + 1), n_rows) for index in range(N_INTEGERS)}
    total = sum(values.sum() for values in columns.values())
    columns |= {f"c{index}": labels.gather(rng.integers(0, 30, n_rows)) for index in range(N_LABELS)}
    return {"text": pl.DataFrame(columns).write_csv().encode(), "total": total}


def saved(data):
    """Move the text from memory to a file, so that it does not count towards the peak."""
    path = Path(tempfile.mkdtemp(), "clean.csv")
    path.write_bytes(data.pop("text"))
    return path


def with_eout(data):
    from eout.table.columns import infer_columns
    from eout.table.parse import parse_columns
    from eout.table.read import read_table

    path = saved(data)

    def run():
        table = read_table(path, expected=["x0"])
        return list(parse_columns(table, infer_columns(table, table.names, {})).values.values())

    return run


def with_polars(data):
    import polars as pl

    path = saved(data)

    def run():
        frame = pl.read_csv(path).select(
            pl.col(pl.Float64, pl.Int64).cast(pl.Float64),
            pl.col(pl.String).cast(pl.Categorical).to_physical(),
        )
        return [series.to_numpy() for series in frame]

    return run


def with_pyarrow(data):
    from pyarrow import csv, types

    path = saved(data)

    def convert(column):
        if types.is_string(column.type):
            return column.combine_chunks().dictionary_encode().indices.to_numpy()
        return column.to_numpy().astype(np.float64, copy=False)

    return lambda: [convert(column) for column in csv.read_csv(path).columns]


def with_pandas(data):
    import pandas as pd

    path = saved(data)

    def convert(series):
        return series.to_numpy(np.float64) if series.dtype.kind in "if" else series.factorize()[0]

    return lambda: [convert(series) for _, series in pd.read_csv(path).items()]


def misreading(data, arrays):
    """One, plus the relative error in the sum of all numbers, plus the columns of labels that are wrong."""
    numbers = sum(values.sum() for values in arrays if values.dtype.kind == "f")
    labels = sum(len(np.unique(values)) == 30 for values in arrays if values.dtype.kind != "f")
    return 1 + abs(numbers / data["total"] - 1) + abs(labels - N_LABELS)


WORKLOADS = [
    Workload(
        name=f"csv-{size}",
        about=f"read, type and parse a clean CSV file of {n_rows:,} x 20",
        data=partial(clean_csv, n_rows),
        contenders={"eout": with_eout, "polars": with_polars, "pyarrow": with_pyarrow, "pandas": with_pandas},
        loss=misreading,
        tolerance=1e-9,
    )
    for size, n_rows in (("100k", 100_000), ("1m", 1_000_000))
]
