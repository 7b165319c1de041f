"""Score the default study and its peers on held-out rows of the public tables.

EOUT_DATA/tables/tasks.json lists the tables. Each has a name, file, target and task ("binary", "multiclass"
or "regression"), the columns to drop, and a time and a group column or null.
"""

import argparse
import importlib
import importlib.util
import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import time_once
from benchmarks.records import Record, add_save_option
from benchmarks.render import accuracy_summary
from benchmarks.worker import NoAnswer, Workers
from benchmarks.workload import public_data

Task = dict[str, Any]
TEST_SHARE = 0.25
LEAST_CHANCE = 1e-6  # One confident miss must not make a log loss infinite.
WARM_UP_ROWS = 300
SEARCH_SECONDS = {"flaml": 30, "autogluon": 60}


def held_out(table: pd.DataFrame, task: Task, seed: int) -> np.ndarray:
    """Mark the latest rows, or else random ones. A moment, a group or a repeated row is never divided."""
    if task["time"]:
        return pd.to_datetime(table[task["time"]]).rank(method="min", pct=True).to_numpy() > 1 - TEST_SHARE
    identity = table[task["group"]] if task["group"] else pd.util.hash_pandas_object(table, index=False)
    units, distinct = pd.factorize(identity)
    return np.random.default_rng(seed).permutation(len(distinct))[units] < TEST_SHARE * len(distinct)


def write_parts(task: Task, seed: int, folder: Path) -> np.ndarray:
    """Write train.csv and test.csv with the cells as they were, and return the test rows' targets."""
    table = pd.read_csv(public_data("tables", task["file"]), dtype=str, na_filter=False).drop(
        columns=task["drop"]
    )
    if task["task"] != "regression":  # Names that every library hands back unchanged.
        table[task["target"]] = [
            f"class_{code}" for code in pd.factorize(table[task["target"]], sort=True)[0]
        ]
    is_test = held_out(table, task, seed)
    train, test = table[~is_test], table[is_test]
    train.to_csv(folder / "train.csv", index=False)
    train.sample(min(WARM_UP_ROWS, len(train)), random_state=0).to_csv(folder / "few.csv", index=False)
    test.drop(columns=task["target"]).to_csv(folder / "test.csv", index=False)
    return test[task["target"]].to_numpy()


def tidy(task: Task, train: Path, test: Path) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Do by hand what a peer's user would: mark gaps, expand the date, drop ids and declare categories."""
    known, new = (
        pd.read_csv(path, na_values="?", skipinitialspace=True, low_memory=False) for path in (train, test)
    )
    y = known.pop(task["target"])
    columns = []
    for name, column in pd.concat([known, new], ignore_index=True).items():
        if name == task["time"]:
            moments = pd.to_datetime(column)
            columns += [moments.astype("int64"), moments.dt.month, moments.dt.dayofweek, moments.dt.hour]
        elif name == task["group"]:
            continue
        elif column.dtype.kind in "biuf":
            columns.append(column)
        elif not column.is_unique:
            columns.append(column.astype(object).fillna("").map(str).astype("category"))
    X = pd.DataFrame({f"x{at}": column for at, column in enumerate(columns)})  # LightGBM refuses some names.
    return X.iloc[: len(y)], y, X.iloc[len(y) :]


def fit_peer(peer: str, task: Task, X: pd.DataFrame, y: pd.Series, folder: Path) -> Any:
    kind, metric = ("Regressor", "rmse") if task["task"] == "regression" else ("Classifier", "log_loss")
    library = importlib.import_module("autogluon.tabular" if peer == "autogluon" else peer)
    if peer == "lightgbm":
        return getattr(library, f"LGBM{kind}")(verbosity=-1).fit(X, y)
    if peer == "catboost":
        model = getattr(library, f"CatBoost{kind}")(silent=True, allow_writing_files=False)
        return model.fit(X, y, cat_features=[name for name in X if X[name].dtype == "category"])
    if peer == "flaml":
        model = library.AutoML()
        model.fit(X, y, task=broad_task(task), metric=metric, time_budget=SEARCH_SECONDS[peer], seed=0)
        return model
    return library.TabularPredictor(y.name, task["task"], metric, str(folder / peer)).fit(
        X.join(y),
        time_limit=SEARCH_SECONDS[peer],
        presets="best_quality",
        num_stack_levels=0,
        dynamic_stacking=False,
        excluded_model_types=["FASTAI"],
    )


