"""Shared by the tests of tables: the steps of a study, without its models."""

import csv
import io
from types import SimpleNamespace

import numpy as np

from eout.table.columns import infer_columns
from eout.table.parse import parse_columns
from eout.table.read import read_table
from eout.table.target import infer_target, labelled_rows, parse_target


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def save(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def fit(source, target="y", **options):
    table = read_table(source, expected=[target], **options)
    name = table.find(target, "target")
    labelled = table.take(labelled_rows(table, name)[0])
    columns = infer_columns(labelled, [other for other in table.names if other != name], {})
    inferred = infer_target(labelled, name, None)
    return SimpleNamespace(
        table=table,
        columns=columns,
        target=inferred,
        values=parse_columns(labelled, columns).values,
        y=parse_target(labelled, inferred),
    )


def predict(fitted, source):
    used = [column.name for column in fitted.columns if column.kind not in ("id", "constant")]
    table = read_table(source, expected=used, like=fitted.table.names, target=fitted.target.name)
    return parse_columns(table, fitted.columns)


def assert_same_values(first, second):
    assert len(first) == len(second)
    for one, other in zip(first.values(), second.values(), strict=True):
        assert one.dtype == other.dtype
        np.testing.assert_array_equal(one, other)


def learn_column(cells, name="v", kind=None):
    """Return what a column is inferred to be, and its values."""
    table = read_table({name: cells, "a": np.sin(np.arange(len(cells))), "b": np.cos(np.arange(len(cells)))})
    (column,) = infer_columns(table, [name], {name: kind} if kind else {})
    return column, parse_columns(table, [column]).values.get(name)


def parse_new(column, cells, **others):
    parsed = parse_columns(read_table({column.name: cells, **others}), [column])
    return parsed.values[column.name], parsed.notes


def in_small_batches(monkeypatch):
    """Make a few thousand rows as many batches as a long table has."""
    for name, value in {
        "readers.raw.BLOCK_BYTES": 4096,
        "readers.text.LEAST_LINES": 1,
        "readers.joining.BATCH_BYTES": 1,
        "spool.HELD_BYTES": 5000,
    }.items():
        monkeypatch.setattr(f"eout.table.{name}", value)
