"""Model files that every later version must open and predict from as they did when they were saved.

`python -m tests.model.samples` adds those that the current format version lacks. Never replace one.
Beside NAME.eout, NAME.txt holds its probabilities or intervals and NAME.predicted its predictions, for
the rows in NAME.json or else in new_rows.json.
"""

import dataclasses
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import eout
from eout.learners.kernel.functions import Kernel
from eout.learners.neighbors.models.local import Shape
from eout.model.file import FORMAT_VERSION, write_model
from eout.study.families import boosting
from tests.made_up import customers, noisy_line

FOLDER = Path(__file__).parent / "saved"
SAMPLES = sorted(FOLDER.glob("*.eout"))
NEW_ROWS = json.loads((FOLDER / "new_rows.json").read_text())
FAMILIES = ("linear", "additive", "polynomial", "neighbors", "local", "kernel", "tree", "boosting")

# Settings that the format allows, whether or not a study chooses them.
VARIANTS = {
    "neighbors": [{"weighting": "uniform"}, {"weighting": "distance"}],
    "local": [{"shape": Shape(0, True, 0.0)}, {"shape": Shape(2, False, 0.5)}],
    "kernel": [{"kernel": Kernel(name, 0.01, 2.0, 0.1)} for name in ("linear", "poly", "sigmoid")],
}


def rows_for(sample):
    own = sample.with_suffix(".json")
    return json.loads(own.read_text()) if own.exists() else NEW_ROWS


def predictions(model, rows):
    return model.predict_proba(rows) if model.target.classes else model.predict_interval(rows)


def variants_of(member):
    part = member.parts[0]
    for change in VARIANTS.get(part.predictor.kind, []):
        changed = part._replace(predictor=dataclasses.replace(part.predictor, **change))
        yield dataclasses.replace(member, parts=(changed,))


def pooled(table, target, families, **options):
    """Pool one model of each family, so that a file holds many kinds of term and predictor."""
    models = [
        eout.learn(table, target, models=[name], test_size=0, folds=1, **options).model for name in families
    ]
    members = [member for model in models for member in model.ensemble.members]
    members += [variant for member in members for variant in variants_of(member)]
    weights = (1 / len(members),) * len(members)
    ensemble = dataclasses.replace(models[0].ensemble, members=tuple(members), weights=weights)
    return dataclasses.replace(models[0], ensemble=ensemble)


def from_customers(target):
    table = customers(70).assign(area=lambda t: t.age * 2 + t.index % 9, town=lambda t: t.index % 9)
    drop = list({"churn", "spend"} - {target})
    return pooled(table, target, FAMILIES, drop=drop, type={"town": "category"}), NEW_ROWS


def with_new_rows(learn, table):
    """Keep the last rows back, and give some of them gaps."""
    rows = table[-20:].drop(columns="y").to_dict("records")
    for row, name in zip(rows, rows[0], strict=False):
        row[name] = None
    return learn(table[:-20]), rows


def many_classes():
    table = noisy_line(200, 2, noise=0.3)
    table = table.assign(y=np.digitize(table.y, [-1.5, 1]) * 5, x1=table.x1.where(table.x0 < 0.8, None))
    table = table.astype({"x1": object}).assign(x1=lambda t: t.x1.where(t.x1.notna(), None))
    families = ["linear", "neighbors", "local", "kernel", "adaboost", "boosting"]
    return with_new_rows(lambda rows: pooled(rows, "y", families, metric="balanced_error"), table)


def written_by_hand():
    """Cells as people write them, labels that are booleans, and a threshold."""
    table, rng = noisy_line(170, 2, classes=True, noise=0.3), np.random.default_rng(1)
    moments = pd.Timestamp("1999-01-01") + pd.to_timedelta(rng.integers(0, 24 * 300, (len(table),)), "h")
    table = table.assign(
        x0=[f"{2000 + 500 * x:,.2f} €".translate(str.maketrans(",.", ".,")) for x in table.x0],
        x1=[f"{50 + 10 * x:.1f}%" for x in table.x1],
        day_first=moments.strftime("%d/%m/%Y %H:%M"),
        month_first=moments[::-1].strftime("%m/%d/%Y"),
        year_first=pd.DatetimeIndex(rng.permutation(moments)).strftime("%y/%m/%d"),
        y=table.y == 1,
    )
    return with_new_rows(lambda rows: pooled(rows, "y", ["linear", "kernel"], cost=(4, 1)), table)


def fraction_labels():
    table = noisy_line(80, 1, classes=True, noise=0.3).assign(y=lambda t: t.y + 0.5)
    return with_new_rows(lambda rows: eout.learn(rows, "y", models=["linear"]).model, table)


def stretched():
    """Errors that grow with an input, and a target that may be negative."""
    table = noisy_line(900, 2)
    table["y"] = 9 * table.x0 + np.where(table.x1 > 0, 3, 0.2) * np.random.default_rng(2).normal(
        size=len(table)
    )
    return with_new_rows(lambda rows: eout.learn(rows, "y", models=["linear"]).model, table)


RECIPES = {
    "classification": lambda: from_customers("churn"),
    "regression": lambda: from_customers("spend"),
    "many_classes": many_classes,
    "threshold": written_by_hand,
    "fraction_labels": fraction_labels,
    "stretched": stretched,
}


@mock.patch.object(boosting, "_schedule", lambda *_: (0.1, 15))  # Keeps the files small.
def save_sample(path, recipe):
    model, rows = recipe()
    with path.open("xb") as file:
        write_model(model, file)
    if rows is not NEW_ROWS:
        path.with_suffix(".json").write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
    np.savetxt(path.with_suffix(".txt"), predictions(model, rows), "%.12g")
    path.with_suffix(".predicted").write_text(json.dumps(model.predict(rows).tolist()) + "\n")


if __name__ == "__main__":
    for name, recipe in RECIPES.items():
        if not (path := FOLDER / f"version{FORMAT_VERSION}_{name}.eout").exists():
            save_sample(path, recipe)