def broad_task(task: Task) -> str:
    return "regression" if task["task"] == "regression" else "classification"


def learn_and_predict(contender: str, task: Task, train: Path) -> tuple[Any, np.ndarray]:
    new = train.with_name("test.csv")
    if contender == "eout":
        import eout

        roles = {role: task[role] for role in ("target", "time", "group")}
        model = eout.learn(train, **roles, task=broad_task(task), test_size=0).model
    else:
        X, y, new = tidy(task, train, new)
        model = fit_peer(contender, task, X, y, train.parent)
    return model, np.asarray(model.predict(new) if task["task"] == "regression" else model.predict_proba(new))


def log_loss(truth: np.ndarray, classes: Any, chances: np.ndarray) -> float:
    given = (chances * (truth[:, None] == np.asarray(classes, object))).sum(axis=1)
    return float(-np.log(given.clip(LEAST_CHANCE)).mean())


def score(
    memory: SimpleNamespace, contender: str, task: Task, folder: Path, truth: np.ndarray
) -> dict[str, Any]:
    """Return the loss and the seconds from reading to predicting. The first table of a task also warms up."""
    warmed = vars(memory).setdefault("warmed", set())
    if task["task"] not in warmed and contender not in SEARCH_SECONDS:
        warmed.add(task["task"])
        learn_and_predict(contender, task, folder / "few.csv")
    seconds, (model, answer) = time_once(lambda: learn_and_predict(contender, task, folder / "train.csv"))
    if task["task"] == "regression":
        loss = float(np.sqrt(np.square(answer - truth.astype(float)).mean()))
    else:
        loss = log_loss(truth, model.class_labels if contender == "autogluon" else model.classes_, answer)
    chosen = {"chosen": model.result["chosen"]["name"]} if contender == "eout" else {}
    return {"loss": float(f"{loss:.6g}"), "seconds": round(seconds, 3), **chosen}


def main() -> int:
    import benchmarks.accuracy as module  # Under its own name, so that a worker can find `score`.

    installed = [peer for peer in ("lightgbm", "catboost", *SEARCH_SECONDS) if importlib.util.find_spec(peer)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: all")
    parser.add_argument(
        "--peers", nargs="*", choices=installed, default=installed, help="default: those installed"
    )
    parser.add_argument("--seed", type=int, help="draws the held-out rows (default: a new one)")
    add_save_option(parser)
    options = parser.parse_args()
    try:
        tasks = {task["name"]: task for task in json.loads(public_data("tables", "tasks.json").read_text())}
    except FileNotFoundError as error:
        parser.error(str(error))
    if unknown := [name for name in options.tables if name not in tasks]:
        parser.error(f"no table is called {unknown[0]}")

    record, has_failed = Record(options.save, options.seed), False
    print(f"Seed {record.seed}")
    with Workers() as workers:
        for table in options.tables or tasks:
            with tempfile.TemporaryDirectory() as folder:
                truth = write_parts(tasks[table], record.seed, Path(folder))
                for contender in ("eout", *options.peers):
                    if record.has(name := f"{table}/{contender}"):
                        continue
                    try:
                        figures = workers[contender].call(
                            module.score, contender, tasks[table], Path(folder), truth
                        )
                    except NoAnswer as reason:
                        print(f"{name} failed: {reason}", flush=True)
                        has_failed = True
                    else:
                        record.add({"name": name, **figures})
                        print(
                            f"{name:30} loss {figures['loss']:<10g} {figures['seconds']:6.1f} s", flush=True
                        )
    print("", accuracy_summary(record.cases), sep="\n")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
