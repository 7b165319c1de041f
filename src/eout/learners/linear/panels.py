"""Z'Z for many rows of few columns, where BLAS spends a third of its time waiting for memory.

A panel of rows is shifted, weighted and widened to float64 in the cache. While it is multiplied in
vector registers, the next panel is fetched.
"""

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel
from eout.core.rows import Block
from eout.core.simd.aligned import aligned
from eout.core.simd.cpu import HAS_AVX512
from eout.core.simd.vectors import item, load, prefetch, store
from eout.learners.linear.gram import PANEL_COLUMNS

MOST_COLUMNS = PANEL_COLUMNS if HAS_AVX512 else 96  # With more, BLAS is as fast.
PANEL_ROWS = 128
TILE = 16 if HAS_AVX512 else 4  # A tile of the result is 8 x TILE, and fills half of the registers.


def block_products(block: Block, shift: Array) -> tuple[Array]:
    """Return Z'WZ, where Z is X and y less the shift, and a column of ones."""
    X, size = block.X.view(), len(shift) + 1
    width = -(-size // TILE) * TILE
    stride = width + 8  # A power of two would put a whole column in a few cache sets.
    cells = aligned(((PANEL_ROWS + stride) * stride,), np.float64, zeroed=True)
    panel, out = cells[: PANEL_ROWS * stride], cells[PANEL_ROWS * stride :]
    down, across = (step // X.itemsize for step in X.strides)
    per_line, by_columns = 64 // X.itemsize, down < across
    runs = np.arange(X.shape[1]) * across if by_columns else np.arange(PANEL_ROWS) * down
    lines = np.add.outer(runs, np.arange(0, PANEL_ROWS if by_columns else X.shape[1], per_line)).ravel()
    X.flags.writeable = False
    y = as_input(block.y).reshape(len(X), len(shift) - X.shape[1])
    root = np.empty(0) if block.weights is None else np.sqrt(block.weights, dtype=np.float64)
    _add_panels(X, y, root, as_input(shift), lines, down, by_columns, stride, panel, out)
    lower = out[: size * stride].reshape(size, stride)[:, :size]
    return (np.where(np.tri(size, dtype=bool), lower, lower.T),)


@kernel(reorder=True)
def _add_panels(
    X: Array,
    y: Array,
    root: Array,
    shift: Array,
    lines: Array,
    down: int,
    by_columns: bool,
    stride: int,
    panel: Array,
    out: Array,
) -> None:
    """`lines` holds the offset of each cache line in a panel of X, and `down` that of the next row."""
    n, d = X.shape
    size = len(shift) + 1
    for first in range(0, n, PANEL_ROWS):
        count = min(PANEL_ROWS, n - first)
        if by_columns:
            for j in range(d):
                for i in range(count):
                    panel[np.uintp(i * stride + j)] = X[np.uintp(first + i), j] - shift[j]
        for i in range(count):
            row, at = np.uintp(first + i), i * stride
            if not by_columns:
                for j in range(d):
                    panel[np.uintp(at + j)] = X[row, j] - shift[j]
            for j in range(d, size - 1):
                panel[at + j] = y[row, j - d] - shift[j]
            panel[at + size - 1] = 1.0
            if len(root):
                for j in range(size):
                    panel[np.uintp(at + j)] *= root[row]
        ahead, line = (first + PANEL_ROWS) * down, 0
        for left in range(0, size, TILE):
            for top in range(left, size, 8):
                at = top * stride + left
                s0, s1 = load(out, at, TILE), load(out, at + stride, TILE)
                s2, s3 = load(out, at + 2 * stride, TILE), load(out, at + 3 * stride, TILE)
                s4, s5 = load(out, at + 4 * stride, TILE), load(out, at + 5 * stride, TILE)
                s6, s7 = load(out, at + 6 * stride, TILE), load(out, at + 7 * stride, TILE)
                for i in range(count):
                    if i & 3 == 0 and line < len(lines):
                        prefetch(X, ahead + item(lines, line))
                        line += 1
                    values, k = load(panel, i * stride + left, TILE), i * stride + top
                    s0, s1 = s0 + values * item(panel, k), s1 + values * item(panel, k + 1)
                    s2, s3 = s2 + values * item(panel, k + 2), s3 + values * item(panel, k + 3)
                    s4, s5 = s4 + values * item(panel, k + 4), s5 + values * item(panel, k + 5)
                    s6, s7 = s6 + values * item(panel, k + 6), s7 + values * item(panel, k + 7)
                store(out, at, s0), store(out, at + stride, s1)
                store(out, at + 2 * stride, s2), store(out, at + 3 * stride, s3)
                store(out, at + 4 * stride, s4), store(out, at + 5 * stride, s5)
                store(out, at + 6 * stride, s6), store(out, at + 7 * stride, s7)
