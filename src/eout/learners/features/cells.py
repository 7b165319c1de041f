"""Transformations that take one pass over the cells."""

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.threads import run_blocks

TASK_CELLS = 2**17


def normalise(X: Array, mean: Array, scale: Array, context: Context) -> tuple[Array, bool]:
    """Return `(X - mean) / scale` in the type and memory order of X, and whether any of it is infinite."""
    by_column = X.flags.f_contiguous and not X.flags.c_contiguous
    out = np.empty(X.shape, X.dtype, "F" if by_column else "C")
    lines, new_lines = (X.T, out.T) if by_column else (X, out)
    mean, scale = as_input(mean), as_input(scale)

    def run(start: int, stop: int) -> bool:
        columns = slice(start, stop) if by_column else slice(None)
        part = as_input(lines[start:stop], X.dtype)
        return _normalise(part, mean[columns], scale[columns], by_column, new_lines[start:stop])

    return out, any(run_blocks(run, len(lines), block_rows=1 + TASK_CELLS // lines.shape[1], context=context))


@kernel
def _normalise(lines: Array, mean: Array, scale: Array, by_column: bool, out: Array) -> bool:
    for i in range(len(lines)):
        if by_column:
            center, spread = mean[i], scale[i]
            for j in range(lines.shape[1]):
                out[i, j] = (lines[i, j] - center) / spread
        else:
            for j in range(lines.shape[1]):
                out[i, j] = (lines[i, j] - mean[j]) / scale[j]
    cells, n_infinite = out.reshape(-1), 0
    for i in range(len(cells)):
        n_infinite += abs(cells[i]) == np.inf
    return n_infinite > 0


def measure_images(X: Array, height: int, context: Context) -> Array:
    """Return each image's mean, and its mean of |image - mirrored| + |image - upside down|."""
    means = np.empty((len(X), 2))

    def run(start: int, stop: int) -> None:
        images = as_input(X[start:stop], X.dtype).reshape(stop - start, height, -1)
        _measure_images(images, np.empty(X.shape[1], X.dtype), means[start:stop])

    run_blocks(run, len(X), block_rows=1 + TASK_CELLS // X.shape[1], context=context)
    return means


@kernel(reorder=True)
def _measure_images(images: Array, flipped: Array, means: Array) -> None:
    height, width = images.shape[1:]
    last = np.uintp(height * width - 1)
    for i in range(len(images)):
        pixels = images[i].reshape(-1)
        for row in range(height):
            for column in range(width):
                flipped[np.uintp(row * width + column)] = images[i, np.uintp(height - 1 - row), column]
        total = gaps = 0.0
        for j in range(len(pixels)):  # Read backwards, the image upside down is its mirror image.
            pixel = np.float64(pixels[j])
            total += pixel
            gaps += abs(pixel - flipped[j]) + abs(pixel - flipped[last - np.uintp(j)])
        means[i, 0], means[i, 1] = total / len(pixels), gaps / len(pixels)
