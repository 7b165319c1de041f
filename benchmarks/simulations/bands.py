"""How often do 95% prediction intervals hold the true value, on real tables with default settings?"""

import numpy as np
import pandas as pd

import eout
from benchmarks.workload import public_data

DRAWS = 1
HEADINGS = ("rows", "coverage", "lowest third", "middle third", "highest third")
CASES = {
    "abalone.csv": "rings",
    "ames_housing.csv": "SalePrice",
    "california_housing.csv.gz": "median_house_value",
    "concrete.csv": "strength",
    "diamonds.csv.gz": "price",
}


def draw(case, seed):
    """Hold out a random quarter, and return the third of each row's prediction and whether it was covered."""
    table = pd.read_csv(public_data("tables", case), dtype=str, keep_default_na=False).drop_duplicates()
    is_new = np.random.default_rng(seed).random(len(table)) < 0.25
    model = eout.learn(table[~is_new], CASES[case], test_size=0, jobs=1).model
    low, high = model.predict_interval(table[is_new]).T
    y = table[is_new][CASES[case]].astype(float).to_numpy()
    return model.predict(table[is_new]).argsort().argsort() * 3 // len(y), (low <= y) & (y <= high)


def summarise(draws):
    third, covered = map(np.concatenate, zip(*draws, strict=True))
    return [
        f"{len(covered):,}",
        f"{covered.mean():.1%}",
        *(f"{covered[third == k].mean():.1%}" for k in range(3)),
    ]
