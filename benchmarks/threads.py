"""Estimators inside other people's parallelism: `python -m benchmarks.threads [search] [crowded]`

search: a grid search with one joblib worker and with two, by the clock. It needs an idle machine.
crowded: the CPU time of a fit on 16 threads that share one core, over that on one thread. Linux only.
"""

import os
import sys
import time
from statistics import median
from unittest import mock

import numpy as np
from sklearn.model_selection import GridSearchCV

import eout

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200_000, 20))
Y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + RNG.normal(size=len(X))
BOOSTING = {"max_iter": 50, "early_stopping": False}
SEARCHES = [
    (eout.HistGradientBoostingClassifier(**BOOSTING), {"learning_rate": [0.03, 0.1, 0.3]}, 50_000),
    (eout.RandomForestClassifier(20), {"min_samples_leaf": [1, 5, 25]}, 20_000),
    (eout.LogisticRegression(), {"C": np.logspace(-3, 2, 12)}, 200_000),
]
FITS = [
    (eout.HistGradientBoostingRegressor(**BOOSTING), 200_000, Y),
    (eout.HistGradientBoostingRegressor(max_iter=150, early_stopping=False), 20_000, Y),
    (eout.HistGradientBoostingClassifier(**BOOSTING), 50_000, np.digitize(Y, [-1, 1])),
    (eout.RandomForestClassifier(20, random_state=0), 20_000, Y > 0),
    (eout.DecisionTreeRegressor(), 40_000, Y),
    (eout.LogisticRegression(), 200_000, Y > 0),
    (eout.Ridge(), 200_000, Y),
    (eout.KMeans(20, max_iter=20, random_state=0), 200_000, Y),
    (eout.SVC(), 4000, Y > 0),
]


def seconds(clock, model, n_rows, y):
    start = clock()
    model.fit(X[:n_rows], y[:n_rows])
    return clock() - start


def search():
    for model, grid, n_rows in SEARCHES:
        times = []
        for workers in 1, 2:
            searcher = GridSearchCV(model, grid, cv=4, n_jobs=workers, refit=False)
            # The first run starts the workers and loads their kernels.
            times.append(min(seconds(time.perf_counter, searcher, n_rows, Y > 0) for _ in range(3)))
        one, two = times
        print(f"{type(model).__name__}: one worker {one:.2f} s, two {two:.2f} s, ratio {two / one:.2f}")


def crowded():
    cores = os.sched_getaffinity(0)
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {max(cores)})
    for model, n_rows, y in FITS:
        times = {1: [], 16: []}
        for threads in (1, 16) * 6:
            with mock.patch("eout.core.cores.allowed_threads", return_value=threads):
                times[threads].append(seconds(time.process_time, model, n_rows, y))
        one, many = (median(each[1:]) for each in times.values())
        print(
            f"{type(model).__name__}, {n_rows:,} rows: {one:.3f} s, on 16 {many:.3f} s, ratio {many / one:.2f}"
        )
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["search", "crowded"]:
        {"search": search, "crowded": crowded}[part]()
