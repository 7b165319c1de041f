"""From a CSV file to arrays that a learner can take: numbers as floats and labels as codes.

The peers only read and convert. eout also looks for the header, gaps, ids, dates and odd spellings.
"""

import atexit
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.workload import Workload

N_FLOATS, N_INTEGERS, N_LABELS = 12, 4, 4


def clean_csv(n_rows):
    """Write the file a block at a time, so that making it does not set the peak of memory."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    import polars as pl

    rng, path, total = np.random.default_rng(0), Path(folder, "clean.csv"), 0.0
    labels = pl.Series([f"label {index}" for index in range(30)])
    with path.open("wb") as file:
        for start in range(0, n_rows, 20_000):
            size = min(20_000, n_rows - start)
            columns = {f"x{index}": rng.normal(50, 20, size).round(5) for index in range(N_FLOATS)}
            columns |= {f"n{index}": rng.integers(0, 10 ** (index + 1), size) for index in range(N_INTEGERS)}
            total += sum(values.sum() for values in columns.values())
            columns |= {f"c{index}": labels.gather(rng.integers(0, 30, size)) for index in range(N_LABELS)}
            pl.DataFrame(columns).write_csv(file, include_header=not start)
    return path, total


def with_eout(data):
    from eout.table.columns import infer_columns
    from eout.table.parse import parse_columns
    from eout.table.read import read_table

    def run():
        table = read_table(data[0], expected=["x0"])
        return list(parse_columns(table, infer_columns(table, table.names, {})).values.values())

    return run


def with_polars(data):
    import polars as pl

    def run():
        frame = pl.read_csv(data[0]).select(
            pl.col(pl.Float64, pl.Int64).cast(pl.Float64),
            pl.col(pl.String).cast(pl.Categorical).to_physical(),
        )
        return [series.to_numpy() for series in frame]

    return run


def with_pyarrow(data):
    from pyarrow import csv, types

    def convert(column):
        if types.is_string(column.type):
            return column.combine_chunks().dictionary_encode().indices.to_numpy()
        return column.to_numpy().astype(np.float64, copy=False)

    return lambda: [convert(column) for column in csv.read_csv(data[0]).columns]


def with_pandas(data):
    import pandas as pd

    def convert(series):
        return series.to_numpy(np.float64) if series.dtype.kind in "if" else series.factorize()[0]

    return lambda: [convert(series) for _, series in pd.read_csv(data[0]).items()]


def misreading(data, arrays):
    """One, plus the relative error in the sum of all numbers, plus the columns of labels that are wrong."""
    numbers = sum(values.sum() for values in arrays if values.dtype.kind == "f")
    labels = sum(len(np.unique(values)) == 30 for values in arrays if values.dtype.kind != "f")
    return 1 + abs(numbers / data[1] - 1) + abs(labels - N_LABELS)


WORKLOADS = [
    Workload(
        name=f"csv-{size}",
        about=f"read, type and parse a clean CSV file of {n_rows:,} x 20",
        data=partial(clean_csv, n_rows),
        contenders={"eout": with_eout, "polars": with_polars, "pyarrow": with_pyarrow, "pandas": with_pandas},
        loss=misreading,
        tolerance=1e-9,
        goal=0.7,  # Polars does the splitting for us, so near its speed is the aim.
    )
    for size, n_rows in (("100k", 100_000), ("1m", 1_000_000))
]
