"""Small tables with known structure."""

import numpy as np
import pandas as pd

import eout
from eout.core.context import Context
from eout.study.data.prepare import prepare
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.table.read import read_table

QUICK = ["linear", "boosting", "constant"]


def customers(n_rows=600, seed=0):
    """Numbers with gaps, a category, a date, free text and an id; a label, and an amount."""
    rng = np.random.default_rng(seed)
    age, plan = rng.uniform(18, 80, n_rows).round(1), rng.choice(["basic", "plus", "pro"], n_rows)
    income, angry = rng.lognormal(10, 0.5, n_rows).round(2), rng.random(n_rows) < 0.3
    signal = 1.5 * np.sin(age / 10) + 1.5 * (plan == "pro") + 1.5 * angry - 1
    filler = rng.choice(["about", "the", "bill", "called", "today", "again", "phone", "line"], (n_rows, 6))
    return pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:05}" for number in rng.permutation(n_rows)],
            "age": age,
            "income": np.where(rng.random(n_rows) < 0.1, np.nan, income),
            "plan": plan,
            "joined": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D")
            ).astype(str),
            "note": [
                " ".join([*words, "angry" if is_angry else "calm"])
                for words, is_angry in zip(filler, angry, strict=True)
            ],
            "churn": np.where(rng.logistic(size=n_rows) < 1.5 * signal, "yes", "no"),
            "spend": np.exp(3 + 0.6 * signal + rng.normal(0, 0.25, n_rows)).round(2),
        }
    )


def noisy_line(n_rows=600, n_columns=3, seed=0, classes=False, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    signal = X @ np.linspace(1.5, 0.7, n_columns)
    y = (
        (signal + noise * rng.logistic(size=n_rows) > 0).astype(int)
        if classes
        else signal + noise * rng.normal(size=n_rows)
    )
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(n_columns)]).assign(y=y)


def study(table, target="y", **options):
    """Return result.json of a quick study."""
    return eout.learn(table, target, **{"models": QUICK, **options}).to_dict()


def findings(result, code):
    return [finding for finding in result["findings"] if finding["code"] == code]


def used(result):
    return {column["name"] for column in result["columns"] if column["used"]}


def prepared(frame, target="y", **options):
    """Return all the rows as a study's training rows."""
    table, options = read_table(frame), Options(target, **options)
    return prepare(table, Roles.of(table, options), options, Context())
