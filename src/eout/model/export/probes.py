"""Made-up rows on which an export must agree with its model: ordinary ones, edges, missing values and unseen labels."""

from collections.abc import Iterator

import numpy as np

from eout.core.arrays import Array
from eout.learners.trees.flat import CATEGORY
from eout.model.encoder import Scaled, width_of
from eout.model.export.reading import input_columns, spellings
from eout.model.inputs import Source
from eout.model.model import Model

N_ROWS = 400
UNUSUAL_SHARE = 0.15
UNSEEN_LABEL = "a label that no table has"


def probe_rows(model: Model) -> dict[str, Array]:
    """Return numbers as float64, dates as datetime64, and labels as text."""
    rng, rows = np.random.default_rng(0), {}
    edges: dict[int, list[float]] = {}
    for position, edge in _edges(model):
        edges.setdefault(position, []).append(edge)

    def drawn(usual: Array, unusual: Array) -> Array:
        return np.where(
            rng.random(N_ROWS) < UNUSUAL_SHARE, rng.choice(unusual, N_ROWS), rng.choice(usual, N_ROWS)
        )

    for column in input_columns(model):
        if column.kind == "category":
            others = np.array(
                [*spellings(column, model.missing), *["", UNSEEN_LABEL] * len(column.levels)], object
            )
            rows[column.name] = drawn(np.array(column.levels, object), others)
            continue
        position = model.schema.numbers.index(Source(column.name))
        deciles, cuts = model.profile.edges[position], np.array(edges.get(position, []))
        near = [cuts, *(cuts + side * np.spacing(np.float32(cuts)) for side in (-1, -0.5, 0.5, 1))]
        between = np.interp(rng.random(N_ROWS), np.linspace(0, 1, len(deciles)), deciles)
        usual = np.concatenate(
            [deciles.repeat(20), between, rng.choice(np.concatenate([deciles, *near]), N_ROWS)]
        )
        far = deciles[[0, -1]] + 5 * np.ptp(deciles) * np.array([-1, 1])
        values = drawn(usual, np.array([np.nan, np.nan, *far, *column.bounds, *column.numbers.missing]))
        if position == model.ensemble.exposure:
            values = np.abs(np.where(np.isin(values, column.numbers.missing), 0, np.nan_to_num(values)))
        rows[column.name] = (
            values.clip(-2e9, 9e9).round().astype("M8[s]") if column.kind == "date" else values
        )
    return rows


def _edges(model: Model) -> Iterator[tuple[int, float]]:
    """Yield the positions of numbers, each with a value at which some tree or table turns."""
    for _, encoder, predictor in (part for member in model.ensemble.members for part in member.parts):
        arrays = predictor.to_arrays()
        if predictor.kind == "trees":
            is_cut = (arrays["left"] > 0) & (arrays["rule"] != CATEGORY)
            features, cuts = arrays["feature"][is_cut], arrays["threshold"][is_cut]
        elif predictor.kind == "additive":
            features, cuts = arrays["axes"][:, 0].repeat(arrays["axes"][:, 2]), arrays["points"]
        else:
            continue
        start = 0
        for term in encoder.terms:
            if isinstance(term, Scaled):
                for at, position in enumerate(term.columns.tolist()):
                    own = np.unique(cuts[(features == start + at) & (np.abs(cuts) < 1e30)])
                    yield from ((position, cut) for cut in own / term.scale[at] + term.center[at])
            start += width_of(term)
