"""Features for the models that compare rows by distance: neighbours, local fits and kernels."""

import numpy as np

from eout.core.context import Context
from eout.model.encoder import ArcsinhScaled, Encoder
from eout.study.data.problem import Problem
from eout.study.features.summary import flag_terms, shared, summarise_numbers

MOST_FLAGS = 200
KNEE = 2.0  # Typical deviations from the median, past which a number counts by its logarithm.


def distance_encoder(problem: Problem, context: Context) -> Encoder:
    numbers = shared(summarise_numbers, problem, context)
    center = numbers.quantile(0.5)
    scale, gain = np.empty(len(center)), np.empty(len(center))
    for position, values in enumerate(numbers.ordered):
        offsets = values - center[position]
        typical = np.median(np.abs(offsets)) * 1.5 or np.abs(offsets).mean() or numbers.deviation[position]
        scale[position] = 1 / (KNEE * max(typical, 1e-300))
        gain[position] = 1 / (np.arcsinh(np.clip(offsets * scale[position], -1e30, 1e30)).std() or 1.0)
    terms = ArcsinhScaled(numbers.columns, center, scale, gain), *flag_terms(problem, context, MOST_FLAGS)
    return Encoder(terms)
