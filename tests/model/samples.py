"""Model files that every later version must open and predict from as they did when they were saved.

`python -m tests.model.samples` adds those of the current format version. Never replace an existing one.
"""

import dataclasses
import json
from pathlib import Path
from unittest import mock

import numpy as np

import eout
from eout.model.file import FORMAT_VERSION, write_model
from eout.study.ladder import Portfolio
from tests.made_up import customers

FOLDER = Path(__file__).parent / "saved"
SAMPLES = sorted(FOLDER.glob("*.eout"))
NEW_ROWS = json.loads((FOLDER / "new_rows.json").read_text())
FAMILIES = ("linear", "additive", "polynomial", "neighbors", "local", "kernel", "tree", "boosting")


def predictions(model, rows):
    return model.predict_proba(rows) if model.target.classes else model.predict_interval(rows)


@mock.patch.object(Portfolio, "most_rounds", 15)  # Keeps the files small.
def save_sample(target):
    """Pool one model of each family, so that the file holds every kind of term and predictor."""
    table = customers(70).assign(area=lambda t: t.age * 2 + t.index % 9, town=lambda t: t.index % 9)
    options = {
        "drop": list({"churn", "spend"} - {target}),
        "type": {"town": "category"},
        "test_size": 0,
        "folds": 1,
    }
    models = [eout.learn(table, target, models=[family], **options).model for family in FAMILIES]
    members = tuple(member for model in models for member in model.ensemble.members)
    pooled = dataclasses.replace(
        models[0].ensemble, members=members, weights=(1 / len(members),) * len(members)
    )
    path = FOLDER / f"version{FORMAT_VERSION}_{models[0].target.task}.eout"
    model = dataclasses.replace(models[0], ensemble=pooled)
    with path.open("xb") as file:
        write_model(model, file)
    np.savetxt(path.with_suffix(".txt"), predictions(model, NEW_ROWS), "%.12g")


if __name__ == "__main__":
    save_sample("churn")
    save_sample("spend")
