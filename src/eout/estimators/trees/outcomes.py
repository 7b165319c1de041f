"""From a booster's scores to classes and chances. Dask workers import this, so it needs no scikit-learn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.distributed.chunks import map_rows
from eout.learners.links import softmax


def by_rows(function: Callable[[Array, Array], Array], scores: Any, classes: Array) -> Any:
    """Return `function(scores, classes)`, lazily if the scores are a Dask array."""
    if type(scores) is np.ndarray:
        return function(scores, classes)
    return map_rows(lambda chunk, _: function(chunk, classes), scores)


def chances_of(scores: Array, classes: Array) -> Array:
    return softmax(scores) if len(classes) > 1 else np.ones_like(scores)


def labels_of(scores: Array, classes: Array) -> Array:
    if scores.shape[1] > 1:
        return classes[scores.argmax(axis=1)]
    return classes.take(scores[:, 0] > 0, mode="clip")
