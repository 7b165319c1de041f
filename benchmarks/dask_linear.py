"""Linear models and k-means on a cluster of two worker processes: `python -m benchmarks.dask_linear [PART]...`

race: beside dask-ml. costs: of a chunk, a round trip and the bytes of a round. memory: on four times what
the workers may hold. kill: with a worker killed during the fit.
"""

import argparse
import contextlib
import logging
import pickle
import threading
import time
import warnings

import dask
import dask.array as da
import numpy as np
import psutil
from dask.distributed import Client, wait

import eout
from eout.core.context import Context
from eout.core.rows import Rows
from eout.distributed.chunked_rows import ChunkedRows

COLUMNS, CLUSTERS, CHUNK_ROWS = 40, 16, 100_000
WORKER_BYTES = 400_000_000
# Reading from disk is slow, so not every fit is tried both ways. The two regressions make the same pass.
WHERE = {
    "made afresh in each pass": ["LinearRegression", "LogisticRegression", "KMeans"],
    "persisted and spilled": ["Ridge", "LogisticRegression"],
}
LONG_ENOUGH = 4.0  # Seconds, after which a timing is not repeated.


def cluster(**options):
    place = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    place["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status page takes any free port.
    return Client(n_workers=2, threads_per_worker=1, **place, **options)


def made_up(n_chunks, chunk_rows=CHUNK_ROWS):
    """Return lazy rows in overlapping clouds, a number and a class for each, and the true coefficients."""
    random = np.random.default_rng(0)
    clouds, coef = random.normal(size=(CLUSTERS, COLUMNS)) / 4, random.normal(size=COLUMNS) / 2

    # These two are local, so that they travel by value and workers do not import this module.
    def rows(block_id):
        X = np.random.default_rng(block_id[0] + 1).random((chunk_rows, COLUMNS))
        X.reshape(-1, *clouds.shape)[:] += clouds
        return X

    def target(X, block_id):
        return X @ coef[:, None] + np.random.default_rng([1, block_id[0]]).logistic(size=(len(X), 1))

    X = da.map_blocks(rows, chunks=((chunk_rows,) * n_chunks, (COLUMNS,)), meta=np.empty((0, 0)))
    y = X.map_blocks(target, chunks=(X.chunks[0], 1), meta=X)[:, 0]
    return X, y, y > (clouds.mean(axis=0) + 0.5) @ coef, coef


def persisted(*arrays):
    wait(arrays := dask.persist(*arrays))
    return arrays


def timed(call, *arguments, repeats=1):
    times = []
    while len(times) < repeats and sum(times) < LONG_ENOUGH:
        began, result = time.perf_counter(), call(*arguments)
        times.append(time.perf_counter() - began)
    return min(times), result


def our_fits(X, y, labels):
    return {
        "LinearRegression": lambda: eout.LinearRegression().fit(X, y),
        "Ridge": lambda: eout.Ridge().fit(X, y),
        "LogisticRegression": lambda: eout.LogisticRegression().fit(X, labels),
        "KMeans": lambda: eout.KMeans(CLUSTERS, random_state=0).fit(X),
    }


@contextlib.contextmanager
def watching_passes():
    """Yield a list that gets each pass's function, arguments and result."""
    passes, reduce_chunks = [], ChunkedRows.reduce_chunks

    def watched(rows, function, *arguments, **options):
        passes.append((function, arguments, result := reduce_chunks(rows, function, *arguments, **options)))
        return result

    ChunkedRows.reduce_chunks = watched
    try:
        yield passes
    finally:
        ChunkedRows.reduce_chunks = reduce_chunks


def race():
    from dask_ml import cluster as their_clusters
    from dask_ml import linear_model as theirs

    warnings.filterwarnings("ignore", module="dask_glm|dask_ml|scipy")
    with cluster():
        X, y, labels = persisted(*made_up(10)[:3])
        rows, numbers, signs = X.compute(), y.compute(), 2 * labels.compute() - 1
        start, fits = rows[: 4 * CLUSTERS : 4].copy(), our_fits(X, y, labels)
        fits["KMeans, 10 steps"] = lambda: eout.KMeans(CLUSTERS, init=start, max_iter=10, tol=0).fit(X)

        def squared_error(model):
            return np.mean(np.square(rows @ model.coef_ + model.intercept_ - numbers))

        def log_loss(model):
            return np.logaddexp(0, -signs * (rows @ model.coef_.ravel() + model.intercept_)).mean()

        def inertia(model):
            scorer = eout.KMeans(CLUSTERS, init=start, max_iter=1).fit(start)
            scorer.cluster_centers_ = np.asarray(model.cluster_centers_)
            return -scorer.score(rows) / len(rows)

        # Newton's method is dask-ml's fastest solver here, and gets the fewest steps that reach our loss.
        # It takes no penalty, and on so many rows none shows in the loss.
        one_step = theirs.LinearRegression(solver="newton", max_iter=0)
        peers = {
            "LinearRegression": (one_step, y, squared_error),
            "Ridge": (one_step, y, squared_error),
            "LogisticRegression": (theirs.LogisticRegression(solver="newton", max_iter=2), labels, log_loss),
            "KMeans, 10 steps": (
                their_clusters.KMeans(CLUSTERS, init=start, max_iter=10, tol=0),
                None,
                inertia,
            ),
            "KMeans": (
                their_clusters.KMeans(CLUSTERS, init_max_iter=2, max_iter=20, random_state=0),
                None,
                inertia,
            ),
        }
        print(
            f"{len(X):,} x {COLUMNS} float64 in {X.npartitions} chunks, held by the workers; best of up to 3"
        )
        for name, (peer, target, loss) in peers.items():
            ours, model = timed(fits[name], repeats=3)
            other, peer = timed(peer.fit, X, target, repeats=3)
            losses = f"loss {loss(model):.7f} against {loss(peer):.7f}"
            print(f"  {name:20} eout {ours:6.3f} s  dask-ml {other:6.3f} s  {other / ours:5.1f}x  {losses}")


def costs():
    def empty_pass(rows):
        return timed(lambda: rows.reduce_chunks(lambda rows, context: (0,), context=Context()), repeats=7)[0]

    with cluster():
        few, many = (empty_pass(ChunkedRows(*persisted(*made_up(n, CLUSTERS)[:2]))) for n in (2, 202))
        print(f"A round trip: {1e3 * few:.1f} ms. Each further chunk's task: {5 * (many - few):.2f} ms.")
        X, y, labels = persisted(*made_up(10)[:3])
        print(f"The last pass of each fit, for a chunk of {CHUNK_ROWS:,} x {COLUMNS} on one thread:")
        for name, fit in our_fits(X, y, labels).items():
            with watching_passes() as passes:
                fit()
            function, arguments, result = passes[-1]
            target = labels.astype(np.intp) if name == "LogisticRegression" else y
            chunk = Rows(X.blocks[0].compute(), target.blocks[0].compute())
            seconds, _ = timed(function, chunk, *arguments, Context(threads=1), repeats=7)
            out, back = (len(pickle.dumps(each)) for each in ((function, arguments), result))
            sizes = f"{out:,} bytes out and {back:,} back for each chunk"
            print(f"  {name:20} {len(passes):2} passes  {1e3 * seconds:5.1f} ms a chunk  {sizes}")


def memory():
    n_chunks = 4 * 2 * WORKER_BYTES // (8 * COLUMNS * 50_000)
    with cluster(memory_limit=WORKER_BYTES) as client:
        X, y, labels, coef = made_up(n_chunks, 50_000)
        processes = set(client.run(lambda: psutil.Process().pid).values())
        print(f"{X.nbytes / 1e9:.1f} GB on two workers of {WORKER_BYTES / 1e9:.1f} GB")
        for state, names in WHERE.items():
            if state.startswith("persisted"):
                X, y, labels = persisted(X, y, labels)
            for name in names:
                with watching_passes() as passes:
                    seconds, model = timed(our_fits(X, y, labels)[name])
                if name == "KMeans":
                    quality = f"inertia per row {model.inertia_ / len(X):.4f}"
                else:
                    quality = f"coefficients within {np.abs(model.coef_ - coef).max():.4f} of the truth"
                print(f"  {state:25} {name:20} {seconds:5.1f} s  {len(passes):2} passes  {quality}")
        restarts = len(set(client.run(lambda: psutil.Process().pid).values()) - processes)
        has_sklearn = any(client.run(lambda: "sklearn" in __import__("sys").modules).values())
        print(f"  Workers restarted: {restarts}. scikit-learn on a worker: {has_sklearn}.")


def kill():
    with cluster() as client:
        X, y, labels = persisted(*made_up(10)[:3])
        for name in "LogisticRegression", "KMeans":
            client.wait_for_workers(2)
            fit = our_fits(X, y, labels)[name]
            seconds, whole = timed(fit, repeats=2)
            victim = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))
            threading.Timer(seconds / 2, victim.kill).start()
            seconds, hurt = timed(fit)
            same = np.array_equal(
                *(vars(m).get("coef_", vars(m).get("cluster_centers_")) for m in (whole, hurt))
            )
            print(f"{name} with a worker killed halfway: {seconds:.1f} s, the very same model: {same}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (race, costs, memory, kill)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
