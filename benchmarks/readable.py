"""A study with --prefer readable beside interpret's default EBM: held-out error, and single-thread CPU seconds.

    python benchmarks/readable.py [--tables NAME...]

The tables are TabArena's, in $EOUT_DATA/arena. The peer is slow on the larger ones, so the default is a few
small ones. It needs `pip install interpret-core`.
"""

import argparse
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

import eout

SMALL = ["airfoil_self_noise", "concrete_compressive_strength", "credit-g", "Fitness_Club", "seismic-bumps"]
METRICS = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}


def fit_eout(rows: pd.DataFrame, task: dict) -> Any:
    return eout.learn(
        rows,
        task["target"],
        task="regression" if task["task"] == "regression" else "classification",
        type=dict.fromkeys(task["categorical"], "category"),
        metric=METRICS[task["task"]],
        prefer="readable",
        test_size=0,
        jobs=1,
    ).model


def fit_peer(rows: pd.DataFrame, task: dict) -> Any:
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    kind = ExplainableBoostingRegressor if task["task"] == "regression" else ExplainableBoostingClassifier
    return kind(n_jobs=1).fit(rows.drop(columns=task["target"]), rows[task["target"]])


def error(model: Any, rows: pd.DataFrame, task: dict) -> float:
    X, y = rows.drop(columns=task["target"]), rows[task["target"]]
    if task["task"] == "regression":
        return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))
    classes = list(map(str, model.classes_))
    y, probabilities = [classes.index(str(label)) for label in y], model.predict_proba(X)
    if task["task"] == "binary":
        return 1 - roc_auc_score(y, probabilities[:, 1])
    return log_loss(y, probabilities, labels=range(len(classes)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=SMALL)
    names, folder = parser.parse_args().tables, Path(os.environ["EOUT_DATA"]) / "arena"
    logging.getLogger("eout").setLevel(logging.ERROR)
    warmed = set()
    for task in json.loads((folder / "tasks.json").read_text()):
        if task["name"] not in names:
            continue
        table = pd.read_csv(folder / task["file"]).astype(dict.fromkeys(task["categorical"], str))
        held, line = table.pop("held_out").astype(bool), f"{task['name'][:30]:30}"
        if task["task"] not in warmed:  # Imports and kernels load once.
            fit_eout(table[~held][:300], task)
            warmed.add(task["task"])
        for name, fit in ("eout", fit_eout), ("interpret", fit_peer):
            started = time.process_time()
            model = fit(table[~held], task)
            seconds = time.process_time() - started
            line += f"  {name}: error {error(model, table[held], task):.4g} in {seconds:5.1f} s"
        print(line, flush=True)


if __name__ == "__main__":
    main()
