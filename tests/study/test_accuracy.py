"""A floor under the default study's accuracy. After a real gain, lower the recorded losses."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_classification, make_friedman1
from sklearn.metrics import log_loss, root_mean_squared_error

import eout
from tests.made_up import customers

MOST_RISE = 1.025
MOST_MEAN_RISE = 1.01


def as_frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


MADE_UP = {
    "friedman": (lambda: as_frame(*make_friedman1(3000, noise=1, random_state=0)), "y", 1.0847),
    "clusters": (
        lambda: as_frame(*make_classification(3000, 12, n_informative=6, n_classes=3, random_state=0)),
        "y",
        0.28275,
    ),
    "customers": (lambda: customers(3000).drop(columns="spend"), "churn", 0.45057),
    "diabetes": (lambda: as_frame(*load_diabetes(return_X_y=True)), "y", 55.535),
}
PUBLIC = {
    "titanic.csv": ("Survived", 0.42901),
    "phoneme.csv": ("Class", 0.28924),
    "concrete.csv": ("strength", 3.903),
    "ames_housing.csv": ("SalePrice", 26381),
}


def held_out_loss(table, target):
    """Train on at most 1,200 rows, and score on the others."""
    order = np.random.default_rng(0).permutation(len(table))
    known, new = (table.iloc[rows] for rows in np.split(order, [min(1200, len(table) * 2 // 3)]))
    model = eout.learn(known, target, test_size=0).model
    if model.target.classes:
        return log_loss(new[target], model.predict_proba(new), labels=model.classes_)
    return root_mean_squared_error(new[target], model.predict(new))


def assert_no_worse(losses, recorded):
    rises = np.array(list(losses.values())) / recorded
    assert rises.max() < MOST_RISE, losses
    assert rises.mean() < MOST_MEAN_RISE, losses


def test_made_up_tables():
    losses = {name: held_out_loss(make(), target) for name, (make, target, _) in MADE_UP.items()}
    assert_no_worse(losses, [recorded for *_, recorded in MADE_UP.values()])


def test_public_tables(data):
    losses = {
        name: held_out_loss(pd.read_csv(data / "tables" / name), target)
        for name, (target, _) in PUBLIC.items()
    }
    assert_no_worse(losses, [recorded for _, recorded in PUBLIC.values()])
