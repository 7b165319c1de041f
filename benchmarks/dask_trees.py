"""Boosting on a cluster of two worker processes: `python -m benchmarks.dask_trees [PART]...`

small, large: beside XGBoost's Dask interface, with the costs of a round. trip: of messages alone.
narrow, wide: on four times what the workers may hold. kill: with a worker killed during the fit.
"""

import argparse
import logging
import threading
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import dask.array as da
import distributed
import numpy as np
import psutil

import eout
from benchmarks.dask_linear import cluster, persisted, timed
from benchmarks.workloads.trees import numbers
from eout.distributed.boosting import worker_group

ROUNDS, WORKER_BYTES = 100, 500_000_000
GROWTHS = {
    "depth 6": ({"max_depth": 6, "max_leaf_nodes": None}, {"max_depth": 6}),
    "31 leaves": ({}, {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"}),
}


@contextmanager
def measured_cluster(**options):
    """A cluster whose workers count what the rounds of their latest fit cost."""

    def install(dask_worker):  # Local, so that it travels by value.
        from eout.distributed.boosting.shard_set import ShardSet
        from eout.distributed.boosting.worker import BoostingWorker

        costs = dask_worker.costs = Counter()

        def watch(kind, name, note):
            method = getattr(kind, name)

            def watched(self, *arguments):
                start, result = time.perf_counter(), method(self, *arguments)
                note(self, result, time.perf_counter() - start)
                return result

            setattr(kind, name, watched)

        def begun(worker, *_):
            costs.clear()
            costs.update(rows=worker._n_rows, helpers=len(worker._helpers))

        def executed(_, answers, seconds):
            costs.update(
                trips=1, waiting=seconds, bytes=sum(each.nbytes for answer in answers for each in answer)
            )

        watch(BoostingWorker, "begin", begun)
        watch(BoostingWorker, "execute", executed)
        watch(BoostingWorker, "grow", lambda _, __, seconds: costs.update(seconds=seconds))
        watch(ShardSet, "execute", lambda _, __, seconds: costs.update(working=seconds, waiting=-seconds))

    with cluster(**options) as client:
        client.run(install)
        yield client


def costs_of_the_last_fit():
    by_address = distributed.get_client().run(lambda dask_worker: dict(dask_worker.costs))
    return by_address[min(by_address)]


def ours(X, y, rounds, options):
    settings = {"l2_regularization": 1.0, "early_stopping": False} | options
    return eout.HistGradientBoostingClassifier(max_iter=rounds, **settings).fit(X, y)


def theirs(client, X, y, rounds, options):
    import xgboost.dask

    settings = {"objective": "binary:logistic", "tree_method": "hist", "eta": 0.1, "max_bin": 255}
    matrix = xgboost.dask.DaskQuantileDMatrix(client, X, y, max_bin=255)
    return xgboost.dask.train(client, settings | options | {"verbosity": 0}, matrix, rounds)["booster"]


def race(n_rows, peer=True):
    table = numbers(n_rows, 28)

    def log_loss(chances):
        return -np.log(np.where(table.test_y, chances, 1 - chances)).mean()

    with measured_cluster() as client:
        X, y = (da.from_array(each, (n_rows // 4, *each.shape[1:]), name=False) for each in table[:2])
        X, y = persisted(*(each.map_blocks(np.array) for each in (X, y)))
        ours(X[::50], y[::50], 1, {})  # Imports are off the clock.
        if peer:
            theirs(client, X[::50], y[::50], 1, {})
        print(f"{ROUNDS} trees on {n_rows:,} x 28 float32 in 4 chunks, held by the workers")
        for name, (options, their_options) in GROWTHS.items():
            seconds, model = timed(ours, X, y, ROUNDS, options, repeats=2)
            line = f"  {name:10} eout {seconds:5.2f} s  loss {log_loss(model.predict_proba(table.test_X)[:, 1]):.4f}"
            if peer:
                other, booster = timed(theirs, client, X, y, ROUNDS, their_options, repeats=2)
                loss = log_loss(booster.inplace_predict(table.test_X))
                line += f"  XGBoost {other:5.2f} s  loss {loss:.4f}  {other / seconds:.2f}x"
            print(line, describe(model, seconds), sep="\n", flush=True)


def describe(model, seconds):
    """The first worker leads. It waits from the end of its own share until the other's answer is merged."""
    costs, rounds = costs_of_the_last_fit(), model.n_iter_
    planning = costs["seconds"] - costs["working"] - costs["waiting"]
    report = (
        f"    Binning and set-up {seconds - costs['seconds']:.2f} s. The first worker holds {costs['rows']:,} rows. "
        f"A round: {1e3 * costs['working'] / rounds / (costs['rows'] / 1e6):.0f} ms for each million of them, "
        f"{1e3 * planning / rounds:.1f} ms of planning"
    )
    return report + bool(costs["helpers"]) * (
        f", {costs['trips'] / rounds:.1f} trips, {costs['bytes'] / rounds / 1e6:.2f} MB from the other worker. "
        f"A trip: {1e3 * costs['waiting'] / costs['trips']:.2f} ms of waiting"
    )


def made_up(n_rows, n_columns, dtype):
    """Return lazy rows in chunks of 25 MB, and their classes."""
    chunk_rows = 25_000_000 // (n_columns * np.dtype(dtype).itemsize)
    chunks = (chunk_rows,) * -(-n_rows // chunk_rows)

    # These are local, so that they travel by value and workers do not import this module.
    def first_columns(block_id):
        return np.random.default_rng([1, block_id[0]]).random((chunk_rows, 2), dtype)

    def rows(block_id):
        X = np.random.default_rng([0, block_id[0]]).random((chunk_rows, n_columns), dtype)
        X[:, :2] = first_columns(block_id)
        return X

    def labels(block_id):
        return first_columns(block_id).prod(axis=1) > 0.2

    X = da.map_blocks(rows, chunks=(chunks, (n_columns,)), meta=np.empty((0, 0), dtype))
    return X, da.map_blocks(labels, chunks=(chunks,), meta=np.empty(0, bool))


def trip():
    """With next to no rows, a trip is all messages."""
    X, y = made_up(1, 28, np.float32)
    with measured_cluster(), mock.patch.object(worker_group, "HEAD_START_CELLS", 28):
        timed(ours, X[:4000], y[:4000], 30, {"min_samples_leaf": 1}, repeats=2)
        costs = costs_of_the_last_fit()
    trips, n_bytes, waiting = (costs[name] for name in ("trips", "bytes", "waiting"))
    print(
        f"A trip between two workers: {1e3 * waiting / trips:.2f} ms, with {n_bytes / trips / 1e3:.0f} kB back"
    )


def beyond_memory(n_columns, dtype):
    X, y = made_up(4 * 2 * WORKER_BYTES // (n_columns * np.dtype(dtype).itemsize), n_columns, dtype)
    with measured_cluster(memory_limit=WORKER_BYTES) as client:
        processes = client.run(lambda: psutil.Process().pid)
        seconds, model = timed(ours, X, y, 3, {"early_stopping": True, "learning_rate": 1.0})
        accuracy = model.score(X.blocks[0].compute(), y.blocks[0].compute())
        peak = max(client.run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"])).values())
        restarted = client.run(lambda: psutil.Process().pid) != processes
        has_sklearn = any(client.run(lambda: "sklearn" in __import__("sys").modules).values())
        print(
            f"3 trees on {len(X):,} x {n_columns} {X.dtype}, {X.nbytes / 1e9:.1f} GB, "
            f"with two workers of {WORKER_BYTES / 1e9:.1f} GB: {seconds:.1f} s, accuracy {accuracy:.3f}\n"
            f"    A worker's peak: {peak / 1e6:.0f} MB. Restarted: {restarted}. Has scikit-learn: {has_sklearn}."
        )
        print(describe(model, seconds), flush=True)


def kill():
    with cluster() as client:
        X, y = made_up(600_000, 20, np.float32)
        for position, role in enumerate(("leading", "other")):
            client.wait_for_workers(2)
            ours(X, y, 1, {})
            victim = sorted(client.run(lambda: psutil.Process().pid).items())[position][1]
            threading.Timer(2, psutil.Process(victim).kill).start()
            began = time.perf_counter()
            try:
                ours(X, y, 2000, {})
            except ConnectionError as error:
                print(f"{time.perf_counter() - began - 2:.1f} s after the {role} worker was killed: {error}")


PARTS = {
    "small": lambda peer: race(200_000, peer),
    "large": lambda peer: race(2_000_000, peer),
    "trip": lambda _: trip(),
    "narrow": lambda _: beyond_memory(20, np.float32),
    "wide": lambda _: beyond_memory(100, np.float64),
    "kill": lambda _: kill(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--alone", action="store_true", help="leave XGBoost out")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")
    logging.disable(logging.INFO)
    for chosen in options.parts or PARTS:
        PARTS[chosen](not options.alone)
