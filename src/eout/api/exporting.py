"""A model as ONNX or SQL, checked against the model before it is written."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

from eout.api.engines import Columns, run_onnx, run_sql
from eout.api.overwriting import refuse_foreign
from eout.api.result import Result
from eout.api.scoring import free_names, output_columns
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.files import refuse_overwriting, replacing
from eout.core.shell import shell_line
from eout.core.text import listed
from eout.model.export.dialects import DIALECTS, SqlDialect
from eout.model.export.probes import N_ROWS, probe_rows
from eout.model.export.reading import input_columns
from eout.model.export.symbols import TooLong, TooWide, Unsuited
from eout.model.file import load
from eout.model.forecaster import Forecaster
from eout.model.model import Model, require_level
from eout.model.output import DEFAULT_LEVEL
from eout.study.families.restricted import READABLE
from eout.study.options import one_of

LIBRARIES = {".onnx": ("onnx", "onnxruntime"), ".sql": ("sqlglot", "duckdb")}
MARKS = {".onnx": b"\x12\x04eout", ".sql": b"-- Written by eout"}  # Near the start of our own files.
TOLERANCE = 1e-5
DEFAULT_TABLE = "new_rows"
ROOM_FOR_TREES = 10**7  # Bytes of SQL.
FEW_COLUMNS = 100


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
    if suffix == ".onnx" and (dialect is not None or table or keep):
        raise InputError("--dialect, --table and --keep are for SQL, and not for ONNX.")
    if not all(map(find_spec, LIBRARIES[suffix])):
        raise InputError("To export a model, run this in eout's folder: pip install '.[export]'")
    require_level(level)
    refuse_overwriting([path], [model])
    if not overwrite:
        refuse_foreign(path, lambda found: MARKS[suffix] in found.read_bytes()[:40])
    model = model.model if isinstance(model, Result) else model if isinstance(model, Model) else load(model)
    if suffix == ".sql":
        typed = str(dialect or "duckdb").lower().replace("postgresql", "postgres")
        dialect = one_of("--dialect", typed, list(DIALECTS))
    _refuse_what_needs_python(model, dialect)
    try:
        if dialect is None:
            contents, notes = _as_onnx(model, level)
        else:
            kept = [keep] if isinstance(keep, str) else keep or []
            contents, notes = _as_sql(model, level, dialect, table or DEFAULT_TABLE, kept)
    except Unsuited as reason:
        command = _command_with(model, *_suiting(model, dialect, reason))
        raise InputError(f"{reason} This fits one that suits it: {command}") from None
    with replacing(path) as file:
        file.write(contents)
    return Export(path, tuple(notes))


def _refuse_what_needs_python(model: Model, dialect: str | None) -> None:
    if isinstance(model.ensemble, Forecaster):
        raise InputError(
            "A model of series cannot be exported, since it holds their history. Its forecasts need only "
            "keys and dates: write them with `eout predict`, and ship that table."
        )
    if texts := [column.name for column in input_columns(model) if column.kind == "text"]:
        options = [word for name in model.schema.texts for word in ("--drop", name)]
        if dialect and "--models" not in _command_with(model):  # The usual ladder may choose a network.
            options += _suiting(model, dialect)
        raise InputError(
            f"The free text in {listed(list(map(repr, texts)))} cannot be exported. "
            f"This fits a model without it: {_command_with(model, *options)}"
        )


def _suiting(model: Model, dialect: str | None, reason: Unsuited | None = None) -> list[str]:
    """Return the options of `fit` for a model that this dialect, or else ONNX, can hold. The last of a name counts."""
    if isinstance(reason, TooLong | TooWide) or (dialect and DIALECTS[dialect].most_bytes < ROOM_FOR_TREES):
        options = ["--prefer", "readable"]
        options += ["--models", ",".join(READABLE)] * ("--models" in _command_with(model))
        return options + ["--max-columns", str(FEW_COLUMNS)] * isinstance(reason, TooWide)
    return ["--models", "linear,additive,boosting"]


def _command_with(model: Model, *options: str) -> str:
    command = f"{model.result.get('command', 'eout fit DATA --target COL')} "
    for name in (name for option, name in pairwise(options) if option == "--drop"):
        command = command.replace(f" {shell_line(['--use', name])} ", " ")
    return command + shell_line(options)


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

    outputs, rows = output_terms(model, level, DIALECTS[dialect]), probe_rows(model)
    spelled = {name.casefold(): name for name in model.table_names}
    keep = [
        name if name in model.table_names else spelled.get(name.casefold(), name) for name in map(str, keep)
    ]
    copied = free_names([*model.id_columns, *keep], outputs)
    probed = dict.fromkeys(copied, np.zeros(N_ROWS)) | rows
    renamed = _told_apart(list(probed), DIALECTS[dialect])
    query, engine = Query(outputs, copied), "sqlite" if dialect == "sqlite" else "duckdb"
    text = query.text(table, dialect)
    probe = table.rpartition(".")[2]
    runnable = text if (engine, probe) == (dialect, table) else query.text(probe, engine, renamed)
    probed = {renamed.get(name, name): values for name, values in probed.items()}
    _require_same(model, level, rows, run_sql(runnable, probe, probed, engine))
    note = f"It gave the model's answers on {N_ROWS} probe rows in {DIALECTS[engine].title}."
    if engine != dialect:
        note += f" Its spelling for {DIALECTS[dialect].title} was not run."
    header = f"{MARKS['.sql'].decode()}, for {DIALECTS[dialect].title}.\n"
    notes = [note, f"It reads the table {table!r}."]
    if unknown := [repr(name) for name in keep if name not in model.table_names]:
        notes.append(f"That must have {listed(unknown)}, which the training table did not.")
    return (header + text).encode(), notes


def _told_apart(names: list[str], dialect: SqlDialect) -> dict[str, str]:
    """Return other names for columns that differ only in case, which the engines of the check take for one."""
    firsts: dict[bytes, str] = {}
    twins = [name for name in names if firsts.setdefault(_folded(name), name) != name]
    if twins and not dialect.heeds_case:
        raise InputError(
            f"{dialect.title} cannot tell the column {twins[0]!r} from {firsts[_folded(twins[0])]!r}. "
            "Rename one of them in the table, and fit again."
        )
    return {name: "_" * max(map(len, names)) + str(at) for at, name in enumerate(twins)}


def _folded(name: str) -> bytes:
    return name.encode(errors="replace").lower()  # The engines fold only ASCII.


def _require_same(model: Model, level: float, rows: Columns, answers: Columns) -> None:
    context, inputs = Context(), model.parse(model.read(rows))[0]
    predicted = model.ensemble.predict(inputs, context)
    expected = output_columns(model, model.decision, level, inputs, predicted, context)
    if model.decision is None:
        differs = np.zeros(N_ROWS, bool)
        size = np.abs(predicted) + np.median(np.abs(expected["high"] - expected["low"]))
    else:
        del expected["prediction"]
        given = np.column_stack([answers[name] for name in expected]).astype(float)
        # A tie may fall either way, so the labels must follow from the export's own probabilities.
        differs, size = answers["prediction"] != model.classes_[model.decision.decide(given)], np.ones(N_ROWS)
    for name, values in expected.items():
        differs |= ~(np.abs(answers[name].astype(float) - values) <= TOLERANCE * size)
    if differs.any():
        raise RuntimeError(
            f"The export differs from its model on {differs.sum()} of {N_ROWS} probe rows, and was not written."
        )
