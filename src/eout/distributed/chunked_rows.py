"""Training rows that lie in Dask arrays. Each chunk becomes plain `Rows` on the worker that holds it."""

import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from eout.core.arrays import Array, require_finite_chunk
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import MIN_BLOCK_ROWS, Block, RemoteRows, Rows
from eout.core.threads import serial_blas
from eout.distributed.chunks import client_of, require_shape, unique_name
from eout.distributed.waiting import gather, outside_the_pool

R = TypeVar("R")

FAN_IN = 32  # So many results are added in one place, and no more than these reach the client.


@dataclass(frozen=True)
class ChunkedRows(RemoteRows):
    """`X`, `y` and `weights` are Dask arrays with the same known row chunks, none of them empty.

    A pass is one round trip, with a task for each chunk that also makes the chunk if it is lazy. Results are
    added in the chunks' order, so they do not depend on the cluster.
    """

    y: Any
    class_totals: Array | None = None  # If y holds class positions: each class's rows, and their weight.

    @property
    def n_features(self) -> int:
        stand_in = np.zeros((1, self.X.shape[1]), self.X.dtype)
        return Rows(stand_in, np.zeros(1), prepare=self.prepare).n_features

    def block(self, start: int, stop: int) -> Block:
        raise InputError("This needs all the rows in one place, which a Dask array does not offer.")

    def map(self, function: Callable[..., R], *arguments: Any, context: Context) -> list[R]:
        return self.reduce_chunks(_map_blocks, function, arguments, context=context)[0]

    def reduce(
        self,
        function: Callable[..., tuple[Any, ...]],
        *arguments: Any,
        context: Context,
        min_rows: int = MIN_BLOCK_ROWS,
    ) -> Any:
        return self.reduce_chunks(_reduce_blocks, function, arguments, min_rows, context=context)

    def reduce_chunks(
        self,
        function: Callable[..., tuple[Any, ...]],
        *arguments: Any,
        context: Context,
        then: Callable[..., Any] | None = None,
    ) -> Any:
        """With `then`, the sums stay on a worker, and `then(*sums, context)` comes back instead."""
        from dask.task_spec import Task, TaskRef

        context.check()
        (graph, sources), lengths = self._graph, self.X.chunks[0]
        job, name = _ChunkPass(function, arguments, self.prepare, self.X.shape[1]), unique_name("pass")
        tasks = [Task((name, i), job.run, source, i, lengths[i]) for i, source in enumerate(sources)]
        graph = graph | {task.key: task for task in tasks}
        while len(tasks) > FAN_IN:
            name, parts = unique_name("sum"), [TaskRef(task.key) for task in tasks]
            tasks = [Task((name, i), _added, *parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
            graph |= {task.key: task for task in tasks}
        keys = [task.key for task in tasks]
        if then is None:
            return _added(*self._compute(graph, keys, context))
        last = Task(unique_name("finish"), _on_worker, then, Task(None, _added, *map(TaskRef, keys)))
        return self._compute(graph | {last.key: last}, [last.key], context)[0]

    def on_sample(
        self,
        chances: Callable[[Rows, Context], Array],
        use: Callable[[Rows, Context], R],
        context: Context,
        seed: int = 0,
    ) -> R:
        return self.reduce_chunks(_draw, chances, seed, context=context, then=functools.partial(_use, use))

    def without_features(self) -> "ChunkedRows":
        """Return the rows for a pass that reads only targets and weights."""
        import dask.array as da

        nothing = da.empty((len(self), 0), chunks=(self.X.chunks[0], 0))
        return dataclasses.replace(self, X=nothing, prepare=None)

    def count_weighted(self, context: Context) -> int:
        if self.weights is None:
            return len(self)
        weights_alone = dataclasses.replace(self, y=None).without_features()
        return weights_alone.reduce(_count_weighted, context=context)[0]

    def count_classes(self, n_classes: int, *, weighted: bool = False) -> Array:
        assert self.class_totals is not None
        return self.class_totals[int(weighted)]

    def relabelled(self, positions: Array) -> "ChunkedRows":
        totals = [np.bincount(positions, self.count_classes(0, weighted=each)) for each in (False, True)]
        y = self.y.map_blocks(positions.take, meta=self.y, name=unique_name("codes"))
        return dataclasses.replace(self, y=y, class_totals=np.array(totals))

    def count_labels(self, context: Context) -> tuple[Counter[Any], Counter[Any]]:
        """Return how many rows have each value of y, and their weight."""
        return self.without_features().reduce_chunks(_count_labels, context=context)

    def encoded(self, classes: Array, totals: Array, factors: Array | None) -> "ChunkedRows":
        """Return rows whose y is a position among the sorted `classes`, weighted by their class's factor."""
        codes = self.y.map_blocks(classes.searchsorted, meta=np.empty(0, np.intp), name=unique_name("codes"))
        weights = self.weights
        if factors is not None:
            by_class = codes.map_blocks(factors.take, meta=np.empty(0), name=unique_name("weights"))
            weights = by_class if weights is None else by_class * weights
            totals = np.array([totals[0], totals[1] * factors])
        return dataclasses.replace(self, y=codes, weights=weights, class_totals=totals)

    def require_finite(self, context: Context, *, allow_nan: bool = False) -> None:
        self.reduce(_require_finite, allow_nan, context=context)

    def _compute(self, graph: dict[Any, Any], keys: list[Any], context: Context) -> Any:
        import dask

        if (client := client_of(self.X)) is None:
            return dask.base.get_scheduler(collections=[self.X])(graph, keys)
        with outside_the_pool():
            return gather(client, client.get(graph, keys, sync=False), context)

    def _joined(self) -> Any:
        """Return an array whose chunks are really tuples of X, y and the weights."""
        import dask.array as da

        pairs: list[Any] = []
        for array in (self.X, self.y, self.weights):
            pairs += [array, None if array is None else "ij"[: array.ndim]]
        options = {"adjust_chunks": dict(zip("ij", self.X.chunks, strict=True)), "align_arrays": False}
        return da.blockwise(
            _together, "ij", *pairs, meta=np.empty((0, 0)), name=unique_name("chunk"), **options
        )

    @functools.cached_property
    def _graph(self) -> tuple[dict[Any, Any], list[Any]]:
        """The optimised graph, and apart from it the last task of each chunk, for passes to take in."""
        from dask.task_spec import Alias

        joined = self._joined()
        keys = [key for (key,) in joined.__dask_keys__()]
        graph = dict(joined.__dask_optimize__(joined.dask, keys))
        sources = [graph.pop(key) for key in keys]
        return graph, [graph.pop(last.target) if isinstance(last, Alias) else last for last in sources]


@dataclass(frozen=True, eq=False)
class _ChunkPass:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    prepare: Callable[[Any], Any] | None
    width: int

    def run(self, chunk: tuple[Any, ...], number: int, length: int) -> Any:
        X, y, weights = (None if part is None else np.asarray(part) for part in chunk)
        require_shape(X, (length, self.width))
        for part in y, weights:
            if part is not None:
                require_shape(part, (length, *part.shape[1:]))
        y = np.empty((length, 0)) if y is None else y
        rows = Rows(X, y, weights, prepare=self.prepare, chunk=number)
        return _on_worker(self.function, (rows, *self.arguments))


def _on_worker(function: Callable[..., R], arguments: tuple[Any, ...]) -> R:
    with serial_blas(), np.errstate(all="ignore"):  # Dask already gives each of its threads a task.
        return function(*arguments, Context(threads=1))


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _added(*results: tuple[Any, ...]) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):
        return tuple(functools.reduce(operator.add, parts) for parts in zip(*results, strict=True))


def _map_blocks(rows: Rows, function: Callable[..., Any], arguments: Any, context: Context) -> tuple[Any]:
    return (rows.map(function, *arguments, context=context),)


def _reduce_blocks(rows: Rows, function: Any, arguments: Any, min_rows: int, context: Context) -> Any:
    return rows.reduce(function, *arguments, context=context, min_rows=min_rows)


def _draw(rows: Rows, chances: Any, seed: int, context: Context) -> tuple[list[Array], ...]:
    kept, weights = rows.draw(chances(rows, context), seed)
    return [rows.X[kept]], [rows.y[kept]], [weights]


def _use(use: Any, X: list[Array], y: list[Array], weights: list[Array], context: Context) -> Any:
    return use(Rows(np.concatenate(X), np.concatenate(y), np.concatenate(weights)), context)


def _count_weighted(block: Block) -> tuple[int]:
    return (int(np.count_nonzero(np.asarray(block.weights))),)


def _count_labels(rows: Rows, context: Context) -> tuple[Counter[Any], Counter[Any]]:
    y = np.asarray(rows.y)
    if y.dtype.kind == "f":
        require_finite_chunk(y, "y")
        if (y != y.round()).any():
            raise InputError("Unknown label type: continuous. A classifier needs classes, not measurements.")
    try:
        labels = np.unique(y)
    except TypeError:
        raise InputError("y holds missing labels, or mixes numbers with text.") from None
    codes = labels.searchsorted(y)
    counts, weights = (
        Counter(dict(zip(labels, np.bincount(codes, each).tolist(), strict=True)))
        for each in (None, rows.weights)
    )
    return counts, weights


def _require_finite(block: Block, allow_nan: bool) -> tuple[()]:
    require_finite_chunk(block.X, allow_nan=allow_nan)
    return ()
