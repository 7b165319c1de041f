"""The forward and backward passes. Members lie along the first axis of each array, and rows along the last."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from eout.core.arrays import Array
from eout.learners.network.layout import Minibatch, NetworkLayout

# The weights of all the members, in this order:
#   the embeddings of numbers, members x numbers x size x ramps;
#   the embeddings of levels, members x slots x size;
#   each dense layer, members x outputs x (inputs + 1), with the biases last.
Weights = Sequence[Array]


def count_inputs(layout: NetworkLayout, number_size: int, level_size: int) -> int:
    """Return the width of what the first dense layer reads."""
    return (
        layout.n_plain + len(layout.number_columns) * number_size + len(layout.category_columns) * level_size
    )


def initial_weights(
    layout: NetworkLayout,
    n_members: int,
    number_size: int,
    level_size: int,
    widths: Sequence[int],
    rng: np.random.Generator,
) -> list[Array]:
    """Return weights whose scores are all 0. The embeddings are 0 too, so a column starts as a straight line."""
    n_numbers, n_ramps = layout.ramp_starts.shape
    dense = [
        rng.standard_normal((n_members, n_outputs, n_inputs + 1), np.float32) / max(n_inputs, 1) ** 0.5
        for n_inputs, n_outputs in pairwise([count_inputs(layout, number_size, level_size), *widths])
    ]
    dense[-1][...] = 0
    numbers = np.zeros((n_members, n_numbers, number_size, n_ramps), np.float32)
    return [numbers, np.zeros((n_members, layout.n_slots, level_size), np.float32), *dense]


def forward(weights: Weights, batch: Minibatch) -> list[Array]:
    """Return each dense layer's input, whose last feature is 1, and then the members' scores."""
    numbers, levels, *hidden, last = weights
    plain, ramps, slots = batch
    n_members, n_rows = len(last), plain.shape[1]

    def layer_input(layer: Array) -> Array:
        values = np.empty((n_members, layer.shape[2], n_rows), plain.dtype)
        values[:, -1] = 1
        return values

    inputs = [layer_input(layer) for layer in (*hidden, last)]
    first_level = len(plain) + numbers.shape[1] * numbers.shape[2]
    inputs[0][:, : len(plain)] = plain
    inputs[0][:, len(plain) : first_level] = (numbers @ ramps).reshape(n_members, -1, n_rows)
    inputs[0][:, first_level:-1] = levels[:, slots].mT.reshape(n_members, -1, n_rows)
    zeros = np.zeros(n_rows, plain.dtype)
    for depth, layer in enumerate(hidden):
        np.maximum(layer @ inputs[depth], zeros, out=inputs[depth + 1][:, :-1])
    return [*inputs, last @ inputs[-1]]


def backward(weights: Weights, batch: Minibatch, inputs: Sequence[Array], gradient: Array) -> list[Array]:
    """Return the gradient of each of the weights, given that of the scores and the dense layers' inputs."""
    numbers, levels, *dense = weights
    found = []
    for layer, below in zip(dense[:0:-1], inputs[:0:-1], strict=True):
        found.append(gradient @ below.mT)
        back = layer[..., :-1].mT
        gradient = back @ gradient if layer.shape[1] > 1 else back * gradient
        gradient *= below[:, :-1] > 0
    found.append(gradient @ inputs[0].mT)

    embedded = dense[0][..., len(batch.plain) : -1].mT @ gradient
    n_members, _, n_rows = embedded.shape
    n_from_numbers = numbers.shape[1] * numbers.shape[2]
    of_numbers = embedded[:, :n_from_numbers].reshape(*numbers.shape[:3], n_rows) @ batch.ramps.mT
    of_levels = np.zeros_like(levels)
    if levels.size:
        size = levels.shape[2]
        cells = (batch.slots[:, None] * size + np.arange(size)[:, None]).ravel()
        for member in range(n_members):
            sums = np.bincount(cells, embedded[member, n_from_numbers:].ravel(), levels[0].size)
            of_levels[member] = sums.reshape(-1, size)
    return [of_numbers, of_levels, *reversed(found)]
