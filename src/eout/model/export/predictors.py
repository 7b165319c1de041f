"""A predictor's scores."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.model.export.symbols import Matrix, Unsuited, joined, maximum, where

LEAST_EXPONENT = -300.0  # Some engines take an underflow for an error.


def exp(values: Matrix) -> Matrix:
    return np.exp(maximum(values, LEAST_EXPONENT))


def scores(predictor: Any, X: Matrix) -> Matrix:
    match predictor.kind:
        case "linear":
            return X @ predictor.coef.T + predictor.intercept
        case "trees":
            return X.backend.trees(predictor, X)
        case "additive":
            return X.backend.additive(predictor, X)
        case "network":
            return _network(predictor, X)
        case "kernel" if predictor.kernel.name == "rbf" and len(predictor.outputs) == 1:
            centres = np.asarray(predictor.centres, np.float64)
            squares = (X * X).sum() + X @ (-2 * centres.T) + (centres**2).sum(axis=1)
            return exp(-predictor.kernel.gamma * squares) @ predictor.coef + predictor.intercept
    raise Unsuited(f"A model of the kind {predictor.kind!r} holds training rows, and is not exported.")


def _network(predictor: Any, X: Matrix) -> Matrix:
    layout, (numbers, levels, *layers) = predictor.layout, predictor.weights
    X = where(np.isnan(X), layout.low, X.clip(layout.low, layout.high))
    ramps = X[layout.number_columns.repeat(layout.ramp_starts.shape[1])] - layout.ramp_starts.ravel()
    ramps = (ramps * layout.ramp_slopes.ravel()).clip(0, 1) - layout.ramp_means.ravel()
    total, known = predictor.offset, joined([X[: layout.n_plain], ramps])
    for member, scale in enumerate(predictor.scales):
        first, *others = (layer[member].T.astype(np.float64) for layer in layers)
        values = joined([known, X.backend.look_up(levels[member], X[layout.category_columns])])
        values = values @ _through_embeddings(first[:-1], numbers[member], layout.n_plain) + first[-1]
        for layer in others:
            values = maximum(values, 0) @ layer[:-1] + layer[-1]
        total = scale * values + total
    return total


def _through_embeddings(weights: Array, embeddings: Array, start: int) -> Array:
    """Return a first layer that reads the numbers' ramps, in place of their embeddings, which are linear."""
    n_numbers, size, _ = embeddings.shape
    end, width = start + n_numbers * size, weights.shape[1]
    on_ramps = embeddings.mT @ weights[start:end].reshape(n_numbers, size, width)
    return np.vstack([weights[:start], on_ramps.reshape(-1, width), weights[end:]])
