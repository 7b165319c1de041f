"""The start of a boosting fit on Dask arrays or data frames."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting.booster import cluster_booster
from eout.distributed.boosting.loading import RowAssignment
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import as_dask_array, compute, for_each_chunk, from_memory, unique_name
from eout.estimators.dask_inputs import check_chunked_features, check_chunked_rows, encode_chunked_classes
from eout.estimators.trees.boosting_rows import FitInputs, Scorer
from eout.estimators.trees.categories import count_levels
from eout.estimators.trees.stopping import plan_stopping
from eout.learners.trees.boosting.booster import BoostedRounds


@contextmanager
def start_on_chunks(
    model: Any, given: list[FitInputs], resuming: bool, context: Context
) -> Iterator[tuple[BoostedRounds, Scorer]]:
    refuse_start(given[0].start)
    if not resuming:
        model._learn_categories(stand_in(given[0].X), lambda _, picks: _count_levels(given[0].X, picks))
    checked = [
        _checked(model, rows, not (resuming or position), context) for position, rows in enumerate(given)
    ]
    settings, n_classes = model._settings(), len(getattr(model, "classes_", ()))
    n_held = plan_stopping(model, len(checked[0]), len(checked) > 1)
    if model.do_early_stopping_ and model.scoring != "loss":
        raise InputError("On Dask arrays, early stopping can only watch the loss: leave scoring='loss'.")
    assignment = (
        RowAssignment.holding_out(checked[0], n_classes, n_held, model._random_seed, context)
        if n_held
        else RowAssignment()
    )
    with cluster_booster(
        list(zip(checked, (assignment, RowAssignment(all_held=True)), strict=False)),
        model._levels(),
        settings,
        context,
        max_bins=model.max_bins,
        n_classes=n_classes,
        earlier=model._predictor if resuming else None,
        seed=model._random_seed,
        track_training_loss=model.do_early_stopping_,
    ) as booster:
        yield booster, model._loss_scorer(booster, bool(n_held) or len(checked) > 1)


def refuse_start(start: Any) -> None:
    if start is not None:
        raise InputError("init_score is not supported with Dask arrays.")


def stand_in(X: Any) -> Any:
    """Return made-up rows with the width, column names and types of a Dask array or data frame."""
    if hasattr(X, "to_dask_array"):
        return X._meta_nonempty
    return np.zeros((1, *(size if size == size else 1 for size in X.shape[1:])))


def chunked_features(model: Any, X: Any, fitting: bool = False) -> Any:
    """Return the lazy array of numbers that the trees see."""
    if model._coder is None:
        return check_chunked_features(model, X, fitting=fitting)
    model._table(stand_in(X))
    if hasattr(X, "to_dask_array"):
        return X.map_partitions(model._coder.transform, meta=np.empty((0, len(X.columns))))
    meta = np.empty((0, 0), np.float32 if X.dtype == np.float32 else np.float64)
    return as_dask_array(X).map_blocks(model._coder.transform, meta=meta, name=unique_name("codes"))


def _count_levels(X: Any, positions: Array) -> list[Counter[Any]]:
    is_frame = hasattr(X, "to_dask_array")
    totals: list[Counter[Any]] = [Counter() for _ in positions]
    for counts in for_each_chunk(count_levels, X, positions):
        for total, more in zip(totals, counts, strict=True):
            total.update(more)
    if is_frame or X.dtype.kind not in "biuf":
        return totals
    return [Counter(dict(sorted(total.items()))) for total in totals]


def _checked(model: Any, given: FitInputs, fitting: bool, context: Context) -> ChunkedRows:
    X = (
        chunked_features(model, given.X, fitting)
        if is_dask(given.X)
        else from_memory(model._features(given.X))
    )
    classifies = is_classifier(model)
    rows = check_chunked_rows(copy.copy(model), X, given.y, given.weights, numeric_y=not classifies)
    if not classifies:
        model._know_range(*compute(rows.y.min(), rows.y.max()), fitting)
        return rows
    classes, rows = encode_chunked_classes(rows, model.class_weight, context, by_rows=True)
    codes = model._know_classes(classes, fitting)
    return dataclasses.replace(
        rows, y=rows.y.map_blocks(codes.take, meta=codes[:0], name=unique_name("codes"))
    )
