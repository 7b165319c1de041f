"""Dask arrays as chunks of whole rows: recognising them, lining them up, and mapping over them lazily.

Dask is imported only once the user has handed over one of its objects. Workers import this module, so it
stays light.
"""

import math
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from eout.core.arrays import Array, is_dask, require_finite_chunk
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import serial_blas
from eout.distributed.waiting import gather, outside_the_pool

HELD_SHARE = 0.3  # Of the workers' memory. Dask starts to spill at twice that.


def as_dask_array(value: Any) -> Any:
    """Return a Dask array, data frame or series as an array whose chunks hold whole rows."""
    if hasattr(value, "to_dask_array"):
        return value.map_partitions(np.asarray) if value.ndim == 1 else value.to_dask_array()
    if value.ndim == 2 and value.numblocks[1] > 1:
        return value.rechunk({1: -1}, method="tasks")
    return value


def with_known_lengths(*arrays: Any) -> list[Any]:
    """Return Dask arrays with their empty chunks left out. One pass measures all chunks of unknown length."""
    import dask.array as da

    lengths = [
        list(array.chunks[0])
        if not math.isnan(array.shape[0])
        else da.map_blocks(_length, array, chunks=(1,) * array.ndim, meta=np.empty((0,) * array.ndim, int))
        for array in arrays
    ]
    if any(map(is_dask, lengths)):
        lengths = list(compute(*lengths))
    known = []
    for array, sizes in zip(arrays, map(np.ravel, lengths), strict=True):
        array = da.Array(array.dask, array.name, (tuple(sizes.tolist()), *array.chunks[1:]), meta=array)
        known.append(array.blocks[np.flatnonzero(sizes)] if sizes.any() and not sizes.all() else array)
    return known


