"""Kernels that learn from one row, or a few, at a time. They visit the rows that `order` names."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry, kernel_part
from eout.core.rows import Rows, by_rows
from eout.core.simd.registers import widened
from eout.core.simd.vectors import item, load, prefetch, store, sum_of_floats
from eout.learners.linear.logistic.logloss import gathered
from eout.learners.linear.sparse_row import sparse_add, sparse_dot, sparse_fetch

AHEAD = 12  # Rows. Shuffled rows come from memory in time only if they are asked for early.
SMALLEST_SCALE = 1e-9
CELLS_BETWEEN_CHECKS = 2**25
GATHERED_CELLS, COPIED_CELLS = 2**18, 2**22
RUN, WINDOW = 16, 2**13  # Rows.
NO_INDICES, NO_STARTS, NO_WEIGHTS = as_input([], np.int32), as_input([], np.int64), as_input([])


class RowMajor(NamedTuple):
    """A matrix stored row by row, as CSR does. `starts` is empty if every cell is stored."""

    values: Array
    column_of: Array
    starts: Array
    width: int
    usual: int = 0  # The mean length of a sparse row.


class RowBatch(NamedTuple):
    cells: RowMajor
    y: Array
    weights: Array  # Empty for all ones.
    order: Array


def laid_out(rows: Rows, context: Context) -> Rows:
    """Return rows that are quick to visit one by one, unless the copy would be large."""
    is_copied = isinstance(rows.X, np.ndarray) and rows.X.size <= COPIED_CELLS
    return dataclasses.replace(rows, X=by_rows(rows.X, context)) if is_copied else rows


def shuffled(order: Array, random: np.random.Generator) -> Array:
    """Shuffle runs of neighbours, and then the rows within each window, so that a cache line is read once."""
    order = order.astype(np.int64)
    if len(order) > WINDOW:
        runs = order[: len(order) // RUN * RUN].reshape(-1, RUN)
        runs[:] = runs.take(random.permutation(len(runs)), axis=0)
    _shuffle_windows(order, random.bit_generator.random_raw(len(order) // 2 + 1).view(np.uint32))
    return order


@kernel_entry
def _shuffle_windows(order: Array, bits: Array) -> None:
    """Fisher and Yates's shuffle. NumPy's would take longer than a pass over narrow rows."""
    for i in range(len(order)):
        seen = i % WINDOW
        other = np.uintp(i - seen + (np.int64(bits[i]) * (seen + 1) >> 32))
        order[i], order[other] = order[other], order[i]


def stretches(
    X: Any, y: Array, weights: Array | None, order: Array, context: Context, multiple: int = 1
) -> Iterator[RowBatch]:
    """Cut a pass over the rows into kernel calls, each of a `multiple` of rows. Only a stretch is ever copied."""
    is_dense, y, width = isinstance(X, np.ndarray), as_input(y), X.shape[1]
    in_place = not is_dense or X.flags.c_contiguous
    step = 1 + CELLS_BETWEEN_CHECKS * X.shape[0] // (X.size + 8 * X.shape[0])
    if not in_place:
        step = min(step, WINDOW, 1 + max(len(order) // 16, GATHERED_CELLS // width))
    step += -step % multiple
    weights = NO_WEIGHTS if weights is None else as_input(weights)
    for start in range(0, len(order), step):
        context.check()
        part = order[start : start + step]
        if not is_dense:
            arrays = as_input(X.data, X.dtype), as_input(X.indices, np.int32), as_input(X.indptr, np.int64)
            yield RowBatch(RowMajor(*arrays, width, X.nnz // X.shape[0]), y, weights, part)
        elif in_place:
            yield RowBatch(
                RowMajor(as_input(X, X.dtype).ravel(), NO_INDICES, NO_STARTS, width), y, weights, part
            )
        else:
            part, turns = np.unique(part, return_inverse=True)
            cells = RowMajor(as_input(gathered(X, part), X.dtype).ravel(), NO_INDICES, NO_STARTS, width)
            some = as_input(weights[part]) if len(weights) else weights
            yield RowBatch(cells, as_input(y[part]), some, turns)


@kernel_part(inline=True)
def _span(cells: RowMajor, row: int) -> tuple[int, int]:
    if len(cells.starts):
        return item(cells.starts, row), item(cells.starts, row + 1)
    return row * cells.width, (row + 1) * cells.width


@kernel_part(inline=True)
def _fetch_ahead(rows: RowBatch, position: int) -> None:
    row = item(rows.order, min(position + AHEAD, len(rows.order) - 1))
    start, stop = _span(rows.cells, row)
    if len(rows.cells.starts):
        prefetch(rows.cells.starts, item(rows.order, min(position + 2 * AHEAD, len(rows.order) - 1)))
        sparse_fetch(rows.cells.values, rows.cells.column_of, start, rows.cells.usual)
    else:
        for k in range(start, min(stop, start + 512) + 7, 8):
            prefetch(rows.cells.values, k)
    prefetch(rows.y, row)


@kernel_part(inline=True, reorder=True)
def _dot(cells: RowMajor, row: int, w: Array, first: int) -> float:
    """Return the row's product with the weights that begin at `w[first]`."""
    (start, stop), values, total = _span(cells, row), cells.values, 0.0
    if len(cells.starts):
        return sparse_dot(values, cells.column_of, start, stop, w, first)
    rest = cells.width & 7
    if cells.width >= 8:
        sums = widened(load(values, start, 8)) * load(w, first, 8)
        for j in range(8, cells.width - rest, 8):
            sums = sums + widened(load(values, start + j, 8)) * load(w, first + j, 8)
        total = sum_of_floats(sums)
    for j in range(cells.width - rest, cells.width):
        total += item(values, start + j) * item(w, first + j)
    return total


