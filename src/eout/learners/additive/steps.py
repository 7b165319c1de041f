"""One step of boosting: cut a term's table into a coarse grid, and move each block towards its rows."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vectors import item, load, store, vector_of
from eout.learners.additive.axes import MOST_BINS

UNORDERED = 2  # In place of a direction, for levels.


class CellGrid(NamedTuple):
    """The rows' cells along each axis."""

    codes: Array  # axes x rows
    sizes: Array
    directions: Array  # 1 or -1 if scores may only rise or fall along the axis, else 0 or UNORDERED.


class StepWorkspace(NamedTuple):
    cells: Array  # Of each row.
    sums: Array  # The gradient and the curvature of each cell and all before it on both axes.
    blocks: Array  # The move, gradient and curvature of each block.
    moves: Array  # The move of each cell.
    edges: Array  # Where the blocks begin along each of the two axes.


def new_workspace(n_rows: int, n_cells: int) -> StepWorkspace:
    padded = 2 * n_cells + 2  # With a further row and column.
    cells, edges = np.empty(n_rows, np.int32), np.empty((2, MOST_BINS + 2), np.int64)
    return StepWorkspace(cells, np.empty(2 * padded), np.empty(3 * n_cells), np.empty(padded), edges)


@kernel_part()
def _draw_edges(size: int, direction: int, draw: int, edges: Array) -> int:
    """Write the edges of the blocks, and return how many blocks there are. Cell 0 is always one."""
    if direction == UNORDERED or size <= 3:
        for cell in range(size + 1):
            edges[cell] = cell
        return size
    first = 2 + ((draw & 0xFFFF) * (size - 2) >> 16)
    second = 2 + ((draw >> 16 & 0xFFFF) * (size - 2) >> 16)
    edges[0], edges[1], edges[2], edges[3], edges[4] = 0, 1, min(first, second), max(first, second), size
    if first != second and draw >> 32 & 1:
        return 4
    edges[2], edges[3] = first, size
    return 3


