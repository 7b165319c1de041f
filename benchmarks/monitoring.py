"""How often paired intervals cover, how often drift is found rightly and wrongly, and how good the expected error is.

    python benchmarks/monitoring.py pairs [--draws 1000]
    python benchmarks/monitoring.py drift [--draws 100]
    python benchmarks/monitoring.py tables FOLDER [--draws 20] [--only NAME...]

FOLDER holds public tables and their tasks.json, as for the accuracy benchmark.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import eout
from eout.study.evaluation.comparison import compare
from eout.study.evaluation.scored_rows import ScoredRows
from eout.tasks import METRICS
from eout.tasks.classification import Classification
from eout.tasks.decision import Decision
from eout.tasks.regression import Regression

OF_CLASSES, OF_NUMBERS = (
    ["error_rate", "auc", "log_loss", "brier", "f1", "average_precision", "ks"],
    ["rmse", "mae"],
)
# Rows, rows to a group, the second model's own noise, and the log odds of the positive class.
PAIRS = {
    "100 rows": (100, 1, 0.7, 0),
    "1,000 rows": (1000, 1, 0.7, 0),
    "300 rows, models nearly alike": (300, 1, 0.1, 0),
    "1,000 rows, 5% positive": (1000, 1, 0.7, -3.8),
    "15 groups of 20": (300, 20, 0.7, 0),
    "60 groups of 10": (600, 10, 0.7, 0),
}
# Training rows, columns, new rows, and rows to a group.
SHAPES = [
    (300, 6, 10, 1),
    (300, 6, 1000, 1),
    (300, 6, 20_000, 1),
    (500, 300, 30, 1),
    (500, 300, 1000, 1),
    (2000, 6, 1000, 5),
]


def two_models(
    rng: np.random.Generator, n_rows: int, size: int, noise: float, odds: float
) -> list[tuple[list, list[str]]]:
    group = np.arange(n_rows) // size
    x, first, second, luck = (rng.normal(size=(4, n_rows))[:, group] + rng.normal(size=(4, n_rows))) / 2**0.5
    guesses = 1.5 * x + 0.3 * first + odds, 1.5 * x + 0.3 * first + noise * second + odds
    drawn = {"weights": np.ones(n_rows)} | ({"groups": group} if size > 1 else {})
    classes = {"y": (1.5 * x + odds + 1.7 * luck > 0).astype(int), **drawn}
    classes |= {name: expit(np.outer(guess, [-1, 1])) for name, guess in zip("ab", guesses, strict=True)}
    numbers = {
        "y": 1.5 * x + odds + luck * np.exp(rng.normal(0, 0.4, n_rows)),
        "a": guesses[0],
        "b": guesses[1],
        **drawn,
    }
    tasks = (Classification(2), classes, Decision(1), OF_CLASSES), (Regression(), numbers, None, OF_NUMBERS)
    return [
        ([ScoredRows(task, [marks]).assessment(name, decision, None) for name in "ab"], metrics)
        for task, marks, decision, metrics in tasks
    ]


def pairs(draws: int) -> None:
    print("| rows |", " | ".join(OF_CLASSES + OF_NUMBERS), "|")
    for case, (n_rows, *rest) in PAIRS.items():
        rng = np.random.default_rng(0)
        truth = {
            name: METRICS[name].score(a.outcomes).value - METRICS[name].score(b.outcomes).value
            for (a, b), names in two_models(rng, 600_000, 1, *rest[1:])
            for name in names
        }
        covered = dict.fromkeys(truth, 0)
        for _ in range(draws):
            for (a, b), names in two_models(rng, n_rows, *rest):
                for name, gap in compare("ab", a, b, names)["metrics"].items():
                    covered[name] += gap["low"] is not None and gap["low"] <= truth[name] <= gap["high"]
        print(
            f"| {case} |", " | ".join(f"{count / draws:.1%}" for count in covered.values()), "|", flush=True
        )


def made_up(rng: np.random.Generator, n_rows: int, width: int, size: int) -> pd.DataFrame:
    """Normal, heavy-tailed, rare, counted and many-labelled columns in turn. Groups share all but the first."""
    kinds = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.lognormal(0, 2, n_rows),
        lambda: (rng.random(n_rows) < 0.02) * 1,
        lambda: rng.poisson(2, n_rows),
        lambda: np.array([f"k{n}" for n in range(50)])[rng.integers(50, size=n_rows)],
        lambda: np.where(rng.random(n_rows) < 0.05, np.nan, rng.random(n_rows)),
    ]
    group = np.arange(n_rows) // size
    table = pd.DataFrame(
        {f"x{n}": kinds[n % len(kinds)]()[group if n else slice(None)] for n in range(width)}
    )
    return table.assign(key=group, y=rng.random(n_rows) < expit(2 * table.x0))


def is_found(model: eout.Result, rows: pd.DataFrame, column: str, shift: float) -> bool:
    found = eout.evaluate(model, rows.assign(**{column: rows[column] + shift})).to_dict()
    return found["alert"] and column in [each["column"] for each in found["drift"]]


def is_alarmed(model: eout.Result, rows: pd.DataFrame) -> bool:
    found = eout.evaluate(model, rows).to_dict()
    return bool(found["alert"] or found["drift"])


def drift(draws: int) -> None:
    print("| training rows | columns | new rows | rows to a group | false alarms | half a deviation found |")
    for n_known, width, n_new, size in SHAPES:
        rng, alarms, finds = np.random.default_rng(0), [], []
        for draw in range(draws):
            if draw % (5 if width < 100 else 20) == 0:
                options = {"group": "key"} if size > 1 else {"drop": ["key"]}
                model = eout.learn(
                    made_up(rng, n_known, width, size), "y", models=["linear"], folds=2, **options
                )
            new = made_up(rng, n_new, width, size).drop(columns="y")
            alarms.append(is_alarmed(model, new))
            finds += [is_found(model, new, "x0", 0.5)] if n_new == 1000 else []
        found = f"{np.mean(finds):.0%}" if finds else ""
        print(f"| {n_known} | {width} | {n_new} | {size} | {np.mean(alarms):.0%} | {found} |", flush=True)


def tables(folder: Path, draws: int, only: list[str] | None) -> None:
    print(
        "| table | false alarms | half a deviation found | error: promised | shifted down, expected | up, expected |"
    )
    for task in json.loads((folder / "tasks.json").read_text()):
        table = (
            pd.read_csv(folder / task["file"], na_values="?")
            .drop(columns=task["drop"])
            .sample(frac=1, random_state=0)
        )
        if len(table) < 3000 or task["time"] or (only and task["name"] not in only):
            continue
        n_known, target, rng = min(4000, len(table) // 2), task["target"], np.random.default_rng(0)
        kind = "regression" if task["task"] == "regression" else "classification"
        model = eout.learn(table[:n_known], target, task=kind, models=["linear", "boosting"], folds=3)
        rest, result = table[n_known:], model.to_dict()
        column = next(e["column"] for e in result["importance"] if rest[e["column"]].dtype.kind in "if")
        samples = [rest.sample(1000, random_state=rng).drop(columns=target) for _ in range(draws)]
        alarms = np.mean([is_alarmed(model, rows) for rows in samples])
        shifts = (0.5 * rest[column].std() * (-1) ** draw for draw in range(draws))
        finds = np.mean(
            [is_found(model, rows, column, shift) for rows, shift in zip(samples, shifts, strict=True)]
        )
        errors = []
        if (
            kind == "classification"
        ):  # Rows are kept with a chance that rises, or falls, steeply with the column.
            errors.append(f"{result['test']['estimate']:.1%}")
            for sign in (-1, 1):
                chance = expit(sign * 6 * (rest[column].rank(pct=True).fillna(0.5) - 0.5))
                found = eout.evaluate(model, rest[rng.random(len(rest)) < chance]).to_dict()
                errors.append(f"{found['test']['estimate']:.1%}, {found['expected']['estimate']:.1%}")
        print(f"| {task['name']} | {alarms:.0%} | {finds:.0%} |", " | ".join(errors), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["pairs", "drift", "tables"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    if given.what == "tables":
        tables(given.folder, given.draws or 20, given.only)
    elif given.what == "pairs":
        pairs(given.draws or 1000)
    else:
        drift(given.draws or 100)


if __name__ == "__main__":
    main()