@kernel_part(inline=True)
def _add(cells: RowMajor, row: int, size: float, w: Array, first: int) -> None:
    (start, stop), values = _span(cells, row), cells.values
    if len(cells.starts):
        sparse_add(values, cells.column_of, start, stop, size, w, first)
        return
    rest = cells.width & 7
    for j in range(0, cells.width - rest, 8):
        store(w, first + j, load(w, first + j, 8) + widened(load(values, start + j, 8)) * size)
    for j in range(cells.width - rest, cells.width):
        w[np.uintp(first + j)] += size * item(values, start + j)


@kernel_part()
def _rescale(w: Array, first: int, count: int, scale: float) -> None:
    for j in range(first, first + count):
        w[np.uintp(j)] *= scale


class UpdateRule(NamedTuple):
    """How a perceptron updates."""

    rate: float
    intercept_rate: float  # As a share of `rate`.
    zero_is_mistake: bool
    decay: float  # What an L2 penalty leaves of the weights at each row.
    l1_step: float


@kernel_entry
def perceptron_steps(
    rows: RowBatch, position: int, most_updates: int, rule: UpdateRule, w: Array, shrunk: Array, trail: Array
) -> tuple[int, int, float]:
    """Correct mistakes from `position` on. Return the next position, the updates and the summed hinge loss.

    `y` is -1 or 1, and `w` ends with the intercept. For an L1 penalty, `shrunk` holds what each weight
    has paid and then what is due (Tsuruoka, Tsujii and Ananiadou, 2009). Unless it is empty,
    `trail` gets a line with the weights after each update.
    """
    cells, d, updates, loss, scale = rows.cells, rows.cells.width, 0, 0.0, 1.0
    while position < len(rows.order) and updates < most_updates:
        _fetch_ahead(rows, position)
        row = item(rows.order, position)
        position += 1
        sign = item(rows.y, row)
        margin = sign * (scale * _dot(cells, row, w, 0) + item(w, d))
        scale *= rule.decay
        if scale < SMALLEST_SCALE:
            _rescale(w, 0, d, scale)
            scale = 1.0
        is_wrong = not margin > 0.0 and (margin != 0.0 or rule.zero_is_mistake or sign > 0.0)
        if is_wrong:
            loss -= margin
            size = sign * rule.rate * (item(rows.weights, row) if len(rows.weights) else 1.0)
            _add(cells, row, size / scale, w, 0)
            w[d] += size * rule.intercept_rate
            updates += 1
        if rule.l1_step:
            shrunk[d] += rule.l1_step
            start, stop = _span(cells, row)
            for k in range(start, stop):
                j = np.uintp(item(cells.column_of, k) if len(cells.starts) else k - start)
                old = w[j] * scale
                new = (
                    max(0.0, old - shrunk[d] - shrunk[j])
                    if old > 0.0
                    else min(0.0, old + shrunk[d] - shrunk[j])
                )
                new = new if old else 0.0
                w[j] = new / scale
                shrunk[j] += new - old
        if is_wrong and len(trail):
            for column in range(d):
                trail[updates - 1, column] = item(w, column) * scale
            trail[updates - 1, d] = item(w, d)
    if scale != 1.0:
        _rescale(w, 0, d, scale)
    return position, updates, loss


