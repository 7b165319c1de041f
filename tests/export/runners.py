"""Running exports on pandas tables, as their users would, and comparing the answers with the model's."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose

import eout
from eout.model.export.reading import input_columns

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


def typed(model, table):
    """Return the table's ids and inputs as numbers, dates and text."""
    read = {
        "number": lambda cells: pd.to_numeric(cells, errors="coerce").astype(float),
        "date": pd.to_datetime,
        "category": lambda cells: cells.map(str, na_action="ignore").astype(object),
    }
    inputs = {column.name: read[column.kind](table[column.name]) for column in input_columns(model)}
    return pd.DataFrame(
        {name: table[name].astype(str) for name in model.id_columns if name in table} | inputs
    )


def feeds(model, table):
    read = {
        "number": lambda cells: cells.to_numpy(float),
        "date": lambda cells: (cells - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "category": lambda cells: cells.fillna("").to_numpy(object),
    }
    return [read[column.kind](table[column.name]) for column in input_columns(model)]


def in_onnx(path, model, table):
    session = onnxruntime.InferenceSession(path)
    given = dict(zip((each.name for each in session.get_inputs()), feeds(model, table), strict=True))
    answers = dict(zip((each.name for each in session.get_outputs()), session.run(None, given), strict=True))
    if model.decision:
        answers |= dict(
            zip((f"p_{label}" for label in model.classes_), answers.pop("probabilities").T, strict=True)
        )
    return answers


def in_sql(path, dialect, table, postgres=None):
    query = path.read_text("utf-8")
    if dialect == "duckdb":
        with duckdb.connect() as engine:
            engine.register("new_rows", table)
            return fetched(engine.execute(query))
    if dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as engine:
            table.to_sql("new_rows", engine, index=False)
            return fetched(engine.execute(query))
    kinds = {"f": "float8", "M": "timestamp"}
    columns = (
        '"{}" {}'.format(name.replace('"', '""'), kinds.get(cells.dtype.kind, "text"))
        for name, cells in table.items()
    )
    # A table puts short rows in earlier pages' gaps, so a view keeps the order.
    postgres.execute(
        f"DROP TABLE IF EXISTS stored CASCADE; CREATE TABLE stored (place_ int, {', '.join(columns)})"
    )
    postgres.execute("CREATE VIEW new_rows AS SELECT * FROM stored ORDER BY place_")
    with postgres.cursor().copy("COPY stored FROM STDIN") as copy:
        for row in table.astype(object).where(table.notna(), None).reset_index(drop=True).itertuples():
            copy.write_row(row)
    return fetched(postgres.execute(query))


def fetched(cursor):
    return dict(
        zip((about[0] for about in cursor.description), zip(*cursor.fetchall(), strict=True), strict=True)
    )


def assert_as_model(answers, model, table):
    predicted = model.predict(table)
    if model.decision:
        assert list(answers["prediction"]) == predicted.tolist()
        expected, size = (
            dict(zip((f"p_{label}" for label in model.classes_), model.predict_proba(table).T, strict=True)),
            1,
        )
    else:
        expected = {"prediction": predicted} | dict(
            zip(("low", "high"), model.predict_interval(table).T, strict=True)
        )
        size = np.abs(predicted).mean()
        if model.quantile_models:
            names = (f"q_{each.level:g}" for each in model.quantile_models)
            expected |= dict(zip(names, model.predict_quantiles(table).T, strict=True))
    for name, values in expected.items():
        assert_allclose(np.array(answers[name], float), values, rtol=1e-6, atol=1e-6 * size, err_msg=name)


def assert_exports(model, table, folder, formats, postgres=None):
    rows = typed(model, table)
    for kind in formats:
        if kind == "onnx":
            answers = in_onnx(eout.export(model, folder / "model.onnx").path, model, rows)
        else:
            answers = in_sql(
                eout.export(model, folder / "model.sql", dialect=kind).path, kind, rows, postgres
            )
        assert_as_model(answers, model, table)


@contextmanager
def postgres_server():
    """Start a server from Debian's package, and connect over a socket in its own folder."""
    import psycopg

    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [INITDB.with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL, timeout=120)

        run("initdb", "--no-sync", "--auth=trust", "--username=eout", "--encoding=UTF8", "--no-locale")
        run(
            "pg_ctl",
            "start",
            "--wait",
            "-l",
            f"{folder}/log",
            "-o",
            f"-k {folder} -c listen_addresses= -c jit=off",
        )
        try:
            with psycopg.connect(host=folder, user="eout", dbname="postgres", autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
