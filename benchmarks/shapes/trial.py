"""What a worker does: fit one contender on one shape, use it, and score it."""

import importlib
import itertools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.measure import time_once, time_repeats
from benchmarks.shapes.catalog import ENTRIES, Entry, Peer
from benchmarks.shapes.data import Data, make_data

METHODS = {"neighbours": "kneighbors", "features": "transform", "sources": "transform"}
GAUSSIAN_LOG_COSH = 0.374567


def build(name: str, shape: str, peer: Peer, seed: int) -> tuple[Any, Data]:
    entry, (module, _, maker) = ENTRIES[name], peer.maker.partition(":")
    shared = entry.options | entry.by_shape.get(shape, {}) if peer.shares_options else {}
    model = getattr(importlib.import_module(module), maker or name)(**shared | peer.options)
    with threadpool_limits(1, "blas"):  # Woken threads would spin on into the timing.
        return model, make_data(entry.task, shape, *entry.size(shape, seed), seed)


def method(entry: Entry, model: Any) -> Callable[[Any], Any]:
    return getattr(model, METHODS.get(entry.task, "predict"))


def prepare(memory: SimpleNamespace, name: str, shape: str, label: str, seed: int) -> None:
    """Start with a tiny fit, so that imports and process pools do not make a first call look hopeless."""
    memory.entry, memory.shape, peer = ENTRIES[name], shape, ENTRIES[name].peer(label)
    model, data = build(name, "tiny", peer, seed)
    method(memory.entry, model.fit(data.X, data.y))(data.X)
    memory.model, memory.data = build(name, shape, peer, seed)


def measure(
    memory: SimpleNamespace, seconds: float, hopeless: dict[str, float]
) -> dict[str, dict[str, float]]:
    """Return the figures of each step that `hopeless` names. A first call over its limit is not repeated."""
    entry, model, data = memory.entry, memory.model, memory.data
    use = method(entry, model)
    batch = data.new_X[: len(data.y)]
    rows = itertools.cycle([batch[at : at + 1] for at in range(50)])

    def fits() -> Iterator[Any]:
        for seed in range(entry.n_seeds):
            if entry.n_seeds > 1:
                model.random_state = seed
            yield model.fit(data.X, data.y)

    def fit() -> None:
        for _ in fits():
            if entry.is_lazy:
                use(batch)

    calls = {"fit": fit, "predict": lambda: use(next(rows) if memory.shape == "row" else batch)}
    if "fit" not in hopeless:
        fit()
    figures, answers = {}, {}
    for step, limit in hopeless.items():
        first, answers[step] = time_once(calls[step])
        figures[step] = {"first": first} | (time_repeats(calls[step], seconds) if first < limit else {})
    if getattr(model, "n_jobs", None) == -1:  # Workers that pay in fitting may only slow predicting down.
        model.n_jobs = None
        if time_once(calls["predict"])[0] < hopeless["predict"]:
            alone = time_repeats(calls["predict"], seconds)
            if alone["seconds"] < figures["predict"].get("seconds", np.inf):
                figures["predict"] |= alone
    has_all = memory.shape != "row" and len(data.y) == len(data.new_y)
    losses = row_losses(entry.task, data, model, answers["predict"] if has_all else use(data.new_X))
    if entry.n_seeds > 1:
        losses = np.mean([row_losses(entry.task, data, fitted, use(data.new_X)) for fitted in fits()], axis=0)
    is_sampled = entry.task in ("classes", "numbers")  # Equally good models differ by chance on these rows.
    quality = {"loss": float(losses.mean()), "noise": float(is_sampled * losses.std() / len(losses) ** 0.5)}
    return {step: times | quality for step, times in figures.items()}


def row_losses(task: str, data: Data, model: Any, answer: Any) -> np.ndarray:
    match task:
        case "classes":
            return np.ravel(answer) != data.new_y  # CatBoost gives a column.
        case "numbers":
            return np.square(answer - data.new_y, dtype=np.float64)
        case "neighbours":
            return answer[0].astype(np.float64).mean(axis=1)
        case "features":
            return np.abs(answer).mean(axis=1, dtype=np.float64)
        case "sources":  # The further from Gaussian, the better separated.
            scaled = (answer - answer.mean(axis=0)) / answer.std(axis=0)
            return -np.square(np.log(np.cosh(scaled)).mean(axis=0, dtype=np.float64) - GAUSSIAN_LOG_COSH)
    X, centers = data.new_X, model.cluster_centers_
    if not sparse.issparse(X):
        return np.square(np.asarray(X) - centers[answer]).sum(axis=1, dtype=np.float64)
    # Sparse rows have unit length.
    return 1 + (np.square(centers).sum(axis=1) - 2 * (X @ centers.T))[np.arange(len(answer)), answer]