@kernel_part()
def _keep_order(blocks: Array, n_a: int, n_b: int, way_a: int, way_b: int) -> None:
    """Make the moves follow the axes' directions. Every step then keeps them, and so does their sum."""
    # Neighbours that are out of order first meet at their mean. What is still out of order then gives way.
    for sweep in range(2):
        for block in range(n_a * n_b):
            for side in range(2):
                way, place = (way_b, block % n_b) if side else (way_a, block // n_b)
                here, before = 3 * block, 3 * (block - (1 if side else n_b))
                if abs(way) == 1 and place > 1 and way * item(blocks, here) < way * item(blocks, before):
                    if sweep == 0:
                        pull = item(blocks, here + 1) + item(blocks, before + 1)
                        blocks[before] = pull / (item(blocks, here + 2) + item(blocks, before + 2))
                    blocks[here] = item(blocks, before)


@kernel_part()
def _fit_blocks(
    work: StepWorkspace, stride: int, n_a: int, n_b: int, way_a: int, way_b: int, l2: float
) -> float:
    """Write each block's Newton step. Return their gain, discounted for the degrees of freedom spent."""
    sums, blocks, gain, freedom = work.sums, work.blocks, 0.0, 0.0
    for i in range(n_a):
        top, bottom = work.edges[0, i] * stride, work.edges[0, i + 1] * stride
        for j in range(n_b):
            left, right = work.edges[1, j], work.edges[1, j + 1]
            p, q, r, s = 2 * (bottom + right), 2 * (bottom + left), 2 * (top + right), 2 * (top + left)
            gradient = (item(sums, p) - item(sums, q)) - (item(sums, r) - item(sums, s))
            curvature = (item(sums, p + 1) - item(sums, q + 1)) - (item(sums, r + 1) - item(sums, s + 1))
            inverse = 1.0 / (curvature + l2)
            store(blocks, 3 * (i * n_b + j), vector_of((gradient * inverse, gradient, curvature + l2)))
            freedom += curvature * inverse
    if abs(way_a) == 1 or abs(way_b) == 1:
        _keep_order(blocks, n_a, n_b, way_a, way_b)
    for block in range(0, 3 * n_a * n_b, 3):
        move = item(blocks, block)
        gain += move * (2 * item(blocks, block + 1) - move * item(blocks, block + 2))
    return gain / np.sqrt(max(freedom - 1.0, 1.0))


@kernel_entry
def take_steps(
    grid: CellGrid,
    terms: Array,
    residuals: Array,
    curvatures: Array,
    tables: Array,
    gains: Array,
    rate: float,
    l2: float,
    level_l2: float,
    n_tries: int,
    seed: int,
    work: StepWorkspace,
) -> None:
    """Take a step for each row of `terms`: two axes, and where its table starts. At rate 0, only measure.

    The best of `n_tries` random grids is used. Its gain for each degree of freedom goes into `gains`.
    """
    cells, sums, moves, n_rows = work.cells, work.sums, work.moves, len(residuals)
    for step in range(len(terms)):
        a, b, start = terms[step, 0], terms[step, 1], terms[step, 2]
        size_a, size_b, way_a, way_b = grid.sizes[a], grid.sizes[b], grid.directions[a], grid.directions[b]
        stride = size_b + 1  # A first row and column of zeros begin the running sums.
        for cell in range(2 * (size_a + 1) * stride):
            sums[cell] = 0.0
        for row in range(n_rows):
            code_a, code_b = item(grid.codes, a * n_rows + row), item(grid.codes, b * n_rows + row)
            cells[row] = (code_a + 1) * stride + code_b + 1
        for row in range(n_rows):
            place, curvature = 2 * item(cells, row), curvatures[row]
            store(sums, place, load(sums, place, 2) + vector_of((curvature * residuals[row], curvature)))
        for i in range(1, size_a + 1):
            running = vector_of((0.0, 0.0))
            for place in range(2 * (i * stride + 1), 2 * (i + 1) * stride, 2):
                running = running + load(sums, place, 2)
                store(sums, place, running + load(sums, place - 2 * stride, 2))

        penalty = level_l2 if way_a == UNORDERED or way_b == UNORDERED else l2
        best, best_a, best_b, n_a, n_b, gain = -np.inf, seed, seed, 0, 0, 0.0
        for attempt in range(n_tries + 1):
            # Redraw one axis at a time. The last pass returns to the best grid.
            seed = (seed * 6364136223846793005 + 1442695040888963407) & 0x7FFFFFFFFFFFFFFF
            turn = attempt & 1 if size_b > 3 and way_b != UNORDERED else 0
            draw_a = seed >> 24 if attempt < n_tries and turn == 0 else best_a
            draw_b = seed >> 24 if attempt < n_tries and turn == 1 else best_b
            n_a = _draw_edges(size_a, way_a, draw_a, work.edges[0])
            n_b = _draw_edges(size_b, way_b, draw_b, work.edges[1])
            gain = _fit_blocks(work, stride, n_a, n_b, way_a, way_b, penalty)
            if gain > best:
                best, best_a, best_b = gain, draw_a, draw_b
        gains[step] = max(gain, 0.0)
        if rate == 0 or not gain > 0:
            continue

        for i in range(n_a):
            for cell_a in range(work.edges[0, i], work.edges[0, i + 1]):
                for j in range(n_b):
                    move = rate * item(work.blocks, 3 * (i * n_b + j))
                    for cell_b in range(work.edges[1, j], work.edges[1, j + 1]):
                        moves[np.uint64((cell_a + 1) * stride + cell_b + 1)] = move
                        tables[np.uint64(start + cell_a * size_b + cell_b)] += move
        for row in range(n_rows):
            residuals[row] -= item(moves, item(cells, row))
