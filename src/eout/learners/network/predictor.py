"""A fitted network: the mean of its members' scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import require, stored_array
from eout.core.threads import run_blocks, serial_blas
from eout.learners.network.layers import count_inputs, forward
from eout.learners.network.layout import NetworkLayout

BLOCK_ROWS = 256  # Keeps a member's activations in cache.


@dataclass(frozen=True)
class NetworkPredictor:
    """Scores are `offset` plus the sum over the members of `scales` times their outputs."""

    kind: ClassVar[str] = "network"
    layout: NetworkLayout
    weights: tuple[Array, ...]  # In float32, as `layers.Weights` describes.
    scales: Array  # members
    offset: Array  # outputs

    @property
    def n_outputs(self) -> int:
        return len(self.offset)

    def size(self) -> dict[str, int]:
        return {"network": len(self.scales), "weight": sum(array.size for array in self.weights)}

    def scores(self, X: Array, context: Context) -> Array:
        """Return the scores, worked out in float32 if `X` is, and else in float64."""
        dtype = np.result_type(X.dtype, np.float32)
        members = [
            [array[m : m + 1].astype(dtype) for array in self.weights] for m in range(len(self.scales))
        ]
        scores = np.tile(self.offset, (len(X), 1))

        def fill(start: int, stop: int) -> None:
            batch = self.layout.batch(X[start:stop])
            for scale, weights in zip(self.scales, members, strict=True):
                scores[start:stop] += scale * forward(weights, batch)[-1][0].T

        with serial_blas():
            run_blocks(fill, len(X), block_rows=BLOCK_ROWS, context=context)
        return scores

    @classmethod
    def average(cls, predictors: Sequence[Self]) -> Self:
        """Return one predictor whose scores are the mean of these, which share a layout and a shape."""
        return cls(
            predictors[0].layout,
            tuple(map(np.concatenate, zip(*(each.weights for each in predictors), strict=True))),
            np.concatenate([each.scales for each in predictors]) / len(predictors),
            np.mean([each.offset for each in predictors], axis=0),
        )

    def to_arrays(self) -> dict[str, Array]:
        numbers, levels, *dense = self.weights
        arrays = {"number_embeddings": numbers, "level_embeddings": levels}
        arrays |= {f"layer_{depth}": layer for depth, layer in enumerate(dense)}
        return vars(self.layout) | arrays | {"scales": self.scales, "offset": self.offset}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        layout = NetworkLayout.from_arrays(arrays, n_features)
        scales = stored_array(arrays, "scales", np.float64, (None,))
        require(n_members := len(scales), "a network has no members")
        n_numbers, n_ramps = layout.ramp_starts.shape
        numbers = stored_array(arrays, "number_embeddings", np.float32, (n_members, n_numbers, None, n_ramps))
        levels = stored_array(arrays, "level_embeddings", np.float32, (n_members, layout.n_slots, None))
        width = count_inputs(layout, numbers.shape[2], levels.shape[2])
        dense: list[Array] = []
        while not dense or f"layer_{len(dense)}" in arrays:
            dense.append(
                stored_array(arrays, f"layer_{len(dense)}", np.float32, (n_members, None, width + 1))
            )
            width = dense[-1].shape[1]
        return cls(
            layout, (numbers, levels, *dense), scales, stored_array(arrays, "offset", np.float64, (width,))
        )