@kernel_part()
def _to_gradients(scores: Array, first: int, n_outputs: int, target: float, is_logistic: bool) -> None:
    if n_outputs == 1:
        scores[first] = (1 / (1 + np.exp(-scores[first])) if is_logistic else scores[first]) - target
        return
    top, total = -np.inf, 0.0
    for k in range(first, first + n_outputs):
        top = max(top, scores[k])
    for k in range(first, first + n_outputs):
        scores[k] = np.exp(scores[k] - top)
        total += scores[k]
    for k in range(first, first + n_outputs):
        scores[k] = scores[k] / total - (k - first == target)


@kernel_part(reorder=True)
def _add_standardised(
    cells: RowMajor, row: int, size: float, w: Array, first: int, mean: Array, rates: Array
) -> float:
    """Step as if the dense columns were standardised. Return what that takes from the intercept."""
    start, taken = row * cells.width, 0.0
    for j in range(cells.width):
        step = size * item(rates, j) * (item(cells.values, start + j) - item(mean, j))
        w[np.uintp(first + j)] += step
        taken += step * item(mean, j)
    return taken


@kernel_entry
def descent_steps(
    rows: RowBatch,
    batch_size: int,
    rate: float,
    l2: float,
    is_logistic: bool,
    fit_intercept: bool,
    mean: Array,
    rates: Array,
    w: Array,
    gradients: Array,
) -> None:
    """Step against each batch's mean gradient. `w` holds each output's weights, then its intercept.

    `mean` and `rates` are empty for plain steps. `gradients` has room for a batch's scores.
    """
    cells, d, scale = rows.cells, rows.cells.width, 1.0
    n_outputs = len(w) // (d + 1)
    for start in range(0, len(rows.order), batch_size):
        count = min(batch_size, len(rows.order) - start)
        for i in range(count):
            _fetch_ahead(rows, start + i)
            row = item(rows.order, start + i)
            for k in range(n_outputs):
                gradients[i * n_outputs + k] = scale * _dot(cells, row, w, k * (d + 1)) + item(
                    w, k * (d + 1) + d
                )
            _to_gradients(gradients, i * n_outputs, n_outputs, item(rows.y, row), is_logistic)
        scale *= 1.0 if len(rates) else 1 - rate * l2
        is_tiny = abs(scale) < SMALLEST_SCALE
        for k in range(n_outputs):
            first, taken = k * (d + 1), 0.0
            if is_tiny:
                _rescale(w, first, d, scale)
            for j in range(len(rates) if l2 else 0):
                step = -rate * l2 * item(rates, j) * item(w, first + j)
                w[np.uintp(first + j)] += step
                taken += step * item(mean, j)
            for i in range(count):
                row = item(rows.order, start + i)
                size = -rate / count * item(gradients, i * n_outputs + k)
                size *= item(rows.weights, row) if len(rows.weights) else 1.0
                if len(rates):
                    taken += _add_standardised(cells, row, size, w, first, mean, rates)
                else:
                    _add(cells, row, size if is_tiny else size / scale, w, first)
                taken -= size
            w[first + d] -= taken if fit_intercept else 0.0
        scale = 1.0 if is_tiny else scale
    for k in range(n_outputs):
        _rescale(w, k * (d + 1), d, scale)
