"""Two real columns among many: a study's error on fresh rows, and its CPU seconds.

    python benchmarks/wide.py [--rows 300] [--columns 500 5000] [--effects NAME...] [--models NAME...]

The error is the share of wrong classes, or the RMSE where the noise alone gives 0.3.
"""

import argparse
import time

import numpy as np
import pandas as pd

import eout

EFFECTS = {
    "sum": lambda a, b: a + b,
    "curves": lambda a, b: a**2 - 1 + 1.5 * np.sin(2 * b),
    "product": lambda a, b: a * b,
}
TEST_ROWS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--columns", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--effects", nargs="+", choices=EFFECTS, default=list(EFFECTS))
    parser.add_argument("--targets", nargs="+", choices=["class", "number"], default=["class", "number"])
    parser.add_argument("--models", nargs="+")
    options = parser.parse_args()
    for n_columns in options.columns:
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.normal(size=(options.rows + TEST_ROWS, n_columns))).add_prefix("x")
        noise, train, test = 0.3 * rng.normal(size=len(X)), slice(options.rows), slice(options.rows, None)
        for effect in options.effects:
            signal = EFFECTS[effect](X.iloc[:, n_columns // 3], X.iloc[:, -7]).to_numpy()
            for target in options.targets:
                y = np.where(signal > 0, "up", "down") if target == "class" else signal + noise
                started = time.process_time()
                result = eout.learn(
                    X[train].assign(y=y[train]), target="y", test_size=0, models=options.models
                )
                seconds, predicted = time.process_time() - started, np.asarray(result.model.predict(X[test]))
                error = (
                    np.mean(predicted != y[test])
                    if target == "class"
                    else np.mean((predicted - y[test]) ** 2) ** 0.5
                )
                print(
                    f"{n_columns:7,} columns  {effect:8}{target:7} error {error:.3f}  {seconds:5.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
