"""Does the whole ladder keep the simple model when the truth is simple? 2,000 rows of 8 columns."""

import numpy as np

import eout

DRAWS = 200
HEADINGS = ("right family", "chosen")
CASES = {"a noisy linear rule": "linear", "shuffled labels": "constant"}


def draw(case, seed):
    """Odd seeds make classes, and even ones numbers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 8))
    y = X @ rng.normal(0, 0.7, 8) + rng.logistic(size=2000)
    y = y > 0 if seed % 2 else y
    table = {
        **{f"x{j}": values for j, values in enumerate(X.T)},
        "y": y if CASES[case] == "linear" else rng.permutation(y),
    }
    return CASES[case], eout.learn(table, "y", jobs=1).to_dict()["chosen"]["family"]


def summarise(draws):
    return [draws[0][0], f"{np.mean([wanted == chosen for wanted, chosen in draws]):.1%} of {len(draws)}"]
