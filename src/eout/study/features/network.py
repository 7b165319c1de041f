"""Features for networks: robustly scaled numbers, flags, and a slot in a table for each of many levels."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.network.layout import NetworkLayout
from eout.model.encoder import Encoder, Indicators, Lookup
from eout.study.data.problem import Problem
from eout.study.features.distances import distance_encoder
from eout.study.features.summary import count_levels, design, flag_terms, shared

MOST_FLAGS = 300
LEAST_EMBEDDED_LEVELS = 12  # With fewer, an indicator for each is hardly wider than an embedding.
LEAST_SLOT_ROWS = 10  # Rarer levels share a slot with the unseen ones, which that slot then knows about.
N_RAMPS = 32
EMBEDDING_WIDTH = 96  # Of all the numbers together.


class NetworkDesign(NamedTuple):
    encoder: Encoder
    X: Array
    layout: NetworkLayout


def network_encoder(problem: Problem, context: Context) -> Encoder:
    numbers = shared(distance_encoder, problem, context).terms[0]
    missing, indicators, words = flag_terms(problem, context, MOST_FLAGS)
    columns, runs, n_slots = [], [], 0
    for column, counts in enumerate(shared(count_levels, problem, context)):
        is_common = counts >= LEAST_SLOT_ROWS
        if is_common.sum() >= LEAST_EMBEDDED_LEVELS:
            columns.append(column)
            runs.append(n_slots + is_common.cumsum() * is_common)
            n_slots += is_common.sum() + 1
    kept = ~np.isin(indicators.columns, columns)
    indicators = Indicators(indicators.columns[kept], indicators.levels[kept])
    return Encoder((numbers, missing, indicators, words, Lookup.of(columns, runs)))


def network_design(problem: Problem, context: Context, embeds_numbers: bool) -> NetworkDesign:
    encoder, X = design(problem, context, network_encoder)
    return NetworkDesign(
        encoder,
        X,
        NetworkLayout.of(
            X, N_RAMPS, EMBEDDING_WIDTH if embeds_numbers else 0, len(encoder.terms[-1].columns)
        ),
    )
