"""What a study's result may say of single rows: where they are, and never what they hold."""

import re
from collections.abc import Callable

import numpy as np

from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.forecaster import Forecaster
from eout.model.model import Model
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Json
from eout.study.privacy import NO_LABEL
from eout.table.cells import shown
from eout.table.inference.labels import label_key, label_text

OPENING = re.compile(r"(?<!\w)['\"]")
CLOSING = re.compile(r"['\"](?!\w)")
NO_CELL = re.compile(r"\b(sheet) $")  # What follows these words is a name.
NEW_CLASSES = re.compile(r"(?s)(never saw counts as an error: [\d,]+ rows?) of .*")
READ_AS = re.compile(r"(?<=was read as )-?\d[\d.e+-]*(?=,)")  # A cell's value, without quotes.
ROW_KEEPERS = ("neighbors", "local")


def concealed(result: Json, training: Training, model: Model) -> Json:
    """Return the result without rare labels or quoted cells, and with what the model file still keeps."""
    schema, table = training.problem.schema, training.table
    common: dict[str, set[str]] = {}
    for column, codes in zip(schema.categories, training.problem.inputs.codes.T, strict=True):
        counts = np.bincount(codes + 2, minlength=len(column.levels) + 2)[2:]
        common[column.name] = {column.levels[k] for k in np.flatnonzero(counts >= LEAST_SHOWN_ROWS)}
    rare = {c.name: set(c.levels) - common.get(c.name, set()) for c in model.schema.categories}
    harmless = {*table.names, *map(str, model.target.classes)}
    for column in training.columns:
        if column.notes and column.kind == "category":
            harmless |= common.get(column.name, set())
    keys = {_key(quoted[1:-1]) for text in harmless for quoted in (shown(text), repr(text))}

    def tidy(notes: list[str]) -> list[str]:
        notes = [NEW_CLASSES.sub(r"\1.", note) for note in notes]
        return [without_cells(note, lambda text: _key(text) in keys) for note in notes]

    result = result | {"notes": tidy(result["notes"]), "kept": _kept(model, rare)}
    if result["test"] and "notes" in result["test"]:
        result["test"] = result["test"] | {"notes": tidy(result["test"]["notes"])}
    if fitted := result.get("coefficients"):
        terms = [t for t in fitted["terms"] if t["term"].removeprefix("is ") not in rare.get(t["column"], ())]
        result["coefficients"] = fitted | {"terms": terms, "rare_labels": len(fitted["terms"]) - len(terms)}
    return result


def _key(text: str) -> str:
    return label_key(label_text(text) or text)


def without_cells(note: str, is_harmless: Callable[[str], bool]) -> str:
    """Replace all from the first quotation that may be a cell to the last, since a cell can hold quotes itself."""
    note, position = READ_AS.sub("a number", note), 0
    while opening := OPENING.search(note, position):
        ends = [found.end() for found in CLOSING.finditer(note, opening.end())]
        end = next((end for end in ends if is_harmless(note[opening.end() : end - 1])), None)
        if end is None and ends and not NO_CELL.search(note, 0, opening.start()):
            start, rest = note[: opening.start()], note[ends[-1] :]
            if start.endswith((", reading ", ", ")) and "spellings were merged" in start:
                return start.removesuffix(", ").removesuffix(", reading ") + rest
            return f"{start}a cell{rest}"
        position = end or (ends[-1] if ends else len(note))
    return note


def _kept(model: Model, rare: dict[str, set[str]]) -> Json:
    labels = {c.name: c.levels for c in model.schema.categories if c.levels != (NO_LABEL,)}
    parts = (part.predictor for member in model.ensemble.members for part in member.parts)
    return {
        "labels": [
            {"column": name, "labels": len(levels), "rare": len(rare[name])}
            for name, levels in labels.items()
        ],
        "series": isinstance(model.ensemble, Forecaster),
        "words": list(model.schema.texts),
        "rows": max((each.size()["training row"] for each in parts if each.kind in ROW_KEEPERS), default=0),
    }
