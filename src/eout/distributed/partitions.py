"""Predicting a Dask data frame or array, one partition at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.chunks import as_dask_array, unique_name
from eout.table.columns import Column
from eout.table.parse import Parser
from eout.table.readers.frames import from_memory
from eout.table.readers.nested import known_parts

Predict = Callable[[Any, Context], Array]


def predict_partitions(predict: Predict, data: Any, columns: Sequence[Column], like: Array) -> Any:
    """Return a lazy array with rows `like` these. `predict` is one node, so it goes to each worker once."""
    import dask
    import dask.array as da

    if data.ndim != 2:
        raise InputError("Give a Dask data frame or a two-dimensional Dask array.")
    if hasattr(data, "columns"):
        parts, lengths = _only_needed(data, columns).to_delayed(), [math.nan] * data.npartitions
    else:
        parts, lengths = (data := as_dask_array(data)).to_delayed().ravel(), data.chunks[0]
    job, name = (
        dask.delayed(_Job(predict, like), name=unique_name("model"), traverse=False),
        unique_name("rows"),
    )
    run = dask.delayed(_Job.run)
    return da.concatenate(
        [
            da.from_delayed(run(job, part, dask_key_name=(name, index)), (length, *like.shape[1:]), meta=like)
            for index, (part, length) in enumerate(zip(parts, lengths, strict=True))
        ]
    )


def _only_needed(frame: Any, columns: Sequence[Column]) -> Any:
    """Refuse a frame that lacks a column before anything is computed, and let Dask skip the extra ones."""
    if all(column.name.isdigit() for column in columns):  # These may be matched by position.
        return frame
    if known_parts(list(frame.columns), [column.name for column in columns]):
        return frame
    table = from_memory(frame._meta).table()
    found = set(Parser(columns).find(table).values())
    names = table.names[len(table.names) - len(frame.columns) :]  # A named index comes first.
    needed = [given for given, name in zip(frame.columns, names, strict=True) if name in found]
    # Cells that read two ways are settled by the other columns of text.
    is_plain = all(frame.dtypes[name].kind in "iufbM" for name in needed)
    return frame[needed] if needed and is_plain else frame


class _Job:
    def __init__(self, predict: Predict, like: Array) -> None:
        self.predict, self.like = predict, like

    def run(self, part: Any) -> Array:
        # Dask already runs a partition on each of the worker's threads.
        return self.predict(part, Context(threads=1)) if len(part) else np.copy(self.like)