def with_same_chunks(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return Dask arrays, or None, with the same row chunks: those of X, less the empty ones."""
    import dask.array as da

    given = {"X": X, "y": y, "sample_weight": sample_weight}
    arrays = {name: as_dask_array(value) for name, value in given.items() if is_dask(value)}
    arrays = dict(zip(arrays, with_known_lengths(*arrays.values()), strict=True))
    n_rows, lengths = len(arrays["X"]), arrays["X"].chunks[0]
    if not n_rows:
        raise InputError(f"Found array with 0 sample(s) (shape={arrays['X'].shape}), but 1 is required.")
    if isinstance(sample_weight, Real):
        arrays["sample_weight"] = da.full(n_rows, sample_weight, chunks=(lengths,))
    for name in ("y", "sample_weight"):
        if given[name] is None:
            continue
        array: Any = arrays[name] if name in arrays else np.asarray(given[name])
        if array.shape[:1] != (n_rows,) or (name == "sample_weight" and array.ndim != 1):
            raise InputError(
                f"Found inconsistent numbers of samples: {name} has shape {array.shape}, but X has {n_rows} rows."
            )
        chunks = lengths, *array.shape[1:]
        # Persisting sends an array from memory once, where the graph would carry it on every pass.
        arrays[name] = (
            array.rechunk(chunks, method="tasks")
            if name in arrays
            else da.from_array(array, chunks, name=False).persist()
        )
    weights = arrays.get("sample_weight")
    if weights is not None:
        weights = weights.map_blocks(checked_weights, meta=np.empty(0))
    return arrays["X"], arrays.get("y"), weights


def compute(*values: Any) -> tuple[Any, ...]:
    """Compute lazy values in one pass."""
    import dask

    lazy = dask.base.unpack_collections(*values)[0]
    if not lazy or (client := client_of(lazy[0])) is None:
        return dask.compute(*values)
    with outside_the_pool():
        return tuple(gather(client, client.compute(list(values)), Context()))


def from_memory(values: Array) -> Any:
    import dask.array as da

    return da.from_array(values)


def for_each_chunk(function: Callable[..., Any], X: Any, *arguments: Any) -> tuple[Any, ...]:
    """Return `function(chunk, *arguments)` for each chunk of a Dask array, or partition of a data frame."""
    import dask

    chunks = X.to_delayed() if hasattr(X, "to_dask_array") else as_dask_array(X).to_delayed().ravel()
    return compute(*(dask.delayed(function)(chunk, *arguments) for chunk in chunks))


def estimated_cells(value: Any) -> float:
    """Return the size of a Dask array or data frame. If that is unknown, one chunk is read to judge it."""
    if not hasattr(value, "to_dask_array") and not math.isnan(value.size):
        return value.size
    parts = value.to_delayed()
    parts = parts if isinstance(parts, list) else parts.ravel()
    return len(parts) * int(parts[len(parts) // 2].size.compute())


def client_of(array: Any) -> Any:
    """Return the `distributed` client that would compute `array`, or None for a scheduler in this process."""
    import dask

    client = getattr(dask.base.get_scheduler(collections=[array]), "__self__", None)
    distributed = sys.modules.get("distributed")
    return client if distributed and isinstance(client, distributed.Client) else None


def held(*arrays: Any) -> tuple[Any, ...]:
    """Return the arrays kept in the cluster's memory if they fit with ease, so that passes do not redo them."""
    import dask

    if (client := client_of(arrays[0])) is None:
        return arrays
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    room = HELD_SHARE * sum(worker["memory_limit"] or 0 for worker in workers)
    if sum(array.nbytes for array in arrays if array is not None) > room:
        return arrays
    # Under their own names, they could clash with the same arrays in a later graph of the user's.
    renamed = {
        position: array.map_blocks(np.asarray, meta=array, name=unique_name("held"))
        for position, array in enumerate(arrays)
        if array is not None and len(client.futures_of(array)) < len(array.dask)
    }
    (kept,) = dask.persist(renamed)
    return tuple(kept.get(position, array) for position, array in enumerate(arrays))


def map_rows(function: Callable[..., Array], X: Any, *model: Any) -> Any:
    """Return the Dask array of `function(chunk, *model, context)`, which has a result for each row.

    Nothing is computed yet. The `model` is one node of the graph, so it goes to each worker once.
    """
    import dask
    import dask.array as da

    like = function(np.zeros((1, X.shape[1]), X.dtype), *model, Context(threads=1))
    job = dask.delayed(
        _RowFunction(function, model, X.shape[1], like), name=unique_name("model"), traverse=False
    )
    chunks, meta = (X.chunks[0], (like.size,)), np.empty((0, 0), like.dtype)
    # Dropping the second axis here would make Dask copy each chunk, in a task of its own.
    result = da.map_blocks(_RowFunction.apply, job, X, chunks=chunks, meta=meta, name=unique_name("rows"))
    return result if like.ndim == 2 else result[:, 0]


def unique_name(step: str) -> str:
    """Name a step of a graph. Left to itself, Dask would hash the model or the data for a name."""
    return f"eout-{step}-{uuid.uuid4().hex}"


def require_shape(chunk: Any, shape: tuple[int, ...]) -> None:
    """Kernels check no bounds, and Dask takes the shape of a chunk on trust."""
    if chunk.shape != shape:
        raise InputError(f"A chunk has shape {chunk.shape}, but its Dask array declares {shape}.")


def finite_numbers(values: Any, name: str) -> Array:
    """Return a chunk of targets or weights in float64."""
    numbers = np.asarray(values, np.float64)
    require_finite_chunk(numbers, name)
    return numbers


def checked_weights(values: Any) -> Array:
    weights = finite_numbers(values, "sample_weight")
    if (weights < 0).any():
        raise InputError("sample_weight holds negative values.")
    return weights


@dataclass(frozen=True, eq=False)
class _RowFunction:
    function: Callable[..., Array]
    model: tuple[Any, ...]
    width: int
    like: Array

    def apply(self, X: Array) -> Array:
        require_shape(X, (len(X), self.width))
        with serial_blas():  # Dask already runs a chunk on each of the worker's threads.
            values = self.function(X, *self.model, Context(threads=1)) if len(X) else self.like[:0]
        return values.reshape(len(X), self.like.size)


def _length(chunk: Any) -> Array:
    return np.full((1,) * chunk.ndim, len(chunk))
