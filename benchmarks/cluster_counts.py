"""Seeded simulations: how often `eout.cluster` finds the right k, and `FastICA` the sources.

Run as `python -m benchmarks.cluster_counts [groups] [clouds] [ica] [--draws N]`.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.spatial.distance import pdist

import eout
from benchmarks.workloads.unsupervised import amari, mixture

WIDTHS = (2, 3, 5, 10, 30)
RECOVERED = 0.01  # The most that may leak into any source.


def as_table(X):
    return {f"x{column}": values for column, values in enumerate(X.T)}


def separated_groups(k, seed, gap=8.0):
    """Round Gaussian groups of 30 to 120 rows at random places, the nearest two `gap` deviations apart."""
    rng = np.random.default_rng([k, seed])
    width = WIDTHS[seed % len(WIDTHS)]
    centers = max(rng.uniform(size=(20, k, width)), key=lambda places: pdist(places).min())
    X = np.repeat(centers * gap / pdist(centers).min(), rng.integers(30, 121, k), axis=0)
    return rng.permutation(X + rng.normal(size=X.shape))


def cloud(kind, seed):
    """One cloud of 30 to 3,000 rows. Every other one is sheared, so that its columns are correlated."""
    rng = np.random.default_rng(seed)
    shape = int(30 * 100 ** rng.random()), (1, *WIDTHS, 100)[seed % 7]
    X = rng.normal(size=shape) if kind == "Gaussian" else rng.uniform(size=shape)
    return X @ rng.normal(size=(shape[1], shape[1])) if seed % 2 else X


def report_counts(title, k, draws):
    chosen = Counter(eout.cluster(as_table(X)).k for X in draws)
    wrong = {count: times for count, times in sorted(chosen.items()) if count != k}
    print(
        f"{title}: right in {chosen[k]} of {chosen.total()}", f"(else {wrong})" if wrong else "", flush=True
    )


def leak(data, unmixing):
    """Return the largest share of a found source's power that comes from the other sources."""
    powers = np.square(unmixing @ data[1])
    return (1 - powers.max(axis=1) / powers.sum(axis=1)).max()


def report_ica(n_rows, n_sources, n_seeds):
    leaks, distances = [], []
    for seed in range(n_seeds):
        data = mixture(n_rows, n_sources, seed)
        unmixing = eout.FastICA(random_state=seed).fit(data[0]).components_
        leaks.append(leak(data, unmixing))
        distances.append(amari(data, unmixing))
    print(
        f"FastICA, {n_rows:,} x {n_sources}: recovered in {sum(share < RECOVERED for share in leaks)} of {n_seeds}; "
        f"worst leak {max(leaks):.2%}, worst Amari distance {max(distances):.4f}"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster_counts", description=__doc__)
    parser.add_argument("parts", nargs="*", default=["groups", "clouds", "ica"])
    parser.add_argument("--draws", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.draws)
    for k in range(2, 13) if "groups" in options.parts else ():
        report_counts(f"{k} groups", k, (separated_groups(k, seed) for seed in seeds))
    for kind in ("Gaussian", "uniform") if "clouds" in options.parts else ():
        report_counts(f"One {kind} cloud", 1, (cloud(kind, seed) for seed in seeds))
    for shape in [(10_000, 2), (10_000, 4), (200_000, 32)] if "ica" in options.parts else ():
        report_ica(*shape, options.draws)


if __name__ == "__main__":
    main()
