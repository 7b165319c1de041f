"""The start of a boosting fit on rows in memory."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import check_array

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.checks import check_weights
from eout.estimators.inputs import check_training_rows
from eout.estimators.trees.categories import count_levels
from eout.estimators.trees.stopping import plan_stopping
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.boosting.booster import BoostedRounds, Booster
from eout.learners.trees.boosting.holdout import HoldOut, count_classes

SCORED_TRAINING_ROWS = 10_000

# Gives the training and, if any, validation scores, for each round so far.
Scorer = Callable[[], Array]


class FitInputs(NamedTuple):
    """Training or validation rows, as `fit` got them or once they are checked."""

    X: Any
    y: Any
    weights: Any
    start: Any


@contextmanager
def start_in_memory(
    model: Any, given: list[FitInputs], resuming: bool, context: Context
) -> Iterator[tuple[BoostedRounds, Scorer]]:
    parts = [_checked(model, rows, fitting=not (resuming or position)) for position, rows in enumerate(given)]
    settings, n_classes = model._settings(), len(getattr(model, "classes_", ()))
    training, validation = _split(model, parts, n_classes)
    y, weights, start = _joined(parts)
    if resuming:
        earlier = np.concatenate([model._predictor.scores(part.X, context) for part in parts])
        start = earlier if start is None else earlier + start
    binned = bin_features(
        parts[0].X,
        model._levels(),
        context,
        max_bins=model.max_bins,
        rows=training,
        weights=weights,
        appended=[part.X for part in parts[1:]],
    )
    context.require_memory(
        8 * len(y) * model.n_trees_per_iteration_, "Boosting", "Use fewer rows or classes."
    )
    booster = Booster(
        binned,
        y,
        settings,
        n_classes=n_classes,
        weights=weights,
        training=training,
        validation=validation,
        start=start,
        seed=model._random_seed,
        rounds_before=model.n_iter_,
        track_training_loss=model.do_early_stopping_ and model.scoring == "loss",
    )
    if model.do_early_stopping_ and model.scoring != "loss":
        yield booster, _own_scorer(model, booster, parts, training, validation)
    else:
        yield booster, model._loss_scorer(booster, validation is not None)


def check_start(start: Any, n_rows: int, n_outputs: int) -> Array | None:
    if start is None:
        return None
    start = check_array(start, ensure_2d=False, dtype=np.float64, input_name="init_score")
    if len(start) != n_rows or start.size != n_rows * n_outputs:
        raise InputError(f"init_score must hold {n_outputs} score(s) for each of the {n_rows} rows.")
    return start.reshape(n_rows, -1)


def _checked(model: Any, rows: FitInputs, fitting: bool) -> FitInputs:
    """Return X as numbers, with codes for categories, and the rest as flat arrays."""
    if fitting and not model._learn_categories(rows.X, count_levels):
        X, y = check_training_rows(model, rows.X, rows.y, finite=False)
    else:
        X, y = check_training_rows(copy.copy(model), model._features(rows.X), rows.y, finite=False)
    y, weights = model._targets(y, check_weights(rows.weights, len(y)), fitting)
    return FitInputs(X, y, weights, check_start(rows.start, len(y), model.n_trees_per_iteration_))


def _split(model: Any, parts: list[FitInputs], n_classes: int) -> tuple[Array | None, Array | None]:
    """Return the training rows (None for all) and the validation rows."""
    y = parts[0].y
    n_held = plan_stopping(model, len(y), len(parts) > 1)
    if len(parts) > 1:
        return np.arange(len(y), dtype=np.uint32), len(y) + np.arange(len(parts[1].y))
    if not n_held:
        return None, None
    held = HoldOut.plan(count_classes(y, n_classes), n_held, model._random_seed).marks(y)
    return np.flatnonzero(~held).astype(np.uint32), np.flatnonzero(held)


def _joined(parts: list[FitInputs]) -> tuple[Array, Array | None, Array | None]:
    """Return the targets, weights and starting scores of the parts, end to end."""
    if len(parts) == 1:
        return parts[0][1:]
    weights = [np.ones(len(part.y)) if part.weights is None else part.weights for part in parts]
    return (
        np.concatenate([part.y for part in parts]),
        np.concatenate(weights) if any(part.weights is not None for part in parts) else None,
        None if parts[0].start is None else np.concatenate([part.start for part in parts]),
    )


def _own_scorer(
    model: Any, booster: Booster, parts: list[FitInputs], training: Array | None, validation: Array | None
) -> Scorer:
    """Return a scorer by `model.scoring`, which must be called after every round."""
    scorer, (y, weights, _) = check_scoring(model, model.scoring), _joined(parts)
    labels = model.classes_[y] if hasattr(model, "classes_") else y
    sample = booster.binned.weighted_rows(training, weights)
    if len(sample) > SCORED_TRAINING_ROWS:
        sample = np.random.default_rng(model._random_seed).choice(sample, SCORED_TRAINING_ROWS, replace=False)
    sets = [(parts[0].X[sample], sample)]
    if validation is not None:
        sets.append((parts[1].X if len(parts) > 1 else parts[0].X[validation], validation))
    # The scorer asks a stand-in, which answers from the scores that the booster keeps.
    stand_in: Any = copy.copy(model)
    stand_in._predictor, history = None, []

    def score(X: Array, rows: Array) -> float:
        stand_in._raw_scores = lambda *_: booster.scores[:, rows].T
        return scorer(
            stand_in, X, labels[rows], **({} if weights is None else {"sample_weight": weights[rows]})
        )

    def score_latest() -> Array:
        history.append([score(X, rows) for X, rows in sets])
        return np.array(history)

    return score_latest
