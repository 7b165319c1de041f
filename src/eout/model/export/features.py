"""An encoder's features, by the arithmetic of `model.encoder`."""

from typing import Any

import numpy as np

from eout.model.encoder import Encoder
from eout.model.export.symbols import Matrix, Unsuited, joined, maximum, where


def features(encoder: Encoder, numbers: Matrix, codes: Matrix, is_rounded: bool) -> Matrix:
    """Rounding to float32 matters only to a predictor that compares features with thresholds."""
    X = joined([numbers[:0], *(_term(term, numbers, codes) for term in encoder.terms if len(term.columns))])
    if encoder.products is not None:
        padded = joined([X, X.backend.constant(np.ones(1))])
        product = padded[encoder.products[:, 0]]
        for factors in encoder.products.T[1:]:
            product = product * padded[factors]
        X = joined([X, product])
    return X.backend.apply("float32", X) if is_rounded else X


def _term(term: Any, numbers: Matrix, codes: Matrix) -> Matrix:
    match term.kind:
        case "scaled":
            values = numbers[term.columns]
            scaled = (values.clip(term.low, term.high) - term.center) * term.scale
            return scaled if np.isnan(term.fill).all() else where(np.isnan(values), term.fill, scaled)
        case "squashed":
            values = numbers[term.columns]
            scaled = ((values - term.center) * term.scale).clip(-1e30, 1e30)
            return where(np.isnan(values), 0, np.arcsinh(scaled) * term.gain)
        case "gaps":
            return where(np.isnan(numbers[term.columns]), 1, 0)
        case "contrasts":
            a, b = numbers[term.columns] / 2, numbers[term.others] / 2
            return (a - b) / maximum(abs(a) + abs(b), 1e-300)
        case "indicators":
            return where(codes[term.columns] == term.levels, 1, 0)
        case "lookup":
            return codes.backend.look_up(term.values, codes[term.columns] + (term.starts + 2))
        case "arithmetic":
            a, b = numbers[term.columns], numbers[term.others] * term.factors
            results = joined([a + b, a - b, a * b, a / where(b == 0, np.nan, b)])
            return results[term.operations * a.width + np.arange(a.width)].clip(-1e30, 1e30)
        case "crosses":
            inputs, runs = (
                joined([numbers, codes]),
                (np.split(each, term.sizes.cumsum()[:-1]) for each in (term.keys, term.values)),
            )
            return joined(
                [
                    inputs.backend.match(inputs[columns[columns >= 0]], keys[:, columns >= 0], values)
                    for columns, keys, values in zip(term.columns, *runs, strict=True)
                ]
            )
    raise Unsuited(f"Features of the kind {term.kind!r} cannot be exported.")
