"""Running an export on some rows, as its users' engines would."""

import math
import sqlite3
from contextlib import closing
from typing import Any

import numpy as np

from eout.core.arrays import Array

Columns = dict[str, Array]


def run_onnx(serialized: bytes, rows: Columns) -> Columns:
    import onnxruntime

    session = onnxruntime.InferenceSession(serialized, providers=["CPUExecutionProvider"])
    given = {
        name: np.where(np.isnat(values), np.nan, values.astype("M8[s]").astype(float))
        if values.dtype.kind == "M"
        else values
        for name, values in rows.items()
    }
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, given), strict=True))


def run_sql(query: str, table: str, rows: Columns, dialect: str) -> Columns:
    """Run a query on DuckDB or SQLite, in memory."""
    from sqlglot import exp

    if dialect == "duckdb":
        import duckdb
        import pyarrow

        with duckdb.connect() as engine:
            engine.execute("PRAGMA disable_optimizer")  # On so few rows it would take half the time.
            engine.register(table, pyarrow.table(rows))
            return _columns(engine.execute(query))
    names = [exp.to_identifier(name, quoted=True).sql(dialect) for name in (table, *rows)]
    cells = [
        (values.astype(str) if values.dtype.kind == "M" else values).tolist() for values in rows.values()
    ]
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, function in {
            "exp": math.exp,
            "ln": math.log,
            "sqrt": math.sqrt,
        }.items():  # Not in every build.
            connection.create_function(name, 1, lambda x, f=function: None if x is None else f(x))
        connection.execute(f"CREATE TABLE {names[0]} ({', '.join(names[1:])})")
        connection.executemany(
            f"INSERT INTO {names[0]} VALUES ({', '.join('?' * len(rows))})", zip(*cells, strict=True)
        )
        return _columns(connection.execute(query))


def _columns(cursor: Any) -> Columns:
    columns = zip(cursor.description, zip(*cursor.fetchall(), strict=True), strict=True)
    return {about[0]: np.array(cells, object) for about, cells in columns}
