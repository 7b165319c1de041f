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

import eout
from eout.model.file import FORMAT_VERSION, write_model
from eout.study.families import boosting
from tests.made_up import customers, noisy_line
from tests.study.test_counts import policies
from tests.study.test_generated import TABLE as GENERATED
from tests.study.test_text import reviews

FOLDER = Path(__file__).parent / "saved"
SAMPLES = sorted(FOLDER.glob("*.eout"))
NEW_ROWS = json.loads((FOLDER / "new_rows.json").read_text("utf-8"))


def rows_for(sample):
    own = sample.with_suffix(".json")
    return json.loads(own.read_text("utf-8")) if own.exists() else NEW_ROWS


def predictions(model, rows):
    return model.predict_proba(rows) if model.target.classes else model.predict_interval(rows)


def pooled(table, target, families, **options):
    """Pool one model of each family, so that a file holds many kinds of term and predictor."""
    models = [
        eout.learn(table, target, models=[name], test_size=0, folds=1, **options).model for name in families
    ]
    if len(models) == 1:
        return models[0]
    members = [member for model in models for member in model.ensemble.members]
    weights = (1 / len(members),) * len(members)
    ensemble = dataclasses.replace(models[0].ensemble, members=tuple(members), weights=weights)
    return dataclasses.replace(models[0], ensemble=ensemble)


def with_new_rows(learn, table):
    """Keep the last rows back, and give some of them missing and far values."""
    rows = json.loads(table[-20:].drop(columns="y").to_json(orient="records"))
    for missing, far, name in zip(rows, rows[::-1], rows[0], strict=False):
        if name not in ("years", "day"):
            missing[name], far[name] = None, far[name] * 9 if isinstance(far[name], float) else far[name]
    return learn(table[:-20]), rows


def tables_and_networks():
    table = customers(200).drop(columns=["note", "spend"])
    return pooled(table, "churn", ["points", "ebm", "network"]), NEW_ROWS


def texts():
    table = reviews(2100)
    return with_new_rows(
        lambda rows: pooled(rows, "y", ["linear", "boosting"]), table.assign(x=table.index % 7.0)
    )


def learned(table, family, **options):
    return lambda: with_new_rows(lambda rows: pooled(rows, "y", [family], **options), table)


RECIPES = {
    "tables_and_networks": tables_and_networks,
    "texts": texts,
    "generated": learned(GENERATED, "boosting"),
    "counts": learned(policies(400, 0).drop(columns="cost"), "linear", exposure="years", quantiles=[0.9]),
    "amounts": learned(policies(400, 0).drop(columns="y").rename(columns={"cost": "y"}), "linear"),
    "in_time": learned(
        noisy_line(300, 1).assign(
            day=np.arange(300) // 3 * 1.5 ** (np.arange(300) > 290), y=lambda t: t.y + t.day / 9
        ),
        "linear",
        time="day",
    ),
    "series": learned(
        noisy_line(90, 1).assign(day=np.arange(90), y=lambda t: t.y.cumsum()), "linear", time="day"
    ),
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
