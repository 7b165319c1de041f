"""A model as ONNX or SQL, checked against the model before it is written."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from eout.api.engines import Columns, run_onnx, run_sql
from eout.api.overwriting import refuse_foreign
from eout.api.result import Result
from eout.api.scoring import _free_names as free_names
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.files import refuse_overwriting, replacing
from eout.core.shell import shell_line
from eout.core.text import listed
from eout.model.export.dialects import DIALECTS
from eout.model.export.probes import N_ROWS, probe_rows
from eout.model.export.symbols import Unsuited
from eout.model.file import load
from eout.model.forecaster import Forecaster
from eout.model.model import Model, require_level
from eout.model.output import DEFAULT_LEVEL
from eout.study.options import one_of

LIBRARIES = {".onnx": ("onnx", "onnxruntime"), ".sql": ("sqlglot", "duckdb")}
MARKS = {".onnx": b"\x12\x04eout", ".sql": b"-- Written by eout"}  # Near the start of our own files.
TOLERANCE = 1e-5
DEFAULT_TABLE = "new_rows"


@dataclass(frozen=True, repr=False)
class Export:
    """A file that was written, and what its user should know."""

    path: Path
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([f"Saved {self.path}.", *self.notes])


def export(
    model: Model | Result | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    dialect: str | None = None,
    table: str | None = None,
    keep: list[str] | None = None,
    level: float = DEFAULT_LEVEL,
    overwrite: bool = False,
) -> Export:
    """Write a model, a study's result or the model file at a path as `out`, which ends in .onnx or .sql.

    SQL is for `dialect`, by default DuckDB. It reads `table`, and copies the ids and the columns in `keep`.
    Nothing is written unless the export gives the model's own answers on probe rows. See docs/export.md.
    """
    path = Path(out).expanduser()
    if (suffix := path.suffix.lower()) not in LIBRARIES:
        raise InputError(f"Cannot export to {path.name}: its name must end in .onnx or .sql.")
    if suffix == ".onnx" and (dialect or table or keep):
        raise InputError("--dialect, --table and --keep are for SQL, and not for ONNX.")
    if not all(map(find_spec, LIBRARIES[suffix])):
        raise InputError("To export a model, run this in eout's folder: pip install '.[export]'")
    require_level(level)
    refuse_overwriting([path], [model])
    if not overwrite:
        refuse_foreign(path, lambda found: MARKS[suffix] in found.read_bytes()[:40])
    model = model.model if isinstance(model, Result) else model if isinstance(model, Model) else load(model)
    _refuse_what_needs_python(model)
    try:
        if suffix == ".onnx":
            contents, notes = _as_onnx(model, level)
        else:
            kept = [keep] if isinstance(keep, str) else keep or []
            contents, notes = _as_sql(model, level, dialect or "duckdb", table or DEFAULT_TABLE, kept)
    except Unsuited as reason:
        fits_any = suffix == ".sql" and "would take" in str(reason)
        simpler = ("--prefer", "readable") if fits_any else ("--models", "linear,additive,boosting")
        raise InputError(f"{reason} This fits one that suits it: {_command_with(model, *simpler)}") from None
    with replacing(path) as file:
        file.write(contents)
    return Export(path, tuple(notes))


def _refuse_what_needs_python(model: Model) -> None:
    if texts := model.schema.texts:
        drops = (word for name in texts for word in ("--drop", name))
        raise InputError(
            f"The free text in {listed(list(map(repr, texts)))} cannot be exported. "
            f"This fits a model without it: {_command_with(model, *drops)}"
        )
    if isinstance(model.ensemble, Forecaster):
        raise InputError(
            "A model of series cannot be exported, since it holds their history. Its forecasts need only "
            "keys and dates: write them with `eout predict`, and ship that table."
        )


def _command_with(model: Model, *options: str) -> str:
    return f"{model.result.get('command', 'eout fit DATA --target COL')} {shell_line(options)}"


def _as_onnx(model: Model, level: float) -> tuple[bytes, list[str]]:
    from eout.model.export.onnx_graph import input_names, to_onnx

    serialized, rows, names = to_onnx(model, level).SerializeToString(), probe_rows(model), input_names(model)
    answers = run_onnx(serialized, {names[name]: values for name, values in rows.items()})
    if model.decision is not None:
        answers |= {
            f"p_{label}": p for label, p in zip(model.target.classes, answers["probabilities"].T, strict=True)
        }
    _require_same(model, level, rows, answers)
    renamed = [
        f"The column {old!r} is the input {new!r}, since an output has its name."
        for old, new in names.items()
        if old != new
    ]
    return serialized, [f"It gave the model's answers on {N_ROWS} probe rows in ONNX Runtime.", *renamed]


def _as_sql(model: Model, level: float, dialect: str, table: str, keep: list[str]) -> tuple[bytes, list[str]]:
    from eout.model.export.sql_query import Query, output_terms

    dialect = one_of("--dialect", str(dialect).lower().replace("postgresql", "postgres"), list(DIALECTS))
    outputs, rows = output_terms(model, level, DIALECTS[dialect]), probe_rows(model)
    copied = free_names([*model.id_columns, *keep], outputs)
    query, engine = Query(outputs, copied), "sqlite" if dialect == "sqlite" else "duckdb"
    text = query.text(table, dialect)
    probe = table.rpartition(".")[2]
    runnable = text if (engine, probe) == (dialect, table) else query.text(probe, engine)
    _require_same(
        model, level, rows, run_sql(runnable, probe, dict.fromkeys(copied, np.zeros(N_ROWS)) | rows, engine)
    )
    note = f"It gave the model's answers on {N_ROWS} probe rows in {DIALECTS[engine].title}."
    if engine != dialect:
        note += f" Its spelling for {DIALECTS[dialect].title} was not run."
    header = f"{MARKS['.sql'].decode()}, for {DIALECTS[dialect].title}.\n"
    return (header + text).encode(), [note, f"It reads the table {table!r}."]


def _require_same(model: Model, level: float, rows: Columns, answers: Columns) -> None:
    context, inputs = Context(), model.parse(model.read(rows))[0]
    predicted = model.ensemble.predict(inputs, context)
    if model.decision is None:
        low, high = model.interval(inputs, predicted, context, level).T
        expected = {"prediction": predicted, "low": low, "high": high}
        if model.quantile_models:
            names = (f"q_{each.level:g}" for each in model.quantile_models)
            expected |= dict(zip(names, model.quantiles(inputs, predicted, context).T, strict=True))
        differs, size = np.zeros(N_ROWS, bool), np.abs(predicted) + np.median(np.abs(high - low))
    else:
        expected = {f"p_{label}": p for label, p in zip(model.target.classes, predicted.T, strict=True)}
        given = np.column_stack([answers[name] for name in expected]).astype(float)
        # A tie may fall either way, so the labels must follow from the export's own probabilities.
        differs, size = answers["prediction"] != model.classes_[model.decision.decide(given)], np.ones(N_ROWS)
    for name, values in expected.items():
        differs |= ~(np.abs(answers[name].astype(float) - values) <= TOLERANCE * size)
    if differs.any():
        raise RuntimeError(
            f"The export differs from its model on {differs.sum()} of {N_ROWS} probe rows, and was not written."
        )
